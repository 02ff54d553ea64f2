"""Casts texts to a column's type, many at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from inlade.errors import CastError
from inlade.impex.errors import HeaderError, LineError
from inlade.impex.parser.cells import CellError
from inlade.impex.parser.syntax import Modifiers
from inlade.impex.parser.values import check_date_pattern, iso_text, number_text
from inlade.impex.working_set.rows import Value
from inlade.impex.working_set.tables import WorkingSet
from inlade.mapping.casts import Spelling, cast
from inlade.mapping.casts.rules import parse
from inlade.mapping.damaged_cells import INVISIBLE
from inlade.model import arrays
from inlade.model.tables import Column, Kind, Table

Leaves = tuple[str | None, ...]
Resolve = Callable[[Any], Value]
Result = TypeVar("Result")

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_TIMES = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_WORTH_ARROW = 64


class Expression(Protocol):
    """Reads a cell in two steps. `prepare` needs no stored row, so it runs once for each distinct cell."""

    @property
    def resolve(self) -> Resolve | None:
        """The function that gives the value when the line runs, or None if `prepare` gave the value."""

    def prepare(self, cells: Sequence[Leaves]) -> list[Any]:
        """Return for each cell None (for NULL), a `LineError`, or the argument for `resolve`."""


class Typed(str):
    """A translator's value, as plain text that no locale or pattern applies to."""

    __slots__ = ()


class Scalar:
    """A plain value. If the column is no reference, the leaves of `attr(a,b)` are stored as `a:b`."""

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

    def prepare(self, cells: Sequence[Leaves]) -> list[Any]:
        values: list[Any] = [leaves[0] if len(leaves) == 1 else _joined(leaves) for leaves in cells]
        if self._is_code:
            values = [_trimmed(text) if type(text) is str else text for text in values]
        if plain := self._plain:
            values = [attempt(plain, text) if type(text) is str else text for text in values]
        self._convert(values, self._cast)
        if self._column.type.respelled:
            self._convert(values, self._respell)
        return values

    def _convert(self, values: list[Any], convert: Callable[[list[str]], list[Any]]) -> None:
        places = [place for place, text in enumerate(values) if isinstance(text, str)]
        for place, value in zip(places, convert([values[place] for place in places]), strict=True):
            values[place] = value

    def _cast(self, texts: list[str]) -> list[Any]:
        type, spelling = self._column.type, self._spelling
        if len(texts) < _WORTH_ARROW and not type.style:
            return [attempt(lambda cell: parse(cell, type, spelling), text) for text in texts]
        return _or_errors(*cast(arrays.strings(texts), type, spelling))

    def _respell(self, texts: list[str]) -> list[Any]:
        if not texts:
            return []
        return _or_errors(*self._working.target.respell(self._table, self._column, arrays.strings(texts)))


def _trimmed(code: str) -> str:
    """Strip invisible characters from the edges. Spaces that are still there were quoted, so they stay."""
    return code.strip(INVISIBLE) or code


def _plain_reader(kind: Kind, modifiers: Modifiers, locale: str) -> Callable[[str], str] | None:
    """Choose the reader for dates or numbers. A text column has one only if the header gives a format."""
    dates, numbers = modifiers.get("dateformat"), modifiers.get("numberformat")
    if kind in _TIMES or (dates and kind is Kind.TEXT):
        try:
            if dates:
                check_date_pattern(dates)
        except CellError as error:
            raise HeaderError(f"{error}.") from None
        return lambda text: iso_text(text, dates, locale)
    if kind in _NUMBERS or (numbers and kind is Kind.TEXT):
        return lambda text: number_text(text, numbers, locale)
    return None


def _joined(leaves: Leaves) -> str | None:
    return ":".join(leaf or "" for leaf in leaves) if any(leaves) else None


def attempt(read: Callable[[str], Result], cell: str) -> Result | LineError:
    try:
        return read(cell)
    except (CellError, CastError) as error:
        return LineError(str(error))
    except LineError as error:
        return error.with_traceback(None)


def _or_errors(values: Any, reasons: Any) -> list[Any]:
    converted: list[Any] = values.to_pylist()
    if reasons is None or reasons.null_count == len(reasons):
        return converted
    return [
        LineError(why) if why else value for value, why in zip(converted, reasons.to_pylist(), strict=True)
    ]
