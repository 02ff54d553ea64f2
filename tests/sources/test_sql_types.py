"""Each type goes from a source through the lake and the casts, and must come out as the same value."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from sources.sql_reading import opened, read, rows, selection

from inlade.lake.versions import Lake
from inlade.mapping.casts import Spelling, cast, settle
from inlade.model.feeds import CELLS, FAULT
from inlade.model.tables import ColumnType, Kind, TableName
from inlade.sources.sql import open_source
from inlade.targets.connect import connect
from inlade.targets.sqlite.values import parse

# Options for a feed's text, which must not touch what a database has typed.
GERMAN = Spelling(decimal=",", thousands=".", date_format="dmy")
MOMENTS = ["2027-05-01 13:05:00.25", "1969-12-31 23:59:59.999999", "0001-01-01", "9999-12-31 23:59:59"]
EXOTIC = ["infinity", "-infinity", "0044-03-15 BC", "0001-12-31 BC", "4713-01-01 BC"]
FLOATS = ["0.1", "-0", "1.234", "NaN", "Infinity", "-Infinity"]

# Each PostgreSQL type: its Arrow type, its kind, and values.
POSTGRES = {
    "smallint": ("int16", "integer", ["-32768", "32767"]),
    "integer": ("int32", "integer", ["-2147483648", "2147483647"]),
    "bigint": ("int64", "integer", ["-9223372036854775808", "9223372036854775807"]),
    "real": ("float", "float", [*FLOATS, "3.4028235e38", "1e-45", "123456792", "16777216"]),
    "float8": (
        "double",
        "float",
        [*FLOATS, "5e-324", "1.7976931348623157e308", "0.30000000000000004", "1e23"],
    ),
    "numeric(24,6)": ("decimal128(24, 6)", "decimal", ["0.000731", "12345678901234.567891", "-1.234"]),
    "numeric(38,38)": ("decimal128(38, 38)", "decimal", ["1e-38", "0", "0." + "9" * 38]),
    "numeric(8,3)": ("string", "decimal", ["1.234", "NaN"]),
    "numeric(60,3)": ("string", "decimal", ["1.234", "9" * 57]),
    "numeric(3,-2)": ("string", "decimal", ["12300"]),
    "numeric": ("string", "decimal", ["1.234", "1.500", "1e400", "1e-400", "NaN", "Infinity", "-Infinity"]),
    "money": ("string", "decimal", ["-1234567.89", "0.01"]),
    "boolean": ("bool", "boolean", ["t", "f"]),
    "text": ("string", "text", ["", " a ", "\\N", "NULL", "a\tb\r\nc\\", "\\.", "é😀"]),
    "char(4)": ("string", "text", ["a", "", " abc"]),
    "varchar(4)": ("string", "text", ["a ", ""]),
    "date": ("date32[day]", "date", ["2027-05-01", "0001-01-01", "9999-12-31", "0005-02-29 BC", *EXOTIC]),
    "timestamp": ("timestamp[us]", "timestamp", [*MOMENTS, *EXOTIC, "0044-03-15 12:00:00.5 BC"]),
    "timestamptz": ("timestamp[us, tz=UTC]", "timestamptz", [*MOMENTS, *EXOTIC, "1850-01-01 00:00+00"]),
    "time": ("string", "time", ["24:00:00", "00:00:00", "13:05:00.000001"]),
    "timetz": ("string", "other", ["13:05:00+05:30"]),
    "interval": (
        "string",
        "interval",
        ["1 mon", "24:00:00", "-14 mons 3 days -0.5 s", "-1 day +2 hours", "0"],
    ),
    "uuid": ("string", "uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    "json": ("string", "json", [' {"a": 1.10, "a": 12345678901234567890.1}\n', "null", '"x"', '"\\u0000"']),
    "jsonb": ("string", "json", ['{"b": [1.10, null], "a": "\\n"}', "null", "1.234"]),
    "bytea": ("binary", "bytes", ["\\x", "\\x00ff5c4e"]),
    "mood": ("string", "enum", ["calm", " very sad "]),
    "rate": ("decimal128(6, 3)", "decimal", ["1.234"]),
    "integer[]": ("string", "array", ["{}", "{1,NULL}", "{{1,2},{3,4}}"]),
    "numeric[]": ("string", "array", ["{1.234,5}"]),
    "float8[]": ("string", "array", ["{0.30000000000000004,NaN,1e300}"]),
    "money[]": ("string", "array", ["{1234.5}"]),
    "text[]": ("string", "array", ['{"","NULL",NULL," a,b ","\\\\\\""}']),
    "bytea[]": ("string", "array", ['{"\\\\x00ff"}']),
    "timestamptz[]": ("string", "array", ['{"2027-05-01 13:05+00","1850-01-01 00:00+00",infinity}']),
    "inet": ("string", "other", ["10.0.0.1", "::1/64"]),
    "bit varying": ("string", "other", ["0101", ""]),
    "daterange": ("string", "other", ["[2027-01-02,2027-03-04)", "empty"]),
    "xml": ("string", "other", [" <a>1</a> "]),
    "pair": ("string", "other", ['(1,"a b")']),
}
POSTGRES_SETUP = """
    create type mood as enum ('calm', ' very sad '); create domain rate as numeric(6, 3);
    create type pair as (n int, s text);
    alter database shop set timezone = 'Europe/Amsterdam'; alter database shop set datestyle = 'German';
    alter database shop set intervalstyle = 'sql_standard'; alter database shop set bytea_output = 'escape';
    alter database shop set extra_float_digits = -5;
