"""Change sets of format 1, as an earlier release wrote them, can be undone. See format_1/make.py."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.loads import counts

import inlade
from inlade import UsageError
from inlade.loading.context import Database
from inlade.model.definitions import Connection

STORED = Path(__file__).with_name("format_1")
RUNS = {"sqlite": 1, "postgresql": 2, "mysql": 3}
ITEMS = "select * from item order by id"
THE_LOAD = """
    update item set price = 5.25, note = 'new note' where sku = 'A';
    insert into item (id, sku, price, note) values (4, 'D', 0.5, 'Größe');
    delete from item where sku = 'B'
"""


def as_after_the_load(db, home, url=None):
    """Returns the rows that were there before it."""
    db.execute((STORED / "before.sql").read_text())
    before = db.rows(ITEMS)
    db.execute(THE_LOAD)
    with closing(Database(Connection(url or db.url))) as database:
        database.ledger()
        address = database.target.address
    for run, name, part in json.loads((STORED / "ledgers.json").read_text())[db.kind]:
        db.execute(f"""
            insert into inlade_ledger (run, import_name, part, committed_at)
            values ('{run}', '{name}', {part}, current_timestamp)
        """)
    shutil.copytree(STORED / "runs", home / "runs")
    for manifest in home.glob("runs/*/*/manifest.json"):
        manifest.write_text(manifest.read_text().replace("ADDRESS", address))
    with closing(sqlite3.connect(home / "history.db")) as history:
        history.executescript((STORED / "history.sql").read_text(encoding="utf-8"))
    return before


def test_inserts_updates_and_deletes_are_undone(db, home):
    before = as_after_the_load(db, home)
    result = inlade.undo(RUNS[db.kind], into=db.url)
    assert (result.status, counts(*result.imports)) == (
        "succeeded",
        {"inserted": 1, "updated": 1, "deleted": 1},
    )
    assert db.rows(ITEMS) == before


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-20])])
def test_a_missing_or_cut_part_is_refused(lite, home, damage):
    as_after_the_load(lite, home)
    loaded = lite.rows(ITEMS)
    damage(*home.glob("runs/1/*/*-update.parquet"))
    with pytest.raises(UsageError, match=r"is damaged: \d-update\.parquet"):
        inlade.undo(1)
    assert lite.rows(ITEMS) == loaded


def test_another_search_path_or_database_is_refused(pg, home, monkeypatch):
    monkeypatch.setenv("PGDATABASE", "shop")
    as_after_the_load(pg, home, url := pg.server.url(""))
    with pytest.raises(UsageError, match="another search path"):
        inlade.undo(2, into=f"{url}?options=-csearch_path%3Db,public")
    monkeypatch.setenv("PGDATABASE", "postgres")
    with pytest.raises(UsageError, match="has no row of this run"):
        inlade.undo(2, into=url)


def test_a_plans_increment_is_undone_and_loaded_again(home, tmp_path, cli):
    stored, folder = STORED / "project", tmp_path / "project"
    folder.mkdir()
    shutil.copy(stored / "inlade.yaml", folder)
    shutil.copytree(stored / "home", home)
    for path in home.glob("**/*.json"):
        path.write_text(path.read_text().replace("FOLDER", str(folder)))
    for dump, database in (("history.sql", home / "history.db"), ("shop.sql", folder / "shop.db")):
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript((stored / dump).read_text().replace("FOLDER", str(folder)))
    runs = json.loads(cli("runs", "--json").stdout)
    assert [(run["name"], run["status"]) for run in runs] == [
        ("nightly", "succeeded"),
        ("items", "succeeded"),
    ]
    assert "sku=B" in cli("show", 2).stdout
    project = inlade.Project.open(folder)
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        assert counts(*project.undo(2).imports) == {"updated": 1, "deleted": 1}
        assert shop.execute(ITEMS).fetchall() == [(1, "A", 1)]
        (watermark,) = shop.execute("select watermark from inlade_ledger order by part desc").fetchone()
        assert json.loads(watermark)["position"]["applied"]["number"] == 1
        assert project.run("items").status == "succeeded"
        assert shop.execute(ITEMS).fetchall() == [(1, "A", 5), (2, "B", 2)]
