"""Soft pruning restores only the rows that it has hidden itself."""

import shutil
from datetime import timedelta

import pytest
from support.projects import Workshop

from inlade.runs.retention.clean import clean

pytestmark = pytest.mark.slow

ITEM = """
    create table item (
        id integer primary key, sku varchar(20) not null unique, qty int, active boolean not null default true
    )
"""
PRUNE = "prune: {set: {active: false}, max: 100%}"


class Shop(Workshop):
    def load(self, skus, qty=1, name="it", **options):
        self.write("feed.csv", "sku,qty\n" + "".join(f"{sku},{qty}\n" for sku in skus))
        result = self.project.run(name, **options)
        assert result.status == "succeeded", result.imports[0].error
        return result

    def hide(self, sku, active=False):
        self.db.execute(f"update item set active = {active} where sku = '{sku}'")

    def hidden(self):
        return "".join(sku for (sku,) in self.db.rows("select sku from item where not active order by sku"))


def shop_on(db, write):
    db.execute(ITEM)
    shop = Shop(db, write)
    shop.one("item", PRUNE)
    return shop


@pytest.fixture
def shop(lite, write):
    return shop_on(lite, write)


def test_only_rows_that_the_import_pruned_are_restored(db, write):
    shop = shop_on(db, write)
    shop.load("abcd")
    shop.hide("a")
    shop.load("ab", qty=2)
    assert (shop.hidden(), shop.db.rows("select qty from item where sku = 'a'")) == ("acd", [(2,)])
    clean(shop.project.path, timedelta(0), dry_run=False)
    assert shop.load("abc", qty=2, dry_run=True).imports[0].updated == 1
    restoring = shop.load("abc")
    assert shop.hidden() == "ad"
    shop.project.undo(restoring.run)
    clean(shop.project.path, timedelta(0), dry_run=False)
    assert shop.hidden() == "acd"
    shop.load("abc")
    assert shop.hidden() == "ad"
    shop.hide("c")
    shop.load("bd")
    assert shop.load("abcd").imports[0].warnings == ()
    assert shop.hidden() == "ac"


def test_a_row_that_a_person_brought_back_and_hid_again_stays_hidden(shop):
    shop.load("ab")
    shop.load("a")
    shop.hide("b", active=True)
    shop.load("ab")
    shop.hide("b")
    shop.load("ab")
    assert shop.hidden() == "b"


def test_rows_that_were_hidden_before_the_first_run_count_as_pruned(shop):
    shop.db.execute("insert into item (sku, active) values ('a', false), ('b', false), ('c', false)")
    first = shop.load("ad")
    assert shop.hidden() == "bc"
    shop.load("abd")
    shop.project.undo(first.run)
    assert shop.hidden() == "ac"
    shop.load("abc")
    assert shop.hidden() == ""


def test_pruning_that_is_added_later_restores_no_earlier_row(shop):
    shop.one("item")
    shop.load("ab")
    shop.hide("a")
    shop.one("item", PRUNE)
    shop.load("ab")
    assert shop.hidden() == "a"


def test_a_renamed_import_keeps_its_record(shop):
    shop.load("abc")
    shop.load("ab")
    shop.hide("a")
    shop.define(f"new: {{from: feed.csv, into: db.item, renamed_from: it, {PRUNE}}}")
    shop.load("abc", name="new")
    assert shop.hidden() == "a"


def test_a_feed_that_fills_the_column_decides_it(shop):
    shop.run("sku,active\na,true\nb,true\n")
    shop.hide("a")
    shop.run("sku,active\na,true\nb,false\n")
    assert shop.hidden() == "b"


def test_a_value_for_new_rows_only_does_not_decide_it(shop):
    shop.one("item", f"columns: {{active: {{value: true, insert_only: true}}}}\n{PRUNE}")
    for skus in ("ab", "a", "ab"):
        shop.load(skus)
    assert shop.hidden() == ""


