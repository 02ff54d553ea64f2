"""`fill_down`, `unpivot`, and a `transform` that returns several rows."""

import random
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.loads import ITEM, counts, rejects
from support.workbooks import xlsx

from inlade import UsageError
from inlade.formats.batches import feed_batch
from inlade.lake.versions import Lake
from inlade.loading.transforms.fill_down import FILL_ME, filled_down
from inlade.model.definitions import FillDown
from inlade.model.feeds import FAULT, Feed, Layout, ReadOptions

PRICE = """
    create table price (
        id integer primary key, sku varchar(20) not null, currency varchar(3) not null,
        amount numeric(12, 3), brand varchar(20), unique (sku, currency)
    )
"""
UNPIVOT = "unpivot: {columns: [EUR, USD], name: currency, value: amount}\n"
PRUNE = "prune: {within: [sku]}\n"
SIZES = """
    def sizes(row):
        for size in (row["sizes"] or "").split():
            if size == "no":
                raise Reject("no such size", column="sizes")
            yield {"sku": f"{row['sku']}-{size}", "qty": size}
"""


def prices(db):
    rows = db.rows("select sku, currency, amount from price")
    return {f"{sku} {currency}": Decimal(str(amount)) for sku, currency, amount in rows}


def notes(db):
    return dict(db.rows("select sku, note from item"))


def skus(db):
    return sorted(sku for (sku,) in db.rows("select sku from item"))


def rejects_text(result):
    return Path(result.rejects_file).read_text(encoding="utf-8-sig")


def load_again(shop, text):
    (result,) = shop.project.run("it", files=[shop.write("mended.csv", text)]).imports
    return result


def load_file(shop, name, content, table, options):
    shop.write(name, content)
    shop.define(f"it: {{from: {name}, into: db.{table}, {options}}}")
    return shop.project.run("it").imports[0]


def test_a_rejects_file_has_the_filled_values_and_is_not_filled_again(db, shop):
    db.execute(ITEM)
    shop.one("item", "fill_down: {columns: [note], within: [group]}\nnew_columns: ignore")
    result = shop.run("group,sku,qty,note\n1,a,1,oak\n1,b,x, \n2,c,y,\n2,d,1,elm\n2,e,1,\n,f,1,\n")
    assert counts(result) == {"inserted": 4, "rejected": 2}
    mended = rejects_text(result).replace(",x,", ",1,").replace("2,c,y", "1,c,1")
    assert counts(load_again(shop, mended)) == {"inserted": 2}
    assert notes(db) == {"a": "oak", "b": "oak", "c": None, "d": "elm", "e": "elm", "f": None}


