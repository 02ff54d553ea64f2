"""Defines what Inlade needs of a database.

Rows cross this boundary as Arrow tables of strings, named after the table's columns, in the text
forms of `inlade.model.values`. Driver errors never cross it: they become `RowRefusedError`,
`TransientError`, `TargetError` or `UsageError`, with no password in their text.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable

import pyarrow as pa

from inlade.errors import TargetError, TransientError
from inlade.messages import advice
from inlade.model.frozen import frozen
from inlade.model.tables import Check, Column, ColumnType, Kind, Table, TableName

# Names one state of one stored row, until `commit` or a change of `layout_of` its table. Its Arrow
# type is the target's choice. Sorting by it gives the order in which rows are cheapest to write.
HANDLE = "_inlade_handle"

# An int64 column in the result of a write: the index of the input row that each returned row belongs to.
POSITION = "_inlade_position"

WATERMARK_START = 80  # characters

MOST_KEYS_SENT = 500_000  # for more, all of the table's keys are read, so that memory stays bounded

IMPORT_LOCK_WAITS = 30  # `Target.lock` waits this many lock time-outs for another import of the table


class RowRefusedError(TargetError):
    """The database refused a write because of some row's values: a constraint or a trigger."""

    def __init__(self, reason: str, column: str | None = None, collision: bool = False) -> None:
        super().__init__(reason)
        self.column = column
        self.collision = collision  # with another row's unique value, which may be a lost race


class GiveWayError(TransientError):
    """A lock did not come at once to a transaction that holds others. It is to roll back, and try again."""


def lock_timeout_message(address: str, holder: str = "another session", lock: str = "a lock") -> str:
    return f"{holder[0].upper()}{holder[1:]} of {address} held {lock} for too long. " + advice(
        "Try again later, or raise {lock_timeout}."
    )


def lock_timeout_error(address: str, gives_way: bool = False) -> TransientError:
    return (GiveWayError if gives_way else TransientError)(lock_timeout_message(address))


@frozen
class Marker:
    """The ledger's proof that one transaction committed."""

    run: str
    import_name: str
    part: int