@pytest.mark.parametrize(("by_hand", "hidden"), [("", "d"), ("a", "acd")])
def test_after_a_lost_home_no_row_is_restored_on_a_guess(shop, home, by_hand, hidden):
    shop.load("abcd")
    shop.load("ab")
    shop.hide(by_hand)
    shutil.rmtree(home)
    warnings = shop.load("abc").imports[0].warnings
    assert (shop.hidden(), ["2 in all" in text for text in warnings]) == (hidden, [True] * len(by_hand))
    assert (shop.load("abcd").imports[0].warnings, shop.hidden()) == ((), hidden[:-1])


@pytest.mark.parametrize("options", [{}, {"atomic": True}])
def test_pruning_in_a_last_phase_is_recorded_without_a_ledger_too(shop, options):
    shop.db.execute("create table part (no text primary key, item_id references item)")
    shop.write("part.csv", "no\n1\n")
    shop.write(
        "inlade.yaml",
        f"version: 1\nconnections: {{db: {{url: '{shop.db.url}', ledger: off}}}}\nimports:\n"
        f"  it: {{from: feed.csv, into: db.item, {PRUNE}}}\n  parts: {{from: part.csv, into: db.part}}\n",
    )
    shop.load("abc", name="*", **options)
    both = shop.load("ab", name="*", **options)
    shop.hide("a")
    shop.load("ac", name="*", **options)
    assert shop.hidden() == "ab"
    shop.project.undo(both.run + 1)
    shop.load("abc", name="*", **options)
    assert shop.hidden() == "a"


def test_the_record_is_kept_by_a_plan_in_a_lake_elsewhere(shop, tmp_path):
    shop.db.execute("create table part (no text primary key, item_id references item)")
    shop.write("part.csv", "no\n1\n")
    shop.define(
        f"it: {{from: feed.csv, into: db.item, {PRUNE}}}\nparts: {{from: part.csv, into: db.part}}",
        rest=f"lake: 'file://{tmp_path}/elsewhere'\nplans: {{nightly: {{imports: [it, parts]}}}}",
    )
    shop.load("abc")
    shop.load("a", name="nightly")
    shop.hide("a")
    restoring = shop.load("ab")
    shop.load("abc")
    shop.project.undo(restoring.run)
    assert shop.hidden() == "ab"
    shop.load("abc")
    assert shop.hidden() == "a"


def test_a_large_record_is_not_written_again_for_a_few_changes_or_none(shop, home):
    def versions():
        return sorted(len(list(folder.iterdir())) for folder in home.glob("lake/pruned*"))

    shop.load(range(3000))
    shop.load(range(1000))
    shop.load(range(1000), qty=2)
    assert versions() == [1]
    for count in (1001, 1002, 999):
        shop.load(range(count))
    assert versions() == [1, 3]
    shop.hide("5")
    assert (shop.load(range(3000)).imports[0].updated, shop.hidden()) == (2001, "5")


@pytest.mark.parametrize("kind", ["lite", "pg"])
def test_under_a_partial_index_a_row_that_a_person_retired_is_not_restored(request, kind, write):
    db = request.getfixturevalue(kind)
    db.execute("""
        create table item (
            id integer primary key, sku text not null, parent_id bigint references item, deleted_at timestamp
        );
        create unique index one_sku on item (sku) where deleted_at is null
    """)
    shop = Workshop(db, write)
    shop.one(
        "item",
        "key: sku\ncolumns: {parent_id: {from: parent, lookup: sku}}\nprune: {set: {deleted_at: now()}}",
    )
    shop.run("sku,parent\na,\nb,\nc,\n")
    shop.run("sku,parent\na,\nc,\n")
    db.execute("update item set deleted_at = '2020-01-01 00:00:00' where sku = 'a'")
    result = shop.run("sku,parent\na,\nb,\nc,a\nd,b\n")
    assert (result.inserted, result.updated) == (2, 2)
    assert db.rows("""
        select item.sku, parent.sku, parent.deleted_at is null
        from item join item as parent on parent.id = item.parent_id order by 1
    """) == [("c", "a", True), ("d", "b", True)]
    assert db.rows("select sku from item where deleted_at is not null") == [("a",)]
