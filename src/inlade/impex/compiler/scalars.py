"""Texts read as a column's own type, many at once."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from inlade.errors import CastError
from inlade.impex.errors import HeaderError, LineError
from inlade.impex.parser.cells import CellError
from inlade.impex.parser.syntax import Modifiers
from inlade.impex.parser.values import check_date_pattern, moment_text, number_text
from inlade.impex.working_set.rows import Value
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.artifacts import INVISIBLE
from inlade.mapping.casts import Spelling, cast
from inlade.mapping.casts.rules import parse
from inlade.model import arrays
from inlade.model.tables import Column, Kind, Table

Leaves = tuple[str | None, ...]
Resolve = Callable[[Any], Value]

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_MOMENTS = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_WORTH_ARROW = 64


class Expression(Protocol):
    """Reads in two steps. `prepare` needs no row, so it is done once for each distinct cell."""

    @property
    def resolve(self) -> Resolve | None:
        """Gives the value when the line runs. None if what was prepared is the value."""

    def prepare(self, given: Sequence[Leaves]) -> list[Any]:
        """For each, None for NULL, a `LineError`, or what `resolve` takes."""


class Typed(str):
    """A translator's value, as plain text that no locale or pattern applies to."""

    __slots__ = ()


class Scalar:
    """The leaves of `attr(a,b)` on a column that refers to nothing are stored as `a:b`."""

    resolve = None

    def __init__(
        self,
        working: WorkingSet,
        table: Table,
        column: Column,
        modifiers: Modifiers,
        locale: str,
        timezone: str | None,
    ) -> None:
        self._working = working
        self._table = table
        self._column = column
        self._is_code = modifiers.is_on("unique") or any(
            column.name in key.columns for key in table.unique_keys
        )
        self._spelling = Spelling(decimal=".", thousands="", timezone=timezone)
        self._plain = _plain_reader(column.type.kind, modifiers, locale)

    def prepare(self, given: Sequence[Leaves]) -> list[Any]:
        found: list[Any] = [own[0] if len(own) == 1 else _joined(own) for own in given]
        if self._is_code:
            found = [_trimmed(text) if type(text) is str else text for text in found]
        if plain := self._plain:
            found = [_attempt(plain, text) if type(text) is str else text for text in found]
        self._convert(found, self._cast)
        if self._column.type.respelled:
            self._convert(found, self._respell)
        return found

    def _convert(self, found: list[Any], convert: Callable[[list[str]], list[Any]]) -> None:
        places = [place for place, text in enumerate(found) if isinstance(text, str)]
        for place, value in zip(places, convert([found[place] for place in places]), strict=True):
            found[place] = value

    def _cast(self, texts: list[str]) -> list[Any]:
        type, spelling = self._column.type, self._spelling
        if len(texts) < _WORTH_ARROW and not type.style:
            return [_attempt(lambda own: parse(own, type, spelling), text) for text in texts]
        return _or_errors(*cast(arrays.strings(texts), type, spelling))

    def _respell(self, texts: list[str]) -> list[Any]:
        if not texts:
            return []
        return _or_errors(*self._working.target.respell(self._table, self._column, arrays.strings(texts)))


def _trimmed(code: str) -> str:
    """Without invisible characters at its edges. Plain spaces that are still there were quoted, and stay."""
    return code.strip(INVISIBLE) or code


def _plain_reader(kind: Kind, modifiers: Modifiers, locale: str) -> Callable[[str], str] | None:
    """A text column holds a date or a number only where the header says so."""
    dates, numbers = modifiers.get("dateformat"), modifiers.get("numberformat")
    if kind in _MOMENTS or (dates and kind is Kind.TEXT):
        try:
            if dates:
                check_date_pattern(dates)
        except CellError as error:
            raise HeaderError(f"{error}.") from None
        return lambda text: moment_text(text, dates, locale)
    if kind in _NUMBERS or (numbers and kind is Kind.TEXT):
        return lambda text: number_text(text, numbers, locale)
    return None


def _joined(leaves: Leaves) -> str | None:
    return ":".join(leaf or "" for leaf in leaves) if any(leaves) else None


def _attempt(read: Callable[[str], Value], text: str) -> Value | LineError:
    try:
        return read(text)
    except (CellError, CastError) as error:
        return LineError(str(error))


def _or_errors(values: Any, reasons: Any) -> list[Any]:
    found: list[Any] = values.to_pylist()
    if reasons is None or reasons.null_count == len(reasons):
        return found
    return [LineError(why) if why else value for value, why in zip(found, reasons.to_pylist(), strict=True)]
