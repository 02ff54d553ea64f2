"""Turning what an operator accepts into the trips that were shown, and recording that in the audit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from inlade.accounts import audit
from inlade.accounts.roles import Actor
from inlade.errors import UsageError
from inlade.history.schema import imports, runs
from inlade.history.store import PLAN, History
from inlade.model.guards import Trip
from inlade.model.plain import from_plain
from inlade.model.plans import Request
from inlade.model.results import ImportResult, Status

_MOST_RUNS_SEARCHED = 100


@dataclass(frozen=True)
class Acceptance:
    name: str  # of the import
    trip: Trip


def acceptances_among(results: Iterable[ImportResult], accept: Sequence[str]) -> list[Acceptance]:
    """`accept` has ids of trips, or names of guards. A name stands only for its trips in these results."""
    shown = {trip.id: Acceptance(result.name, trip) for result in results for trip in result.trips}
    known = {*shown, *(acceptance.trip.guard for acceptance in shown.values())}
    if unknown := [name for name in accept if name not in known]:
        raise UsageError(
            f"{unknown[0]!r} is not what has stopped this, and only that can be accepted. "
            "Look at the latest run, or start a dry run."
        )
    return [shown[trip_id] for trip_id in shown if trip_id in accept or shown[trip_id].trip.guard in accept]


def latest_stops(history: History, names: Sequence[str], alias: str | None) -> Iterator[ImportResult]:
    """The results in which guards have stopped these imports, unless they have loaded since."""
    latest = {name: _latest_run(history, name, alias) for name in names}
    for number in sorted(set(filter(None, latest.values()))):
        results = history.run(number).imports
        if any(result.guard and latest.get(result.name) == number for result in results):
            # What was accepted in that run must be accepted again in a new one.
            for result in (result for result in results if result.name in latest):
                is_latest = latest[result.name] == number
                yield replace(
                    result, trips=tuple(trip for trip in result.trips if is_latest or trip.is_accepted)
                )


def with_acceptances(request: Request, acceptances: Iterable[Acceptance]) -> Request:
    trip_ids = (acceptance.trip.id for acceptance in acceptances)
    return replace(request, accept=tuple(dict.fromkeys([*request.accept, *trip_ids])))


def record_acceptances(
    connection: sa.Connection, actor: Actor, acceptances: Iterable[Acceptance], run: int
) -> None:
    for acceptance in acceptances:
        trip = acceptance.trip
        audit.record(
            connection, actor, "accept", f"`{trip.guard}` for {acceptance.name}: {trip.finding}", run
        )


def _latest_run(history: History, name: str, alias: str | None) -> int | None:
    """That has loaded the import's own feed, or was stopped at it by a guard."""
    has_loaded = imports.c.status.in_([Status.SUCCEEDED, Status.PARTIAL]) & ~runs.c.dry_run
    query = (
        sa.select(imports.c.run, imports.c.details)
        .join(runs)
        .where(
            imports.c.name == name, runs.c.kind.in_([PLAN, "run"]), imports.c.guard.is_not(None) | has_loaded
        )
        .order_by(imports.c.run.desc())
        .limit(_MOST_RUNS_SEARCHED)
    )
    with history.connect() as connection:
        rows = connection.execute(query).all()
    requests = (
        (run, from_plain(Request, details["request"])) for run, details in rows if "request" in details
    )
    return next(
        (
            run
            for run, request in requests
            if request.alias == alias and not (request.files or request.arrival)
        ),
        None,
    )
