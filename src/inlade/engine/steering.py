"""Starting, cancelling and resuming the runs that workers do."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from inlade.engine.attending import Attendant
from inlade.engine.board import Board, JobRow, changing, looking, patiently
from inlade.engine.dispatching import settle, stop_run
from inlade.engine.ending import end_job, take_back
from inlade.engine.orders import order_for
from inlade.engine.own_worker import OwnWorker
from inlade.engine.resuming import abandon, is_stranded, request_of, resume_run
from inlade.errors import StorageError, UsageError
from inlade.history.recorder import started_here
from inlade.history.schema import jobs, plan_runs
from inlade.history.store import PLAN, History
from inlade.model.plans import Request
from inlade.model.results import Interrupted, Progress, RunResult, Status
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.project.finding import find_project
from inlade.project.fingerprint import fingerprint
from inlade.project.reading import read_sound_project
from inlade.runs.home import find_home, home_of

logger = logging.getLogger("inlade")

OnProgress = Callable[[Progress], None] | None

_TIME_TO_STOP = 10  # seconds, for a run in one process


def start(
    path: Path,
    project: ProjectFile,
    request: Request,
    detach: bool,
    progress: OnProgress,
    ready: OwnWorker | None,
) -> RunResult:
    order, own = order_for(path, project, request), fingerprint(project)
    opening = partial(Board.add_run, order=order, fingerprint=own, start=started_here(request.run_as))
    with home_of(project).history() as history:
        result = _see_through(history, path, own, opening, detach, progress, ready)
        return _notifying(history, project, result)


def resume(
    path: Path, number: int, detach: bool, progress: OnProgress, accept: tuple[str, ...] = ()
) -> RunResult:
    project = read_sound_project(path)
    home, own = home_of(project), fingerprint(project)
    with home.history() as history:
        request = request_of(history, home, project, number)
        order = order_for(path, project, replace(request, accept=(*request.accept, *accept)))

        def opening(board: Board) -> int:
            if accept:  # the run's `started_by` may be someone else
                guards = ", ".join(f"`{name}`" for name in accept)
                text = f"{order.name} is resumed by {started_here().started_by}, who accepts {guards}."
                board.say(logging.INFO, text, plan=order.name, run=number)
            if is_stranded(board, history, number):
                abandon(board, board.run(number))
            return resume_run(board, project, number, order, own)

        return _notifying(history, project, _see_through(history, path, own, opening, detach, progress))


def _notifying(history: History, project: ProjectFile, result: RunResult) -> RunResult:
    """There may be no shared worker to deliver the run's notices."""
    if project.channels and result.status.has_ended:
        from inlade.engine.unattended.notifying import deliver

        with suppress(StorageError):
            deliver(history, project)
    return result


def cancel(path: Path | None, number: int) -> RunResult:
    """Returns once the run, and its children, have stopped."""
    with find_home(path).history() as history:
        has_work_to_stop = ask_to_cancel(history, number)
        if history.about(number).kind != PLAN:
            return _stopped_in_one_process(history, number)
        if has_work_to_stop:
            file = find_project(path)
            with closing(Attendant(history, file, fingerprint(read_sound_project(file)))) as attendant:
                attendant.wait_for(number, None)
        return history.run(number)


def ask_to_cancel(history: History, number: int) -> bool:
    """Without waiting. True if something has yet to be stopped."""
    found = history.run(number)
    if all(each.status.has_ended for each in found.tree):
        raise UsageError(f"Run {number} has ended already: it is {found.status}.")
    if history.about(number).kind == PLAN:
        return _ask_to_stop(history, number)
    if not history.locks.is_alive(number):
        raise _out_of_reach(history, number)
    history.locks.ask_to_stop(number)
    return True


def _stopped_in_one_process(history: History, number: int) -> RunResult:
    deadline = time.monotonic() + _TIME_TO_STOP
    while time.monotonic() < deadline:
        if not history.is_alive(number):
            return history.run(number)
        time.sleep(0.05)
    raise _out_of_reach(history, number)


def _out_of_reach(history: History, number: int) -> UsageError:
    return UsageError(
        f"Run {number} has not stopped. It is done by one process, in {history.about(number).machine}, which "
        "may be a Python program. Interrupt that."
    )


def _ask_to_stop(history: History, number: int) -> bool:
    """True if a worker has yet to stop something."""
    with changing(history) as board:
        for run in board.open_tree(number):
            # The `on_event` hook is told of the cancelling, unless that is asked for twice.
            for row in board.jobs(jobs.c.run == run.run, jobs.c.kind == Kind.EVENT):
                if row.status is Status.RUNNING or (run.stop and row.status is Status.PENDING):
                    end_job(board, run, row, Status.CANCELLED, None)
                elif row.queue:
                    take_back(board, row)  # to be enqueued with less time
            if not run.stop:
                stop_run(board, run, Status.CANCELLED)
            settle(board, run, board.jobs_of(run.run))
        return bool(board.open_tree(number))


def _see_through(
    history: History,
    path: Path,
    own: str,
    open_run: Callable[[Board], int],
    detach: bool,
    progress: OnProgress,
    ready: OwnWorker | None = None,
) -> RunResult:
    with closing(Attendant(history, path, own, ready)) as attendant:
        if detach:
            with changing(history) as board:
                number = open_run(board)
                if not attendant.has_shared_workers(board, own):
                    logger.warning("No worker has this project as it is now. Run %d waits for one.", number)
            return history.run(number)
        number = attendant.take_on(open_run)
        try:
            attendant.wait_for(number, progress)
        except KeyboardInterrupt:
            with suppress(KeyboardInterrupt):
                if _ask_to_stop(history, number):
                    attendant.wait_for(number, None)
            raise Interrupted(history.run(number)) from None
        with suppress(KeyboardInterrupt):
            patiently(attendant.wait_for_others)
    result = patiently(partial(history.run, number))
    _tell(result, *patiently(partial(_troubles, history, number)))
    return result


def _troubles(history: History, number: int) -> tuple[bool, list[JobRow]]:
    """Whether the run was wrongly asked for, and the `on_event` calls of its tree that have failed."""
    with looking(history) as board:
        own = sa.select(plan_runs.c.is_wrong_usage).where(plan_runs.c.run == number)
        tree = sa.select(plan_runs.c.run).where(plan_runs.c.context == board.run(number).context)
        failed = board.jobs(jobs.c.run.in_(tree), jobs.c.kind == Kind.EVENT, jobs.c.status == Status.FAILED)
        return bool(board.connection.scalar(own)), failed


def _tell(result: RunResult, is_wrong_usage: bool, failed: list[JobRow]) -> None:
    """Log and raise what a run in this process would have."""
    if is_wrong_usage:
        raise UsageError(result.error or next(filter(None, (each.error for each in result.imports)), ""))
    for run in result.tree:
        for each in run.imports:
            prefix = f"{each.name}: " if len(run.imports) > 1 or result.children else ""
            for warning in each.warnings:
                logger.warning("%s", prefix + warning)
            if each.error:
                logger.error("%s", prefix + each.error)
        for error in dict.fromkeys(row.error for row in failed if row.run == run.run):
            logger.warning("%s", error)
