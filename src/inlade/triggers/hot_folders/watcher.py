"""Watches hot folders, and opens a run for each file that is ready, one file of each folder at a time.

A file is moved under the state's lock, just before the COMMIT that records the move. After a crash between
the two, a file in processing/ that has no run gets one, and a run whose file has left there counts as done.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from inlade.errors import FeedError, UsageError
from inlade.model.plans import Arrival, Completion, Occasion, Schedule, Watch
from inlade.model.results import RunResult, Start, Status
from inlade.model.safe_text import printable
from inlade.model.urls import is_url
from inlade.project.paths import from_project, within
from inlade.project.run_requests import request_for
from inlade.state.schema import arrivals, plan_runs
from inlade.state.store import History
from inlade.triggers.hot_folders.folders import ARCHIVE, ERROR, PROCESSING, HotFolder, folder_at
from inlade.triggers.hot_folders.growing_files import GrownFile, GrowthWatch, ending_of, sightings
from inlade.triggers.hot_folders.ready_files import FileQueue, RoutedFile, Sighting, Sorter
from inlade.workers.helper_pool import ProjectVersions, WorkerConfig
from inlade.workers.job_store import JobStore, autocommit, transaction
from inlade.workers.notices.alerts import FOLDER, announce_end, post, replace_alerts
from inlade.workers.pauses import Pauses
from inlade.workers.run_spec import spec_for

_AFTER_FAULT = 15  # seconds until a server is tried again
_SHARE_OF_TIME = 20  # a large folder is listed less often
_ASK_AGAIN = timedelta(seconds=60)  # after a `when` that was false
_MOST_TROUBLES = 100


class HotFolderWatchers:
    def __init__(self, versions: ProjectVersions, history: History, nudge: Callable[[], None]) -> None:
        self._versions = versions
        self._history = history
        self._nudge = nudge
        self._config: WorkerConfig | None = None
        self._watchers: dict[str, _FolderWatcher] = {}

    def poll(self) -> float:
        if (config := self._versions.current) is not self._config:
            self._use_project(config)
        for path, watcher in self._watchers.items():
            if is_url(path):
                watcher.poll_in_background()
            else:
                watcher.poll()
        return HotFolder.list_every if self._watchers else 3600

    def _use_project(self, config: WorkerConfig) -> None:
        watched: dict[str, list[Schedule]] = defaultdict(list)
        # A file that is being loaded is still archived, even if its schedule has gone.
        with autocommit(self._history) as store:
            for name in store.connection.scalars(sa.select(arrivals.c.folder)):
                watched[within(config.project.folder, name)] = []
        for schedule in config.project.schedules:
            if isinstance(schedule.rule, Watch):
                watched[schedule.rule.folder].append(schedule)
        earlier = self._watchers
        self._watchers = {
            path: _FolderWatcher(self._history, config, path, schedules, self._nudge)
            for path, schedules in watched.items()
        }
        self._config = config
        for path, watcher in earlier.items():
            if path in self._watchers:
                self._watchers[path].files = watcher.files
            watcher.close()


class _FolderWatcher:
    def __init__(
        self,
        history: History,
        config: WorkerConfig,
        path: str,
        schedules: list[Schedule],
        nudge: Callable[[], None],
    ) -> None:
        self.files: dict[str, Sighting] = {}
        self._history = history
        self._config = config
        self._nudge = nudge
        self.folder = folder_at(path, schedules)
        self._name = from_project(config.project.folder, path)
        self._plans = [schedule.plan for schedule in schedules]
        self._is_active = any(schedule.is_active for schedule in schedules)
        self._sorter = Sorter(schedules)
        self._queue = FileQueue()
        self._growth = GrowthWatch(history, self.folder, self._name)
        self._list_at = self._poll_at = self._listing_took = 0.0
        self._reported: dict[str, str] | None = None
        self._thread = ThreadPoolExecutor(1)
        self._polling: Future[None] | None = None

    def poll_in_background(self) -> None:
        """A slow server must not hold up the other folders. The previous poll's error is raised here."""
        if self._polling and self._polling.done():
            finished, self._polling = self._polling, None
            finished.result()
        self._polling = self._polling or self._thread.submit(self.poll)

    def close(self) -> None:
        self._thread.submit(self.folder.close)  # after a poll that is under way
        self._thread.shutdown(wait=False)

    def poll(self) -> None:
        troubles: dict[str, str] = {}
        has_opened, now = False, time.monotonic()
        if now < self._poll_at:
            return
        try:
            if self._is_active:
                if now >= self._list_at:
                    self._list()
                self._growth.poll()
            if self._queue.ready or self._growth.grown or self.folder.in_processing():
                has_opened = self._finish_current() and self._take_next(troubles)
            elif is_url(self._name):
                self._poll_at = now + self.folder.list_every
        except (FeedError, UsageError) as error:
            troubles[""] = f"it cannot be used. {error}"
            self.folder.close()
            self._poll_at = time.monotonic() + _AFTER_FAULT
        except OSError as error:
            place = f" ({printable(str(error.filename))})" if error.filename else ""
            troubles[""] = f"it cannot be used: {error.strerror}{place}."
        of_queue = dict(sorted(self._queue.troubles.items())[:_MOST_TROUBLES])
        self._report(troubles | self._growth.troubles | of_queue)
        if has_opened:
            self._nudge()

    def _list(self) -> None:
        now, waiting = time.monotonic(), self.folder.waiting()
        routes = {name: routed for name in waiting if (routed := self._sorter.route(name))}
        settling = {name for name, routed in routes.items() if routed.watch.completion is Completion.SETTLED}
        self.files = sightings(self.folder, waiting, self.files, now, routes, settling)
        # One slow listing, such as the first with its log-in, does not make a large folder.
        before, self._listing_took = self._listing_took, time.monotonic() - now
        usual = min(before, self._listing_took)
        self._list_at = now + max(self.folder.list_every * 0.9, usual * _SHARE_OF_TIME)
        self._queue = FileQueue()
        if self.files:
            with autocommit(self._history) as store:
                pauses = Pauses(store)
            is_paused = {plan: pauses.of(plan).is_paused for plan in self._plans}
            self._queue = self._sorter.sort(self.files, now, is_paused)

    def _current_file(self, store: JobStore) -> sa.Row[Any] | None:
        return store.connection.execute(sa.select(arrivals).where(arrivals.c.folder == self._name)).first()

    def _finish_current(self) -> bool:
        """Move the current file out of processing/ once its tree of runs has ended. False until then."""
        with autocommit(self._history) as store:
            if (current := self._current_file(store)) is None:
                return True
            if store.runs(plan_runs.c.is_open, plan_runs.c.context == current.run):
                return False
        result, stat = self._history.run(current.run), self.folder.stat_of(PROCESSING, current.name)
        place, fault, ending = None, None, None
        if stat and result.status is Status.SKIPPED:  # it stays, and gets another run
            if store.now - (self._history.run_info(current.run).finished_at or store.now) < _ASK_AGAIN:
                return False
        elif stat:
            if stat.size != current.size:
                fault = "Its file grew after it was taken, so it may have been loaded in part."
                result = replace(result, status=Status.FAILED, error=fault)
            if self.folder.files_can_grow:
                ending = ending_of(self.folder, f"{PROCESSING}/{current.name}", current.size)
            place = self._prepare_place(current, result)
        with transaction(self._history) as store:
            if store.runs(plan_runs.c.is_open, plan_runs.c.context == current.run):
                return False  # it has been resumed meanwhile
            if self._current_file(store) == current:
                if fault:
                    self._fail(store, current.run, fault)
                if place and self.folder.stat_of(PROCESSING, current.name):
                    self.folder.put_away(current.name, place)
                    if ending:
                        self._growth.add(store, current, place.removeprefix(self.folder.at("")), ending)
                    store.log(logging.INFO, f"The file is now {place}.", plan=result.name, run=current.run)
                store.connection.execute(arrivals.delete().where(arrivals.c.folder == self._name))
        if fault:  # so that no later file overtakes it
            self._growth.poll(at_once=True)
            return False
        return True

    def _prepare_place(self, current: sa.Row[Any], result: RunResult) -> str | None:
        subfolder = ERROR if result.status.is_loss else ARCHIVE
        folder = self.folder.folder_for(current.name, subfolder, current.run)
        # Another worker may have put the file away meanwhile, so that it seems to be in its own way.
        with transaction(self._history) as store:
            if self._current_file(store) != current or not self.folder.stat_of(PROCESSING, current.name):
                return None
        of_impex = [name for name, entry in self._config.project.imports.items() if entry.impex]
        return self.folder.prepare_place(current.name, folder, result, of_impex)

    def _fail(self, store: JobStore, number: int, fault: str) -> None:
        store.change_run(run := store.run(number), status=Status.FAILED, error=fault)
        store.log(logging.ERROR, fault, plan=run.spec.name, run=number)
        announce_end(store, run, Status.FAILED, list(store.results(number).values()))

    def _take_next(self, troubles: dict[str, str]) -> bool:
        with transaction(self._history) as store:
            if self._current_file(store):
                return False
            pauses, ready = Pauses(store), self._queue.ready
            for name in self.folder.in_processing():
                routed = self._sorter.route(name)
                if routed is None or not name.isprintable():
                    path = f"{PROCESSING}/{printable(name)}"
                    troubles[path] = f"{path} matches no route."
                elif routed.schedule.is_active and not pauses.of(routed.schedule.plan).is_paused:
                    self.folder.finish_taking(name)
                    return self._open_run(store, routed)
            for grown in self._growth.grown:
                routed = self._sorter.route(grown.name)
                if routed and routed.schedule.is_active and not pauses.of(routed.schedule.plan).is_paused:
                    if grown.has_settled(routed.watch):
                        return self._take_again(store, routed, grown)
                    if grown.delays_later_files(routed.watch):
                        return False
            while ready:
                routed = ready.pop(0)
                if (stat := self.folder.stat_of(routed.name)) is None:
                    continue  # another worker has loaded it
                if stat != self.files[routed.name].stat or self.folder.stat_of(PROCESSING, routed.name):
                    ready.clear()
                elif not pauses.of(routed.schedule.plan).is_paused:
                    self.folder.take(routed.name)
                    return self._open_run(store, routed)
        return False

    def _take_again(self, store: JobStore, routed: RoutedFile, grown: GrownFile) -> bool:
        if self.folder.stat_of(PROCESSING, grown.name) or self.folder.stat_of(grown.place) != grown.file.stat:
            self._growth.grown.remove(grown)  # the next poll finds what has become of it
            return False
        self._growth.remove(store, grown)
        self.folder.take_from(grown.place.rpartition("/")[0], grown.name, routed.imports)
        return self._open_run(store, routed, grown)

    def _open_run(self, store: JobStore, routed: RoutedFile, grown: GrownFile | None = None) -> bool:
        """Open the run of a file that is in processing/."""
        config, schedule = self._config, routed.schedule
        if (stat := self.folder.stat_of(PROCESSING, routed.name)) is None or not stat.is_plain:
            return False
        for marker in () if self.folder.stat_of(routed.name) else routed.markers:
            self.folder.remove(marker)
        arrival = Arrival(f"{self._name}/{PROCESSING}/{routed.name}", routed.imports, routed.pattern)
        if grown:
            arrival = replace(arrival, grown_from=grown.run, was_cut_in_line=grown.was_cut_in_line)
        request = replace(request_for(schedule), arrival=arrival, prune=not routed.is_of_rejects)
        start = Start("file", f"{self._name}/{routed.name}", schedule.run_as)
        number = store.add_run(spec_for(config.path, config.project, request), config.fingerprint, start)
        store.connection.execute(
            arrivals.insert().values(folder=self._name, name=routed.name, size=stat.size, run=number)
        )
        return True

    def _report(self, troubles: dict[str, str]) -> None:
        if troubles == self._reported:
            return
        messages = {item: f"In the hot folder {self._name}, {text}" for item, text in troubles.items()}
        with transaction(self._history) as store:
            if new := replace_alerts(store, FOLDER + self._name, messages):
                for message in new:
                    store.log(logging.WARNING, message)
                channels = self._config.project.audience(Occasion.TROUBLE, *self._plans)
                plan, text = next(iter(self._plans), None), f"The hot folder {self._name} needs a look."
                post(store, channels, Occasion.TROUBLE, plan, text, "\n".join(new))
        self._reported = troubles
