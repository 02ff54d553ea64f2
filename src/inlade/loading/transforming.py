"""Passing one staged batch through the import's Python hooks."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import HookError, Reject
from inlade.formats.batches import COLUMN, printable
from inlade.formats.dicts import column_of, plain_value
from inlade.loading.hooks import Hook, failure, with_context
from inlade.mapping.inputs import NO_VALUE, SKIPPED, cleaned, error_cells
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import ABSENT, FAULT, FILE, LINE, ROW, Layout
from inlade.model.hooks import HookContext

_SKIP, _REJECT = "_skip", "_reject"  # columns by which a batch hook gives its verdicts
_ORIGIN = (ROW, LINE, FAULT, COLUMN, SKIPPED, ABSENT)


@dataclass(frozen=True)
class Transformed:
    """Each batch has the hook's columns and those of _ORIGIN. Batches may differ in columns and types."""

    passed: list[pa.RecordBatch]
    dropped: pa.RecordBatch  # with the cells as they were sent
    dropped_by_hooks: int
    unaltered: frozenset[str]  # the columns that came out as they went in


def own_columns(batch: pa.RecordBatch) -> list[str]:
    return [name for name in batch.column_names if name not in (*_ORIGIN, FILE)]


class Transformer:
    def __init__(self, definition: ImportDefinition, layout: Layout, context: HookContext) -> None:
        self._definition = definition
        self._layout = layout
        self._context = context

    def transform(self, sent: pa.RecordBatch) -> Transformed:
        count, hooks = len(sent), self._definition.hooks
        cells = {
            name: cleaned(sent[name], self._layout, self._definition.read)[0] for name in self._layout.columns
        }
        faulty = sent[FAULT].is_valid()
        skipped = sent[SKIPPED] if SKIPPED in sent.column_names else pc.if_else(faulty, None, False)
        origin = {name: sent[name] for name in (FILE, ROW, LINE, FAULT, ABSENT)}
        whole = pa.record_batch(cells | origin | {COLUMN: pa.nulls(count, pa.string()), SKIPPED: skipped})
        given = whole.filter(pc.invert(pc.or_(faulty, skipped.fill_null(False))))
        verdicts: dict[int, Reject | None] = {}  # by ROW; None skips
        for name in cells:  # a hook may use any cell, and would make a value of an error's text
            if (failed := error_cells(given[name])) is not None:
                for row, cell in zip(*given.filter(failed).select([ROW, name]).columns, strict=True):
                    verdicts[row.as_py()] = Reject(f"{NO_VALUE}: {cell}", column=name)
                given = given.filter(pc.invert(failed))
        batches = [given] if len(given) else []
        if hooks.transform_batch and batches:
            batches = [self._by_batch(hooks.transform_batch, given, verdicts)]
        if hooks.transform and batches:
            batches = self._by_row(hooks.transform, batches[0], verdicts)
        unaltered = set(cells)
        for batch in batches:
            before = whole.take(pc.index_in(batch[ROW], whole[ROW]))
            unaltered = {
                name for name in unaltered if name in batch.column_names and batch[name].equals(before[name])
            }
        passed = pa.chunked_array([batch[ROW] for batch in batches], pa.int64())
        dropped = _judged(whole.filter(pc.invert(pc.is_in(whole[ROW], passed))), verdicts)
        return Transformed(
            [each for each in batches if len(each)], dropped, len(verdicts), frozenset(unaltered)
        )

    def _by_batch(
        self, hook: Hook, given: pa.RecordBatch, verdicts: dict[int, Reject | None]
    ) -> pa.RecordBatch:
        function = with_context(hook, self._context)
        rows = f"lines {given[LINE][0]} to {given[LINE][-1]} of {given[FILE][0]}"
        try:
            returned = function(given.select(own_columns(given)))
        except (Exception, SystemExit) as error:
            raise failure(hook, error, rows) from error
        if not hasattr(returned, "__arrow_c_stream__") or len(result := pa.table(returned)) != len(given):
            raise HookError(
                f"The hook {hook} must return an Arrow batch with one row for each that it is given, and did "
                f"not for {rows}. To leave rows out, add the boolean column {_SKIP}."
            )
        columns = {name: result[name].combine_chunks() for name in result.column_names}
        for row in (
            given[ROW].filter(columns.pop(_SKIP).cast(pa.bool_())).to_pylist() if _SKIP in columns else ()
        ):
            verdicts[row] = None
        if (reasons := columns.pop(_REJECT, None)) is not None:
            rejected = given[ROW].filter(reasons.is_valid()).to_pylist()
            verdicts |= {
                row: Reject(str(why)) for row, why in zip(rejected, reasons.drop_null(), strict=True)
            }
        batch = pa.record_batch(columns | {name: given[name] for name in (*_ORIGIN, FILE)})
        return batch.filter(pc.invert(pc.is_in(batch[ROW], pa.array(list(verdicts), pa.int64()))))

    def _by_row(
        self, hook: Hook, given: pa.RecordBatch, verdicts: dict[int, Reject | None]
    ) -> list[pa.RecordBatch]:
        function, numbers = with_context(hook, self._context), given[ROW].to_pylist()
        places, rows = [], []
        cells = given.select(own_columns(given)).to_pylist()
        for place, (row, absent) in enumerate(zip(cells, given[ABSENT].to_pylist(), strict=True)):
            for name in absent or ():
                row.pop(name, None)
            try:
                result = function(row)
            except Reject as reject:
                verdicts[numbers[place]] = reject.with_traceback(None)
                continue
            except (Exception, SystemExit) as error:
                raise failure(hook, error, f"line {given[LINE][place]} of {given[FILE][place]}") from error
            if result is None:
                verdicts[numbers[place]] = None
            elif isinstance(result, dict | Mapping):
                places.append(place)
                rows.append(dict(result))
            else:
                raise HookError(
                    f"The hook {hook} returned a {type(result).__name__} for line {given[LINE][place]} of "
                    f"{given[FILE][place]}. Return the row as a dict, or None to skip it."
                )
        try:
            return _batches(rows, given.select(list(_ORIGIN)).take(pa.array(places, pa.int64())))
        except ValueError as error:
            raise HookError(f"The hook {hook} returned something that cannot be loaded: {error}") from error


