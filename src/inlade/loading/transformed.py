"""A whole feed as its hooks left it, kept in working files. Rows keep their numbers and lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from inlade.formats.batches import COLUMN
from inlade.lake.staged import StagedVersion
from inlade.loading.transforming import Transformer, own_columns
from inlade.mapping.inputs import SKIPPED, is_text
from inlade.mapping.workspace import storage_errors
from inlade.model.feeds import ABSENT, ROW


class TransformedRows:
    def __init__(
        self, sent: StagedVersion, transformer: Transformer, folder: Path, on_rows: Callable[[int], None]
    ) -> None:
        self.rows = sent.rows
        self.dropped_by_hooks = 0
        self.unaltered = frozenset(sent.layout.columns)
        self.has_passed_any = False
        self._files: list[Path] = []
        types: dict[str, pa.DataType] = {}
        for batch in sent.batches():
            result = transformer.transform(batch)
            self.dropped_by_hooks += result.dropped_by_hooks
            self.unaltered &= result.unaltered
            self.has_passed_any |= bool(result.passed)
            for passed in result.passed:
                for name in own_columns(passed):
                    # Text prevails, as only text has spellings that must be settled.
                    if name not in types or (
                        is_text(passed[name].type) and passed[name].null_count < len(passed)
                    ):
                        types[name] = passed[name].type
            for piece in (*result.passed, result.dropped):
                self._save(piece, folder)
            on_rows(len(batch))
        self.layout = replace(sent.layout, columns=tuple(types), headers=tuple(types))
        # A SQL source says in its fields what their texts stand for.
        fields = [
            sent.schema.field(name) if name in self.unaltered else (name, kind)
            for name, kind in types.items()
        ]
        self.schema = pa.schema([*fields, (SKIPPED, pa.bool_()), (COLUMN, pa.string())])

    @property
    def batch_count(self) -> int:
        return len(self._files)

    def batches(
        self, columns: Sequence[str] | None = None, only: Iterable[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys([*(self.layout.columns if columns is None else columns), ROW]))
        for index in range(self.batch_count) if only is None else only:
            with storage_errors(), pa.OSFile(str(self._files[index])) as file:
                piece = pa.ipc.open_stream(file).read_next_batch()
            found = {name: piece[name] for name in piece.column_names}
            missing = [name for name in self.layout.columns if name not in found]
            if missing and ABSENT in names:
                absent = [[*(own or ()), *missing] for own in found[ABSENT].to_pylist()]
                found[ABSENT] = pa.array(absent, pa.list_(pa.string()))
            for name in set(names) & set(self.layout.columns):
                if name in missing or found[name].null_count == len(piece):
                    found[name] = pa.nulls(len(piece), self.schema.field(name).type)
            yield pa.record_batch({name: found[name] for name in names})

    def _save(self, piece: pa.RecordBatch, folder: Path) -> None:
        if len(piece):
            self._files.append(folder / f"{len(self._files)}.arrow")
            with storage_errors():
                folder.mkdir(parents=True, exist_ok=True)
                options = pa.ipc.IpcWriteOptions(compression="lz4")
                with pa.ipc.new_stream(str(self._files[-1]), piece.schema, options=options) as file:
                    file.write(piece)
