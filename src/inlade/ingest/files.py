"""Extracts a feed's files: all of them, or those that no version has yet."""

import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import printable
from inlade.formats.rare_fields import passed_through
from inlade.ingest.extracts import CounterFactory, Extract, with_known_fields
from inlade.lake.manifests import Coverage, checksum_of
from inlade.lake.versions import Lake, Version
from inlade.loading.feeds import HeaderTest, known_to_any
from inlade.model import arrays
from inlade.model.feeds import FILE, Feed, ReadOptions
from inlade.model.file_names import stamp_of
from inlade.model.sources import FileFeed
from inlade.model.urls import WEB, is_url, split_url
from inlade.sources.archives import split_member
from inlade.sources.files import open_files
from inlade.sources.partition_folders import split_partitions
from inlade.sources.paths import FileFinder, is_plugin_url
from inlade.sources.remote import Remote
from inlade.sources.streams import local_path, open_stored


def pick_files(feed: FileFeed, remote: Remote, may_be_gone: bool = False) -> list[str]:
    """List the files to read, with archives unopened. If `may_be_gone`, a missing path is no error."""
    finder = FileFinder(remote)
    files = finder.stored([path for path in feed.paths if not (may_be_gone and _is_gone(path, finder))])
    if feed.pick == "newest" and len(files) > 1:
        return [_newest(files, remote)]
    return files


def _newest(files: list[str], remote: Remote) -> str:
    """Go by the dates in the names, as an old file that is sent again has the latest modification time."""
    stamps = [stamp_of(split_member(file)[0]) for file in files]
    ranks = [stamp.rank if stamp else () for stamp in stamps]
    if len(set(map(len, ranks))) == 1:  # all have as many dates, counting any in their folders' names
        highest = max(ranks)
        files = [file for file, rank in zip(files, ranks, strict=True) if rank == highest]
    if len(files) == 1:
        return files[0]
    return max(reversed(files), key=lambda file: _changed_at(split_member(file)[0], remote))


def _is_gone(path: str, finder: FileFinder) -> bool:
    try:
        return not finder.stored([path])
    except UsageError as error:
        if error.__cause__:
            raise
        return True


@contextmanager
def open_picked(
    feed: FileFeed, read: ReadOptions, is_known: HeaderTest, with_checksum: bool = False
) -> Iterator[Feed]:
    with closing(Remote(feed.source.access)) as remote:
        files = list(map(_shortened, pick_files(feed, remote)))
        with open_files(FileFinder(remote).unpacked(files), read, is_known, remote) as opened:
            if with_checksum:
                opened = replace(opened, checksum=checksum_of(local_path(files[0], remote)))
            yield opened


def _shortened(file: str) -> str:
    """Name a file from the current folder, unless that would cut off one of its partitions."""
    short = os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
    return short if split_partitions(short)[1] == split_partitions(file)[1] else file


def extract_files(
    lake: Lake, extract: Extract, feed: FileFeed, folder: Path, counter: CounterFactory
) -> Version | None:
    """Files are known by their path from `folder`, so that a project can move."""
    chain = lake.chain(extract.name) if feed.is_incremental and not extract.is_full else []
    known = {name: mark for version in chain for name, mark in version.manifest.coverage.files.items()}
    with closing(Remote(feed.source.access)) as remote:
        names = {file: _name_from(folder, file) for file in pick_files(feed, remote, may_be_gone=bool(chain))}
        marks = {}
        if feed.is_incremental:
            marks = {
                name: mark
                for file, name in names.items()
                if (mark := _mark_if_new(file, known.get(name), remote))
            }
            names = {file: name for file, name in names.items() if name in marks}
        if not names:
            return None
        files, is_known = FileFinder(remote).unpacked(names), known_to_any(extract.header_tests)
        with (
            open_files(files, extract.read, is_known, remote) as opened,
            lake.drafting(extract.name) as draft,
        ):
            origin = tuple(_name_from(folder, file) for file in opened.origin)
            batches = passed_through(
                with_known_fields(extract, opened).batches, partial(_renamed, folder=folder)
            )
            draft.write(replace(opened, origin=origin, batches=batches), counter(opened.estimated_rows))
            return draft.publish(Coverage(is_full=not chain or feed.pick == "newest", files=marks))


def in_order_of_arrival(files: list[str], chain: list[Version], folder: Path, remote: Remote) -> list[str]:
    """Sort files as an incremental feed has staged them, with those that it has yet to stage last."""
    marks = (named for version in chain for named in version.manifest.coverage.files.items())
    staged = {name: (place, mark) for place, (name, mark) in enumerate(marks)}

    def place_of(file: str) -> float:
        place, mark = staged.get(_name_from(folder, file), (0, None))
        return math.inf if mark is None or _mark_if_new(file, mark, remote) else place

    return sorted(files, key=place_of)


def _name_from(folder: Path, file: str) -> str:
    return printable(file if is_url(file) else os.path.relpath(file, folder))


def _changed_at(file: str, remote: Remote) -> str:
    if not is_url(file):
        return f"{Path(file).stat().st_mtime_ns:020}"
    if split_url(file).scheme not in WEB and not is_plugin_url(file):
        if not (entry := remote.server(file).entry(file)):
            return ""
        if entry.changed_at:
            return entry.changed_at
    raise UsageError(f"`pick: newest` needs the times of files, which {file} does not give.")


def _mark_if_new(path: str, known: str | None, remote: Remote) -> str | None:
    """Return the file's size, time and checksum, or None if its content is known, though it was touched."""
    if is_plugin_url(path):
        raise UsageError(f"{path} gives rows and no files, so it cannot be `incremental`.")
    file, (known_stamp, _, known_checksum) = split_member(path)[0], (known or "").rpartition(" ")
    try:
        if is_url(file):
            stamp = remote.stamp(file, known_stamp or None)
            is_same = not remote.has(file)
        else:
            status = Path(file).stat()
            stamp = f"{status.st_size} {status.st_mtime_ns}"
            is_same = stamp == known_stamp
        if is_same:
            return None
        with open_stored(file, remote):  # from here on it must not change, or the mark would be another's
            checksum = checksum_of(local_path(file, remote))
    except OSError as error:
        raise FeedError(f"Cannot read {file}: {error.strerror}.") from error
    return None if checksum == known_checksum else f"{stamp} {checksum}"


def _renamed(batches: Iterator[pa.RecordBatch], folder: Path) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        files = batch[FILE]
        names = arrays.strings([_name_from(folder, file) for file in files.dictionary.to_pylist()])
        place = batch.schema.get_field_index(FILE)
        yield batch.set_column(place, FILE, pa.DictionaryArray.from_arrays(files.indices, names))
