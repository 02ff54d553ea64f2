"""Passes a feed through the import's Python hooks. Each row keeps the file and line of its record."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import HookError, Reject
from inlade.formats.batches import COLUMN, printable
from inlade.formats.dicts import column_of, plain_value
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.hooks import Hook, failure, with_context
from inlade.loading.transforms.expansion import Expansion, expanded
from inlade.mapping.mapper import NO_VALUE, SKIPPED, clean_cells, error_cells, is_text
from inlade.mapping.unpivoted_amounts import HEADER
from inlade.mapping.workspace import storage_errors
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import ABSENT, FAULT, FILE, LINE, ROW, Layout
from inlade.model.hooks import HookContext

HOOK_INPUT = "_inlade_hook_input"  # int64: the same in all rows that `transform` has made of one

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4")

_REPORT_SECONDS = 0.2
_SKIP, _REJECT = "_skip", "_reject"  # columns by which a batch hook gives its verdicts
_ORIGIN = (ROW, LINE, FAULT, COLUMN, SKIPPED, ABSENT)
_PART = "_inlade_part"  # int64: a row's place among those that were made of one. Absent if all are the first


class BatchFile:
    """A working file of Arrow batches, which is created on the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self._open: tuple[pa.OSFile, pa.ipc.RecordBatchStreamWriter] | None = None

    def __enter__(self) -> "BatchFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, batch: pa.RecordBatch | pa.Table) -> None:
        with storage_errors():
            if self._open is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                file = pa.OSFile(str(self.path), "wb")
                self._open = file, pa.ipc.new_stream(file, batch.schema, options=_COMPRESSED)
            self._open[1].write(batch)
        self.rows += len(batch)

    def close(self) -> None:
        opened, self._open = self._open, None
        with storage_errors():
            for handle in reversed(opened or ()):
                handle.close()


def read_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with storage_errors(), pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file)


@dataclass(frozen=True)
class _TransformedBatch:
    """Each batch has the hook's columns and those of _ORIGIN. Batches may differ in columns and types."""

    passed: list[pa.RecordBatch]
    dropped: pa.RecordBatch  # with the cells as they were sent
    dropped_by_hooks: int
    unaltered: frozenset[str]  # the columns that came out as they went in


def _feed_columns(batch: pa.RecordBatch) -> list[str]:
    return [name for name in batch.column_names if name not in (*_ORIGIN, FILE, _PART)]


