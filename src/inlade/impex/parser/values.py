"""Turns numbers and dates, as a file's locale and formats write them, into plain text."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from inlade.impex.parser.cells import CellError
from inlade.impex.parser.datetimes import date_format, pieces_of, read_iso
from inlade.impex.parser.locales import marks_of

_AFFIX = r"(?:'[^']*+'|[^#0,.;'])*+"
_SUBPATTERN = rf"({_AFFIX})[#0,.]++(?:[ \u00a0][#0][#0,.]*+)*+(?:E0++)?+({_AFFIX})"
_PATTERN = re.compile(rf"{_SUBPATTERN}(?:;(?:{_SUBPATTERN})?)?")
_QUOTED = re.compile("'([^']*)'")
_SCALES = {"%": -2, "\u2030": -3}


def number_text(cell: str, pattern: str | None, locale: str | None) -> str:
    """Return exact decimal text, such as -1234.5, with no exponent and no leading zeros."""
    if not pattern and cell.isdigit() and cell.isascii():
        return cell.lstrip("0") or "0"
    locale = locale or "en"
    text = cell.strip().replace("\u2212", "-")
    for form in _forms(pattern or "#"):
        if not (text.startswith(form.prefix) and text.endswith(form.suffix)):
            continue
        if match := _digits(locale).fullmatch(text[len(form.prefix) : len(text) - len(form.suffix)].strip()):
            whole = re.sub("[^0-9]", "", match["whole"])
            exponent = int(match["exponent"] or 0) + form.scale
            return format(Decimal(f"{form.sign}{whole}.{match['fraction'] or ''}E{exponent}"), "f")
    marks = marks_of(locale)
    example = f"1234{marks.decimal}5 or 1{marks.grouping[0]}234{marks.decimal}5"
    under = f", with the numberformat {pattern}" if pattern else ""
    raise CellError(f"not a number as the locale {locale} writes it, such as {example}{under}")


def iso_text(cell: str, pattern: str | None, locale: str | None) -> str:
    """Return a date, a time or both in ISO 8601, with an offset only if the cell has one."""
    return date_format(pattern, locale or "en").read(cell) if pattern else read_iso(cell)


def check_date_pattern(pattern: str) -> None:
    pieces_of(pattern.strip())


@dataclass(frozen=True)
class _Form:
    """One way to write a number: the text around its digits, and what that text means."""

    prefix: str = ""
    suffix: str = ""
    sign: str = ""
    scale: int = 0


@lru_cache(maxsize=64)
def _digits(locale: str) -> re.Pattern[str]:
    marks = marks_of(locale)
    mark, decimal = f"[{re.escape(marks.grouping)}]", re.escape(marks.decimal)
    grouped = "|".join(
        rf"[1-9]\d{{0,{size - 1}}}(?:{mark}\d{{{size}}})*{mark}\d{{3}}" for size in {3, marks.upper_group}
    )
    return re.compile(
        rf"(?=(?:{decimal})?\d)(?P<whole>{grouped}|\d*+)(?:{decimal}(?P<fraction>\d*+))?"
        r"(?:[eE](?P<exponent>[-+]?\d{1,3}))?",
        re.ASCII,
    )


@lru_cache(maxsize=256)
def _forms(pattern: str) -> tuple[_Form, ...]:
    """As in Java, a pattern's digits and marks do not limit what is read. Only its affixes count."""
    match = _PATTERN.fullmatch(pattern.removeprefix("="))  # `numberformat==#.##` is a common spelling.
    if not match:
        raise CellError(f"the numberformat {pattern} is not a pattern such as #,##0.00")
    if "\u00a4" in pattern:
        raise CellError(f"the numberformat {pattern} has \u00a4; write the currency's own sign in its place")
    bare = _QUOTED.sub("", match[1] + match[2])
    scale = next((scale for sign, scale in _SCALES.items() if sign in bare), 0)
    prefix, suffix = _literal(match[1]), _literal(match[2])
    negative = (_literal(match[3]), _literal(match[4])) if match[3] is not None else (prefix, suffix)
    if negative == (prefix, suffix):
        negative = ("-" + prefix, suffix)
    return (
        _Form(prefix, suffix, "", scale),
        _Form(*negative, "-", scale),
        _Form("+" + prefix, suffix, "", scale),
    )


def _literal(affix: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[1] or "'", affix).strip()
