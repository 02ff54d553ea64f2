"""The times at which a schedule fires. All that go in or come out are in UTC."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEAR = timedelta(hours=3)  # more than any clock is put back


@dataclass(frozen=True)
class Calendar:
    """The local times that any of these cron expressions names.

    As in Debian's cron, a time of day fires once when the clocks change: in its first pass, or as the gap
    ends. An expression whose minute or hour starts with * goes on at its pace.
    """

    expressions: tuple[str, ...]
    zone: tzinfo

    def next_after(self, moment: datetime) -> datetime | None:
        # Just before the clocks go back, local times that have passed are still to come.
        offsets = {
            each.astimezone(self.zone).utcoffset() or timedelta(0) for each in (moment, moment + _NEAR)
        }
        found = (self._first(each, moment, offset) for each in self.expressions for offset in offsets)
        return min(filter(None, found), default=None)

    def _first(self, expression: str, moment: datetime, offset: timedelta) -> datetime | None:
        from cronsim import CronSim

        is_paced = any(field.startswith("*") for field in expression.split()[-5:-3])
        # cronsim is given no zone, as with one it misses times after a change of half an hour.
        for local in CronSim(expression, (moment + offset).replace(tzinfo=None)):
            instants = instants_of(local, self.zone) if is_paced else [first_instant(local, self.zone)]
            if later := [each for each in instants if each > moment]:
                return later[0]
        return None


@dataclass(frozen=True)
class Interval:
    length: timedelta
    start: datetime = EPOCH

    def next_after(self, moment: datetime) -> datetime | None:
        return self.start + self.length * max(0, (moment - self.start) // self.length + 1)


@dataclass(frozen=True)
class Once:
    at: datetime

    def next_after(self, moment: datetime) -> datetime | None:
        return self.at if self.at > moment else None


Timing = Calendar | Interval | Once


def instants_of(local: datetime, zone: tzinfo) -> list[datetime]:
    """None in a gap, and two in a repeated hour."""
    both = {local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sorted(each for each in both if each.astimezone(zone).replace(tzinfo=None) == local)


def first_instant(local: datetime, zone: tzinfo) -> datetime:
    """For a time in a gap, the gap's end."""
    while not (found := instants_of(local, zone)):
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return found[0]


def times_after(timing: Timing, moment: datetime) -> Iterator[datetime]:
    while found := timing.next_after(moment):
        yield (moment := found)


def latest_times(timing: Timing, after: datetime, until: datetime, most: int) -> list[datetime]:
    """Looks back ever further, as a year of downtime may hold millions."""
    span = timedelta(minutes=1)
    while True:
        start = max(after, until - span)
        found: deque[datetime] = deque(maxlen=most)
        for each in times_after(timing, start):
            if each > until:
                break
            found.append(each)
        if len(found) == most or start == after:
            return list(found)
        span *= 4
