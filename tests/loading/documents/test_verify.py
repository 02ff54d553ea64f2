"""`inlade verify` of an import with children."""

import pytest
from support.orders import LINE_RULES, line, order, whole_tables

ORDERS = [order("1", 1, line(1), line(2, "B")), order("2", 2, line(1), line(2)), order("3", 3, line(1))]


def found(shop, **options):
    names = ("matching", "missing", "differing", "extra", "rejected")
    return {
        result.name: result.error or {name: count for name in names if (count := getattr(result, name))}
        for result in shop.project.verify("orders", **options).imports
    }


@pytest.mark.parametrize("layout", ["json", "first only", "parquet"])
def test_each_level_is_compared(shop, layout):
    shop.set_up(layout).load(*ORDERS)
    assert found(shop) == {"orders": {"matching": 3}, "orders.lines": {"matching": 5}}
    changed = [
        order("1", 1, line(1, qty=2)),
        order("2", 9, line(1), line(2), line(3)),
        order("4", 4, line(1)),
    ]
    shop.write(shop.file, shop.text_of([*changed, order("5", 5, line(1), line(2, "X"))]))
    before = whole_tables(shop.db)
    assert found(shop) == {
        "orders": {"matching": 1, "missing": 1, "differing": 1, "extra": 1, "rejected": 1},
        "orders.lines": {"matching": 2, "missing": 2, "differing": 1, "extra": 1, "rejected": 2},
    }
    assert whole_tables(shop.db) == before


@pytest.mark.parametrize(("top", "lines"), [("", "mode: replace"), ("mode: append", "")])
def test_children_without_a_key_are_compared_within_their_parents(lite_shop, top, lines):
    lite_shop.set_up(top=top, lines=lines).load(*ORDERS)
    assert found(lite_shop) == {"orders": {"matching": 3}, "orders.lines": {"matching": 5}}
    lite_shop.write(
        lite_shop.file, lite_shop.text_of([order("1", 1, line(1), line(2)), order("4", 4, line(1))])
    )
    assert found(lite_shop) == {
        "orders": {"matching": 1, "missing": 1, "extra": 2},
        "orders.lines": {"matching": 1, "missing": 2, "extra": 1},
    }


def test_an_empty_list_has_extra_rows_and_an_absent_one_has_none(lite_shop):
    lite_shop.set_up(lines="").load(*ORDERS[:2])
    lite_shop.write(lite_shop.file, lite_shop.text_of([order("1", 1), {"number": "2"}]))
    assert found(lite_shop) == {"orders": {"matching": 2}, "orders.lines": {"extra": 2}}


def test_grandchildren_are_compared(lite_shop):
    lite_shop.set_up(lines="children: {taxes: {into: db.line_tax}}", rules=LINE_RULES)
    lite_shop.load(order("1", 1, line(1, taxes=[{"code": "V", "rate": 7}])))
    taxes = [{"code": "V", "rate": 19}]
    orders = [order(number, 1, line(1, taxes=taxes)) for number in "123"]
    lite_shop.write(lite_shop.file, lite_shop.text_of(orders))
    assert found(lite_shop)["orders.lines.taxes"] == {"missing": 2, "differing": 1}


@pytest.mark.parametrize("layout", ["json lines", "repeated"])
def test_a_later_file_of_a_series_says_which_children_there_are(lite_shop, layout):
    lite_shop.set_up(layout)
    versions = [
        [order("1", 1, line(1), line(2)), order("2", 1, line(1, qty=0))],
        [ORDERS[2], order("1", 5, line(2)), ORDERS[1]],
    ]
    files = [lite_shop.write(f"{n}-{lite_shop.file}", lite_shop.text_of(v)) for n, v in enumerate(versions)]
    for file in files:
        lite_shop.project.run("orders", files=[file])
    assert found(lite_shop, files=files) == {"orders": {"matching": 3}, "orders.lines": {"matching": 4}}
