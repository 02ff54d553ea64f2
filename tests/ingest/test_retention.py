"""Runs apply retention by themselves, and the lake keeps equal content once."""

import json
import logging
from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest
from filelock import FileLock

import inlade
from inlade.runs.retention import automatic, clean

ITEM = "create table stock (code varchar(20) primary key, qty integer)"


def load(db, write, qty, **options):
    result = inlade.load(write("stock.csv", f"code,qty\na,{qty}\n"), db.url, **options)
    assert result.status == "succeeded"
    return result.run


def runs_in(home):
    return sorted(int(folder.name) for folder in home.glob("runs/*"))


def versions_in(home, feed="*"):
    return sorted(int(path.parent.name) for path in home.glob(f"lake/{feed}/*/manifest.json"))


def ledger_of(db):
    return set(db.rows("select run, import_name, part from inlade_ledger"))


@pytest.mark.slow
def test_runs_remove_their_old_files_and_ledger_rows_and_no_others(db, write, home, wait_days, monkeypatch):
    def run(qty, **options):
        write("stock.csv", f"code,qty\na,{qty}\n")
        result = project.run("stock", **options)
        assert result.status == "succeeded"
        return result.run

    db.execute(ITEM)
    text = f"version: 1\nconnections: {{db: '{db.url}'}}\n"
    project = inlade.Project.open(
        write("inlade.yaml", text + "imports: {stock: {from: stock.csv, into: db.stock}}")
    )
    with monkeypatch.context() as other:
        other.setenv("INLADE_HOME", str(home / "other"))
        run(0)
    strangers = ledger_of(db)
    run(1)
    load(db, write, 2)
    spent = ledger_of(db) - strangers
    wait_days(6)
    recent = run(3)
    wait_days(2)
    run(4, dry_run=True)
    assert runs_in(home)[:3] == [1, 2, 3]
    before, last = ledger_of(db), run(5)
    assert (runs_in(home)[0], versions_in(home)) == (recent, [2, 3])
    assert (before - ledger_of(db), len(spent)) == (spent, 3)
    assert [project.undo(number).status for number in (last, recent)] == ["succeeded"] * 2
    assert db.rows("select qty from stock") == [(2,)]


def test_the_latest_position_stays_however_old(lite_flow, cli, wait_days):
    lite_flow.products()
    for changed in (1, 2):
        lite_flow.put("a", changed, changed)
        lite_flow.run()
    wait_days(30)
    assert cli("clean").returncode == 0
    assert [part for *_, part in ledger_of(lite_flow.shop)] == [2]
    lite_flow.shop.execute("update product set qty = 7")
    lite_flow.erp.execute("delete from item")
    assert (lite_flow.run().read, lite_flow.stock()) == (0, {"a": 7})


def test_a_role_that_may_not_delete_leaves_the_ledger_in_silence(pg, write, home, wait_days, caplog):
    pg.execute(ITEM)
    load(pg, write, 1)
    pg.execute("""
        create role clerk login password 'x';
        grant all on stock to clerk; grant select, insert on inlade_ledger to clerk
    """)
    clerk = f"{pg.url}{'&' if '?' in pg.url else '?'}user=clerk&password=x"
    before = ledger_of(pg)
    wait_days(8)
    assert inlade.load(write("stock.csv", "code,qty\na,2\n"), clerk).status == "succeeded"
    assert (runs_in(home), before < ledger_of(pg), caplog.records) == ([2], True, [])


def test_it_counts_from_the_first_run_that_knows_of_it(lite, write, home, wait_days):
    lite.execute(ITEM)
    load(lite, write, 1)
    (home / "retention.json").unlink()
    for days, kept in ((100, [1, 2]), (6, [1, 2, 3]), (2, [3, 4])):
        wait_days(days)
        load(lite, write, days)
        assert runs_in(home) == kept


@pytest.mark.parametrize("has_run_since_upgrade", [True, False])
def test_a_load_spares_what_a_project_in_its_home_keeps(lite, write, home, wait_days, has_run_since_upgrade):
    lite.execute(ITEM)
    write("shop/stock.csv", "code,qty\na,1\n")
    text = f"version: 1\nretention: 30d\nconnections: {{db: '{lite.url}'}}\n"
    inlade.Project.open(
        write("shop/inlade.yaml", text + "imports: {stock: {from: stock.csv, into: db.stock}}")
    ).run("stock")
    if not has_run_since_upgrade:
        (home / "retention.json").unlink()
    for days, kept in ((0, [1, 2]), (20, [1, 2, 3]), (20, [3, 4])):
        wait_days(days)
        load(lite, write, len(kept) + days)
        assert runs_in(home) == kept
    assert versions_in(home, "stock_csv*") == [1]


def test_a_fault_or_another_cleaner_fails_no_run(lite, write, home, wait_days, caplog):
    lite.execute(ITEM)
    load(lite, write, 1)
    wait_days(8)
    with FileLock(home / "locks" / "cleaning"):
        load(lite, write, 2)
    assert (runs_in(home), caplog.records) == ([1, 2], [])
    write(home / "lake" / f"x-{'0' * 16}" / "000001" / "manifest.json", "{")
    load(lite, write, 3)
    load(lite, write, 4)
    assert [(record.levelno, "is damaged" in record.message) for record in caplog.records] == [
        (logging.WARNING, True)
    ]


