"""A whole feed as its hooks left it, kept in working files. Rows keep their numbers and lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from inlade.formats.batches import COLUMN
from inlade.lake.staged import StagedVersion
from inlade.loading.batch_files import BatchFile, read_batches
from inlade.loading.transforming import Transformer, own_columns
from inlade.mapping.inputs import SKIPPED, is_text
from inlade.mapping.workspace import storage_errors
from inlade.model.feeds import ABSENT, ROW


@dataclass(frozen=True)
class Piece:
    file: str
    first_row: int
    has_passed: bool
    filled: tuple[str, ...]  # the columns that hold a value


@dataclass(frozen=True)
class Pieces:
    """What hooks made of some of a feed's rows, as files of one folder."""

    files: tuple[Piece, ...]
    dropped_by_hooks: int
    altered: tuple[str, ...]


def transform_into(
    batches: Iterable[pa.RecordBatch], transformer: Transformer, folder: Path, on_rows: Callable[[int], None]
) -> Pieces:
    files: list[Piece] = []
    dropped, altered = 0, set()
    for batch in batches:
        result = transformer.transform(batch)
        dropped += result.dropped_by_hooks
        altered |= set(own_columns(batch)) - result.unaltered
        for piece in filter(len, (*result.passed, result.dropped)):
            filled = tuple(name for name in own_columns(piece) if piece[name].null_count < len(piece))
            files.append(
                Piece(f"{len(files)}.arrow", piece[ROW][0].as_py(), piece is not result.dropped, filled)
            )
            with BatchFile(folder / files[-1].file) as file:
                file.write(piece)
        on_rows(len(batch))
    return Pieces(tuple(files), dropped, tuple(sorted(altered)))


class TransformedRows:
    """Its columns and their types do not depend on how the rows were shared out."""

    def __init__(self, sent: StagedVersion, shares: Sequence[tuple[Path, Pieces]]) -> None:
        pieces = [(piece, folder / piece.file) for folder, share in shares for piece in share.files]
        pieces.sort(key=lambda each: each[0].first_row)
        self.rows = sent.rows
        self.dropped_by_hooks = sum(share.dropped_by_hooks for _, share in shares)
        self.unaltered = frozenset(sent.layout.columns).difference(*(share.altered for _, share in shares))
        self.has_passed_any = any(piece.has_passed for piece, _ in pieces)
        self._files = [path for _, path in pieces]
        types: dict[str, pa.DataType] = {}
        filled: set[str] = set()
        for piece, path in (each for each in pieces if each[0].has_passed):
            with storage_errors(), pa.OSFile(str(path)) as file:
                schema = pa.ipc.open_stream(file).schema
            for name in own_columns(schema.empty_table()):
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

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys([*(self.layout.columns if columns is None else columns), ROW]))
        for path in self._files:
            [piece] = read_batches(path)
            found = {name: piece[name] for name in piece.column_names}
            missing = [name for name in self.layout.columns if name not in found]
            if missing and ABSENT in names:
                absent = [[*(own or ()), *missing] for own in found[ABSENT].to_pylist()]
                found[ABSENT] = pa.array(absent, pa.list_(pa.string()))
            for name in set(names) & set(self.layout.columns):
                if name in missing or found[name].null_count == len(piece):
                    found[name] = pa.nulls(len(piece), self.schema.field(name).type)
            yield pa.record_batch({name: found[name] for name in names})
