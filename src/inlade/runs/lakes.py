"""Opens a project's lake, and lists its versions for `inlade lake`."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from inlade.errors import UsageError
from inlade.ingest.feed_names import feed_name
from inlade.lake.stores import LocalStore, OverlayStore, Store, prepare_lake
from inlade.lake.versions import Lake, Version
from inlade.mapping.casts import as_text
from inlade.mapping.names import nearest
from inlade.model.feeds import ReadOptions
from inlade.model.results import json_time
from inlade.model.sources import FeedDefinition
from inlade.project.location import nearest_project
from inlade.runs.home import home_folder
from inlade.state.sqlite_file import prepare_home

if TYPE_CHECKING:
    from inlade.project.definitions import ProjectFile


@contextmanager
def open_lake(
    home: Path, address: str | None, dry_run: bool = False, overlay: Path | None = None
) -> Iterator[Lake]:
    """The processes of one dry run share what they stage through `overlay`."""
    scratch = home / "work" / f"lake-{uuid4()}"
    store: Store = LocalStore(Path(address or home / "lake"))
    if address and "://" in address:
        from inlade.lake.remote import RemoteStore

        prepare_home(home)
        store = remote = RemoteStore(address, scratch / "copies")
        if not dry_run:
            remote.prepare()
    elif address and not dry_run:
        prepare_lake(Path(address))
    try:
        yield Lake(OverlayStore(store, overlay or scratch / "dry-run") if dry_run else store)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def project_or_none(path: Path | None) -> "ProjectFile | None":
    if (path := path or nearest_project()) is None:
        return None
    from inlade.project.reader import read_valid_project

    return read_valid_project(path)


def name_in_lake(project: "ProjectFile", feed: FeedDefinition, read: ReadOptions, alias: str | None) -> str:
    def suffix_of(connection: str) -> str:
        return f"@{alias}" if project.reading_alias(connection, alias) else ""

    return feed_name(feed, read, project.folder, suffix_of)


@dataclass(frozen=True)
class LakeView:
    lake: Lake
    project: "ProjectFile | None"
    alias: str | None

    def versions(self, name: str | None) -> list[Version]:
        """List the versions of a feed, an import's feed, a source's feeds, or all feeds, newest first."""
        return [version for feed in self._feeds(name) for version in self.lake.versions(feed)]

    def version(self, name: str, number: int | None) -> Version:
        feed, *others = self._feeds(name)
        if others:
            raise UsageError(f"{name} has several feeds. Name one, such as {feed!r}.")
        version = self.lake.version(feed, number) if number else next(self.lake.versions(feed), None)
        if version is None:
            raise UsageError(f"The lake has no version {number} of {feed}.")
        return version

    def rows(self, version: Version, most: int) -> list[dict[str, str | None]]:
        staged = self.lake.rows_of(version)
        rows: list[dict[str, str | None]] = []
        names = staged.layout.columns
        for batch in staged.batches(names):
            cells = [as_text(batch[name][: most - len(rows)]).to_pylist() for name in names]
            rows += [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
            if len(rows) >= most:
                break
        return rows

    def to_dict(self, version: Version) -> dict[str, object]:
        manifest = version.manifest
        return {
            "feed": manifest.name,
            "version": version.number,
            "kind": "full" if version.is_full else "increment",
            "created_at": json_time(manifest.created_at),
            "rows": manifest.rows,
            "watermark": manifest.coverage.watermark,
            "origin": list(manifest.origin),
            "checksum": manifest.checksum,
            "path": self.lake.address_of(version),
        }

    def _feeds(self, name: str | None) -> list[str]:
        names, project = self.lake.names(), self.project
        if name is None or name in names:
            return [name] if name else names
        if project and (entry := project.runnable.get(name)):
            feed = name_in_lake(project, entry.source, entry.read, self.alias)
            if feed in names:
                return [feed]
        if of_source := [feed for feed in names if feed.partition(":")[0] == name]:
            return of_source
        near = nearest(name, names)
        advice = f"Did you mean {near}?" if near else "`inlade lake` lists what it has."
        raise UsageError(f"The lake has no version of {name!r}. {advice}")


@contextmanager
def view_lake(path: Path | None, alias: str | None) -> Iterator[LakeView]:
    project = project_or_none(path)
    with open_lake(home_folder(path), project.lake if project else None, dry_run=True) as lake:
        yield LakeView(lake, project, alias)
