"""`inlade load` from a database."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest

import inlade


@pytest.mark.slow
def test_chinook_arrives_in_postgresql_value_for_value(pg, shared_data, cli):
    path = shared_data / "chinook" / "Chinook_Sqlite.sqlite"
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as source:
        tables = dict(source.execute("select name, sql from sqlite_master where type = 'table'"))
        sent = {name: source.execute(f"select * from {name} order by 1, 2").fetchall() for name in tables}
    references = []
    for name, statement in tables.items():
        statement = (
            re.sub(r"[][]", '"', statement).replace("NVARCHAR", "varchar").replace("DATETIME", "timestamp")
        )
        foreign_key = r",\s*(FOREIGN KEY \S+ REFERENCES \S+ \S+)\s+ON DELETE NO ACTION ON UPDATE NO ACTION"
        references += [f'alter table "{name}" add {clause}' for clause in re.findall(foreign_key, statement)]
        pg.execute(re.sub(foreign_key, "", statement))
    pg.execute(";".join(references))
    assert len(references) == 11

    def load():
        done = cli("load", path, "--from-table", "*", "--into", pg.url, "--json")
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["imports"]

    def as_sent(value):
        return {Decimal: float, datetime: str}.get(type(value), lambda same: same)(value)

    assert sum(result["inserted"] for result in load()) == sum(map(len, sent.values())) == 15_607
    for name, rows in sent.items():
        assert [tuple(map(as_sent, row)) for row in pg.rows(f'select * from "{name}" order by 1, 2')] == rows
    assert sum(result["unchanged"] for result in load()) == 15_607


def test_empty_null_and_exact_numbers_arrive_apart(pg, db):
    db.execute("create table copy (k int primary key, t text, n numeric(24, 6))")
    query = r"select * from (values (1, '', 0.000731), (2, null, 1.5), (3, '\N', 2)) v (k, t, n)"
    assert inlade.load(pg.url, db.url, query=query, table="copy").imports[0].inserted == 3
    assert db.rows("select t from copy order by k") == [("",), (None,), ("\\N",)]
    assert inlade.load(pg.url, db.url, query=query, table="copy").imports[0].unchanged == 3


def test_a_table_is_created_renamed_or_copied_within_one_database(erp, db):
    erp.execute("create table a (k int primary key); insert into a values (1), (2)")
    inlade.load(erp.url, db.url, from_table=["A"], table={"a": "b"}, create=True, key="k").raise_for_status()
    db.execute("create table c (k int primary key)")
    assert inlade.load(db.url, db.url, from_table="b", table="c").imports[0].inserted == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--from-table or --query"),
        (["--from-table=itme"], "Did you mean item"),
        (["--from-table=item"], "no table"),
        (["--query=select 1"], "--table"),
        (["--query=select 1", "--from-table=item"], "either"),
        (["--query=select qty from item", "--table=product"], "code"),
        (["--query=delete from item", "--table=product"], "SELECT"),
    ],
)
def test_wrong_usage(lite_flow, cli, options, words):
    done = cli("load", lite_flow.erp.url, "--into", lite_flow.shop.url, *options)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_a_created_table_takes_its_sources_key(db, erp):
    db.execute("create table line (qty int, no int, ord int, primary key (ord, no))")
    for row in ("(5, 1, 1)", "(5, 2, 1)"):
        db.execute(f"insert into line values {row}")
        assert inlade.load(db.url, erp.url, from_table="line", create=True).imports[0].inserted == 1
    assert erp.rows("select name from pragma_table_info('line') where pk order by pk") == [("ord",), ("no",)]


def test_like_named_tables_are_not_merged_unasked(pg, lite):
    pg.execute("create schema x; create table x.cat (k int); create table cat (k int)")
    with pytest.raises(inlade.UsageError, match="Give each its own"):
        inlade.load(pg.url, lite.url, from_table=["cat", "x.cat"])
