"""Working files of Arrow batches."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from inlade.mapping.workspace import storage_errors

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4")


class BatchFile:
    """It exists only once something is written."""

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
            for each in reversed(opened or ()):
                each.close()


def read_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with storage_errors(), pa.OSFile(str(path)) as file:
        yield from pa.ipc.open_stream(file)
