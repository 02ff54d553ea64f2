"""Money, accounting numbers, percentages, and times that are written as numbers."""

import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from inlade.errors import CastError, UsageError
from inlade.mapping.casts import Spelling, cast, check_spelling, settle
from inlade.mapping.casts.rules import parse
from inlade.model.feeds import Layout
from inlade.model.tables import ColumnType, Kind

NUMBER, INTEGER = ColumnType(Kind.DECIMAL, "numeric"), ColumnType(Kind.INTEGER, "bigint")
DATE, TIME = ColumnType(Kind.DATE, "date"), ColumnType(Kind.TIME, "time")
STAMP, ZONED = ColumnType(Kind.TIMESTAMP, "timestamp"), ColumnType(Kind.TIMESTAMPTZ, "timestamptz")


def outcomes(cells, type, spelling):
    texts, reasons = cast(cells, type, spelling)
    reasons = reasons.to_pylist() if reasons else [None] * len(texts)
    return [f"!{reason}" if reason else text for text, reason in zip(texts.to_pylist(), reasons, strict=True)]


def check(expected, type=NUMBER, **options):
    """Read a column, whole and in batches of one. Each cell gives its text form, or `!part of a reason`."""
    table, layout = pa.table({"c": list(expected)}), Layout(("c",), ("c",), textual=True, delimiter=",")
    stated = Spelling(has_affixes=True, **options)
    check_spelling(stated)
    for size in (1, 1000):
        batches = table.to_batches(size)
        (spelling,) = settle(lambda _, batches=batches: batches, [("c", type, stated)], layout)
        found = [outcome for batch in batches for outcome in outcomes(batch["c"], type, spelling)]
        for outcome, wanted in zip(found, expected.values(), strict=True):
            if wanted and wanted[0] == "!":
                assert (outcome[0], wanted[1:] in outcome) == ("!", True), outcome
            else:
                assert outcome == wanted


AMOUNTS = {
    "$1,250.50": "1250.50", "1125.00 SEK": "1125.00", "(1,234.50)": "-1234.50", "1.234,50-": "-1234.50",
    "-$5": "-5", "$-5": "-5", "- $ 5": "-5", "+$5": "5", "$5-": "-5", "5-": "-5", "5,00 €-": "-5.00",
    "($5.00)": "-5.00", "$ (5.00)": "-5.00", "(5,00 €)": "-5.00", "(5,00) €": "-5.00", "($0.00)": "0.00",
    "1 234,50 €": "1234.50", "1\u202f234,50\u00a0€": "1234.50", "\u22125,25\u00a0kr": "-5.25",
    "CHF 1'250.50": "1250.50", "CHF-1\u2019250.50": "-1250.50", "Fr. 12.\u2013": "12.00", "EUR12": "12",
    "kr 12,50": "12.50", "kr.12,50": "12.50", "kr. 0,125": "0.125", "12 kr.": "12", "12:-": "12",
    "R$ 1.234,56": "1234.56", "US$5": "5", "$5.00 USD": "5.00", "USD $5": "5", "12 eur": "12",
    "12,-": "12.00", "€ 1.234,--": "1234.00", "-12,- Kč": "-12.00", "9,99 zł": "9.99",
    "₹12,34,567.50": "1234567.50", "Rs.100": "100", "$.50": "0.50", "-$.50": "-0.50", "(.5)": "-0.5",
    "\u200f5.50\u00a0\u200f₪": "5.50", " $ -   ": "0", "- €": "0",
    "$12345678901234567890.123456789": "12345678901234567890.123456789",
    "12 KG": "!not a number", "5 PCS": "!not a number", "5 XXX": "!not a number", "5 all": "!not a number",
    "12 KGS": "!--currency", "6 ft": "!--currency", "R5": "!--currency", "50¢": "!sign", "$5k": "!sign",
    "5.00 CR": "!CR or DR", "$5.00Dr": "!CR or DR", "-": "!not a number", "$": "!not a number",
    "(-5)": "!", "-5-": "!", "(5": "!", "5+": "!", "- 5": "!", "5-6": "!", "$5-$6": "!", "$5 EUR": "!",
    "$$5": "!", "$5%": "!", "USD.50": "!", "Fr. -.50": "!", "12,50,-": "!", "$1,23,4": "!grouped",
    "$1,250": "!--decimal", "1.250 €": "!--decimal", "$5\0": "!", "12.5%": "!--percent fraction",
}  # fmt: skip


