"""Works out which of a plan's imports depends on which, and why."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple, TypeVar

from inlade.errors import UsageError
from inlade.model.definitions import Mode
from inlade.model.frozen import frozen
from inlade.model.sources import Load
from inlade.model.tables import Place, TableName

Item = TypeVar("Item")


@frozen
class Reference:
    place: Place
    reason: str
    is_reading: bool = False  # a query reads the table; else a foreign key or look-up refers to its rows
    columns: tuple[str, ...] = ()  # the referring columns
    optional: tuple[str, ...] = ()  # those of them that a first pass may leave empty
    # A cycle is broken at its cheapest edge. Cost 0 is preferred to two passes, and None is never broken.
    cost_of_breaking: int | None = None
    blocks: bool = True  # false for a guess, which only affects the order


class Extraction(NamedTuple):
    feed: str
    source: str | None
    connection: str | None
    threads: int
    is_of_files: bool
    shares_snapshot: bool = False  # read in one snapshot with the other such feeds of its connection


@frozen
class Node:
    """One import or export of a plan."""

    name: str
    group: int
    writes: Place
    mode: Mode | None = None  # none for an export
    connection: str | None = None
    references: tuple[Reference, ...] = ()
    needs: tuple[str, ...] = ()
    prunes: bool = False
    load: Load | None = None
    extractions: tuple[Extraction, ...] = ()
    is_extracted_ahead: bool = True  # false if a hook, or another import, must come first
    fault: str | None = None  # why nothing is known of its table
    also_writes: tuple[Place, ...] = ()  # ImpEx may write several tables
    children: tuple[tuple[str, Place], ...] = ()  # of documents: each level below the top, by name

    @property
    def places(self) -> tuple[Place, ...]:
        return tuple(dict.fromkeys((self.writes, *self.also_writes, *dict(self.children).values())))

    @property
    def child_tables(self) -> tuple[tuple[str, TableName], ...]:
        return tuple((name, table) for name, (_, table) in self.children)


class Step(NamedTuple):
    name: str
    is_first_pass: bool = False


@frozen
class Dependency:
    on: Step
    reason: str
    blocks: bool = True  # false if it only affects the order
    reference: Reference | None = None
    cost_of_breaking: int | None = None

    @property
    def reads(self) -> bool:
        return self.reference is not None and self.reference.is_reading

    @property
    def wants_rows_only(self) -> bool:
        """Whether the dependency is met as soon as the table has its new rows."""
        return self.reference is not None and not self.reference.is_reading


class Graph(NamedTuple):
    steps: Mapping[Step, tuple[Dependency, ...]]  # each after all that it depends on
    left_out: Mapping[str, tuple[str, ...]]  # the columns that each first pass does without


def graph_of(nodes: Sequence[Node], groups: Sequence[str]) -> Graph:
    by_name = {node.name: node for node in nodes}
    steps: dict[Step, list[Dependency]] = {Step(node.name): [] for node in nodes}
    for name, dependency in _dependencies(nodes):
        dependant, other = by_name[name], by_name[dependency.on.name]
        if other.group <= dependant.group:
            steps[Step(name)].append(dependency)
        elif dependency.blocks and dependency.cost_of_breaking is None:
            raise UsageError(
                f"{name}, in group {groups[dependant.group]}, depends on {other.name}, in the later group "
                f"{groups[other.group]}: {dependency.reason}. Move one of them."
            )
    left_out: dict[str, tuple[str, ...]] = {}
    while cycle := _cycle_in(steps):
        if not (
            _break(steps, cycle, list(by_name), most=0)
            or _untangle(steps, cycle, by_name, left_out)
            or _break(steps, cycle, list(by_name), most=inf)
        ):
            raise UsageError(_shown(cycle, steps, by_name))
    # The plan's own order holds, as far as the dependencies allow.
    positions = {name: position for position, name in enumerate(by_name)}
    ordered = in_order(_earlier(steps), lambda step: (positions[step.name], step.is_first_pass))
    latest: dict[Place, Step] = {}
    for step in ordered:
        for place in by_name[step.name].places:
            if (before := latest.get(place)) and before.name != step.name:
                reason = f"both write {place[1]}, so they take turns"
                steps[step].append(Dependency(before, reason, blocks=False))
            latest[place] = step
    return Graph({step: tuple(steps[step]) for step in ordered}, left_out)


def _dependencies(nodes: Sequence[Node]) -> Iterator[tuple[str, Dependency]]:
    writers: dict[Place, list[Node]] = defaultdict(list)
    for node in nodes:
        for place in node.places:
            writers[place].append(node)
    for node in nodes:
        yield from ((node.name, Dependency(Step(need), "`needs` says so")) for need in node.needs)
        for reference in (reference for reference in node.references if reference.place not in node.places):
            candidates = writers.get(reference.place, [])
            # Of several imports into one table, some may have been put after this one on purpose.
            earlier = [
                writer
                for writer in candidates
                if node.name not in writer.needs and writer.group <= node.group
            ]
            cost = reference.cost_of_breaking
            for writer in earlier or candidates:
                if writer.mode is Mode.DELETE and not reference.is_reading:
                    reason = f"rows are deleted children first ({reference.reason})"
                    if writer.name not in node.needs:
                        yield writer.name, Dependency(Step(node.name), reason, False, None, cost)
                else:
                    on = Step(writer.name)
                    yield node.name, Dependency(on, reference.reason, reference.blocks, reference, cost)


def _earlier(steps: Mapping[Step, Sequence[Dependency]]) -> dict[Step, list[Step]]:
    return {step: [edge.on for edge in edges] for step, edges in steps.items()}


def _cycle_in(steps: Mapping[Step, Sequence[Dependency]]) -> list[Step]:
    """Return a cycle, if any. Each step depends on the one before, and the first on the last."""
    try:
        TopologicalSorter(_earlier(steps)).prepare()
    except CycleError as error:
        return list(error.args[1][:-1])
    return []


def _untangle(
    steps: dict[Step, list[Dependency]],
    cycle: list[Step],
    nodes: Mapping[str, Node],
    left_out: dict[str, tuple[str, ...]],
) -> bool:
    """Remove an edge of the cycle by loading an import in two passes. Returns False if none allows that."""

    def edges(on: Step, step: Step) -> list[Dependency]:
        return [edge for edge in steps[step] if edge.on == on]

    def remove(on: Step, step: Step) -> None:
        steps[step] = [edge for edge in steps[step] if edge.on != on]

    triples = [(cycle[at - 1], step, cycle[(at + 1) % len(cycle)]) for at, step in enumerate(cycle)]
    for _, step, after in triples:
        outgoing = edges(step, after)
        if (
            not step.is_first_pass
            and step.name in left_out
            and all(edge.wants_rows_only for edge in outgoing)
        ):
            remove(step, after)
            steps[after] += [replace(edge, on=Step(step.name, True)) for edge in outgoing]
            return True
    for before, step, after in triples:
        incoming, node = edges(before, step), nodes[step.name]
        columns = [edge.reference.optional if edge.reference else () for edge in incoming]
        if not all(columns):
            continue
        first = Step(step.name, True)
        if not step.is_first_pass:
            if not all(edge.wants_rows_only for edge in edges(step, after)):
                continue
            wanted = {edge.reference.place for edge in edges(step, after) if edge.reference}
            if node.mode is Mode.UPDATE and wanted.isdisjoint(dict(node.children).values()):
                # It brings no rows that the others could want.
                remove(step, after)
                return True
            # A first pass would commit documents that the second may yet reject.
            if node.mode is not Mode.UPSERT or node.children:
                continue
            steps[first] = list(steps[step])
            steps[step].append(Dependency(first, "its first pass has inserted the new rows"))
        remove(before, first)
        left_out[step.name] = tuple(dict.fromkeys(sum(columns, left_out.get(step.name, ()))))
        return True
    return False


def _break(steps: dict[Step, list[Dependency]], cycle: list[Step], names: Sequence[str], most: float) -> bool:
    """Remove the cheapest edge, or of equal ones that of the earliest import.

    Returns False if none may go.
    """
    choices = []
    for at, step in enumerate(cycle):
        costs = [edge.cost_of_breaking for edge in steps[step] if edge.on == cycle[at - 1]]
        if None not in costs and (cost := max(filter(None, costs), default=0)) <= most:
            choices.append((cost, names.index(step.name), at))
    if choices:
        *_, at = min(choices)
        steps[cycle[at]] = [edge for edge in steps[cycle[at]] if edge.on != cycle[at - 1]]
    return bool(choices)


def _shown(cycle: list[Step], steps: Mapping[Step, Sequence[Dependency]], nodes: Mapping[str, Node]) -> str:
    lines = []
    for at, step in reversed(list(enumerate(cycle))):
        reasons = dict.fromkeys(edge.reason for edge in steps[step] if edge.on == cycle[at - 1])
        lines.append(f"  {step.name} depends on {cycle[at - 1].name}: {'; '.join(reasons)}")
    advice = (
        "Two passes need an upsert, without `pick: each`, whose foreign key may be empty and is neither "
        "part of its key nor `insert_only`."
    )
    if any(nodes[step.name].children for step in cycle):
        advice += (
            " Documents load whole, so never in two passes. Leave such a foreign key out with "
            "`COLUMN: false`, and fill it with another import of the same feed, with `mode: update`."
        )
    return "\n".join(["These imports depend on each other in a cycle:", *lines, advice])


def in_order(earlier: Mapping[Item, Sequence[Item]], rank: Callable[[Item], tuple[int, int]]) -> list[Item]:
    """Sort each item after its `earlier` ones, and otherwise by rank. No two items may share a rank."""
    sorter = TopologicalSorter(earlier)
    sorter.prepare()
    ready: list[tuple[tuple[int, int], Item]] = []
    ordered = []
    while sorter.is_active():
        for item in sorter.get_ready():
            heappush(ready, (rank(item), item))
        ordered.append(heappop(ready)[1])
        sorter.done(ordered[-1])
    return ordered
