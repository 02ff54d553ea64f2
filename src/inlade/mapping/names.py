"""Matches names as people write them, so that `Product Code`, `productCode` and `product_code` are one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches

from inlade.errors import TransientError, UsageError
from inlade.model.names import loose as loose
from inlade.model.tables import Column, Table, TableName
from inlade.targets.protocol import Target


def matches(name: str, candidates: Sequence[str]) -> list[str]:
    """Return the exact match, or else all loose ones."""
    if name in candidates:
        return [name]
    wanted = loose(name)
    return [candidate for candidate in candidates if loose(candidate) == wanted]


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    by_loose_name = {loose(candidate): candidate for candidate in candidates}
    close = get_close_matches(loose(name), by_loose_name, n=1, cutoff=0.75)
    return by_loose_name[close[0]] if close else None


def singular_and_plural(name: str) -> Iterator[str]:
    """Yield the name, and then what may be its singular or plural in English."""
    yield name
    for plural, singular in (("s", ""), ("es", ""), ("ies", "y")):
        if name.lower().endswith(plural):
            yield name[: -len(plural)] + singular
        elif name.lower().endswith(singular):
            yield name[: len(name) - len(singular)] + plural


def listed(names: Iterable[object], most: int = 12) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def find(name: str, candidates: Sequence[str], what: str, owner: str) -> str:
    """Return the one candidate that `name` means, or raise an error that lists the candidates."""
    matching = matches(name, candidates)
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise UsageError(f"{name!r} could be any of {listed(matching)} in {owner}. Spell it exactly.")
    near = nearest(name, candidates)
    hint = f"Did you mean {near}?" if near else f"It has {listed(candidates) or 'none'}."
    raise UsageError(f"There is no {what} {name!r} in {owner}. {hint}")


def find_column(table: Table, name: str) -> Column:
    return table.column(find(name, [column.name for column in table.columns], "column", str(table.name)))


def unless_hidden(table: Table) -> str:
    """Return the caveat for a sentence that says that the table lacks a row."""
    return ", unless row security hides it" if table.hides_rows else ""


class Catalog:
    """The tables of one database, each described once."""

    def __init__(self, target: Callable[[], Target]) -> None:
        self._target = target
        self._tables: dict[TableName, Table | None] = {}
        self.revision = 0  # rises when tables are found to have been altered

    @property
    def target(self) -> Target:
        return self._target()

    def get(self, name: TableName) -> Table | None:
        if name not in self._tables:
            self._tables[name] = self._describe(name)
        return self._tables[name]

    def table(self, name: TableName) -> Table:
        table = self.get(name)
        if table is None:
            target = self._target()
            find(str(name), [str(known) for known in target.table_names()], "table", target.address)
            raise UsageError(f"The table {name} cannot be read in {target.address}.")
        return table

    def forget(self) -> None:
        self._tables.clear()

    def confirm(self, table: Table) -> None:
        """Raise if the table has been altered since it was described. Call this once the table is locked."""
        if self._target().describe(table.name) == table:
            return
        # A migration seldom stops at one table, and the next attempt should see all of it.
        self._tables = {name: self._describe(name) for name in self._tables}
        self.revision += 1
        raise TransientError(f"The table {table.name} was altered while the import ran. Load again.")

    def _describe(self, name: TableName) -> Table | None:
        table = self._target().describe(name)
        if table is None and name.schema:
            return self._target().describe(TableName(name.name.lower(), name.schema.lower()))
        if table is None:
            names = matches(name.name, [known.name for known in self._target().table_names()])
            return self._target().describe(TableName(names[0])) if len(names) == 1 else None
        return table
