"""The notices that a run gives rise to."""

from collections.abc import Iterator, Sequence

from inlade.engine.alerts import FAILING, LATE, clear_alert, post, raise_alert
from inlade.engine.board import Board, RunRow
from inlade.history.schema import ticks
from inlade.model.guards import holding
from inlade.model.results import ImportResult, RunResult, Status
from inlade.model.schedules import Occasion

_MOST_REASONS = 3


def last_fed(plan: str) -> str:
    """The row of `ticks` that says when a run of the plan last read new data."""
    return f"{plan}: fed"


def announce_end(board: Board, run: RunRow, status: Status, results: Sequence[ImportResult]) -> None:
    order, told = run.order, set[str]()

    def tell(occasion: Occasion, text: str) -> None:
        if channels := [each for each in order.audience.get(occasion, ()) if each not in told]:
            result = RunResult(
                run.run, status, False, tuple(results), order.name, run.error, (), board.start_of(run)
            )
            post(
                board,
                channels,
                occasion,
                order.name,
                f"{_subject(run)} {text}",
                "\n".join(_lines(result)),
                result.to_dict(),
            )

    if status is Status.FAILED:
        if order.audience:
            raise_alert(board, FAILING, _subject(run), "")
        stops = [
            f" The guard `{result.guard}` has stopped {result.name}." for result in results if result.guard
        ]
        tell(Occasion.FAILURE, f"has failed, in run {run.run}.{''.join(stops[:_MOST_REASONS])}")
        told.update(order.audience.get(Occasion.FAILURE, ()))
    elif status in (Status.SUCCEEDED, Status.PARTIAL):
        has_recovered = clear_alert(board, FAILING, _subject(run))
        # ImpEx is not staged, so whatever it reads counts as new.
        news = [result.news_at or board.now for result in results if result.read]
        if news and not order.is_aside:
            is_older = (ticks.c.schedule == last_fed(order.name)) & (ticks.c.done_until < max(news))
            if board.connection.execute(ticks.update().where(is_older).values(done_until=board.now)).rowcount:
                has_recovered |= clear_alert(board, LATE, order.name)
        if has_recovered:
            tell(Occasion.RECOVERY, f"has recovered, in run {run.run}.")
    if rejected := sum(each.rejected for each in results):
        tell(Occasion.REJECTS, f"has rejected {rejected:,} row{'s' * (rejected > 1)}, in run {run.run}.")


def announce_delay(board: Board, run: RunRow, error: str) -> None:
    """For a run that goes on trying past its `retries`."""
    if raise_alert(board, FAILING, _subject(run), ""):
        text = f"{_subject(run)} is failing, in run {run.run}, which keeps trying."
        post(
            board, run.order.audience.get(Occasion.FAILURE, ()), Occasion.FAILURE, run.order.name, text, error
        )


def _subject(run: RunRow) -> str:
    alias = run.order.request.alias
    return run.order.name + (f" (alias {alias})" if alias else "")


def _lines(result: RunResult) -> Iterator[str]:
    yield f"Started by: {result.start.started_by}"
    yield from filter(None, [result.error])
    for each in result.imports:
        if each.status.is_loss or each.rejected:
            outcome = f"{each.status}, {each.rejected:,} of {each.read:,} rows rejected"
            outcome = f"stopped by the guard `{each.guard}`" if each.guard else outcome
            yield f"{each.name}: {outcome}. {each.error or ''}".strip()
            for reason in each.reject_reasons[:_MOST_REASONS]:
                why = ": ".join(filter(None, [reason.column, reason.reason]))
                yield f"  {reason.count:,} like line {reason.line}: {why}"
            yield from [f"  Saved in {each.rejects_file}"] if each.rejects_file else []
    if guards := dict.fromkeys(trip.guard for own in result.imports for trip in holding(own.trips)):
        command = " --accept ".join([f"inlade resume {result.run}", *guards])
        yield f"To let it through, accept it on the run's page in the console, or run `{command}`."
    yield f"`inlade show {result.run}` has the rest."
