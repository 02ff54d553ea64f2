"""Tables that Inlade creates, and columns that it adds to them."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from support.loads import ITEM, counts, lines

import inlade
from inlade import UsageError

COLUMNS = {
    "id": (["1", "2"], "bigint"),
    "zip": (["01067", "20095"], "text"),
    "phone": (["+4940", "4930"], "text"),
    "price": (["19.90", "5"], "numeric"),
    "release": (["1.1", "1.10"], "text"),
    "flag": (["true", "FALSE"], "boolean"),
    "country": (["NO", "NO"], "text"),
    "day": (["2027-05-01", ""], "date"),
    "nearly": (["2027-05-01", "2027-02-30"], "text"),
    "local": (["2027-05-01 13:05", "2027-05-01T13:05:01.5"], "timestamp"),
    "instant": (["2027-05-01T13:05Z", ""], "timestamptz"),
    "zoned": (["2027-05-01T13:05+02:00", ""], "text"),
    "nothing": (["", ""], "text"),
}
IN_MYSQL = {
    "text": "longtext",
    "numeric": "decimal(65,30)",
    "boolean": "tinyint(1)",
    "timestamp": "datetime(6)",
    "timestamptz": "longtext",
}
FEED = lines(",".join(COLUMNS), map(",".join, zip(*(cells for cells, _ in COLUMNS.values()), strict=True)))


def test_types_lose_nothing(db, load):
    dry, result = load("t", FEED, create=True, dry_run=True), load("t", FEED, create=True)
    assert counts(dry) == counts(result) == {"inserted": 2}
    own = IN_MYSQL if db.kind == "mysql" else {}
    assert (
        ", ".join(f"{name} {own.get(kind, kind)}" for name, (_, kind) in COLUMNS.items())
        in result.warnings[0]
    )
    assert db.rows('select zip, "release" from t order by id') == [("01067", "1.1"), ("20095", "1.10")]
    assert counts(load("t", FEED, create=True)) == {"unchanged": 2}


def test_types_are_chosen_from_all_rows(db, load):
    rows = [f"{n},3,{'x' * 200}" for n in range(30_000)]
    load("t", lines("k,n,pad", [*rows, "30000,12345678901234567890.5,"]), create=True, key="k")
    assert str(db.value("select n from t where k = 30000")).rstrip("0") == "12345678901234567890.5"


def test_typed_sources_keep_their_types(pg):
    rows = pa.table(
        {"k": ["1"], "d": [Decimal("1.50")], "f": [0.1], "day": [date(2027, 5, 1)], "tags": [["a"]]}
    )
    inlade.load(rows, pg.url, table="t", create=True)
    assert pg.rows("select * from t") == [("1", Decimal("1.50"), 0.1, date(2027, 5, 1), ["a"])]


def test_mapped_and_managed_columns_are_created_too(db, load):
    options = {
        "map": {"sku": "Art Nr"},
        "on_insert": {"uid": "uuid()"},
        "version_column": "v",
        "touch_column": "at",
    }
    load("t", "n,Art Nr\n1,A\n1,B\n", create=True, key="sku", **options)
    assert db.rows("select n, sku, v from t where uid is not null and at is not null order by sku") == [
        (1, "A", 1),
        (1, "B", 1),
    ]


def test_a_failed_load_leaves_no_table(db, load):
    assert "--key" in load("t", "a,b\n1,1\n1,2\n", create=True).error
    assert "rejected" in load("t", "a,b\n1,1\n,2\n", create=True, key="a", max_rejects=0).error
    assert counts(load("t", "c\n1\n1\n", create=True, mode="append")) == {"inserted": 2}


def test_new_columns_warn_fail_or_are_added(db, load):
    load("t", "k,a\n1,x\n", create=True)
    feed = "k,a,b\n1,x,7\n"
    assert "filled by b" in load("t", feed, create=True).warnings[0]
    with pytest.raises(UsageError, match="filled by b"):
        load("t", feed, new_columns="fail")
    assert counts(load("t", feed, new_columns="add", dry_run=True)) == {"updated": 1}
    assert db.rows("select * from t") == [(1, "x")]
    assert counts(load("t", feed, new_columns="add")) == {"updated": 1}
    assert db.rows("select * from t") == [(1, "x", 7)]


def test_the_applications_own_table_is_never_altered(db, load):
    db.execute(ITEM)
    with pytest.raises(UsageError, match="only to a table that it created"):
        load("item", "sku,colour\nA,red\n", new_columns="add")


def test_a_column_without_a_header_is_created_under_its_number(db, load):
    assert counts(load("t", "k,,v\nA,x,1\n", create=True)) == {"inserted": 1}
    assert counts(load("t", "k,,v\nA,y,1\n")) == {"updated": 1}
    assert db.rows('select k, "column #2" from t') == [("A", "y")]
