"""Recording runs and reading them back."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from uuid import uuid4

import pytest
import sqlalchemy as sa
from support.databases import beyond_mysql

from inlade.errors import StorageError, UsageError
from inlade.model.results import Change, ImportResult, RejectReason, RunResult, Status
from inlade.state import schema, store
from inlade.state.killed_runs import cut_off
from inlade.state.store import History

STOCK = ImportResult(
    "stock",
    "shop.stock_level",
    Status.PARTIAL,
    read=2**40,
    inserted=1,
    updated=2,
    deleted=3,
    unchanged=4,
    superseded=5,
    skipped=6,
    rejected=7,
    pruned=8,
    rejects_file="rejects.csv",
    error="an error",
    started_at=datetime(2027, 1, 4, 3, 0, 0, 120000, timezone(timedelta(hours=1))),
    finished_at=datetime(2027, 1, 4, 2, 0, 1, tzinfo=UTC),
    warnings=("one", "twö"),
    reject_reasons=(RejectReason("qty", "not an integer", 7, "stock.csv", 3, "2\0.6"),),
    changes=(Change("update", {"sku": "A"}, {"qty": None}, {"qty": "9"}, "stock.csv", 2),),
    timings={"reading": 0.25},
)

PRELUDE = """
import os, sys, uuid
from pathlib import Path
from inlade.state.store import History
from inlade.model.results import ImportResult, Status
history = History(Path(os.environ["INLADE_HOME"]))
def start():
    return history.start_run(uuid=str(uuid.uuid4()), name="stock", kind="load", dry_run=False)
"""


def process(script):
    command = [sys.executable, "-u", "-c", PRELUDE + script]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def start(history, dry_run=False):
    return history.start_run(uuid=str(uuid4()), name="stock", kind="load", dry_run=dry_run)


@pytest.fixture
def history(home):
    with History(home) as history:
        yield history


def test_a_run_reads_back_as_recorded(history, home):
    other = ImportResult("other", "other", Status.SUCCEEDED)
    run = history.start_run(uuid="u-1", name="nightly", kind="load", dry_run=True)
    history.record_import(run, 1, other, {})
    history.record_import(run, 0, ImportResult("stock", "stock", Status.RUNNING), {"old": 1})
    history.record_import(run, 0, STOCK, {"target": "shop.db"})
    history.finish_run(run, Status.PARTIAL)

    with History(home) as reader:
        assert reader.run(run) == RunResult(1, Status.PARTIAL, True, (STOCK, other))
        assert reader.details(run) == [{"target": "shop.db"}, {}]
        about = reader.run_info(run)
    assert (about.uuid, about.name, about.kind) == ("u-1", "nightly", "load")
    assert about.started_at <= about.finished_at <= datetime.now(UTC)
    assert not list((home / "running").iterdir())


@beyond_mysql  # which never holds the history
def test_a_record_is_stored_alike_with_and_without_sqlalchemy(db, home):
    result, details = replace(STOCK, error="caf\udce9 :run 100%\0"), {"path": "caf\udce9\0"}
    with History(home, db.url if db.url.startswith("postgres") else None) as history:
        history.record_import(run := start(history), 0, result, details)
        with history.connect() as connection:
            store.save_import(connection, run, 1, result, details)
            stored = [sa.cast(column, sa.Text) for column in schema.imports.c if column.name != "position"]
            one, other = connection.execute(sa.select(*stored))
    assert one == other


def test_the_limit_counts_runs_and_not_imports(history):
    for _ in range(3):
        run = start(history)
        history.record_import(run, 0, STOCK, {})
        history.record_import(run, 1, STOCK, {})
        history.finish_run(run, Status.PARTIAL)
    assert [run.run for run in history.runs(None)] == [3, 2, 1]
    assert [run.run for run in history.runs(10**30)] == [3, 2, 1]
    assert [run.to_dict() for run in history.runs(2)] == [history.run(n).to_dict() for n in (3, 2)]


def test_text_that_no_database_takes_is_kept_escaped(history):
    run = start(history)
    history.record_import(run, 0, replace(STOCK, error="caf\udce9.csv\0"), {"path": "caf\udce9"})
    assert history.run(run).imports[0].error == r"caf\udce9.csv\x00"
    assert history.details(run) == [{"path": "caf\udce9"}]


def test_a_number_is_never_reused(history, home):
    history.finish_run(start(history), Status.SUCCEEDED)
    with closing(sqlite3.connect(home / "history.db")) as connection, connection:
        connection.execute("delete from runs")
    assert start(history) == 2


def test_reading_where_there_is_no_history_creates_nothing(history, home):
    assert history.runs(None) == []
    for read in (history.run, history.details, history.run_info):
        with pytest.raises(UsageError, match="no run 1"):
            read(1)
    assert not home.exists()


@pytest.mark.parametrize("number", [0, -1, 2, 10**30])
def test_an_unknown_run_is_refused(history, number):
    start(history)
    with pytest.raises(UsageError, match=f"no run {number}"):
        history.run(number)


def test_the_home_is_private_and_ignored_by_git(tmp_path):
    home = tmp_path / "odd ?#% name" / "state"
    with History(home) as history:
        start(history)
    assert (home / ".gitignore").read_text() == "*\n"
    assert home.stat().st_mode & 0o777 == 0o700
    with closing(sqlite3.connect(home / "history.db")) as connection:
        assert connection.execute("pragma journal_mode").fetchone() == ("wal",)


def test_a_folder_with_other_uses_is_not_hidden_from_git(tmp_path, write):
    write("notes.txt", "mine")
    tmp_path.chmod(0o755)
    with History(tmp_path) as history:
        start(history)
    assert not (tmp_path / ".gitignore").exists()
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_a_run_is_running_until_its_process_dies(history):
    script = """
