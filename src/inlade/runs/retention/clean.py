"""Applies one round of retention, for `inlade clean` and for automatic cleaning."""

import math
import random
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Set
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from inlade.changes.change_set import ChangeSet, Origin
from inlade.errors import DamagedFileError, InladeError, UsageError
from inlade.lake.versions import Lake, Version
from inlade.loading.incremental.compaction import compact
from inlade.loading.incremental.positions import StateChange, series_of, writer_of
from inlade.loading.state_versions import pins_in
from inlade.mapping.workspace import storage_errors
from inlade.model.serialization import to_plain
from inlade.model.sources import DEFAULT_RETENTION
from inlade.model.tables import TableName
from inlade.project.definitions import ProjectFile
from inlade.runs.home import Home, find_home
from inlade.runs.lakes import open_lake, project_or_none
from inlade.runs.retention.feed_readers import FeedReader, FeedUsage, after_moves
from inlade.runs.retention.schedule import RetentionSchedule
from inlade.runs.target_identity import Destination, fallback_urls
from inlade.state import expired_runs
from inlade.state.killed_runs import IN_DOUBT
from inlade.state.schema import runs
from inlade.state.store import PLAN, History
from inlade.targets.protocol import Marker, Target

_READ_AT_A_TIME = 10_000
_DELETED_AT_A_TIME = 500  # SQLite's other writers wait meanwhile

_ABANDONED_AFTER = timedelta(days=1)  # for leftovers whose owner is unknown
_CLOCKS_DIFFER_BY = timedelta(minutes=5)
_RUNS_AT_A_TIME = 100  # runs, between two looks at the clock
_MOST_VERSIONS = 1000  # that a round with little time removes of one feed
_LOCK_TIMEOUT = 1  # seconds


@dataclass(frozen=True)
class Cleaned:
    versions: list[Version] = field(default_factory=list)
    runs: list[int] = field(default_factory=list)  # whose change sets and rejects went
    compacted: list[Version] = field(default_factory=list)  # as they were before

    def to_dict(self) -> dict[str, object]:
        def named(versions: list[Version]) -> list[dict[str, object]]:
            return [{"feed": version.manifest.name, "version": version.number} for version in versions]

        return {"versions": named(self.versions), "runs": self.runs, "compacted": named(self.compacted)}


def clean(path: Path | None, retention: timedelta | None, dry_run: bool) -> Cleaned:
    project_or_none(path)  # to show its mistakes
    home = find_home(path)
    if not (home.project or home.folder.exists()):
        return Cleaned()
    with home.history() as history:
        if dry_run:
            schedule = RetentionSchedule.read(home) or RetentionSchedule(time.time())
            return _Round(home, history, schedule, retention, dry_run=True).apply()
        with storage_errors(), _sole_cleaner(home, history, waits=True) as schedule:
            cleaned = _Round(home, history, schedule, retention).apply()
            _note_cleaned(home, history, schedule)
            return cleaned


def clean_for(home: Home, seconds: float, into: str | None) -> None:
    """Clean for about so many seconds. What is left stays due, but a round that fails is not repeated."""
    with (
        home.history(into) as history,
        suppress(Timeout, expired_runs.CleaningBusyError),
        _sole_cleaner(home, history, waits=False) as schedule,
    ):
        is_finished = True
        try:
            round_ = _Round(home, history, schedule, into=into, seconds=seconds)
            if schedule.is_due(home):  # by the projects as they are now
                round_.apply()
                is_finished = not round_.was_cut_short
        finally:
            if is_finished:
                _note_cleaned(home, history, schedule)


@contextmanager
def _sole_cleaner(home: Home, history: History, waits: bool) -> Iterator[RetentionSchedule]:
    expired_runs.cleaning_record(history, datetime.now(UTC))
    with (
        FileLock(home.folder / "locks" / "cleaning", timeout=-1 if waits else 0),
        expired_runs.cleaning_lease(history),
    ):
        yield RetentionSchedule.read(home) or RetentionSchedule.begin(home)


