"""Turns a plan's graph into jobs: extracts, loads, pruning, post-load work and hooks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inlade.errors import UsageError
from inlade.model.definitions import Mode
from inlade.model.plans import PlanDefinition
from inlade.model.sources import Source
from inlade.plans.graph import Extraction, Node, Step, graph_of, in_order
from inlade.plans.jobs import Edge, Job, Kind, Limit, Part

_UNKNOWN_SECONDS = {Kind.EXTRACT: 1.0, Kind.LOAD: 1.0}


def jobs_of(
    plan: PlanDefinition, nodes: Sequence[Node], max_jobs: Mapping[str, int], seconds: Mapping[str, float]
) -> list[Job]:
    """Return the jobs, each after those that it depends on. `seconds` has their times in earlier runs."""
    jobs = _Builder(plan, nodes, max_jobs).build()
    groups = {group.name: place for place, group in enumerate(plan.groups)}
    ranks = {name: (groups.get(str(job.group), -1), place) for place, (name, job) in enumerate(jobs.items())}
    order = in_order(
        {name: [edge.job for edge in job.after] for name, job in jobs.items()}, ranks.__getitem__
    )
    following: dict[str, float] = defaultdict(float)
    for name in reversed(order):
        duration = seconds.get(name, _UNKNOWN_SECONDS.get(jobs[name].kind, 0))
        job = jobs[name] = replace(jobs[name], seconds=duration, remaining=duration + following[name])
        for edge in job.after:
            following[edge.job] = max(following[edge.job], job.remaining)
    return [jobs[name] for name in order]


def jobs_of_source(plan: PlanDefinition, source: Source, max_jobs: Mapping[str, int]) -> list[Job]:
    """Return the jobs of a run that only extracts a source."""
    connections = tuple(filter(None, [source.connection]))
    holds = (Limit(f"the source {source.name}", 1), *_holds(max_jobs, connections, source.threads))
    first = [Job(str(Kind.WHEN), Kind.WHEN)] if plan.when else []
    after = tuple(Edge(job.name, "the `when` hook comes first") for job in first)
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


def _holds(max_jobs: Mapping[str, int], connections: Iterable[str], units: int = 1) -> tuple[Limit, ...]:
    limits = {name: max_jobs[name] for name in connections if name in max_jobs}
    return tuple(Limit(f"the connection {name}", limit, min(units, limit)) for name, limit in limits.items())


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
            loaded_in = self._nodes[name].group
            groups = (self._prune_groups.get(user, self._nodes[user].group) for user in self._users[name])
            last = max(loaded_in, *groups)
            if last > loaded_in or not plan.groups[loaded_in].is_atomic:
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
            group_jobs = [job for job in self._jobs.values() if job.group == group.name]
            for job in group_jobs:
                self._follow(job.name, gate)
            ends = tuple(Edge(job.name, "its group ends", blocks=False) for job in group_jobs)
            nodes = (self._nodes[member.name] for member in group.members)
            parts = tuple(Part(node.name, table=node.writes[1], children=node.child_tables) for node in nodes)
            name = f"post-load {group.name}"
            self._add(Job(name, Kind.POST_LOAD, group.name, parts, (*gate, *ends), connections=everywhere))
            if group is not plan.groups[-1]:
                # Post-load work follows a failure too, so one more job stands for the group's success.
                ends = tuple(
                    Edge(earlier, "its group must succeed")
                    for earlier in (*(j.name for j in group_jobs), name)
                )
                self._add(Job(name := f"end of group {group.name}", Kind.GATE, group.name, after=ends))
                gate = [Edge(name, f"group {group.name} comes first")]
        if plan.after:
            ends = tuple(Edge(name, "the `after` hook comes last") for name in self._jobs)
            self._add(Job("after", Kind.AFTER, after=ends, connections=everywhere))
        return self._jobs

    def _users_of(self, name: str) -> list[str]:
        """Return the imports that must load before this one prunes.

        They refer to one of its tables and may stop referring to some rows, or they write one later.
        """
        node, place = self._nodes[name], self._names.index(name)

        def is_user(at: int, other: Node) -> bool:
            if not set(node.places).isdisjoint(other.places):
                return at > place
            return any(to.place in node.places and not to.is_reading for to in other.references)

        return [other for at, other in enumerate(self._names) if is_user(at, self._nodes[other])]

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
                extraction
                for extraction in node.extractions
                if node.is_extracted_ahead and extraction.feed in extract_jobs
            ]
            edges = [
                Edge(self._job_of(dependency.on), dependency.reason, dependency.blocks)
                for dependency in self._graph.steps[step]
            ]
            edges += [
                Edge(extract_jobs[extraction.feed], f"it reads {extraction.feed}") for extraction in ahead
            ]
            read = (extraction.connection for extraction in node.extractions if extraction not in ahead)
            connections = tuple(dict.fromkeys(filter(None, [*job.connections, node.connection, *read])))
            feeds = (*job.feeds, *(extraction.feed for extraction in ahead))
            parts, holds = (*job.parts, self._part(step)), _holds(self._max_jobs, connections)
            self._add(replace(job, parts=parts, feeds=feeds, connections=connections, holds=holds))
            self._follow(name, edges)

    def _part(self, step: Step) -> Part:
        node, left_out = self._nodes[step.name], self._graph.left_out.get(step.name, ())
        if step.is_first_pass:
            return Part(node.name, node.load, without=left_out, fault=node.fault)
        users = (self._nodes[user] for user in self._users.get(node.name, ()))
        later = tuple(dict.fromkeys(table for user in users for _, table in user.places))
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
            children=node.child_tables,
        )

    def _add_extracts(self, number: int) -> dict[str, str]:
        """A source's feeds are extracted together, and a shared feed once. Returns each feed's job."""
        group = self._plan.groups[number].name
        nodes = [node for node in self._nodes.values() if node.group == number and node.is_extracted_ahead]
        feeds_of = {node.name: {extraction.feed for extraction in node.extractions} for node in nodes}
        readers = Counter(feed for feeds in feeds_of.values() for feed in feeds)
        tasks: dict[str, dict[str, Extraction]] = defaultdict(dict)
        extractions = [extraction for node in nodes for extraction in node.extractions]
        sharing = Counter(
            extraction.connection for extraction in set(extractions) if extraction.shares_snapshot
        )
        suffix = f" in group {group}" if len(self._plan.groups) > 1 else ""
        for wanted in extractions:
            if wanted.shares_snapshot and sharing[wanted.connection] > 1:
                tasks[f"extract from {wanted.connection}{suffix}"][wanted.feed] = wanted
            elif wanted.source or readers[wanted.feed] > 1:
                tasks[f"extract {wanted.source or wanted.feed}{suffix}"][wanted.feed] = wanted
        for name, feeds in tasks.items():
            first = next(iter(feeds.values()))
            parts = (Part(node.name, node.load) for node in nodes if feeds_of[node.name] & feeds.keys())
            connections = tuple(filter(None, [first.connection]))
            holds = _holds(self._max_jobs, connections, min(first.threads, len(feeds)))
            holds += (Limit(f"the source {first.source}", 1),) if first.source else ()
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
        """Make the imports that read a table wait for its pruning, unless the pruning waits for them."""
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
        ancestors: set[str] = set()
        waiting = [name]
        while waiting:
            new = {edge.job for edge in self._jobs[waiting.pop()].after} - ancestors
            ancestors |= new
            waiting += new
        return ancestors

    def _check_atomic(self, group: str, steps: Sequence[Step]) -> None:
        """Refuse a group that cannot be one transaction. Its exports run outside, as jobs of their own."""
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
        after = dict.fromkeys([*job.after, *(edge for edge in edges if edge.job != name)])
        self._add(replace(job, after=tuple(after)))
