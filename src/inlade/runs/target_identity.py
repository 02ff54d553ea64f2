"""Finds the database that a run wrote to again, and tells it from any other."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from inlade.changes.change_set import ChangeSet, Origin
from inlade.errors import TargetError, TransientError, UsageError
from inlade.loading.context import Database
from inlade.model.definitions import Connection
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectFile
from inlade.project.location import nearest_project
from inlade.targets.connect import database_identity, dialect_of, is_postgresql
from inlade.targets.protocol import Locates, Location, Target

_SEARCH_PATH = re.compile(r"search_path=([^\s&]*)")


@dataclass(frozen=True)
class Destination:
    """The transactions of one run on one database."""

    origins: tuple[Origin, ...]
    has_committed: bool = False  # some were seen to commit, so a ledger must have a marker of theirs

    @property
    def address(self) -> str:
        first = self.origins[0]
        return first.location.address if first.location else first.address

    def connect(
        self,
        into: str | None,
        others: Iterable[str],
        lock_timeout: float | None = None,
        session_name: str | None = None,
    ) -> Database:
        """Connect by the first URL that leads there. A run keeps no password, so the URL must bring one.

        `into` is where the user says that the database is now; the others are fallbacks.
        """
        first = self.origins[0]
        urls = [url for url in dict.fromkeys([into, *others]) if url]
        refusal: TargetError | UsageError | None = None
        for url in sorted(urls, key=lambda url: not self.is_same_route(url)):
            connection = Connection(url, first.connection, first.ledger, session_name=session_name)
            database = Database(replace(connection, lock_timeout=lock_timeout or connection.lock_timeout))
            with ExitStack() as on_refusal:
                on_refusal.callback(database.close)
                try:
                    self._check(database, is_named=url == into)
                except (TargetError, UsageError) as error:
                    refusal = refusal or error
                    continue
                on_refusal.pop_all()
                return database
        assert refusal is not None
        raise refusal

    def mismatch(self, target: Target, is_named: bool) -> str | None:
        """Say why the target is not where the run wrote, if so. `is_named` means that the user chose it."""
        now = target.locate() if isinstance(target, Locates) else None
        for was in dict.fromkeys(origin.location for origin in self.origins):
            reason = (
                self._by_location(target, was, now, is_named)
                if was and now
                else self._by_address(target, is_named)
            )
            if reason:
                return reason
        return self._by_schemas(target) if isinstance(target, Locates) else None

    def is_same_route(self, url: str) -> bool:
        with suppress(UsageError):  # a URL that cannot be read
            return database_identity(url) in (
                database_identity(self.address),
                database_identity(self.origins[0].address),
            )
        return False

    def _check(self, database: Database, is_named: bool) -> None:
        url, first = database.connection.url, self.origins[0]
        may_lead_there = first.location and dialect_of(url) == dialect_of(self.address)
        reason: str | None = "it names another database."
        if may_lead_there or self.is_same_route(url):
            try:
                target = database.target
            except TargetError as error:
                raise TargetError(
                    f"{error}\nNo password is kept with a run; --into takes a URL with one."
                ) from error
            except UsageError:
                if self.is_same_route(url):
                    raise
            else:
                reason = self.mismatch(target, is_named)
        if reason:
            subject = "--into cannot be used" if is_named else "The connection cannot be used"
            raise UsageError(f"The run wrote to {self.address}. {subject}, as {reason}")
        if first.ledger and isinstance(target, Locates):
            ledger = first.qualified_ledger
            if ledger.schema != target.schema_of(first.ledger):
                database.connection = replace(database.connection, ledger=ledger)

    def _by_location(self, target: Target, was: Location, now: Location, is_named: bool) -> str | None:
        """A copy of a database has its ledger, and may have its server's id, so neither is proof alone."""
        if now.database != was.database:
            return f"it names another database, {now.database}."
        if now.instance == was.instance:
            return None
        is_same_server = was.server is not None and now.server == was.server
        is_same_route = database_identity(now.address) == database_identity(was.address)
        if is_same_server and is_same_route:
            return None
        if not (is_same_server or is_same_route):
            return f"it names another database, {now.address}."
        is_marked = self._is_marked(target)
        if self._expects_marker and not is_marked:
            return f"it names another database: the ledger of {now.address} has no row of this run."
        if is_named or (is_same_route and is_marked):
            return None
        return f"{now.address} may be a copy of that database. If it is the same one, name it with --into."

    def _by_address(self, target: Target, is_named: bool) -> str | None:
        """Compare addresses, for a change set of format 1 or a target that cannot say where it is."""
        address = self.origins[0].address
        if database_identity(target.address) != database_identity(address):
            return "it names another database."
        if not is_postgresql(address):
            return None
        if _SEARCH_PATH.findall(unquote(target.address)) != _SEARCH_PATH.findall(unquote(address)):
            return "it sets another search path."
        parts = urlsplit(address)
        is_vouched_for = is_named and parts.hostname and parts.path.strip("/")
        if self._expects_marker and not is_vouched_for and not self._is_marked(target):
            return "the ledger there has no row of this run. Check PGHOST, PGDATABASE and PGOPTIONS."
        return None

    def _by_schemas(self, target: Locates) -> str | None:
        ledger = self.origins[0].ledger
        for name, schema in sorted({pair for origin in self.origins for pair in origin.schemas}):
            if TableName(name) != ledger and (actual := target.schema_of(TableName(name))) != schema:
                meaning = f"{actual}.{name}" if actual else "no table"
                return (
                    f"{name} means {meaning} there, and the run wrote to {schema}.{name}. If that still "
                    f"exists, put {schema} first on the search path: ?options=-csearch_path%3D{schema}."
                )
        return None

    @property
    def _expects_marker(self) -> bool:
        return self.has_committed and any(origin.ledger for origin in self.origins)

    def _is_marked(self, target: Target) -> bool:
        try:
            return any(
                target.is_marked(origin.qualified_ledger, origin.marker)
                for origin in self.origins
                if origin.ledger
            )
        except TransientError:
            raise
        except TargetError:  # there is no ledger
            return False


def destinations(change_sets: Sequence[ChangeSet], others: Iterable[Origin]) -> dict[str, Destination]:
    """Group a run's transactions by `Origin.address`, in the order of their first writes."""
    committed = {change_set.origin.address for change_set in change_sets if change_set.is_confirmed}
    by_address: dict[str, dict[Origin, None]] = {}
    for origin in (*(change_set.origin for change_set in change_sets), *others):
        by_address.setdefault(origin.address, {})[origin] = None
    return {
        address: Destination(tuple(origins), address in committed) for address, origins in by_address.items()
    }


def fallback_urls(destination: Destination, project_urls: Mapping[str, str]) -> list[str]:
    """Return the URLs to try if the user has named none."""
    first = destination.origins[0]
    project_url = project_urls.get(first.connection or "", "")
    return [project_url, os.environ.get("INLADE_INTO", ""), destination.address, first.address]


def project_of_run(
    details: Mapping[str, Any], run_as: str | None, path: Path | None, is_shared: bool
) -> ProjectFile | None:
    """Return a run's project, as the identity that it ran as, if both are still there."""
    if "project" not in details:
        return None
    # With a shared history, each machine has the project in a place of its own.
    file = (path or nearest_project()) if is_shared else Path(details["project"])
    if file is None or not file.exists():
        return None
    from inlade.project.reader import read_valid_project
    from inlade.project.sections.identities import as_identity

    project = read_valid_project(file)
    return as_identity(project, run_as) if run_as in project.identities else project
