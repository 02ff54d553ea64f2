"""`overwrite: when_feed_changed`, and `prune.filtered`."""

import random
import shutil

import pytest
from support.loads import ITEM, SHOP, counts, lines

import inlade

ITEMS = "select sku, qty, note from item order by sku"
SPARING = "overwrite: when_feed_changed\n"


def feed(*rows):
    return lines("sku,qty,note", rows)


@pytest.fixture
def items(shop):
    shop.db.execute(ITEM.replace("qty integer", "qty integer check (qty < 100)"))
    shop.one("item", SPARING)
    assert counts(shop.run(feed("A,1,a", "B,2,b", "C,3,c"))) == {"inserted": 3}
    shop.db.execute("update item set note = 'edited'")
    return shop


def test_only_what_the_sender_has_changed_is_written(items):
    assert counts(items.run(feed("A,1,a", "B,2,b", "C,3,c"))) == {"unchanged": 3}
    result = items.run(feed("A,01,a", "B,20,b", "C,3,", "D,4,d"))
    assert counts(result) == {"inserted": 1, "updated": 2, "unchanged": 1}
    assert items.db.rows(ITEMS) == [("A", 1, "edited"), ("B", 20, "edited"), ("C", 3, None), ("D", 4, "d")]


def test_a_rejected_row_is_tried_again(shop):
    shop.db.execute(SHOP)
    shop.one("stock", SPARING)
    sent = "sku,warehouse,qty\nA,HAM,1\nB,OSL,2\n"
    assert counts(shop.run(sent)) == {"inserted": 1, "rejected": 1}
    assert counts(shop.run(sent)) == {"unchanged": 1, "rejected": 1}
    shop.db.execute("insert into warehouse (code) values ('OSL')")
    assert counts(shop.run(sent)) == {"inserted": 1, "unchanged": 1}


def test_the_other_changes_of_a_rejected_row_are_not_lost(items):
    assert counts(items.run(feed("A,500,new", "B,2,b", "C,3,c"))) == {"unchanged": 2, "rejected": 1}
    items.run(feed("A,1,new", "B,2,b", "C,3,c"))
    assert items.db.rows(ITEMS)[0] == ("A", 1, "new")


def test_a_dry_run_delivers_nothing_and_an_undo_rewinds(items):
    changed = feed("A,10,a", "B,2,b", "C,3,c")
    items.run(changed, dry_run=True)
    assert counts(items.run(changed)) == {"updated": 1, "unchanged": 2}
    items.run(feed("A,10,a", "B,20,b", "C,3,c"))
    items.project.undo(3).raise_for_status()
    assert items.db.rows("select qty from item order by sku") == [(1,), (20,), (3,)]
    assert counts(items.run(feed("A,10,a", "B,20,b", "C,3,c"))) == {"updated": 1, "unchanged": 2}
    assert items.db.rows(ITEMS) == [("A", 10, "edited"), ("B", 20, "edited"), ("C", 3, "edited")]


def test_one_column_may_spare_edits(shop):
    shop.db.execute(ITEM)
    shop.one("item", "columns: {note: {overwrite: when_feed_changed}}")
    shop.run(feed("A,1,a"))
    shop.db.execute("update item set qty = 9, note = 'edited'")
    assert counts(shop.run(feed("A,1,a"))) == {"updated": 1}
    assert shop.db.rows(ITEMS) == [("A", 1, "edited")]


@pytest.mark.parametrize("prune", ["{max: 100%}", "{max: 100%, set: {qty: -1}}"])
def test_a_pruned_row_comes_back_with_its_feed(shop, prune):
    shop.db.execute(ITEM)
    shop.one("item", f"{SPARING}prune: {prune}")
    shop.run(feed("A,1,a", "B,2,b"))
    assert counts(shop.run(feed("A,1,a"))) == {"unchanged": 1, "pruned": 1}
    shop.run(feed("A,1,a", "B,2,b"))
    assert shop.db.rows(ITEMS) == [("A", 1, "a"), ("B", 2, "b")]


