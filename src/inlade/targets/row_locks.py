"""Takes a transaction's row locks in key order, and gives way to the application where that is not enough.

Only a transaction's first pass over a table is sure to be in order, so only that pass waits in the server's
queue. Later ones poll: the server then sees no cycle of waits, and cannot choose the application as a victim.
Either wait is short. After it the transaction is rolled back, and the row is waited for with no lock held.
If polling failed, the next attempt begins by locking in one pass all that the last one needed.
"""

import tempfile
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import TransientError
from inlade.model.frozen import frozen
from inlade.model.tables import Kind, Table, TableName
from inlade.targets.blockers import LOOK_INTERVAL, Blocker, BlockerWatch, Observer
from inlade.targets.protocol import MOST_KEYS_SENT, GiveWayError, SortsKeys, Target, lock_timeout_message

# How long a lock is waited for while others are held, in seconds. It doubles for an application whose
# transactions last longer, up to this share of the lock time-out.
FIRST_PATIENCE = 0.5
_MOST_PATIENCE = 1 / 8
_POLL_INTERVAL = 0.003
_PROMPT = 0.1  # a row that is free so soon after the rollback was held by a session that waited for ours
_LEAST_WAIT = 1.0  # with no lock held. It leaves time to find the blocker
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0

# After so many attempts that failed out of order: wait for the rows of all tables, and then lock all rows.
_FAILURES_BEFORE_WAITING = 3
_FAILURES_BEFORE_ALL_ROWS = 4

_SPOOLED_BYTES = 16 << 20


class LockMode(IntEnum):
    SHARE = 1  # as a foreign key locks its parent
    UPDATE = 2
    EXCLUSIVE = 3  # for a delete, or an update of a unique column


class SortedRows(Protocol):
    """Stored rows, by their positions in a list of keys. A row that has gone counts as locked."""

    def lock_until_busy(self, start: int) -> int | None:
        """Lock the rows in order without waiting. Stop at one that may be held, and return its position."""

    def try_lock(self, position: int) -> bool: ...

    def wait_for(self, position: int) -> None: ...


class Locker(Protocol):
    """The statements with which one database locks rows."""

    def lockable(self, name: TableName, mode: LockMode) -> Table | None:
        """The table, if this role may lock its rows and an index finds them by their `lock_key`."""

    def rows(self, table: Table, keys: pa.Table, mode: LockMode) -> SortedRows: ...

    def updates_in_order(self, table: Table, count: int) -> bool:
        """Whether an update of so many rows takes them as they are sent, and a savepoint can free them."""

    def is_open(self, blocker: Blocker) -> bool:
        """Whether the session is still in the transaction in which it was seen."""


class LockingTarget(Target, SortsKeys, Protocol):
    def limit_waits(self, seconds: float) -> None:
        """Until the transaction ends, a longer wait for a lock raises `GiveWayError`."""


class BlockedError(TransientError):
    """Giving way has used up the lock time-out."""


class _BusyRowError(GiveWayError):
    def __init__(self, message: str, table: Table, key: pa.Table, mode: LockMode, was_polled: bool) -> None:
        super().__init__(message)
        self.table, self.key, self.mode, self.was_polled = table, key, mode, was_polled


class _RowsMovedError(Exception):
    pass


@frozen
class _Held:
    """What the open transaction has locked."""

    last_pass: Hashable = None  # None until it holds a lock
    has_rows: bool = False
    whole_tables: frozenset[TableName] = frozenset()
    is_ahead: bool = False  # it has locked what earlier attempts needed


@dataclass
class _Needed:
    """The rows of one table that the attempts have asked for."""

    table: Table
    mode: LockMode
    keys: list[pa.Table] | None = field(default_factory=list)  # None: too many to keep
    count: int = 0

    def add(self, keys: pa.Table | None, mode: LockMode) -> None:
        self.mode = max(self.mode, mode)
        if keys is None or self.keys is None:
            self.keys = None
            return
        # A copy, as one column of DuckDB's result keeps all the others in memory.
        self.keys.append(keys.take(pa.arange(0, len(keys))))
        self.count += len(keys)
        if self.count > 2 * MOST_KEYS_SENT:
            kept = distinct(pa.concat_tables(self.keys))
            self.keys, self.count = [kept] if len(kept) <= MOST_KEYS_SENT else None, len(kept)


