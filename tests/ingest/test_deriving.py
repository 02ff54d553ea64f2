"""Derived tables, queries over feeds, and exports."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from inlade import UsageError

DERIVED = """
    report: {from: {connection: shop, table: total}, into: {file: out/total.csv}}
    doubled:
      from: {connection: shop, query: select 2 * units as units from total}
      into: shop.doubled
      mode: replace
    total:
      from: {connection: shop, query: select sum(qty) as units from product}
      into: shop.total
      mode: replace
    products: {from: p.csv, into: shop.product, prune: true}
"""


@pytest.mark.slow
def test_derived_tables_and_exports_see_what_the_run_has_loaded_and_pruned(flow, write, tmp_path):
    flow.shop.execute(
        "create table total (id integer primary key, units int); create table doubled (units int primary key)"
    )
    flow.define(DERIVED)
    write("p.csv", "code,qty\na,1\nb,2\n")
    flow.project.run("*").raise_for_status()
    write("p.csv", "code,qty\nb,5\n")
    result = flow.project.run("*")
    assert [loaded.name for loaded in result.imports] == ["products", "total", "doubled", "report"]
    assert flow.shop.rows("select units from doubled") == [(10,)]
    exported = (tmp_path / "out/total.csv").read_text()
    assert exported.endswith(',"5"\n')
    assert flow.project.undo(result.run).status == "succeeded"
    assert flow.shop.rows("select units from doubled") == [(6,)]

    write("p.csv", "code,qty\nb,x\n")
    assert [result.status for result in flow.project.run("*").imports] == ["failed", *["blocked"] * 3]
    assert (tmp_path / "out/total.csv").read_text() == exported
    with pytest.raises(UsageError, match="without --atomic"):
        flow.project.run("*", atomic=True)


def test_readers_see_the_old_rows_until_a_derived_table_is_swapped(erp, pg, pipeline_of, write):
    flow = pipeline_of(erp, pg)
    pg.execute("create table total (units int); insert into total values (-1), (-2)")
    write(
        "hooks.py",
        "import psycopg\ndef look(context):\n"
        "    with psycopg.connect(context.connections['shop']) as other:\n"
        "        assert other.execute('select sum(units) from total').fetchone() == (-3,)\n",
    )
    flow.define(
        "t: {from: {connection: shop, query: select 7 units}, "
        "into: shop.total, mode: replace, on_changes: hooks:look}"
    )
    assert (flow.run().error, pg.rows("table total")) == (None, [(7,)])


def test_a_query_joins_staged_feeds(flow, write):
    flow.put("0042", 2, 1)
    flow.put("b", 3, 1)
    extra = write("extra.csv", "sku;more\n 0042 ;5\n0042;1\nb;\n")
    flow.define("""
        products:
          from:
            query: select code, any_value(qty) + sum(more::int) as qty
                   from item join extra on sku = code group by 1;
            feeds: {item: {source: erp, table: item}, extra: extra.csv}
          into: shop.product
    """)
    assert (flow.run().error, flow.stock()) == (None, {"0042": 8, "b": None})
    extra.write_text("sku;more\na;1;2\n")
    assert flow.run(load="staged").unchanged == 2
    assert "Line 2" in flow.run().error


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select nothing from f", "nothing"),
        ("select code::int as code from f", "convert"),
        ("select * from read_csv('f.csv')", "disabled"),
        ("drop table f", "one SELECT"),
    ],
)
def test_a_wrong_query_over_feeds(lite_flow, write, query, words):
    write("f.csv", "code\na\n")
    lite_flow.define(f'it: {{from: {{query: "{query}", feeds: {{f: f.csv}}}}, into: shop.product}}')
    assert words in lite_flow.run().error


def test_exports_are_exact(pg_flow, tmp_path):
    pg_flow.erp.execute(r"""
        create table t (k int, t text, n numeric(24, 6), at timestamptz, b bytea);
        insert into t values (1, '=1+1 "x"', 12345678901234.567891, '2027-01-04 12:00+02', '\x00ff'),
                             (2, '', 0.000001, 'infinity', ''), (3, null, null, null, null)
    """)
    pg_flow.define("""
        a: {from: {source: erp, table: t}, into: {file: t.csv}}
        b: {from: {source: erp, query: select * from t where k = 1}, into: {file: t.parquet}}
    """)
    pg_flow.project.run("*", dry_run=True).raise_for_status()
    assert not list(tmp_path.glob("t.*"))
    assert [result.inserted for result in pg_flow.project.run("*").imports] == [3, 1]
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == [
        r'"1","=1+1 ""x""","12345678901234.567891","2027-01-04 10:00:00+00","\x00ff"',
        r'"2","","0.000001","infinity","\x"',
        '"3",,,,',
    ]
    at, exact = datetime(2027, 1, 4, 10, tzinfo=UTC), Decimal("12345678901234.567891")
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == [
        {"k": 1, "t": '=1+1 "x"', "n": exact, "at": at, "b": b"\0\xff"}
    ]


def test_what_needs_a_whole_feed_refuses_increments(lite_flow):
    lite_flow.put("a", 1, 1)
    lite_flow.define(
        """
        products: {from: {source: erp, table: item, incremental: changed}, into: shop.product}
        export: {from: {source: erp, table: item}, into: {file: item.csv}}
        """,
        source="refresh: scheduled",
    )
    lite_flow.project.ingest("erp")
    assert lite_flow.run("export").inserted == 1
    lite_flow.project.ingest("erp")
    assert "--load full" in lite_flow.run("export").error


def test_a_staged_load_derives_anew_and_an_alias_exports_apart(lite_flow, write, tmp_path):
    lite_flow.shop.execute("create table total (units int); create table doubled (units int)")
    write("p.csv", "code,qty\na,1\n")
    lite_flow.define(DERIVED.replace("prune: true", "columns: {qty: {value: 1000}}"))
    lite_flow.project.run("*").raise_for_status()
    lite_flow.define(DERIVED, shop=f"aliases: {{test: '{lite_flow.shop.url}'}}")
    lite_flow.project.run("*", load="staged", alias="test").raise_for_status()
    assert lite_flow.shop.rows("select units from doubled") == [(2,)]
    exported = {file.name: file.read_text().split()[1] for file in (tmp_path / "out").iterdir()}
    assert exported == {"total.csv": '"1000"', "total.test.csv": '"1"'}
