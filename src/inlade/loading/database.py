"""A run's connection to one target, opened when first needed and again after a fault."""

from pathlib import Path
from typing import Any

from inlade.errors import TargetError
from inlade.mapping.names import Catalog
from inlade.mapping.snapshots import Rehearsed
from inlade.model.definitions import DEFAULT_LEDGER, Connection
from inlade.model.tables import TableName
from inlade.targets.connecting import connect
from inlade.targets.protocol import Target


class Database:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.catalog = Catalog(lambda: self.target)
        self.rehearsed: list[Rehearsed] = []  # what a dry run would have written so far
        self.unsaved: dict[Path, dict[str, Any]] = {}  # with no ledger, the states that wait for COMMIT
        self.ledger_is_forbidden = False
        self._ledger_is_prepared = False
        self._target: Target | None = None

    @property
    def target(self) -> Target:
        if self._target is None:
            self._target = connect(self.connection.url, self.connection.lock_timeout)
        return self._target

    def ledger(self) -> TableName | None:
        """The table for commit markers, created if need be. Call it outside a transaction."""
        name = self.connection.ledger
        if name is not None and not self._ledger_is_prepared:
            self.ledger_is_forbidden = not self.target.prepare_ledger(name)
            if self.ledger_is_forbidden and name != DEFAULT_LEDGER:
                raise TargetError(f"The ledger {name} may not be created or written. Name another.")
            self._ledger_is_prepared = True
        return None if self.ledger_is_forbidden else name

    def close(self) -> None:
        target, self._target = self._target, None
        if target is not None:
            target.close()
