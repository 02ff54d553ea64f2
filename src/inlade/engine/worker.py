"""A worker: it renews its lease, dispatches jobs for all runs, and does those of its own project."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa

from inlade.engine import roster
from inlade.engine.board import Board, changing, looking, patiently
from inlade.engine.dispatching import dispatch, queue_name
from inlade.engine.editions import Editions
from inlade.engine.ending import lose_worker, take_back
from inlade.engine.helpers import Briefing
from inlade.engine.queues import Queues
from inlade.engine.supervising import Supervisor
from inlade.errors import InladeError
from inlade.history.database import StateUnreachableError
from inlade.history.schema import jobs, plan_runs
from inlade.model.results import Status
from inlade.plans.jobs import Kind

if TYPE_CHECKING:
    from inlade.engine.unattended.duties import Duties

logger = logging.getLogger("inlade")

# Seconds
_SHORTEST_TICK, _LONGEST_TICK = 0.05, 0.3  # it lengthens while nothing happens
_SLOT_RELEASE = 0.01  # DBOS frees a slot just after its job has ended, and wakes no queue for that
_DISPATCH_EVERY = 2  # for what only time brings about
_SEARCH_EVERY = 4
_TIDY_EVERY = 3600
_GRACE = 3  # after an outage of the state database every worker looks dead, until each has renewed its lease

_MOST_SEARCHED = 1000
_IS_IN_HAND = jobs.c.ticket.is_not(None) | ((jobs.c.kind == Kind.SET) & (jobs.c.status == Status.PENDING))
_IN_HAND = (
    sa.select(plan_runs.c.run, plan_runs.c.stop.label("run_stop"), plan_runs.c.host)
    .add_columns(jobs.c.ticket, jobs.c.kind, jobs.c.status, jobs.c.queue, jobs.c.stop)
    .select_from(plan_runs.outerjoin(jobs, (jobs.c.run == plan_runs.c.run) & _IS_IN_HAND))
    .where(plan_runs.c.is_open)
)


class Worker:
    """A shared one takes the jobs of all runs of its project; another ends with the runs that it hosts."""

    def __init__(self, briefing: Briefing, slots: int) -> None:
        self.name = briefing.worker
        self.editions = Editions(briefing)
        self._slots = slots
        self._duties: Duties | None = None
        self._history = briefing.home.history()
        self._nudged = threading.Event()
        self._leaving = threading.Event()
        self._supervisor = Supervisor(self.editions, self._history, self._nudged)
        self._is_draining = False
        self._in_touch_since = float("inf")
        self._seen: object = None
        self._found: object = None
        self._pause = _SHORTEST_TICK
        self._missing: set[str] = set()
        self._dispatch_at = self._search_at = self._tidy_at = 0.0

    @property
    def _is_shared(self) -> bool:
        return self._duties is not None

    def share(self, read_at: float) -> None:
        """Before it works. `read_at` is from just before the project was read."""
        from inlade.engine.unattended.duties import Duties

        self._duties = Duties(self.editions, self._history, read_at, self._nudged.set)

    def drain(self) -> None:
        """Finish the jobs in hand, take no more, and end. A signal's handler may call this."""
        self._is_draining = True
        if self._duties:
            self._duties.stop()

    def work(self) -> None:
        briefing = self.editions.current
        with looking(self._history):  # a wrong `state` shows here, in Inlade's words
            pass
        pool = briefing.fingerprint if self._is_shared else self.name
        queues = patiently(
            lambda: Queues(briefing.home, self.name, pool, self._slots, self._supervisor.attempt)
        )
        if self._is_shared:
            self._history.locks.hold(self.name)
        patiently(self._renew)
        heart = threading.Thread(target=self._beat, daemon=True)
        heart.start()
        logger.info("The worker %s is ready, with %d slots.", self.name, self._slots)
        if self._duties:
            patiently(self._duties.start)
        while self._go_on(queues):
            pass
        self._leaving.set()
        heart.join()
        with suppress(StateUnreachableError), changing(self._history) as board:
            self._remove(board, queues, self.name)
        self._history.close()

    def _go_on(self, queues: Queues) -> bool:
        if self._is_draining and not self._supervisor.running:
            queues.listen({})
            return False
        has_ended_one = self._nudged.is_set()
        try:
            hosts = self._tick(queues)
        except (StateUnreachableError, sa.exc.DBAPIError) as error:
            if self._seen is not None:
                logger.warning("The state database does not answer; trying on. (%s)", type(error).__name__)
            self._seen, self._dispatch_at = None, 0
            time.sleep(_LONGEST_TICK)
            return True
        if not self._is_shared and self.name not in hosts and not self._supervisor.running:
            return False
        self._nudged.wait(_SLOT_RELEASE if has_ended_one else self._pause)
        return True

    def _tick(self, queues: Queues) -> list[str | None]:
        """Returns the host of each open run."""
        is_nudged, mine, now = self._nudged.is_set(), dict(self._supervisor.running), time.monotonic()
        self._nudged.clear()
        with looking(self._history) as board:
            found = board.connection.execute(_IN_HAND).all()
        self._pause = min(self._pause * 1.15, _LONGEST_TICK) if set(found) == self._found else _SHORTEST_TICK
        self._found = set(found)
        runs, rows = {(row.run, row.run_stop, row.host) for row in found}, [row for row in found if row.kind]
        wanted = {row.ticket for row in rows if not row.run_stop or row.stop or row.kind == Kind.EVENT}
        for ticket in mine.keys() - wanted:
            mine[ticket].set()
        waking = {row.queue for row in rows if row.status == Status.PENDING}
        has_news, briefing = runs != self._seen, self.editions.current
        if is_nudged or has_news or None in waking or now >= self._dispatch_at:
            self._seen, lease = runs, briefing.project.lease
            self._dispatch_at = now + (min(_DISPATCH_EVERY, lease / 4) if runs else lease)
            with changing(self._history) as board:
                self._reap(board, queues)
                self._renew_editions(board)
                if dispatch(board, queues.send):
                    self._nudged.set()
            waking.update(self._queue_names(False), self._queue_names(True))
        if self._duties and (has_news or briefing is not self.editions.current):
            self._duties.wake()
        busy = Counter(row.queue for row in rows if row.ticket in mine)
        slots = self._share_slots(busy, {row.queue for row in rows if row.status == Status.PENDING})
        queues.listen(slots)
        for queue in waking & slots.keys():
            if busy[queue] < slots[queue] or is_nudged:
                queues.wake(queue)
        if now >= self._search_at and rows:
            self._search_at = now + _SEARCH_EVERY
            self._replace_mislaid(
                queues, [row.ticket for row in rows if row.ticket and row.status == Status.PENDING]
            )
        # A shared worker waits for a quiet moment, but may never have one.
        if now >= self._tidy_at + (_TIDY_EVERY if self._is_shared and runs else 0):
            has_more = queues.forget_all_but({row.ticket for row in rows})
            self._tidy_at = self._tidy_at if has_more else now + _TIDY_EVERY
        return [host for *_, host in runs]

    def _queue_names(self, is_for_sets: bool) -> list[str]:
        return [
            queue_name(each, is_for_sets)
            for each in (self.editions.helpers if self._is_shared else [self.name])
        ]

    def _share_slots(self, busy: Counter[str], waiting: set[str]) -> dict[str, int]:
        """Each edition has its own queues, so the free slots go to the oldest that has work."""
        slots: dict[str, int] = {}
        for is_for_sets in (False, True):
            names = self._queue_names(is_for_sets)
            slots |= dict.fromkeys(names, 0)
            if is_for_sets or not self._is_draining:
                first = next((each for each in names if each in waiting), names[-1])
                slots[first] = max(0, self._slots - sum(busy[each] for each in names if each != first))
        return slots

    def _renew_editions(self, board: Board) -> None:
        editions = self.editions
        if editions.offered:
            board.say(logging.INFO, "The worker has taken up the edited project.")
            if self._duties:
                self._duties.review(board, editions.offered.briefing.project)
        if editions.offered or editions.former:
            editions.renew({run.fingerprint for run in board.open_runs()})
        own = next((each for each in board.workers() if each.name == self.name), None)
        state = editions.current.fingerprint, editions.former
        if self._is_shared and own and (own.fingerprint, own.former or []) != state:
            roster.note_editions(board, self.name, *state)

    def _replace_mislaid(self, queues: Queues, unclaimed: list[str]) -> None:
        """A worker that is leaving may yet take a ticket from its queue, and never claim the job."""
        some = unclaimed[:_MOST_SEARCHED]
        missing = set(some) - queues.waiting_among(some) if some else set()
        if mislaid := missing & self._missing:
            with changing(self._history) as board:
                for row in board.jobs(jobs.c.ticket.in_(mislaid), jobs.c.status == Status.PENDING):
                    take_back(board, row)
        self._missing = missing

    def _reap(self, board: Board, queues: Queues) -> None:
        trusts_leases = time.monotonic() - self._in_touch_since >= _GRACE
        for each in board.workers():
            if each.name != self.name and roster.has_gone(each, board, self._history.locks, trusts_leases):
                if each.is_shared:
                    logger.warning("The worker %s has gone; its jobs move on.", each.name)
                self._remove(board, queues, each.name)
                self._history.locks.clear_away(each.name)

    def _remove(self, board: Board, queues: Queues, name: str) -> None:
        lose_worker(board, name)
        queues.recover(name)
        roster.strike_off(board, name)

    def _beat(self) -> None:
        while not self._leaving.wait(min(2, self.editions.current.project.lease / 5)):
            try:
                self._renew()
            except InladeError:
                self._in_touch_since = float("inf")

    def _renew(self) -> None:
        briefing = self.editions.current
        with looking(self._history) as board:
            lease = briefing.project.lease
            roster.renew(
                board, self.name, briefing.fingerprint, self._slots, self._is_shared, lease, self._is_draining
            )
        self._in_touch_since = min(self._in_touch_since, time.monotonic())
