"""What each kind makes of a cell of text. A case is a cell, then its text form or `!reason`."""

import decimal

import pyarrow as pa
import pytest

from inlade.mapping.casts import Spelling, cast, check_spelling
from inlade.model.tables import ColumnType, Kind


def column(kind, name=None, **details):
    return ColumnType(Kind(kind), name or kind, **details)


def cases(type, table, **spelling):
    return [
        pytest.param(type, Spelling(**spelling), cell, expected, id=f"{type.name}-{cell[:30]!a}")
        for cell, expected in table.items()
    ]


INTEGER, DOUBLE, REAL = column("integer"), column("float"), column("float", "real", bits=32)
MONEY = column("decimal", precision=8, scale=2)
DATE, TIME, INTERVAL = column("date"), column("time"), column("interval")
STAMP, ZONED = column("timestamp"), column("timestamptz")
UUID = "123e4567-e89b-12d3-a456-426614174000"

CASES = [
    *cases(
        INTEGER,
        {
            "12.0": "12",
            "+5": "5",
            "0042": "42",
            "-0": "0",
            "1e3": "1000",
            "1.5E+3": "1500",
            " 7 ": "7",
            "\u22125": "-5",
            "1e18": "1" + "0" * 18,
            "1.2345678E7": "12345678",
            "0" * 5000 + "1": "1",
            " ": None,
            "9007199254740993": "9007199254740993",
            "-9223372036854775808": "-9223372036854775808",
            "1,234,567": "1234567",
            "12,34,567": "1234567",
            "1\u00a0234": "1234",
            "9223372036854775808": "!out of range",
            "9" * 5000: "!out of range",
            "1e999999999": "!exponent",
            "2.6": "!not a whole number",
            "0x10": "!not a whole",
            "1_000": "!not a whole",
            "--5": "!not a whole",
            "\u0663": "!not a whole",
            "1\0": "!NUL",
            "1,234": "!--decimal or --thousands",
            "1,23,4": "!grouped",
            "1.23457E+12": "!digits are lost",
            "8.7E+12": "!digits are lost",
            "1.23457E+8": "!digits are lost",
            "$5": "!currency",
            "5 \u20ac": "!currency",
            "5%": "!percent",
            "(5)": "!brackets",
        },
    ),
    *cases(column("integer", bits=16), {"32767": "32767", "-32768": "-32768", "32768": "!16-bit"}),
    *cases(INTEGER, {"2.5": "3", "-2.5": "-3", "-0.4": "0", "1.23457E+12": "!lost"}, rounding=True),
    *cases(
        MONEY,
        {
            "19.9": "19.90",
            "-0.00": "0.00",
            ".5": "0.50",
            "1.2300": "1.23",
            "1e2": "100.00",
            "12,5": "12.50",
            "1'234.50": "1234.50",
            "1.234,50": "1234.50",
            "999999.99": "999999.99",
            "1.999": "!more than 2 decimal places",
            "1000000": "!more than 6 digits before",
            "NaN": "!not a number",
        },
    ),
    *cases(MONEY, {"1.995": "2.00", "-0.001": "0.00", "999999.995": "!6 digits"}, rounding=True),
    *cases(MONEY, {"1.234": "1234.00", "1,5": "1.50", "2.5": "!--decimal"}, decimal=","),
    *cases(MONEY, {"1,234": "1234.00", "1 234": "!--thousands", "2,5": "!--decimal"}, thousands=","),
    *cases(MONEY, {"1\u202f234,5": "1234.50", "1,230": "1.23"}, thousands=" "),
    *cases(
        column("decimal", precision=24, scale=6),
        {
            "0.000731": "0.000731",
            "12345678901234.567891": "12345678901234.567891",
        },
    ),
    *cases(column("decimal", precision=20, scale=8), {"0": "0.00000000", "0.0000001": "0.00000010"}),
    *cases(
        column("decimal", precision=2, scale=-3),
        {
            "12000": "12000",
            "0": "0",
            "12500": "!multiple of 1000",
            "100000": "!5 digits",
        },
    ),
    *cases(column("decimal", precision=3, scale=5), {"0.001": "0.00100", "0.01": "!between -0.01 and 0.01"}),
    *cases(column("decimal"), {"19.90": "19.90", "1e-7": "0.0000001", "7" * 5000: "7" * 5000, "-0.0": "0.0"}),
    *cases(
        column("decimal", held_as_float=True),
        {
            "19.90": "19.9",
            "100.0": "100",
            "9223372036854775807": "9223372036854775807",
            "12345678901234.567891": "!more digits",
            "9223372036854775809": "!more digits",
            "1e400": "!more digits",
        },
    ),
    *cases(
        DOUBLE,
        {
            "0.1": "0.1",
            "6.022e23": "6.022e+23",
            "nan": "NaN",
            "-inf": "-Infinity",
            "+Infinity": "Infinity",
            "1,234.5": "1234.5",
            "+0.1000000000000000000001": "0.1",
            "1152921504606846976": "1.152921504606847e+18",
            "1e999": "!too large",
            "1e-999": "!too close to zero",
            "9007199254740993": "!more digits",
            "nan(1)": "!not a number",
            "1_0": "!not a number",
        },
    ),
    *cases(column("float", has_nan=False), {"NaN": "!NaN", "Infinity": "Infinity"}),
    *cases(
        REAL,
        {
            "0.1": "0.1",
            "16777216": "16777216",
            "0.100000001490116": "0.1",
            "3.4028235e38": "3.4028235e+38",
            "16777217": "!more digits",
            "0.123456789": "!more digits",
            "1e39": "!too large",
            "1e-46": "!zero",
        },
    ),
    *cases(REAL, {"16777217": "16777216", "0.123456789": "0.12345679", "1e39": "!too large"}, rounding=True),
    *cases(column("boolean"), {"YES": "true", "t": "true", "Off": "false", " 0": "false", "2": "!not true"}),
    *cases(
        column("text", length=3),
        {
            "\u00e4\u00f6\U0001f600": "\u00e4\u00f6\U0001f600",
            " a ": " a ",
            "": "",
            "NA": "NA",
            "abcd": "!longer than 3 characters",
            "abc ": "!longer",
            "a\0": "!NUL",
        },
    ),
    *cases(column("text", length=3, padded=True), {"abc  ": "abc", " a\t": " a\t"}),
    *cases(
        column("enum", labels=("new", "old")), {"new": "new", "New": "!not one of new, old", "new ": "!not"}
    ),
    *cases(
        column("uuid"),
        {
            UUID.upper(): UUID,
            UUID.replace("-", ""): UUID,
            f"{{{UUID}}}": UUID,
            UUID[1:]: "!not a UUID",
        },
    ),
    *cases(
        column("json"),
        {
            '{"a": 1.50, "a": 2}': '{"a": 1.50, "a": 2}',
            "9" * 5000: "9" * 5000,
            r'"\u0000"': r'"\u0000"',
            f'"{"[" * 300}"': f'"{"[" * 300}"',
            "[NaN]": "!NaN",
            "{'a': 1}": "!not valid JSON",
            "[" * 100_000: "!nested",
            "[" * 201 + "]" * 201: "!nested",
        },
    ),
    *cases(
        column("json", "jsonb"),
        {
            r'["\\u0000", "\ud83d\ude00"]': r'["\\u0000", "\ud83d\ude00"]',
            '[{"a":1,"a":2}]': "!repeated key",
            r'{"\u0000": 1}': "!cannot hold",
            r'"\ud800"': "!cannot hold",
        },
    ),
    *cases(
        column("bytes"), {"0x00FF": r"\x00ff", r"\x": r"\x", r"\x0": "!two hex digits", "hello": r"!write \x"}
    ),
    *cases(column("other"), {" 10.0.0.1/8 ": "10.0.0.1/8", "a\0": "!NUL"}),
    *cases(
        DATE,
        dict.fromkeys(
            [
                "2027-05-01",
                "2027/05/01",
                "2027-5-1",
                "20270501",
                "1 May 2027",
                "May 1, 2027",
                "01-May-2027",
                "01MAY2027",
                "Sat, 1st May 2027",
                "Saturday, May 1, 2027",
                "2027-05-01T00:00:00.000",
                "1 May 2027 12:00 AM",
            ],
            "2027-05-01",
        ),
    ),
    *cases(
        DATE,
        {
            "31.12.2027": "2027-12-31",
            "12/31/2027": "2027-12-31",
            "4/4/2027": "2027-04-04",
            "2028-02-29": "2028-02-29",
            "Infinity": "infinity",
            "-infinity": "-infinity",
            "0044-03-15 BC": "0044-03-15 BC",
            "0001-02-29 BC": "0001-02-29 BC",
            "2027-02-29": "!no such date",
            "0000-01-01": "!no such date",
            "03/04/2027": "!--date-format",
            "27-01-05": "!two-digit year",
            "01-May-27": "!--date-format",
            "epoch": "!not a date",
            "46508": "!not a",
            "Mon 1 May 2027": "!weekday",
            "2027-05-01 00:00:01": "!time of day",
            "2027-05-01T00:00Z": "!--timezone",
        },
    ),
    *cases(DATE, {"2027-04-30T22:00Z": "2027-05-01", "2027-05-01T00:00Z": "!time of day"}, timezone="+02:00"),
    *cases(DATE, {"1/5/27": "2027-05-01", "1/5/2027": "2027-05-01", "12/31/2027": "!day"}, date_format="dmy"),
    *cases(DATE, {"27/05/01": "2027-05-01", "03/04/2027": "!--date-format"}, date_format="ymd"),
    *cases(DATE, {"01/05/2027": "2027-01-05", "2027-05-01": "2027-05-01"}, date_format="MM/DD/YYYY"),
    *cases(DATE, {"01052027": "2027-05-01", "1052027": "!--date-format"}, date_format="%d%m%Y"),
    *cases(DATE, {"2027-05-01": "2027-01-05", "2027-05-13": "!no such date"}, date_format="%Y-%d-%m"),
    *cases(DATE, {"01-May-69": "1969-05-01", "01-May-68": "2068-05-01"}, date_format="DD-MON-YY"),
    *cases(DATE, {"2028.366": "2028-12-31", "2027.366": "!no such date"}, date_format="%Y.%j"),
    *cases(
        STAMP,
        {
            "2027-05-01": "2027-05-01 00:00:00",
            "2027-05-01T13:05": "2027-05-01 13:05:00",
            "2027-05-01 13:05:00.250000000": "2027-05-01 13:05:00.25",
            "20270501T130500": "2027-05-01 13:05:00",
            "May 1, 2027 1:05\u202fPM": "2027-05-01 13:05:00",
            "2027-05-01 24:00": "2027-05-02 00:00:00",
            "0044-03-15 12:00:00 BC": "0044-03-15 12:00:00 BC",
            "2027-05-01 13:05:00.1234567": "!more than 6 decimal places",
            "2027-05-01 13:05+02": "!--timezone",
            "2027-05-01 23:59:60": "!no such time",
            "2027-05-01 13:05 junk": "!not a",
            "2027-05-01 13:00 PM": "!no",
        },
    ),
    *cases(column("timestamp", scale=0), {"2027-12-31 23:59:59.5": "2028-01-01 00:00:00"}, rounding=True),
    *cases(STAMP, {"1.5.2027 13:05": "2027-05-01 13:05:00"}, date_format="%d.%m.%Y"),
    *cases(
        STAMP,
        {
            "05/01/27 01.05 pm": "2027-05-01 13:05:00",
            "05/01/2027": "2027-05-01 00:00:00",
        },
        date_format="MM/dd/yy hh.mm a",
    ),
    *cases(STAMP, {"2027-05-01T11:05Z": "2027-05-01 13:05:00"}, timezone="Europe/Berlin"),
    *cases(
        ZONED,
        {
            "2027-05-01T13:05:00.25+02:00": "2027-05-01 11:05:00.25+00",
            "2027-05-01 13:05 UTC": "2027-05-01 13:05:00+00",
            "Sat, 01 May 2027 13:05:00 -0330": "2027-05-01 16:35:00+00",
            "0001-01-01T00:00+02": "0001-12-31 22:00:00+00 BC",
            "2027-05-01 13:05": "!--timezone",
            "2027-05-01": "!--timezone",
            "2027-05-01 13:00-17:00": "!offset",
        },
    ),
    *cases(
        ZONED,
        {
            "2027-05-01 13:05": "2027-05-01 11:05:00+00",
            "2027-03-28 03:00": "2027-03-28 01:00:00+00",
            "2127-07-01": "2127-06-30 22:00:00+00",
            "9999-12-31 23:59:59": "9999-12-31 22:59:59+00",
            "2027-03-28 02:30": "!skip",
            "2027-10-31 02:30": "!twice",
            "2027-10-31 02:30+01": "2027-10-31 01:30:00+00",
        },
        timezone="Europe/Berlin",
    ),
    *cases(
        TIME,
        {
            "9:05": "09:05:00",
            "12 am": "00:00:00",
            "13:05:00.250": "13:05:00.25",
            "24:00:00": "24:00:00",
            "24:00:01": "!no such time",
            "13": "!not a time",
            "13:05Z": "!--timezone",
        },
    ),
    *cases(TIME, {"23:05Z": "01:05:00"}, timezone="+02:00"),
    *cases(TIME, {"23:05Z": "!fixed offset"}, timezone="Europe/Berlin"),
    *cases(TIME, {"1305": "13:05:00", "13:05": "13:05:00"}, date_format="HHMM"),
    *cases(
        INTERVAL,
        {
            "24:10:00": "24:10:00",
            "1 day 02:00:00": "1 day 02:00:00",
            "90 minutes": "01:30:00",
            "1h30m": "01:30:00",
            "3 days, 1:00:00": "3 days 01:00:00",
            "-1 day, 23:00:00": "-1 days +23:00:00",
            "P1DT2H": "1 day 02:00:00",
            "-P1Y2M": "-1 years -2 mons",
            "1.5 weeks": "10 days 12:00:00",
            "0 days": "00:00:00",
            "-0:30": "-00:30:00",
            "@ 14 mons ago": "-1 years -2 mons",
            "PT0,25S": "00:00:00.25",
            "90": "!without a unit",
            "1.5 months": "!fraction of a month",
            "-1h 30m": "!minus",
            "P": "!not an",
            "1 day 2 days": "!repeats",
            "0.0000001 s": "!6 decimal places",
            "9999999999 days": "!too long",
        },
    ),
    *cases(
        column("array", element=INTEGER),
        {
            "{1, 02 ,NULL}": "{1,2,NULL}",
            "[[1,2.0],[3,null]]": "{{1,2},{3,NULL}}",
            "{}": "{}",
            "[]": "{}",
            "[9007199254740993]": "{9007199254740993}",
            "{2.6}": "!in an element: not a whole number",
            "{{1},{2,3}}": "!differ in length",
            "{1,{2}}": "!differ",
            "{1,}": "!not an array",
            "{1}x": "!not an",
            "1,2": "!not an array",
            '{""}': "!empty",
            "{" * 9999: "!6 dimensions",
            "[0:1]={1,2}": "!bounds",
        },
    ),
    *cases(column("array", element=MONEY), {"{1.5,2}": "{1.50,2.00}"}, decimal=","),
    *cases(
        column("array", element=column("text", length=4)),
        {
            r'{a b,"","NULL","\"\\",\,}': r'{"a b","","NULL","\"\\",","}',
            '["x", 1.50, true]': "{x,1.50,true}",
            "{abcde}": "!longer than 4",
            r'["\ud800"]': "!surrogate",
            r'["\u0000"]': "!NUL",
        },
    ),
    *cases(
        column("array", element=column("json")), {'[{"a": 1.0}, [1], "x"]': r'{"{\"a\":1.0}",[1],"\"x\""}'}
    ),
]


@pytest.mark.parametrize(("type", "spelling", "cell", "expected"), CASES)
def test_cell(type, spelling, cell, expected):
    check_spelling(spelling)
    texts, reasons = cast(pa.array(["skipped", None, cell])[1:], type, spelling)
    if expected and expected.startswith("!"):
        assert texts.to_pylist() == [None, None]
        assert reasons[0].as_py() is None
        assert expected[1:] in reasons[1].as_py()
    else:
        assert (texts.to_pylist(), reasons) == ([None, expected], None)


def test_one_bad_cell_among_many_costs_only_itself():
    texts, reasons = cast(pa.array(["3"] * 30_000 + ["2.6", "+4"]), INTEGER, Spelling())
    assert texts.to_pylist() == ["3"] * 30_000 + [None, "4"]
    assert reasons.to_pylist() == [None] * 30_000 + ["not a whole number", None]


def test_the_callers_decimal_context_changes_nothing():
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_DOWN, traps=[decimal.Inexact]):
        assert cast(pa.array(["+1234.565"]), MONEY, Spelling(rounding=True))[0].to_pylist() == ["1234.57"]
        assert cast(pa.array(["1234.5 s"]), INTERVAL, Spelling())[0].to_pylist() == ["00:20:34.5"]
