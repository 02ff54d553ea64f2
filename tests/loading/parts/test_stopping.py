"""Guards stop a load before its first part, and one that stops later says what stays."""

import json
import signal
import subprocess
import sys

import pytest
from support.loads import counts, lines
from support.parts import raising
from support.sites import eventually

import inlade
from inlade.errors import TargetError, TransientError, UsageError
from inlade.model.results import Interrupted
from inlade.runs.home import find_home

ITEMS = "select sku, qty from item order by sku"
STOCK = f"""
    create table item (id integer primary key, sku varchar(9) not null unique, qty integer check (qty < 9),
                       is_gone integer not null default 0);
    insert into item (sku, qty) values {", ".join(f"('S{n}', 0)" for n in range(8))};
    create table sale (id integer primary key, qty integer)
"""
START = [(f"S{n}", 0) for n in range(8)]
FEED = lines("sku,qty", [f"S{n},1" for n in range(4)])
SALES = lines("qty", map(str, range(7)))
KILLED = """
import itertools, os, runpy, signal, sys
from inlade.loading import transaction
owner, calls = (transaction if sys.argv[1] == "confirm" else transaction.Transaction), itertools.count(1)
real = getattr(owner, name := sys.argv.pop(1))
kill = lambda: os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, lambda *a, **k: kill() if next(calls) == 2 else real(*a, **k))
runpy.run_module("inlade", run_name="__main__")
"""


@pytest.fixture
def shop(lite_site):
    lite_site.db.execute(STOCK)
    return lite_site


def define(site, feed, rules, hooks=""):
    site.write("feed.csv", feed)
    site.define(
        f"imports: {{feed: {{from: feed.csv, commit_every: 2, {rules}}}}}\nplans: {{p: {{imports: [feed]}}}}",
        hooks,
    )


@pytest.mark.parametrize(
    ("feed", "rules", "error"),
    [
        (FEED + "S4,9\n", "prune: true, max_rejects: 0", "1 of 5 rows was rejected"),
        (FEED + "S9,1\n", "prune: {max_shrink: 2}", "would shrink by 3 of 8 rows"),
        ("sku,qty\nS0,9\n", "prune: true", "Every row was rejected"),
        (FEED, "prune: true, on_changes: 'hooks:refuse'", "8 changes, 4 pruned"),
    ],
    ids=["max_rejects", "max_shrink", "all rejected", "on_changes"],
)
def test_a_guard_stops_the_load_before_its_first_part(shop, feed, rules, error):
    hook = "def refuse(c): raise Reject(f'{len(list(c.changes()))} changes, {c.result.pruned} pruned')"
    define(shop, feed, f"into: db.item, {rules}", hook)
    [result] = shop.project.run("feed").imports
    assert (result.status, result.written, shop.db.rows(ITEMS)) == ("failed", 0, START)
    assert error in result.error
    assert "committed" not in result.error


def test_hooks_are_told_of_all_parts_once(shop):
    hook = "def tell(c): note(len(list(c.changes())), c.result.updated, c.dry_run)"
    define(shop, FEED, "into: db.item, prune: true, on_changes: 'hooks:tell', after: 'hooks:tell'", hook)
    assert shop.project.run("feed").status == "succeeded"
    assert shop.notes == [(8, 4, False)] * 2


def test_rows_that_only_the_database_refuses_stop_the_next_part(lite, load_lite):
    lite.execute(f"""{STOCK};
        create trigger no before update on item when old.id = 4 begin select raise(abort, 'not this one'); end
    """)
    result = load_lite("item", FEED + "S4,1\nS5,1\nS6,1\n", max_rejects=0, commit_every=2)
    assert (result.status, result.updated) == ("failed", 2)
    assert result.error.endswith(
        "Nothing more was written.\n2 rows had been committed, in 1 part. "
        "Load again to finish, or take that back with `inlade undo 1`."
    )
    assert lite.value("select sum(qty) from item") == 2
    assert inlade.undo(1, into=lite.url).status == "succeeded"
    assert lite.rows(ITEMS) == START


def test_a_cancelled_load_says_what_stays(lite, write, commits):
    lite.execute(STOCK)
    commits.after[2] = raising(KeyboardInterrupt())
    with pytest.raises(Interrupted) as caught:
        inlade.load(write("sale.csv", SALES), lite.url, mode="append", commit_every=2)
    [result] = caught.value.result.imports
    assert (result.status, result.inserted) == ("cancelled", 4)
    assert "4 rows had been committed, in 2 parts. Take that back with `inlade undo 1` before" in result.error
    assert inlade.undo(1).status == "succeeded"
    assert lite.rows("select * from sale") == []
    assert not list(lite.path.parent.glob("*-inlade"))


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "rows"), [("_commit", 2), ("confirm", 4)])
def test_a_killed_load_says_what_stays(db, write, moment, rows):
    db.execute(STOCK)
    load = ["load", write("item.csv", FEED + "S4,1\n"), "--into", db.url, "--commit-every", "2"]
    load += ["--pause", "10ms"]
    killed = subprocess.run([sys.executable, "-c", KILLED, moment, *load], capture_output=True, check=False)
    assert killed.returncode == -signal.SIGKILL
    with find_home().history(db.url) as history:
        [result] = history.run(1).imports
    assert (result.status, result.updated, db.value("select sum(qty) from item")) == ("failed", rows, rows)
    assert f"{rows} rows had been committed" in result.error
    assert inlade.undo(1, into=db.url).status == "succeeded"
    assert db.rows(ITEMS) == START


