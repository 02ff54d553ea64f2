"""Reads a zip archive as a folder: `feeds.zip/stock.csv` is a file in it."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

from inlade.errors import FeedError
from inlade.formats.batches import DAMAGE, check_archive
from inlade.formats.registry import ZIP_START
from inlade.model.urls import is_url

_ARCHIVE = re.compile(r"\.zip(?:\?[^/]*)?(?=/|$)", re.IGNORECASE)
_MAX_MEMBERS = 10_000
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of the name and the extra field
_DESCRIPTOR_SIZES = (0, 12, 16, 20, 24)  # of the optional record after a member's data


def split_member(path: str) -> tuple[str, str]:
    """Split a path into the stored file and, if that is an archive, the member's path within it."""
    for match in _ARCHIVE.finditer(path):
        archive = path[: match.end()]
        if archive.count("/") > 2 if is_url(archive) else Path(archive).is_file():
            return archive, path[match.end() + 1 :]
    return path, ""


def is_archive(path: str) -> bool:
    file, member = split_member(path)
    return (
        not member
        and any(match.end() == len(file) for match in _ARCHIVE.finditer(file))
        and not Path(file).is_dir()
    )


@contextmanager
def open_archive(stream: IO[bytes], name: str) -> Iterator[ZipFile]:
    try:
        archive = ZipFile(stream)
    except DAMAGE as error:
        raise FeedError(
            f"{name} is no zip archive, or is truncated ({error}). Copy or download it again."
        ) from error
    with archive:
        names = archive.namelist()
        if len(names) > _MAX_MEMBERS:
            raise FeedError(
                f"{name} has {len(names):,} files, and the limit is {_MAX_MEMBERS:,}. Unpack it first."
            )
        if len(set(names)) < len(names):
            raise FeedError(f"{name} has two files of one name, of which one would be lost. Pack it again.")
        check_archive(archive, stream.seek(0, os.SEEK_END), name)
        yield archive


def check_index(archive: ZipFile, stream: IO[bytes], name: str) -> None:
    """Refuse unlisted members: `zipfile` misses them in joined archives, or after a damaged index."""
    listed = {member.header_offset for member in archive.infolist()}
    starts = {0}  # where another member could begin
    try:
        for member in archive.infolist():
            stream.seek(member.header_offset)
            lengths = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
            end = stream.tell() + sum(lengths) + member.compress_size
            starts.update(end + size for size in _DESCRIPTOR_SIZES)
        for start in starts - listed:
            stream.seek(start)
            if stream.read(len(ZIP_START)) == ZIP_START:
                raise EOFError("it holds files that its index does not list")
    except (*DAMAGE, ValueError, struct.error) as error:
        raise FeedError(
            f"{name} is damaged, or is several zip archives joined ({error}). Copy or pack it again."
        ) from error


def members(archive: ZipFile) -> list[str]:
    """The files at any depth, except hidden ones and those that macOS adds."""
    return [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not re.search(r"(?:^|/)(?:\.(?!/)|__MACOSX/|~\$)", name)
    ]


def open_member(archive: ZipFile, member: str, name: str) -> IO[bytes]:
    try:
        return archive.open(member)
    except KeyError:
        raise FeedError(f"There is no file {name}.") from None
    except (*DAMAGE, RuntimeError) as error:
        cause = "it has a password" if "password" in str(error) else error
        raise FeedError(f"{name} cannot be unpacked: {cause}. Unpack it first.") from error
