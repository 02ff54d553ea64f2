"""Opens a file, a pipe, standard input or a URL as a stream of bytes, and decompresses it."""

import io
import os
import re
import stat
import sys
from bz2 import BZ2Decompressor
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.batches import ALWAYS_ALLOWED_PACKED, DAMAGE, check_ratio
from inlade.formats.registry import ZIP_START, OpenFile, format_by_extension, is_workbook
from inlade.model.urls import is_url
from inlade.sources.archives import check_index, members, open_archive, open_member, split_member
from inlade.sources.remote import Remote

STANDARD_INPUT = "-"

_CHUNK_BYTES = 2**16
_START_BYTES = 256
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}


def local_path(path: str, remote: Remote) -> Path:
    return remote.local(path) if is_url(path) else Path(path)


def can_reopen(path: str) -> bool:
    file = split_member(path)[0]
    return path != STANDARD_INPUT and (is_url(file) or Path(file).is_file())


@contextmanager
def open_stored(path: str, remote: Remote) -> Iterator[tuple[IO[bytes], int | None]]:
    """Open a file's bytes as they are stored. The size is None for a pipe."""
    with local_path(path, remote).open("rb") as stream:
        status = os.fstat(stream.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        yield stream if is_url(path) else remote.local_files.watch(path, stream), size


def check_unchanged(paths: Iterable[str], remote: Remote) -> None:
    """Raise if a local file has changed. Call this once the files have been read to their ends."""
    for path in paths:
        remote.local_files.check(split_member(path)[0])


@contextmanager
def open_file(path: str, remote: Remote) -> Iterator[OpenFile]:
    """Open a file, which may be in one archive and be compressed once."""
    outer, member = split_member(path)
    with ExitStack() as resources:
        if path == STANDARD_INPUT:
            stream, size = remote.local_files.watch(path, sys.stdin.buffer), None
        else:
            with _reading(path, "file"):
                stream, size = resources.enter_context(open_stored(outer, remote))
        if member:
            archive = resources.enter_context(open_archive(stream, outer))
            file = _peeked(
                path, resources.enter_context(open_member(archive, member, path)), "zip", resources
            )
        else:
            file = replace(_peeked(path, stream, "file", resources), size=size)
            if file.start.startswith(ZIP_START) and not is_workbook(format_by_extension(path)):
                file = _only_member(file)
        yield _decompressed(file)


def _peeked(
    path: str, stream: IO[bytes], kind: str, resources: ExitStack, packed: "_PeekedStream | None" = None
) -> OpenFile:
    with _reading(path, kind):
        start = stream.read(_START_BYTES)
    peeked = resources.enter_context(_PeekedStream(path, start, stream, kind, packed))
    return OpenFile(path, cast("IO[bytes]", peeked), start, None, resources)


def _decompressed(file: OpenFile) -> OpenFile:
    for kind, (start, decompress) in _COMPRESSIONS.items():
        if start.match(file.start):
            stream = file.resources.enter_context(cast("IO[bytes]", decompress(file)))
            inner = _peeked(file.name, stream, kind, file.resources, cast(_PeekedStream, file.stream))
            if any(again.match(inner.start) for again, _ in _COMPRESSIONS.values()):
                raise FeedError(f"{file.name} is packed twice, and the limit is once. Unpack it first.")
            cast(_PeekedStream, inner.stream).unpack_ahead()
            return inner
    return file


def _only_member(file: OpenFile) -> OpenFile:
    """Open the one file in an archive whose name does not end in .zip, as on standard input."""
    stream, resources = file.seekable(), file.resources
    archive = resources.enter_context(open_archive(stream, file.name))
    if _WORKBOOK_PARTS & set(archive.namelist()):
        size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        return replace(file, stream=stream, size=size)
    check_index(archive, stream, file.name)
    if len(names := members(archive)) != 1:
        raise FeedError(
            f"{file.name} is a zip archive of {len(names)} files. Save it under a name that ends in .zip."
        )
    path = f"{file.name}/{names[0]}"
    return _peeked(path, resources.enter_context(open_member(archive, names[0], path)), "zip", resources)


class _PeekedStream(io.BufferedIOBase):
    """A stream with its first bytes put back. Its read errors become FeedErrors."""

    def __init__(
        self, path: str, start: bytes, rest: IO[bytes], kind: str, packed: "_PeekedStream | None"
    ) -> None:
        self.taken = 0
        self._path, self._rest = path, rest
        self._start = memoryview(start)
        self._kind, self._packed = kind, packed

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(2**20), b""))
        start = bytes(self._start[:size])
        self._start = self._start[len(start) :] or memoryview(b"")
        with _reading(self._path, self._kind):
            data = start + self._rest.read(size - len(start)) if size > len(start) else start
        self.taken += len(data)
        if self._packed:
            check_ratio(self._packed.taken, self.taken, self._path)
        return data

    def unpack_ahead(self) -> None:
        """Refuse a decompression bomb before a reader spends minutes on the part that is always allowed."""
        assert self._packed is not None
        ahead = bytearray(self._start)
        with _reading(self._path, self._kind):
            while self._packed.taken <= ALWAYS_ALLOWED_PACKED and (data := self._rest.read(_CHUNK_BYTES)):
                ahead += data
                check_ratio(self._packed.taken, len(ahead), self._path)
        self._start = memoryview(ahead)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_CUR:
            offset -= len(self._start)
        self._start = memoryview(b"")
        return self._rest.seek(offset, whence)

    def tell(self) -> int:
        return self._rest.tell() - len(self._start)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._kind == "file" and self._rest.seekable()


