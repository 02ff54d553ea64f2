"""Works out which imports read each feed of a lake, and what they need it to keep."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inlade.lake.versions import Lake, Version
from inlade.loading.incremental.compaction import CompactionPolicy
from inlade.loading.incremental.positions import StateChange
from inlade.loading.repeated_rows import history_of
from inlade.model.definitions import Mode
from inlade.model.sources import inputs_of
from inlade.project.definitions import ProjectFile, ProjectImport, Runnable
from inlade.runs.lakes import name_in_lake

_OF_ONE_RUN = ("load/", "given/")
_OF_AN_IMPORT = ("waiting/", "pruned/", "delivered/")


@dataclass(frozen=True)
class FeedReader:
    """The version of a feed at which an expired run left an import, which may still be there."""

    name: str
    alias: str | None
    feed: str
    number: int
    appends: bool
    key: Sequence[str]  # see `replacing_key`


def after_moves(
    readers: Iterable[FeedReader], moves: Iterable[StateChange], alias: str | None
) -> list[FeedReader]:
    """Apply a run's moves to the readers. A move is saved before COMMIT, so both its sides count."""
    current = list(readers)
    for move in moves:
        positions = list(filter(None, (move.before.position, move.after.position)))
        numbers: dict[str, int] = {}
        for applied in (position.applied for position in positions):
            numbers[applied.feed] = min(applied.number, numbers.get(applied.feed, applied.number))
        current = [
            reader
            for reader in current
            if (reader.name, reader.alias) != (move.name, alias) or reader.feed not in numbers
        ]
        key = move.after.baseline.key if move.after.baseline else ()
        current += [
            FeedReader(move.name, alias, feed, number, move.appends, key) for feed, number in numbers.items()
        ]
    return current


class FeedUsage:
    """Who uses a lake's feeds. With `has_unknown_projects`, projects that cannot be read may use them too."""

    def __init__(
        self, projects: Sequence[ProjectFile], readers: Iterable[FeedReader], has_unknown_projects: bool
    ) -> None:
        self._has_unknown_projects = has_unknown_projects
        self._entries: dict[str, dict[int, Runnable]] = defaultdict(dict)
        self._sources = {name for project in projects for name in project.sources}
        names = {name for project in projects for name in project.imports}
        for project in projects:
            aliases = {
                None,
                *(alias for connection in project.connections.values() for alias in connection.aliases),
            }
            names.update(filter(None, (entry.definition.renamed_from for entry in project.imports.values())))
            for entry in project.runnable.values():
                for feed, read in [(entry.source, entry.read), *inputs_of(entry.source, entry.read)]:
                    for alias in aliases:
                        self._entries[name_in_lake(project, feed, read, alias)][id(entry)] = entry
        self._readers: dict[str, list[FeedReader]] = defaultdict(list)
        for reader in readers:
            if has_unknown_projects or reader.name in names:
                self._readers[reader.feed].append(reader)

    def may_clean(self, feed: str, is_pinned: bool) -> bool:
        """Only a pin shows which version of an import's own state is in force."""
        if is_pinned or feed in self._entries:  # first, as a project's files may lie in a folder of any name
            return True
        return not feed.startswith(_OF_AN_IMPORT) and (
            feed.startswith("load/") or not self._has_unknown_projects
        )

    def is_unread(self, newest: Version) -> bool:
        """Whether the whole feed may go. An incremental one may not: no import could tell its new rows."""
        feed, coverage = newest.manifest.name, newest.manifest.coverage
        if feed in self._entries or feed in self._readers:
            return False
        if feed.startswith(_OF_ONE_RUN):
            return True
        if self._has_unknown_projects:
            return False
        # A source's tables and files may be ingested for other tools, which no import shows.
        owner, _, within = feed.partition(":")
        is_ingested = owner.partition("@")[0] in self._sources and bool(coverage.recipe) and "#" not in within
        return not (is_ingested or coverage.watermark or coverage.files)

    def first_needed(self, lake: Lake, feed: str) -> list[int]:
        """Return the first version that each import needs, if a later full one would not do for it."""
        needed = []
        for reader in self._readers.get(feed, ()):
            chain = history_of(lake, feed, reader.number)
            if chain and (reader.appends or chain[-1].manifest.coverage.files):
                needed.append(chain[0].number)
        return needed

    def demands(self, feed: str) -> CompactionPolicy:
        entries, readers = list(self._entries.get(feed, {}).values()), self._readers.get(feed, [])
        definitions = [entry.definition for entry in entries if isinstance(entry, ProjectImport)]
        if any(definition.fill_down or definition.group_by for definition in definitions):
            return CompactionPolicy(keeps_all=True)
        if (
            self._has_unknown_projects
            or not definitions
            or any(definition.mode is Mode.APPEND for definition in definitions)
        ):
            return CompactionPolicy()
        has_keys = {definition.name for definition in definitions} <= {reader.name for reader in readers}
        has_keys = has_keys and all(reader.key for reader in readers)
        key = sorted({header for reader in readers for header in reader.key}) if has_keys else []
        return CompactionPolicy(tuple(key), all(definition.prune for definition in definitions))
