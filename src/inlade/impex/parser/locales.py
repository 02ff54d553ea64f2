"""Looks up how a locale writes numbers and dates, in the Unicode CLDR, which Java also uses."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from inlade.impex.parser.cells import CellError

if TYPE_CHECKING:
    from babel import Locale

_ALIKE = (" \u00a0\u202f", "'\u2019")  # People type the first of each in place of the others.


@dataclass(frozen=True)
class Marks:
    decimal: str
    grouping: str  # any one of these characters
    upper_group: int = 3  # digits in each group above the lowest; 2 in India


@lru_cache(maxsize=64)
def marks_of(locale: str) -> Marks:
    if locale == "en":
        return Marks(".", ",")  # Most runs need no more, and so do not wait for Babel.
    from babel.numbers import get_decimal_symbol, get_group_symbol

    known = _known(locale)
    grouping = get_group_symbol(known)
    grouping = next((marks for marks in _ALIKE if grouping in marks), grouping)
    decimal = get_decimal_symbol(known)
    if decimal == "," and " " not in grouping:
        # Editions of the CLDR differ on these locales, and a blank has no other meaning.
        grouping += _ALIKE[0]
    return Marks(decimal, grouping, known.decimal_formats[None].grouping[1])


def names_of(locale: str, what: Literal["months", "days", "periods"]) -> dict[str, int]:
    """Map each long and short name to its number: January is 1, Monday 0 and PM 12."""
    known = _known(locale)
    if what == "periods":
        periods = known.day_periods["format"]["abbreviated"]
        return {"AM": 0, "PM": 12, periods.get("am", "AM"): 0, periods.get("pm", "PM"): 12}
    locales = [_known("en"), known] if known.language == "en" else [known]  # British has Sept, and not Sep.
    return {
        name: number
        for names in (source.months if what == "months" else source.days for source in locales)
        for context in ("stand-alone", "format")
        for width in ("abbreviated", "wide")
        for number, name in names[context][width].items()
    }


def _known(locale: str) -> "Locale":
    from babel import Locale, UnknownLocaleError

    name = locale.replace("-", "_")
    for candidate in (name, name.partition("_")[0]):  # As in Java, an unknown country reads as its language.
        try:
            return Locale.parse(candidate, resolve_likely_subtags=candidate.startswith("zh"))
        except (UnknownLocaleError, ValueError):
            continue
    raise CellError(f"the locale {locale} is not known; name one such as en or de_CH")
