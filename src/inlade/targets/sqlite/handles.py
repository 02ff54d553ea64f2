"""Gives each row an integer handle: its rowid, or else a number that stands for its primary key."""

from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.schema import Relation
from inlade.targets.sqlite.syntax import quote


class RowidHandles:
    """Builds SQL for handles that are rowids. The table has the alias `t`."""

    def __init__(self, relation: Relation) -> None:
        self.handle = f"t.{relation.rowid}"
        self.rows = f"{relation.sql_name} AS t NOT INDEXED"  # so they come in the order of their handles
        self._rowid = relation.rowid

    def of(self, row: str) -> str:
        """The handle of the row that goes by this name in a statement."""
        return f"{row}.{self._rowid}"

    def within(self, handles: str) -> str:
        """A condition that finds rows from a query for their handles."""
        return f"{self.handle} IN ({handles})"

    def assign(self, rows: str) -> None:
        """Make sure that the rows `t` of this FROM clause have handles."""


class KeyHandles:
    """Does the same for a WITHOUT ROWID table, through a temporary table of the keys seen so far."""

    def __init__(self, connection: Connection, relation: Relation, number: int) -> None:
        self._connection = connection
        self._terms = relation.key_terms
        self._keys = f"temp._inlade_keys_{number}"
        self._slots = ", ".join(f"k{at}" for at in range(len(self._terms)))
        self._key = ", ".join(f"t.{quote(term.column)}" for term in self._terms)
        self._declarations = ", ".join(
            f"k{at} {relation.affinities[term.column]} COLLATE {quote(term.collation)}"
            for at, term in enumerate(self._terms)
        )
        self.handle = "k.handle"
        self.rows = f"{self._keys} AS k NOT INDEXED CROSS JOIN {relation.sql_name} AS t ON {self._same('t')}"
        connection.run(f"DROP TABLE IF EXISTS {self._keys}")
        self._create()

    def of(self, row: str) -> str:
        # The plus lets the key's affinity apply to a staged value.
        same = self._same(f"+{row}", "_inlade_key")
        return f"(SELECT handle FROM {self._keys} AS _inlade_key WHERE {same})"

    def within(self, handles: str) -> str:
        # The key's collation may be stricter than its columns', and the second test settles that.
        keys = f"SELECT {self._slots} FROM {self._keys} WHERE handle IN ({handles})"
        return f"({self._key}) IN ({keys}) AND {self.of('t')} IN ({handles})"

    def assign(self, rows: str) -> None:
        self._create()
        self._connection.run(f"""
            INSERT OR IGNORE INTO {self._keys} ({self._slots})
            SELECT {self._key} FROM {rows} ORDER BY {self._key}
        """)

    def _create(self) -> None:
        # A savepoint that is rolled back may take the table with it.
        self._connection.run(f"""
            CREATE TABLE IF NOT EXISTS {self._keys} (
                handle INTEGER PRIMARY KEY, {self._declarations}, UNIQUE ({self._slots})
            )
        """)

    def _same(self, row: str, keys: str = "k") -> str:
        return " AND ".join(
            f"{keys}.k{at} = {row}.{quote(term.column)}" for at, term in enumerate(self._terms)
        )


Handles = RowidHandles | KeyHandles
