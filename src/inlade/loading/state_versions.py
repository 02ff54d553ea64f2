"""The versions in the lake that hold what is too large for an import's row in the ledger."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from inlade.formats.batches import feed_batch
from inlade.lake.versions import Lake, Version
from inlade.loading.context import RunContext
from inlade.loading.pins import pin
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import Feed, Layout


@dataclass(frozen=True)
class VersionName:
    feed: str
    number: int
    id: str

    @classmethod
    def of(cls, version: Version) -> Self:
        return cls(version.manifest.name, version.number, version.manifest.id)

    def find(self, lake: Lake) -> Version | None:
        """None if it has been removed, or if this is another lake."""
        return lake.find(self.feed, self.number, self.id)


@dataclass(frozen=True)
class StateStore:
    """Writes the versions of one import in one database."""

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
        """After a rollback or an undo, the version in force is not the newest, so retention goes by pins."""
        for version in filter(None, versions):
            pin(self.run, version.feed, version.number)


def feed_of(workspace: Workspace, query: str) -> Feed:
    """The rows of a query, in its order."""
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
