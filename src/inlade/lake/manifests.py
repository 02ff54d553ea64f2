"""Reads and writes the JSON manifest that describes a staged version."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, field
from datetime import datetime
from pathlib import Path

from inlade.errors import StorageError
from inlade.formats.atomic_files import atomic_write
from inlade.model.feeds import Layout, SkippedRow
from inlade.model.frozen import frozen
from inlade.model.serialization import from_stored

_FORMAT_VERSION = 3
_UNPACKED_FORMAT_VERSION = 2  # which earlier releases can read


@frozen
class Coverage:
    """Which of the source's rows a version holds, and where the next extract continues."""

    is_full: bool = True  # false for an increment, which adds to the versions before it
    recipe: str | None = None  # a digest of what was asked for; an increment needs the same one before it
    since: str | None = None  # the cursor value from which an increment was read
    watermark: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # each file staged so far, with its size and time
    column: str | None = None  # the cursor
    read_at: str | None = None  # when the source was asked, in UTC
    is_range: bool = False  # read by --since; the next extract continues from the version before it
    has_late_rows: bool = False  # some rows that the version before lacks are not past its watermark
    ignored: str | None = None  # the highest cursor value, if that is in the future
    fell_from: str | None = None  # a higher watermark, whose rows have gone from the source
    reread: str | None = None  # why the version is full, though an increment was asked for
    went_back: str | None = None  # which rows hold other values than when they were read


@frozen
class KeyList:
    """The keys of all the source's rows at the time of an increment."""

    columns: tuple[str, ...]
    rows: int
    checksum: str


@frozen
class Merged:
    """Describes a version that replaces all those from the number `first` up to its own."""

    first: int
    lineages: tuple[str, ...]  # the lineages of their ids
    at: datetime
    shared_columns: tuple[str, ...]  # the columns that all of them had
    last_columns: tuple[str, ...]
    checksum: str = ""  # of the marks, which say in which of them each row was


@frozen
class Manifest:
    name: str
    id: str  # tells this version from that of the same number in another lake
    created_at: datetime
    origin: tuple[str, ...]
    layout: Layout
    schema: tuple[tuple[str, str], ...]  # each column's name and Arrow type
    rows: int
    checksum: str
    coverage: Coverage
    keys: KeyList | None
    skipped: tuple[SkippedRow, ...] = ()
    repeats_to: str | None = None  # a cursor value, up to which the version before has all these rows
    news_at: datetime | None = None  # if this version has nothing new, the time of the last one that had
    merged: Merged | None = None
    paths: Mapping[str, str] = field(default_factory=dict)  # of files that are not in their usual place
    packed: int = 0  # how many columns the file keeps in one; see `rare_fields`


@frozen
class Failure:
    """An extract that left no version."""

    at: datetime
    error: str
    home: str | None = None  # if the extract has only begun or was killed: a digest of its host and home


def lineage_of(version_id: str) -> str:
    """Return the start of an id, which each version inherits from the one before it."""
    return version_id[:8]


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(path: Path, manifest: Manifest) -> None:
    stored = {"format_version": _FORMAT_VERSION, **asdict(manifest)}
    if not manifest.packed:
        stored["format_version"] = _UNPACKED_FORMAT_VERSION
        del stored["packed"]
    with atomic_write(path) as file:
        file.write(json.dumps(stored, indent=1, default=datetime.isoformat).encode())


def parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        stored = json.loads(content)
        if (format_version := stored["format_version"]) > _FORMAT_VERSION:
            raise StorageError(
                f"{where} has format version {format_version}, and this Inlade reads up to "
                f"version {_FORMAT_VERSION}. Upgrade Inlade."
            )
        del stored["format_version"]
        return from_stored(Manifest, stored)
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"The manifest {where} is damaged ({error!r}). Remove its folder, and run a full load."
        ) from error
