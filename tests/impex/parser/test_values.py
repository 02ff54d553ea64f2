"""Numbers and dates under locales and Java's patterns."""

from datetime import date

import pytest

from inlade.impex.parser.cells import CellError
from inlade.impex.parser.values import check_date_pattern, iso_text, number_text


@pytest.mark.parametrize(
    ("cell", "pattern", "locale", "expected"),
    [
        ("0042", None, None, "42"),
        ("000", None, "de", "0"),
        ("-1,234.50", None, None, "-1234.50"),
        ("+.5", None, "en_US", "0.5"),
        ("\u22121.5E3", None, None, "-1500"),
        ("123456789012345678901234567890.123456789", None, None, "123456789012345678901234567890.123456789"),
        ("1.234,5", None, "de", "1234.5"),
        ("1.234", None, "de_XX", "1234"),
        ("1 234,5", None, "de_AT", "1234.5"),
        ("1'234.5", None, "de_CH", "1234.5"),
        ("1 234\u00a0567,5", None, "fr", "1234567.5"),
        ("12,34,567", None, "en_IN", "1234567"),
        ("1.234,5", "#,##0.00", "de", "1234.5"),
        ("1.234,5", "=#.###,##", "de", "1234.5"),
        ("12.5%", "#0.0%", None, "0.125"),
        ("12.5%", "#0.0'%'", None, "12.5"),
        ("($1,200)", "$#,##0;($#,##0)", None, "-1200"),
        ("-3,50 €", "#,##0.00 €", "de", "-3.50"),
    ],
)
def test_numbers(cell, pattern, locale, expected):
    assert number_text(cell, pattern, locale) == expected


@pytest.mark.parametrize(
    ("cell", "pattern", "locale"),
    [
        *[(cell, None, "de") for cell in ("10.02", "0.125", "1,234.5", "1234.567")],
        *[(cell, None, None) for cell in ("1,5", "12,34,567", "", ".", "-", "--1", "12kg", "NaN", "1e9999")],
        ("\u0663", None, None),
        ("12", "#%", None),
    ],
)
def test_malformed_numbers(cell, pattern, locale):
    with pytest.raises(CellError, match=f"not a number as the locale {locale or 'en'} writes it"):
        number_text(cell, pattern, locale)


@pytest.mark.parametrize(
    ("pattern", "locale", "words"),
    [("money", None, "not a pattern"), ("\u00a4#", None, "own sign"), (None, "qq", "qq is not known")],
)
def test_a_number_cannot_be_read_with(pattern, locale, words):
    with pytest.raises(CellError, match=words):
        number_text("1.5", pattern, locale)


@pytest.mark.parametrize(
    ("cell", "pattern", "expected"),
    [
        ("2024-02-29", None, "2024-02-29"),
        ("2024-02-29 10:00", None, "2024-02-29T10:00:00"),
        ("2024-02-29T10:00:00.5Z", None, "2024-02-29T10:00:00.500000+00:00"),
        ("00:00", None, "00:00:00"),
        ("3.5.2019", "dd.MM.yyyy", "2019-05-03"),
        ("05/03/2019  1:02 pm", "MM/dd/yyyy h:mm a", "2019-05-03T13:02:00"),
        ("12:30 AM", "hh:mm a", "00:30:00"),
        ("21:00", "hh:mm", "21:00:00"),
        ("24:00", "kk:mm", "00:00:00"),
        ("20190503101500", "yyyyMMddHHmmss", "2019-05-03T10:15:00"),
        ("2019-05", "yyyy-MM", "2019-05-01"),
        ("2024-060", "yyyy-DDD", "2024-02-29"),
        ("2019-05-03T10:15:00.250-0330", "yyyy-MM-dd'T'HH:mm:ss.SSSZ", "2019-05-03T10:15:00.250000-03:30"),
        ("10:15:00.0 +01", "HH:mm:ss.S X", "10:15:00+01:00"),
        ("Fri May 03 10:15:00 CEST 2019", "EEE MMM dd HH:mm:ss z yyyy", "2019-05-03T10:15:00+02:00"),
        ("3 SEPTEMBER 2019", "d MMM yyyy", "2019-09-03"),
        ("5 o'clock", "H 'o''clock'", "05:00:00"),
    ],
)
def test_moments(cell, pattern, expected):
    assert iso_text(cell, pattern, None) == expected


@pytest.mark.parametrize(
    ("cell", "locale"), [("3 März 2024", "de"), ("3 mars 2024", "fr_FR"), ("3 Mar 2024", "en_GB")]
)
def test_months_are_named_in_the_locale(cell, locale):
    assert iso_text(cell, "d MMMM yyyy", locale) == "2024-03-03"


@pytest.mark.parametrize("years_ahead", [-80, 0, 19])
def test_two_digit_years_lie_in_the_window_of_java(years_ahead):
    year = date.today().year + years_ahead
    assert iso_text(f"31.12.{year % 100:02}", "dd.MM.yy", None) == f"{year}-12-31"


@pytest.mark.parametrize(
    ("cell", "pattern", "words"),
    [
        ("03.05.2019", None, "dateformat="),
        ("20190503", None, "dateformat="),
        ("2023-02-29", None, "no such date"),
        ("31.06.2019", "dd.MM.yyyy", "no such date"),
        ("2023-366", "yyyy-DDD", "no such date"),
        ("24:00", "HH:mm", "no such date"),
        ("13:00 PM", "hh:mm a", "no such date"),
        ("03.05.19", "dd.MM.yyyy", "does not fit"),
        ("03.05.2019 10:00", "dd.MM.yyyy", "does not fit"),
        ("2019111", "yyyyMMdd", "does not fit"),
        ("12:30", "hh:mm", "write HH"),
        ("10:00:00.5", "HH:mm:ss.SSS", "needs 3 digits"),
        ("10:00 IST", "HH:mm z", "write an offset"),
        ("Mon 03.05.2019", "EEE dd.MM.yyyy", "weekday"),
    ],
)
def test_no_moment_is_guessed(cell, pattern, words):
    with pytest.raises(CellError, match=words):
        iso_text(cell, pattern, None)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("YYYY-MM-dd", "year of a week"),
        ("yyyy-MM-DD", "day of the year"),
        ("dd.mm.yyyy", "the month is MM"),
        ("dd.MM.yyyy HH:MM", "month twice"),
        ("yyyy-MM-ddTHH", "letter T"),
        ("yyyy 'at", "never closed"),
        ("dd.MM", "not the year"),
        ("--", "no field"),
    ],
)
def test_patterns_that_would_misread(pattern, words):
    with pytest.raises(CellError, match=words):
        check_date_pattern(pattern)
