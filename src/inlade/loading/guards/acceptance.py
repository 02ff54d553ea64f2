"""Stopping a load for the guards that it trips, unless they are switched off or accepted."""

import hashlib
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from inlade.errors import GuardError
from inlade.loading.tally import Tally
from inlade.model.guards import Guard, Trip, holding, message_of

_FIGURE = re.compile(r"(`[^`]*`)|[0-9][0-9,]*")  # a header, in backticks, keeps its digits


def judge(
    tally: Tally,
    trips: Sequence[Trip],
    off: Collection[Guard],
    accepted: Collection[str],
    files_digest: Callable[[], str] = str,
) -> None:
    """Note the trips in the tally. `accepted` has names of guards, and ids of trips."""
    judged = []
    for trip in (trip for trip in trips if trip.guard not in off):
        # The figures are left out, as they grow during a load, and a database is read anew by each.
        seen = repr((tally.name, _FIGURE.sub(r"\1", trip.finding), files_digest()))
        trip_id = f"{trip.guard}-{hashlib.sha256(seen.encode()).hexdigest()[:16]}"
        judged.append(replace(trip, id=trip_id, is_accepted=trip.guard in accepted or trip_id in accepted))
    tally.note_trips(judged)


def enforce(tally: Tally) -> None:
    if held := holding(tally.trips):
        raise GuardError(message_of(tally.trips), held[0].guard)