@contextmanager
def _reading(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise FeedError(
                f"Cannot read {path}: {error.strerror}. Check the path and its rights."
            ) from error
        raise FeedError(
            f"{path} is a {kind} file that is truncated or damaged ({error}). Copy or download it again."
        ) from error


def _open_gzip(file: OpenFile) -> Any:
    import gzip

    return gzip.GzipFile(fileobj=file.stream, mode="rb")


def _open_zstd(file: OpenFile) -> Any:
    return pa.CompressedInputStream(pa.PythonFile(file.stream, mode="r"), "zstd")


class _Bzip2(io.BufferedIOBase):
    """`bz2.BZ2File` takes a damaged later stream for the end of the file, and Arrow fails on an empty one."""

    def __init__(self, file: OpenFile) -> None:
        self._compressed = file.stream
        self._decompressor = BZ2Decompressor()

    def read(self, size: int | None = -1, /) -> bytes:
        assert size is not None
        assert size >= 0
        data = bytearray()
        while len(data) < size and (chunk := self._next_input()) is not None:
            data += self._decompressor.decompress(chunk, size - len(data))
        return bytes(data)

    def _next_input(self) -> bytes | None:
        """None after the last stream. Zeros after a stream are padding, as in gzip and xz."""
        if not self._decompressor.eof:
            if not self._decompressor.needs_input:
                return b""
            if chunk := self._compressed.read(_CHUNK_BYTES):
                return chunk
            raise EOFError("it ends in the middle of a stream")
        chunk = self._decompressor.unused_data
        while not (chunk := chunk.lstrip(b"\0")):
            if not (chunk := self._compressed.read(_CHUNK_BYTES)):
                return None
        self._decompressor = BZ2Decompressor()
        return chunk


class _Xz(io.BufferedIOBase):
    """`lzma.LZMAFile` takes padding, or a damaged later stream, for the end of the file."""

    def __init__(self, file: OpenFile) -> None:
        self._compressed = file.seekable()  # the streams are found from the end
        self._xz: Any = None

    def read(self, size: int | None = -1, /) -> bytes:
        import xz

        try:
            if self._xz is None:
                self._xz = xz.XZFile(self._compressed)  # type: ignore[arg-type]
            return bytes(self._xz.read(size))
        except (xz.XZError, ValueError) as error:
            raise EOFError(error) from error

    def close(self) -> None:
        if self._xz is not None:
            self._xz.close()
        super().close()


# Each with its first bytes. A file may hold several compressed streams, and all must be intact.
_COMPRESSIONS: dict[str, tuple[re.Pattern[bytes], Callable[[OpenFile], IO[bytes] | io.BufferedIOBase]]] = {
    "gzip": (re.compile(rb"\x1f\x8b"), _open_gzip),
    "bzip2": (re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)"), _Bzip2),
    "xz": (re.compile(rb"\xfd7zXZ\0"), _Xz),
    "zstd": (re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), _open_zstd),
}
