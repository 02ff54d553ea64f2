"""Looks up business codes for the changes that a page shows. Where the database does not answer, ids stay."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TypeVar

from inlade.changes.change_set import ChangeSet
from inlade.changes.codes import Codes
from inlade.errors import InladeError
from inlade.mapping.names import Catalog
from inlade.model.child_imports import levels_of
from inlade.model.definitions import Connection
from inlade.model.tables import TableName
from inlade.targets.connect import database_identity
from inlade.web.services.context import ConsoleContext

_Result = TypeVar("_Result")


@contextmanager
def open_code_book(console: ConsoleContext) -> Iterator["CodeBook"]:
    with ExitStack() as connections:
        yield CodeBook(console, connections)


class CodeBook:
    def __init__(self, console: ConsoleContext, connections: ExitStack) -> None:
        self._console, self._connections = console, connections
        self._catalogs: dict[str, Catalog | None] = {}
        self._codes: dict[tuple[str, TableName, str], Codes] = {}
        self._ids: dict[tuple[str, TableName, str, str], list[str]] = {}
        entries = console.project.imports.values()
        self._rules = {
            level.name: level.columns for entry in entries for level in levels_of(entry.definition)
        }

    def ask(self, change_set: ChangeSet, question: Callable[[Codes], _Result], otherwise: _Result) -> _Result:
        address, subject = change_set.origin.address, change_set.subject
        try:
            if address not in self._catalogs:
                connection = self._connection(change_set)
                reading = self._console.reading(connection) if connection else nullcontext()
                self._catalogs[address] = self._connections.enter_context(reading)
            if (catalog := self._catalogs[address]) is None:
                return otherwise
            if (key := (address, subject.table, subject.name)) not in self._codes:
                self._codes[key] = Codes(catalog, subject.table, self._rules.get(subject.name))
            return question(self._codes[key])
        except InladeError:
            self._catalogs[address] = None
            return otherwise

    def ids(self, change_set: ChangeSet, column: str, code: str) -> list[str]:
        if (key := (change_set.origin.address, change_set.subject.table, column, code)) not in self._ids:
            self._ids[key] = self.ask(change_set, lambda codes: codes.ids(column, code), [])
        return self._ids[key]

    def _connection(self, change_set: ChangeSet) -> Connection | None:
        """A run under an identity has another address, but the same database."""
        project, origin = self._console.project, change_set.origin
        for name, connection in project.connections.items():
            for alias, url in connection.urls.items():
                with suppress(InladeError):
                    is_only = name == origin.connection and not connection.aliases
                    if is_only or (
                        isinstance(url, str) and database_identity(url) == database_identity(origin.address)
                    ):
                        return project.connection(name, alias)
        return None
