"""Extracting files: all that there are, or those that no version has yet."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats import arrays
from inlade.formats.batches import printable
from inlade.ingest.extracts import Counter, Extract
from inlade.lake.manifests import Coverage, checksum_of
from inlade.lake.versions import Lake, Version
from inlade.loading.feeds import HeaderTest, known_to_any
from inlade.model.feeds import FILE, Feed, ReadOptions
from inlade.model.sources import FileFeed
from inlade.sources.files import find_files, open_files


def picked(feed: FileFeed) -> list[str]:
    files = find_files(feed.paths)
    if feed.pick == "newest":
        return [max(reversed(files), key=lambda file: Path(file).stat().st_mtime_ns)]
    return files


def open_picked(feed: FileFeed, read: ReadOptions, is_known: HeaderTest) -> AbstractContextManager[Feed]:
    files = [os.path.relpath(f) if Path(f).is_relative_to(Path.cwd()) else f for f in picked(feed)]
    return open_files(files, read, is_known)


def extract_files(
    lake: Lake, extract: Extract, feed: FileFeed, folder: Path, counter: Counter
) -> Version | None:
    """Files are known by their path from `folder`, so that a project can move."""
    chain = lake.chain(extract.name) if feed.is_incremental and not extract.is_full else []
    known = {name: mark for each in chain for name, mark in each.manifest.coverage.files.items()}
    try:
        names = {file: printable(os.path.relpath(file, folder)) for file in picked(feed)}
    except UsageError as error:
        if not chain or isinstance(error.__cause__, OSError):
            raise
        return None  # the loaded files have been taken away
    marks = {}
    if feed.is_incremental:
        marks = {name: mark for file, name in names.items() if (mark := _news(file, known.get(name)))}
        names = {file: name for file, name in names.items() if name in marks}
    if not names:
        return None
    is_known = known_to_any(extract.header_tests)
    with open_files(list(names), extract.read, is_known) as opened, lake.drafting(extract.name) as draft:
        renamed = replace(opened, origin=tuple(names.values()), batches=_renamed(opened.batches, names))
        draft.write(renamed, counter(opened.estimated_rows))
        return draft.publish(Coverage(is_full=not chain or feed.pick == "newest", files=marks))


def _news(file: str, known: str | None) -> str | None:
    """The file's mark, unless its content is known. A file that was only touched or copied is not new."""
    try:
        status = Path(file).stat()
        stamp = f"{status.st_size} {status.st_mtime_ns} "
        if known and known.startswith(stamp):
            return None
        checksum = checksum_of(Path(file))
    except OSError as error:
        raise FeedError(f"Cannot read {file}: {error.strerror}.") from error
    return None if known and known.endswith(checksum) else stamp + checksum


def _renamed(batches: Iterator[pa.RecordBatch], names: dict[str, str]) -> Iterator[pa.RecordBatch]:
    by_shown = {printable(file): name for file, name in names.items()}
    for batch in batches:
        files = batch[FILE]
        own = arrays.strings([by_shown[file] for file in files.dictionary.to_pylist()])
        place = batch.schema.get_field_index(FILE)
        yield batch.set_column(place, FILE, pa.DictionaryArray.from_arrays(files.indices, own))
