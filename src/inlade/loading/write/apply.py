"""Applies pending changes in chunks, over one or more connections, and collects the refused rows."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import Cascade, WatchedCascade
from inlade.changes.change_set import ChangeSetWriter, Subject
from inlade.changes.pending import ACTION, CYCLE, Action, PendingChanges, WriteOrder, new
from inlade.errors import GuardError, TargetError, TransientError
from inlade.loading.transaction import Transaction
from inlade.loading.write.chunks import (
    by_action,
    chunks,
    halves,
    has_cycles,
    is_chain,
    one_ahead,
    single_waves,
)
from inlade.loading.write.in_parts import PartChecks, pieces, without
from inlade.loading.write.key_order import key_order
from inlade.loading.write.locking import noting_needs
from inlade.loading.write.pending_ids import PendingIds
from inlade.loading.write.refused_rows import write_or_halve
from inlade.loading.write.send_batch import Batch, Values, Writer, Written, repeated, writer_for
from inlade.mapping.constants import now_text
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen
from inlade.model.tables import Kind, TableName
from inlade.model.values import MARKER
from inlade.targets.protocol import HANDLE, RowRefusedError

_CHUNK_ROWS = 50_000
# Several writers take smaller chunks, so that they end together.
_FEWEST_SHARED_ROWS = 10_000
_CHUNKS_FOR_EACH_WRITER = 20


@frozen
class Refusal:
    """A row that could not be written."""

    row: int
    reason: str
    column: str | None = None
    value: str | None = None
    collision: bool = False  # a unique key was violated


@dataclass
class Applied:
    counts: Counter[Action] = field(default_factory=Counter)
    refusals: list[Refusal] = field(default_factory=list)
    # The rows to compare again, as another session changed the stored row, or a row they need is unwritten.
    unsettled: set[int] = field(default_factory=set)


def _refuse_row(cascade: Cascade) -> None:
    raise RowRefusedError(cascade.reason)


@frozen
class ApplyOptions:
    subject: Subject
    most_refusals: int
    order: WriteOrder | None = None
    pending_ids: PendingIds | None = None
    writers: int = 1
    expects_races: bool = False  # a chunk with a collision is compared again, which beats halving it
    on_rows: Callable[[int], None] | None = None
    on_written: Callable[[pa.ChunkedArray, Values], None] | None = None  # gets ROW, and the values as stored
    bulk_fk_check: bool | None = False  # None: where it is allowed and pays
    watches: Sequence[WatchedCascade] = ()
    # Called when a write sets off a watched cascade. The write stays unless this raises.
    on_cascade: Callable[[Cascade], None] = _refuse_row
    # For the check of an upload: the table and column that look-ups and a child's link refer to, by column.
    references: Mapping[str, tuple[TableName, str]] = field(default_factory=dict)
    creates_parents: bool = False
    part_checks: PartChecks = field(default_factory=PartChecks)


def apply(
    workspace: Workspace, transaction: Transaction, changes: PendingChanges, options: ApplyOptions
) -> Applied:
    counted = workspace.run(f"select {ACTION}, count(*) from {changes.name} group by all")
    counts = {Action(action): count for action, count in counted}
    if not counts:
        return Applied()
    on_inserted = None
    if review := transaction.run.review:
        level = options.subject.name
        on_inserted = review.note(workspace, changes, level, options.references, options.creates_parents)
    if Action.INSERT in counts and not transaction.run.dry_run:
        _advance_sequences(workspace, transaction, changes)
    applier = _Applier(changes, options, transaction.run.dry_run, on_inserted)
    size = _chunk_rows(sum(counts.values()), options.writers)
    # A dry run locks nothing, and shows its changes in the feed's order.
    by_key = ROW if transaction.run.dry_run else key_order(workspace, transaction.target, changes)
    with (
        noting_needs(workspace, transaction, changes),
        closing(one_ahead(chunks(workspace, changes, counts, options.order, size, by_key))) as queue,
    ):
        if transaction.can_commit_part:
            applier.work_in_parts(transaction, queue)
        elif options.writers == 1:
            applier.work(transaction, queue)
        else:
            applier.work_together(
                [transaction, *(transaction.another_writer() for _ in range(1, options.writers))], queue
            )
    if review and (applier.applied.refusals or applier.applied.unsettled):
        review.note_refusal(applier.applied.refusals[0].reason if applier.applied.refusals else None)
    return applier.applied


def _chunk_rows(total: int, writers: int) -> int:
    if writers == 1:
        return _CHUNK_ROWS
    share = -(-total // writers)
    return min(share, _CHUNK_ROWS, max(_FEWEST_SHARED_ROWS, share // _CHUNKS_FOR_EACH_WRITER))


def _advance_sequences(workspace: Workspace, transaction: Transaction, changes: PendingChanges) -> None:
    """Move sequences past the feed's ids before the write, so that nobody draws one of those."""
    for column in map(changes.table.column, changes.written):
        if column.generated_id and column.type.kind is Kind.INTEGER:
            value = new(changes.table, column.name)
            highest = workspace.value(f"select max(try_cast({value} as bigint)) from {changes.name}")
            if highest is not None:
                transaction.target.advance_sequence(changes.table, column, highest)


