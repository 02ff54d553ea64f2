"""A Java `dateformat`, checked and split into its fields and the text between them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from inlade.impex.language.cells import CellError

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
