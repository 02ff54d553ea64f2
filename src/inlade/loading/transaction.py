"""One transaction on a target, with its ledger marker and the change sets of what it writes."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from filelock import BaseFileLock, FileLock

from inlade.changes.change_set import ChangeSet, ChangeSetWriter, Origin, Subject, confirm
from inlade.errors import StorageError, TargetError, TransientError
from inlade.loading.context import Database, RunContext
from inlade.loading.parts import Parts
from inlade.mapping.workspace import storage_errors
from inlade.model.retry import retry
from inlade.model.tables import Table, TableName
from inlade.targets.protocol import Locates, Location, Marker, Target

logger = logging.getLogger("inlade")

_RECONNECT_PAUSES = (0.2, 1, 2, 4, 8)


class StartOver(Exception):
    """Raised within `Transaction.savepoint`, to write the block again without some of its rows."""


class Transaction:
    """A transaction that begins when it is first used. In a dry run it only reads.

    With `parts`, it is a series of the database's transactions, each but the last ended by `commit_part`.
    """

    def __init__(self, run: RunContext, database: Database, name: str, parts: Parts | None = None) -> None:
        self.run = run
        self.database = database
        self._name = name
        marked_as = f"{name} #{run.attempt}" if run.attempt else name
        self._marker = Marker(run.uuid, marked_as, run.serial(f"transaction of {name}"))
        self._ledger: TableName | None = None
        self._target: Target | None = None
        self._location: Location | None = None
        self._schemas: dict[str, str] = {}
        self._file_lock: BaseFileLock | None = None
        self._change_sets: list[ChangeSet] = []
        self.writers: list[Transaction] = []
        self._dry_run_writes_before = len(database.rehearsed)
        self._may_have_committed = False
        self._locks: set[tuple[TableName, bool]] = set()
        self.on_commit: list[Callable[[], None]] = []  # each may raise StorageError
        self.has_altered = False
        self.has_written = False
        self.parts = parts
        self.part = 0  # how many parts it has committed
        self.earlier = tuple(parts.committed) if parts else ()  # what other attempts have committed
        self.is_rehearsal = False
        self._committed = 0  # how many of its change sets those parts have
        self._savepoints = 0
        self._is_kept_whole = False
        self._layouts: dict[TableName, tuple[Table, object]] = {}
        self._folder = run.folder / f"{run.serial('change set'):06}-{parts.name}" if parts else run.folder

    @property
    def target(self) -> Target:
        if self._target is None:
            self._ledger = None if self.run.dry_run else self.database.ledger()
            self._target = self.database.target
            if self.run.attempt and not self.run.dry_run and not self._target.concurrent_writers:
                self._wait_for_other_jobs(self._target.address)
            self._target.begin(writing=not self.run.dry_run)
            if not self.run.dry_run:
                self._target.take_turns(in_parts=self.parts is not None)
        return self._target

    @cached_property
    def time(self) -> datetime:
        """The time of its loads, for `history`. It is first read under their locks, so it never goes back."""
        return datetime.now(UTC)

    def lock(self, table: Table, block_writers: bool = False) -> None:
        """Lock the table against migrations. Raise `TransientError` if it is no longer as described."""
        if not self.run.dry_run and self._locks.isdisjoint({(table.name, block_writers), (table.name, True)}):
            self.target.lock(table, block_writers)
            self.database.catalog.confirm(table)
            self._locks.add((table.name, block_writers))
            if self.parts and table.name not in self._layouts:
                self._layouts[table.name] = table, self.target.layout_of(table)

    def altering(self) -> Target:
        """Return the target, to create or widen a table. A dry run does that too, and rolls it back."""
        if self.run.dry_run and not self.has_altered:
            self.target.rollback()
            self.target.begin(writing=True)
        self.has_altered = True
        return self.target

    def another_writer(self) -> "Transaction":
        """Open a transaction on another connection, which commits or rolls back just before this one."""
        writer = Transaction(self.run, Database(self.database.connection), self._name)
        self.writers.append(writer)
        return writer

    def drop_writers(self) -> None:
        """Roll the other writers back."""
        while self.writers:
            (writer := self.writers.pop()).close()
            writer.database.close()

    @property
    def change_sets(self) -> list[ChangeSet]:
        of_writers = (change_set for writer in self.writers for change_set in writer.change_sets)
        return sorted([*self._change_sets, *of_writers], key=lambda change_set: change_set.folder)

    @property
    def origins(self) -> list[Origin]:
        """The origins of this transaction and of its other writers, for those that have written."""
        return [transaction.marked() for transaction in (*self.writers, self) if transaction.has_written]

    def marked(self, table: TableName | None = None) -> Origin:
        """Call this before each write. The first call puts the transaction's marker in the ledger."""
        target = self.target
        if self._ledger and not self.has_written:
            target.mark(self._ledger, self._marker)
        if isinstance(target, Locates) and not self.run.dry_run:
            self._location = self._location or target.locate()
            for name in (table, None if self.has_written else self._ledger):
                is_unknown = name and not name.schema and name.name not in self._schemas
                if name and is_unknown and (schema := target.schema_of(name)):
                    self._schemas[name.name] = schema
        self.has_written = True
        return Origin(
            self._marker,
            target.address,
            self.database.connection.name,
            self._ledger,
            self.run.dry_run,
            self._location,
            tuple(self._schemas.items()),
        )

    @contextmanager
    def recording(self, subject: Subject) -> Iterator[ChangeSetWriter]:
        """Yield a recorder for what the block writes. The change set is on disk when the block ends."""
        origin = self.marked(subject.table)
        name = f"{self.run.serial('change set'):0{9 if self.parts else 6}}"
        recorder = ChangeSetWriter(self._folder / name, origin, subject)
        try:
            yield recorder
            change_set = recorder.finish(depth=2 if not self.parts else 1 if self._committed else 3)
        except BaseException:
            recorder.discard()
            raise
        self._change_sets.append(change_set)
        if self.run.dry_run:
            self.database.rehearsed += change_set.as_dry_run_writes()

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, take back its writes, with their change sets, marker and locks."""
        change_sets, dry_run_writes = len(self._change_sets), len(self.database.rehearsed)
        has_written, locks = self.has_written, set(self._locks)
        self._savepoints += 1
        try:
            with (
                nullcontext() if self.run.dry_run else self.target.savepoint(),
                self.run.review.savepoint() if self.run.review else nullcontext(),
            ):
                yield
        except Exception:
            self._discard(change_sets, dry_run_writes)
            self.has_written, self._locks = has_written, locks
            raise
        finally:
            self._savepoints -= 1

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Make the block a dry run, within the locks that are held, and forget it afterwards."""
        before = self.run, self._ledger, self._folder, self.has_written
        known = len(self._change_sets), len(self.database.rehearsed)
        self._folder = self.run.scratch / "rehearsal"  # where no undo finds it, even after a kill
        self.run, self._ledger, self.is_rehearsal = replace(self.run, dry_run=True), None, True
        try:
            yield
        finally:
            self._discard(*known)
            (self.run, self._ledger, self._folder, self.has_written), self.is_rehearsal = before, False

    @property
    def can_commit_part(self) -> bool:
        return self.parts is not None and not (self._savepoints or self._is_kept_whole or self.run.dry_run)

    def keep_whole(self) -> None:
        """Commit no further part."""
        self._is_kept_whole = True

    @property
    def uncommitted_rows(self) -> int:
        return sum(part.rows for written in self._change_sets[self._committed :] for part in written.parts)

    @property
    def room(self) -> int:
        """How many more rows the part in hand may change."""
        assert self.parts is not None
        return self.parts.rows - self.uncommitted_rows

    def commit_part(self) -> None:
        """Commit the rows so far, if there are any, and go on. Other imports stay off the tables."""
        assert self.parts is not None
        if not (self.can_commit_part and self.uncommitted_rows):
            return
        target = self.target
        self.parts.before_commit(self.marked())
        with self.parts.uninterrupted():
            self._commit(is_last=False)
            self._may_have_committed, self.has_written, self.part = False, False, self.part + 1
        if target is not self.database.target:  # the ledger was asked on a new connection
            raise TransientError(f"The connection to {target.address} was lost after a COMMIT.")
        time.sleep(self.parts.pause)
        serial = self.run.serial(f"transaction of {self._name}")
        self._marker = replace(self._marker, part=serial)
        target.begin_part()
        for table, layout in self._layouts.values():
            target.lock(table, (table.name, True) in self._locks)
            if target.layout_of(table) != layout:
                self.database.catalog.confirm(table)
                raise TransientError(f"The table {table.name} was rebuilt while the import ran. Load again.")
        self.marked()

    def commit(self) -> None:
        self.run.run_files.push(self.run.folder)
        for committed, transaction in enumerate([*self.writers, self]):
            try:
                transaction._commit()
            except TargetError as error:
                if not committed:
                    raise
                raise TargetError(
                    str(error)
                    + f"\n{committed} of {len(self.writers) + 1} writers had committed their part. "
                    f"Load again to finish, or take that back with `inlade undo {self.run.number}`."
                ) from error

    def close(self) -> None:
        """Roll back whatever has not committed."""
        self.database.unsaved.clear()
        for writer in self.writers:
            writer.close()
            writer.database.close()
        if self._target is not None:
            self._target.rollback()
        if self._file_lock is not None:
            self._file_lock.release()
        if self.run.dry_run and self.has_altered:
            self.database.catalog.forget()
            del self.database.rehearsed[self._dry_run_writes_before :]
        if not self._may_have_committed:
            self._discard(self._committed, self._dry_run_writes_before)

    def _discard(self, change_sets: int, dry_run_writes: int) -> None:
        """Forget what has been rolled back. The arguments say how many earlier entries stay."""
        del self.database.rehearsed[dry_run_writes:]
        while len(self._change_sets) > change_sets:
            shutil.rmtree(self._change_sets.pop().folder, ignore_errors=True)

    def _wait_for_other_jobs(self, address: str) -> None:
        """Queue for a database that takes one writer at a time.

        This has no time-out: the lock time-out is meant for the application's writes, and a job has its own.
        """
        name = hashlib.sha256(os.fsencode(address)).hexdigest()[:32]
        with storage_errors():
            self._file_lock = FileLock(self.run.home / "locks" / name, thread_local=False)
            self._file_lock.acquire(poll_interval=0.01)

    def _commit(self, is_last: bool = True) -> None:
        self._may_have_committed = True
        if self._target is None or (self.run.dry_run and self.has_altered):
            return
        try:
            (self._target.commit if is_last else self._target.commit_part)()
        except TransientError as error:
            if self.has_written and not self.run.dry_run and not self._did_commit(error):
                self._may_have_committed = False
                raise
        except TargetError:
            self._may_have_committed = False
            raise
        written, self._committed = self._change_sets[self._committed :], len(self._change_sets)
        confirm(written)
        if self.parts:
            self.parts.committed += written
        while self.on_commit:
            try:
                self.on_commit.pop(0)()
            except StorageError as error:
                logger.warning("%s The rows were written, and the next run will apply them again.", error)

    def _did_commit(self, cause: TransientError) -> bool:
        """The answer to COMMIT was lost, so ask the ledger."""
        assert self._target is not None
        if not self._target.is_lost:
            return False

        def ask_ledger() -> bool:
            self.database.close()
            return has_committed(self.database.target, self._ledger, self._marker)

        if self._ledger:
            with suppress(TransientError):
                return retry(ask_ledger, TransientError, _RECONNECT_PAUSES)
        raise TargetError(
            str(cause) + "\nThat was during COMMIT, and it is unknown whether the rows were written. Loading "
            "again is safe for a keyed load; before you repeat an append, look at the table."
        ) from cause


def has_committed(target: Target, ledger: TableName | None, marker: Marker) -> bool:
    """Ask the ledger whether a transaction has committed. Call this outside a transaction.

    Trying to write the same marker first waits for a transaction that is still ending.
    """
    assert ledger is not None
    target.begin(writing=True)
    try:
        target.mark(ledger, marker)
    except TransientError:
        raise
    except TargetError:
        pass
    finally:
        target.rollback()
    return target.is_marked(ledger, marker)
