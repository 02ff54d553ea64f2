"""The guards in plans, which workers run."""

import pytest
from support.sites import statuses

from inlade.runs.home import find_home
from inlade.state.logs import latest_lines

pytestmark = pytest.mark.slow

TABLES = """
    create table stock (sku int primary key, qty int, price int);
    create table item (sku int primary key, qty int, price int)
"""
PUBLISH = "def publish(context):\n    note('published')"


def count(db, table="stock"):
    return db.value(f"select count(*) from {table}")


def test_mostly_rejects_are_not_retried_and_reach_no_hook_or_child_plan(lite_site, feed, cli):
    site = lite_site
    site.db.execute(TABLES)
    site.write("stock.csv", feed(999, qty="many") + "999,1,1\n")
    site.write("item.csv", feed(1))
    text = """
        imports:
          stock: {from: stock.csv, into: db.stock, before: 'hooks:attempt', after: 'hooks:publish'}
          item: {from: item.csv, into: db.item}
        plans:
          nightly: {imports: stock, retries: 3, after: 'hooks:publish'}
          child: {imports: item, schedule: {after: nightly}}
    """
    site.define(text, PUBLISH + "\ndef attempt(context):\n    note('attempt')")
    run = site.project.run("nightly")
    assert (run.status, run.imports[0].guard, run.children) == ("failed", "rejects", ())
    assert (site.notes, count(site.db), count(site.db, "item")) == ([("attempt",)], 0, 0)

    assert "The guard `rejects` was accepted" in cli("resume", run.run, "--accept", "rejects").stderr
    assert (site.notes.count(("published",)), count(site.db), count(site.db, "item")) == (2, 1, 1)
    assert "The guard `rejects` was accepted: 999 of 1,000" in cli("show", run.run).stdout
    with find_home(site.folder).history() as history, history.connect() as connection:
        lines = [line.message for line in latest_lines(connection, run.run, None, 100)]
    assert f"nightly is resumed by {run.start.started_by}, who accepts `rejects`." in lines


def test_with_several_writers_a_guard_trips_before_the_first_commit(site, feed):
    site.db.execute(TABLES)
    site.define("""
        imports: {stock: {from: stock.csv, into: db.stock, partitions: 2, writers: 3}}
        plans: {nightly: {imports: stock}}
    """)
    site.workers()
    # Only the database refuses these, so the writers have written the others by then.
    site.db.execute("alter table stock add exclude (price with =)")
    site.db.execute("insert into stock select -1 - n, 0, n from generate_series(0, 50) as n")
    site.write("stock.csv", feed(100))
    [result] = site.project.run("nightly").imports
    assert (result.guard, len(result.sets), count(site.db)) == ("rejects", 2, 51)
    assert not [warning for warning in result.warnings if "One writer" in warning]
    assert "writing" in result.timings
    site.db.execute("delete from stock")
    site.write("stock.csv", feed(300))
    site.project.run("nightly").raise_for_status()
    site.write("stock.csv", feed(400, qty=""))
    run = site.project.run("nightly")
    assert (run.imports[0].guard, site.db.value("select count(qty) from stock")) == ("cleared", 300)
    assert site.project.resume(run.run, accept="cleared").imports[0].updated == 300


def test_an_atomic_group_is_stopped_whole_and_keeps_what_was_accepted(lite_site, feed):
    site = lite_site
    site.db.execute(TABLES)
    site.define("""
        imports: {stock: {from: stock.csv, into: db.stock}, item: {from: item.csv, into: db.item}}
        plans: {nightly: {groups: [{imports: [stock, item], atomic: true}]}}
    """)
    site.workers()
    site.write("stock.csv", feed(12))
    site.write("item.csv", feed(12))
    site.project.run("nightly").raise_for_status()
    site.write("stock.csv", feed(13, "sku,qty"))
    site.write("item.csv", feed(13, price=""))
    assert site.project.run("nightly", dry_run=True).imports[0].guard == "columns"
    dry = site.project.run("nightly", dry_run=True, accept="columns")
    run = site.project.run("nightly", accept="columns")
    for result in (dry, run):
        assert (statuses(result), result.imports[1].guard) == (
            {"stock": "blocked", "item": "failed"},
            "cleared",
        )
    assert (count(site.db), count(site.db, "item")) == (12, 12)
    assert site.project.resume(run.run, accept="cleared").status == "succeeded"
    assert (count(site.db), count(site.db, "item")) == (13, 13)


def test_an_alias_has_a_baseline_of_its_own(site, lite, feed):
    for db in (site.db, lite):
        db.execute(TABLES)
    text = "imports: {stock: {from: stock.csv, into: db.stock}}\nplans: {nightly: {imports: stock}}"
    site.define(text, connection=f"aliases: {{test: '{lite.url}'}}")
    site.write("stock.csv", feed(3))
    for alias in (None, "test"):
        site.project.run("stock", alias=alias).raise_for_status()
    site.write("stock.csv", feed(4, "sku,qty"))
    run = site.project.run("nightly", alias="test")
    assert run.imports[0].guard == "columns"
    site.project.resume(run.run, accept="columns").raise_for_status()
    assert site.project.run("stock").imports[0].guard == "columns"
    assert (count(site.db), count(lite)) == (3, 4)
