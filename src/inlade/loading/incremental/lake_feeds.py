"""Delivers to an import the versions of its feed in the lake that it has not yet applied."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError, GuardError, UsageError
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, OnRows, Version
from inlade.loading.concatenation import Piece, boundaries_of, concatenated
from inlade.loading.context import RunContext
from inlade.loading.feeds import Delivery, FeedSource, HeaderTest, OnBatch
from inlade.loading.incremental.appends import Filling, Unrepeated, new_rows, rows_for_guards, unapplied_rows
from inlade.loading.rejects.open_list import RejectList
from inlade.loading.repeated_rows import history_of, still_listed, unrepeated
from inlade.loading.state_versions import Position, pin
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import Layout
from inlade.model.sources import Load
from inlade.sources.sql.cursor_ranks import within


def _without_repeats(lake: Lake, version: Version, scratch: Lake) -> StagedVersion:
    """Drop the look-back's unchanged rows, which would undo edits in the table and be rejected again."""
    rows, column, last = lake.rows_of(version), version.manifest.coverage.column, version.manifest.repeats_to
    if column is None or last is None:
        return rows
    repeats = pa.concat_arrays([within(batch[column], None, last, False) for batch in rows.batches([column])])
    return concatenated([Piece(rows, pc.invert(repeats))], None, scratch)


def _require_not_compacted(versions: Sequence[Version], key: str) -> None:
    if any(version.manifest.merged for version in versions):
        raise FeedError(
            f"`{key}` needs every row as it was sent, and the lake has compacted this feed's old "
            "versions. Run with --load full."
        )


def _filling(definition: ImportDefinition, versions: Sequence[Version], scratch: Lake) -> Filling:
    """Each version is filled by itself and whole: the rows that are left out may hold the values above."""
    if (rule := definition.fill_down) is None:
        return lambda rows: rows
    _require_not_compacted(versions, "fill_down")
    from inlade.loading.transforms.fill_down import filled_down

    done: dict[tuple[Path, int], StagedVersion] = {}

    def filled(rows: StagedVersion) -> StagedVersion:
        if (name := (rows.path, rows.number)) not in done:
            done[name] = filled_down(rows, rule, definition.read, scratch)
        return done[name]

    return filled


def _unseen(definition: ImportDefinition, versions: Sequence[Version]) -> Unrepeated:
    """Return how repeats are found. Raise if the versions may hold only parts of the import's documents."""
    if not definition.children:
        return unrepeated
    if definition.group_by:
        _require_not_compacted(versions, "group_by")
    from inlade.loading.repeated_documents import unrepeated_documents

    return partial(unrepeated_documents, definition)


def _went_back(versions: Sequence[Version]) -> str | None:
    return next(filter(None, (version.manifest.coverage.went_back for version in versions)), None)


def _cursor_warnings(applied: Version | None, versions: Sequence[Version], appends: bool) -> list[str]:
    """Warn of full rereads and, once only, of future timestamps. `versions` continue from `applied`."""
    coverages = [version.manifest.coverage for version in versions]
    notes = [
        f"The source was read in full, as {coverage.reread}."
        for coverage in coverages
        if coverage.reread and applied and not appends
    ]
    known = applied.manifest.coverage.ignored if applied else None
    if coverages and (newest := coverages[-1]).ignored not in (None, known):
        notes.append(
            f"`{newest.column}` is in the future in some rows, up to {newest.ignored}. They are loaded, but "
            "the watermark ignores them, so that later rows are not missed."
        )
    return notes


