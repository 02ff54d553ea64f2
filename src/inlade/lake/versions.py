"""Keeps each feed as immutable, numbered versions, and finds them again."""

import filecmp
import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice, takewhile
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from inlade.errors import FeedError, StorageError
from inlade.lake.manifests import (
    Coverage,
    Failure,
    KeyList,
    Manifest,
    checksum_of,
    lineage_of,
    parse_manifest,
    write_manifest,
)
from inlade.lake.staged import StagedVersion, reading, write_rows
from inlade.lake.stores import (
    DRAFT_PREFIX,
    MANIFEST,
    LocalStore,
    Store,
    draft_name,
    numbers_among,
    version_folder,
)
from inlade.model.feeds import Feed, Layout
from inlade.model.frozen import frozen
from inlade.model.serialization import from_stored

_ROWS = "rows.parquet"
_KEYS = "keys.parquet"
_MARKS = "marks.parquet"
_FAILURE = "failure.json"
_FEED_FOLDER = re.compile(r"[a-z0-9_]*-[0-9a-f]{16}")
_COMPARED = 4  # the latest versions, among which a new one's files are looked for

OnRows = Callable[[int], None]


@frozen
class Version:
    number: int
    manifest: Manifest
    after: int = 0  # for a merged version, only the part after the version of this number is meant

    @property
    def is_full(self) -> bool:
        return self.manifest.coverage.is_full and not self.after

    @property
    def first_number(self) -> int:
        """The number of the first version that this one stands for."""
        return max(self.manifest.merged.first, self.after + 1) if self.manifest.merged else self.number

    @property
    def news_at(self) -> datetime:
        return self.manifest.news_at or self.manifest.created_at