"""

# Each declared type: its Arrow type, its kind, and SQL for values.
SQLITE = {
    "integer": ("int64", "integer", ["-9223372036854775808", "9223372036854775807", "0"]),
    "real": ("double", "float", ["0.1 + 0.2", "1.234", "5e-324", "1e999", "-1e999", "1e23", "2.0"]),
    "numeric(10,3)": ("double", "decimal", ["1.234", "2", "0"]),
    "numeric": ("string", "decimal", ["1.234", "9007199254740993", "1e-7", "1.5e30"]),
    "text": ("string", "text", ["''", "' a '", "'\\N'", "'é😀'", "'1.50'"]),
    "blob": ("binary", "bytes", ["x''", "x'00ff'"]),
    "boolean": ("int64", "boolean", ["0", "1"]),
    "date": ("string", "date", ["'2027-05-01'"]),
    "time": ("string", "time", ["'13:05:00.25'"]),
    "datetime": ("string", "timestamp", ["'2027-05-01 13:05:00.25'"]),
    "timestamptz": ("string", "timestamptz", ["'2027-05-01 11:05:00+00:00'"]),
    "uuid": ("string", "uuid", ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"]),
    "json": ("string", "json", ["'{\"a\": 1.10}'", "12", "1.234"]),
}


def stage(source, subject, folder):
    with source.open(selection(subject)) as feed:
        return Lake(folder).stage("feed", feed)


def column_types(db, table):
    with closing(connect(db.url, 5)) as target:
        target.begin(writing=False)
        return {column.name: column.type for column in target.describe(TableName(table)).columns}


def casts(version, types, spelling):
    """For each column, its texts and the reasons for its rejects."""
    wanted = [(name, type, spelling) for name, type in types.items()]
    spellings = settle(version.batches, wanted, version.layout, version.schema)
    table = pa.Table.from_batches(version.batches())
    outcomes = {name: cast(table[name], types[name], how) for name, how in zip(types, spellings, strict=True)}
    return {name: (texts.to_pylist(), why and why.to_pylist()) for name, (texts, why) in outcomes.items()}


def fill(db, cases, literal=str):
    """A table with a column for each type, named after it, and NULL after its values."""
    columns = ", ".join(f'"{type}" {type}' for type in cases)
    lines = [
        ", ".join(literal(values[at]) if at < len(values) else "null" for _, _, values in cases.values())
        for at in range(1 + max(len(values) for _, _, values in cases.values()))
    ]
    db.execute(f"create table sample ({columns}); insert into sample values ({'), ('.join(lines)})")


def fill_postgres(pg, cases):
    pg.execute(POSTGRES_SETUP)
    fill(pg, cases, lambda text: f"$q${text}$q$")


def described(schema, names):
    return {
        name: (str(schema.field(name).type), schema.field(name).metadata[b"inlade.kind"].decode())
        for name in names
    }


def assert_same_in_postgres(pg, found):
    with closing(pg.connect()) as connection:
        connection.execute("set intervalstyle = postgres; set extra_float_digits = 3")
        for type, (texts, reasons) in found.items():
            assert reasons is None, type
            stored = connection.execute(f'select "{type}"::text from sample').fetchall()
            again = connection.execute(f"select v::{type}::text from unnest(%s::text[]) as v", [texts])
            assert again.fetchall() == stored, type


@pytest.mark.parametrize("spelling", [Spelling(), GERMAN], ids=["plain", "german"])
@pytest.mark.parametrize("subject", ["sample", "select * from sample"])
def test_postgres_to_postgres(pg, tmp_path, subject, spelling):
    fill_postgres(pg, POSTGRES)
    with opened(pg) as source:
        version = stage(source, subject, tmp_path)
    assert described(version.schema, POSTGRES) == {type: case[:2] for type, case in POSTGRES.items()}
    assert version.schema.field("varchar(4)").metadata[b"inlade.type"] == b"character varying(4)"
    assert_same_in_postgres(pg, casts(version, column_types(pg, "sample"), spelling))


def test_postgres_through_sqlalchemy(pg, tmp_path):
    # What Python's own dates and times cannot hold, the driver refuses.
    beyond = {*EXOTIC, "0005-02-29 BC", "0044-03-15 12:00:00.5 BC", "24:00:00", "0001-01-01", MOMENTS[-1]}
    cases = {
        type: (*case[:2], [value for value in case[2] if value not in beyond])
        for type, case in POSTGRES.items()
        if not type.startswith(("money", "pair", "xml"))
    }
    fill_postgres(pg, cases)
    pg.execute("alter database shop reset all")
    with opened(pg, generic=True) as source:
        version = stage(source, "sample", tmp_path)
    real = [
        "numeric(24,6)",
        "bigint",
        "float8",
        "boolean",
        "date",
        "timestamp",
        "timestamptz",
        "bytea",
        "uuid",
    ]
    assert described(version.schema, real) == {type: POSTGRES[type][:2] for type in real}
    assert_same_in_postgres(pg, casts(version, column_types(pg, "sample"), GERMAN))


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("subject", ["sample", "select * from sample"])
def test_sqlite_to_sqlite(lite, tmp_path, subject, generic):
    fill(lite, SQLITE)
    with opened(lite, generic) as source:
        version = stage(source, subject, tmp_path)
    if not generic:
        assert described(version.schema, SQLITE) == {type: case[:2] for type, case in SQLITE.items()}
    types = column_types(lite, "sample")
    for type, (texts, reasons) in casts(version, types, GERMAN).items():
        assert reasons is None, type
        assert [(parse(text, types[type]),) for text in texts] == lite.rows(f'select "{type}" from sample')


# SQL for a value in PostgreSQL, and the same as SQLite holds it.
ACROSS = {
    "bigint": ("9007199254740993", 9007199254740993),
    "numeric": ("1.234", 1.234),
    "numeric(10,2)": ("19.90", 19.9),
    "double precision": ("0.30000000000000004", 0.1 + 0.2),
    "boolean": ("true", 1),
    "text": ("''", ""),
    "date": ("'2027-05-01'", "2027-05-01"),
    "time": ("'24:00:00'", "24:00:00"),
    "timestamp": ("'2027-05-01 13:05:00.25'", "2027-05-01 13:05:00.250000"),
    "timestamptz": ("'2027-05-01 13:05+02'", "2027-05-01 11:05:00+00:00"),
    "interval": ("'1 mon 2 days'", "1 mon 2 days"),
    "uuid": ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    "jsonb": ("'[1.10]'", "[1.10]"),
    "bytea": ("'\\x00ff'", b"\0\xff"),
}


def test_from_postgres_to_sqlite_and_back(pg, lite, tmp_path):
    fill(pg, {type: (None, None, [sql]) for type, (sql, _) in ACROSS.items()})
    fill(lite, {type: (None, None, []) for type in ACROSS})
    types = column_types(lite, "sample")
    with opened(pg) as source:
        found = casts(stage(source, "sample", tmp_path), types, GERMAN)
    values = [parse(found[type][0][0], types[type]) for type in ACROSS]
    assert values == [value for _, value in ACROSS.values()]
    with closing(lite.connect()) as connection:
        connection.execute(f"insert into sample values ({', '.join('?' * len(values))})", values)
    with opened(lite) as source:
        version = stage(source, "select * from sample order by 1 desc", tmp_path)
    assert_same_in_postgres(pg, casts(version, column_types(pg, "sample"), GERMAN))


def test_typed_numbers_take_no_mark_from_text_columns_and_give_none(pg, tmp_path):
    query = "select 1.234 as typed, 2.5 as plain, '12,5' as comma, '1.234' as grouped, 'NaN' as word"
    with opened(pg) as source:
        version = stage(source, query, tmp_path)
    number = ColumnType(Kind.DECIMAL, "numeric")
    found = casts(version, dict.fromkeys(["typed", "plain", "comma", "grouped", "word"], number), Spelling())
    assert [texts[0] for texts, _ in found.values()] == ["1.234", "2.5", "12.5", "1234", None]


def test_what_a_target_cannot_hold_is_a_reject(pg, tmp_path):
    query = "select 'NaN'::numeric as a, 'Infinity'::numeric as b, date '12345-01-01' as c"
    with opened(pg) as source:
        version = stage(source, query, tmp_path)
    types = {
        "a": ColumnType(Kind.DECIMAL, "numeric", has_nan=False),
        "b": ColumnType(Kind.DECIMAL, "numeric(8,2)", precision=8, scale=2),
        "c": ColumnType(Kind.DATE, "date"),
    }
    assert [why for _, why in casts(version, types, Spelling()).values()] == [
        ["not a number"],
        ["not a number"],
        ["not a date up to the year 9999"],
    ]


def test_another_tool_reads_the_dates(pg, tmp_path):
    dates = ["2027-05-01", "infinity", "-infinity", "0044-03-15 BC", "12345-01-01"]
    query = f"select v::date as d, v::timestamp as t from unnest(array{dates}) as v"
    with opened(pg) as source:
        version = stage(source, query, tmp_path)
    with duckdb.connect() as other:
        found = other.execute("select d::text, t::date::text from read_parquet(?)", [str(version.path)])
        assert found.fetchall() == [(text.replace("BC", "(BC)"),) * 2 for text in dates]


def test_a_sqlite_column_is_typed_by_all_of_its_values(lite, tmp_path):
    lite.execute("""
        create table mixed (id integer primary key, qty integer, seen datetime, flag bool, price real, pad);
        with recursive n (i) as (select 1 union all select i + 1 from n where i < 100)
        insert into mixed select i, i, 1800000000, 1, 1.234, zeroblob(100000) from n;
        insert into mixed values (101, 0.1 + 0.2, 1, 2, 'n/a', 'end'), (102, 3, 1, 0, x'00', null);
    """)
    with opened(lite) as source:
        version = stage(source, "mixed", tmp_path)
    table = pa.Table.from_batches(version.batches())
    assert len(list(version.batches())) > 1
    assert described(version.schema, ["qty", "seen", "flag", "price", "pad"]) == {
        "qty": ("double", "float"),
        "seen": ("int64", "integer"),
        "flag": ("int64", "integer"),
        "price": ("string", "text"),
        "pad": ("string", "text"),
    }
    assert b"inlade.type" not in version.schema.field("seen").metadata
    assert table["qty"].to_pylist() == [*range(1, 101), 0.1 + 0.2, 3]
    assert table["price"].to_pylist() == ["1.234"] * 100 + ["n/a", "\\x00"]
    assert table["pad"].to_pylist() == ["\\x" + "00" * 100000] * 100 + ["end", None]
    texts, _ = casts(version, {"price": ColumnType(Kind.FLOAT, "real")}, GERMAN)["price"]
    assert texts == ["1.234"] * 100 + [None, None]


def test_sqlite_text_that_is_not_utf8_costs_only_its_row(lite):
    query = "select 1, cast(x'e9' as text) union all select 2, 'a' || char(0) || 'b'"
    with opened(lite) as source:
        table = read(source, query, origins=True)
    assert table.column(1).to_pylist() == [None, "a\0b"]
    assert "not UTF-8" in table[FAULT][0].as_py()
    assert table[CELLS].to_pylist() == [["1", "\\udce9"], None]


def test_sqlite_generated_columns_and_utf16(lite):
    lite.execute("""
        pragma encoding = 'UTF-16le';
        create table item (name text, size as (length(name))); insert into item values ('é😀');
    """)
    with opened(lite) as source:
        assert rows(source, "item") == [("é😀", 2)]


def test_a_sqlite_query_runs_once(lite):
    query = """
        with recursive n (i) as (select 1 union all select i + 1 from n where i < 20000)
        select i from n where random() > 0
    """
    with opened(lite) as source:
        assert 9000 < read(source, query).num_rows < 11000


def test_a_drivers_values_in_a_query(pg):
    query = """
        select 1.50, timestamptz '2027-05-01 13:05+02', interval '-26 hours', array[1.10], '{"a": 1}'::json
    """
    with opened(pg, generic=True) as source:
        assert rows(source, query) == [
            ("1.50", datetime(2027, 5, 1, 11, 5, tzinfo=UTC), "-26:00:00", "[1.10]", '{"a": 1}')
        ]


def test_chinook(shared_data, tmp_path):
    path = shared_data / "chinook" / "Chinook_Sqlite.sqlite"
    with open_source(str(path)) as source, closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as own:
        names = source.table_names("*")
        assert len(names) == 11
        for name in names:
            assert rows(source, name) == own.execute(f"select * from {name}").fetchall()
        version = stage(source, "invoice", tmp_path)
    money = ColumnType(Kind.DECIMAL, "numeric(10,2)", precision=10, scale=2)
    totals, reasons = casts(version, {"Total": money}, Spelling())["Total"]
    assert (sum(map(Decimal, totals)), reasons) == (Decimal("2328.60"), None)
