"""Stores in the lake what is too large for an import's ledger row, and pins versions against cleaning."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from inlade.formats.atomic_files import atomic_write
from inlade.formats.batches import feed_batch
from inlade.lake.versions import Lake, Version
from inlade.loading.context import RunContext
from inlade.mapping.workspace import Workspace, storage_errors
from inlade.model.feeds import Feed, Layout

FORMAT = 1
_FOLDER = "pins"


def pin(run: RunContext, feed: str, number: int) -> None:
    """Keep `inlade clean` from removing this version and later ones while the run or its undo needs them."""
    with storage_errors(), atomic_write(run.folder / _FOLDER / f"{run.serial('pin'):06}.json") as file:
        file.write(json.dumps({"format": FORMAT, "feed": feed, "number": number}).encode())


def pins_in(run_folder: Path) -> list[tuple[str, int]]:
    with storage_errors():
        stored = [json.loads(path.read_bytes()) for path in run_folder.glob(f"**/{_FOLDER}/*.json")]
    return [(entry["feed"], entry["number"]) for entry in stored]


@dataclass(frozen=True)
class VersionName:
    """Identifies a version in the lake."""

    feed: str
    number: int
    id: str

    @classmethod
    def of(cls, version: Version) -> Self:
        return cls(version.manifest.name, version.number, version.manifest.id)

    def find(self, lake: Lake) -> Version | None:
        """Return the version, or None if it has been removed or this is another lake."""
        return lake.find(self.feed, self.number, self.id)


@dataclass(frozen=True)
class Position:
    applied: VersionName
    waiting: VersionName | None = None  # the list of open rejects, of which some may wait for a parent
    open_rejects: int = 0


@dataclass(frozen=True)
class StateStore:
    """Saves the state versions of one import in one database."""

    run: RunContext
    lake: Lake
    name: str
    address: str

    def save(self, kind: str, rows: Feed, keys: Feed | None = None, suffix: str = "") -> VersionName:
        with self.lake.drafting(f"{kind}/{self.name} in {self.address}{suffix}") as draft:
            draft.write(rows)
            if keys:
                draft.write_keys(keys)
            saved = VersionName.of(draft.publish())
        self.keep([saved])
        return saved

    def keep(self, versions: Iterable[VersionName | None]) -> None:
        """Pin these versions. After a rollback or an undo, the version in force is not the newest."""
        for version in filter(None, versions):
            pin(self.run, version.feed, version.number)


def feed_of(workspace: Workspace, query: str) -> Feed:
    """Present the rows of a query as a feed, in the query's order."""
    empty = workspace.arrow(f"from ({query}) limit 0")
    names, counted = tuple(empty.column_names), []

    def batches() -> Iterator[pa.RecordBatch]:
        yield batch_of(empty)
        yield from map(batch_of, workspace.batches(query))

    def batch_of(rows: pa.Table) -> pa.RecordBatch:
        counted.append(len(rows))
        columns = [column.combine_chunks() for column in rows.columns]
        return feed_batch(names, columns, "", pa.repeat(0, len(rows)))

    return Feed((), Layout(names, names, textual=False), batches(), lambda: sum(counted))
