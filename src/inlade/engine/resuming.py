"""Opening a run again that has failed or was cancelled."""

from dataclasses import replace

from inlade.engine.board import Board
from inlade.engine.orders import Order
from inlade.engine.replanning import AFRESH
from inlade.errors import UsageError
from inlade.history.schema import plan_runs
from inlade.history.store import PLAN, History
from inlade.model.definitions import Mode
from inlade.model.plain import from_plain, to_plain
from inlade.model.plans import Request
from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.project.definitions import ProjectFile
from inlade.runs.home import Home

_RESUMABLE = (Status.FAILED, Status.CANCELLED)


def request_of(history: History, home: Home, project: ProjectFile, number: int) -> Request:
    """Refuses a run that cannot be resumed."""
    run, kind = history.run(number), history.about(number).kind
    details = next(iter(history.details(number)), {})
    if run.status not in _RESUMABLE:
        child = next((each for each in run.tree if each.status in _RESUMABLE), None)
        advice = f" Its child, run {child.run}, can be." if child else ""
        raise UsageError(
            f"Run {number} is {run.status}, and only a failed or cancelled one is resumed.{advice}"
        )
    if run.dry_run or kind not in (PLAN, "run") or "request" not in details:
        raise UsageError(f"Run {number} is no run of a project's imports that wrote. Give its command again.")
    if history.was_undone(number):
        raise UsageError(f"Run {number} has been undone. Start a new run.")
    shelf = home.shelf()
    folder = shelf.pull(shelf.folder_of(number), ".json")
    if not folder.exists() and any(each.inserted + each.updated + each.deleted for each in run.imports):
        raise UsageError(
            f"Run {number} cannot be resumed, as its files are no longer in {folder}. Start a new run."
        )
    if kind != PLAN:
        from inlade.changes.store import ChangeSet

        written = {each.subject.name for each in ChangeSet.all_in(folder) if each.parts}
        for name in (
            {each.name for each in run.imports if each.status.is_loss} & written & project.imports.keys()
        ):
            if project.imports[name].definition.mode is Mode.APPEND:
                raise UsageError(
                    f"{name} may have appended rows in run {number}. Undo the run, and start a new one."
                )
    return from_plain(Request, details["request"])


def reopen(board: Board, number: int, order: Order, fingerprint: str) -> None:
    """It is planned anew, from the project as it is now."""
    if not (is_plan := bool(board.runs(plan_runs.c.run == number))):
        board.open_run(number, order, fingerprint, None)
        board.change_run(board.run(number), is_open=False, attempts=1)
    run = board.run(number)
    if run.is_open:
        raise UsageError(f"Run {number} has just been resumed by someone else.")
    order = _placed(order, run.order.path)
    unset = dict.fromkeys(("host", "turn_at", "waits_for", "stop", "error", "finished_at", "machine"))
    board.change_run(
        run,
        request=to_plain(order),
        fingerprint=fingerprint,
        is_open=True,
        is_wrong_usage=False,
        kind=PLAN,
        status=Status.PENDING,
        **unset,
    )
    for row in board.jobs_of(number):
        if row.job.kind is Kind.PLAN:
            board.change_job(row, **AFRESH)
        elif row.job.kind is Kind.EVENT:
            board.remove_job(row)
    wanted, seen = {each.name: each for each in order.imports}, set()
    for position, result in board.results(number).items():
        if result.status not in (Status.SUCCEEDED, Status.PARTIAL):
            if (result.name in seen and is_plan) or result.name not in wanted:
                board.remove_result(number, position)
            else:
                board.record(
                    run, replace(result, status=Status.PENDING, error=None, finished_at=None), position
                )
        seen.add(result.name)
    for name in wanted.keys() - seen:
        board.record(run, wanted[name], None)


def _placed(order: Order, path: tuple[int, ...]) -> Order:
    children = tuple(_placed(child, (*path, place)) for place, child in enumerate(order.children))
    return replace(order, path=path, children=children)
