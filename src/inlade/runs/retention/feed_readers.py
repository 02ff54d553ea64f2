"""Which imports read each feed of a lake, and what they need it to keep."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inlade.lake.versions import Lake, Version
from inlade.loading.incremental.compaction import Demands
from inlade.loading.incremental.positions import Move
from inlade.loading.repeated_rows import history_of
from inlade.model.definitions import Mode
from inlade.model.sources import inputs_of
from inlade.project.definitions import ProjectFile, ProjectImport, Runnable
from inlade.runs.lakes import name_in_lake

_OF_ONE_RUN = ("load/", "given/")
_OF_AN_IMPORT = ("waiting/", "pruned/")


@dataclass(frozen=True)
class Reader:
    """Where a run that is past retention left an import, which may be there still."""

    name: str
    alias: str | None
    feed: str
    number: int
    appends: bool
    key: Sequence[str]  # see `replacing_key`


def moved_on(readers: Iterable[Reader], moves: Iterable[Move], alias: str | None) -> list[Reader]:
    """A move is saved before COMMIT, so the import may be on either side of it."""
    found = list(readers)
    for move in moves:
        positions = list(filter(None, (move.before.position, move.after.position)))
        numbers: dict[str, int] = {}
        for applied in (position.applied for position in positions):
            numbers[applied.feed] = min(applied.number, numbers.get(applied.feed, applied.number))
        found = [
            own for own in found if (own.name, own.alias) != (move.name, alias) or own.feed not in numbers
        ]
        key = move.after.baseline.key if move.after.baseline else ()
        found += [
            Reader(move.name, alias, feed, number, move.appends, key) for feed, number in numbers.items()
        ]
    return found


class Readership:
    """`has_strangers` says that projects of which nothing is known may use the lake too."""

    def __init__(
        self, projects: Sequence[ProjectFile], readers: Iterable[Reader], has_strangers: bool
    ) -> None:
        self._has_strangers = has_strangers
        self._entries: dict[str, dict[int, Runnable]] = defaultdict(dict)
        self._sources = {name for project in projects for name in project.sources}
        names = {name for project in projects for name in project.imports}
        for project in projects:
            aliases = {None, *(alias for own in project.connections.values() for alias in own.aliases)}
            names.update(filter(None, (own.definition.renamed_from for own in project.imports.values())))
            for entry in project.runnable.values():
                for feed, read in [(entry.source, entry.read), *inputs_of(entry.source, entry.read)]:
                    for alias in aliases:
                        self._entries[name_in_lake(project, feed, read, alias)][id(entry)] = entry
        self._readers: dict[str, list[Reader]] = defaultdict(list)
        for reader in readers:
            if has_strangers or reader.name in names:
                self._readers[reader.feed].append(reader)

    def may_clean(self, feed: str, is_pinned: bool) -> bool:
        """Only a pin shows which version of an import's own state is in force."""
        if is_pinned or feed in self._entries:  # first, as a project's files may lie in a folder of any name
            return True
        return not feed.startswith(_OF_AN_IMPORT) and (feed.startswith("load/") or not self._has_strangers)

    def is_unread(self, newest: Version) -> bool:
        """An incremental feed never is: an import that came back to it could not tell which rows are new."""
        feed, coverage = newest.manifest.name, newest.manifest.coverage
        if feed in self._entries or feed in self._readers:
            return False
        if feed.startswith(_OF_ONE_RUN):
            return True
        if self._has_strangers:
            return False
        # A source's tables and files may be ingested for other tools, which no import shows.
        owner, _, within = feed.partition(":")
        is_ingested = owner.partition("@")[0] in self._sources and bool(coverage.recipe) and "#" not in within
        return not (is_ingested or coverage.watermark or coverage.files)

    def first_needed(self, lake: Lake, feed: str) -> list[int]:
        """For each import that a later full version would not bring up to date."""
        needed = []
        for reader in self._readers.get(feed, ()):
            chain = history_of(lake, feed, reader.number)
            if chain and (reader.appends or chain[-1].manifest.coverage.files):
                needed.append(chain[0].number)
        return needed

    def demands(self, feed: str) -> Demands:
        entries, readers = list(self._entries.get(feed, {}).values()), self._readers.get(feed, [])
        definitions = [entry.definition for entry in entries if isinstance(entry, ProjectImport)]
        if self._has_strangers or not definitions or any(own.mode is Mode.APPEND for own in definitions):
            return Demands()
        has_keys = {own.name for own in definitions} <= {own.name for own in readers}
        has_keys = has_keys and all(reader.key for reader in readers)
        key = sorted({header for reader in readers for header in reader.key}) if has_keys else []
        return Demands(tuple(key), all(own.prune for own in definitions))
