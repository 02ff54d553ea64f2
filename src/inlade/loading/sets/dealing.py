"""Which import set each row belongs to."""

import zlib
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.loading import hooks
from inlade.mapping.casts import as_text
from inlade.mapping.expressions import Expression, referenced_columns
from inlade.mapping.headers import find_header
from inlade.mapping.inputs import cleaned
from inlade.mapping.names import matches
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import FAULT, LINE, ROW, Layout

MOST_SETS = 10_000
_KEYS_DEALT_IN_TURN = 10_000  # so that a few keys spread evenly; the rest are hashed, and cost no memory


class Dealer:
    """Takes a feed's batches in their order. Sets are numbered from 0."""

    def __init__(self, definition: ImportDefinition, layout: Layout, count: int) -> None:
        assert definition.partitions is not None
        self._rule = definition.partitions
        self._definition = definition
        self._layout = layout
        self._count = count
        self._headers = [self._header(name) for name in self._rule.key]
        if self._rule.sql:
            referenced_columns(self._rule.sql, layout.columns)  # refuses a wrong one before any row is read
        self._sets: dict[str | None, int] = {}

    def deal(self, batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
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
        if key not in self._sets and len(self._sets) >= _KEYS_DEALT_IN_TURN:
            return zlib.crc32((key or "").encode()) % self._count
        return self._sets.setdefault(key, len(self._sets) % self._count)

    def _keys(self, batch: pa.RecordBatch) -> pa.Array | None:
        rule = self._rule
        if rule.key:
            texts = [as_text(each).fill_null("") for each in self._cells(batch, self._headers).values()]
            joined = pc.binary_join_element_wise(*texts, "\0")
            return pc.utf8_lower(joined) if self._definition.key_ignores_case else joined
        if not (rule.sql or rule.function):
            return None
        cells = self._cells(batch, self._layout.columns)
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
        return {name: cleaned(batch[name], self._layout, self._definition.read)[0] for name in names}

    def _header(self, name: str) -> str:
        """A column of the table serves for the header that it is mapped from."""
        rule = self._definition.columns.get(name)
        if rule and not matches(name, self._layout.columns):
            rules = [rule, *(part for _, part in (rule.lookup.by if rule.lookup else ()))]
            name = next((each.source for each in rules if each.source), name)
        return find_header(name, self._layout)