def test_rows_that_a_failed_run_has_hidden_are_restored_by_a_later_one(shop, commits):
    define(shop, FEED, "into: db.item, prune: {set: {is_gone: 1}}")
    shop.write("feed.csv", whole := lines("sku,qty", [f"S{n},0" for n in range(8)]))
    shop.project.run("feed")
    shop.write("feed.csv", FEED)
    commits.after[1] = raising(TargetError("Stopped."))
    assert shop.project.run("feed").imports[0].pruned == 2
    shop.write("feed.csv", whole)
    assert shop.project.run("feed").imports[0].updated == 2
    assert shop.db.value("select sum(is_gone) from item") == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_failed_append_is_resumed_only_with_its_own_feed(shop, commits, is_changed):
    define(
        shop,
        SALES,
        "into: db.sale, mode: append, after: 'hooks:tell'",
        "def tell(c): note(len(list(c.changes())))",
    )
    commits.after[2] = raising(TargetError("Stopped."))
    assert "Finish with `inlade resume 1`" in shop.project.run("feed").imports[0].error
    shop.write("feed.csv", SALES.replace("0\n", "") if is_changed else SALES)
    [result] = shop.project.resume(1).imports
    rows = 4 if is_changed else 7
    assert (result.inserted, shop.db.rows("select qty from sale order by 1")) == (
        rows,
        [(n,) for n in range(rows)],
    )
    assert shop.notes == ([] if is_changed else [(7,)])
    assert ("The feed has changed" in (result.error or "")) == is_changed
    assert shop.project.undo(1).status == "succeeded"
    assert shop.db.rows("select * from sale") == []


@pytest.mark.slow
def test_a_job_that_is_cancelled_midway_is_counted_and_resumed(site):
    site.db.execute(STOCK)
    define(site, SALES, "into: db.sale, mode: append, pause: 5m")
    site.workers(slots=1)
    number = site.project.run("p", detach=True).run
    eventually(lambda: site.db.value("select count(*) from sale"))
    site.project.cancel(number)
    [result] = site.ended(number).imports
    assert (result.status, result.inserted) == ("cancelled", 2)
    assert "2 rows had been committed" in result.error
    site.define(
        "imports: {feed: {from: feed.csv, into: db.sale, mode: append}}\nplans: {p: {imports: [feed]}}"
    )
    assert counts(*site.project.resume(number).imports) == {"inserted": 7}
    assert site.db.value("select count(*) from sale") == 7


def test_appended_documents_go_on_after_a_fault(lite, write, commits):
    lite.execute("""
        create table sale (id integer primary key, till integer);
        create table line (id integer primary key, sale_id integer not null references sale, qty integer)
    """)
    feed = "".join(json.dumps({"till": n, "lines": [{"qty": n}, {"qty": n}]}) + "\n" for n in range(5))
    commits.after[1] = raising(TransientError("Lost."))
    options = {"mode": "append", "child": {"lines": "line"}, "commit_every": 7}
    result = inlade.load(write("sale.jsonl", feed), lite.url, **options)
    assert [counts(level) for level in result.imports] == [{"inserted": 5}, {"inserted": 10}]
    assert commits.sizes == [6, 6, 3]
    stored = lite.rows("select till, qty from sale join line on sale_id = sale.id order by 1")
    assert stored == [(n // 2, n // 2) for n in range(10)]


def test_a_dry_run_commits_nothing(lite, load_lite, commits):
    lite.execute(STOCK)
    assert counts(load_lite("item", FEED, commit_every=1, dry_run=True)) == {"updated": 4}
    assert (commits.pauses, lite.rows(ITEMS)) == ([], START)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"mode": "replace"}, "--commit-every does not go with --mode replace"),
        ({"atomic": True}, "--atomic is one transaction, and --commit-every"),
        ({"writers": 2}, "and --writers writes several at once"),
        ({"commit_every": 0}, "--commit-every takes a whole number from 1"),
        ({"commit_every": None, "pause": 1}, "--pause waits between the commits of --commit-every"),
        ({"pause": "soon"}, "--pause takes a time"),
    ],
)
def test_options_that_cannot_go_with_parts_are_refused(lite, write, options, error):
    stated = {name: value for name, value in ({"commit_every": 2} | options).items() if value is not None}
    with pytest.raises(UsageError, match=error):
        inlade.load(write("item.csv", FEED), lite.url, **stated)


def test_an_atomic_run_of_a_project_is_refused(shop):
    define(shop, FEED, "into: db.item")
    with pytest.raises(UsageError, match="the `commit_every` of feed makes several"):
        shop.project.run("feed", atomic=True)
