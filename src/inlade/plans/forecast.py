"""Predicts when each job of a run would start and end, from its expected duration."""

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
    """Schedule the jobs as the dispatcher does: the longest remaining path first."""
    by_name = {job.name: job for job in jobs}
    sorter = TopologicalSorter({job.name: [edge.job for edge in job.after] for job in jobs})
    spans: dict[str, Span] = {}
    due: list[Job] = []
    running: list[Job] = []
    now = 0.0
    sorter.prepare()
    while sorter.is_active():
        due += map(by_name.__getitem__, sorter.get_ready())
        for job in sorted(due, key=lambda job: -job.remaining):
            if len(running) < threads and (not has_holds or fits(job, running)):
                spans[job.name] = Span(now, now + job.seconds)
                running.append(job)
        due = [job for job in due if job.name not in spans]
        running.sort(key=lambda job: -spans[job.name].end)
        now = spans[running[-1].name].end
        sorter.done(running.pop().name)
    return spans


def ancestors(jobs: Sequence[Job]) -> dict[str, set[str]]:
    """Map each job to all that it waits for. The jobs must be in the order that `jobs_of` gives."""
    earlier: dict[str, set[str]] = {}
    for job in jobs:
        earlier[job.name] = {name for edge in job.after for name in (edge.job, *earlier[edge.job])}
    return earlier


def fits(job: Job, running: Sequence[Job]) -> bool:
    """Whether the job's limits allow it to start beside the running jobs."""
    used = Counter(hold.name for other in running for hold in other.holds for _ in range(hold.units))
    return all(used[hold.name] + hold.units <= hold.limit for hold in job.holds)