def _note_cleaned(home: Home, history: History, schedule: RetentionSchedule) -> None:
    schedule.note_cleaned(home)
    schedule.save(home)
    expired_runs.update_cleaning_record(history, cleaned_at=datetime.now(UTC))


def _projects_of(home: Home, history: History, schedule: RetentionSchedule) -> tuple[list[ProjectFile], bool]:
    """Return the history's projects, and whether others use the home. Note the retention of each."""
    files = {*schedule.retentions, *([str(home.project)] if home.project else [])}
    if not home.state and history.exists() and not schedule.has_cleaned(home):
        files |= expired_runs.project_files(history)  # which may not have run since the upgrade
    projects, has_unknown_projects = [], False
    for file in sorted(files):
        project = None
        try:
            project = project_or_none(Path(file)) if Path(file).exists() else None
        except UsageError:
            if file not in schedule.retentions:
                raise
            schedule.seen_at[file] = time.time()
        if project:
            schedule.note_project(Path(file), project.retention)
        elif time.time() > schedule.seen_at.get(file, 0) + schedule.retentions.get(file, 0):
            schedule.retentions.pop(file, None)
            schedule.seen_at.pop(file, None)
            continue
        if project and project.state == home.state:
            projects.append(project)
        else:
            has_unknown_projects = True
    return projects, has_unknown_projects


