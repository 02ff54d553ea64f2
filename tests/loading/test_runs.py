"""Several tables in one run, dry runs, rejects files, limits, and sharing out the work."""

import json
from pathlib import Path

import pytest
from support.loads import ITEM, SHOP, counts, lines, rejects

import inlade
from inlade.changes.change_set import ChangeSet
from inlade.errors import StorageError

FEEDS = {"stock": "sku,warehouse,qty\nA,OSL,1\n", "warehouse": "code\nOSL\n"}


def test_parents_load_first_and_a_dry_run_counts_them_as_present(db, load):
    db.execute(SHOP)
    for dry_run in (True, False):
        results = load.several(FEEDS, dry_run=dry_run)
        assert [(table, counts(each)) for table, each in results.items()] == [
            ("warehouse", {"inserted": 1}),
            ("stock", {"inserted": 1}),
        ]
    # The dry run used no ids.
    assert db.rows("select id, warehouse_id from stock") == [(1, 3)]


def test_a_dry_run_creates_no_ledger_and_shows_old_beside_new(db, load):
    db.execute(ITEM + "insert into item (sku, qty, note) values ('A', 1, 'x')")
    update, insert = load("item", "sku,qty,note\nA,2,x\nB,3,\n", dry_run=True).changes
    assert (update.key, update.before, update.after, update.line) == (
        {"sku": "A"},
        {"qty": "1"},
        {"qty": "2"},
        2,
    )
    assert insert.after == {"id": "(new)", "sku": "B", "qty": "3", "note": None}
    with pytest.raises(Exception, match="inlade_ledger"):
        db.rows("select * from inlade_ledger")


def test_a_failed_import_blocks_only_its_dependants(db, load):
    db.execute(SHOP + ITEM)
    results = load.several(FEEDS | {"warehouse": 'code\n"OSL\n', "item": "sku\nA\n"})
    assert {table: each.status for table, each in results.items()} == {
        "warehouse": "failed",
        "stock": "blocked",
        "item": "succeeded",
    }
    with pytest.raises(inlade.InladeError, match="failed"):
        load.last.raise_for_status()


def test_an_atomic_run_writes_all_or_nothing(db, load, home):
    db.execute(SHOP)
    results = load.several(FEEDS | {"stock": "sku,warehouse,qty\nA,OSL,x\n"}, atomic=True)
    assert [(each.status, each.inserted) for each in results.values()] == [("blocked", 0), ("failed", 0)]
    assert (db.value("select count(*) from warehouse"), ChangeSet.all_in(home / "runs" / "1")) == (2, [])
    assert [each.inserted for each in load.several(FEEDS, atomic=True).values()] == [1, 1]


@pytest.mark.parametrize(("limit", "written"), [(0, 0), (1, 3), ("24%", 0), ("25%", 3)])
def test_too_many_rejects_write_nothing(db, load, limit, written):
    db.execute(ITEM)
    result = load("item", "sku,qty\nA,1\nB,x\nC,1\nD,1\n", max_rejects=limit)
    assert (result.status, len(rejects(result))) == ("partial" if written else "failed", 1)
    assert db.value("select count(*) from item") == result.inserted == written


def test_a_mended_rejects_file_loads_with_the_same_options(db, load, tmp_path):
    db.execute(ITEM)
    options = {"table": "item", "map": {"sku": "Art"}, "null": "-", "delimiter": "|"}
    path = tmp_path / "bad.csv"
    inlade.load(
        load.write("a.csv", "Art|qty|note\nA|1|-\nB|x|=1+1\nC|x|-\n"), db.url, rejects=path, **options
    )
    assert "'=1+1" in path.read_text()
    path.write_text(path.read_text().replace("|x|", "|7|"))
    assert counts(inlade.load(path, db.url, **options).imports[0]) == {"inserted": 2}
    assert db.rows("select sku, qty, note from item order by sku")[1:] == [("B", 7, "=1+1"), ("C", 7, None)]


def test_broken_lines_cost_themselves_and_are_named_as_an_editor_shows_them(db, load):
    db.execute(ITEM)
    result = load("item", 'sku,note,qty\nA,"1\n2\n3",1\n\nB,"2"x,9\nC,,x\nD,,4\n')
    assert [line for line, _, _ in rejects(result)] == [6, 7]
    assert db.rows("select sku from item order by sku") == [("A",), ("D",)]


def test_files_of_one_table_load_as_one_feed(db, write):
    db.execute(ITEM)
    write("in/item.1.csv", "sku,qty\nA,1\nB,x\n")
    folder = write("in/item.2.csv", "qty;SKU\n2;A\n").parent
    (result,) = inlade.load(folder, db.url).imports
    assert counts(result) == {"inserted": 1, "superseded": 1, "rejected": 1}
    assert [Path(each.file).name for each in (*result.reject_reasons, *result.changes)] == [
        "item.1.csv",
        "item.2.csv",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("partitions", "writers"), [(1, 1), (4, 3)])
def test_partitions_and_writers_change_no_result(db, load, partitions, writers):
    db.execute(SHOP)
    options = {"partitions": partitions, "writers": writers}
    padding = "x" * 400  # so that the feed has several batches
    rows = [f"S{n % 21_000},HAM,{n if n % 1000 else 'x'},{padding}" for n in range(24_000)]
    result = load("stock", lines("sku,warehouse,qty,note", rows), **options)
    assert counts(result) == {"inserted": 20_979, "superseded": 2997, "rejected": 24}
    assert dict(db.rows("select sku, qty from stock")) == {
        f"S{n % 21_000}": n for n in range(24_000) if n % 1000
    }
    result = load("stock", lines("sku,warehouse,qty", [f"S{n},HAM,0" for n in range(21_000)]), **options)
    assert counts(result) == {"inserted": 21, "updated": 20_979}
    assert db.value("select count(*) from inlade_ledger") == 2 * (1 if db.kind == "sqlite" else writers)


def test_the_change_set_holds_what_was_stored(db, load, home):
    db.execute("create table t (id integer primary key, k text unique, v text, state text default 'new')")
    load("t", "k,v\nA,1\n")
    load("t", "k,v\nA,2\n")
    (inserted,), (updated,) = (ChangeSet.all_in(home / "runs" / number) for number in "12")
    assert inserted.is_confirmed
    assert next(inserted.changes(inserted.parts[0])).after == {"id": "1", "k": "A", "v": "1", "state": "new"}
    (part,) = updated.parts
    (row,) = next(updated.batches(part)).to_pylist()
    assert (row[part.after("id")], row[part.before("v")], row[part.after("v")]) == ("1", "1", "2")


def test_a_newer_change_set_is_refused_by_name(lite, load_lite, home):
    lite.execute(ITEM)
    load_lite("item", "sku\nA\n")
    (manifest,) = home.glob("runs/1/*/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(StorageError, match="format 99"):
        ChangeSet.open(manifest.parent)


def test_the_ledger_can_be_named_or_switched_off(db, load):
    db.execute(ITEM)
    load("item", "sku\nA\n", ledger="off")
    load("item", "sku\nB\n", ledger="commits")
    assert db.rows("select import_name, part from commits") == [("item", 0)]
    with pytest.raises(Exception, match="inlade_ledger"):
        db.rows("select * from inlade_ledger")
