"""The history of a run whose process was killed around COMMIT is settled from the ledger."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.loads import ITEM, counts, lines

import inlade
from inlade.changes.change_set import ChangeSet
from inlade.errors import TargetError
from inlade.loading import transaction
from inlade.runs.home import find_home
from inlade.runs.recorder import RecordedRun

ITEMS = "select id, sku, qty from item order by id"
STOCKED = ITEM + "insert into item (sku, qty) values ('A', 1), ('B', 2)"
FEED = "sku,qty\nA,5\nC,3\n"
KILLED_AFTER_COMMIT = """
import os, runpy, signal
from inlade.loading import transaction
transaction.confirm = lambda _: os.kill(os.getpid(), signal.SIGKILL)
runpy.run_module("inlade", run_name="__main__")
"""


@pytest.fixture
def killed(home, monkeypatch):
    """Leaves the home as a kill at the `nth` call of a function would. With `rolls_back`, that fails."""

    @contextmanager
    def killed(owner=transaction, name="confirm", nth=1, rolls_back=False):
        real, calls, copy = getattr(owner, name), [], home.with_name("copy")

        def call(*arguments):
            calls.append(name)
            if len(calls) == nth:
                shutil.copytree(home, copy)
                if rolls_back:
                    raise TargetError("killed")
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, call)
            yield
        shutil.rmtree(home)
        copy.rename(home)

    return killed


def recorded(number=1, into=None):
    with find_home().history(into) as history:
        return history.run(number)


@pytest.mark.slow
def test_a_load_killed_just_after_commit_has_its_counts_and_can_be_undone(db, write, cli):
    db.execute(STOCKED)
    before, feed = db.rows(ITEMS), write("item.csv", FEED + "D,x\n")
    command = [sys.executable, "-c", KILLED_AFTER_COMMIT, "load", feed, "--into", db.url]
    assert subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL
    (run,) = json.loads(cli("runs", "--json", env={"INLADE_INTO": db.url}).stdout)
    assert run["status"] == "partial"
    assert counts(*recorded().imports) == {"inserted": 1, "updated": 1, "rejected": 1}
    assert inlade.undo(1, into=db.url).status == "succeeded"
    assert db.rows(ITEMS) == before


def test_a_settled_run_is_as_an_unbroken_one(lite, load_lite, killed, home):
    lite.execute(STOCKED)
    with killed():
        unbroken = load_lite("item", FEED)
    (result,) = recorded().imports
    assert (recorded().status, counts(result), result.changes) == (
        "succeeded",
        counts(unbroken),
        unbroken.changes,
    )
    assert [change_set.is_confirmed for change_set in ChangeSet.all_in(home / "runs")] == [True]
    with find_home().history() as history:
        assert history.run_info(1).finished_at == result.finished_at


def test_a_load_killed_just_before_commit_wrote_nothing(db, load, killed):
    db.execute(STOCKED)
    with killed(transaction.Transaction, "commit", rolls_back=True):
        load("item", FEED)
    run = recorded(into=db.url)
    (result,) = run.imports
    assert (run.status, result.inserted, result.updated) == ("failed", 0, 0)
    assert "nothing of this import was written" in result.error


def test_a_load_killed_between_its_record_and_its_end_has_succeeded(lite, load_lite, killed):
    lite.execute(STOCKED)
    with killed(RecordedRun, "finish"):
        load_lite("item", FEED)
    assert (recorded().status, counts(*recorded().imports)) == ("succeeded", {"inserted": 1, "updated": 1})


def test_without_a_password_the_outcome_is_unknown_until_an_undo_brings_one(pg, load_pg, killed):
    pg.execute(STOCKED)
    with killed():
        load_pg("item", FEED)
    (result,) = recorded().imports
    assert (result.status, "$INLADE_INTO" in result.error) == ("failed", True)
    assert counts(*inlade.undo(1, into=pg.url).imports) == {"deleted": 1, "updated": 1}
    assert recorded().status == "succeeded"


def test_the_ledger_of_another_database_settles_nothing(pg, load_pg, killed):
    pg.execute(STOCKED)
    with killed():
        load_pg("item", FEED)
    assert "cannot be read" in recorded(into=pg.server.url("postgres")).imports[0].error


def test_without_a_ledger_the_outcome_stays_unknown(lite, load_lite, killed):
    lite.execute(STOCKED)
    with killed():
        load_lite("item", FEED, ledger="off")
    assert "may or may not have been written" in recorded().imports[0].error


@pytest.mark.parametrize(
    ("moment", "status", "pruned"),
    [
        ({"nth": 1}, "failed", 0),
        ({"owner": transaction.Transaction, "name": "commit", "nth": 3, "rolls_back": True}, "failed", 0),
        ({"nth": 3}, "succeeded", 1),
    ],
)
def test_a_run_has_not_succeeded_until_it_has_pruned(lite_site, killed, moment, status, pruned):
    lite_site.db.execute(
        STOCKED + "; create table tag (name text primary key, item_id bigint references item)"
    )
    lite_site.write("item.csv", FEED)
    lite_site.write("tag.csv", "name,item\nred,A\n")
    lite_site.define("""
        imports:
          items: {from: item.csv, into: db.item, prune: true}
          tags: {from: tag.csv, into: db.tag}
    """)
    with killed(**moment):
        lite_site.project.run("*")
    run = recorded()
    items = run.imports[0]
    assert (run.status, items.status, items.inserted, items.pruned) == (status, status, 1, pruned)
    assert pruned or "before any was pruned" in items.error


@pytest.mark.parametrize(
    ("moment", "status"), [({}, "failed"), ({"owner": RecordedRun, "name": "finish"}, "succeeded")]
)
def test_a_run_has_not_succeeded_until_its_after_hook_has(lite_site, killed, moment, status):
    lite_site.db.execute(STOCKED)
    lite_site.write("item.csv", FEED)
    lite_site.define(
        "imports: {items: {from: item.csv, into: db.item, after: 'hooks:after'}}", "def after(context): pass"
    )
    with killed(**moment):
        lite_site.project.run("items")
    (result,) = recorded().imports
    assert (recorded().status, result.inserted, "`after` hook" in (result.error or "")) == (
        status,
        1,
        status == "failed",
    )


def test_the_rows_of_the_writers_that_committed_are_counted(pg, load_pg, killed):
    pg.execute(ITEM)
    with killed(transaction.Transaction, "_commit", nth=2, rolls_back=True):
        load_pg("item", lines("sku", map(str, range(100))), writers=2)
    (result,) = recorded(into=pg.url).imports
    assert (result.status, result.inserted) == ("failed", pg.value("select count(*) from item"))
    assert "1 of 2 writers" in result.error
    inlade.undo(1, into=pg.url)
    assert pg.rows(ITEMS) == []


def test_a_killed_undo_is_settled(lite, load_lite, killed):
    lite.execute(STOCKED)
    load_lite("item", FEED)
    with killed():
        inlade.undo(1)
    assert (recorded(2).status, counts(*recorded(2).imports)) == ("succeeded", {"deleted": 1, "updated": 1})
