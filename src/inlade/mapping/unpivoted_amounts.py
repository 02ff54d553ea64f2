"""Reads the amounts that `unpivot` has put in one column by their own headers, as each has its currency."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts import Spelling, settle
from inlade.model.conventions import column_conventions
from inlade.model.feeds import Layout
from inlade.model.tables import ColumnType, Kind

HEADER = "_inlade_header"  # string: the column that a row's value came from; null if the row has none

_Column = tuple[str, ColumnType, Spelling]
_Outcome = tuple[pa.Array, pa.Array | None]

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)


def settle_by_header(
    read_columns: Callable[[Sequence[str]], Iterator[pa.RecordBatch]],
    values: _Column,
    columns: Sequence[_Column],
    layout: Layout,
) -> tuple[tuple[str, Spelling], ...]:
    """Settle each header as a column of its own. The other `columns` lend their evidence of marks."""
    name, type, spelling = values
    if name.lower() in column_conventions(layout):  # the feed of this rejects file was settled as one
        return ()
    found = {header for batch in read_columns([HEADER]) for header in batch[HEADER].unique().to_pylist()}
    headers = sorted(found - {None})
    others = [
        column for column in columns if column[0] not in (name, *headers) and column[1].kind in _NUMBERS
    ]
    if layout.held:
        held = ((header, layout.cell_types(name).value) for header in headers)
        layout = replace(layout, held=(*held, *layout.held))

    def widened(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        kept = [other for other in names if other not in headers]
        for batch in read_columns([*kept, name, HEADER]):
            own = {header: _under(header, batch[name], batch[HEADER]) for header in headers}
            yield pa.record_batch({other: batch[other] for other in kept} | own)

    settled = settle(widened, [*((header, type, spelling) for header in headers), *others], layout)
    return tuple(zip(headers, settled, strict=False))


def cast_by_header(
    cells: pa.Array, headers: pa.Array, spelling: Spelling, cast: Callable[[pa.Array, Spelling], _Outcome]
) -> _Outcome:
    outcomes = [cast(_under(header, cells, headers), own) for header, own in spelling.by_header]
    outcomes.append(cast(pc.if_else(headers.is_null(), cells, None), spelling))  # a hook may have filled it
    reasons = [reasons for _, reasons in outcomes if reasons is not None]
    return pc.coalesce(*(texts for texts, _ in outcomes)), pc.coalesce(*reasons) if reasons else None


def _under(header: str, cells: pa.Array, headers: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(headers, header), cells, None)
