"""Lays out the console's charts: a plan's graph, and a run's timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from statistics import mean

from inlade.plans.jobs import Kind
from inlade.web.services.project import PlannedJob
from inlade.web.services.run_details import RunRecord, Span

WIDTH, HEIGHT = 200, 44
_GAP_ACROSS, _GAP_DOWN, _LANE, _MARGIN = 96, 14, 12, 4
_ENDS = (Kind.POST_LOAD, Kind.GATE)

MOST_SETS = 100
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
_MOST_MARKS = 6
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
    path: str = ""  # none from an earlier group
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
    """The jobs come in an order in which they can run."""
    by_name = {job.name: job for job in jobs}
    groups: list[list[PlannedJob]] = []
    for job in (each for each in jobs if each.kind not in _ENDS):
        if not groups or groups[-1][0].group != job.group:
            groups.append([])
        groups[-1].append(job)
    drawings: list[Drawing] = []
    for own in groups:
        drawing = Drawing(own[0].group)
        for job in (each for each in own if each.group):
            # That groups and hooks take turns is shown by their order on the page.
            edges = [e for e in job.after if by_name[e.job].group and by_name[e.job].kind not in _ENDS]
            for earlier in dict.fromkeys(each.job for each in edges):
                same = [each for each in edges if each.job == earlier]
                number = 1 + sum(len(each.arrows) for each in (*drawings, drawing))
                reasons, blocks = [each.reason for each in same], any(each.blocks for each in same)
                is_critical = job.is_critical and by_name[earlier].is_critical
                drawing.arrows.append(Arrow(number, earlier, job.name, reasons, blocks, is_critical))
        _lay_out(drawing, own)
        drawings.append(drawing)
    return drawings


def _lay_out(drawing: Drawing, jobs: Sequence[PlannedJob]) -> None:
    names = {job.name for job in jobs}
    arrows = [each for each in drawing.arrows if each.earlier in names]
    joined = {name for each in arrows for name in (each.earlier, each.later)}
    drawing.loose = [job for job in jobs if job.name not in joined]
    depths: dict[str, int] = {}
    for name in (job.name for job in jobs if job.name in joined):
        depths[name] = max((depths[each.earlier] + 1 for each in arrows if each.later == name), default=0)
    for name in reversed(depths):  # as near as it can be to those that follow it
        depths[name] = min(
            (depths[each.later] - 1 for each in arrows if each.earlier == name), default=depths[name]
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
        max((each.middle + each.height / 2 for layer in layers for each in layer), default=0) + _MARGIN
    )


def _place(layers: Sequence[list[_Slot]]) -> None:
    """Each slot as level with its sources as the ones above it allow."""
    for depth, layer in enumerate(layers):

        def level(slot: _Slot) -> float | None:
            return mean(each.middle for each in slot.sources) if slot.sources else None

        top = float(_MARGIN)
        for slot in sorted(layer, key=lambda each: level(each) or float("inf")):
            slot.x, slot.middle = (
                _MARGIN + depth * (WIDTH + _GAP_ACROSS),
                max(level(slot) or 0, top + slot.height / 2),
            )
            top = slot.middle + slot.height / 2 + _GAP_DOWN


def _trace(arrow: Arrow, route: Sequence[_Slot]) -> None:
    arrow.path = f"M{route[0].x + WIDTH:g},{route[0].middle:g}"
    for source, target in pairwise(route):
        half = target.x - _GAP_ACROSS / 2
        arrow.path += f"H{source.x + WIDTH:g}C{half:g},{source.middle:g} {half:g},{target.middle:g}"
        arrow.path += f" {target.x:g},{target.middle:g}"
    # Off the middle of the last curve, where two arrows that cross would meet.
    source, target = route[-2:]
    arrow.label = target.x - _GAP_ACROSS * 0.6, source.middle + (target.middle - source.middle) * 0.3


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
