"""Joins several staged versions into one, though their columns and types may differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.mapping.casts import as_text
from inlade.mapping.mapper import SKIPPED
from inlade.mapping.names import loose
from inlade.model import feeds
from inlade.model.documents import RECORD
from inlade.model.feeds import FAULT, ORIGIN_COLUMNS, Feed
from inlade.sources.combine_files import FeedUnion

_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)


@dataclass(frozen=True)
class Piece:
    """A staged version, or some of its rows."""

    version: StagedVersion
    kept: pa.Array | None = None  # a flag for each row
    numbers: pa.Array | None = None  # for a merged version, the number of the version that each row is from

    @property
    def rows(self) -> int:
        return self.version.rows if self.kept is None else self.kept.true_count

    def narrowed(self, kept: pa.Array | None) -> "Piece":
        if kept is None:
            return self
        return replace(self, kept=kept if self.kept is None else pc.and_(self.kept, kept))


def boundaries_of(pieces: Sequence[Piece]) -> tuple[int, ...]:
    """Return the first row of each version after the first, as numbered once the pieces are joined."""
    ends, start = [], 0
    for piece in pieces:
        if (numbers := piece.numbers) is not None:
            numbers = numbers if piece.kept is None else numbers.filter(piece.kept)
            ends += [start + end for end in pc.run_end_encode(numbers).run_ends.to_pylist()[:-1]]
        ends.append(start := start + piece.rows)
    return tuple(ends[:-1])


def concatenated(pieces: Sequence[Piece], keys: StagedVersion | None, scratch: Lake) -> StagedVersion:
    """Join the pieces. The rows of `keys` come last, marked as skipped, as they only list the keys."""
    if len(pieces) == 1 and pieces[0].rows == pieces[0].version.rows and keys is None:
        return pieces[0].version
    fields = _common_fields([piece.version for piece in pieces] + ([keys] if keys else []))
    # Equal versions may share a file.
    by_path = {f"{piece.version.path}#{place}": piece for place, piece in enumerate(pieces)}
    # A rejects file's conventions say nothing of the versions beside it.
    share_note = len({piece.version.layout.read_as for piece in pieces}) == 1

    def open_one(path: str) -> nullcontext[Feed]:
        piece = by_path[path]
        layout = piece.version.layout if share_note else replace(piece.version.layout, read_as="")
        return nullcontext(Feed((path,), layout, _batches(piece, fields), lambda: piece.rows))

    with ExitStack() as stack:
        union = FeedUnion(list(by_path), open_one, stack, children=_list_paths(pieces))
        united = stack.enter_context(closing(union)).feed()
        feed_fields = [fields[loose(name)].with_name(name) for name in united.layout.columns]
        schema = pa.schema([*feed_fields, *map(pieces[0].version.schema.field, ORIGIN_COLUMNS)])

        def batches() -> Iterator[pa.RecordBatch]:
            for batch in united.batches:
                described = pa.RecordBatch.from_arrays(batch.columns, schema=schema)
                yield _marked(described, skipped=False) if keys else described
            for batch in _batches(Piece(keys), fields) if keys else ():
                known = dict(zip(batch.column_names, batch.columns, strict=True))
                cells = [known.get(field.name, pa.nulls(len(batch), field.type)) for field in schema]
                yield _marked(pa.RecordBatch.from_arrays(cells, schema=schema), skipped=True)

        total = sum(piece.rows for piece in pieces) + (keys.rows if keys else 0)
        return scratch.stage(pieces[-1].version.name, Feed((), united.layout, batches(), lambda: total))


def _list_paths(pieces: Sequence[Piece]) -> list[str]:
    """Return the lists of a feed that has a row for each record: the columns that others lie within."""
    layouts = [piece.version.layout for piece in pieces]
    names = dict.fromkeys(name for layout in layouts if RECORD in layout.columns for name in layout.columns)
    outer = {name[:place] for name in names for place, letter in enumerate(name) if letter == "/"}
    return [name for name in names if name in outer]


def _marked(batch: pa.RecordBatch, skipped: bool) -> pa.RecordBatch:
    return batch.append_column(SKIPPED, pc.if_else(batch[FAULT].is_valid(), None, skipped))


def _batches(piece: Piece, fields: dict[str, pa.Field]) -> Iterator[pa.RecordBatch]:
    version = piece.version
    for start, batch in zip(version.starts, version.batches(), strict=False):
        batch = batch if piece.kept is None else batch.filter(piece.kept.slice(start, len(batch)))
        for place, name in enumerate(version.layout.columns):
            batch = batch.set_column(place, name, converted(batch[name], fields[loose(name)].type))
        yield batch.select([*version.layout.columns, *ORIGIN_COLUMNS])


def converted(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if cells.type == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    return as_text(cells) if kind == pa.string() else cells.cast(kind)


def _common_fields(versions: Sequence[StagedVersion]) -> dict[str, pa.Field]:
    """Choose one type for each column. Where a source's values decide the type, versions may differ."""
    columns: dict[str, list[tuple[StagedVersion, pa.Field]]] = defaultdict(list)
    for version in versions:
        for name in version.layout.columns:
            columns[loose(name)].append((version, version.schema.field(name)))
    return {name: common_field(variants).with_nullable(True) for name, variants in columns.items()}


def common_field(variants: list[tuple[StagedVersion, pa.Field]]) -> pa.Field:
    def cells(version: StagedVersion, field: pa.Field) -> Iterator[pa.Array]:
        return (batch[field.name] for batch in version.batches([field.name]))

    if all(field.equals(variants[-1][1], check_metadata=True) for _, field in variants):
        return variants[-1][1]
    filled = [pair for pair in variants if any(c.null_count < len(c) for c in cells(*pair))]
    variants = filled or variants[-1:]
    fields = [field for _, field in variants]
    shared = dict(set.intersection(*(set((field.metadata or {}).items()) for field in fields)))
    types = {field.type for field in fields}
    if len(types) == 1 and types != {pa.string()}:
        return fields[-1].with_metadata(shared)
    if all(pa.types.is_integer(kind) or kind == pa.float64() for kind in types):
        widest = pa.float64() if pa.float64() in types else pa.int64()
        try:
            for version, field in variants:
                for batch in cells(version, field):
                    batch.cast(widest)
            return pa.field(fields[-1].name, widest)
        except pa.ArrowInvalid:
            pass  # it would lose digits, which text does not
    has_numbers = any(is_number(kind) for kind in types for is_number in _NUMBERS)
    if has_numbers or any(feeds.DECIMAL_MARK in (field.metadata or {}) for field in fields):
        shared[feeds.DECIMAL_MARK] = b"."
    return pa.field(fields[-1].name, pa.string(), metadata=shared)
