"""Keeps each feed as immutable, numbered versions, and finds them again."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from inlade.errors import FeedError, StorageError
from inlade.lake.manifests import (
    Coverage,
    Failure,
    KeyList,
    Manifest,
    checksum_of,
    parse_manifest,
    write_manifest,
)
from inlade.lake.staged import StagedVersion, reading
from inlade.lake.stores import (
    DRAFT_PREFIX,
    MANIFEST,
    LocalStore,
    Store,
    draft_name,
    numbers_among,
    version_folder,
)
from inlade.lake.writing import write_rows
from inlade.model.feeds import Feed, Layout

_ROWS = "rows.parquet"
_KEYS = "keys.parquet"
_FAILURE = "failure.json"
_FEED_FOLDER = re.compile(r"[a-z0-9_]*-[0-9a-f]{16}")

OnRows = Callable[[int], None]


@dataclass(frozen=True)
class Version:
    number: int
    manifest: Manifest

    @property
    def is_full(self) -> bool:
        return self.manifest.coverage.is_full

    @property
    def news_at(self) -> datetime:
        return self.manifest.news_at or self.manifest.created_at


class Lake:
    """A folder with a folder for each name, and in that one for each version."""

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
        """Nothing is left of a draft that the block does not publish."""
        folder = self._store.drafts / draft_name()

        def publish(manifest: Manifest) -> Version:
            last = next(self.versions(name), None)
            if last and not manifest.news_at and last.manifest.checksum == manifest.checksum:
                manifest = replace(manifest, news_at=last.news_at)
            write_manifest(folder / MANIFEST, manifest)
            version = Version(self._store.publish(folder, _folder(name)), manifest)
            self._verified.add(_state(self._store.local(self._path(version, _ROWS))))
            return version

        try:
            folder.mkdir(parents=True)
            yield Draft(name, folder, publish)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise StorageError(
                f"Cannot stage the feed in {folder.parent}: {cause}. "
                "Free some space there, or set INLADE_HOME to another folder."
            ) from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def versions(self, name: str) -> Iterator[Version]:
        """Newest first. A manifest is read only when its turn comes."""
        return self._versions_in(_folder(name))

    def chain(self, name: str, last: int | None = None) -> list[Version]:
        """The newest full version up to `last` and the increments after it, in order; or none."""
        chain = []
        for version in self.versions(name):
            if last is None or version.number <= last:
                chain.append(version)
                if version.is_full:
                    return chain[::-1]
        return []

    def names(self) -> list[str]:
        newest = (next(self._versions_in(folder), None) for folder in self._feed_folders())
        return sorted(version.manifest.name for version in newest if version)

    def version(self, name: str, number: int) -> Version | None:
        return self._version_in(_folder(name), number)

    def open(self, name: str, number: int) -> StagedVersion:
        if (version := self.version(name, number)) is None:
            raise StorageError(f"{self.address} has no version {number} of {name!r}. Load the feed again.")
        return self.rows_of(version)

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
        """That of the feed's latest extract, if it failed."""
        path = f"{_folder(name)}/{_FAILURE}"
        with reading(f"{self.address}/{path}"):
            content = self._store.read(path)
        try:
            stored = content is not None and json.loads(content)
            return Failure(datetime.fromisoformat(stored["at"]), stored["error"]) if stored else None
        except (ValueError, KeyError, TypeError):
            return Failure(datetime.now(UTC), f"{self.address}/{path} is damaged.")

    def note_outcome(self, name: str, error: str | None) -> None:
        """Let every machine that shares the lake know how the feed's latest extract ended."""
        if error is None and self.failure(name) is None:
            return
        stored = {} if error is None else {"at": datetime.now(UTC).isoformat(), "error": error}
        try:
            self._store.write(f"{_folder(name)}/{_FAILURE}", json.dumps(stored).encode())
        except OSError as fault:
            raise StorageError(f"Cannot write in {self.address}: {fault.strerror}.") from fault

    def address_of(self, version: Version) -> str:
        """Where other tools find its rows."""
        return f"{self.address}/{self._path(version, _ROWS)}"

    def remove(self, version: Version) -> None:
        self._remove(version_folder(_folder(version.manifest.name), version.number))

    def remove_unfinished(self, before: datetime) -> None:
        """Remove what killed processes left of their versions."""
        with reading(self.address):
            folders = [name for name in self._store.names("") if name.startswith(DRAFT_PREFIX)]
            for feed in self._feed_folders():
                numbers = numbers_among(self._store.names(feed))
                folders += [
                    version_folder(feed, each) for each in numbers if not self._version_in(feed, each)
                ]
            for folder in folders:
                with suppress(FileNotFoundError):  # it was published just now
                    if self._store.changed_at(folder) < before:
                        self._remove(folder)

    def _remove(self, folder: str) -> None:
        try:
            with suppress(FileNotFoundError):
                self._store.remove(folder)
        except OSError as error:
            raise StorageError(f"Cannot remove {self.address}/{folder}: {error.strerror}.") from error

    def _feed_folders(self) -> list[str]:
        with reading(self.address):
            return list(filter(_FEED_FOLDER.fullmatch, self._store.names("")))

    def _versions_in(self, folder: str) -> Iterator[Version]:
        with reading(f"{self.address}/{folder}"):
            numbers = numbers_among(self._store.names(folder))
        return filter(None, (self._version_in(folder, number) for number in reversed(numbers)))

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
        return f"{version_folder(_folder(version.manifest.name), version.number)}/{file}"


class Draft:
    """A version that no reader can see yet."""

    def __init__(self, name: str, folder: Path, publish: Callable[[Manifest], Version]) -> None:
        self._name = name
        self._folder = folder
        self._publish = publish
        self._manifest: Manifest | None = None
        self._keys: KeyList | None = None

    def write(self, feed: Feed, on_rows: OnRows | None = None) -> StagedVersion:
        rows = self._write(_ROWS, feed, on_rows)
        types = tuple((field.name, str(field.type)) for field in rows.schema)
        self._manifest = Manifest(
            self._name,
            str(uuid4()),
            datetime.now(UTC),
            feed.origin,
            feed.layout,
            types,
            rows.rows,
            checksum_of(rows.path),
            skipped=tuple(feed.skipped()),
        )
        return rows

    def write_keys(self, feed: Feed, on_rows: OnRows | None = None) -> None:
        keys = self._write(_KEYS, feed, on_rows)
        self._keys = KeyList(feed.layout.columns, keys.rows, checksum_of(keys.path))

    def publish(
        self,
        coverage: Coverage | None = None,
        repeats_to: str | None = None,
        news_at: datetime | None = None,
    ) -> Version:
        assert self._manifest is not None
        manifest = replace(self._manifest, repeats_to=repeats_to, news_at=news_at)
        return self._publish(replace(manifest, coverage=coverage or Coverage(), keys=self._keys))

    def _write(self, file: str, feed: Feed, on_rows: OnRows | None) -> StagedVersion:
        write_rows(self._folder / file, feed.batches, on_rows)
        written = StagedVersion.of_file(self._name, 0, feed.layout, self._folder / file)
        if written.rows != (counted := feed.counted()):
            raise FeedError(
                f"{', '.join(feed.origin)} has {counted:,} records, but {written.rows:,} were read. "
                "Nothing was loaded. Check that the source is whole and is not being written to."
            )
        return written


def _state(file: Path) -> tuple[Path, int, int]:
    status = file.stat()
    return file, status.st_size, status.st_mtime_ns


def _folder(name: str) -> str:
    # The digest keeps names apart that differ in case, or in characters that a path cannot hold.
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:48]}-{digest}"