class Transformer:
    def __init__(self, definition: ImportDefinition, layout: Layout, context: HookContext) -> None:
        self._definition = definition
        self._layout = layout
        self._context = context
        self.is_uneven = False  # whether the hook has returned a list of no rows, or of several

    def transform(self, sent: pa.RecordBatch, on_row: Callable[[], None] = lambda: None) -> _TransformedBatch:
        count, hooks = len(sent), self._definition.hooks
        cells = {
            name: clean_cells(sent[name], self._layout, self._definition.read)[0]
            for name in self._layout.columns
        }
        faulty = sent[FAULT].is_valid()
        skipped = sent[SKIPPED] if SKIPPED in sent.column_names else pc.if_else(faulty, None, False)
        origin = {name: sent[name] for name in (FILE, ROW, LINE, FAULT, ABSENT)}
        whole = pa.record_batch(cells | origin | {COLUMN: pa.nulls(count, pa.string()), SKIPPED: skipped})
        candidates = whole.filter(pc.invert(pc.or_(faulty, skipped.fill_null(False))))
        verdicts: dict[int, Reject | None] = {}  # by ROW; None skips
        for name in cells:  # a hook may use any cell, and would make a value of an error's text
            if (failed := error_cells(candidates[name])) is not None:
                for row, cell in zip(*candidates.filter(failed).select([ROW, name]).columns, strict=True):
                    verdicts[row.as_py()] = Reject(f"{NO_VALUE}: {cell}", column=name)
                candidates = candidates.filter(pc.invert(failed))
        batches = [candidates] if len(candidates) else []
        if hooks.transform_batch and batches:
            batches = [self._by_batch(hooks.transform_batch, candidates, verdicts)]
        if hooks.transform and batches:
            batches = self._by_row(hooks.transform, batches[0], verdicts, on_row)
        unaltered = set(cells)
        for batch in batches:
            before = whole.take(pc.index_in(batch[ROW], whole[ROW]))
            unaltered = {
                name for name in unaltered if name in batch.column_names and batch[name].equals(before[name])
            }
        passed = pa.chunked_array([batch[ROW] for batch in batches], pa.int64())
        dropped = _judged(whole.filter(pc.invert(pc.is_in(whole[ROW], passed))), verdicts)
        return _TransformedBatch(
            [batch for batch in batches if len(batch)], dropped, len(verdicts), frozenset(unaltered)
        )

    def _by_batch(
        self, hook: Hook, rows_in: pa.RecordBatch, verdicts: dict[int, Reject | None]
    ) -> pa.RecordBatch:
        function = with_context(hook, self._context)
        rows = f"lines {rows_in[LINE][0]} to {rows_in[LINE][-1]} of {rows_in[FILE][0]}"
        try:
            returned = function(rows_in.select(_feed_columns(rows_in)))
        except (Exception, SystemExit) as error:
            raise failure(hook, error, rows) from error
        if not hasattr(returned, "__arrow_c_stream__") or len(result := pa.table(returned)) != len(rows_in):
            raise HookError(
                f"The hook {hook} must return an Arrow batch with one row for each that it is given, and did "
                f"not for {rows}. To leave rows out, add the boolean column {_SKIP}."
            )
        columns = {name: result[name].combine_chunks() for name in result.column_names}
        for row in (
            rows_in[ROW].filter(columns.pop(_SKIP).cast(pa.bool_())).to_pylist() if _SKIP in columns else ()
        ):
            verdicts[row] = None
        if (reasons := columns.pop(_REJECT, None)) is not None:
            rejected = rows_in[ROW].filter(reasons.is_valid()).to_pylist()
            verdicts |= {
                row: Reject(str(why)) for row, why in zip(rejected, reasons.drop_null(), strict=True)
            }
        batch = pa.record_batch(columns | {name: rows_in[name] for name in (*_ORIGIN, FILE)})
        return batch.filter(pc.invert(pc.is_in(batch[ROW], pa.array(list(verdicts), pa.int64()))))

    def _by_row(
        self,
        hook: Hook,
        batch: pa.RecordBatch,
        verdicts: dict[int, Reject | None],
        on_row: Callable[[], None],
    ) -> list[pa.RecordBatch]:
        function, numbers = with_context(hook, self._context), batch[ROW].to_pylist()
        places: list[int] = []
        parts: list[int] = []
        rows: list[dict[Any, Any]] = []
        cells = batch.select(_feed_columns(batch)).to_pylist()
        for place, (row, absent) in enumerate(zip(cells, batch[ABSENT].to_pylist(), strict=True)):
            on_row()
            for name in absent or ():
                row.pop(name, None)
            try:
                result = function(row)
                if isinstance(result, dict):
                    result = [dict(result)]
                elif isinstance(result, list | tuple | Iterator):  # a generator may yield one dict anew
                    result = [dict(made) if isinstance(made, Mapping) else made for made in result]
                    self.is_uneven |= len(result) != 1
                else:
                    result = (
                        [] if result is None else [dict(result) if isinstance(result, Mapping) else result]
                    )
            except Reject as reject:
                verdicts[numbers[place]] = reject.with_traceback(None)
                continue
            except (Exception, SystemExit) as error:
                raise failure(hook, error, f"line {batch[LINE][place]} of {batch[FILE][place]}") from error
            if not result:
                verdicts[numbers[place]] = None
            for part, made in enumerate(result):
                if not isinstance(made, dict):
                    raise HookError(
                        f"The hook {hook} returned a {type(made).__name__} for line {batch[LINE][place]} of "
                        f"{batch[FILE][place]}. Return the row as a dict, several as a list of dicts, or "
                        "None to skip it."
                    )
                places.append(place)
                parts.append(part)
                rows.append(made)
        origin = batch.select(list(_ORIGIN)).take(pa.array(places, pa.int64()))
        if any(parts):
            origin = origin.append_column(_PART, pa.array(parts, pa.int64()))
        try:
            return _batches(rows, origin)
        except ValueError as error:
            raise HookError(f"The hook {hook} returned something that cannot be loaded: {error}") from error