class Target(Protocol):
    """One connection. Only `interrupt` may be called while another thread uses it."""

    address: str  # an absolute URL without its password, fit for messages, history and `connect`
    concurrent_writers: bool
    savepoints_free_rows: bool  # rolling back to a savepoint releases the row locks taken since

    @property
    def is_lost(self) -> bool:
        """Whether the connection has broken, so that the outcome of its last statement is unknown."""

    def table_names(self) -> list[TableName]:
        """The tables that a name without a schema can mean. Works outside a transaction too."""

    def describe(self, name: TableName) -> Table | None:
        """The table of exactly this name, or None. Works outside a transaction too."""

    def relatives(self, name: TableName) -> list[TableName]:
        """The tables that this one is a partition of, and its own partitions."""

    def function_names(self) -> list[str]:
        """The functions that are not built in, and so may read any table."""

    def view_query(self, name: TableName) -> str | None:
        """The SQL of the view of this name, if there is one whose rows follow its tables."""

    def begin(self, writing: bool) -> None:
        """Start a transaction. One that is not `writing` blocks no other writer for long."""

    def take_turns(self, in_parts: bool) -> None:
        """Call this first in an import's writing transaction. It may wait for an import that is in parts.

        With `in_parts`, `lock` keeps other imports off past `commit_part`, until `commit` or `rollback`.
        """

    def commit(self) -> None: ...

    def commit_part(self) -> None:
        """Commit, and keep no lock that the application could wait for."""

    def begin_part(self) -> None:
        """Start the next transaction after `commit_part`. Its tables must be locked again."""

    def layout_of(self, table: Table) -> object:
        """A value that changes when the table is altered, or rewritten so that its handles are void."""

    def rollback(self) -> None:
        """End the transaction, if there still is one. Never raises."""

    def savepoint(self) -> AbstractContextManager[None]:
        """Roll back the writes of the block if it raises."""

    def interrupt(self) -> None:
        """Stop the statement that is running, if any."""

    def close(self) -> None: ...

    def lock(self, table: Table, block_writers: bool) -> None:
        """Keep other imports, or all other writers, off the table until the transaction ends."""

    def estimate_rows(self, table: Table) -> int:
        """Roughly how many rows there are, without reading them."""

    def count_rows(self, table: Table, most: int | None) -> int:
        """Exactly how many rows there are. With `most`, it stops counting there."""

    def fetch(
        self, table: Table, columns: Sequence[str], among: pa.Table | None = None, lock: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Stream HANDLE and `columns` of one consistent state, in at least one batch of bounded size.

        With `among`, distinct rows of values without NULLs, only stored rows that equal one of them
        by the columns' own equality are needed; more may come, but none twice. With `lock`, nobody
        else can change the fetched rows until the transaction ends; a row that may be read but not
        locked comes with a handle that no write matches.
        """

    def fetch_where(self, table: Table, columns: Sequence[str], condition: str) -> Iterator[pa.RecordBatch]:
        """Like `fetch`, for the rows that meet a user's condition, which is in the database's own SQL."""

    def respell(self, table: Table, column: Column, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        """For each value, the text that `fetch` would give once it is stored, and why it cannot be."""

    def equivalents(self, column: Column, values: pa.Array) -> pa.Array:
        """For each value, one that stands for all of `values` that the column's collation equates."""

    def violations(self, table: Table, check: Check, rows: pa.Table) -> list[int]:
        """The positions of the rows that fail the check. `rows` has the check's columns."""

    def insert(self, table: Table, rows: pa.Table) -> pa.Table:
        """Insert all rows in their order, or raise `RowRefusedError`, even for one that a trigger drops.

        KEEP takes the column's default. Returns the stored columns of each new row, in order.
        """

    def update(self, table: Table, rows: pa.Table) -> pa.Table:
        """Set the other columns of `rows` on the rows that HANDLE names; KEEP leaves a value as it is.

        A row that has changed since its handle was fetched is left out. Returns POSITION and the
        given columns as stored, for each row that was updated. Where a column is set in some rows
        only and the table has no trigger, the others may still say KEEP.
        """

    def delete(self, table: Table, handles: pa.Array) -> pa.Table:
        """Delete the rows that are as they were fetched. Returns POSITION and their stored columns."""

    def advance_sequence(self, table: Table, column: Column, past: int) -> None:
        """Make sure that the ids which the column generates from now on are above `past`."""

    def draw(self, table: Table, column: Column, count: int, sequence: str | None) -> pa.Array:
        """Generate values for new rows: from the named sequence, or else from the column's default."""

    def type_for(self, kind: Kind) -> ColumnType:
        """The widest type of a kind, for a new column; or text, if there is none."""

    def create_table(
        self, name: TableName, columns: Sequence[Column], key: Sequence[str], comment: str
    ) -> None:
        """In the transaction. By the comment, one of those in `ddl`, `describe` knows the table as ours."""

    def add_columns(self, table: Table, columns: Sequence[Column]) -> None: ...

    def execute(self, script: str) -> object:
        """Run a user's statements in the transaction. Returns the first value of the last one, if any."""

    def analyze(self, name: TableName, most_rows: int) -> None:
        """Refresh the query planner's statistics, unless the table had more rows than this."""

    def prepare_ledger(self, ledger: TableName) -> bool:
        """Outside a transaction: create the ledger if it is missing. False if that is not permitted."""

    def mark(self, ledger: TableName, marker: Marker, watermark: str | None = None) -> None:
        """Insert the marker, or raise `TargetError` if it is there already."""

    def last_watermark(self, ledger: TableName, run: str, import_name: str) -> tuple[int, str] | None:
        """The import's highest marked part, with its watermark. Works without a transaction or a ledger."""

    def is_marked(self, ledger: TableName, marker: Marker) -> bool: ...

    def ledger_rows(self, ledger: TableName, after: Marker, most: int) -> list[tuple[Marker, str | None]]:
        """The next rows in the order of the key, each with the `WATERMARK_START` of its watermark."""

    def unmark(self, ledger: TableName, spent: Sequence[Marker]) -> None:
        """In a transaction: delete these rows, and lock no others."""


@frozen
class HiddenReferrer:
    """A table that a write may cascade to, and that `Table.referenced_by` lacks."""

    name: str
    remedy: str  # the grant that would show it
    columns: tuple[str, ...]  # the updated columns that it may refer to


@runtime_checkable
class HidesReferrers(Protocol):
    """A target whose catalogue shows only the foreign keys of tables that the user has grants on."""

    def hidden_referrers(self, table: Table, updated: Collection[str] | None) -> list[HiddenReferrer]:
        """The hidden tables that an update of these columns may reach or, for None, that a delete may."""


@runtime_checkable
class HasBareHandles(Protocol):
    """A target whose handles name a row but not its state, as a transaction has no other writer beside it."""

    def others_have_written(self) -> bool:
        """Whether another connection has committed since `take_turns`."""

    def rows_of(self, table: Table, columns: Sequence[str], handles: pa.Array) -> pa.Table:
        """HANDLE and `columns` as `fetch` gives them, in this order. A row that has gone has no HANDLE."""


@runtime_checkable
class CountsChanges(Protocol):
    """A target that counts the rows which a transaction changes, also by cascades to hidden rows."""

    def counts_changes(self) -> bool:
        """Whether the counting is switched on."""

    def changed_rows(self, table: Table) -> int:
        """A count that rises by one for each row of the table that this transaction updates or deletes."""


@runtime_checkable
class ChecksInBulk(Protocol):
    """A target that can check the foreign keys of new rows all at once."""

    def obstacle_to_bulk_check(self, table: Table) -> str | None:
        """Why this table's keys cannot be checked in bulk, or None. Call this once the table is locked."""

    def insert_checked_in_bulk(self, table: Table, rows: pa.Table, is_asked: bool) -> pa.Table:
        """Insert as `Target.insert` does, but check the foreign keys in bulk where that is allowed and pays.

        With `is_asked`, it need not pay, and `obstacle_to_bulk_check` must have found nothing.
        """


@runtime_checkable
class SortsKeys(Protocol):
    """A target with orders that only its server knows, such as those of collations."""

    def sorts_plainly(self, column: Column) -> bool:
        """Whether the column's values sort as integers or, if they are none, as their texts' bytes."""

    def sorted_keys(self, table: Table, among: pa.Table | None) -> Iterator[pa.Table]:
        """Stream the `lock_key` of the rows that `fetch` would give, in order, in at least one batch."""


@runtime_checkable
class DefersTriggers(Protocol):
    """A target whose triggers may be declared to run at COMMIT. As a rule, they run after each write."""

    def defer_triggers(self, tables: Sequence[Table]) -> bool:
        """Let those of these tables wait for `run_deferred_triggers`. Return whether there are any."""

    def run_deferred_triggers(self) -> None:
        """Raise `RowRefusedError` if one of them fails."""


@frozen
class Location:
    address: str  # `Target.address`, with the server and the database filled in
    database: str
    server: str | None  # lasts over restarts, but a copy of the server's files may have it too
    instance: str  # tells a server from such a copy, and may change at a restart


@runtime_checkable
class Locates(Protocol):
    """A target that can say where it is. Both methods work outside a transaction too."""

    def locate(self) -> Location: ...

    def schema_of(self, name: TableName) -> str | None:
        """The schema in which the search path finds a bare name, if there is such a path and table."""