class Lake:
    """The lake has a folder for each feed, which has a folder for each version."""

    def __init__(self, root: Path | Store) -> None:
        self._store = LocalStore(root) if isinstance(root, Path) else root
        self.address = self._store.address
        self._verified: set[tuple[Path, int, int]] = set()  # files, each with its size and time

    def stage(self, name: str, feed: Feed, on_rows: OnRows | None = None) -> StagedVersion:
        """Read the feed into the next version of `name`. `on_rows` is given the size of each batch."""
        with self.drafting(name) as draft:
            draft.write(feed, on_rows)
            version = draft.publish()
        return self.rows_of(version)

    @contextmanager
    def drafting(self, name: str) -> Iterator["Draft"]:
        """Start a new version. Nothing is left of a draft that the block does not publish."""

        def publish(manifest: Manifest) -> Version:
            recent = list(islice(self.versions(name), _COMPARED))
            if last := next(iter(recent), None):
                lineage = lineage_of(last.manifest.id)
                manifest = replace(manifest, id=lineage + manifest.id[len(lineage) :])
            if last and not manifest.news_at and last.manifest.checksum == manifest.checksum:
                manifest = replace(manifest, news_at=last.news_at)
            holders = self._share(folder, manifest, recent)
            paths = {file: _path_in_feed(holder, file) for file, holder in holders.items()}
            write_manifest(folder / MANIFEST, manifest := replace(manifest, paths=paths))
            version = Version(self._store.publish(folder, _folder(name)), manifest)
            # Whoever removes a version looks for others that need its files only once its manifest has gone.
            if not all(self.version(name, holder.number) for holder in holders.values()):
                copies = {file: self._store.local(self._path(version, file)) for file in holders}
                version = self._amend(Version(version.number, replace(manifest, paths={})), copies, folder)
            self._verified.add(_state(self._store.local(self._path(version, _ROWS))))
            return version

        with self._draft_folder() as folder:
            yield Draft(name, folder, publish)

    @contextmanager
    def _draft_folder(self) -> Iterator[Path]:
        folder = self._store.drafts / draft_name()
        try:
            folder.mkdir(parents=True)
            yield folder
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise StorageError(
                f"Cannot stage the feed in {folder.parent}: {cause}. "
                "Free some space there, or set INLADE_HOME to another folder."
            ) from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def versions(self, name: str) -> Iterator[Version]:
        """Yield the versions, newest first. Each manifest is read only when it is needed."""
        return self._versions_in(_folder(name))

    def chain(self, name: str, last: int | None = None) -> list[Version]:
        """Return the newest full version up to `last` and the increments after it. Empty if none is full."""
        chain = []
        for version in self.versions(name):
            if last is None or version.first_number <= last:
                chain.append(version if last is None else replace(version, number=min(version.number, last)))
                if version.is_full:
                    return chain[::-1]
        return []

    def after(self, name: str, number: int) -> list[Version]:
        """Return what came after the version of this number, oldest first."""
        later = takewhile(lambda version: version.number > number, self.versions(name))
        return [
            replace(version, after=number) if version.first_number <= number else version for version in later
        ][::-1]

    def find(self, name: str, number: int, version_id: str) -> Version | None:
        """Return the version, or the merged one that contains it. None if it is gone or of another lake."""
        if version := self.version(name, number):
            return version if version.manifest.id == version_id else None
        holder = next(iter(self.after(name, number)), None)
        merged = holder.manifest.merged if holder and holder.after else None
        if holder and merged and lineage_of(version_id) in merged.lineages:
            return Version(number, replace(holder.manifest, id=version_id))
        return None

    def names(self) -> list[str]:
        newest = (next(self._versions_in(folder), None) for folder in self._feed_folders())
        return sorted(version.manifest.name for version in newest if version)

    def version(self, name: str, number: int) -> Version | None:
        return self._version_in(_folder(name), number)

    def rows_of(self, version: Version) -> StagedVersion:
        manifest = version.manifest
        path = self._checked(version, _ROWS, manifest.checksum)
        rows = StagedVersion.of_file(manifest.name, version.number, manifest.layout, path)
        return replace(rows, skipped=manifest.skipped, news_at=version.news_at)

    def open_keys(self, version: Version) -> StagedVersion:
        keys = version.manifest.keys
        assert keys is not None
        layout = Layout(keys.columns, keys.columns, textual=False)
        path = self._checked(version, _KEYS, keys.checksum)
        return StagedVersion.of_file(version.manifest.name, version.number, layout, path)

    def failure(self, name: str) -> Failure | None:
        """Return the failure of the feed's latest extract, if it failed."""
        path = f"{_folder(name)}/{_FAILURE}"
        with reading(f"{self.address}/{path}"):
            content = self._store.read(path)
        try:
            if content is None or not (stored := json.loads(content)):
                return None
            return from_stored(Failure, stored)
        except (ValueError, KeyError, TypeError):
            return Failure(datetime.now(UTC), f"{self.address}/{path} is damaged.")

    def note_outcome(self, name: str, error: str | None, home: str | None = None) -> None:
        """Let every machine that shares the lake know how the feed's latest extract ended."""
        if error is None and self.failure(name) is None:
            return
        stored = {} if error is None else {"at": datetime.now(UTC).isoformat(), "error": error, "home": home}
        try:
            self._store.write(f"{_folder(name)}/{_FAILURE}", json.dumps(stored).encode())
        except OSError as fault:
            raise StorageError(f"Cannot write in {self.address}: {fault.strerror}.") from fault

    def address_of(self, version: Version) -> str:
        """Return the address at which other tools can read the version's rows."""
        return f"{self.address}/{self._path(version, _ROWS)}"

    def marks_of(self, version: Version) -> pa.Table:
        """Return the columns `first` and `last` for each row of a merged version. See `compaction`."""
        assert version.manifest.merged is not None
        path = self._checked(version, _MARKS, version.manifest.merged.checksum)
        with reading(path), pq.ParquetFile(path) as file:
            return file.read(use_threads=False)

    def merge(self, number: int, manifest: Manifest, rows: StagedVersion, marks: pa.Table) -> None:
        """Put a merged version in the place of its last one. The old files stay, until `remove_merged`."""
        assert manifest.merged is not None
        with self._draft_folder() as folder:
            files = {file: folder / file for file in (_ROWS, _MARKS)}
            shutil.copyfile(rows.path, files[_ROWS])  # which may be an old version's own file
            pq.write_table(marks, files[_MARKS])
            manifest = replace(
                manifest,
                layout=rows.layout,
                schema=_types_of(rows),
                packed=len(rows.packed),
                rows=rows.rows,
                checksum=checksum_of(files[_ROWS]),
                merged=replace(manifest.merged, checksum=checksum_of(files[_MARKS])),
                paths={file: f"{number:06}/{uuid4().hex[:8]}-{file}" for file in files},
            )
            self._amend(Version(number, manifest), files, folder)

    def remove(self, name: str, versions: Sequence[Version]) -> None:
        """Remove versions. A file that another version shares stays until that is removed too."""
        with self._removing():
            for version in versions:
                self._store.discard(f"{version_folder(_folder(name), version.number)}/{MANIFEST}")
            holders = {
                int(path.partition("/")[0]) for version in versions for path in _paths_in_feed(version)
            }
            self._clear(_folder(name), holders | {version.number for version in versions})

    def remove_merged(self, name: str, before: datetime | None) -> None:
        """Remove the versions and files that were replaced by a merge before that time, or at any time."""
        folder, merged = _folder(name), []
        replaced: list[Version] = []
        with self._removing():
            numbers = numbers_among(self._store.names(folder))
            for version in self.versions(name):
                if version.manifest.merged and (before is None or version.manifest.merged.at < before):
                    within = (number for number in numbers if version.first_number <= number < version.number)
                    replaced += filter(None, (self._version_in(folder, number) for number in within))
                    merged.append(version.number)
            self.remove(name, replaced)
            self._clear(folder, merged, are_whole=True)

    def remove_unfinished(self, before: datetime) -> None:
        """Remove what killed processes left of their versions, and the folders of feeds that have none."""

        def is_old(folder: str) -> bool:
            with suppress(FileNotFoundError):  # it was published just now
                return self._store.changed_at(folder) < before
            return False

        with self._removing():
            for name in self._store.names(""):
                if name.startswith(DRAFT_PREFIX) and is_old(name):
                    with suppress(FileNotFoundError):
                        self._store.remove(name)
            for feed in self._feed_folders():
                numbers = numbers_among(self._store.names(feed))
                unfinished = [number for number in numbers if not self._version_in(feed, number)]
                self._clear(feed, [number for number in unfinished if is_old(version_folder(feed, number))])
                if not numbers:
                    self._store.discard(f"{feed}/{_FAILURE}")
                    self._store.discard(feed)

    def _share(self, draft: Path, manifest: Manifest, recent: list[Version]) -> dict[str, Version]:
        """Drop the draft's files that a recent version has. Returns each, with the version that has it."""
        holders = {}
        for file, checksum in _checksums(manifest).items():
            equal = (version for version in recent if _checksums(version.manifest).get(file) == checksum)
            if holder := next(equal, None):
                path = self._path(holder, file)
                with suppress(OSError, StorageError):  # a file that is damaged or gone is not shared
                    is_whole = filecmp.cmp(self._store.local(path), draft / file, shallow=False)
                    if is_whole and self._store.share(path, draft / file):
                        holders[file] = holder
        return holders

    def _amend(self, version: Version, files: dict[str, Path], draft: Path) -> Version:
        for file, source in files.items():
            self._store.add(source, self._path(version, file))
        write_manifest(draft / MANIFEST, version.manifest)
        self._store.add(draft / MANIFEST, self._path(version, MANIFEST))
        return version

    def _clear(self, folder: str, numbers: Collection[int], are_whole: bool = False) -> None:
        """Remove the files that no manifest names from these versions' folders."""
        if not numbers:
            return
        stored = numbers_among(self._store.names(folder))
        versions = {number: version for number in stored if (version := self._version_in(folder, number))}
        needed = {path for version in versions.values() for path in _paths_in_feed(version)}
        holders = {int(path.partition("/")[0]) for path in needed}
        # A run in flight may still read the files that a version had before it was merged.
        for number in sorted(numbers if are_whole else set(numbers) - versions.keys()):
            subfolder = version_folder(folder, number)
            if number in holders or number in versions:
                for name in self._store.names(subfolder):
                    if name.endswith(".parquet") and f"{number:06}/{name}" not in needed:
                        self._store.discard(f"{subfolder}/{name}")
            else:
                with suppress(FileNotFoundError):
                    self._store.remove(subfolder)

    @contextmanager
    def _removing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot remove {error.filename or self.address}: {error.strerror}."
            ) from error

    def _feed_folders(self) -> list[str]:
        with reading(self.address):
            return list(filter(_FEED_FOLDER.fullmatch, self._store.names("")))

    def _versions_in(self, folder: str) -> Iterator[Version]:
        with reading(f"{self.address}/{folder}"):
            numbers = numbers_among(self._store.names(folder))
        below = math.inf  # those that have been merged may still be there
        for number in reversed(numbers):
            if number < below and (version := self._version_in(folder, number)):
                below = version.first_number
                yield version

    def _version_in(self, folder: str, number: int) -> Version | None:
        path = f"{version_folder(folder, number)}/{MANIFEST}"
        with reading(f"{self.address}/{path}"):
            content = self._store.read(path)
        return None if content is None else Version(number, parse_manifest(content, f"{self.address}/{path}"))

    def _checked(self, version: Version, file: str, checksum: str) -> Path:
        shown = f"{self.address}/{self._path(version, file)}"
        with reading(shown):
            path = self._store.local(self._path(version, file))
            if (state := _state(path)) not in self._verified and checksum_of(path) != checksum:
                raise StorageError(
                    f"{shown} has changed since it was staged. Remove its folder, and run a full load."
                )
        self._verified.add(state)
        return path

    def _path(self, version: Version, file: str) -> str:
        return f"{_folder(version.manifest.name)}/{_path_in_feed(version, file)}"