@dataclass
class _Attempts:
    """What has been learnt since the last commit."""

    patience: float
    needed: dict[TableName, _Needed] = field(default_factory=dict)
    contested: TableName | None = None  # the table that the next attempt locks first
    failures: int = 0
    out_of_order: int = 0  # those of the failures that polled
    waited: float = 0


class RowLocks:
    """Belongs to one connection, whose target reports where its transactions begin and end."""

    def __init__(
        self,
        target: LockingTarget,
        locker: Locker,
        observer: Observer,
        timeout: float,
        least_patience: float = 0,
    ) -> None:
        self._target = target
        self._locker = locker
        self._timeout = timeout
        self._watch = BlockerWatch(observer)
        self._first_patience = max(min(FIRST_PATIENCE, timeout / 2), least_patience)
        self._attempts = _Attempts(self._first_patience)
        self._held = _Held()
        self._lockable: dict[tuple[TableName, LockMode], Table | None] = {}
        self._busy_tables: set[TableName] = set()

    @property
    def patience(self) -> float:
        return self._attempts.patience

    @property
    def has_given_way(self) -> bool:
        return self._attempts.failures > 0

    @property
    def holds_rows(self) -> bool:
        return self._held.has_rows

    def begin(self) -> None:
        self._held, self._lockable = _Held(), {}

    def forget(self) -> None:
        """Call this when the work has committed, or is given up."""
        self._attempts = _Attempts(self._first_patience)
        self._watch.stop()

    @contextmanager
    def freed_on_error(self) -> Iterator[None]:
        """For a savepoint whose rollback releases the locks that were taken under it."""
        held = self._held
        try:
            yield
        except Exception:
            self._held = held
            raise

    @contextmanager
    def long_wait(self) -> Iterator[None]:
        """For a statement that may wait for the whole time-out. The error then names its blocker."""
        with self._watch.after(min(_LEAST_WAIT, self._timeout / 4)):
            try:
                yield
            except GiveWayError:
                raise
            except TransientError as error:
                if self._watch.seen and error.message == lock_timeout_message(self._target.address):
                    raise TransientError(self._message()) from error
                raise

    @contextmanager
    def table_lock(self, table: Table, covers_rows: bool) -> Iterator[None]:
        """For a statement that keeps other writers off a table. With `covers_rows`, also other lockers."""
        if self._attempts.contested != table.name:
            self._lock_ahead(but=table.name)
        try:
            yield
        except GiveWayError:
            self._attempts.contested = table.name
            raise
        whole = self._held.whole_tables | ({table.name} if covers_rows else set())
        self._held = replace(self._held, last_pass=object(), whole_tables=whole)

    def lockable(self, name: TableName, mode: LockMode) -> Table | None:
        if (name, mode) not in self._lockable:
            self._lockable[name, mode] = self._locker.lockable(name, mode)
        return self._lockable[name, mode]

    def note_write(self) -> None:
        """Call this before a write that takes its locks by itself, such as an insert."""
        self._lock_ahead()
        self._held = replace(self._held, last_pass=object(), has_rows=True)

    def lock(self, table: Table, among: pa.Table | None, mode: LockMode) -> None:
        """Lock, in one pass, the rows that `Target.fetch` would give for `among`."""
        if self._needs_locks(table, mode):
            self._lock_ahead()
            self._lock_all(table, among, mode, may_wait=self._held.last_pass is None)
        else:
            self.note_write()

    def write(
        self,
        table: Table,
        keys: pa.Table,
        mode: LockMode,
        of_pass: Hashable,
        write: Callable[[], pa.Table],
        may_repeat: bool,
        is_in_parts: bool,
    ) -> pa.Table:
        """Lock and write rows whose sorted keys follow those of the last write with an equal `of_pass`.

        If `write` is an update that `may_repeat`, it is left to take the locks, as long as it reaches every
        row. One that it passes over, because that has changed, could later be locked only out of order.
        If the load `is_in_parts`, that does no harm, as the row is retried only after the next COMMIT.
        """
        if not self._needs_locks(table, mode):
            self.note_write()
            return write()
        self._lock_ahead()
        is_in_order = self._held.last_pass in (None, of_pass)
        self._held = replace(self._held, last_pass=of_pass if is_in_order else object(), has_rows=True)
        self.need(table, keys, mode)
        is_quiet = is_in_order and may_repeat and table.name not in self._busy_tables
        if is_quiet and self._locker.updates_in_order(table, len(keys)):
            with suppress(_RowsMovedError, GiveWayError), self._target.savepoint():
                if len(written := write()) < len(keys) and not is_in_parts:
                    raise _RowsMovedError
                return written
            self._busy_tables.add(table.name)
        self._lock_sorted(table, keys, mode, may_wait=is_in_order)
        return write()

    def need(self, table: Table, keys: pa.Table | None, mode: LockMode) -> None:
        """Note rows that another attempt should lock ahead, by their `lock_key`. None stands for all."""
        self._attempts.needed.setdefault(table.name, _Needed(table, mode)).add(keys, mode)

    def needed_table(self, name: TableName) -> Table | None:
        needed = self._attempts.needed.get(name)
        return needed.table if needed else None

    def give_way(self, error: GiveWayError) -> None:
        """After the rollback, wait until another attempt may succeed. Raise once the time-out is used up."""
        attempts, blocker, started = self._attempts, self._watch.seen, time.monotonic()
        attempts.failures += 1
        attempts.waited += attempts.patience
        left = self._timeout - attempts.waited
        table = error.table if isinstance(error, _BusyRowError) else None
        if left <= 0 and attempts.failures > 1 and not table:  # the first attempt was not watched
            raise BlockedError(self._message()) from error
        self._watch.start()
        if isinstance(error, _BusyRowError):
            self._wait_for(error, max(left, _LEAST_WAIT))
            if left <= 0 and attempts.failures > 1:
                raise BlockedError(self._message(table)) from error
            if error.was_polled:
                attempts.out_of_order += 1
                attempts.contested = error.table.name
            needs_longer = not error.was_polled or time.monotonic() - started > _PROMPT
        else:
            # No row is known, as the lock is a table's, a unique value's, or one that a trigger takes.
            needs_longer = attempts.failures > 1
            if blocker and blocker.transaction:
                self._outlast(blocker, left)
            else:
                time.sleep(max(0, min(left, _LONGEST_PAUSE, _FIRST_PAUSE * 2 ** (attempts.failures - 1))))
        attempts.waited += time.monotonic() - started
        if needs_longer:
            most = max(self._first_patience, self._timeout * _MOST_PATIENCE)
            attempts.patience = min(2 * attempts.patience, most)
        self._watch.seen = None

    def _wait_for(self, row: _BusyRowError, seconds: float) -> None:
        try:
            self._target.begin(writing=True)
            self._target.limit_waits(seconds)
            self._locker.rows(row.table, row.key, row.mode).wait_for(0)
        except GiveWayError as error:
            raise BlockedError(self._message(row.table)) from error
        finally:
            self._target.rollback()

    def _outlast(self, blocker: Blocker, seconds: float) -> None:
        """Another attempt follows even if the time runs out, as a lock may end before its transaction."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and self._locker.is_open(blocker):
            time.sleep(LOOK_INTERVAL)

    def _message(self, table: Table | None = None) -> str:
        blocker = self._watch.seen
        lock = f"a lock on a row of {table.name}" if table else "a lock"
        message = lock_timeout_message(self._target.address, str(blocker or "another session"), lock)
        return message + (f" {blocker.remedy}" if blocker and blocker.remedy else "")

    def _needs_locks(self, table: Table, mode: LockMode) -> bool:
        return table.name not in self._held.whole_tables and self.lockable(table.name, mode) is not None

    def _lock_ahead(self, but: TableName | None = None) -> None:
        attempts = self._attempts
        if self._held.is_ahead or not attempts.out_of_order:
            return
        for needed in sorted(attempts.needed.values(), key=lambda it: it.table.name != attempts.contested):
            if needed.table.name != but and self._needs_locks(needed.table, needed.mode):
                is_first = self._held.last_pass is None
                is_all = attempts.out_of_order >= _FAILURES_BEFORE_ALL_ROWS
                is_all &= needed.table.name == attempts.contested
                keys = None if is_all or not needed.keys else distinct(pa.concat_tables(needed.keys))
                may_wait = is_first or attempts.out_of_order >= _FAILURES_BEFORE_WAITING
                self._lock_all(needed.table, keys, needed.mode, may_wait)
        self._held = replace(self._held, is_ahead=but is None)

    def _lock_all(self, table: Table, among: pa.Table | None, mode: LockMode, may_wait: bool) -> None:
        self._held = replace(self._held, last_pass=object(), has_rows=True)
        with self._sorted_keys(table, among, mode) as batches:
            for keys in batches:
                self._lock_sorted(table, keys, mode, may_wait)

    @contextmanager
    def _sorted_keys(
        self, table: Table, among: pa.Table | None, mode: LockMode
    ) -> Iterator[Iterator[pa.Table]]:
        """Note all the keys as needed, before any is locked."""
        if among is not None and _is_integer_key(table, among):
            keys = among.select(table.lock_key)
            numbers = keys.cast(pa.schema((name, pa.int64()) for name in table.lock_key))
            self.need(table, keys, mode)
            yield iter(
                [keys.take(pc.sort_indices(numbers, [(name, "ascending") for name in table.lock_key]))]
            )
            return
        # The connection can do nothing else until it has sent the last key.
        with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as file:
            with pa.ipc.new_stream(file, pa.schema((name, pa.string()) for name in table.lock_key)) as stream:
                for keys in self._target.sorted_keys(table, among):
                    self.need(table, keys, mode)
                    stream.write_table(keys)
            file.seek(0)
            yield (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file))

    def _lock_sorted(self, table: Table, keys: pa.Table, mode: LockMode, may_wait: bool) -> None:
        if not len(keys):
            return
        self._target.limit_waits(self.patience)
        rows, position = self._locker.rows(table, keys, mode), -1
        while (busy := rows.lock_until_busy(position + 1)) is not None:
            position = busy
            try:
                rows.wait_for(position) if may_wait else self._poll(rows, position)
            except GiveWayError as error:
                key = keys.take([position])
                raise _BusyRowError(error.message, table, key, mode, was_polled=not may_wait) from error

    def _poll(self, rows: SortedRows, position: int) -> None:
        deadline = time.monotonic() + self.patience / 2  # the holder may well be waiting for this transaction
        while not rows.try_lock(position):
            if time.monotonic() > deadline:
                raise GiveWayError(lock_timeout_message(self._target.address))
            time.sleep(_POLL_INTERVAL)


@runtime_checkable
class LocksRows(Protocol):
    """A target with a lock for each row."""

    row_locks: RowLocks


def row_locks_of(target: Target | None) -> RowLocks | None:
    return target.row_locks if isinstance(target, LocksRows) else None


def distinct(rows: pa.Table) -> pa.Table:
    if rows.num_columns == 1:  # grouping would import Acero
        return pa.table([rows[0].unique()], rows.column_names)
    return rows.group_by(rows.column_names, use_threads=False).aggregate([])


def _is_integer_key(table: Table, among: pa.Table) -> bool:
    types = (table.column(name).type for name in table.lock_key)
    return set(among.column_names) == set(table.lock_key) and all(
        type.kind is Kind.INTEGER and not (type.unsigned and type.bits == 64) for type in types
    )
