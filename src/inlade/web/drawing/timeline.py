"""A run's timeline, as bars whose places are in per cent of its length."""

from dataclasses import dataclass
from datetime import datetime

from inlade.console.record import RunRecord
from inlade.console.timeline import Span
from inlade.plans.jobs import Kind

MOST_SETS = 100
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
_MOST_MARKS = 6
_THINNEST = 0.4


@dataclass(frozen=True)
class Stretch:
    x: float
    width: float
    seconds: float


@dataclass(frozen=True)
class Bar:
    span: Span
    waiting: Stretch | None
    working: Stretch | None


@dataclass(frozen=True)
class Chart:
    lanes: dict[str | None, list[Bar]]  # by worker; those that have not begun come last
    marks: list[tuple[float, str]]
    left_out: int  # sets


def chart_of(run: RunRecord) -> Chart:
    times = [
        each for span in run.timeline for each in (span.ready_at, span.started_at, span.finished_at) if each
    ]
    start = min(times, default=run.started_at)
    end = max([start, *times, *([] if run.status.has_ended else [run.as_of])])
    length = max((end - start).total_seconds(), _STEPS[0])

    def stretch(begun: datetime | None, ended: datetime | None, thinnest: float) -> Stretch | None:
        if begun is None:
            return None
        seconds = max(0, ((ended or end) - begun).total_seconds())
        x = min(100 * (begun - start).total_seconds() / length, 100 - thinnest)
        return Stretch(round(x, 2), round(max(100 * seconds / length, thinnest), 2), seconds)

    sets = sorted((each for each in run.timeline if each.kind is Kind.SET), key=_dullness)
    spans = [each for each in run.timeline if each.kind is not Kind.SET] + sets[:MOST_SETS]
    loads = {name: each for each in spans if each.kind is Kind.LOAD for name in each.imports}

    def place(span: Span) -> tuple[object, ...]:
        """Sets stand under their import."""
        lead = loads.get(span.imports[0], span) if span.kind is Kind.SET else span
        return (
            span.worker is None,
            lead.started_at or end,
            spans.index(lead),
            span is not lead,
            span.started_at or end,
        )

    lanes: dict[str | None, list[Bar]] = {}
    for span in sorted(spans, key=place):
        waiting = stretch(span.ready_at, span.started_at or span.finished_at, 0)
        lanes.setdefault(span.worker, []).append(
            Bar(span, waiting, stretch(span.started_at, span.finished_at, _THINNEST))
        )
    step = next((each for each in _STEPS if length / each <= _MOST_MARKS), length / _MOST_MARKS)
    marks = [(round(100 * n * step / length, 2), _label(n * step)) for n in range(_MOST_MARKS + 1)]
    return Chart(lanes, [each for each in marks if each[0] < 92], len(sets[MOST_SETS:]))


def _dullness(span: Span) -> tuple[bool, bool, bool]:
    return not span.is_critical, not span.error, span.status.has_ended


def _label(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{round(seconds / size, 2):g} {unit}"
