"""Turning a plan's graph into jobs: extracts, loads, pruning, post-load work and hooks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inlade.errors import UsageError
from inlade.model.definitions import Mode
from inlade.model.plans import PlanDefinition
from inlade.model.sources import Source
from inlade.plans.graph import Extraction, Node, Step, graph_of, in_order
from inlade.plans.jobs import Edge, Hold, Job, Kind, Part

_UNKNOWN_SECONDS = {Kind.EXTRACT: 1.0, Kind.LOAD: 1.0}


def jobs_of(
    plan: PlanDefinition, nodes: Sequence[Node], max_jobs: Mapping[str, int], seconds: Mapping[str, float]
) -> list[Job]:
    """Each comes after those that it follows. `seconds` has what earlier runs took for each."""
    jobs = _Builder(plan, nodes, max_jobs).build()
    groups = {group.name: place for place, group in enumerate(plan.groups)}
    ranks = {name: (groups.get(str(job.group), -1), place) for place, (name, job) in enumerate(jobs.items())}
    order = in_order(
        {name: [edge.job for edge in job.after] for name, job in jobs.items()}, ranks.__getitem__
    )
    following: dict[str, float] = defaultdict(float)
    for name in reversed(order):
        own = seconds.get(name, _UNKNOWN_SECONDS.get(jobs[name].kind, 0))
        job = jobs[name] = replace(jobs[name], seconds=own, remaining=own + following[name])
        for edge in job.after:
            following[edge.job] = max(following[edge.job], job.remaining)
    return [jobs[name] for name in order]


def jobs_of_source(plan: PlanDefinition, source: Source, max_jobs: Mapping[str, int]) -> list[Job]:
    """For a run that only extracts a source."""
    connections = tuple(filter(None, [source.connection]))
    holds = (Hold(f"the source {source.name}", 1), *_holds(max_jobs, connections, source.threads))
    first = [Job(str(Kind.WHEN), Kind.WHEN)] if plan.when else []
    after = tuple(Edge(each.name, "the `when` hook comes first") for each in first)
    return [
        *first,
        Job(f"extract {source.name}", Kind.EXTRACT, after=after, connections=connections, holds=holds),
    ]


def critical_path(jobs: Sequence[Job]) -> list[Job]:
    path: list[Job] = []
    choices = [job for job in jobs if not job.after]
    while choices:
        path.append(max(choices, key=lambda job: job.remaining))
        choices = [job for job in jobs if any(edge.job == path[-1].name for edge in job.after)]
    return path


def _holds(max_jobs: Mapping[str, int], connections: Iterable[str], units: int = 1) -> tuple[Hold, ...]:
    limits = {name: max_jobs[name] for name in connections if name in max_jobs}
    return tuple(Hold(f"the connection {name}", limit, min(units, limit)) for name, limit in limits.items())


class _Builder:
    def __init__(self, plan: PlanDefinition, nodes: Sequence[Node], max_jobs: Mapping[str, int]) -> None:
        self._plan = plan
        self._nodes = {node.name: node for node in nodes}
        self._graph = graph_of(nodes, [group.name for group in plan.groups])
        self._max_jobs = max_jobs
        self._jobs: dict[str, Job] = {}
        self._names = [step.name for step in self._graph.steps if not step.is_first_pass]
        self._users = {name: self._users_of(name) for name in self._names if self._nodes[name].prunes}
        self._prune_groups: dict[str, int] = {}
        for name in reversed([name for name, users in self._users.items() if users]):
            own = self._nodes[name].group
            last = max(
                own, *(self._prune_groups.get(each, self._nodes[each].group) for each in self._users[name])
            )
            if last > own or not plan.groups[own].is_atomic:
                self._prune_groups[name] = last

    def build(self) -> dict[str, Job]:
        plan = self._plan
        for number in range(len(plan.groups)):
            self._add_group(number)
        for name in self._prune_groups:
            self._add_pruning(name)
        for name in self._prune_groups:
            self._let_readers_wait(name)
        everywhere = tuple(dict.fromkeys(name for job in self._jobs.values() for name in job.connections))
        gate: list[Edge] = []
        for kind, is_wanted in ((Kind.WHEN, bool(plan.when)), (Kind.BEFORE, bool(plan.before))):
            if is_wanted:
                self._add(Job(str(kind), kind, after=tuple(gate), connections=everywhere))
                gate = [Edge(str(kind), f"the `{kind}` hook comes first")]
        for group in plan.groups:
            own = [job for job in self._jobs.values() if job.group == group.name]
            for job in own:
                self._follow(job.name, gate)
            ends = tuple(Edge(job.name, "its group ends", blocks=False) for job in own)
            parts = tuple(
                Part(member.name, table=self._nodes[member.name].writes[1]) for member in group.members
            )
            name = f"post-load {group.name}"
            self._add(Job(name, Kind.POST_LOAD, group.name, parts, (*gate, *ends), connections=everywhere))
            if group is not plan.groups[-1]:
                # Post-load work follows a failure too, so one more job stands for the group's success.
                ends = tuple(
                    Edge(earlier, "its group must succeed") for earlier in (*(j.name for j in own), name)
                )
                self._add(Job(name := f"end of group {group.name}", Kind.GATE, group.name, after=ends))
                gate = [Edge(name, f"group {group.name} comes first")]
        if plan.after:
            ends = tuple(Edge(name, "the `after` hook comes last") for name in self._jobs)
            self._add(Job("after", Kind.AFTER, after=ends, connections=everywhere))
        return self._jobs

    def _users_of(self, name: str) -> list[str]:
        """The imports that may let go of rows of this one's table, or take them over."""
        own, place = self._nodes[name], self._names.index(name)
        return [
            other.name
            for at, other in enumerate(map(self._nodes.__getitem__, self._names))
            if other is not own
            and (
                at > place
                if own.writes in other.places
                else any(each.place == own.writes and not each.is_reading for each in other.references)
            )
        ]

    def _job_of(self, step: Step) -> str:
        node = self._nodes[step.name]
        if (group := self._plan.groups[node.group]).is_atomic and node.mode is not None:
            return f"load group {group.name}"
        return f"load {step.name}" + " (first pass)" * step.is_first_pass

    def _add_group(self, number: int) -> None:
        group = self._plan.groups[number]
        steps = [step for step in self._graph.steps if self._nodes[step.name].group == number]
        if group.is_atomic:
            self._check_atomic(group.name, steps)
        extract_jobs = self._add_extracts(number)
        for step in steps:
            node, name = self._nodes[step.name], self._job_of(step)
            job = self._jobs.get(name, Job(name, Kind.LOAD, group.name))
            ahead = [
                each for each in node.extractions if node.is_extracted_ahead and each.feed in extract_jobs
            ]
            edges = [
                Edge(self._job_of(each.on), each.reason, each.blocks) for each in self._graph.steps[step]
            ]
            edges += [Edge(extract_jobs[each.feed], f"it reads {each.feed}") for each in ahead]
            read = (each.connection for each in node.extractions if each not in ahead)
            connections = tuple(dict.fromkeys(filter(None, [*job.connections, node.connection, *read])))
            feeds = (*job.feeds, *(each.feed for each in ahead))
            parts, holds = (*job.parts, self._part(step)), _holds(self._max_jobs, connections)
            self._add(replace(job, parts=parts, feeds=feeds, connections=connections, holds=holds))
            self._follow(name, edges)

    def _part(self, step: Step) -> Part:
        node, left_out = self._nodes[step.name], self._graph.left_out.get(step.name, ())
        if step.is_first_pass:
            return Part(node.name, node.load, without=left_out, fault=node.fault)
        users = (self._nodes[each] for each in self._users.get(node.name, ()))
        later = tuple(dict.fromkeys(table for each in users for _, table in each.places))
        reads = tuple(edge.on.name for edge in self._graph.steps[step] if edge.reads and edge.blocks)
        return Part(
            node.name,
            node.load,
            is_second_pass=bool(left_out),
            later=later,
            is_pruned_apart=node.name in self._prune_groups,
            fault=node.fault,
            may_repeat=node.mode is not Mode.APPEND,
            reads=reads,
        )

    def _add_extracts(self, number: int) -> dict[str, str]:
        """A source's feeds are extracted together, and a shared feed once. Returns each feed's job."""
        group = self._plan.groups[number].name
        nodes = [each for each in self._nodes.values() if each.group == number and each.is_extracted_ahead]
        readers = Counter(feed for node in nodes for feed in {each.feed for each in node.extractions})
        tasks: dict[str, dict[str, Extraction]] = defaultdict(dict)
        extractions = [extraction for node in nodes for extraction in node.extractions]
        sharing = Counter(own.connection for own in set(extractions) if own.shares_snapshot)
        suffix = f" in group {group}" if len(self._plan.groups) > 1 else ""
        for own in extractions:
            if own.shares_snapshot and sharing[own.connection] > 1:
                tasks[f"extract from {own.connection}{suffix}"][own.feed] = own
            elif own.source or readers[own.feed] > 1:
                tasks[f"extract {own.source or own.feed}{suffix}"][own.feed] = own
        for name, feeds in tasks.items():
            first = next(iter(feeds.values()))
            parts = (Part(n.name, n.load) for n in nodes if any(each.feed in feeds for each in n.extractions))
            connections = tuple(filter(None, [first.connection]))
            holds = _holds(self._max_jobs, connections, min(first.threads, len(feeds)))
            holds += (Hold(f"the source {first.source}", 1),) if first.source else ()
            job = Job(name, Kind.EXTRACT, group, tuple(parts), connections=connections, holds=holds)
            self._add(replace(job, feeds=tuple(feeds), is_of_files=first.is_of_files))
        return {feed: name for name, feeds in tasks.items() for feed in feeds}

    def _add_pruning(self, name: str) -> None:
        node, place = self._nodes[name], self._names.index(name)
        edges = [Edge(self._job_of(Step(name)), "it prunes what the feed lacks")]
        for user in self._users[name]:
            edges.append(Edge(self._job_of(Step(user)), f"{user} may let go of rows", blocks=False))
            if user in self._prune_groups and self._names.index(user) > place:
                edges.append(Edge(f"prune {user}", "children are pruned first", blocks=False))
        group, connections = self._plan.groups[self._prune_groups[name]].name, (str(node.connection),)
        parts, holds = (Part(name, node.load),), _holds(self._max_jobs, connections)
        self._add(Job(f"prune {name}", Kind.PRUNE, group, parts, connections=connections, holds=holds))
        self._follow(f"prune {name}", edges)

    def _let_readers_wait(self, name: str) -> None:
        """A derived table is to see what pruning leaves, unless pruning waits for it."""
        for step, dependencies in self._graph.steps.items():
            edges = [
                edge
                for edge in dependencies
                if edge.on.name == name and (edge.reads or (edge.blocks and not edge.wants_rows_only))
            ]
            if edges and step.name != name and self._nodes[step.name].group >= self._prune_groups[name]:
                job, blocks = self._job_of(step), any(edge.blocks for edge in edges)
                if job not in self._ancestors(f"prune {name}"):
                    self._follow(job, [Edge(f"prune {name}", "it is to see what pruning leaves", blocks)])

    def _ancestors(self, name: str) -> set[str]:
        found: set[str] = set()
        waiting = [name]
        while waiting:
            new = {edge.job for edge in self._jobs[waiting.pop()].after} - found
            found |= new
            waiting += new
        return found

    def _check_atomic(self, group: str, steps: Sequence[Step]) -> None:
        """Its exports are jobs of their own, outside the transaction."""
        imports = [step for step in steps if self._nodes[step.name].mode is not None]
        why = f"The atomic group {group} is one transaction, so"
        if len({self._nodes[step.name].connection for step in imports}) > 1:
            raise UsageError(f"{why} its imports need one connection.")
        for step in imports:
            for edge in (edge for edge in self._graph.steps[step] if edge.on in steps):
                if edge.on not in imports:
                    raise UsageError(
                        f"{why} {step.name} cannot wait for the export {edge.on.name}. Run that beforehand."
                    )
                if edge.reads:
                    raise UsageError(
                        f"{why} the query of {step.name} would not see the rows of {edge.on.name} "
                        f"({edge.reason}). Put it in a later group."
                    )

    def _add(self, job: Job) -> None:
        self._jobs[job.name] = job

    def _follow(self, name: str, edges: Iterable[Edge]) -> None:
        job = self._jobs[name]
        self._add(
            replace(job, after=tuple(dict.fromkeys([*job.after, *(e for e in edges if e.job != name)])))
        )
