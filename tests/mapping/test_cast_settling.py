"""What a whole column settles, and what it leaves to an option."""

import pyarrow as pa
import pytest

from inlade.errors import FeedError
from inlade.mapping.casts import Spelling, cast, settle
from inlade.model.feeds import FILE, LINE, Layout
from inlade.model.tables import ColumnType, Kind

NUMBER, INTEGER = ColumnType(Kind.DECIMAL, "numeric"), ColumnType(Kind.INTEGER, "bigint")
DATE, STAMP = ColumnType(Kind.DATE, "date"), ColumnType(Kind.TIMESTAMP, "timestamp")
ASKS = "asks for an option"


@pytest.fixture(params=[1, 1000], ids=["small batches", "one batch"])
def read(request):
    def read(cells, type=NUMBER, *, delimiter=",", beside=(), **options):
        """The cells as they load, in a feed whose other number columns are `beside`."""
        others = {f"n{place}": (other * len(cells))[: len(cells)] for place, other in enumerate(beside)}
        origin = {
            FILE: pa.array(["feed.csv"] * len(cells)).dictionary_encode(),
            LINE: range(2, len(cells) + 2),
        }
        table = pa.table({"c": cells, **others, **origin})
        columns = [("c", type, Spelling(**options)), *((name, NUMBER, Spelling()) for name in others)]
        layout = Layout(("c", *others), ("c", *others), textual=delimiter is not None, delimiter=delimiter)
        spelling, *_ = settle(lambda names: table.select(names).to_batches(request.param), columns, layout)
        texts, reasons = cast(table["c"], type, spelling)
        reasons = reasons.to_pylist() if reasons else [None] * len(cells)
        return [
            ASKS if "--decimal" in (reason or "") or "--date-format" in (reason or "") else reason or text
            for text, reason in zip(texts.to_pylist(), reasons, strict=True)
        ]

    return read


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize(
    ("witness", "comma", "point"),
    [
        *((cell, "1234", "1.234") for cell in ("1,234.50", " 2.5 ", "0.125", "1,234,567", "12,34,567")),
        *((cell, "1.234", "1234") for cell in ("1.234,50", "12,5", "-0,125", "1.234.567", "1234,567")),
        ("1 234,5", "1.234", ASKS),
        ("1\u00a0234,5", "1.234", ASKS),
        ("1'234.50", ASKS, "1.234"),
    ],
)
def test_one_cell_settles_the_marks(read, delimiter, witness, comma, point):
    assert read(["1,234", "", "1.234", witness], delimiter=delimiter)[:3] == [comma, None, point]


def test_marks_that_nothing_settles(read):
    assert read(["1,234", "7", "1.234", "1,2,3", "n.a."])[:3] == [ASKS, "7", "1.234"]
    assert read(["1,234", "7", "1.234"], delimiter=";") == [ASKS, "7", ASKS]
    assert read(["1.000", "7"], INTEGER) == [ASKS, "7"]
    assert read(["1.000", "7"], INTEGER, delimiter=None) == ["1", "7"]
    assert read(["1.000", "7.0"], INTEGER) == ["1", "7"]


def test_options_settle_the_marks(read):
    assert read(["1.000", "2.5"], INTEGER, decimal=",") == ["1000", ASKS]
    assert read(["1.000", "1,000"], INTEGER, thousands=",") == ["1", "1000"]


def test_a_column_without_evidence_takes_the_unanimous_evidence_of_the_others(read):
    assert read(["1.000"], INTEGER, delimiter=";", beside=[["2,5"], ["7"]]) == ["1000"]
    assert read(["1,234"], beside=[["2.5"]]) == ["1234"]
    assert read(["1,234"], beside=[["2.5"], ["2,5"]]) == [ASKS]
    assert read(["1,234", "0,5"], beside=[["2.5"]]) == ["1.234", "0.5"]


def test_a_stray_cell_changes_no_other(read):
    assert read(["2.5", "3.5", "2,5", "1,234", "1.234"]) == ["2.5", "3.5", ASKS, ASKS, "1.234"]
    assert read(["2.5", "3,5", "2,5", "1,234", "1.234"]) == [ASKS, "3.5", "2.5", ASKS, ASKS]
    assert read(["2.5", "2,5", "1.234"]) == ["2.5", ASKS, ASKS]
    assert read(["2.5", "1.234.567", "2.345.678", "1.234"]) == [ASKS, "1234567", "2345678", ASKS]
    assert read(["1.234", "5.678", "2,5"]) == [ASKS, ASKS, "2.5"]
    assert read(["1.234", "5.678"], beside=[["2,5", "7"]]) == [ASKS, ASKS]
    assert read(["1,234", "5,678", "2.5"], delimiter=";") == [ASKS, ASKS, "2.5"]
    assert read(["1.234", "5.678", "2,5"], delimiter=";") == ["1234", "5678", "2.5"]


def test_one_date_settles_the_order(read):
    assert read(["03/04/2027", "2027-05-01", " 13/04/2027"], DATE) == [
        "2027-04-03",
        "2027-05-01",
        "2027-04-13",
    ]
    assert read(["3.4.2027 1:05 PM", "Tue 4.13.2027"], STAMP) == [
        "2027-03-04 13:05:00",
        "2027-04-13 00:00:00",
    ]
    assert read(["04/04/2027", "", "1 May 2027"], DATE) == ["2027-04-04", None, "2027-05-01"]
    assert read(["03/04/27", "13/04/2027"], DATE) == [ASKS, "2027-04-13"]


@pytest.mark.parametrize("cell", ["03/04/2027", "3.4.2027", " 03-04-2027 10:00"])
def test_an_open_order_names_the_line_and_the_option(read, cell):
    with pytest.raises(FeedError, match=rf"feed\.csv, line 4: '{cell.strip()}' in column 'c'.*--date-format"):
        read(["04/04/2027", "31/02/2027", cell, "13/04/2027 junk"], STAMP)


def test_both_orders_name_both_lines(read):
    cells = ["03/04/2027", "13/04/2027", "04/13/2027"]
    with pytest.raises(
        FeedError, match=r"'13/04/2027' \(feed.csv, line 3.*'04/13/2027'.*line 4.*--date-format"
    ):
        read(cells, DATE)
    assert read(cells, DATE, date_format="dmy") == [
        "2027-04-03",
        "2027-04-13",
        "not a date with the day first",
    ]


def test_typed_columns_settle_nothing(read):
    assert read([1.234, 2.0], delimiter=None, beside=[["2,5"]]) == ["1.234", "2"]


def test_only_what_is_open_is_read():
    columns = [
        ("a", ColumnType(Kind.TEXT, "text"), Spelling()),
        ("b", NUMBER, Spelling(decimal=",")),
        ("c", DATE, Spelling(date_format="dmy")),
    ]
    asked = []

    def version_columns(names):
        asked.append(names)
        return []

    layout = Layout((), (), textual=True)
    assert settle(version_columns, columns, layout) == [spelling for _, _, spelling in columns]
    settle(version_columns, [*columns, ("d", NUMBER, Spelling()), ("e", DATE, Spelling())], layout)
    assert asked == [["d", "e"]]
