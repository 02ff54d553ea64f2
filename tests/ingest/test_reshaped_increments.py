"""Reshaping in imports that load only what is new."""

from datetime import timedelta
from pathlib import Path

import pytest

from inlade import InladeError
from inlade.runs.retention.clean import clean

FILES = "it: {from: {path: in/, incremental: true}, into: shop.%s}"
LOG = "create table log (id integer primary key, code text, qty int, brand_id int references brand)"
BRANDS = "select log.code, brand.code from log left join brand on brand.id = brand_id order by log.id"


def test_the_new_rows_of_a_file_are_filled_from_its_old_ones(lite_flow, write):
    lite_flow.shop.execute(LOG + "; insert into brand (code) values ('new')")
    lite_flow.define(FILES % "log, mode: append, fill_down: [brand]")
    write("in/1.csv", "brand,code\nold,a\n,b\n")
    lite_flow.run()
    write("in/1.csv", "brand,code\nnew,c\n,b\nold,a\n,b\n,d\n")
    assert lite_flow.run().inserted == 3
    assert lite_flow.shop.rows(BRANDS) == [
        ("a", "old"),
        ("b", "old"),
        ("c", "new"),
        ("b", "new"),
        ("d", "old"),
    ]
    write("in/2.csv", "brand,code\n,e\n")
    lite_flow.run()
    assert lite_flow.shop.rows(BRANDS)[-1] == ("e", None)
    assert not clean(lite_flow.project.path, timedelta(0), dry_run=False).compacted


def test_waiting_rows_keep_their_filled_values_and_their_empty_cells(lite_flow, write):
    lite_flow.shop.execute(LOG)
    lite_flow.define(FILES % "log, mode: append, fill_down: [qty, brand], guards: {rejects: false}")
    write("in/1.csv", "brand,code,qty\nold,a,1\nnew,b,\n,c,\n")
    lite_flow.run()
    write("in/2.csv", "brand,code,qty\nnew,d,\nold,e,5\n")
    assert lite_flow.run().open_rejects == 3
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert lite_flow.run().open_rejects == 0
    rows = lite_flow.shop.rows("select code, qty, brand_id from log order by code")
    assert rows == [("a", 1, 1), ("b", 1, 2), ("c", 1, 2), ("d", None, 2), ("e", 5, 1)]


def test_an_unpivoted_record_stays_open_until_all_its_cells_load(lite_flow, write):
    lite_flow.shop.execute("create table stock (code text, site text, qty int, primary key (code, site))")
    lite_flow.define(FILES % "stock, unpivot: {columns: [N, E, S, W], name: site, value: qty}")
    write("in/1.csv", "code,N,E,S,W\na,1,x,y,4\nb,1,2,3,4\n")
    result = lite_flow.run()
    (reject,) = lite_flow.project.open_rejects("it")
    assert (result.rejected, reject.column, reject.cells["S"]) == (2, "E", "y")
    text = Path(result.rejects_file).read_text().replace(",x,", ",2,")
    assert lite_flow.run(files=[write("own.csv", text)]).open_rejects == 1
    assert lite_flow.run(files=[write("own.csv", text.replace(",y,", ",3,"))]).open_rejects == 0
    write("in/2.csv", "code,N,E,S\na,1,2,3\n")
    assert "no header 'W'" in lite_flow.run().error


def test_a_waiting_record_of_several_rows_is_appended_once(lite_flow, write):
    lite_flow.shop.execute(LOG)
    write("hooks.py", "def brands(row): return [row | {'brand': brand} for brand in row['brand'].split()]")
    lite_flow.define(FILES % "log, mode: append, transform: 'hooks:brands'")
    write("in/1.csv", "code,brand\na,old old\nb,old new\n")
    assert lite_flow.run().open_rejects == 1
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert lite_flow.run().open_rejects == 0
    assert lite_flow.shop.rows(BRANDS) == [("a", "old"), ("a", "old"), ("b", "old"), ("b", "new")]


def test_the_rows_that_a_cursor_picks_cannot_be_filled_down(lite_flow):
    lite_flow.products("fill_down: [qty]")
    with pytest.raises(InladeError, match="fill_down cannot go with"):
        lite_flow.run()
