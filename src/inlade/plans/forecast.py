"""When each job of a run would start and end, if each took what it is expected to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from inlade.plans.jobs import Job


@dataclass(frozen=True)
class Span:
    start: float
    end: float


def forecast(jobs: Sequence[Job], threads: int, has_holds: bool = True) -> dict[str, Span]:
    """As the dispatcher goes: the longest remaining path first."""
    by_name = {job.name: job for job in jobs}
    sorter = TopologicalSorter({job.name: [edge.job for edge in job.after] for job in jobs})
    spans: dict[str, Span] = {}
    due: list[Job] = []
    running: list[Job] = []
    now = 0.0
    sorter.prepare()
    while sorter.is_active():
        due += map(by_name.__getitem__, sorter.get_ready())
        for job in sorted(due, key=lambda each: -each.remaining):
            if len(running) < threads and (not has_holds or fits(job, running)):
                spans[job.name] = Span(now, now + job.seconds)
                running.append(job)
        due = [job for job in due if job.name not in spans]
        running.sort(key=lambda each: -spans[each.name].end)
        now = spans[running[-1].name].end
        sorter.done(running.pop().name)
    return spans


def ancestors(jobs: Sequence[Job]) -> dict[str, set[str]]:
    """Each job must come after those that it follows, as `jobs_of` has them."""
    found: dict[str, set[str]] = {}
    for job in jobs:
        found[job.name] = {name for edge in job.after for name in (edge.job, *found[edge.job])}
    return found


def fits(job: Job, running: Sequence[Job]) -> bool:
    """Whether what it holds is free."""
    used = Counter(hold.name for each in running for hold in each.holds for _ in range(hold.units))
    return all(used[hold.name] + hold.units <= hold.limit for hold in job.holds)
