"""An export, loaded into an empty copy of its table, gives the same rows, whatever their types."""

import json
import random
import uuid
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from support.exports import read_rows, saved_by_libreoffice
from support.loads import counts, rejects

import inlade

ROWS = 60
TEXTS = [
    *(
        "",
        " ",
        " padded ",
        "0042",
        "1.200",
        "1,5",
        "1e3",
        "4.00638E+12",
        "12345678901234567890",
        "NULL",
        "\\N",
    ),
    *("=1+1", "+49", "-5", "@x", "'", "'=a", '="0043"', 'a "b", c;', "a\nb", "a\r\nb", "\ttab", "a\u200bb"),
    *("true", "1-2", "MAR1", "2027-03-04", "12:30", "#N/A", "_x0041_", "<r>x</r>", "Größe 😀", "Total", "5%"),
]


def text(rng):
    return rng.choice(TEXTS) + rng.choice(["", "", "", *TEXTS])


def integer(bits):
    return lambda rng: str(rng.randrange(-(size := 2 ** rng.randrange(bits)), size))


def decimal(digits, scale):
    return lambda rng: (
        f"{Decimal(rng.randrange(1 - (size := 10 ** rng.randint(1, digits)), size)).scaleb(-scale):f}"
    )


def double(rng):
    return repr(
        rng.choice([rng.random(), round(rng.random(), 3), rng.random() * 10 ** rng.randint(-300, 300)])
    )


def moment(rng, first_year=1850):
    instant = datetime(first_year, 1, 2) + timedelta(seconds=rng.randrange((2037 - first_year) * 31_000_000))
    return str(instant.replace(microsecond=rng.choice([0, 0, 250_000, rng.randrange(10**6)])))


def document(rng):
    return json.dumps(rng.choice([None, 1.5, text(rng), [], {"a": [text(rng), None]}]))


def one_of(*values):
    return lambda rng: rng.choice(values)


def an_uuid(rng):
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def binary(rng):
    return rng.randbytes(rng.randrange(6))


COMMON = {
    "smallint": integer(16),
    "bigint": integer(64),
    "decimal(8, 2)": decimal(8, 2),
    "decimal(9, 3)": decimal(9, 3),
    "double precision": double,
    "varchar(100)": text,
    "date": lambda rng: moment(rng)[:10],
    "json": document,
}
TYPES = {
    "sqlite": {
        "text": text,
        "boolean": one_of(0, 1),
        "datetime": moment,
        "time": lambda rng: moment(rng)[11:],
        "uuid": an_uuid,
        "blob": binary,
    },
    "postgresql": {
        "text": text,
        "citext": text,
        "char(4)": one_of("ab", "007", " a"),
        "boolean": one_of("true", "false"),
        "numeric": one_of("1.10", "1e30", "0.000000001", "1.200", "12345678901234567890.123456789"),
        "numeric(30, 6)": decimal(28, 6),
        "money": decimal(10, 2),
        "real": one_of("0.1", "NaN", "-Infinity", "16777216", "1e-30", "1.234"),
        "timestamp": lambda rng: rng.choice([moment(rng), moment(rng), "infinity"]),
        "timestamptz": lambda rng: moment(rng, 1950) + rng.choice(["+00", "+05:30"]),
        "time": lambda rng: moment(rng)[11:],
        "interval": one_of("24:10:00", "1 day 00:10:00", "-1 year 2 mons", "0"),
        "uuid": an_uuid,
        "jsonb": document,
        "mood": one_of("ok", "007", "=sad"),
        "integer[]": one_of("{}", "{1,NULL,3}"),
        "text[]": one_of('{"a b",c}', '{"",NULL,"NULL"}'),
        "bytea": binary,
        "inet": one_of("192.168.0.1", "::1", "10.0.0.0/8"),
        "int4range": one_of("[1,4)", "empty"),
    },
    "mysql": {
        "mediumtext": text,
        "tinyint(1)": one_of(0, 1),
        "bigint unsigned": one_of(0, 2**64 - 1),
        "decimal(30, 6)": decimal(28, 6),
        "datetime(6)": moment,
        "timestamp(6) null": lambda rng: moment(rng, 1971),
        "time(6)": lambda rng: moment(rng)[11:],
        "year": one_of(1999, 2027),
        "enum('ok', '007', '=sad')": one_of("ok", "007", "=sad"),
        "varbinary(10)": binary,
    },
}


