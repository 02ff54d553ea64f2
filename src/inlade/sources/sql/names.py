"""Finds tables and columns by the names and patterns that users write."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from inlade.errors import UsageError
from inlade.model.tables import TableName

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Listed:
    """A table or view of the source."""

    schema: str | None
    table: str
    bare: bool = True  # its name needs no schema
    view: bool = False  # reading it twice is costly, or may give other rows
    hidden: bool = False  # a partition or a system table: patterns pass it over

    @property
    def name(self) -> TableName:
        return TableName(self.table, None if self.bare else self.schema)

    @property
    def spellings(self) -> list[str]:
        return [self.table] * self.bare + ([f"{self.schema}.{self.table}"] if self.schema else [])


def matching_tables(pattern: str, tables: Sequence[Listed]) -> list[TableName]:
    def matches(table: Listed) -> bool:
        spellings = table.spellings if "." in pattern else [table.table] * table.bare
        return any(fnmatchcase(spelling.casefold(), pattern.casefold()) for spelling in spellings)

    found = _named(pattern, tables) or [table for table in tables if not table.hidden and matches(table)]
    return sorted((table.name for table in found), key=str)


def find_table(name: TableName, tables: Sequence[Listed], address: str) -> Listed:
    found = _named(str(name), tables)
    # "a.b" may be a table of that name, or b in the schema a.
    found = [table for table in found if table.name == name] or found
    if len(found) == 1:
        return found[0]
    known = sorted(str(table.name) for table in tables if not table.hidden)
    raise _not_one(str(name), [str(table.name) for table in found], known, "table", address)


def find_column(name: str, names: Sequence[str], origin: str) -> int:
    """A column's position among names that differ in more than case."""
    for position, candidate in enumerate(names):
        if candidate.casefold() == name.strip().casefold():
            return position
    raise _not_one(name, [], names, "column", origin)


def _named(name: str, tables: Sequence[Listed]) -> list[Listed]:
    exact = [table for table in tables if name in table.spellings]
    return exact or [table for table in tables if name.casefold() in map(str.casefold, table.spellings)]


def _not_one(name: str, found: Sequence[str], known: Sequence[str], what: str, owner: str) -> UsageError:
    if found:
        return UsageError(f"{name!r} could be any of {', '.join(found)} in {owner}. Spell it exactly.")
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = [candidate for folded, candidate in by_folded.items() if folded.endswith(f".{name.casefold()}")]
    near = near or [by_folded[close] for close in get_close_matches(name.casefold(), by_folded, cutoff=0.75)]
    more = f" and {len(known) - _MOST_SHOWN} more" if len(known) > _MOST_SHOWN else ""
    advice = f"It has {', '.join(known[:_MOST_SHOWN]) or 'none'}{more}."
    if near:
        advice = f"Did you mean {' or '.join(near[:3])}?"
    return UsageError(f"There is no {what} {name!r} in {owner}. {advice}")


@dataclass(frozen=True)
class Since:
    """The rows whose column is at or past the value, and those where it is NULL."""

    column: str
    value: str  # from `cursors.highest` or `cursors.rewound`


@dataclass(frozen=True)
class Selection:
    table: TableName | None = None
    query: str | None = None
    columns: tuple[str, ...] = ()  # all, if empty
    since: Since | None = None
    excluded: tuple[str, ...] = ()  # columns that are never asked for
    has_rows: bool = True  # else a table gives only its columns

    def __post_init__(self) -> None:
        if (self.table is None) == (self.query is None):
            raise UsageError("A SQL source reads either a table or a query. Give one of them.")
