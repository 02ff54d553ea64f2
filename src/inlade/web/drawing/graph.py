"""A plan's groups as layered graphs, from left to right."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import mean

from inlade.console.plans import PlannedJob
from inlade.plans.jobs import Kind

WIDTH, HEIGHT = 200, 44
_GAP_ACROSS, _GAP_DOWN, _LANE, _MARGIN = 96, 14, 12, 4
_ENDS = (Kind.POST_LOAD, Kind.GATE)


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
