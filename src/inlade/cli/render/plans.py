"""Renders a plan's order as text or Mermaid, and the jobs of a plan's run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from inlade.cli.render.results import local_time
from inlade.cli.terminal import bold, format_table, printable
from inlade.plans.jobs import Edge, Job, Kind
from inlade.workers.job_history import RunReport

if TYPE_CHECKING:
    from inlade.tools.explain import Explanation

_ENDS = (Kind.POST_LOAD, Kind.GATE, Kind.AFTER)


def order(explanation: "Explanation") -> list[str]:
    plan, path = explanation.plan, explanation.critical_path
    lines = [bold(f"Plan {printable(plan.name)}") + f": {plan.threads} jobs at once"]
    group = None
    for job in explanation.jobs:
        if job.group != group or job is explanation.jobs[0]:
            group = job.group
            lines += ["", *([bold(f"Group {printable(group)}")] if group else [])]
        seconds = f"  ({job.seconds:.1f} s)" if job.name in explanation.measured else ""
        lines.append(f"  {printable(job.name)}{seconds}")
        lines += [f"      {printable(note)}" for note in _notes(job)]
    total = f"{path[0].remaining:.1f} s" if explanation.measured else "no run yet, so all loads count alike"
    steps = " > ".join(job.name for job in path)
    lines += ["", f"{bold('Critical path')} ({total})", f"  {printable(steps)}"]
    if explanation.children:
        lines += ["", f"Then the plans: {', '.join(explanation.children)}"]
    return lines


def _notes(job: Job) -> Iterator[str]:
    if job.kind is Kind.LOAD and len(job.parts) > 1:
        yield "in one transaction: " + ", ".join(
            part.name + " (first pass)" * bool(part.without) for part in job.parts
        )
    for part in job.parts:
        if part.without:
            yield f"inserts the new rows of {part.name} without {', '.join(part.without)}"
        if part.children and job.kind is Kind.LOAD:
            yield "with the children " + ", ".join(f"{name} into {table}" for name, table in part.children)
    if job.kind is Kind.GATE:
        yield "blocks the later groups if a job of this one has failed"
    elif job.kind in _ENDS:
        yield f"after all jobs of the {'group' if job.group else 'plan'}"
    else:
        yield from (f"after {edge.job}: {edge.reason}" for edge in job.after)


def mermaid(explanation: "Explanation") -> list[str]:
    jobs = explanation.jobs
    ids = {job.name: f"job{place}" for place, job in enumerate(jobs)}
    lines = ["flowchart LR"]
    for place, group in enumerate(dict.fromkeys(job.group for job in jobs)):
        nodes = [f"  {ids[job.name]}[{_label(job.name)}]" for job in jobs if job.group == group]
        if group:
            title = _label(f"group {group}")
            nodes = [f"  subgraph group{place}[{title}]", *(f"  {node}" for node in nodes), "  end"]
        lines += nodes
    followed = {(edge.job, job.group) for job in jobs if job.kind not in _ENDS for edge in job.after}
    followed |= {(edge.job, None) for job in jobs if job.kind is not Kind.AFTER for edge in job.after}
    gates = {job.name: job.after[-1:] for job in jobs if job.kind is Kind.GATE}
    for job in jobs:
        # The end of a group follows all its jobs; the last of them are enough to show that.
        edges = [edge for edge in job.after if job.kind not in _ENDS or (edge.job, job.group) not in followed]
        for edge in gates.get(job.name, edges):
            lines.append(f"  {ids[edge.job]} {_arrow(job, edge)} {ids[job.name]}")
    path = ",".join(ids[job.name] for job in explanation.critical_path)
    return [*lines, "  classDef critical stroke-width:3px", f"  class {path} critical"]


def _arrow(job: Job, edge: Edge) -> str:
    return ("-->" if edge.blocks else "-.->") + ("" if job.kind in _ENDS else f"|{_label(edge.reason)}|")


def _label(text: str) -> str:
    escaped = "".join(char if char.isalnum() or char in " _.,()-" else f"#{ord(char)};" for char in text)
    return f'"{escaped}"'


def jobs_section(report: RunReport, number: int) -> list[str]:
    """Render the run's parent, what it is waiting for, and a table of its jobs."""
    lines = []
    if report.parent:
        lines += ["", f"It follows run {report.parent}. `inlade show {report.context}` lists the whole tree."]
    if report.waiting_for:
        lines += ["", f"It is waiting for run {report.waiting_for}."]
    if report.lacks_worker:
        advice = "`inlade worker`, or the next run of a plan, will finish it."
        lines += ["", f"No worker has its project. {advice}"]
    rows = [
        [
            printable(job.name),
            job.status,
            printable(job.worker or ""),
            local_time(job.started_at).partition(" ")[2] if job.started_at else "",
            f"{(job.finished_at - job.started_at).total_seconds():.2f}"
            if job.started_at and job.finished_at
            else "",
            str(job.attempts),
        ]
        for job in report.jobs
        if job.kind is not Kind.EVENT or job.error
    ]
    if rows:
        header = ["job", "status", "worker", "started", "seconds", "attempts"]
        lines += ["", bold(f"Jobs of run {number}"), *format_table(header, rows, right=header[-2:])]
    return lines