def fill(db, seed):
    """Make `original` with random rows, and `copy` with none. Return the query for either."""
    rng, types = random.Random(seed), COMMON | TYPES[db.kind]
    if db.kind == "postgresql":
        db.execute("create extension citext; create type mood as enum ('ok', '007', '=sad')")
    columns = ", ".join(f"c{place} {name}" for place, name in enumerate(types))
    for table in ("original", "copy"):
        (db.run if db.kind == "mysql" else db.execute)(f"create table {table} (k integer unique, {columns})")
    rows = [
        [k, *(make(rng) if rng.random() < 0.85 else None for make in types.values())] for k in range(ROWS)
    ]
    marks = ", ".join(["?" if db.kind == "sqlite" else "%s"] * (len(types) + 1))
    with closing(db.connect()) as connection:
        connection.cursor().executemany(f"insert into original values ({marks})", rows)
    # A workbook's number has no trailing zeros, so a `numeric` without a scale is compared by value.
    casts = ["::text" * (db.kind == "postgresql" and name != "numeric") for name in types]
    return f"select {', '.join(f'c{place}{cast}' for place, cast in enumerate(casts))} from {{}} order by k"


def check_round_trip(db, file, query):
    (copied,) = inlade.load(file, db.url, table="copy").imports
    assert not copied.rejected, rejects(copied)
    assert counts(copied) == {"inserted": ROWS}
    assert db.rows(query.format("copy")) == db.rows(query.format("original"))
    assert counts(inlade.load(file, db.url).imports[0]) == {"unchanged": ROWS}


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("suffix", ["xlsx", "csv", "jsonl", "parquet"])
@pytest.mark.parametrize("db", list(TYPES), indirect=True)
def test_an_empty_copy_gets_the_same_rows(db, tmp_path, suffix, seed):
    query = fill(db, seed)
    inlade.export("original", db.url, file := tmp_path / f"original.{suffix}")
    check_round_trip(db, file, query)


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["en-US", "de-DE"])
@pytest.mark.parametrize("db", ["sqlite", "postgresql"], indirect=True)
def test_a_workbook_that_libreoffice_has_saved_has_no_value_changed(db, tmp_path, locale):
    query = fill(db, 3)
    inlade.export("original", db.url, file := tmp_path / "original.xlsx")
    check_round_trip(db, saved_by_libreoffice(file, locale, "xlsx"), query)


@pytest.mark.slow
@pytest.mark.parametrize("locale", ["en-US", "de-DE"])
def test_what_libreoffice_mangles_in_a_csv_file_is_rejected_and_never_stored(pg, tmp_path, locale):
    pg.execute("""
        create table item (code text unique, label text, serial bigint, price numeric(20, 3), at timestamp);
        insert into item (code, label) values
            ('0042', 'key'), ('B', '007'), ('C', '1.50'), ('D', '1e3'), ('E', '12345678901234567890'),
            ('F', '1-2'), ('G', 'true'), ('H', '12:30'), ('I', '5%'), ('J', '=1+1'), ('K', '+49 30'),
            ('L', '3/4'), ('M', '1,5'), ('N', '$5'), ('O', '(5)'), ('P', '5-'), ('Q', '1 1/2'),
            ('R', '1 1/3'), ('S', '1,234.50'), ('T', '1.234,50'), ('U', '1 234'), ('V', '5 €'),
            ('W', 'Mar 3'), ('X', '1.2.3'), ('Y', '2027-3-4'), ('Z', '4.3.2027'), ('a', '.5'), ('b', '5.'),
            ('c', ' 5'), ('d', 'fine');
        insert into item (code, serial, price, at) values
            ('e', 1234567890123456789, null, null), ('f', 1, 1.2, null), ('g', 1, 1234567890123456.789, null),
            ('h', 1, null, '2027-03-04 05:06:07.123456'), ('i', 1, null, '2027-03-04 05:06:07')
    """)
    before = pg.rows("select * from item order by code")
    inlade.export("item", pg.url, file := tmp_path / "item.csv")
    # With "detect special numbers", and cells saved as they are shown.
    options = "Text - txt - csv (StarCalc):44,34,76,1,,0,false,true"
    saved = saved_by_libreoffice(file, locale, f"csv:{options},true", f"--infilter={options}")
    assert read_rows(saved)[0]["code"] == "42"
    (result,) = inlade.load(saved, pg.url, accept="rejects").imports
    assert pg.rows("select * from item order by code") == before
    assert counts(result).keys() == {"unchanged", "rejected"}
    assert {2, 3} <= {line for line, _, _ in rejects(result)}
