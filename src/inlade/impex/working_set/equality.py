"""When two texts are the same value, or the same key. `inlade.mapping.equality` says the same in SQL."""

import math
import re
from array import array
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, time, timedelta
from functools import partial
from string import ascii_lowercase, ascii_uppercase

from inlade.formats import arrays
from inlade.model.tables import (
    LEAST_MILLISECONDS,
    UUID,
    Column,
    ColumnType,
    Epoch,
    Equality,
    KeyEquality,
    Kind,
    TimeStyle,
    UuidStyle,
)
from inlade.model.values import FOREIGN, MARKER
from inlade.targets.collation import classes_of
from inlade.targets.protocol import Target

# Gives one thing for all texts that are equal.
Fold = Callable[[str], Hashable]

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_HOLDS_ONLY_TEXT = re.compile("char|text|clob", re.IGNORECASE)
_FOREIGN_NUMBERS = (FOREIGN + "i", FOREIGN + "r")
_SPACE_BEFORE_ZONE = re.compile(" (?=[Z+-])")
_1970 = datetime.fromtimestamp(0, UTC)


def value_fold(type: ColumnType) -> Fold | None:
    """None if a value has only one spelling."""
    if type.kind is Kind.FLOAT:
        return _or_text(lambda text: repr(array("f" if type.bits == 32 else "d", [float(text)])[0] + 0))
    if type.kind is Kind.DECIMAL:
        return lambda text: text.rstrip("0").rstrip(".") if "." in text else text
    if type.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        if isinstance(type.style, TimeStyle):
            return _or_text(partial(_instant, type.kind, type.style))
        return _or_text(datetime.fromisoformat)
    if type.kind is Kind.TIME:
        return _or_text(time.fromisoformat)
    if type.kind is Kind.UUID:
        return lambda text: text.removeprefix(FOREIGN + "b").replace("-", "").lower()
    if isinstance(type.style, UuidStyle):
        return lambda text: text.replace("-", "").lower() if UUID.fullmatch(text) else text
    if type.kind in (Kind.TEXT, Kind.JSON) and not _HOLDS_ONLY_TEXT.search(type.name):
        return _untyped
    return None


def key_fold(type: ColumnType, equality: KeyEquality) -> Fold | None:
    """For all but `Equality.COLLATION`."""
    if type.kind is not Kind.TEXT or equality is Equality.EXACT:
        return value_fold(type)
    if equality is Equality.TRAILING_SPACES:
        return lambda text: _untyped(text).rstrip(" ")
    if equality is Equality.ANY_CASE:
        return lambda text: _untyped(text).lower()
    return lambda text: _untyped(text).translate(_ASCII_LOWER)


class Collation:
    """Takes each new text to equal no other, until `settle` has asked the database."""

    def __init__(self, column: Column, equality: KeyEquality = Equality.COLLATION) -> None:
        self._column = column
        self._equality = equality
        self._standing: dict[str, str] = {}
        self._doubted: set[str] = set()

    def fold(self, text: str) -> str:
        if (standing := self._standing.get(text)) is not None:
            return standing
        if not text.startswith(MARKER):
            self._doubted.add(text)
        return text

    def settle(self, target: Target) -> bool:
        """Whether that held."""
        if not self._doubted:
            return True
        new = sorted(self._doubted)
        texts = [*set(self._standing.values()), *new]
        classes = classes_of(target, self._column, self._equality, arrays.strings(texts)).to_pylist()
        firsts: dict[str, str] = {}
        for text, found in zip(texts, classes, strict=True):
            self._standing[text] = firsts.setdefault(found, text)
        self._doubted.clear()
        return all(self._standing[text] == text for text in new)

    def forget(self) -> None:
        self._standing.clear()
        self._doubted.clear()


def _instant(kind: Kind, style: TimeStyle, text: str) -> Hashable:
    """Microseconds from 1970."""
    if text.startswith(_FOREIGN_NUMBERS):
        number, epoch = float(_untyped(text)), style.epoch or Epoch.MILLISECONDS
        if not math.isfinite(number) or not (style.epoch or abs(number) >= LEAST_MILLISECONDS):
            return text
        return round(number * (epoch.unit // epoch.tick)) * epoch.tick - epoch.start
    moment = datetime.fromisoformat(_SPACE_BEFORE_ZONE.sub("", text.removeprefix(FOREIGN + "t")))
    if moment.tzinfo is None or kind is Kind.DATE:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _1970) // timedelta(microseconds=1)


def _untyped(text: str) -> str:
    """SQLite may hold the number 42 where a file says 42."""
    return text[len(FOREIGN) + 1 :] if text.startswith(_FOREIGN_NUMBERS) else text


def _or_text(read: Fold) -> Fold:
    def fold(text: str) -> Hashable:
        try:
            return read(text)
        except ValueError:
            return text

    return fold
