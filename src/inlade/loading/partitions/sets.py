"""Divides an import's rows into sets, hands them out, and gathers the results."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.lake.manifests import checksum_of
from inlade.lake.staged import StagedVersion
from inlade.loading import hooks
from inlade.loading.context import RunContext
from inlade.loading.partitions.tasks import (
    MAPPED_ROWS,
    REJECTS,
    SetOutput,
    SetPool,
    SetPools,
    SetTask,
    ThreadPool,
)
from inlade.loading.transforms.row_hooks import BatchFile, TransformedRows, read_batches
from inlade.mapping.casts import as_text
from inlade.mapping.expressions import Expression, referenced_columns
from inlade.mapping.headers import find_header
from inlade.mapping.mapper import CastPlan, MappedBatch, Mapper, clean_cells
from inlade.mapping.names import matches
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import FAULT, LINE, ROW, Layout
from inlade.model.results import SetResult, Status
from inlade.model.serialization import to_plain

MOST_SETS = 10_000
_ROUND_ROBIN_KEYS = 10_000  # so that a few keys spread evenly; the rest are hashed, and cost no memory

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2  # seconds between looks at the sets


class Partitioner:
    """Assigns rows to sets, which are numbered from 0. Batches must come in the feed's order."""

    def __init__(self, definition: ImportDefinition, layout: Layout, count: int) -> None:
        assert definition.partitions is not None
        self._rule = definition.partitions
        self._definition = definition
        self.layout = layout
        self._count = count
        self._headers = [self._header(name) for name in self._rule.key]
        if self._rule.sql:
            referenced_columns(self._rule.sql, layout.columns)  # refuses a wrong one before any row is read
        self._sets: dict[str | None, int] = {}

    def split(self, batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
        if not len(batch):
            return
        numbers = self._numbers(batch)
        if pc.max(numbers).as_py() >= MOST_SETS:
            raise UsageError(f"The feed makes more than {MOST_SETS:,} import sets. Raise `size`.")
        order = pc.sort_indices(numbers)  # stable, so each set keeps the feed's order
        rows, runs = batch.take(order), pc.run_end_encode(numbers.take(order))
        ends = runs.run_ends.to_pylist()
        for number, start, end in zip(runs.values.to_pylist(), [0, *ends], ends, strict=False):
            yield number, rows.slice(start, end - start)

    def _numbers(self, batch: pa.RecordBatch) -> pa.Array:
        if self._rule.size:
            return pc.divide(batch[ROW], self._rule.size)
        if (keys := self._keys(batch)) is None:
            return pc.subtract(batch[ROW], pc.multiply(pc.divide(batch[ROW], self._count), self._count))
        encoded = pc.dictionary_encode(keys, null_encoding="encode")
        return pa.array(map(self._set_of, encoded.dictionary.to_pylist()), pa.int64()).take(encoded.indices)

    def _set_of(self, key: str | None) -> int:
        if key not in self._sets and len(self._sets) >= _ROUND_ROBIN_KEYS:
            return zlib.crc32((key or "").encode()) % self._count
        return self._sets.setdefault(key, len(self._sets) % self._count)

    def _keys(self, batch: pa.RecordBatch) -> pa.Array | None:
        rule = self._rule
        if rule.key:
            texts = [as_text(column).fill_null("") for column in self._cells(batch, self._headers).values()]
            joined = pc.binary_join_element_wise(*texts, "\0")
            return pc.utf8_lower(joined) if self._definition.key_ignores_case else joined
        if not (rule.sql or rule.function):
            return None
        cells = self._cells(batch, self.layout.columns)
        if rule.sql:
            expression = Expression.compile(rule.sql, pa.record_batch(cells).schema)
            return as_text(expression.evaluate(cells, len(batch))[0])
        assert rule.function is not None
        function, keys = hooks.resolved(rule.function), []
        for row, line, fault in zip(pa.table(cells).to_pylist(), batch[LINE], batch[FAULT], strict=True):
            try:
                keys.append(None if fault.is_valid else ascii(function(row)))
            except (Exception, SystemExit) as error:
                raise hooks.failure(rule.function, error, f"line {line}") from error
        return pa.array(keys, pa.string())

    def _cells(self, batch: pa.RecordBatch, names: Sequence[str]) -> dict[str, pa.Array]:
        return {name: clean_cells(batch[name], self.layout, self._definition.read)[0] for name in names}

    def _header(self, name: str) -> str:
        """Find a key's header. The key may also name the table column that the header is mapped to."""
        rule = self._definition.columns.get(name)
        if rule and not matches(name, self.layout.columns):
            rules = [rule, *(by for _, by in (rule.lookup.by if rule.lookup else ()))]
            name = next((part.source for part in rules if part.source), name)
        return find_header(name, self.layout)


class ImportSets:
    """Runs one step on the import sets: the hooks or, if there are none, the casts. Use it only once."""

    def __init__(
        self,
        run: RunContext,
        definition: ImportDefinition,
        table: str,
        connection: str | None,
        on_change: Callable[[tuple[SetResult, ...]], None],
        pools: SetPools | None,
    ) -> None:
        assert definition.partitions is not None
        self._name = definition.link.root if definition.link else definition.name
        self._pool: SetPool = pools(self._name) if pools else ThreadPool(run, definition)
        self._run = run
        self._definition = definition
        self._rule = definition.partitions
        self._table = table
        self._connection = connection
        self._on_change = on_change
        self._partitioner: Partitioner | None = None
        self._casting: CastPlan | None = None
        self._files: dict[int, BatchFile] = {}
        self._row_count = 0
        self._reported: tuple[SetResult, ...] = ()

    def take_as_read(self, layout: Layout, batch: pa.RecordBatch) -> None:
        """Take a batch while the feed is still being read, so that hooks can start on the first sets."""
        if self._partitioner is None:
            self._begin(layout)
        self._take(batch.append_column(ROW, pa.arange(self._row_count, self._row_count + len(batch))))
        self._outputs()

    def transformed(self, sent: StagedVersion) -> TransformedRows:
        if self._partitioner is None:
            self._begin(sent.layout)
            for batch in sent.batches():
                self._take(batch)
        done = self._finish("transforming")
        return TransformedRows(sent, [(folder, output.pieces) for folder, output in done if output.pieces])

    def mapped(self, mapper: Mapper, sent: StagedVersion) -> Iterator[MappedBatch]:
        self._begin(sent.layout, mapper.casting)
        for batch in sent.batches():
            self._take(batch, [*mapper.columns, ROW])
        for folder, output in self._finish("mapping"):
            rejects = read_batches(folder / REJECTS) if (folder / REJECTS).exists() else ()
            yield from (MappedBatch(None, [pa.table(batch)], 0) for batch in rejects)
            yield from (MappedBatch(pa.table(batch), [], 0) for batch in read_batches(folder / MAPPED_ROWS))
            yield MappedBatch(None, [], output.skipped)

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        self._pool.close()
        results = tuple(
            result if result.status.has_ended else replace(result, status=Status.CANCELLED)
            for result in self._reported
        )
        if results != self._reported:
            self._on_change(results)

    def _begin(self, layout: Layout, casting: CastPlan | None = None) -> None:
        count = self._rule.count or min(self._pool.slots, self._rule.most)
        self._partitioner = Partitioner(self._definition, layout, count)
        self._casting = casting

    def _take(self, batch: pa.RecordBatch, columns: list[str] | None = None) -> None:
        assert self._partitioner is not None
        self._row_count += len(batch)
        for number, rows in self._partitioner.split(batch):
            if number not in self._files:
                self._files[number] = BatchFile(self._pool.folder / f"dealt-{os.urandom(8).hex()}")
            self._files[number].write(rows.select(columns) if columns else rows)
            if self._files[number].rows == self._rule.size:
                self._submit(number)

    def _submit(self, number: int) -> None:
        assert self._partitioner is not None
        file = self._files.pop(number)
        file.close()
        task = SetTask(
            name=self._name,
            table=self._table,
            connection=self._connection,
            number=number + 1,
            rows=file.rows,
            file="",
            layout=self._partitioner.layout,
            casting=self._casting,
            child=self._definition.name if self._definition.link else None,
        )
        with storage_errors():
            content = json.dumps([checksum_of(file.path), to_plain(task)])
            name = f"{hashlib.sha256(content.encode()).hexdigest()[:24]}.arrow"
            file.path.replace(file.path.with_name(name))
        self._pool.submit(replace(task, file=name))

    def _finish(self, step: str) -> list[tuple[Path, SetOutput]]:
        for number in sorted(self._files):
            self._submit(number)
        advance, counted = self._run.counter(self._definition.name, step, self._row_count), 0
        pause = _FIRST_PAUSE
        while (outputs := self._outputs()) is None:
            done = sum(result.rows for result in self._reported if result.status.has_ended)
            if done > counted:
                advance(done - counted)
                counted = done
            time.sleep(pause := min(pause * 1.2, _LONGEST_PAUSE))
        return [(self._pool.fetch(output), output) for output in outputs]

    def _outputs(self) -> list[SetOutput] | None:
        """Return the outputs, or None until every submitted set has ended. Raises a failed set's error."""
        states = self._pool.states()
        if (results := tuple(state.result for state in states)) != self._reported:
            self._reported = results
            self._on_change(results)
        for state in states:
            if state.error:
                raise state.error
        outputs = [state.output for state in states if state.output]
        return outputs if len(outputs) == len(states) else None