@dataclass(eq=False)
class LakeFeed:
    """A feed that is extracted to the lake, and loaded from there."""

    lake: Lake
    name: str
    extract: Callable[[RunContext | None], float]  # extracts or waits, as the source says; returns seconds
    header_tests: list[HeaderTest] = field(default_factory=list)
    load: Load = Load.FULL
    version: int | None = None
    is_followed: bool = False
    is_range: bool = False
    failed_extract: Callable[[], str | None] = lambda: None
    is_fetched_early: bool = False
    estimated_rows: int | None = None

    def add_header_test(self, test: HeaderTest) -> None:
        self.header_tests.append(test)

    @property
    def layout(self) -> Layout | None:
        if not self.is_fetched_early:
            return None
        self.extract(None)
        newest = self._newest_chain()[-1].manifest
        self.estimated_rows = newest.rows
        return newest.layout

    def refresh(self, run: RunContext) -> float:
        return self.extract(run)

    def close(self) -> None:
        """Do nothing, as no file is held open."""

    def whole(self, run: RunContext, on_rows: OnRows) -> StagedVersion:
        version, *increments = [self._named()] if self.version else self._newest_chain()
        if increments or not version.is_full:
            raise _needs_full(self.name)
        pin(run, self.name, version.number)
        return self.lake.rows_of(version)

    def deliver(
        self,
        run: RunContext,
        workspace: Workspace,
        definition: ImportDefinition,
        position: Position | None,
        on_rows: OnRows,
        on_batch: OnBatch | None,
    ) -> Delivery:
        appends = definition.mode is Mode.APPEND
        applied = (
            position.applied.find(self.lake) if position and position.applied.feed == self.name else None
        )
        reject_list = position.waiting.find(self.lake) if position and position.waiting else None
        if position and (applied is None or (position.waiting and reject_list is None)):
            if appends and self.load is Load.INCREMENTAL:
                raise GuardError(
                    f"The lake no longer has the version of {position.applied.feed} that was appended last, "
                    "or the feed has changed, so it is unknown which rows are new. Nothing was written. "
                    "Empty the table, and run with --load full."
                )
            applied = reject_list = None
        versions = self._choose(definition, applied)
        continues = applied is not None and (not versions or versions[0].first_number > applied.number)
        continues &= not appends or self.load is Load.INCREMENTAL
        has_full = any(version.is_full for version in versions)
        if definition.mode is Mode.REPLACE and (len(versions) > 1 or not has_full):
            raise _needs_full(self.name)
        history = (
            history_of(self.lake, self.name, applied.number) if applied and continues and appends else []
        )
        pin(run, self.name, min(version.number for version in filter(None, [applied, *history, *versions])))
        if reject_list:
            pin(run, reject_list.manifest.name, reject_list.number)
        warnings = _cursor_warnings(applied if continues else None, versions, appends)
        if applied and versions and not self.version and versions[0].first_number > applied.number + 1:
            later = self.lake.after(self.name, applied.number)
            count = sum(v.number - v.first_number + 1 for v in later if v.number < versions[0].number)
            if count and not definition.prune:
                warnings.append(f"A full version took the place of {count:,} that had not been applied.")
        # A database's full version has those rows again, but files that were loaded may be gone.
        of_files = bool(versions and versions[-1].manifest.coverage.files)
        starts_afresh = not of_files or bool(definition.prune) or self.load is not Load.INCREMENTAL
        drops_rejects = has_full and starts_afresh and not (appends and continues)
        gone_files = _files_of([reject_list]) - _files_of(versions) if reject_list and of_files else set()
        is_retried = not drops_rejects and not (self.version and appends)
        retried = (
            RejectList.of(self.lake, reject_list).awaiting_parent() if reject_list and is_retried else None
        )
        retried = retried if retried and retried.rows else None

        lists_keys = definition.prune and versions and versions[-1].manifest.keys and not self.version
        keys = self.lake.open_keys(versions[-1]) if lists_keys else None
        scratch, skips_repeats = Lake(run.scratch / "new"), continues and not appends and not self.version
        opened = [self._opened(version, appends, skips_repeats, scratch) for version in versions]
        filling = _filling(definition, [*history, *versions], scratch)
        opened = [replace(piece, version=filling(piece.version)) for piece in opened]
        unseen = _unseen(definition, [*history, *versions])
        pieces = self._pieces(
            workspace, versions, opened, retried, history if appends else None, keys, scratch, filling, unseen
        )
        retried_starts: tuple[int, ...] = ()
        if reject_list and retried and definition.children:
            retried_starts = RejectList.of(self.lake, reject_list).waiting_starts(pieces[0].kept)
        staged = [
            rows_for_guards(version, piece.version)
            if version.manifest.merged
            else (self.lake.rows_of(version), version.manifest.origin)
            for version, piece in zip(versions, opened, strict=True)
        ]
        is_whole = bool(versions) and versions[0].is_full
        filled = [piece for piece in pieces if piece.rows] or (pieces[-1:] if is_whole or keys else [])
        if filled and not filled[-1].version.layout.columns:  # a function that yielded nothing
            if definition.prune or definition.mode is Mode.REPLACE:
                raise GuardError("The feed is empty, so nothing was removed or written.")
            filled = []
        rows = concatenated(filled, keys, Lake(run.scratch / "joined")) if filled else None
        self.estimated_rows = rows.rows if rows else None

        def has_news(workspace: Workspace) -> bool:
            if not (applied and continues):
                return True
            known = [self.lake.rows_of(applied)]
            return any(
                unrepeated(workspace, self.lake.rows_of(version), known).true_count for version in versions
            )

        starts_again = appends and position is not None and not continues and bool(rows and rows.rows)
        if starts_again and of_files and applied:  # the files that were appended may all be gone
            earlier = _files_of(self.lake.chain(self.name, applied.number))
            starts_again = not earlier.isdisjoint(_files_of(versions))
        seen = Counter(file for version in (*history, *versions) for file in version.manifest.origin)
        origins = tuple(origin for _, origin in staged)
        sources = [reject_list.manifest.origin, *origins] if reject_list and retried else origins
        return Delivery(
            rows=rows,
            origin=tuple(dict.fromkeys(file for origin in sources for file in origin)),
            is_whole=is_whole,
            boundaries=boundaries_of(filled),
            keys=keys,
            reached=self._reached(versions, applied, appends),
            warnings=tuple(warnings),
            has_news=has_news,
            skipped=tuple(row for version in versions for row in version.manifest.skipped),
            is_filled_down=definition.fill_down is not None,
            listed=reject_list,
            retried=pieces[0].rows if retried else 0,
            retried_starts=retried_starts,
            drops_rejects=drops_rejects,
            gone_files=frozenset(() if definition.prune else gone_files),
            versions=tuple(version for version, _ in staged),
            origins=origins,
            seen_files=frozenset(file for file, count in seen.items() if count > 1),
            is_chosen=self.version is not None or self.is_range,
            went_back=_went_back(versions) if continues else None,
            failed_extract=self.failed_extract(),
            starts_again=starts_again,
        )

    def _newest_chain(self) -> list[Version]:
        """Return the newest full version and the increments after it."""
        if not (chain := self.lake.chain(self.name)):
            raise FeedError(
                f"The lake has no full version of {self.name}. Extract one first: run `inlade ingest` for "
                "its source or, unless that is scheduled, this import with --load full."
            )
        return chain

    def _named(self) -> Version:
        assert self.version is not None
        if (version := self.lake.version(self.name, self.version)) is None:
            raise UsageError(f"The lake has no version {self.version} of {self.name}. See `inlade lake`.")
        return version

    def _choose(self, definition: ImportDefinition, applied: Version | None) -> list[Version]:
        """Return the versions to apply, oldest first."""
        appends = definition.mode is Mode.APPEND
        if self.version:
            if appends and self.is_followed and self.version > (applied.number if applied else 0):
                raise UsageError(f"Version {self.version} is yet to be appended. Run without --version.")
            return [self._named()]
        # This is also the way past a version that cannot be applied.
        if applied is None or self.load is not Load.INCREMENTAL:
            return self._newest_chain()
        versions = self.lake.after(self.name, applied.number)
        # What came before a full version would only be pruned again.
        if definition.prune and any(version.is_full for version in versions):
            return self._newest_chain()
        return versions

    def _reached(self, versions: Sequence[Version], applied: Version | None, appends: bool) -> Version | None:
        """Return the version that becomes the import's position."""
        if not self.version:
            return versions[-1] if versions else applied
        # A replay of an old version must be followed by the later ones again, and may skip none.
        if applied is None:
            return versions[0] if versions[0].is_full else None
        return None if appends else min(applied, versions[0], key=lambda version: version.number)

    def _opened(self, version: Version, appends: bool, skips_repeats: bool, scratch: Lake) -> Piece:
        if version.manifest.merged:
            return unapplied_rows(self.lake, version, appends, scratch)
        return Piece(
            _without_repeats(self.lake, version, scratch) if skips_repeats else self.lake.rows_of(version)
        )

    def _pieces(
        self,
        workspace: Workspace,
        versions: Sequence[Version],
        opened: Sequence[Piece],
        retried: Piece | None,
        appended: list[Version] | None,
        keys: StagedVersion | None,
        scratch: Lake,
        filling: Filling,
        unseen: Unrepeated,
    ) -> list[Piece]:
        """Narrow the versions to the rows to load, after the rejects to retry.

        `appended` has the versions that were appended before. It is None for a keyed import, to which a
        repeated row does no harm.
        """
        pieces = list(opened)
        if appended is not None:
            chain = list(appended)
            for place, version in enumerate(versions):
                if not version.manifest.merged:
                    pieces[place] = pieces[place].narrowed(
                        new_rows(self.lake, workspace, version, chain, scratch, filling, unseen)
                    )
                is_restart = version.is_full and not version.manifest.coverage.fell_from
                chain = [version] if is_restart else [*chain, version]
        if retried:
            read = [piece.version for piece in opened] if appended is None else []
            unread = unseen(workspace, retried.version, read) if read else None
            pieces.insert(0, retried.narrowed(unread))
        for place, piece in enumerate(pieces[:-1] if keys else []):
            assert keys is not None
            pieces[place] = piece.narrowed(still_listed(workspace, piece.version, keys))
        return pieces


def failed_extract_of(feeds: Sequence[FeedSource]) -> str | None:
    """Describe the first feed whose latest scheduled extract failed. Call it after their `refresh`."""
    return next(filter(None, (feed.failed_extract() for feed in feeds if isinstance(feed, LakeFeed))), None)


def _files_of(versions: Sequence[Version]) -> set[str]:
    return {file for version in versions for file in version.manifest.origin}


def _needs_full(name: str) -> FeedError:
    return FeedError(
        f"This needs all of {name} in one version, and the lake has increments. "
        "Extract it with `inlade ingest SOURCE --load full` first."
    )