@pytest.mark.parametrize("cell", AMOUNTS, ids=ascii)
def test_an_amount(cell):
    check({cell: AMOUNTS[cell], None: None})


@pytest.mark.parametrize(
    "column",
    [
        {"$1": "1", "$2": "2", "3": "3", "4 €": "!in EUR, but the column is in $"},
        {"€1": "1", "2 EUR": "2", "£3": "!in GBP, but the column is in EUR"},
        {"$1": "1", "2": "2", "(3)": "-3"},
        {"$1": "1", "$2": "2", "CAD 3": "!if they are the same, give --currency"},
        {"US$1": "1", "2 USD": "2", "$3": "!if they are the same, give --currency"},
        {"$1": "!no one currency", "€2": "!no one currency", "3": "3"},
        {"$1": "!no one currency", "$2": "!no one", "€3": "!no one", "4": "4", "5": "5"},
        {"$1,250": "1250", "$2.50": "2.50", "3,50 €": "!in EUR"},
        {"1.250 €": "1250", "(2,50 €)": "-2.50"},
        {"1.250-": "-1250", "2,5-": "-2.5"},
    ],
)
def test_a_column_has_one_currency(column):
    check(column)


def test_a_stated_currency_takes_its_signs():
    check({"$1": "1", "US$2": "2", "3 USD": "3", "4": "4", "C$5": "!column is in USD"}, currency="USD")
    check({"$1": "!column is in EUR", "$2": "!in $", "3 €": "3"}, currency="EUR")
    check({"1 200 Ft": "1200"}, INTEGER, currency="HUF")


def test_stated_marks_leave_the_currency_to_be_settled():
    check({"1.250 €": "1250", "2 €": "2", "$3": "!column is in EUR"}, decimal=",")


def test_percentages():
    exact = {"12.5%": "0.125", "7 %": "0.07", "-0.07%": "-0.0007", "(250%)": "-2.50", "%3": "0.03"}
    check({**exact, "33.3333333333333333333%": "0.333333333333333333333"}, percent="fraction")
    check({"12,5\u00a0%": "12.5", "1,125%": "1.125", "5%-": "-5"}, percent="points")
    check(
        {"12.55%": "!3 decimal places"},
        ColumnType(Kind.DECIMAL, "", precision=4, scale=3),
        percent="fraction",
    )
    check({"200%": "2", "50%": "!whole"}, INTEGER, percent="fraction")


@pytest.mark.parametrize("scale", ["fraction", "points"])
def test_a_bare_number_is_rejected_only_among_percentages(scale):
    bare = {"15": "!no percent sign", "0.15": "!no percent sign", "$5": "!no percent sign"}
    check(
        {"0%": "0.00" if scale == "fraction" else "0", "0": "0", "n/a": "!not a number", **bare},
        percent=scale,
    )
    check({"15": "15", "0.15": "0.15"}, percent=scale)


