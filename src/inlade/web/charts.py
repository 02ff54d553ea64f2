"""Lays out the console's charts: a plan's graph, and a run's timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count, groupby, pairwise
from statistics import mean

from inlade.plans.jobs import Kind
from inlade.web.services.project import PlannedJob
from inlade.web.services.run_details import RunRecord, Span

WIDTH, HEIGHT = 200, 44
_GAP_ACROSS, _GAP_DOWN, _LANE, _MARGIN = 96, 14, 12, 4
_ENDS = (Kind.POST_LOAD, Kind.GATE)

_MAX_SETS = 100
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
_MAX_TICKS = 6
_THINNEST = 0.4


@dataclass(frozen=True)
class Box:
    job: PlannedJob
    x: float
    y: float


@dataclass
class Arrow:
    number: int
    earlier: str
    later: str
    reasons: list[str]
    blocks: bool
    is_critical: bool
    path: str = ""  # empty if it comes from an earlier group
    label: tuple[float, float] = (0, 0)


@dataclass
class Drawing:
    group: str | None
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    loose: list[PlannedJob] = field(default_factory=list)  # no arrow of the group touches these
    width: float = 0
    height: float = 0


@dataclass
class _Slot:
    """A box, or a lane that keeps room for an arrow to pass."""

    height: int
    sources: "list[_Slot]" = field(default_factory=list)
    x: float = 0
    middle: float = 0


def drawings_of(jobs: Sequence[PlannedJob]) -> list[Drawing]:
    """Lay out each group as a layered graph, from left to right. The jobs must be in a runnable order."""
    by_name = {job.name: job for job in jobs}
    drawn = {job.name for job in jobs if job.group and job.kind not in _ENDS}
    numbers = count(1)
    drawings = []
    for group, members in groupby((job for job in jobs if job.kind not in _ENDS), lambda job: job.group):
        drawing, group_jobs = Drawing(group), list(members)
        for job in group_jobs if group else ():
            # The order of groups and hooks needs no arrows, since the page lists them in that order.
            edges = [edge for edge in job.after if edge.job in drawn]
            for earlier in dict.fromkeys(edge.job for edge in edges):
                same = [edge for edge in edges if edge.job == earlier]
                reasons, blocks = [edge.reason for edge in same], any(edge.blocks for edge in same)
                is_critical = job.is_critical and by_name[earlier].is_critical
                drawing.arrows.append(Arrow(next(numbers), earlier, job.name, reasons, blocks, is_critical))
        _lay_out(drawing, group_jobs)
        drawings.append(drawing)
    return drawings


def _lay_out(drawing: Drawing, jobs: Sequence[PlannedJob]) -> None:
    names = {job.name for job in jobs}
    arrows = [arrow for arrow in drawing.arrows if arrow.earlier in names]
    joined = {name for arrow in arrows for name in (arrow.earlier, arrow.later)}
    drawing.loose = [job for job in jobs if job.name not in joined]
    depths: dict[str, int] = {}
    for name in (job.name for job in jobs if job.name in joined):
        depths[name] = max((depths[arrow.earlier] + 1 for arrow in arrows if arrow.later == name), default=0)
    for name in reversed(depths):  # move each job as close as possible to the jobs that follow it
        depths[name] = min(
            (depths[arrow.later] - 1 for arrow in arrows if arrow.earlier == name), default=depths[name]
        )
    layers: list[list[_Slot]] = [[] for _ in range(max(depths.values(), default=-1) + 1)]
    slots = {name: _Slot(HEIGHT) for name in depths}
    for name, depth in depths.items():
        layers[depth].append(slots[name])
    routes = []
    for arrow in arrows:
        lanes = {depth: _Slot(_LANE) for depth in range(depths[arrow.earlier] + 1, depths[arrow.later])}
        for depth, lane in lanes.items():
            layers[depth].append(lane)
        routes.append(route := [slots[arrow.earlier], *lanes.values(), slots[arrow.later]])
        for source, target in pairwise(route):
            target.sources.append(source)
    _place(layers)
    for arrow, route in zip(arrows, routes, strict=True):
        _trace(arrow, route)
    drawing.boxes = [
        Box(job, slots[job.name].x, slots[job.name].middle - HEIGHT / 2) for job in jobs if job.name in joined
    ]
    drawing.width = len(layers) * (WIDTH + _GAP_ACROSS) - _GAP_ACROSS + 2 * _MARGIN
    drawing.height = (
        max((slot.middle + slot.height / 2 for layer in layers for slot in layer), default=0) + _MARGIN
    )


def _place(layers: Sequence[list[_Slot]]) -> None:
    """Put each slot level with its sources, as far as the slots above it allow."""

    def level(slot: _Slot) -> float | None:
        return mean(source.middle for source in slot.sources) if slot.sources else None

    for depth, layer in enumerate(layers):
        top = float(_MARGIN)
        for slot in sorted(layer, key=lambda slot: level(slot) or float("inf")):
            slot.x = _MARGIN + depth * (WIDTH + _GAP_ACROSS)
            slot.middle = max(level(slot) or 0, top + slot.height / 2)
            top = slot.middle + slot.height / 2 + _GAP_DOWN


def _trace(arrow: Arrow, route: Sequence[_Slot]) -> None:
    arrow.path = f"M{route[0].x + WIDTH:g},{route[0].middle:g}"
    for source, target in pairwise(route):
        half = target.x - _GAP_ACROSS / 2
        arrow.path += f"H{source.x + WIDTH:g}C{half:g},{source.middle:g} {half:g},{target.middle:g}"
        arrow.path += f" {target.x:g},{target.middle:g}"
    # The label avoids the middle of the last curve, where two crossing arrows would meet.
    source, target = route[-2:]
    arrow.label = target.x - _GAP_ACROSS * 0.6, source.middle + (target.middle - source.middle) * 0.3


@dataclass(frozen=True)
class Segment:
    x: float
    width: float
    seconds: float


@dataclass(frozen=True)
class Bar:
    span: Span
    waiting: Segment | None
    working: Segment | None


@dataclass(frozen=True)
class Chart:
    lanes: dict[str | None, list[Bar]]  # by worker; those that have not begun come last
    marks: list[tuple[float, str]]
    left_out: int  # how many sets are not drawn


def chart_of(run: RunRecord) -> Chart:
    """Lay out a run's timeline as bars, whose positions are percentages of the run's length."""
    times = [at for span in run.timeline for at in (span.ready_at, span.started_at, span.finished_at) if at]
    start = min(times, default=run.started_at)
    end = max([start, *times, *([] if run.status.has_ended else [run.as_of])])
    length = max((end - start).total_seconds(), _STEPS[0])

    def segment(begun: datetime | None, ended: datetime | None, thinnest: float) -> Segment | None:
        if begun is None:
            return None
        seconds = max(0, ((ended or end) - begun).total_seconds())
        x = min(100 * (begun - start).total_seconds() / length, 100 - thinnest)
        return Segment(round(x, 2), round(max(100 * seconds / length, thinnest), 2), seconds)

    sets = sorted((span for span in run.timeline if span.kind is Kind.SET), key=_most_notable_first)
    spans = [span for span in run.timeline if span.kind is not Kind.SET] + sets[:_MAX_SETS]
    loads = {name: span for span in spans if span.kind is Kind.LOAD for name in span.imports}

    def place(span: Span) -> tuple[object, ...]:
        """Sort by start, with each import's sets directly under it."""
        lead = loads.get(span.imports[0], span) if span.kind is Kind.SET else span
        place_of_lead = lead.started_at or end, spans.index(lead)
        return span.worker is None, place_of_lead, span is not lead, span.started_at or end

    lanes: dict[str | None, list[Bar]] = {}
    for span in sorted(spans, key=place):
        waiting = segment(span.ready_at, span.started_at or span.finished_at, 0)
        working = segment(span.started_at, span.finished_at, _THINNEST)
        lanes.setdefault(span.worker, []).append(Bar(span, waiting, working))
    step = next((step for step in _STEPS if length / step <= _MAX_TICKS), length / _MAX_TICKS)
    marks = [(round(100 * n * step / length, 2), _label(n * step)) for n in range(_MAX_TICKS + 1)]
    return Chart(lanes, [mark for mark in marks if mark[0] < 92], len(sets[_MAX_SETS:]))


def _most_notable_first(span: Span) -> tuple[bool, bool, bool]:
    return not span.is_critical, not span.error, span.status.has_ended


def _label(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{round(seconds / size, 2):g} {unit}"
