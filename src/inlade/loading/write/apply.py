"""Applying pending changes in chunks. A chunk that the database refuses is halved until the row is found."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.cascades import Cascade, WatchedCascade
from inlade.changes.change_set import Recorder, Subject
from inlade.changes.pending import ACTION, Action, PendingChanges, WriteOrder, new
from inlade.errors import GuardError
from inlade.loading.transaction import Transaction
from inlade.loading.write.chunks import CIRCLE, by_action, chunks, halves, has_circles, one_ahead
from inlade.loading.write.pending_ids import PendingIds
from inlade.loading.write.writers import Batch, Writer, Written, repeated, write_or_halve, writer_for
from inlade.mapping.constants import time_text
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Kind
from inlade.model.values import MARKER
from inlade.targets.protocol import HANDLE, RowRefusedError

_CHUNK_ROWS = 50_000
# Several writers take smaller chunks, so that they end together.
_FEWEST_SHARED_ROWS = 10_000
_CHUNKS_FOR_EACH_WRITER = 20


@dataclass(frozen=True)
class Refusal:
    row: int
    reason: str
    column: str | None = None
    value: str | None = None
    collision: bool = False


@dataclass
class Applied:
    counts: Counter[Action] = field(default_factory=Counter)
    refusals: list[Refusal] = field(default_factory=list)
    # Not written, and to be compared again: the stored row had moved, or a row that they need is unwritten.
    unsettled: set[int] = field(default_factory=set)


def refuse_row(cascade: Cascade) -> None:
    raise RowRefusedError(cascade.reason)


@dataclass(frozen=True)
class Applying:
    """How to apply."""

    subject: Subject
    most_refusals: int
    order: WriteOrder | None = None
    promises: PendingIds | None = None
    writers: int = 1
    expects_races: bool = False  # a collision unsettles its whole chunk, which is cheaper than halving it
    on_rows: Callable[[int], None] | None = None
    bulk_fk_check: bool = False
    watches: Sequence[WatchedCascade] = ()
    on_cascade: Callable[[Cascade], None] = refuse_row  # for a watched one. Unless it raises, the write stays


def apply(workspace: Workspace, transaction: Transaction, changes: PendingChanges, how: Applying) -> Applied:
    counted = workspace.run(f"select {ACTION}, count(*) from {changes.name} group by all")
    counts = {Action(action): count for action, count in counted}
    if not counts:
        return Applied()
    if review := transaction.run.review:
        review.note(workspace, changes)
    if Action.INSERT in counts and not transaction.run.dry_run:
        _advance_sequences(workspace, transaction, changes)
    applier = _Applier(changes, how, transaction.run.dry_run)
    size = _chunk_rows(sum(counts.values()), how.writers)
    with closing(one_ahead(chunks(workspace, changes, counts, how.order, size))) as queue:
        if how.writers == 1:
            applier.work(transaction, queue)
        else:
            applier.work_together(
                [transaction, *(transaction.another_writer() for _ in range(1, how.writers))], queue
            )
    return applier.applied


def _chunk_rows(total: int, writers: int) -> int:
    if writers == 1:
        return _CHUNK_ROWS
    share = -(-total // writers)
    return min(share, _CHUNK_ROWS, max(_FEWEST_SHARED_ROWS, share // _CHUNKS_FOR_EACH_WRITER))


def _advance_sequences(workspace: Workspace, transaction: Transaction, changes: PendingChanges) -> None:
    """Before the write, so that nobody draws an id that the feed has."""
    for column in map(changes.table.column, changes.written):
        if column.generated_id and column.type.kind is Kind.INTEGER:
            value = new(changes.table, column.name)
            highest = workspace.value(f"select max(try_cast({value} as bigint)) from {changes.name}")
            if highest is not None:
                transaction.target.advance_sequence(changes.table, column, highest)


class _RowsMovedError(Exception):
    def __init__(self, answers: list[Written]) -> None:
        self.answers = answers


class _Applier:
    def __init__(self, changes: PendingChanges, how: Applying, dry_run: bool) -> None:
        self._changes = changes
        self._dry_run = dry_run
        self._how = how
        self._promises = how.promises or PendingIds(changes.table)
        touch = how.subject.touch_column
        self._stamps = {touch: time_text(changes.table.column(touch), how.subject.timezone)} if touch else {}
        self._unwritten: set[int] = set()
        self._refused_by_database = 0
        self._turn = threading.Lock()
        self._stopping = False
        self.applied = Applied()

    def work_together(self, transactions: list[Transaction], queue: Iterator[pa.Table]) -> None:
        targets = [transaction.target for transaction in transactions]
        with ThreadPoolExecutor(len(transactions)) as pool:
            jobs = [
                pool.submit(self.work, each, queue, place > 0 and each.target.savepoints_free_rows)
                for place, each in enumerate(transactions)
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

    def work(self, transaction: Transaction, queue: Iterator[pa.Table], lets_go: bool = False) -> None:
        """With `lets_go`, it keeps no lock on a row that has moved, as another connection will write that."""
        writer = writer_for(transaction, self._how.bulk_fk_check)
        with transaction.recording(
            replace(self._how.subject, written_columns=self._changes.written)
        ) as recorder:
            while not self._stopping:
                with self._turn:
                    chunk = next(queue, None)
                if chunk is None:
                    return
                if len(ready := self._ready(chunk, writer)):
                    self._write(ready, writer, recorder, lets_go)
                if self._how.on_rows:
                    self._how.on_rows(len(chunk))

    def _ready(self, chunk: pa.Table, writer: Writer) -> pa.Table:
        """The rows that have all they need, with real values for their stand-ins."""
        chunk = self._promises.with_numbers(chunk, writer)
        if has_circles(chunk):
            chunk = self._promises.with_ids_ahead(chunk, writer)
        chunk, lacking = self._promises.fulfilled(chunk)
        waiting = set(lacking)
        if self._unwritten and self._how.order:
            vital = self._how.order.vital
            waiting |= {r for r in chunk[ROW].to_pylist() if not self._unwritten.isdisjoint(vital.get(r, ()))}
        if not waiting:
            return chunk
        left_out = pc.is_in(chunk[ROW], pa.array(waiting, pa.int64()))
        if has_circles(chunk):
            left_out = pc.is_in(chunk[CIRCLE], chunk[CIRCLE].filter(left_out))
        for row in chunk[ROW].filter(left_out).to_pylist():
            column, stand_in = lacking.get(row, (None, ""))
            if stand_in in self._promises.broken:
                self._refuse(Refusal(row, self._promises.broken[stand_in], column))
            else:
                self._unsettle([row])
        return chunk.filter(pc.invert(left_out))

    def _write(
        self, chunk: pa.Table, writer: Writer, recorder: Recorder, lets_go: bool, is_again: bool = False
    ) -> None:
        def write(part: pa.Table) -> None:
            try:
                with writer.savepoint():
                    answers = [writer.write(self._batch(action, rows)) for action, rows in by_action(part)]
                    for cascade in filter(None, (written.cascade for written in answers)):
                        self._how.on_cascade(cascade)
                    if lets_go and sum(len(written.origins) for written in answers) < len(part):
                        raise _RowsMovedError(answers)
            except _RowsMovedError as moved:
                # Only once more, as rows of a busy table go on moving.
                steady = pa.repeat(False, len(part)) if is_again else _is_written(part, moved.answers)
                self._unsettle(part[ROW].filter(pc.invert(steady)).to_pylist())
                if len(rest := part.filter(steady)):
                    self._write(rest, writer, recorder, lets_go, is_again=True)
            except RowRefusedError as refusal:
                if not (refusal.collision and self._how.expects_races):
                    raise
                self._unsettle(part[ROW].to_pylist())
            else:
                self._record(part, answers, recorder)

        write_or_halve(chunk, write, halves, self._refuse_all)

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
            watches=self._how.watches,
        )

    def _record(self, chunk: pa.Table, answers: list[Written], recorder: Recorder) -> None:
        for written in answers:
            if written.cascade:
                recorder.subject = recorder.subject.cascading(True)
            if len(written.origins):
                identity, key = self._changes.identity, self._changes.key
                written.record(recorder, identity if set(identity) <= set(written.columns) else key, key)
            if written.action is Action.INSERT:
                self._promises.keep(written.origins[ROW], written.after)
            with self._turn:
                self.applied.counts[written.action] += len(written.origins)
        if sum(len(written.origins) for written in answers) < len(chunk):
            self._unsettle(chunk[ROW].filter(pc.invert(_is_written(chunk, answers))).to_pylist())

    def _refuse_all(self, chunk: pa.Table, error: RowRefusedError) -> None:
        table = self._changes.table
        column = error.column if error.column in self._changes.written else None
        for row in chunk.to_pylist():
            value = row.get(new(table, column)) if column else None
            shown = None if value is None or value.startswith(MARKER) else value
            self._refuse(Refusal(row[ROW], str(error), column, shown, error.collision))
        self._refused_by_database += 1
        if self._refused_by_database > self._how.most_refusals:
            raise GuardError(
                f"The database refused too many rows of {table.name}, so nothing was written. The last "
                f"time it said: {error}\nMend the feed, or raise `max_refusals` in a project file."
            )

    def _refuse(self, refusal: Refusal) -> None:
        self._unwritten.add(refusal.row)
        self.applied.refusals.append(refusal)

    def _unsettle(self, rows: list[int]) -> None:
        self._unwritten.update(rows)
        self.applied.unsettled.update(rows)


def _is_written(chunk: pa.Table, answers: list[Written]) -> pa.ChunkedArray:
    return pc.is_in(
        chunk[ROW], pa.chunked_array([written.origins[ROW].combine_chunks() for written in answers])
    )