@pytest.mark.parametrize("options", [{"percent": "yes"}, {"currency": "PCS"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        check_spelling(Spelling(**options))


@pytest.mark.parametrize("type", [DATE, STAMP, ZONED])
@pytest.mark.parametrize(
    ("cell", "format"),
    [
        *((cell, "epoch") for cell in ("1799056800", "1799056800.5", 1799056800)),
        *(
            (cell, "epoch-ms")
            for cell in ("1799056800000", "/Date(1799056800000)/", "/Date(0+0100)/", 1.799e12)
        ),
        *((cell, "excel") for cell in ("46401", "46401,5", 46401.5)),
    ],
)
def test_a_number_for_a_time_names_its_format(type, cell, format):
    (outcome,) = outcomes(pa.array([cell]), type, Spelling())
    assert outcome.endswith(f"give --date-format {format}")


def test_seconds_since_1970():
    cells = {
        "1799056800": "2027-01-04 10:00:00",
        "1799056800.25": "2027-01-04 10:00:00.25",
        "-0.25": "1969-12-31 23:59:59.75",
        "0": "1970-01-01 00:00:00",
        "253402300799": "9999-12-31 23:59:59",
        "2027-01-04 10:00": "2027-01-04 10:00:00",
        "20270104100000": "2027-01-04 10:00:00",
        "13/04/2027": "2027-04-13 00:00:00",
        "03/04/2027": "2027-04-03 00:00:00",
        "1799056800000": "!--date-format epoch-ms",
        "46401": "!--date-format excel",
        "20270104": "!may be a date",
        "1.79906E+09": "!digits are lost",
    }
    check(cells, STAMP, date_format="epoch")
    check({"1799056800": "2027-01-04 10:00:00+00"}, ZONED, date_format="epoch", timezone="Asia/Tokyo")
    check({"1799056800": "2027-01-04 11:00:00"}, STAMP, date_format="epoch", timezone="Europe/Berlin")
    check({"1799020800": "2027-01-04", "1799056800": "!time of day"}, DATE, date_format="epoch")
    check({"1799017200": "2027-01-04"}, DATE, date_format="epoch", timezone="Europe/Berlin")


def test_milliseconds_since_1970():
    cells = {
        "1799056800123": "2027-01-04 10:00:00.123+00",
        "/Date(1799056800000)/": "2027-01-04 10:00:00+00",
        "/Date(1799056800000+0100)/": "2027-01-04 10:00:00+00",
        r"\/Date(-62135596800000)\/": "0001-01-01 00:00:00+00",
        "1799056800": "!seconds since 1970, give --date-format epoch",
        "1799056800000000": "!too far",
    }
    check(cells, ZONED, date_format="epoch-ms")
    check({"/Date(1799017200000+0100)/": "2027-01-04"}, DATE, date_format="epoch-ms")


def test_a_spreadsheets_days():
    days = {"46401": "2027-01-14", "1": "1900-01-01", "59": "1900-02-28", "61": "1900-03-01"}
    wrong = {"60": "!29 February", "0": "!before 1900", "46401.5": "!time of day", "46,401": "!mark"}
    check({**days, **wrong, "20270114": "2027-01-14", "1799056800": "!epoch"}, DATE, date_format="excel")
    one = dict.fromkeys(("46401.541666666664", "46401.54167", "46401,5416666"), "2027-01-14 13:00:00")
    check({**one, "46401.500001423614": "2027-01-14 12:00:00.123"}, STAMP, date_format="excel")
    check({"46401.5": "!--timezone"}, ZONED, date_format="excel")
    check({"46401.5": "2027-01-14 11:00:00+00"}, ZONED, date_format="excel", timezone="Europe/Berlin")
    check({"0.75": "18:00:00", "13:05": "13:05:00"}, TIME, date_format="excel")
    check({"0.75": "!--date-format excel"}, TIME)


@pytest.mark.parametrize(
    ("value", "format"),
    [
        *((value, "epoch") for value in (1799020800, 1799020800.0, Decimal("1799020800.000"))),
        *((value, "epoch-ms") for value in (1799020800000, 1799020800000.0)),
        *((value, "excel") for value in (46391, 46391.0, date(2027, 1, 4), datetime(2027, 1, 4))),
    ],
)
def test_typed_values(value, format):
    assert outcomes(pa.array([value]), STAMP, Spelling(date_format=format)) == ["2027-01-04 00:00:00"]


@pytest.mark.parametrize("format", ["epoch", "epoch-ms", "excel"])
@pytest.mark.parametrize("timezone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("type", [STAMP, ZONED, ColumnType(Kind.TIMESTAMP, "timestamp(0)", scale=0)])
def test_the_fast_path_for_serial_times_equals_the_parser(format, timezone, type):
    chance, spelling = random.Random(1), Spelling(date_format=format, timezone=timezone)

    def digits(*lengths):
        return "".join(chance.choices(chance.choice(["0123456789", "09", "50"]), k=chance.choice(lengths)))

    def parsed(cell):
        try:
            return parse(cell, type, spelling)
        except CastError as error:
            return f"!{error}"

    cells = [digits(5, 9, 10, 12, 13) for _ in range(150)]
    cells += [f"4{digits(4)}.{digits(*range(1, 17))}" for _ in range(150)]
    assert outcomes(pa.array(cells), type, spelling) == list(map(parsed, cells))