def test_no_value_is_carried_past_a_faulty_line(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.one("item", "fill_down: note\nguards: {rejects: false}")
    result = lite_shop.run("note,sku,qty\noak,a,1\n,b,1,5\n,c,1\nelm,d,1\n,e,1\n")
    assert notes(lite) == {"a": "oak", "d": "elm", "e": "elm"}
    assert rejects(result)[1] == (
        4,
        "",
        "note is empty, and cannot be filled down past a line that cannot be read",
    )
    text = rejects_text(result).replace("1,5", "15")
    assert load_again(lite_shop, text).rejected == 2
    assert counts(load_again(lite_shop, text.replace(FILL_ME, "oak"))) == {"inserted": 2}


def test_a_null_marker_is_a_value_and_files_start_afresh(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.write("in/1.csv", "sku,note\na,oak\nb,N/A\nc,\nd,elm\n")
    lite_shop.write("in/2.csv", "sku,note\ne,\n")
    lite_shop.define("it: {from: {path: in/, null: N/A}, into: db.item, fill_down: [note]}")
    lite_shop.project.run("it")
    assert notes(lite) == {"a": "oak", "b": None, "c": None, "d": "elm", "e": None}


def test_sheets_start_afresh_and_a_heading_ends_a_value(lite, lite_shop):
    lite.execute(ITEM)
    head = ("sku", "qty", "note")
    first = [head, ("a", 1, "oak"), ("b", 1), ("Elm",), ("c", 1), ("d", 1, "ash")]
    second = [head, ("e", 1), ("f", 1), ("Elm",), ("g", 1)]
    lite_shop.write("f.xlsx", xlsx(merges=["A4:C4"], One=first, Two=second))
    lite_shop.define("it: {from: {path: f.xlsx, sheet: '*'}, into: db.item, fill_down: [note]}")
    (result,) = lite_shop.project.run("it").imports
    assert rejects(result) == [(5, "", "note is empty, and cannot be filled down past a heading")]
    assert notes(lite) == {"a": "oak", "b": "oak", "d": "ash", "e": None, "f": None, "g": None}


def test_an_absent_field_is_filled_or_else_keeps_the_stored_value(lite, lite_shop):
    lite.execute(ITEM + "insert into item (sku, note) values ('a', 'kept'), ('c', 'old')")
    feed = '[{"sku": "a"}, {"sku": "b", "note": "oak"}, {"sku": "c"}, {"sku": "d", "note": null}]'
    load_file(lite_shop, "f.json", feed, "item", "fill_down: [note]")
    assert notes(lite) == {"a": "kept", "b": "oak", "c": "oak", "d": "oak"}


@pytest.mark.parametrize("seed", range(4))
def test_filling_in_batches_equals_filling_row_by_row(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("inlade.lake.staged._SMALLEST_GROUP_BYTES", 1)
    pick, names = random.Random(seed), ("group", "value")
    rows = [
        (None, None, "bad")
        if pick.random() < 0.1
        else (pick.choice(["a", "b", None]), pick.choice([1, 2, None, None]), None)
        for _ in range(120)
    ]
    batches = []
    for start in range(0, 120, 3):
        groups, values, faults = zip(*rows[start : start + 3], strict=True)
        cells = [pa.array(groups, pa.string()), pa.array(values, pa.int64())]
        batches.append(feed_batch(names, cells, "f", pa.arange(start, start + 3), faults))
    lake = Lake(tmp_path)
    sent = lake.stage("f", Feed(("f",), Layout(names, names, textual=False), iter(batches), lambda: 120))
    filled = filled_down(sent, FillDown(names, ("group",)), ReadOptions(), lake)

    expected, group, value = [], None, None
    for own_group, own_value, fault in rows:
        if fault:
            group = value = "unknown"
        else:
            if own_group and group not in (own_group, "unknown"):
                value = None
            group, value = own_group or group, own_value or value
        expected.append("faulty" if "unknown" in (group, value) else (group, value))
    found = [row for batch in filled.batches() for row in batch.to_pylist()]
    assert ["faulty" if row[FAULT] else (row["group"], row["value"]) for row in found] == expected


def test_unpivot_prunes_emptied_cells_and_is_undone(db, shop):
    db.execute(PRICE)
    shop.one("price", UNPIVOT + PRUNE + "fill_down: brand")
    result = shop.run("Prices\n\nbrand,sku,EUR,USD\nx,A,1,2\n,B,3,4\n,C,5,\n")
    assert counts(result) == {"inserted": 5}
    assert db.rows("select distinct brand from price") == [("x",)]
    before = prices(db)
    result = shop.run("brand,sku,EUR,USD\nx,A,1, \n,B,,\n")
    assert counts(result) == {"unchanged": 1, "skipped": 1, "pruned": 3}
    assert prices(db) == {"A EUR": 1, "C EUR": 5}
    assert [(found.status, found.matching) for found in shop.project.verify("it").imports] == [("equal", 1)]
    shop.project.undo(2)
    assert prices(db) == before


def test_a_rejected_cell_comes_back_alone_under_its_header(db, shop):
    db.execute(PRICE)
    rule = "unpivot: {columns: {Price EUR: EUR, Price USD: USD}, name: currency, value: amount}\n"
    shop.one("price", rule + PRUNE)
    result = shop.run("Price EUR;sku;Price USD\n1,5;A;x\n2,5;B;3\n")
    assert [reject[:2] for reject in rejects(result)] == [(2, "Price USD")]
    header, line = rejects_text(result).splitlines()
    assert header.endswith(";Price EUR;sku;Price USD")
    assert line.endswith(";;A;x")
    db.execute("update price set amount = 9 where sku = 'A'")
    assert counts(load_again(shop, f"{header}\n{line[:-1]}1,250\n")) == {"inserted": 1}
    assert prices(db) == {"A EUR": 9, "A USD": 1.25, "B EUR": 2.5, "B USD": 3}


def test_a_faulty_record_or_a_lost_column_stops_pruning(lite, lite_shop, cli):
    lite.execute(PRICE)
    lite_shop.one("price", UNPIVOT + PRUNE)
    lite_shop.run("sku,EUR,USD\nA,1,2\nB,3,4\n")
    assert "the key of line 3 cannot be read" in lite_shop.run("sku,EUR,USD\nA,1,2\nB,3,4,5\n").error
    with pytest.raises(UsageError, match="no header 'USD'"):
        lite_shop.run("sku,EUR\nA,1\n")
    assert "There is no header 'USD'" in cli("check").stdout
    assert len(prices(lite)) == 4


def test_an_absent_field_keeps_its_row_and_null_prunes_it(lite, lite_shop):
    lite.execute(PRICE)
    options = f"{UNPIVOT.strip()}, {PRUNE.strip()}"
    load_file(lite_shop, "f.json", '[{"sku": "A", "EUR": 1, "USD": 2}]', "price", options)
    load_file(lite_shop, "f.json", '[{"sku": "A", "EUR": null}]', "price", options)
    assert prices(lite) == {"A USD": 2}


@pytest.mark.parametrize(
    ("euros", "dollars", "expected"),
    [
        (pa.array([Decimal("1.234")]), pa.array([5]), "5"),
        (pa.array([1.234]), pa.array([7], pa.int8()), "7"),
        (pa.array([1.234], pa.float32()), pa.array([0.1]), "0.1"),
        (pa.array([1.234]), pa.array(["2,5"]), "2.5"),
    ],
)
def test_columns_of_different_types_keep_their_values(lite, lite_shop, tmp_path, euros, dollars, expected):
    lite.execute(PRICE)
    pq.write_table(pa.table({"sku": ["A"], "EUR": euros, "USD": dollars}), tmp_path / "f.parquet")
    lite_shop.define(f"it: {{from: {{path: f.parquet, decimal: ','}}, into: db.price, {UNPIVOT.strip()}}}")
    lite_shop.project.run("it")
    assert prices(lite) == {"A EUR": Decimal("1.234"), "A USD": Decimal(expected)}


def test_a_workbook_number_loads_again_beside_text_with_commas(lite, lite_shop):
    lite.execute(PRICE)
    book = xlsx([("sku", "EUR", "USD"), ("A", 1, "2,5"), (None, 1.234, None)])
    result = load_file(lite_shop, "f.xlsx", book, "price", UNPIVOT.strip())
    header, line = rejects_text(result).splitlines()
    load_again(lite_shop, header + "\n" + line.replace(';"1,234', 'B;"1,234'))
    assert prices(lite) == {"A EUR": 1, "A USD": 2.5, "B EUR": Decimal("1.234")}


def test_the_steps_follow_each_other(lite, lite_shop):
    lite.execute(PRICE)
    hook = 'def both(row): return [row, row | {"sku": row["sku"].lower()}]'
    lite_shop.one("price", UNPIVOT + "fill_down: EUR\nsplit: sku\ntransform: hooks:both", hook)
    result = lite_shop.run('sku,EUR,USD\n"A,B",1,\nC,,x\n')
    assert counts(result) == {"inserted": 6, "rejected": 2}
    assert [reject[:2] for reject in rejects(result)] == [(3, "USD")]
    assert prices(lite) == {f"{sku} EUR": 1 for sku in "ABCabc"}


@pytest.mark.parametrize("partitions", ["", "partitions: 2", "partitions: {by: {size: 2}}"])
def test_a_hook_may_give_several_rows_or_none(db, shop, partitions):
    db.execute(ITEM)
    shop.one("item", f"transform: hooks:sizes\n{partitions}", SIZES)
    result = shop.run("sku,sizes\na,1 2 3\nb,\nc,4 x y\nd,5 no\ne,6\n")
    assert counts(result) == {"inserted": 5, "skipped": 1, "rejected": 3}
    assert [reject[:2] for reject in rejects(result)] == [(4, "qty"), (5, "sizes")]
    mended = rejects_text(result).replace("4 x y", "4 7").replace("5 no", "5")
    assert counts(load_again(shop, mended)) == {"inserted": 2, "unchanged": 1}
    assert skus(db) == ["a-1", "a-2", "a-3", "c-4", "c-7", "d-5", "e-6"]


def test_the_rows_of_a_hook_are_pruned_unless_a_record_gave_none(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.one("item", "transform: hooks:sizes\nprune: true", SIZES)
    lite_shop.run("sku,sizes\na,1 2\nb,3\n")
    assert "Pruning is refused" in lite_shop.run("sku,sizes\na,1 2\nb,\n").error
    assert counts(lite_shop.run("sku,sizes\na,2\nb,3 4\n")) == {"inserted": 1, "unchanged": 2, "pruned": 1}


def test_an_append_takes_all_rows_of_a_record_or_none(db, shop):
    db.execute(ITEM + "insert into item (id, sku) values (100, 'c-2')")
    shop.one("item", "transform: hooks:sizes\nmode: append", SIZES)
    result = shop.run("sku,sizes\na,1 2 3 4\nb,1 x\nc,1 2\n")
    assert counts(result) == {"inserted": 4, "rejected": 4}
    mended = rejects_text(result).replace("1 x", "1 2").replace("c,1 2", "c,1")
    assert counts(load_again(shop, mended)) == {"inserted": 3}


def test_an_append_stops_if_the_database_refuses_part_of_a_record(lite, lite_shop):
    lite.execute(
        ITEM + "create trigger no before insert on item when new.qty = 2 begin select raise(abort, 'no'); end"
    )
    lite_shop.one("item", "transform: hooks:sizes\nmode: append", SIZES)
    assert "made of line 2" in lite_shop.run("sku,sizes\na,1 2\nb,3\n").error
    assert skus(lite) == []