def _batches(rows: list[dict[Any, Any]], origin: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Batch the rows. Those whose values differ in type go apart, so that no number is parsed as text."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if odd := [name for name in names if not isinstance(name, str) or name in (*_ORIGIN, FILE, _PART)]:
        raise ValueError(f"{odd[0]!r} cannot name a column")
    values, kinds = {}, {}
    for name in names:
        column = [row.get(name) for row in rows]
        if set(map(type, column)) <= {str, type(None)}:
            values[name] = column
        else:
            values[name], kinds[name] = map(list, zip(*map(_typed, column), strict=True))
    mixed = [types for types in kinds.values() if len(set(types) - {None}) > 1]
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, signature in enumerate(zip(*mixed, strict=True) if mixed else [()] * len(rows)):
        groups[signature].append(place)
    batches = []
    for places in groups.values():
        columns = {
            name: _array(
                [values[name][place] for place in places],
                {kinds[name][place] for place in places} if name in kinds else {str},
            )
            for name in names
        }
        absent = [
            [name for name in names if name not in rows[place]] if len(rows[place]) < len(names) else None
            for place in places
        ]
        group = origin.take(pa.array(places, pa.int64()))
        described = {name: group[name] for name in group.column_names} | {
            ABSENT: pa.array(absent, pa.list_(pa.string()))
        }
        batches.append(pa.record_batch(columns | described))
    return batches


def _typed(value: object) -> tuple[object, type | None]:
    return (value, Decimal) if isinstance(value, Decimal) and value.is_finite() else plain_value(value)


def _array(values: list[Any], kinds: set[Any]) -> pa.Array:
    if kinds - {None} == {Decimal}:
        with suppress(pa.ArrowInvalid):  # more than 76 digits
            return pa.array(values)
    return column_of(values, kinds - {None})


def _judged(dropped: pa.RecordBatch, verdicts: dict[int, Reject | None]) -> pa.RecordBatch:
    """Mark each dropped row as rejected or skipped, as its hook decided."""
    rows = dropped[ROW].to_pylist()
    rejects = [verdicts.get(row) for row in rows]
    columns = {name: dropped[name] for name in dropped.column_names}
    reasons = pa.array(
        [reject and printable(str(reject) or "rejected by a hook") for reject in rejects], pa.string()
    )
    columns[FAULT] = pc.coalesce(reasons, dropped[FAULT])
    columns[COLUMN] = pa.array(
        [reject and reject.column and str(reject.column) for reject in rejects], pa.string()
    )
    skipped = pa.array([verdicts[row] is None if row in verdicts else None for row in rows], pa.bool_())
    columns[SKIPPED] = pc.coalesce(skipped, dropped[SKIPPED])
    return pa.record_batch(columns)


@dataclass(frozen=True)
class _OutputFile:
    file: str
    first_row: int
    has_passed: bool
    filled: tuple[str, ...]  # the columns that hold a value


@dataclass(frozen=True)
class HookOutput:
    """The output of the hooks for some of a feed's rows, as files in one folder."""

    files: tuple[_OutputFile, ...]
    dropped_by_hooks: int
    altered: tuple[str, ...]
    is_uneven: bool = False


class _RowProgress:
    """Reports the rows of a batch that a slow hook has done so far."""

    def __init__(self, on_rows: Callable[[int], None]) -> None:
        self.reported = self._done = 0
        self._on_rows, self._due = on_rows, time.monotonic() + _REPORT_SECONDS

    def before_row(self) -> None:
        if (now := time.monotonic()) >= self._due:
            self._on_rows(self._done - self.reported)
            self.reported, self._due = self._done, now + _REPORT_SECONDS
        self._done += 1


def transform_into(
    batches: Iterable[pa.RecordBatch], transformer: Transformer, folder: Path, on_rows: Callable[[int], None]
) -> HookOutput:
    files: list[_OutputFile] = []
    dropped, altered = 0, set()
    for batch in batches:
        progress = _RowProgress(on_rows)
        result = transformer.transform(batch, progress.before_row)
        dropped += result.dropped_by_hooks
        altered |= set(_feed_columns(batch)) - result.unaltered
        for piece in filter(len, (*result.passed, result.dropped)):
            filled = tuple(name for name in _feed_columns(piece) if piece[name].null_count < len(piece))
            files.append(
                _OutputFile(f"{len(files)}.arrow", piece[ROW][0].as_py(), piece is not result.dropped, filled)
            )
            with BatchFile(folder / files[-1].file) as file:
                file.write(piece)
        on_rows(len(batch) - progress.reported)
    return HookOutput(tuple(files), dropped, tuple(sorted(altered)), transformer.is_uneven)


class TransformedRows:
    """A whole feed as its hooks left it. Columns and types do not depend on how it was partitioned."""

    def __init__(self, sent: StagedVersion, shares: Sequence[tuple[Path, HookOutput]]) -> None:
        pieces = [(piece, folder / piece.file) for folder, share in shares for piece in share.files]
        pieces.sort(key=lambda pair: pair[0].first_row)
        self.rows = sent.rows
        self.is_uneven = any(share.is_uneven for _, share in shares)
        self._firsts: pa.Array | None = None  # once renumbered: the first new ROW of each row that was sent
        self.dropped_by_hooks = sum(share.dropped_by_hooks for _, share in shares)
        self.unaltered = frozenset(sent.layout.columns).difference(*(share.altered for _, share in shares))
        self.has_passed_any = any(piece.has_passed for piece, _ in pieces)
        self._files = [path for _, path in pieces]
        types: dict[str, pa.DataType] = {}
        filled: set[str] = set()
        for piece, path in (pair for pair in pieces if pair[0].has_passed):
            with storage_errors(), pa.OSFile(str(path)) as file:
                schema = pa.ipc.open_stream(file).schema
            for name in _feed_columns(schema.empty_table()):
                kind = schema.field(name).type
                # Text prevails, as only text has spellings that must be settled.
                if name not in types or (name in piece.filled and (name not in filled or is_text(kind))):
                    types[name] = kind
            filled.update(piece.filled)
        self.layout = replace(sent.layout, columns=tuple(types), headers=tuple(types))
        # A SQL source says in its fields what their texts stand for.
        fields = [
            sent.schema.field(name) if name in self.unaltered else (name, kind)
            for name, kind in types.items()
        ]
        self.schema = pa.schema([*fields, (SKIPPED, pa.bool_()), (COLUMN, pa.string())])
        self._headers: pa.Array | None = None  # after `unpivot`: each sent row's, which decides its currency
        if HEADER in sent.schema.names:
            parts = [batch[HEADER] for batch in sent.batches([HEADER])]
            self._headers = pa.chunked_array(parts, pa.string()).dictionary_encode().combine_chunks()
            self.schema = self.schema.append(pa.field(HEADER, pa.string()))

    def renumber(self, sent: StagedVersion, lake: Lake) -> StagedVersion:
        """Give each row a ROW of its own. Return `sent` with each row repeated to match."""
        extra, skipped = [], []
        for path in self._files:
            [piece] = read_batches(path)
            skipped.append(piece[ROW].filter(piece[SKIPPED]))
            if _PART in piece.column_names:
                extra.append(piece[ROW].filter(pc.greater(piece[_PART], 0)))
        repeated, repeats = pc.value_counts(pa.chunked_array(extra, pa.int64())).flatten()
        numbers = pa.arange(0, sent.rows)
        counts = pc.add(repeats.take(pc.index_in(numbers, repeated)).fill_null(0), 1)
        is_skipped = pc.is_in(numbers, pa.concat_arrays(skipped))
        self._firsts = pc.subtract(pc.cumulative_sum(counts), counts)

        def expand(batch: pa.RecordBatch) -> Expansion:
            ends = pc.cumulative_sum(counts.take(batch[ROW]))
            owners = pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(ends, pa.arange(0, len(batch))))
            inputs = batch[ROW].take(owners)
            return Expansion(owners, is_skipped.take(inputs), {HOOK_INPUT: inputs})

        repeated_rows = expanded(sent, sent.layout, expand, lake)
        self.rows = repeated_rows.rows
        return repeated_rows

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys([*(self.layout.columns if columns is None else columns), ROW]))
        for path in self._files:
            [piece] = read_batches(path)
            arrays = {name: piece[name] for name in piece.column_names}
            if self._headers is not None and HEADER in names:
                arrays[HEADER] = self._headers.take(piece[ROW]).cast(pa.string())
            if self._firsts is not None:
                arrays[ROW] = pc.add(self._firsts.take(piece[ROW]), arrays.get(_PART, 0))
            missing = [name for name in self.layout.columns if name not in arrays]
            if missing and ABSENT in names:
                absent = [[*(fields or ()), *missing] for fields in arrays[ABSENT].to_pylist()]
                arrays[ABSENT] = pa.array(absent, pa.list_(pa.string()))
            for name in set(names) & set(self.layout.columns):
                if name in missing or arrays[name].null_count == len(piece):
                    arrays[name] = pa.nulls(len(piece), self.schema.field(name).type)
            yield pa.record_batch({name: arrays[name] for name in names})