run = start()
history.record_import(run, 0, ImportResult("a", "a", Status.SUCCEEDED, read=1), {})
history.record_import(run, 1, ImportResult("b", "b", Status.RUNNING), {})
print(start())
input()
"""
    with process(script) as child:
        assert child.stdout.readline() == "2\n"
        assert [run.status for run in history.runs(None)] == [Status.RUNNING] * 2
        child.kill()
    bare, run = history.runs(None)
    assert run == history.run(1)
    assert run.status == bare.status == Status.FAILED
    assert [result.status for result in run.imports] == [Status.SUCCEEDED, Status.FAILED]
    for result in (run.imports[1], bare.imports[0]):
        assert "cut off" in result.error
        assert "safe for keyed loads" in result.error


@pytest.mark.slow
def test_processes_may_start_at_once_and_none_imports_alembic(history):
    script = """
print("ready")
input()
run = start()
history.finish_run(run, Status.SUCCEEDED)
print(run, "alembic" in sys.modules)
"""
    children = [process(script) for _ in range(4)]
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        print(file=child.stdin, flush=True)
    assert sorted(child.communicate()[0] for child in children) == [f"{n} False\n" for n in (1, 2, 3, 4)]
    assert [run.status for run in history.runs(None)] == [Status.SUCCEEDED] * 4


def test_threads_may_share_a_history(history):
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda _: start(history), range(8)))
        list(pool.map(lambda run: history.record_import(run, 0, STOCK, {}), numbers))
    for run in numbers:
        history.finish_run(run, Status.PARTIAL)
    assert [history.run(n).imports for n in range(1, 9)] == [(STOCK,)] * 8


def test_a_home_that_cannot_be_made_is_a_storage_error(write):
    with History(write("file", "") / "home") as history, pytest.raises(StorageError, match="INLADE_HOME"):
        start(history)


def test_a_full_disk_is_a_storage_error_and_leaves_a_usable_history(history):
    script = """
import resource
from inlade.errors import StorageError
resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))
try:
    start()
except StorageError as error:
    print(error)
"""
    assert "free space" in process(script).communicate()[0]
    assert start(history) == 1


def test_a_damaged_file_is_named_and_left_alone(history, home):
    home.mkdir()
    (home / "history.db").write_text("not a database " * 100)
    with pytest.raises(StorageError, match=r"(?s)history\.db.*move it away"):
        history.runs(None)
    assert (home / "history.db").read_text() == "not a database " * 100


def test_a_killed_run_whose_import_has_been_given_the_reason_gets_no_second_result():
    failed = ImportResult("item", "item", Status.FAILED, error="It took too long.")
    run = RunResult(1, Status.RUNNING, False, (failed,), "item", failed.error)
    assert cut_off(run, "item", ()).imports == (failed,)
