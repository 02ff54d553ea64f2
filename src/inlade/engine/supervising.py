"""Seeing one attempt at a job through: claiming it, watching its helper, and storing how it went."""

import logging
import math
import os
import shutil
import threading
from functools import partial

from inlade.engine.board import JobRow, RunRow, changing, patiently
from inlade.engine.editions import Editions
from inlade.engine.ending import Outcome, about, end_attempt, take_back
from inlade.engine.helpers import Cause, HelperLost
from inlade.engine.job_attempts import attempt_job
from inlade.history.store import History
from inlade.model.options import parse_size
from inlade.model.plans import PlanDefinition
from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile, ProjectImport

_BRIEF_JOB = 600  # the time-out of an event's hook, and of clearing up
_LAST_WORD = 10  # that of an event's hook in a run that is being stopped


class Supervisor:
    def __init__(self, editions: Editions, history: History, on_end: threading.Event) -> None:
        self.running: dict[str, threading.Event] = {}  # each ticket, with the event that stops its helper
        self._editions = editions
        self._history = history
        self._on_end = on_end

    def attempt(self, ticket: str) -> None:
        stop = threading.Event()
        if self.running.setdefault(ticket, stop) is not stop:
            return
        try:
            if claimed := patiently(partial(self._claim, ticket), math.inf):
                outcome = self._supervise(*claimed, stop)
                patiently(partial(self._end, ticket, outcome), math.inf)
        finally:
            del self.running[ticket]
            self._on_end.set()

    def _claim(self, ticket: str) -> tuple[RunRow, JobRow] | None:
        worker = self._editions.current.worker
        with changing(self._history) as board:
            row = board.job_with(ticket)
            is_known = any(each.name == worker for each in board.workers())
            if row is None or (row.status is Status.RUNNING and row.worker != worker):
                return None
            if not is_known:  # taken for dead, so nobody would notice if it did die
                take_back(board, row)
                return None
            run = board.run(row.run)
            board.change_run(run, attempts=run.attempts + 1)
            started_at = row.started_at if row.stop else board.now
            board.change_job(row, status=Status.RUNNING, worker=worker, started_at=started_at, progress=None)
            board.say(logging.INFO, "The job has started.", **about(run, row))
            return run, row

    def _end(self, ticket: str, outcome: Outcome) -> None:
        with changing(self._history) as board:
            end_attempt(board, ticket, outcome)

    def _supervise(self, run: RunRow, row: JobRow, stop: threading.Event) -> Outcome:
        editions = self._editions.helpers
        helpers = editions.get(run.fingerprint) or next(reversed(editions.values()))
        seconds, memory = self._limits(helpers.briefing.project, run, row)
        threads = min(run.order.threads, len(run.order.imports), os.cpu_count() or 1)
        spares = threads - 1 if row.job.kind is Kind.PLAN else 0
        task = partial(attempt_job, str(row.ticket), run.attempts)
        try:
            return helpers.run(task, stop=stop, timeout=seconds, memory_limit=memory, spares=spares)
        except HelperLost as lost:
            shutil.rmtree(
                helpers.briefing.home.folder / "work" / f"{run.uuid}.{run.attempts}", ignore_errors=True
            )
            was_cut_off = lost.cause is not Cause.NO_START
            return Outcome(Status.FAILED, str(lost), may_pass=lost.is_transient, was_cut_off=was_cut_off)

    def _limits(self, project: ProjectFile, run: RunRow, row: JobRow) -> tuple[float, str]:
        """The run's own time-out is the dispatcher's to keep."""
        plan = project.plans.get(run.order.name)
        memory = plan.memory_limit if plan else PlanDefinition.memory_limit
        if row.stop or row.job.kind is Kind.EVENT:
            return _LAST_WORD if run.stop and not row.stop else _BRIEF_JOB, memory
        if row.job.kind not in (Kind.LOAD, Kind.PRUNE, Kind.SET):
            return math.inf, memory
        runnable = project.runnable
        entries = [runnable[part.name] for part in row.job.parts]
        limits = (
            each.memory_limit or memory if isinstance(each, ProjectImport) else memory for each in entries
        )
        return sum(each.timeout or math.inf for each in entries), max(limits, key=parse_size)
