"""Reads dates and times by a Java `dateformat`, or as ISO 8601. 31 June is an error, not 1 July."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal

from inlade.impex.parser.cells import CellError
from inlade.impex.parser.locales import names_of

MAX_LENGTH = 200

_TOKEN = re.compile(r"(([A-Za-z])\2*+)|('')|'((?:[^']|'')++)'|([^'])")
_MEANINGS = {
    "y": "year",
    **dict.fromkeys("ML", "month"),
    "d": "day",
    "D": "day of the year",
    **dict.fromkeys("Eu", "weekday"),
    **dict.fromkeys("HkKh", "hour"),
    "a": "half of the day",
    "m": "minute",
    "s": "second",
    "S": "millisecond",
    **dict.fromkeys("zZX", "zone"),
}
# A field, the one without which it means nothing, and how that one is written.
_NEEDS = (
    ("minute", "hour", "HH; the month is MM"),
    ("second", "minute", "mm; MM is the month"),
    ("millisecond", "second", "ss"),
    ("half of the day", "hour", "hh"),
    ("zone", "hour", "HH"),
    ("day", "month", "MM"),
    ("month", "year", "yyyy; the minute is mm"),
    ("day of the year", "year", "yyyy"),
    ("weekday", "day", "dd"),
)

_ISO_TIME = r"\d\d:\d\d(?::\d\d(?:[.,]\d{1,6}0{0,3})?)?(?:Z|[-+]\d\d(?::?[0-5]\d)?)?"
_ISO = re.compile(rf"(\d{{4}}-\d\d-\d\d)(?:[T ]({_ISO_TIME}))?|({_ISO_TIME})", re.ASCII)
_OFFSET = r"([-+])([0-9]{1,2}?)(?::?([0-5][0-9]))?"
# Only names with one meaning: CST and IST have three each.
_ZONES = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "MEZ": 1,
    "MESZ": 2,
    "EET": 2,
} | {"EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NAMED: dict[str, Literal["months", "days", "periods"]] = {
    "month": "months",
    "weekday": "days",
    "half of the day": "periods",
}
_DIGITS = {"y": "4", "D": "1,3", "u": "1", "S": "1,9"}
_HOURS = {"H": range(24), "k": range(1, 25), "K": range(12), "h": range(1, 13)}


@dataclass(frozen=True)
class Field:
    letter: str
    count: int

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.letter]

    @property
    def is_number(self) -> bool:
        return self.count < 3 if self.meaning == "month" else self.letter not in "EazZX"


@lru_cache(maxsize=256)
def pieces_of(pattern: str) -> tuple[Field | str, ...]:
    """Check a `dateformat`, and split it into its fields and the text between them."""
    if len(pattern) > MAX_LENGTH:
        raise CellError(f"the dateformat is longer than {MAX_LENGTH} characters")
    pieces: list[Field | str] = []
    at = 0
    while at < len(pattern):
        token = _TOKEN.match(pattern, at)
        if not token:
            raise CellError(f"the dateformat {pattern} has a quote that is never closed")
        at = token.end()
        pieces.append(Field(token[2], len(token[1])) if token[1] else token[token.lastindex or 0])
    if fault := _fault([piece for piece in pieces if isinstance(piece, Field)]):
        raise CellError(f"the dateformat {pattern} {fault}")
    return tuple(piece.replace("''", "'") if isinstance(piece, str) else piece for piece in pieces)


def read_iso(cell: str) -> str:
    match = _ISO.fullmatch(cell.strip())
    if not match:
        raise CellError(
            "not an ISO 8601 date or time; give the column a modifier such as [dateformat=dd.MM.yyyy]"
        )
    day, clock = match[1], match[2] or match[3]
    try:
        return _text(date.fromisoformat(day) if day else None, time.fromisoformat(clock) if clock else None)
    except ValueError:
        raise CellError("no such date or time") from None


@dataclass(frozen=True)
class DateFormat:
    pattern: str
    expression: re.Pattern[str]
    fields: tuple[Field, ...]
    names: Mapping[str, Mapping[str, int]]  # of each field that is written in words, by its meaning

    def read(self, cell: str) -> str:
        match = self.expression.fullmatch(cell.strip())
        if not match:
            raise CellError(f"does not fit the dateformat {self.pattern}")
        texts = dict(zip(self.fields, match.groups(), strict=True))
        try:
            values = {field.meaning: self._value(field, text) for field, text in texts.items()}
            hour = next((field.letter for field in self.fields if field.meaning == "hour"), None)
            return _text(_date(values) if "year" in values else None, _time(values, hour) if hour else None)
        except CellError:
            raise
        except (ValueError, OverflowError, KeyError):
            raise CellError(f"no such date or time, read with the dateformat {self.pattern}") from None

    def _value(self, field: Field, text: str) -> int:
        if field.meaning == "zone":
            return _minutes_east(text.upper())
        if not field.is_number:
            return self.names[field.meaning][_folded(text)]
        if field.letter == "y" and len(text) == 2:
            first = date.today().year - 80  # Java's window
            return first + (int(text) - first) % 100
        if field.letter == "S":
            return _microseconds(text, field.count)
        return int(text) - (field.letter == "u")


@lru_cache(maxsize=256)
def date_format(pattern: str, locale: str) -> DateFormat:
    pieces = pieces_of(pattern.strip())
    is_number = [isinstance(piece, Field) and piece.is_number for piece in pieces] + [False]
    names = {}
    expression = ""
    for place, piece in enumerate(pieces):
        if isinstance(piece, str):
            expression += r"\s*+" if piece.isspace() and expression.endswith("+") else _literal(piece)
        elif piece.is_number:
            expression += f"({_digits(piece, abuts=is_number[place - 1] or is_number[place + 1])})"
        elif piece.meaning == "zone":
            expression += r"((?:GMT|UTC)?[-+][0-9]{1,2}(?::?[0-9]{2})?|[A-Z]{1,5})"
        else:
            written = names_of(locale, _NAMED[piece.meaning])
            names[piece.meaning] = {_folded(name): number for name, number in written.items()}
            words = sorted({name.rstrip(".") for name in written}, key=len, reverse=True)
            expression += rf"((?:{'|'.join(map(_literal, words))})\.?)"
    fields = tuple(piece for piece in pieces if isinstance(piece, Field))
    return DateFormat(pattern, re.compile(expression, re.IGNORECASE), fields, names)


def _fault(fields: list[Field]) -> str | None:
    for field in fields:
        if field.letter == "Y":
            return "has Y, the year of a week; the calendar's year is yyyy"
        if field.letter not in _MEANINGS:
            return f"has the letter {field.letter}, which cannot be read; text goes in quotes, as in 'T'"
    meanings = [field.meaning for field in fields]
    if not meanings:
        return "has no field, such as yyyy or HH"
    if twice := next((meaning for meaning in meanings if meanings.count(meaning) > 1), None):
        return f"has the {twice} twice (MM is the month, and mm the minute)"
    if "day of the year" in meanings and "month" in meanings:
        return "has D, the day of the year; the day of the month is dd"
    for meaning, needed, written in _NEEDS:
        if meaning in meanings and needed not in meanings:
            return f"has the {meaning} but not the {needed} ({written})"
    return None


def _literal(text: str) -> str:
    return r"\s++".join(map(re.escape, re.split(r"\s+", text)))


def _folded(name: str) -> str:
    return " ".join(name.casefold().rstrip(".").split())


def _digits(field: Field, *, abuts: bool) -> str:
    """Fields with nothing between them have a fixed width, or 1112024 would have two readings."""
    if field.letter == "y" and field.count <= 2:
        return "[0-9]{2}" if abuts and field.count == 2 else "[0-9]{4}" if abuts else "[0-9]{4}|[0-9]{2}"
    if abuts and field.letter != "y":
        return f"[0-9]{{{field.count}}}"
    return f"[0-9]{{{_DIGITS.get(field.letter, '1,2')}}}"


def _microseconds(text: str, count: int) -> int:
    """Java counts milliseconds, so it reads 0.5 as 0.005. Accept only fractions that are not ambiguous."""
    if text[6:].strip("0") or (int(text) and len(text) != max(3, count)):
        raise CellError(
            f"the fraction of a second needs {max(3, count)} digits, down to microseconds at most"
        )
    return int(text[:6].ljust(6, "0"))


def _minutes_east(zone: str) -> int:
    if offset := re.fullmatch(f"(?:GMT|UTC)?{_OFFSET}", zone):
        return int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3] or 0))
    if zone not in _ZONES:
        raise CellError("the time zone is unknown or has several meanings; write an offset such as +0100")
    return 60 * _ZONES[zone]


def _date(values: Mapping[str, int]) -> date:
    day = date(values["year"], values.get("month", 1), values.get("day", 1))
    day += timedelta(values.get("day of the year", 1) - 1)
    if day.year != values["year"]:
        raise ValueError(day)
    if values.get("weekday", day.weekday()) != day.weekday():
        raise CellError("the weekday is not that of the date")
    return day


def _time(values: Mapping[str, int], letter: str) -> time:
    hour, half = values["hour"], values.get("half of the day")
    if half is None and letter in "hK":
        # Files write 21:00 under hh:mm. Java agrees with their authors on every hour but one.
        if letter == "h" and hour == 12:
            raise CellError("12 under hh is midnight in Java, but may mean noon; write HH in the dateformat")
        letter = "H"
    if hour not in _HOURS[letter]:
        raise ValueError(hour)
    hour = hour % 12 + (half or 0) if letter in "hK" else hour % 24
    if half is not None and hour // 12 != half // 12:
        raise ValueError(hour)
    zone = timezone(timedelta(minutes=values["zone"])) if "zone" in values else None
    return time(hour, values.get("minute", 0), values.get("second", 0), values.get("millisecond", 0), zone)


def _text(day: date | None, clock: time | None) -> str:
    value = datetime.combine(day, clock) if day and clock else day or clock
    assert value  # A pattern has a year or an hour.
    return value.isoformat()
