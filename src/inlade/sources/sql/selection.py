"""Describes what to read from a database, and finds tables and columns by the names that users write."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from inlade.errors import UsageError
from inlade.model.tables import TableName

_MAX_SHOWN = 12


@dataclass(frozen=True)
class Since:
    """The rows whose column is at or past the value, and those where it is NULL."""

    column: str
    value: str  # a watermark, minus any look-back


@dataclass(frozen=True)
class Selection:
    table: TableName | None = None
    query: str | None = None
    columns: tuple[str, ...] = ()  # all, if empty
    since: Since | None = None
    excluded: tuple[str, ...] = ()  # columns that are never asked for
    has_rows: bool = True  # False to read only a table's columns

    def __post_init__(self) -> None:
        if (self.table is None) == (self.query is None):
            raise UsageError("A SQL source reads either a table or a query. Give one of them.")


@dataclass(frozen=True)
class SourceTable:
    """A table or view of the source."""

    schema: str | None
    table: str
    bare: bool = True  # its name needs no schema
    view: bool = False  # a view is costly to read twice, and may give other rows
    hidden: bool = False  # a partition or a system table: patterns skip it

    @property
    def name(self) -> TableName:
        return TableName(self.table, None if self.bare else self.schema)

    @property
    def spellings(self) -> list[str]:
        return [self.table] * self.bare + ([f"{self.schema}.{self.table}"] if self.schema else [])


def matching_tables(pattern: str, tables: Sequence[SourceTable]) -> list[TableName]:
    def matches(table: SourceTable) -> bool:
        spellings = table.spellings if "." in pattern else [table.table] * table.bare
        return any(fnmatchcase(spelling.casefold(), pattern.casefold()) for spelling in spellings)

    matched = _named(pattern, tables) or [table for table in tables if not table.hidden and matches(table)]
    return sorted((table.name for table in matched), key=str)


def find_table(name: TableName, tables: Sequence[SourceTable], address: str) -> SourceTable:
    matched = _named(str(name), tables)
    # "a.b" may be a table of that name, or b in the schema a.
    matched = [table for table in matched if table.name == name] or matched
    if len(matched) == 1:
        return matched[0]
    known = sorted(str(table.name) for table in tables if not table.hidden)
    raise _not_found_or_ambiguous(str(name), [str(table.name) for table in matched], known, "table", address)


def find_column(name: str, names: Sequence[str], origin: str) -> int:
    """The position of a column, ignoring case. `names` must differ in more than case."""
    for position, candidate in enumerate(names):
        if candidate.casefold() == name.strip().casefold():
            return position
    raise _not_found_or_ambiguous(name, [], names, "column", origin)


def _named(name: str, tables: Sequence[SourceTable]) -> list[SourceTable]:
    exact = [table for table in tables if name in table.spellings]
    return exact or [table for table in tables if name.casefold() in map(str.casefold, table.spellings)]


def _not_found_or_ambiguous(
    name: str, matched: Sequence[str], known: Sequence[str], what: str, owner: str
) -> UsageError:
    if matched:
        return UsageError(f"{name!r} could be any of {', '.join(matched)} in {owner}. Spell it exactly.")
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = [candidate for folded, candidate in by_folded.items() if folded.endswith(f".{name.casefold()}")]
    near = near or [by_folded[close] for close in get_close_matches(name.casefold(), by_folded, cutoff=0.75)]
    more = f" and {len(known) - _MAX_SHOWN} more" if len(known) > _MAX_SHOWN else ""
    advice = f"It has {', '.join(known[:_MAX_SHOWN]) or 'none'}{more}."
    if near:
        advice = f"Did you mean {' or '.join(near[:3])}?"
    return UsageError(f"There is no {what} {name!r} in {owner}. {advice}")
