"""A project works in a folder of any name, and touches nothing beside it."""

import sqlite3
import zipfile
from contextlib import closing

import duckdb
import pytest
from support.consoles import Console
from support.sites import Site, eventually

import inlade

NAMES = ["feature%2Fx", "what? #1", 'it\'s "[a]" *']
TABLES = ("plain", "globbed", "foldered", "zipped", "copied", "ducked", "reread", "dropped", "scripted")
PROJECT = """
version: 1
include: parts/*.yaml
lake: lake
connections: {db: shop.db, erp: "sqlite:///erp.db", duck: erp.duckdb}
sources: {erp: {connection: erp}, duck: {connection: duck}}
imports:
  plain: {from: feed.csv, into: db.plain, rejects: bad.csv}
  globbed: {from: {path: "in/*.csv", incremental: true}, into: db.globbed}
  foldered: {from: in/, into: db.foldered}
  zipped: {from: "feeds.zip/*.csv", into: db.zipped}
  copied: {from: {source: erp, table: item}, into: db.copied}
  ducked: {from: {source: duck, table: item}, into: db.ducked}
  scripted: {from: scripts/, into: db, impex: true}
  dropped: {from: "drop/stock-*.csv", into: db.dropped}
"""
PART = """
imports:
  reread: {from: out/items.csv, into: db.reread}
  written: {from: {source: erp, table: item}, into: {file: out/items.csv}}
plans:
  all: {imports: [plain, globbed, foldered, zipped, copied, ducked, scripted, reread, written]}
  drops: {imports: [dropped], schedule: {watch: ../drop, settle: 100ms}}
"""


def make_project(folder):
    files = {"inlade.yaml": PROJECT, "parts/more.yaml": PART, "drop/.keep": ""}
    files |= {"feed.csv": "sku\nA\n", "in/1.csv": "sku\nA\n"}
    files["scripts/1.impex"] = "INSERT_UPDATE scripted;sku[unique=true]\n;A\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "feeds.zip", "w") as archive:
        archive.writestr("1.csv", "sku\nA\n")
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript("".join(f"create table {name} (sku text primary key);" for name in TABLES))
    source = "create table item (sku text primary key); insert into item values ('A');"
    elsewhere = folder.with_name("erp.duckdb")  # DuckDB cannot write where a path has a question mark
    with closing(sqlite3.connect(folder / "erp.db")) as erp, duckdb.connect(elsewhere) as duck:
        erp.executescript(source)
        duck.execute(source)
    elsewhere.rename(folder / "erp.duckdb")
    return inlade.Project.open(folder / "inlade.yaml")


def filled(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        return {name for name in TABLES if shop.execute(f"select * from {name}").fetchall() == [("A",)]}


@pytest.fixture(autouse=True)
def own_home(home, monkeypatch):
    monkeypatch.delenv("INLADE_HOME")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_imports_run_and_are_undone(tmp_path, name):
    project = make_project(folder := tmp_path / name)
    names = ("plain", "globbed", "foldered", "zipped", "copied", "ducked", "scripted")
    result = project.run(*names)
    assert [found.error for found in result.imports if found.error] == []
    assert filled(folder) == set(names)
    assert project.undo(result.run).status == "succeeded"
    assert filled(folder) == set()
    assert project.run("copied", load="staged").status == "succeeded"
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(("name", "neighbour"), [("what?", "what2"), ("[ab]", "a"), ("*", "other")])
def test_a_missing_file_is_not_taken_from_a_folder_with_a_like_name(tmp_path, name, neighbour):
    project = make_project(folder := tmp_path / name)
    make_project(tmp_path / neighbour)
    (folder / "feed.csv").unlink()
    with pytest.raises(inlade.UsageError, match="There is no file"):
        project.run("plain")


@pytest.mark.slow
def test_plans_hot_folders_and_uploads_run_in_the_console(tmp_path):
    make_project(folder := tmp_path / " ".join(NAMES))
    with closing(Site(None, folder, None)) as site, closing(Console(site)) as console:
        api = console.api()
        run = api.run("/plans/all/runs")
        assert [found["error"] for found in run["imports"] if found["error"]] == []
        (folder / "drop/stock-1.csv").write_text("sku\nA\n")
        eventually(lambda: filled(folder) == set(TABLES))
        assert api.confirm(api.upload("plain", "sku\nB\n"))["status"] == "succeeded"
        assert api.run(f"/runs/{run['run']}/undo")["status"] == "succeeded"
        assert filled(folder) == {"dropped"}
    assert list(tmp_path.iterdir()) == [folder]


def test_the_constructor_finds_a_project_as_open_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inlade.yaml").write_text("version: 1\n")
    assert inlade.Project("inlade.yaml") == inlade.Project(".") == inlade.Project.open()
    with pytest.raises(inlade.UsageError, match="There is no project at"):
        inlade.Project("other.yaml")
