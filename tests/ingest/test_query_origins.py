"""The rejects of a query over feeds."""

from pathlib import Path

import pytest
from support.projects import Workshop


@pytest.mark.parametrize(
    ("query", "file", "line"),
    [
        ("select sku, qty, _line from stock order by sku desc", "stock.csv", 4),
        ("select sku, qty, s._line from stock s join names using (sku)", "stock.csv", 4),
        ("select *, _line, _file from stock", "stock.csv", 4),
        ("select sku, qty, n._file, n._line from stock join names n using (sku)", "names-2.csv", 2),
        (
            "select sku, qty, n._line from stock left join names n using (sku) where false "
            "union all select 'B', 'x', null",
            "<query>",
            1,
        ),
        ("select distinct * from stock order by sku", "<query>", 2),
    ],
)
def test_a_reject_names_the_feeds_line(db, write, tmp_path, monkeypatch, query, file, line):
    monkeypatch.chdir(tmp_path)
    db.execute("create table item (sku text primary key, qty integer)")
    write("stock.csv", "sku,qty\nA,1\n\nB,x\n")
    write("names-1.csv", "sku,name\nA,Bolt\n")
    write("names-2.csv", "sku,name\nB,Nut\n")
    shop = Workshop(db, write)
    feeds = "{stock: stock.csv, names: names-*.csv}"
    shop.define(f'it: {{from: {{query: "{query}", feeds: {feeds}}}, into: db.item}}')
    [result] = shop.project.run("it").imports
    [reason] = result.reject_reasons
    assert (reason.file, reason.line, list(result.warnings)) == (file, line, [])
    assert Path(result.rejects_file).read_text().startswith("_file,_line,_column,_reason,sku,qty\n")
