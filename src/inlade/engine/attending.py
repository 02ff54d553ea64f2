"""Waiting for a run and its children, with a worker of its own while no shared one can do them."""

import logging
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from inlade.engine import roster
from inlade.engine.board import Board, RunRow, changing, looking, patiently
from inlade.engine.dispatching import run_ahead
from inlade.engine.ending import give_up
from inlade.engine.own_worker import OwnWorker
from inlade.engine.working import usual_slots
from inlade.errors import InladeError
from inlade.history.schema import jobs, plan_runs
from inlade.history.store import History
from inlade.model.results import Progress

logger = logging.getLogger("inlade")

_LOOK_AGAIN = 1  # seconds
_GLANCES = 10
_TIME_TO_START = 60
_TIME_TO_LEAVE = 2
_MOST_STARTS = 5
_MOST_SILENT_LOOKS = 4


class Attendant:
    def __init__(
        self, history: History, path: Path, fingerprint: str, ready: OwnWorker | None = None
    ) -> None:
        self._ready = ready
        self._history = history
        self._path = path
        self._fingerprint = fingerprint
        self._name: str | None = None
        self._worker: OwnWorker | None = None
        self._starts = 0
        self._watched = 0
        self._silent_looks = 0
        self._told: set[tuple[int, int]] = set()

    def has_shared_workers(self, board: Board, fingerprint: str) -> bool:
        alive = roster.live_workers(board, self._history.locks)
        return any(fingerprint in worker.pools and not worker.is_draining for worker in alive)

    def take_on(self, open_run: Callable[[Board], int]) -> int:
        """The run gets its worker as it is opened, or that of another command would take it for an orphan."""
        with changing(self._history) as board:
            runs = board.open_tree(number := open_run(board))
            if not runs or self.has_shared_workers(board, runs[0].fingerprint):
                return number
            self._name, slots = self._hire(board, runs)
        self._starts, self._silent_looks = self._starts + 1, 0
        self._worker, self._ready = self._ready or OwnWorker(self._path), None
        self._worker.begin(self._name, slots)
        return number

    def wait_for(self, number: int, progress: Callable[[Progress], None] | None) -> None:
        while patiently(lambda: self._look(number, progress)):
            patiently(self._pause)

    def wait_for_others(self) -> None:
        """Finish the runs that the worker has found without one."""
        while self._worker:
            with looking(self._history) as board:
                hosted = board.runs(plan_runs.c.is_open, plan_runs.c.host == self._name)
            if not hosted:
                with suppress(subprocess.TimeoutExpired):
                    self._worker.process.wait(_TIME_TO_LEAVE)
                return
            logger.warning(
                "Finishing run %d, of %s, which had no worker.", hosted[0].run, hosted[0].order.name
            )
            self.wait_for(hosted[0].run, None)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            # A lock that is free, and still there, tells the next worker that this one has gone.
            self._history.locks.release(str(self._name), leaves_file=self._worker.process.returncode != 0)
            self._worker = None

    def _pause(self) -> None:
        """Until the next look is due, or the run that was open at the last one has ended."""
        query = sa.select(plan_runs.c.is_open).where(plan_runs.c.run == self._watched)
        with looking(self._history) as board:
            for _ in range(_GLANCES):
                time.sleep(_LOOK_AGAIN / _GLANCES)
                if not board.connection.scalar(query):
                    return

    def _look(self, number: int, progress: Callable[[Progress], None] | None) -> bool:
        with looking(self._history) as board:
            runs = board.open_tree(number)
            runs.sort(key=lambda run: run.order.path)
            self._watched = runs[0].run if runs else number
            is_served = not runs or self._is_served(board, runs[0])
            self._tell_of_waiting(board, runs)
            if progress and runs:
                query = sa.select(jobs.c.progress).where(
                    jobs.c.run == runs[0].run, jobs.c.ticket.is_not(None)
                )
                if latest := next(
                    filter(None, board.connection.scalars(query.order_by(jobs.c.started_at))), None
                ):
                    progress(Progress(**latest))
        if not is_served:
            self._start_worker(number)
        return bool(runs)

    def _is_served(self, board: Board, run: RunRow) -> bool:
        if self._worker and run.host == self._name:
            # Not at the first look, which may follow an outage of the state database.
            is_silent = all(
                each.name != self._name or each.expires_at < board.now for each in board.workers()
            )
            self._silent_looks = self._silent_looks + 1 if is_silent else 0
            return self._worker.process.poll() is None and self._silent_looks < _MOST_SILENT_LOOKS
        return roster.pool_of(run, roster.live_workers(board, self._history.locks)) is not None

    def _tell_of_waiting(self, board: Board, own: list[RunRow]) -> None:
        for run in (run for run in own if not run.turn_at):
            ahead = run_ahead(run, board.open_runs())
            if ahead and ahead.context != run.context and (run.run, ahead.run) not in self._told:
                self._told.add((run.run, ahead.run))
                logger.warning("Run %d is waiting for run %d, of %s.", run.run, ahead.run, ahead.order.name)

    def _start_worker(self, number: int) -> None:
        self.close()
        if self._starts >= _MOST_STARTS:
            raise InladeError(
                f"The worker keeps ending. Run {number} stays open, for the next worker or `inlade cancel`."
            )
        self.take_on(lambda _: number)

    def _hire(self, board: Board, runs: list[RunRow]) -> tuple[str, int]:
        name, slots = roster.new_worker_name(), max(usual_slots(), *(run.order.most_threads for run in runs))
        self._history.locks.hold(name)
        roster.renew(board, name, self._fingerprint, slots, False, _TIME_TO_START)
        for run in runs:
            if run.fingerprint != self._fingerprint:
                give_up(board, run, self._fingerprint, name)
            board.change_run(run, host=name)
        return name, slots