class Draft:
    """A version that no reader can see yet."""

    def __init__(self, name: str, folder: Path, publish: Callable[[Manifest], Version]) -> None:
        self._name = name
        self._folder = folder
        self._publish = publish
        self._manifest: Manifest | None = None

    def write(self, feed: Feed, on_rows: OnRows | None = None) -> StagedVersion:
        rows = self._write(_ROWS, feed, on_rows)
        self._manifest = Manifest(
            name=self._name,
            id=str(uuid4()),
            created_at=datetime.now(UTC),
            origin=feed.origin,
            layout=feed.layout,
            schema=_types_of(rows),
            rows=rows.rows,
            checksum=checksum_of(rows.path),
            coverage=Coverage(),
            keys=None,
            skipped=tuple(feed.skipped()),
            packed=len(rows.packed),
        )
        return rows

    def write_keys(self, feed: Feed, on_rows: OnRows | None = None) -> None:
        assert self._manifest is not None
        written = self._write(_KEYS, feed, on_rows)
        keys = KeyList(feed.layout.columns, written.rows, checksum_of(written.path))
        self._manifest = replace(self._manifest, keys=keys)

    def publish(
        self,
        coverage: Coverage | None = None,
        repeats_to: str | None = None,
        news_at: datetime | None = None,
    ) -> Version:
        assert self._manifest is not None
        manifest = replace(self._manifest, repeats_to=repeats_to, news_at=news_at)
        return self._publish(replace(manifest, coverage=coverage or Coverage()))

    def _write(self, file: str, feed: Feed, on_rows: OnRows | None) -> StagedVersion:
        write_rows(self._folder / file, feed.batches, on_rows)
        written = StagedVersion.of_file(self._name, 0, feed.layout, self._folder / file)
        if written.rows != (counted := feed.counted()):
            raise FeedError(
                f"{', '.join(feed.origin)} has {counted:,} records, but {written.rows:,} were read. "
                "Nothing was loaded. Check that the source is whole and is not being written to."
            )
        return written


def _types_of(rows: StagedVersion) -> tuple[tuple[str, str], ...]:
    return tuple((field.name, str(field.type)) for field in rows.schema)


def _checksums(manifest: Manifest) -> dict[str, str]:
    """Return the checksum of each of the version's files."""
    others = {_KEYS: manifest.keys, _MARKS: manifest.merged}
    return {_ROWS: manifest.checksum} | {file: part.checksum for file, part in others.items() if part}


def _path_in_feed(version: Version, file: str) -> str:
    return version.manifest.paths.get(file, f"{version.number:06}/{file}")


def _paths_in_feed(version: Version) -> list[str]:
    return [_path_in_feed(version, file) for file in _checksums(version.manifest)]


def _state(file: Path) -> tuple[Path, int, int]:
    status = file.stat()
    return file, status.st_size, status.st_mtime_ns


def _folder(name: str) -> str:
    # The digest keeps names apart that differ in case, or in characters that a path cannot hold.
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:48]}-{digest}"