class _RowsMovedError(Exception):
    def __init__(self, results: list[Written]) -> None:
        self.results = results


class _CyclesMovedError(Exception):
    def __init__(self, cycles: pa.ChunkedArray) -> None:
        self.cycles = cycles


class _Applier:
    def __init__(
        self,
        changes: PendingChanges,
        options: ApplyOptions,
        dry_run: bool,
        on_inserted: Callable[[Values], None] | None,
    ) -> None:
        self._on_inserted = on_inserted
        self._changes = changes
        self._dry_run = dry_run
        self._options = options
        self._pending_ids = options.pending_ids or PendingIds(changes.table)
        touch = options.subject.touch_column
        self._stamps = (
            {touch: now_text(changes.table.column(touch), options.subject.timezone)} if touch else {}
        )
        self._unwritten: set[int] = set()
        self._refused_by_database = 0
        self._mutex = threading.Lock()
        self._stopping = False
        self.applied = Applied()

    def work_together(self, transactions: list[Transaction], queue: Iterator[pa.Table]) -> None:
        targets = [transaction.target for transaction in transactions]
        with ThreadPoolExecutor(len(transactions)) as pool:
            jobs = [
                pool.submit(
                    self.work, transaction, queue, place > 0 and transaction.target.savepoints_free_rows
                )
                for place, transaction in enumerate(transactions)
            ]
            try:
                ended = wait(jobs, return_when=FIRST_EXCEPTION).done
            finally:
                self._stopping = True
                while wait(jobs, timeout=0.05).not_done:
                    for target in targets:
                        target.interrupt()
            for job in ended:
                job.result()

    def work_in_parts(self, transaction: Transaction, queue: Iterator[pa.Table]) -> None:
        checks = self._options.part_checks
        subject = replace(self._options.subject, series=transaction.run.serial("series"))
        self._options = replace(self._options, subject=subject)

        def guard() -> None:  # a row that has collided gets another try
            checks.guard(sum(not refusal.collision for refusal in self.applied.refusals))

        for piece in pieces(queue, transaction, guard):
            sound, stale = without(piece, checks.find_stale(piece))
            self._unsettle(stale)
            if len(sound):
                self.work(transaction, iter([sound]))

    def work(
        self, transaction: Transaction, queue: Iterator[pa.Table], frees_moved_rows: bool = False
    ) -> None:
        """With `frees_moved_rows`, keep no lock on a row that has changed, as another writer retries it."""
        writer = writer_for(transaction, self._options.bulk_fk_check)
        subject = replace(self._options.subject, written_columns=self._changes.written)
        with transaction.recording(subject) as recorder:
            while not self._stopping:
                with self._mutex:
                    chunk = next(queue, None)
                if chunk is None:
                    return
                for part in self._write_chain(chunk, writer, recorder) if is_chain(chunk) else [chunk]:
                    if len(ready := self._ready(part, writer)):
                        self._write(ready, writer, recorder, frees_moved_rows)
                if self._options.on_rows:
                    self._options.on_rows(len(chunk))

    def _write_chain(self, chain: pa.Table, writer: Writer, recorder: ChangeSetWriter) -> Iterable[pa.Table]:
        """Write all the rows at once, or else none. Return the waves that are left."""
        ids = replace(self._pending_ids, known=dict(self._pending_ids.known))
        try:
            with writer.savepoint():
                rows, lacking = ids.resolved(ids.with_ids_ahead(ids.with_numbers(chain, writer), writer))
                if lacking or self._blocked(rows):
                    return single_waves(chain)
                [written] = self._send(rows, writer)
                if written.cascade or len(written.origins) < len(rows):
                    raise _RowsMovedError([written])
        except TransientError:
            raise
        except (TargetError, _RowsMovedError):  # such as a bad row, or no right to draw ids ahead
            return single_waves(chain)
        self._record(rows, [written], recorder)
        return ()

    def _blocked(self, chunk: pa.Table) -> set[int]:
        """Return the rows that need an unwritten one."""
        if not (self._unwritten and self._options.order):
            return set()
        vital = self._options.order.vital
        return {row for row in chunk[ROW].to_pylist() if not self._unwritten.isdisjoint(vital.get(row, ()))}

    def _ready(self, chunk: pa.Table, writer: Writer) -> pa.Table:
        """Return the rows that have all they need, with real values for their stand-ins."""
        chunk = self._pending_ids.with_numbers(chunk, writer)
        if has_cycles(chunk):
            chunk = self._pending_ids.with_ids_ahead(chunk, writer)
        chunk, lacking = self._pending_ids.resolved(chunk)
        blocked = {*lacking, *self._blocked(chunk)}
        if not blocked:
            return chunk
        left_out = pc.is_in(chunk[ROW], pa.array(blocked, pa.int64()))
        if has_cycles(chunk):
            left_out = pc.is_in(chunk[CYCLE], chunk[CYCLE].filter(left_out))
        for row in chunk[ROW].filter(left_out).to_pylist():
            column, stand_in = lacking.get(row, (None, ""))
            if stand_in in self._pending_ids.failed:
                self._refuse(Refusal(row, self._pending_ids.failed[stand_in], column))
            else:
                self._unsettle([row])
        return chunk.filter(pc.invert(left_out))

    def _write(
        self,
        chunk: pa.Table,
        writer: Writer,
        recorder: ChangeSetWriter,
        frees_moved_rows: bool,
        is_again: bool = False,
    ) -> None:
        def write(part: pa.Table) -> None:
            try:
                with writer.savepoint():
                    results = list(self._send(part, writer))
                    for cascade in filter(None, (written.cascade for written in results)):
                        self._options.on_cascade(cascade)
                    if frees_moved_rows and sum(len(written.origins) for written in results) < len(part):
                        raise _RowsMovedError(results)
            except _RowsMovedError as moved:
                # Only once more, as rows of a busy table go on moving.
                steady = pa.repeat(False, len(part)) if is_again else _is_written(part, moved.results)
                self._unsettle(part[ROW].filter(pc.invert(steady)).to_pylist())
                if len(rest := part.filter(steady)):
                    self._write(rest, writer, recorder, frees_moved_rows, is_again=True)
            except _CyclesMovedError as moved:
                is_moved = pc.is_in(part[CYCLE], moved.cycles)
                self._unsettle(part[ROW].filter(is_moved).to_pylist())
                if len(rest := part.filter(pc.invert(is_moved))):
                    self._write(rest, writer, recorder, frees_moved_rows)
            except RowRefusedError as refusal:
                if not (refusal.collision and self._options.expects_races):
                    raise
                self._unsettle(part[ROW].to_pylist())
            else:
                self._record(part, results, recorder)

        write_or_halve(chunk, write, halves, self._refuse_all)

    def _send(self, chunk: pa.Table, writer: Writer) -> Iterator[Written]:
        in_cycles = self._changes.in_cycles
        for action, rows in by_action(chunk, updates_first=in_cycles):
            written = writer.write(self._batch(action, rows))
            if in_cycles and len(written.origins) < len(rows):  # a row that is still open gets no successor
                raise _CyclesMovedError(rows[CYCLE].filter(pc.invert(_is_written(rows, [written]))))
            yield written

    def _batch(self, action: Action, chunk: pa.Table) -> Batch:
        changes, table = self._changes, self._changes.table
        present, origins = set(chunk.column_names), chunk.select([ROW, LINE])
        names = {column.name: new(table, column.name) for column in table.stored_columns}
        values = {name: chunk[source] for name, source in names.items() if source in present}
        # A dry run does not show the touch column as a change of each updated row.
        if action is Action.INSERT or not self._dry_run:
            values |= {name: repeated(text, len(chunk)) for name, text in self._stamps.items()}
        if action is Action.INSERT:
            return Batch(table=table, action=action, origins=origins, new=values)
        stored = {
            name: chunk[old(table, name)] for name in changes.fetched if not table.column(name).computed
        }
        read_back = [name for name in changes.identity if name not in stored]
        read_back += [name for name in stored if table.has_triggers or table.column(name).follows_updates]
        return Batch(
            table=table,
            action=action,
            origins=origins,
            handles=chunk[HANDLE].combine_chunks(),
            old=stored,
            new=values,
            read_back=read_back,
            watches=self._options.watches,
            of_pass=None if CYCLE in present else (self, action),  # waves and cycles have their own order
        )

    def _record(self, chunk: pa.Table, results: list[Written], recorder: ChangeSetWriter) -> None:
        for written in results:
            if written.cascade:
                recorder.subject = recorder.subject.cascading(True)
            if len(written.origins):
                identity, key = self._changes.identity, self._changes.key
                written.record(recorder, identity if set(identity) <= set(written.columns) else key, key)
            if written.action is Action.INSERT:
                self._pending_ids.collect(written.origins[ROW], written.after)
                if self._on_inserted:
                    with self._mutex:
                        self._on_inserted(written.after)
            if self._options.on_written:
                self._options.on_written(written.origins[ROW], written.after)
            with self._mutex:
                self.applied.counts[written.action] += len(written.origins)
        if sum(len(written.origins) for written in results) < len(chunk):
            self._unsettle(chunk[ROW].filter(pc.invert(_is_written(chunk, results))).to_pylist())

    def _refuse_all(self, chunk: pa.Table, error: RowRefusedError) -> None:
        table = self._changes.table
        column = error.column if error.column in self._changes.written else None
        for row in chunk.to_pylist():
            value = row.get(new(table, column)) if column else None
            shown = None if value is None or value.startswith(MARKER) else value
            self._refuse(Refusal(row[ROW], str(error), column, shown, error.collision))
        self._refused_by_database += 1
        if self._refused_by_database > self._options.most_refusals:
            raise GuardError(
                f"The database refused too many rows of {table.name}, so nothing was written. The last "
                f"time it said: {error}\nMend the feed, or raise `max_refusals` in a project file."
            )

    def _refuse(self, refusal: Refusal) -> None:
        if refusal.row not in self._unwritten:  # under `history`, a row has two changes
            self._unwritten.add(refusal.row)
            self.applied.refusals.append(refusal)

    def _unsettle(self, rows: list[int]) -> None:
        self._unwritten.update(rows)
        self.applied.unsettled.update(rows)


def _is_written(chunk: pa.Table, results: list[Written]) -> pa.ChunkedArray:
    return pc.is_in(
        chunk[ROW], pa.chunked_array([written.origins[ROW].combine_chunks() for written in results])
    )