def _batches(rows: list[dict[Any, Any]], origin: pa.RecordBatch) -> list[pa.RecordBatch]:
    """Rows whose values differ in type go in different batches, so that no number is read as text is."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    if odd := [name for name in names if not isinstance(name, str) or name in (*_ORIGIN, FILE)]:
        raise ValueError(f"{odd[0]!r} cannot name a column")
    values, kinds = {}, {}
    for name in names:
        column = [row.get(name) for row in rows]
        if set(map(type, column)) <= {str, type(None)}:
            values[name] = column
        else:
            values[name], kinds[name] = map(list, zip(*map(_typed, column), strict=True))
    mixed = [own for own in kinds.values() if len(set(own) - {None}) > 1]
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, signature in enumerate(zip(*mixed, strict=True) if mixed else [()] * len(rows)):
        groups[signature].append(place)
    batches = []
    for places in groups.values():
        columns = {
            name: _array(
                [values[name][p] for p in places],
                {kinds[name][p] for p in places} if name in kinds else {str},
            )
            for name in names
        }
        absent = [
            [name for name in names if name not in rows[p]] if len(rows[p]) < len(names) else None
            for p in places
        ]
        own = origin.take(pa.array(places, pa.int64()))
        described = {name: own[name] for name in _ORIGIN} | {ABSENT: pa.array(absent, pa.list_(pa.string()))}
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
    rows = dropped[ROW].to_pylist()
    rejects = [verdicts.get(row) for row in rows]
    columns = {name: dropped[name] for name in dropped.column_names}
    reasons = pa.array(
        [each and printable(str(each) or "rejected by a hook") for each in rejects], pa.string()
    )
    columns[FAULT] = pc.coalesce(reasons, dropped[FAULT])
    columns[COLUMN] = pa.array([each and each.column and str(each.column) for each in rejects], pa.string())
    skipped = pa.array([verdicts[row] is None if row in verdicts else None for row in rows], pa.bool_())
    columns[SKIPPED] = pc.coalesce(skipped, dropped[SKIPPED])
    return pa.record_batch(columns)
