"""Chooses types for new columns from all of their cells, so that no cell loses information."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts import Spelling, cast
from inlade.mapping.mapper import Rows, clean_cells, error_cells, is_text, spelling_of
from inlade.model.conventions import with_conventions
from inlade.model.definitions import ColumnRule
from inlade.model.feeds import CellTypes, ReadOptions
from inlade.model.tables import ColumnType, Kind

_DAY = r"\d{4}-\d\d-\d\d"
_TIMESTAMP = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"

# Only spellings that survive a round trip: not 0042, +1 or 1e3, and no zone but UTC.
_PLAIN_SPELLINGS = {
    Kind.INTEGER: r"0|-?[1-9]\d*",
    Kind.DECIMAL: r"0|-?[1-9]\d*|-?(0|[1-9]\d*){mark}\d+",
    Kind.BOOLEAN: r"(?i)true|false",
    Kind.DATE: _DAY,
    Kind.TIMESTAMP: _TIMESTAMP,
    Kind.TIMESTAMPTZ: rf"{_TIMESTAMP}(Z|\+00(:00)?)",
    Kind.UUID: r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}

_HELD_KINDS = {
    CellTypes.NUMBER: (Kind.INTEGER, Kind.DECIMAL),
    CellTypes.BOOLEAN: (Kind.BOOLEAN,),
    CellTypes.DOCUMENT: (Kind.JSON,),
}

_ARROW_KINDS: tuple[tuple[Callable[[pa.DataType], bool], tuple[Kind, ...]], ...] = (
    (pa.types.is_boolean, (Kind.BOOLEAN,)),
    (pa.types.is_integer, (Kind.INTEGER, Kind.DECIMAL)),
    (pa.types.is_floating, (Kind.FLOAT,)),
    (pa.types.is_decimal, (Kind.DECIMAL,)),
    (pa.types.is_date, (Kind.DATE,)),
    (pa.types.is_time, (Kind.TIME,)),
    (lambda arrow_type: pa.types.is_timestamp(arrow_type) and arrow_type.tz is not None, (Kind.TIMESTAMPTZ,)),
    (pa.types.is_timestamp, (Kind.TIMESTAMP,)),
    (
        lambda arrow_type: pa.types.is_duration(arrow_type) or pa.types.is_interval(arrow_type),
        (Kind.INTERVAL,),
    ),
    (lambda arrow_type: "binary" in str(arrow_type).partition("<")[0], (Kind.BYTES,)),
    (lambda arrow_type: arrow_type == pa.uuid(), (Kind.UUID,)),
    (pa.types.is_nested, (Kind.JSON,)),
)


def kinds_of(arrow_type: pa.DataType) -> tuple[Kind, ...]:
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return next((kinds for test, kinds in _ARROW_KINDS if test(arrow_type)), ())


@dataclass
class _Candidates:
    kinds: list[Kind]  # the best first
    guessed: bool  # from spellings, where the source states no type
    has_values: bool = False
    scales: set[int] = field(default_factory=set)
    has_trailing_zeros: bool = False

    @property
    def best(self) -> Kind:
        # 1.1 beside 1.10 may be two versions. 1.50 beside 2.25 are two prices.
        is_no_number = self.has_trailing_zeros and len(self.scales) > 1
        kinds = [kind for kind in self.kinds if not (kind is Kind.DECIMAL and is_no_number)]
        return kinds[0] if kinds and (self.has_values or not self.guessed) else Kind.TEXT


def infer_kinds(
    rows: Rows,
    names: Sequence[str],
    keys: Collection[str],
    read: ReadOptions,
    type_for: Callable[[Kind], ColumnType],
) -> dict[str, Kind]:
    columns = {name: _candidates(rows, name, name in keys, read) for name in names}
    for_text = spelling_of(ColumnRule(), with_conventions(read, rows.layout))
    plain = replace(for_text, decimal=".", thousands="")
    for batch in rows.batches(names):
        for name, candidates in columns.items():
            if not candidates.kinds:
                continue
            cells = clean_cells(batch[name], rows.layout, read)[0].drop_null()
            if (failed := error_cells(cells)) is not None:
                cells = cells.filter(pc.invert(failed))
            if len(cells):
                candidates.has_values = True
                # The read options apply to text cells, not to the numbers of a workbook or of JSON.
                spelling = for_text if CellTypes.TEXT in rows.layout.cell_types(name) else plain
                candidates.kinds = list(_fitting(candidates, cells, spelling, type_for))
    return {name: candidates.best for name, candidates in columns.items()}


def _candidates(rows: Rows, name: str, is_key: bool, read: ReadOptions) -> _Candidates:
    described = rows.schema.field(name)
    if stated := (described.metadata or {}).get(b"inlade.kind"):
        return _Candidates([Kind(stated.decode())], guessed=False)
    if rows.layout.held and not rows.layout.textual and is_text(described.type):
        return _Candidates(list(_HELD_KINDS.get(rows.layout.cell_types(name), ())), guessed=False)
    if not (is_text(described.type) and rows.layout.textual):
        return _Candidates(list(kinds_of(described.type)), guessed=False)
    # In a file separated by semicolons, 1.234 may well mean 1234.
    has_doubtful_marks = rows.layout.delimiter == ";" and not read.decimal
    no_decimals = is_key or has_doubtful_marks
    return _Candidates(
        [kind for kind in _PLAIN_SPELLINGS if not (kind is Kind.DECIMAL and no_decimals)], guessed=True
    )


def _fitting(
    candidates: _Candidates,
    cells: pa.Array,
    spelling: Spelling,
    type_for: Callable[[Kind], ColumnType],
) -> Iterator[Kind]:
    mark = spelling.decimal or "."
    for kind in candidates.kinds:
        if is_text(cells.type) and candidates.guessed:
            pattern = _PLAIN_SPELLINGS[kind].replace("{mark}", re.escape(mark))
            if pc.match_substring_regex(cells, f"^({pattern})$").false_count:
                continue
            if kind is Kind.DECIMAL:
                fractions = pc.struct_field(pc.extract_regex(cells, f"[{mark}](?P<digits>.*)"), 0).drop_null()
                candidates.scales.update(pc.binary_length(fractions).unique().to_pylist())
                candidates.has_trailing_zeros |= pc.ends_with(fractions, "0").true_count > 0
        reasons = cast(cells, type_for(kind), spelling)[1]
        if reasons is None or reasons.null_count == len(reasons):
            yield kind