def test_a_full_load_brings_back_rows_that_the_application_has_deleted(items):
    items.db.execute("delete from item where sku = 'A'")
    assert counts(items.run(feed("A,1,a", "B,2,b", "C,3,c"), load="full")) == {"inserted": 1, "unchanged": 2}
    assert items.db.rows(ITEMS)[:2] == [("A", 1, "a"), ("B", 2, "edited")]


def test_a_table_that_has_been_emptied_is_not_called_unchanged(lite_shop):
    lite_shop.db.execute(ITEM)
    lite_shop.one("item", SPARING)
    sent = feed(*(f"S{n},1,a" for n in range(200)))
    lite_shop.run(sent)
    lite_shop.db.execute("delete from item")
    assert lite_shop.run(sent).guard == "emptied"


def test_a_lost_record_stops_the_load(lite_shop, home):
    lite_shop.db.execute(ITEM)
    lite_shop.one("item", SPARING)
    lite_shop.run(feed("A,1,a"))
    lite_shop.db.execute("update item set note = 'edited'")
    shutil.rmtree(next(home.rglob("delivered*")))
    assert "has lost the record" in lite_shop.run(feed("A,1,a")).error
    assert lite_shop.db.rows(ITEMS) == [("A", 1, "edited")]


def test_verify_lists_edits_as_spared(items):
    (found,) = items.project.verify("it").imports
    assert (found.differing, found.spared) == (0, 3)


def test_it_holds_in_parts(shop):
    shop.db.execute(ITEM)
    shop.one("item", f"{SPARING}commit_every: 2")
    shop.run(feed(*(f"S{n},1,a" for n in range(5))))
    shop.db.execute("update item set note = 'edited'")
    assert counts(shop.run(feed(*(f"S{n},2,a" for n in range(5))))) == {"updated": 5}
    assert shop.db.rows("select distinct qty, note from item") == [(2, "edited")]


@pytest.mark.parametrize("rest", ["mode: append", "newer: qty"])
def test_it_is_refused_where_it_has_no_meaning(lite_shop, rest):
    lite_shop.one("item", SPARING + rest)
    with pytest.raises(inlade.UsageError, match="when_feed_changed"):
        lite_shop.run(feed("A,1,a"))


@pytest.mark.parametrize("seed", range(3))
def test_it_does_what_a_model_does_that_remembers_each_cell(lite_shop, seed):
    rng, db = random.Random(seed), lite_shop.db
    db.execute(ITEM)
    lite_shop.one("item", f"{SPARING}guards: {{rejects: false, cleared: false, columns: false}}")
    sent = {f"S{n}": ["1", "a"] for n in range(8)}
    table, delivered = {}, {}
    for _ in range(8):
        for sku in rng.sample(sorted(sent), 3):
            place = rng.randrange(2)
            sent[sku][place] = rng.choice([["1", "2", "", "bad"], ["a", "b", ""]][place])
        present = [sku for sku in sent if rng.random() < 0.85]
        lite_shop.run(feed(*(",".join([sku, *sent[sku]]) for sku in present)))
        for sku in (sku for sku in present if sent[sku][0] != "bad"):
            values = [int(sent[sku][0]) if sent[sku][0] else None, sent[sku][1] or None]
            olds = zip(values, delivered.get(sku, values), table.get(sku, values), strict=True)
            table[sku], delivered[sku] = (
                [stored if new == last else new for new, last, stored in olds],
                values,
            )
        assert db.rows(ITEMS) == [(sku, *table[sku]) for sku in sorted(table)]
        table[sku := rng.choice(sorted(table))] = [77, "edited"]
        db.execute(f"update item set qty = 77, note = 'edited' where sku = '{sku}'")


@pytest.mark.parametrize(("rule", "left"), [("", ["A", "B"]), (", filtered: absent", ["A"])])
def test_a_row_that_where_leaves_out_is_pruned_only_if_it_counts_as_absent(shop, rule, left):
    shop.db.execute(f"{ITEM} insert into item (sku) values ('A'), ('B'), ('C')")
    shop.one("item", f"where: \"note <> 'gone'\"\nprune: {{max: 100%{rule}}}")
    shop.run(feed("A,1,a", "B,2,gone"))
    assert [sku for (sku,) in shop.db.rows("select sku from item order by sku")] == left
