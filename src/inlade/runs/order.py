"""The order of a run's imports: parents before the imports that look them up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from inlade.model.tables import TableName

Place = tuple[str, TableName]  # a database's address, and a table in it


@dataclass(frozen=True)
class Footprint:
    writes: Place
    needs: frozenset[Place]  # cannot be loaded without them
    wants: frozenset[Place]  # refers to them, but only through columns that may be empty


@dataclass(frozen=True)
class Reading:
    """A table's name or a query, with the database that it is read from."""

    url: str
    text: str

    def names(self, place: Place) -> bool:
        pattern = rf"(?<!\w){re.escape(place[1].name)}(?!\w)"
        return place[0] == self.url and re.search(pattern, self.text, re.IGNORECASE) is not None


def dependency_order(footprints: Sequence[Footprint]) -> list[int]:
    """Positions, in the given order as far as the references allow."""
    waiting, placed = list(range(len(footprints))), []
    while waiting:
        pending = {footprints[position].writes for position in waiting}

        def is_free(position: int, wants_too: bool) -> bool:
            own = footprints[position]
            return not (own.needs | (own.wants if wants_too else frozenset())) & (pending - {own.writes})  # noqa: B023

        # Of tables that refer to each other, the one that can do without the other goes first.
        free = (
            position for wants_too in (True, False) for position in waiting if is_free(position, wants_too)
        )
        placed.append(next(free, waiting[0]))
        waiting.remove(placed[-1])
    return placed