def test_a_round_that_runs_out_of_time_goes_on_after_the_next_run(lite, write, home, wait_days, monkeypatch):
    monkeypatch.setattr(automatic, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(automatic, "_SHARE_OF_RUN", 0)
    monkeypatch.setattr(clean, "_RUNS_AT_A_TIME", 1)
    lite.execute(ITEM)
    for qty in (1, 2):
        load(lite, write, qty)
    wait_days(8)
    for qty, kept in ((3, [2, 3]), (4, [3, 4])):
        load(lite, write, qty)
        assert runs_in(home) == kept
    assert versions_in(home) == [3, 4]


def test_feeds_that_nothing_reads_go_whole(lite, write, home, wait_days):
    lite.execute(ITEM)

    def run(file, **options):
        text = f"version: 1\nconnections: {{db: '{lite.url}'}}\n"
        text += f"imports:\n  stock: {{from: {file}, into: db.stock}}\n"
        project = inlade.Project.open(write("inlade.yaml", text + "  rare: {from: rare.csv, into: db.stock}"))
        write(file, "code,qty\na,1\n")
        assert project.run(options.pop("name", "stock"), **options).status == "succeeded"

    load(lite, write, 1)
    run("rare.csv", name="rare")
    run("monday.csv")
    run("monday.csv", files=[write("given.csv", "code,qty\nb,1\n")])
    wait_days(8)
    run("tuesday.csv")
    assert sorted(path.name.partition("-")[0] for path in home.glob("lake/*-*")) == [
        "rare_csv",
        "tuesday_csv",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["load", "given", "waiting", "pruned"])
def test_a_folder_s_name_does_not_bear_on_what_is_kept(lite, write, home, cli, wait_days, folder):
    lite.execute(ITEM)
    text = f"version: 1\nconnections: {{db: '{lite.url}'}}\n"
    text += f"imports: {{stock: {{from: {folder}/stock.csv, into: db.stock}}}}"
    project = inlade.Project.open(write("inlade.yaml", text))
    for qty in (1, 2):
        write(f"{folder}/stock.csv", f"code,qty\na,{qty}\n")
        project.run("stock").raise_for_status()
    wait_days(8)
    cli("clean")
    assert versions_in(home) == [2]


def test_an_append_that_is_behind_keeps_its_versions_past_a_full_one(lite_flow, wait_days):
    lite_flow.shop.execute("create table log (code text, qty int)")
    source = "from: {source: erp, table: item, incremental: changed}, new_columns: ignore"
    lite_flow.define(
        f"log: {{{source}, into: shop.log, mode: append}}\nproducts: {{{source}, into: shop.product}}"
    )
    lite_flow.put("a", 0, 0)
    lite_flow.run("log")
    for week in range(1, 5):
        wait_days(8)
        lite_flow.put("a", week, week)
        lite_flow.run("products", load="full" if week == 3 else None)
    assert lite_flow.run("log").error is None
    assert lite_flow.shop.rows("select qty from log") == [(qty,) for qty in range(5)]


@pytest.mark.parametrize("kind", ["local", "file", "s3"])
@pytest.mark.slow
def test_equal_content_is_stored_once(lite, write, cli, tmp_path, request, wait_days, kind):
    lite.execute(ITEM)
    lake = request.getfixturevalue("s3") if kind == "s3" else f"{'file://' * (kind == 'file')}{tmp_path}/lake"
    text = f"version: 1\nlake: {lake}\nconnections: {{db: '{lite.url}'}}\n"
    project = inlade.Project.open(
        write("inlade.yaml", text + "imports: {stock: {from: stock.csv, into: db.stock}}")
    )
    files, root = fsspec.core.url_to_fs(lake, skip_instance_cache=True, use_listings_cache=False)

    def run(qty):
        write("stock.csv", f"code,qty\na,{qty}\n")
        assert project.run("stock").status == "succeeded"
        stored = [path for path in files.find(root) if path.endswith(".parquet")]
        return len({Path(path).stat().st_ino for path in stored} if kind == "local" else stored)

    assert [run(1), run(1), run(2)] == [1, 1, 2]
    wait_days(5)
    assert run(1) == 2
    wait_days(5)
    assert run(1) == 1
    versions = json.loads(cli("lake", "--json").stdout)
    assert [version["version"] for version in versions] == [5, 4]
    with files.open(versions[1]["path"]) as file:
        assert pq.read_table(file)["qty"].to_pylist() == ["1"]
    assert project.run("stock", version=4).imports[0].unchanged == 1
    # A damaged file is not shared, so the feed that comes again mends the lake.
    files.pipe_file(versions[0]["path"], b"damaged")
    run(1)
    assert project.run("stock", load="staged").imports[0].unchanged == 1
    wait_days(1)
    run(3)
    wait_days(8)
    assert run(3) == 1