class _Round:
    def __init__(
        self,
        home: Home,
        history: History,
        schedule: RetentionSchedule,
        retention: timedelta | None = None,
        dry_run: bool = False,
        into: str | None = None,
        seconds: float = math.inf,
    ) -> None:
        self._home, self._history, self._run_files = home, history, home.run_files()
        self._dry_run, self._into, self._seconds = dry_run, into, seconds
        self._projects, self._has_unknown_projects = _projects_of(home, history, schedule)
        self._retention = schedule.retention if retention is None else retention
        self._cleaned = Cleaned()
        self._deadline = math.inf
        self.was_cut_short = False

    def apply(self) -> Cleaned:
        now, history = datetime.now(UTC), self._history
        # A run in flight may come to read whatever was current when it started.
        began = self._oldest_in_flight() or now
        limit = min(now - self._retention, began)
        stored = self._run_files.runs()
        kept = expired_runs.runs_since(history, limit) if history.exists() else set()
        pins: dict[str, int] = {}
        for run in kept & stored:
            for feed, number in pins_in(self._run_files.pull(self._run_files.folder_of(run), ".json")):
                pins[feed] = min(number, pins.get(feed, number))
        recorded = history.run_infos(runs.c.number >= min(stored)) if stored else {}
        expired = sorted((stored - kept) & recorded.keys())
        readers = self._clean_runs(expired, limit)
        if readers is not None:
            self._allow(1 / 2)
            stated = {project.lake for project in self._projects} - {str(self._home.folder / "lake")}
            for address in stated | {None}:  # None is the home's own lake
                with open_lake(self._home.folder, address) as lake:
                    usage = FeedUsage(self._projects, readers, self._has_unknown_projects)
                    self._clean_lake(lake, usage, limit, began, pins)
        if not self._dry_run:
            self._allow(1 / 8)
            expired_runs.forget_details(history, limit, self._is_time_up)
            self._remove_leftovers(began)
        return self._cleaned

    def _allow(self, share: float) -> None:
        """Each step has its own time, so that none starves the others."""
        self._deadline = time.monotonic() + self._seconds * share

    def _is_time_up(self) -> bool:
        is_up = time.monotonic() > self._deadline
        self.was_cut_short |= is_up
        return is_up

    def _oldest_in_flight(self) -> datetime | None:
        """Return when the oldest live run started.

        An old command counts only if it is seen to be alive: one killed on another machine would count for
        ever.
        """
        earliest = datetime.now(UTC) - max(self._retention, DEFAULT_RETENTION)
        starts = [
            about.started_at
            for number, about in self._history.run_infos(runs.c.finished_at.is_(None)).items()
            if (about.kind == PLAN or about.started_at > earliest or self._history.locks.is_alive(number))
            and self._history.is_alive(number)
        ]
        return min(starts, default=None)

    def _clean_runs(self, expired: list[int], limit: datetime) -> list[FeedReader] | None:
        """Return where the expired runs left their imports, or None if time ran out before all were read."""
        history, run_files = self._history, self._run_files
        stored = expired_runs.stored_readers(history)
        readers = [FeedReader(**reader) for reader in stored]
        ledgers: dict[tuple[str, object], Origin] = {}
        series: dict[str, set[tuple[str, str]]] = {}
        self._allow(1 / 4)
        for start in range(0, len(expired), _RUNS_AT_A_TIME):
            if start and self._is_time_up():
                break
            numbers = self._settled(expired[start : start + _RUNS_AT_A_TIME], limit)
            for number in numbers:
                folder = run_files.pull(run_files.folder_of(number), ".json")
                with suppress(DamagedFileError):
                    moves, details = StateChange.all_in(folder), next(iter(history.details(number)), {})
                    readers = after_moves(readers, moves, details.get("alias"))
                    for move in moves:
                        series.setdefault(move.origin.address, set()).add((series_of(move.table), move.name))
                    for origin in (written.origin for written in moves or ChangeSet.all_in(folder)):
                        if origin.ledger and not origin.dry_run:
                            ledgers[origin.address, origin.qualified_ledger] = origin
            self._cleaned.runs.extend(numbers)
            if not self._dry_run:
                expired_runs.update_cleaning_record(history, readers=to_plain(readers))
                with storage_errors():
                    for number in numbers:
                        run_files.remove(run_files.folder_of(number))
                        history.locks.clear_away(number)
        has_read_all = not self.was_cut_short
        for origin in () if self._dry_run else ledgers.values():
            self._clean_ledger(origin, series.get(origin.address, set()), limit)
        return readers if has_read_all else None

    def _settled(self, numbers: list[int], limit: datetime) -> list[int]:
        """Leave out runs that are in doubt, or just resumed. Reading a killed run asks its ledger."""
        recent = expired_runs.runs_since(self._history, limit, numbers)
        unfinished = self._history.runs(None, runs.c.number.in_(numbers), runs.c.finished_at.is_(None))
        needed = {
            run.run
            for run in unfinished
            if self._history.run_info(run.run).kind == PLAN
            or any(result.error == IN_DOUBT for result in run.imports)
        }
        return [number for number in numbers if number not in recent | needed]

    def _clean_ledger(self, origin: Origin, series: set[tuple[str, str]], limit: datetime) -> None:
        """A ledger that is out of reach, or whose rows the role may not delete, waits for a later round."""
        history, destination = self._history, Destination((origin,))
        connections = (
            connection for project in self._projects for connection in project.connections.values()
        )
        stated = [
            url for connection in connections for url in connection.urls.values() if isinstance(url, str)
        ]
        urls = filter(None, [self._into, *stated, *fallback_urls(destination, {})])
        routes = filter(destination.is_same_route, urls)
        with suppress(InladeError), closing(destination.connect(None, routes, _LOCK_TIMEOUT)) as database:
            needed = self._run_files.runs() | expired_runs.resumable_runs(history)
            self._allow(1 / 8)
            ledger = origin.qualified_ledger
            _delete_spent_rows(database.target, ledger, history, limit, needed, series, self._is_time_up)

    def _clean_lake(
        self, lake: Lake, usage: FeedUsage, limit: datetime, began: datetime, pins: dict[str, int]
    ) -> None:
        feeds = [feed for feed in lake.names() if usage.may_clean(feed, feed in pins)]
        if self._seconds < math.inf:
            random.shuffle(feeds)  # so that each is reached in some round, if time is short
        for place, feed in enumerate(feeds):
            if place and self._is_time_up():
                return
            needed = [*usage.first_needed(lake, feed), *([pins[feed]] if feed in pins else [])]
            expired = _expired(list(lake.versions(feed)), usage, limit, began, needed)
            if self._seconds < math.inf and len(expired) > _MOST_VERSIONS:
                expired, self.was_cut_short = expired[:_MOST_VERSIONS], True
            self._cleaned.versions.extend(expired)
            if self._dry_run:
                continue
            lake.remove(feed, expired)
            scratch = self._home.folder / "work" / f"compaction-{uuid4()}"
            while merged := compact(lake, feed, limit, usage.demands(feed), scratch):
                self._cleaned.compacted.extend(merged)
                if self._is_time_up():
                    break
            # A run that listed the versions before they were merged may yet open them.
            oldest = self._oldest_in_flight()
            lake.remove_merged(feed, oldest and oldest - _CLOCKS_DIFFER_BY)
        if not self._dry_run:
            lake.remove_unfinished(began - _ABANDONED_AFTER)

    def _remove_leftovers(self, began: datetime) -> None:
        """Remove the working files of processes that were killed, and uploads that nobody confirmed."""
        with storage_errors():
            folders = list((self._home.folder / "work").glob("*"))
            numbers = expired_runs.runs_among(
                self._history, {folder.name.partition(".")[0] for folder in folders}
            )
            for folder in folders:
                with suppress(FileNotFoundError):
                    if number := numbers.get(folder.name.partition(".")[0]):
                        is_left = not self._history.is_alive(number)
                    else:
                        is_left = folder.stat().st_mtime < (began - _ABANDONED_AFTER).timestamp()
                    if is_left:
                        shutil.rmtree(folder)
            # There is one for each feed ever extracted. A process that has it open notices that it has gone.
            for file in (self._home.folder / "locks").iterdir():
                with suppress(Timeout, OSError), FileLock(file, timeout=0):
                    file.unlink()


