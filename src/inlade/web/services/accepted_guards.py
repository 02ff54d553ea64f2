"""Matches what an operator accepts to the guard trips that they were shown, and audits it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from inlade.errors import UsageError
from inlade.model.guards import Trip
from inlade.model.plans import Request
from inlade.model.results import ImportResult, Status
from inlade.model.serialization import from_plain
from inlade.state.schema import imports, runs
from inlade.state.store import PLAN, History
from inlade.web.accounts import audit
from inlade.web.accounts.roles import Actor

_MAX_RUNS_SEARCHED = 100


@dataclass(frozen=True)
class Acceptance:
    name: str  # of the import
    trip: Trip


def acceptances_among(results: Iterable[ImportResult], accept: Sequence[str]) -> list[Acceptance]:
    """Return the trips that `accept` newly accepts.

    `accept` holds ids of trips, or names of guards. A guard's name stands for its trips in these results.
    """
    shown = {trip.id: Acceptance(result.name, trip) for result in results for trip in result.trips}
    known = {*shown, *(acceptance.trip.guard for acceptance in shown.values())}
    if unknown := [name for name in accept if name not in known]:
        raise UsageError(
            f"{unknown[0]!r} is not what has stopped this load, and only that can be accepted. "
            "Look at the run as it is now, or start a dry run."
        )
    return [
        acceptance
        for acceptance in shown.values()
        if not acceptance.trip.is_accepted and {acceptance.trip.id, acceptance.trip.guard} & set(accept)
    ]


def latest_stops(history: History, names: Sequence[str], alias: str | None) -> Iterator[ImportResult]:
    """Yield the results that guards last stopped these imports with. A new run may accept their trips."""
    stopped_in = {name: _stopping_run(history, name, alias) for name in names}
    for number in sorted(set(filter(None, stopped_in.values()))):
        for result in (result for result in history.run(number).imports if result.name in names):
            trips = (trip for trip in result.trips if trip.is_accepted or stopped_in[result.name] == number)
            yield replace(result, trips=tuple(replace(trip, is_accepted=False) for trip in trips))


def with_acceptances(request: Request, acceptances: Iterable[Acceptance]) -> Request:
    return replace(request, accept=(*request.accept, *(acceptance.trip.id for acceptance in acceptances)))


def record_acceptances(
    connection: sa.Connection, actor: Actor, acceptances: Iterable[Acceptance], run: int | None
) -> None:
    for acceptance in acceptances:
        subject = f"`{acceptance.trip.guard}` for {acceptance.name}: {acceptance.trip.finding}"
        audit.record(connection, actor, "accept", subject, run)


def _stopping_run(history: History, name: str, alias: str | None) -> int | None:
    """Find the latest run in which a guard stopped the import's own feed, unless that has loaded since."""
    has_loaded = imports.c.status.in_([Status.SUCCEEDED, Status.PARTIAL]) & ~runs.c.dry_run
    query = (
        sa.select(imports.c.run, imports.c.guard, imports.c.details)
        .join(runs)
        .where(imports.c.name == name, runs.c.kind.in_([PLAN, "run"]))
        .where(imports.c.guard.is_not(None) | has_loaded)
        .order_by(imports.c.run.desc(), imports.c.position.desc())
        .limit(_MAX_RUNS_SEARCHED)
    )
    with history.connect() as connection:
        rows = connection.execute(query).all()
    for run, guard, details in rows:
        request = from_plain(Request, details.get("request", {"names": []}))
        if request.alias == alias and not request.files and not request.arrival:
            return run if guard else None
    return None
