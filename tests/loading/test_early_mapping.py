"""A feed that is mapped while it is read gives what it gives when it is mapped afterwards."""

import json
import random
from pathlib import Path

import pytest
from support.loads import counts

import inlade
from inlade.loading import pipeline
from inlade.mapping import early_mapper
from inlade.mapping.early_mapper import EarlyMapper
from inlade.model.results import OUTCOMES

ITEM = "create table item (sku text primary key, price decimal(9, 3), day date, qty integer)"
HEADER = "sku;price;day;qty"
CELLS = (
    ["2", "1.234", "1,234", "2,5", "2.5", "€3", "$3", "", "x"],
    ["2027-01-02", "03/04/2027", "25/04/2027", "04/25/2027", ""],
    ["1", " 7 ", "1.000", "", "many"],
)


@pytest.fixture
def kept(monkeypatch):
    """Makes each file a batch of its own, and lists whether each load kept its early work."""
    outcomes, confirm = [], EarlyMapper.confirm

    def noted(*arguments):
        skipped = confirm(*arguments)
        outcomes.append(skipped is not None)
        return skipped

    monkeypatch.setattr(EarlyMapper, "confirm", noted)
    monkeypatch.setattr(early_mapper, "_SMALLEST_BATCH_BYTES", 1)
    monkeypatch.setattr(pipeline, "_WORTH_MAPPING_EARLY", 0)
    return outcomes


@pytest.fixture
def load(lite, write):
    lite.execute(ITEM)

    def load_parts(*parts, name="item"):
        for number, lines in enumerate(parts):
            path = Path(write(f"{name}/{number}.csv", "\n".join([HEADER, *lines]) + "\n"))
        [result] = inlade.load(str(path.with_name("*.csv")), lite.url, table="item").imports
        return result

    return load_parts


def test_the_work_is_kept_with_its_rejects(lite, load, kept):
    result = load(["a;2,5;25/04/2027;1", "b;x;;1"], ["c;1,234;03/04/2027;many", "d;1,234;03/04/2027;2"])

    assert (counts(result), kept) == ({"inserted": 2, "rejected": 2}, [True])
    assert [(reason.line, reason.column) for reason in result.reject_reasons] == [(3, "price"), (2, "qty")]
    assert lite.rows("select price, day from item where sku = 'd'") == [(1.234, "2027-04-03")]


@pytest.mark.parametrize(
    ("first", "later", "stored"),
    [
        ("a;1.234;;", "b;1.234,5;;", (1234, None)),
        ("a;;03/04/2027;", "b;;04/25/2027;", (None, "2027-03-04")),
    ],
)
def test_a_later_row_settles_the_first(lite, load, kept, first, later, stored):
    assert (counts(load([first], [later])), kept) == ({"inserted": 2}, [False])
    assert lite.rows("select price, day from item where sku = 'a'") == [stored]


def test_a_later_row_that_contradicts_the_first_stops_the_load(lite, load, kept):
    assert "dates in both orders" in load(["a;;25/04/2027;"], ["b;;04/25/2027;"]).error
    assert lite.rows("select * from item") == []


def test_a_file_that_breaks_off_stops_the_load(lite, load, kept):
    assert "never closed" in load(*([f"{number};;;"] for number in range(8)), ['z;"1;;']).error
    assert lite.rows("select * from item") == []


def test_an_absent_field_leaves_its_value(lite, write, kept):
    lite.execute(f"{ITEM}; insert into item (sku, price, qty) values ('a', 2, 1)")
    feed = write("item.jsonl", "\n".join(map(json.dumps, [{"sku": "a", "qty": 5}, {"sku": "b", "price": 3}])))

    inlade.load(feed, lite.url).raise_for_status()

    assert kept == [True]
    assert lite.rows("select sku, price, qty from item order by sku") == [("a", 2, 5), ("b", 3, None)]


def test_random_feeds_load_as_they_do_without_it(lite, load, kept, monkeypatch):
    def outcome(parts, name, least_rows):
        monkeypatch.setattr(pipeline, "_WORTH_MAPPING_EARLY", least_rows)
        lite.execute("delete from item")
        result = load(*parts, name=name)
        return (
            [getattr(result, name) for name in (*OUTCOMES, "error", "warnings", "reject_reasons")],
            result.rejects_file and Path(result.rejects_file).read_bytes(),
            lite.rows("select * from item order by sku"),
        )

    chance = random.Random(22)
    for case in range(20):
        cells = [chance.sample(column, 2) for column in CELLS]
        rows = [";".join([f"s{chance.randrange(40)}", *map(chance.choice, cells)]) for _ in range(6)]
        parts = rows[:2], rows[2:3], rows[3:]
        assert outcome(parts, f"case{case}", 0) == outcome(parts, f"case{case}", 10**9), rows

    assert set(kept) == {True, False}