def _expired(
    newest_first: list[Version], usage: FeedUsage, limit: datetime, began: datetime, needed: list[int]
) -> list[Version]:
    """Return the versions to remove, oldest first, so that what stays has no gaps."""
    versions = newest_first[::-1]
    if versions and not needed and versions[-1].manifest.created_at < limit and usage.is_unread(versions[-1]):
        return versions
    fulls = [
        version.number for version in versions if version.is_full and version.manifest.created_at < began
    ]
    first_kept = min([max(fulls, default=0), *needed])
    return list(
        takewhile(
            lambda version: version.number < first_kept and version.manifest.created_at < limit, versions
        )
    )


def _delete_spent_rows(
    target: Target,
    ledger: TableName,
    history: History,
    limit: datetime,
    needed: Set[int],
    series: Collection[tuple[str, str]],
    is_time_up: Callable[[], bool],
) -> None:
    """Delete the ledger rows of the runs that ended before `limit`, except the `needed` runs.

    A position of format 1 does not name its run, so `series` has those that this history's runs have moved.
    """
    recent = expired_runs.runs_since(history, limit)
    for rows in _replaceable_rows(target, ledger):
        numbers = expired_runs.runs_among(history, {run for _, run in rows if run})
        expired = {run for run, number in numbers.items() if number not in recent and number not in needed}
        spent = [
            marker
            for marker, run in rows
            if (run in expired if run else (marker.run, marker.import_name) in series)
        ]
        for start in range(0, len(spent), _DELETED_AT_A_TIME):
            target.begin(writing=True)
            try:
                target.unmark(ledger, spent[start : start + _DELETED_AT_A_TIME])
                target.commit()
            finally:
                target.rollback()
            if is_time_up():
                return


def _replaceable_rows(target: Target, ledger: TableName) -> Iterator[list[tuple[Marker, str | None]]]:
    """Yield pages of markers, and of positions that a later one follows, each with its run."""
    last: list[tuple[Marker, str | None]] = []
    while page := target.ledger_rows(ledger, last[0][0] if last else Marker("", "", -1), _READ_AT_A_TIME):
        markers = [(marker, marker.run) for marker, watermark in page if watermark is None]
        positions = [
            (marker, writer_of(watermark))
            for (marker, watermark), (following, _) in pairwise([*last, *page])
            if watermark and (marker.run, marker.import_name) == (following.run, following.import_name)
        ]
        yield [*markers, *positions]
        last = page[-1:]
