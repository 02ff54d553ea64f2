"""Computes the times at which a schedule fires. Every aware time that goes in or comes out is in UTC."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from inlade.model.frozen import frozen

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEAR = timedelta(hours=3)  # more than any clock is put back


@frozen
class Calendar:
    """The local times that any of these cron expressions names.

    As in Debian's cron, a time of day fires once when the clocks change: in the first of two repeated hours,
    or at the end of a skipped hour. An expression whose minute or hour starts with * keeps its interval.
    """

    expressions: tuple[str, ...]
    zone: tzinfo

    def next_after(self, timestamp: datetime) -> datetime | None:
        # Just before the clocks go back, local times that have passed are still to come.
        offsets = {
            at.astimezone(self.zone).utcoffset() or timedelta(0) for at in (timestamp, timestamp + _NEAR)
        }
        candidates = (
            self._first(expression, timestamp, offset)
            for expression in self.expressions
            for offset in offsets
        )
        return min(filter(None, candidates), default=None)

    def _first(self, expression: str, timestamp: datetime, offset: timedelta) -> datetime | None:
        from cronsim import CronSim

        keeps_interval = any(field.startswith("*") for field in expression.split()[-5:-3])
        # cronsim is given no zone, as with one it misses times after a change of half an hour.
        for local in CronSim(expression, (timestamp + offset).replace(tzinfo=None)):
            instants = instants_of(local, self.zone) if keeps_interval else [first_instant(local, self.zone)]
            if later := [instant for instant in instants if instant > timestamp]:
                return later[0]
        return None


@frozen
class Interval:
    length: timedelta
    start: datetime = EPOCH

    def next_after(self, timestamp: datetime) -> datetime | None:
        return self.start + self.length * max(0, (timestamp - self.start) // self.length + 1)


@frozen
class Once:
    at: datetime

    def next_after(self, timestamp: datetime) -> datetime | None:
        return self.at if self.at > timestamp else None


Timing = Calendar | Interval | Once


def instants_of(local: datetime, zone: tzinfo) -> list[datetime]:
    """Return the instants of a local time: none in a skipped hour, and two in a repeated hour."""
    both = {local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sorted(instant for instant in both if instant.astimezone(zone).replace(tzinfo=None) == local)


def first_instant(local: datetime, zone: tzinfo) -> datetime:
    """Return the first instant of a local time or, if the clocks skip it, the end of the gap."""
    while not (instants := instants_of(local, zone)):
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return instants[0]


def times_after(timing: Timing, timestamp: datetime) -> Iterator[datetime]:
    while following := timing.next_after(timestamp):
        yield (timestamp := following)


def latest_times(timing: Timing, after: datetime, until: datetime, most: int) -> list[datetime]:
    """Return the last `most` times in the period.

    The search widens backward from `until`, because a year of downtime may hold millions of times.
    """
    span = timedelta(minutes=1)
    while True:
        start = max(after, until - span)
        times: deque[datetime] = deque(maxlen=most)
        for at in times_after(timing, start):
            if at > until:
                break
            times.append(at)
        if len(times) == most or start == after:
            return list(times)
        span *= 4
