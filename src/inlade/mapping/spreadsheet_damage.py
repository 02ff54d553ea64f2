"""Foresees what a spreadsheet may make of a CSV file's cell, such as 42 of 0042, and recognises it later."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

from inlade.model.tables import Kind

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_TIMES = (Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)

_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,400}[.,]?[0-9]{0,400}|[.,][0-9]{1,400})(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[-+]?[0-9]{1,3}(?:[.,][0-9]{3})+")
_GROUPED_WITH_FRACTION = re.compile(rf"({_GROUPED.pattern})[.,]([0-9]{{1,20}})")
_MIXED_FRACTION = re.compile(r"([0-9]{1,9}) ([0-9]{1,9})/([1-9][0-9]{0,8})")
_ACCOUNTING = re.compile(r"\((.+)\)|(.+)-")
_PLAIN = re.compile(r"0|-?[1-9][0-9]{0,10}")
_MONTH = "(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}"
_CLOCK = "[0-9]{1,2}:[0-9]{1,2}(?::[0-9.]{1,9})?(?: ?[ap]m)?"
_NAMED_DAY = rf"[0-9]{{1,2}}[-. ]*{_MONTH}(?:[-. ]*[0-9]{{2,4}})?|{_MONTH}[-. ]*[0-9]{{1,4}}"
_TAKEN_FOR_TIME = re.compile(
    rf"(?i)(?:[0-9]{{1,4}}(?:[-/.][0-9]{{1,4}}){{1,2}}|{_NAMED_DAY})(?:[ T]{_CLOCK})?|{_CLOCK}"
)
_WRITTEN_AS_TIME = re.compile(
    rf"(?i)(?:[0-9]{{1,4}}(?:[-/.][0-9]{{1,4}}){{2}}|{_NAMED_DAY})(?:[ T]{_CLOCK})?|{_CLOCK}"
)
_TRUTHS = {"true": "true", "wahr": "true", "false": "false", "falsch": "false"}
# A spreadsheet keeps 15 digits. Excel saves what it shows: 11 characters, or 6 digits and an exponent.
_DIGITS_KEPT = (15, 10, 9, 6)
_PLACES_SHOWN = Decimal("1e-9")
_EXACT = Context(prec=2000, rounding=ROUND_HALF_UP)
_A_TIME = "a time"


def damaged_forms(text: str, kind: Kind) -> set[str]:
    """Return the forms, for `is_damaged`, in which a value may come back."""
    if kind in _TIMES:
        return _coarser_times(text)
    if kind is Kind.DATE or kind is Kind.BOOLEAN or _PLAIN.fullmatch(text):
        return set()
    forms = {_form(rounded) for number in _readings(text) for rounded in _roundings(number)}
    if kind in _NUMBERS:
        return forms - {_form(Decimal(text))} if _NUMERAL.fullmatch(text) else set()
    if _TAKEN_FOR_TIME.fullmatch(text):
        forms |= {_A_TIME, _shape(text)}
    return forms | ({_TRUTHS[text.lower()]} if text.lower() in _TRUTHS else set())


def is_damaged(text: str, kind: Kind, is_foreseen: Callable[[str], bool]) -> bool:
    """Whether a value that differs from the exported one is a spreadsheet's work, and not a person's."""
    if kind in _TIMES:
        return (time := _time_of(text)) is not None and is_foreseen(str(time))
    if kind in _NUMBERS:
        return bool(_NUMERAL.fullmatch(text)) and is_foreseen(_form(Decimal(text)))
    if _WRITTEN_AS_TIME.fullmatch(text) and is_foreseen(_A_TIME):
        return not is_foreseen(_shape(text))
    if text.isupper() and text.lower() in _TRUTHS:
        return is_foreseen(_TRUTHS[text.lower()])
    has_zeros = re.match("[-+]?0[0-9]", text)  # which no spreadsheet writes
    return not has_zeros and any(is_foreseen(_form(number)) for number in _readings(text))


def _readings(text: str) -> list[Decimal]:
    """The numbers that the text may be, under either decimal mark."""
    bare = re.sub("[ \xa0'%$€£]", "", text)
    if negative := _ACCOUNTING.fullmatch(bare):
        bare = f"-{negative[1] or negative[2]}"
    numbers = [Decimal(bare.replace(",", "."))] if _NUMERAL.fullmatch(bare) else []
    if _GROUPED.fullmatch(bare):
        numbers.append(Decimal(re.sub("[.,]", "", bare)))
    if grouped := _GROUPED_WITH_FRACTION.fullmatch(bare):
        numbers.append(Decimal(f"{re.sub('[.,]', '', grouped[1])}.{grouped[2]}"))
    if mixed := _MIXED_FRACTION.fullmatch(text):
        numbers.append(Decimal(mixed[1]) + Decimal(mixed[2]) / Decimal(mixed[3]))
    return [*numbers, *(number.scaleb(-2, _EXACT) for number in numbers if "%" in text)]


def _roundings(number: Decimal) -> list[Decimal]:
    if len(f"{number:f}".lstrip("-")) <= 11:
        return [number]
    kept = (Context(prec=digits, rounding=ROUND_HALF_UP).plus(number) for digits in _DIGITS_KEPT)
    return [number, *kept, _EXACT.quantize(number, _PLACES_SHOWN)]


def _form(number: Decimal) -> str:
    return str(_EXACT.normalize(number))


def _shape(text: str) -> str:
    return re.sub("[0-9]", "0", re.sub(r"[^\W\d]", "a", text))


def _time_of(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(f"2000-01-01 {text}" if text[2:3] == ":" else text)
    return None


def _coarser_times(text: str) -> set[str]:
    if (time := _time_of(text)) is None or time.year == datetime.max.year:
        return set()
    whole = time.replace(microsecond=0)
    coarser = {whole, whole.replace(second=0)}
    for unit in (10**6, 10**4, 10**3) if time.microsecond else ():
        coarser |= {
            whole + timedelta(microseconds=(time.microsecond + half) // unit * unit)
            for half in (0, unit // 2)
        }
    return set(map(str, coarser - {time}))
