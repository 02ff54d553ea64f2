"""A change set that is not as it was written is refused before anything is undone."""

import re
import shutil
from types import SimpleNamespace

import pytest
from support.loads import ITEM, SHOP, counts

import inlade
from inlade import UsageError
from inlade.changes.change_set import ChangeSet
from inlade.errors import DamagedFileError, StorageError
from inlade.runs.home import find_home
from inlade.web.services.changes import changes_of
from inlade.web.services.run_details import record_of
from inlade.web.services.search import search

ITEMS = "select id, sku, qty, note from item order by id"


def change_items(db, load):
    db.execute(ITEM + "insert into item (sku, qty, note) values ('A', 1, 'a'), ('B', 2, 'Kettle')")
    load("item", "sku,qty\nA,5\nC,3\n", prune=True)


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


DAMAGES = {
    "flipped": lambda path: path.write_bytes(path.read_bytes().replace(b"Kettle", b"Kettme")),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.slow
def test_a_damaged_part_is_refused_until_it_is_restored(db, load, home):
    change_items(db, load)
    loaded = db.rows(ITEMS)
    (part,) = home.glob("runs/1/*/*-delete.parquet")
    intact = part.read_bytes()
    for damage in DAMAGES.values():
        damage(part)
        for dry_run in (True, False):
            with pytest.raises(UsageError, match=f"Run 1 cannot be undone.* is damaged: {part.name}"):
                inlade.undo(1, into=db.url, dry_run=dry_run)
        part.write_bytes(intact)
    assert db.rows(ITEMS) == loaded
    assert inlade.undo(1, into=db.url).status == "succeeded"
    assert db.rows(ITEMS) == [(1, "A", 1, "a"), (2, "B", 2, "Kettle")]


@pytest.mark.slow
def test_a_flipped_bit_in_any_byte_of_a_manifest_is_found(lite, load_lite, home):
    lite.execute(ITEM)
    load_lite("item", "sku\nA\n")
    (manifest,) = home.glob("runs/1/*/manifest.json")
    intact = manifest.read_bytes()
    for at in range(len(intact)):
        manifest.write_bytes(flipped(intact, at, bit=at % 8))
        with pytest.raises(StorageError, match=r"is damaged|has format"):
            ChangeSet.open(manifest.parent)


@pytest.mark.parametrize("lose", [shutil.rmtree, lambda folder: (folder / "manifest.json").unlink()])
def test_a_lost_change_set_is_missed_though_the_counts_do_not_tell(lite, load_lite, home, lose):
    lite.execute(SHOP)
    load_lite("stock", "sku,warehouse\nB,ROM\n", if_unknown={"warehouse_id": "create"})
    parents, _ = sorted(home.glob("runs/1/0*"))
    lose(parents)
    with pytest.raises(UsageError, match=re.escape(f"{parents} is damaged: manifest.json is missing")):
        inlade.undo(1)
    assert lite.value("select count(*) from stock") == 1


def test_damage_to_a_later_run_does_not_stop_an_undo(lite, load_lite, home):
    lite.execute(ITEM)
    load_lite("item", "sku\nA\n")
    load_lite("item", "sku\nB\n")
    DAMAGES["cut"](*home.glob("runs/2/*/manifest.json"))
    assert counts(*inlade.undo(1).imports) == {"deleted": 1}


def test_a_damaged_position_is_refused(lite_site, home):
    lite_site.db.execute(ITEM + "create table sent (sku text, at integer); insert into sent values ('A', 1)")
    lite_site.define("""
        sources: {erp: {connection: db}}
        imports: {items: {from: {source: erp, table: sent, incremental: at}, into: db.item}}
    """)
    assert lite_site.project.run("items").status == "succeeded"
    (move,) = home.glob("runs/1/**/positions/*.json")
    move.write_text(move.read_text().replace('"number": 1', '"number": 3'))
    with pytest.raises(UsageError, match=r"cannot be undone.*is damaged"):
        lite_site.project.undo(1)
    assert lite_site.db.rows("select sku from item") == [("A",)]


def test_the_commands_name_the_damage(lite, load_lite, home, cli):
    change_items(lite, load_lite)
    DAMAGES["flipped"](*home.glob("runs/1/*/*-delete.parquet"))
    shown, undone = cli("show", 1), cli("undo", 1)
    assert (shown.returncode, undone.returncode) == (0, 2)
    assert "does not match its checksum" in shown.stderr
    assert "does not match its checksum" in undone.stderr


def test_the_console_shows_no_damaged_values(lite, load_lite, home):
    change_items(lite, load_lite)
    load_lite("item", "sku\nB\n")
    DAMAGES["flipped"](*home.glob("runs/1/*/*-delete.parquet"))
    with find_home().history() as history:
        project = SimpleNamespace(imports={}, connections={})
        console = SimpleNamespace(history=history, run_files=find_home().run_files(), project=project)
        with pytest.raises(DamagedFileError):
            changes_of(console, 1, None, None, 0, 10)
        found = search(console, ["B"], None, None)
        assert ([hits.run for hits in found.runs], found.damaged) == ([2], [1])
        DAMAGES["cut"](next(home.glob("runs/1/*/manifest.json")))
        assert "manifest.json cannot be read" in record_of(console, 1).damage
