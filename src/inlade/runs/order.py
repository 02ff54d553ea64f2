"""The order of a run's imports: parents before the imports that look them up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from inlade.errors import UsageError
from inlade.model.tables import Place


@dataclass(frozen=True)
class Footprint:
    writes: Place
    needs: frozenset[Place]  # cannot be loaded without them
    wants: frozenset[Place]  # refers to them, but only through columns that may be empty
    also_writes: frozenset[Place] = frozenset()  # ImpEx may write several tables

    @property
    def places(self) -> frozenset[Place]:
        return self.also_writes | {self.writes}


@dataclass(frozen=True)
class Reading:
    """A table's name or a query, with the database that it is read from."""

    url: str
    text: str

    def names(self, place: Place) -> bool:
        pattern = rf"(?<!\w){re.escape(place[1].name)}(?!\w)"
        return place[0] == self.url and re.search(pattern, self.text, re.IGNORECASE) is not None


def dependency_order(footprints: Sequence[Footprint], stated: Sequence[set[int]] = ()) -> list[int]:
    """Positions, in the given order as far as the references allow. `stated` has those that each `needs`."""
    waiting, placed = list(range(len(footprints))), []
    while waiting:
        pending = {place for position in waiting for place in footprints[position].places}

        def is_free(position: int, wants_too: bool) -> bool:
            own = footprints[position]
            return not (own.needs | (own.wants if wants_too else frozenset())) & (pending - own.places)  # noqa: B023

        # Of tables that refer to each other, the one that can do without the other goes first.
        allowed = [position for position in waiting if not stated or stated[position].isdisjoint(waiting)]
        if not allowed:
            raise UsageError("The `needs` of these imports form a cycle, which `inlade explain` shows.")
        free = (
            position for wants_too in (True, False) for position in allowed if is_free(position, wants_too)
        )
        placed.append(next(free, allowed[0]))
        waiting.remove(placed[-1])
    return placed
