"""Maps a large feed while it is being read.

Dates, decimal marks and currencies are settled from whole columns. So this goes by what the first rows
show, and its work is kept only if the whole feed shows the same.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from queue import Queue

import pyarrow as pa

from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED, create_mapped, in_threads, store_mapped
from inlade.mapping.mapper import CastPlan, Mapper, Rows
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW, Layout
from inlade.model.frozen import frozen

_WAITING_BATCHES = 2
_SMALLEST_BATCH_BYTES = 2**20
_REJECTS = "early_rejects"


@frozen
class _FirstRows:
    layout: Layout
    batch: pa.RecordBatch

    @property
    def rows(self) -> int:
        return int(self.batch.num_rows)

    @property
    def schema(self) -> pa.Schema:
        return self.batch.schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        yield self.batch


@frozen
class _Guess:
    """What the rows were mapped by, and how many of them were skipped."""

    casting: CastPlan
    schema: pa.Schema
    skipped: int


class EarlyMapper:
    """Fills MAPPED in a thread of its own. Close it before the workspace."""

    def __init__(self, workspace: Workspace, binding: Binding) -> None:
        self._workspace = workspace
        self._binding = binding
        self._rows = 0
        self._waiting: Queue[pa.RecordBatch | None] = Queue(_WAITING_BATCHES)
        self._thread = ThreadPoolExecutor(1)
        self._work: Future[_Guess | None] | None = None
        self._is_closed = False

    def take_as_read(self, _: Layout, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        self._work = self._work or self._thread.submit(self._map_all)
        self._waiting.put(batch.append_column(ROW, pa.arange(self._rows, self._rows + batch.num_rows)))
        self._rows += batch.num_rows

    def confirm(self, mapper: Mapper, rows: Rows, rejects: Rejects) -> int | None:
        """Keep the work if this settled mapper would have done the same, and return the rows skipped.

        Otherwise drop it, and return None.
        """
        self.close()
        if self._work is None:
            return None
        # The usual path meets the same error, if the whole feed warrants it, and reports it properly.
        guess = None if self._work.exception() else self._work.result()
        if not (guess and self._rows == rows.rows and _holds(guess, mapper, rows)):
            self._workspace.drop(MAPPED, _REJECTS)
            return None
        self._workspace.run(f"insert into {rejects.name} from {_REJECTS}; drop table {_REJECTS}")
        return guess.skipped

    def close(self) -> None:
        """Wait until the batches that were taken have been mapped."""
        if self._work and not self._is_closed:
            self._waiting.put(None)
            self._is_closed = True
        self._thread.shutdown()

    def _map_all(self) -> _Guess | None:
        taken = self._taken()
        try:
            batches = _joined(taken)
            if (first := next(batches, None)) is None:
                return None
            workspace, binding = self._workspace, self._binding
            mapper = Mapper(binding.definition, CastPlan.of(binding), first.schema)
            mapper.settle(_FirstRows(binding.layout, first))
            create_mapped(workspace, binding.inputs)
            mapped = in_threads(mapper, chain([first], batches))
            skipped = store_mapped(workspace, Rejects(workspace, _REJECTS), mapped, lambda _: None)
            return _Guess(mapper.casting, first.schema, skipped)
        finally:
            for _ in taken:  # after an error, so that the reader is not held up
                pass

    def _taken(self) -> Iterator[pa.RecordBatch]:
        while (batch := self._waiting.get()) is not None:
            yield batch


def _holds(guess: _Guess, mapper: Mapper, rows: Rows) -> bool:
    """Staging may also have changed a column's type, and a hook or a migration the binding."""
    return (
        guess.casting == mapper.casting
        and guess.casting.layout == rows.layout
        and all(
            name in guess.schema.names and guess.schema.field(name).equals(rows.schema.field(name))
            for name in mapper.columns
        )
    )


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, as many small files give."""
    small: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        small.append(batch)
        if (size := size + batch.nbytes) >= _SMALLEST_BATCH_BYTES:
            yield pa.concat_batches(small) if len(small) > 1 else batch
            small, size = [], 0
    if small:
        yield pa.concat_batches(small)
