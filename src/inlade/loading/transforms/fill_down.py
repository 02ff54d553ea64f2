"""Fills empty cells with the value above them, as reports and pivot tables leave repeated values out."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import UsageError
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.transforms.expansion import are_empty, with_field
from inlade.mapping.casts import as_text
from inlade.mapping.headers import find_header
from inlade.mapping.mapper import SKIPPED, clean_cells, is_text
from inlade.mapping.names import matches
from inlade.model.arrays import string_lists
from inlade.model.definitions import FillDown
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, LINE, Feed, Layout, ReadOptions

# Stands in a rejects file for a value that could not be carried down, and keeps its row from loading.
FILL_ME = "(fill in or clear this cell)"

# Why the value above is in doubt. Each is an index into `_CAUSES`.
_CERTAIN, _FAULTY, _HEADING = range(3)
_CAUSES = (None, "a line that cannot be read", "a heading")


def filled_down(rows: StagedVersion, rule: FillDown, read: ReadOptions, lake: Lake) -> StagedVersion:
    """Return the same rows, with the same numbers, filled in. `rows` must be one version, with no gaps.

    A row whose value would come from beyond a faulty record or a heading is made faulty too. A rejects
    file is filled already, and its neighbouring rows are unrelated, so nothing is carried there.
    """
    if not rows.rows:
        return rows
    layout = rows.layout
    if layout.mixes_rejects:
        raise UsageError(
            "One of these files is a rejects file, to which `fill_down` does not apply. "
            "Load it apart from the others."
        )
    batches: Iterator[pa.RecordBatch]
    if layout.is_rejects_file:
        batches = (_with_unmended_rows(batch, layout) for batch in rows.batches())
    else:
        batches = map(_Filler(rows, rule, read).fill, rows.batches())
    schema = pa.schema(field.with_nullable(True) for field in rows.schema)
    stored = (pa.RecordBatch.from_arrays(batch.columns[:-1], schema=schema) for batch in batches)
    filled = lake.stage(rows.name, Feed((), layout, stored, lambda: rows.rows))
    return replace(rows, schema=filled.schema, path=filled.path, starts=filled.starts)


def headers_of(names: Sequence[str], layout: Layout) -> list[str]:
    """Find the headers. In JSON or XML, a field may happen to be in no record."""
    return [
        find_header(name, layout) for name in names if not layout.is_sparse or matches(name, layout.columns)
    ]


class _Filler:
    """Fills the batches of a version, which must come in order."""

    def __init__(self, rows: StagedVersion, rule: FillDown, read: ReadOptions) -> None:
        self._layout, self._read = rows.layout, read
        # An old version may lack a column that the feed has since gained.
        present = [name for name in rule.columns if matches(name, rows.layout.columns)]
        self._columns = headers_of(present, rows.layout)
        self._within = headers_of(rule.within, rows.layout) if present else []
        self._headings: dict[str, list[int]] = defaultdict(list)
        for row in sorted(rows.skipped, key=lambda row: row.line):
            if row.kind == "heading":
                self._headings[row.file].append(row.line)
        self._last: dict[tuple[str, str], pa.Array] = {}  # of the batch before, for each series of values

    def fill(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if not len(batch):
            return batch
        faulty, files = batch[FAULT].is_valid(), batch[FILE].cast(pa.string())
        resets = self._changes(FILE, files.fill_null("")).fill_null(True)
        if SKIPPED in batch.column_names:
            resets = pc.or_(resets, batch[SKIPPED].fill_null(False))
        below_heading = self._below_heading(files, batch[LINE])
        # A column of `within` that is filled itself is filled within those that are not, or come before it.
        plain = [name for name in self._within if name not in self._columns]
        for name in dict.fromkeys([*plain, *self._within, *self._columns]):
            unknown = faulty
            if name in self._columns:
                batch, doubts = self._fill_column(batch, name, faulty, resets, below_heading)
                unknown = pc.equal(doubts, _FAULTY)
            if name in self._within:
                values = as_text(clean_cells(batch[name], self._layout, self._read)[0]).fill_null("")
                if self._headings and name in self._columns:  # the group is still the one above the heading
                    values = self._carried(
                        ("group", name), pc.if_else(pc.equal(values, FILL_ME), None, values)
                    )
                changes = self._changes(name, pc.if_else(unknown, None, values))
                resets = pc.or_(resets, changes.fill_null(False))
        return self._with_marked_records(batch)

    def _fill_column(
        self, batch: pa.RecordBatch, name: str, faulty: pa.Array, resets: pa.Array, below_heading: pa.Array
    ) -> tuple[pa.RecordBatch, pa.Array]:
        cells, count = batch[name], len(batch)
        empty = pc.or_(are_empty(cells, self._layout, self._read), faulty)
        starts = pc.or_(pc.or_(pc.invert(empty), resets), faulty)
        # In `pool`, the batch's cells are followed by the value that the batch before has left, or null.
        own, before = pa.arange(0, count), self._last.get(("value", name), pa.nulls(1, cells.type))
        pool = pa.concat_arrays([cells, before, pa.nulls(1, cells.type)])
        sources = pc.if_else(starts, pc.if_else(empty, count + 1, own), None)
        sources = pc.fill_null_forward(sources).fill_null(count)
        self._last["value", name] = pool.take(sources[-1:])
        has_value = pool.is_valid().take(sources)

        causes = pc.if_else(pc.and_(below_heading, has_value), _HEADING, None)
        causes = pc.if_else(faulty, _FAULTY, pc.if_else(starts, _CERTAIN, causes))
        doubts = self._carried(("doubt", name), causes)
        in_doubt = pc.and_not(pc.not_equal(doubts, _CERTAIN), faulty)
        is_filled = pc.and_not(pc.and_(empty, has_value), in_doubt)
        cells = pool.take(pc.if_else(is_filled, sources, own))
        changed = {name: cells, ABSENT: with_field(batch[ABSENT], name, pc.or_(is_filled, in_doubt))}
        if in_doubt.true_count:
            reasons = [
                cause and f"{name} is empty, and cannot be filled down past {cause}" for cause in _CAUSES
            ]
            changed[FAULT] = pc.coalesce(batch[FAULT], pa.array(reasons, pa.string()).take(doubts))
            if is_text(cells.type):
                changed[name] = pc.if_else(in_doubt, FILL_ME, cells.cast(pa.string())).cast(cells.type)
        return _with_columns(batch, changed), doubts

    def _carried(self, series: tuple[str, str], values: pa.Array) -> pa.Array:
        """Replace each null by the value before it."""
        before = self._last.get(series, pa.nulls(1, values.type))
        values = pc.fill_null_forward(pa.concat_arrays([before, values]))[1:]
        self._last[series] = values[-1:]
        return values

    def _changes(self, name: str, values: pa.Array) -> pa.Array:
        """Return whether each value differs from the one before it, or null if either is unknown."""
        before = self._last.get(("before", name), pa.nulls(1, values.type))
        self._last["before", name] = values[-1:]
        return pc.not_equal(values, pa.concat_arrays([before, values[:-1]]))

    def _below_heading(self, files: pa.Array, lines: pa.Array) -> pa.Array:
        if not self._headings:
            return pa.repeat(False, len(lines))
        origins = zip(files.to_pylist(), lines.to_pylist(), strict=True)
        sections = pa.array(
            [bisect(self._headings.get(file, ()), line) for file, line in origins], pa.int64()
        )
        return self._changes(LINE, sections).fill_null(False)

    def _with_marked_records(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Mark a faulty record's empty cells, which would stay empty when it is mended in a rejects file.

        The fault may lie to either side, so each cell is looked for from both ends.
        """
        if batch[CELLS].null_count == len(batch):
            return batch
        columns, records = self._layout.columns, batch[CELLS].to_pylist()
        places = [columns.index(name) for name in self._columns]
        for cells in filter(None, records):
            for place in {*places, *(place + len(cells) - len(columns) for place in places)}:
                if 0 <= place < len(cells) and not cells[place].strip():
                    cells[place] = FILL_ME
        return _with_columns(batch, {CELLS: string_lists(records).cast(batch[CELLS].type)})


def _with_unmended_rows(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    marked = (pc.match_substring(as_text(batch[name]), FILL_ME).fill_null(False) for name in layout.columns)
    reasons = pc.if_else(reduce(pc.or_, marked), f"the row still has the cell {FILL_ME}", None)
    return _with_columns(batch, {FAULT: pc.coalesce(batch[FAULT], reasons)})


def _with_columns(batch: pa.RecordBatch, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    for name, cells in columns.items():
        batch = batch.set_column(batch.schema.get_field_index(name), name, cells)
    return batch
