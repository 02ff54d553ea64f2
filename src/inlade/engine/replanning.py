"""Giving a run the jobs that planning has found. A run that is resumed keeps the work that it has done."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

from inlade.engine.board import Board, JobRow, RunRow
from inlade.model.plain import to_plain
from inlade.model.results import Status
from inlade.plans.jobs import Job, Kind

AFRESH: dict[str, Any] = {"status": Status.PENDING, "failures": 0, "losses": 0}
AFRESH |= dict.fromkeys(("stop", "error", "not_before", "worker", "started_at", "finished_at"))


def adopt_jobs(board: Board, run: RunRow, planned: Sequence[Job]) -> str | None:
    """Returns why that cannot be done, if so."""
    old = {
        row.name: row
        for row in board.jobs_of(run.run)
        if row.job.kind not in (Kind.PLAN, Kind.SET, Kind.EVENT)
    }
    if refusal := _refusal(board, run, old, planned):
        return refusal
    results = board.results(run.run).values()
    unloaded = {result.name for result in results if not result.status.has_ended or result.status.is_loss}
    loaded = {result.name for result in results} - unloaded
    # What was loaded under another arrangement of the plan, or by a run in one process, is not loaded again.
    planned = [
        replace(job, parts=tuple(part for part in job.parts if part.name not in loaded))
        if job.writes_rows and job.name not in old
        else job
        for job in planned
    ]
    kept = {name for name, row in old.items() if row.status is Status.SUCCEEDED}
    kept |= {job.name for job in planned if job.writes_rows and not job.parts}
    kept -= _overtaken(planned, kept, board.stored("checkpoint", run.run, old.keys() - kept))
    for job in (each for each in planned if each.kind is Kind.LOAD and each.name not in kept):
        kept -= {
            each.name for each in planned if each.is_of_files and any(e.job == each.name for e in job.after)
        }
    groups = {job.group for job in planned if job.writes_rows and job.name not in kept}
    kept -= {job.name for job in planned if job.kind is Kind.POST_LOAD and job.group in groups}
    for job in planned:
        if (row := old.pop(job.name, None)) is None:
            board.add_job(run.run, job, status=Status.SUCCEEDED if job.name in kept else Status.PENDING)
        elif job.name not in kept:
            done_before = {"checkpoint": None} if row.status is Status.SUCCEEDED else {}
            board.change_job(row, definition=to_plain(job), **AFRESH, **done_before)
    for row in old.values():
        board.remove_job(row)
    return None


def _overtaken(planned: Sequence[Job], kept: set[str], begun: Container[str]) -> set[str]:
    """Jobs that have ended, and must be done again for the run to come out as an unbroken one would."""
    loads = {job.name: job for job in planned if job.kind is Kind.LOAD}
    again: set[str] = set()
    for job in loads.values():
        if job.name not in kept and job.name not in begun and job.parts[0].is_second_pass:
            # Its feed may have been mended.
            again |= {
                e.job
                for e in job.after
                if e.job in loads
                and any(p.without and p.name == job.parts[0].name for p in loads[e.job].parts)
            }
        # A later import into the same table is to have the last word.
        turns = (edge.job for edge in job.after if not edge.blocks and edge.job in loads)
        if all(part.may_repeat for part in job.parts) and any(
            name not in kept or name in again for name in turns
        ):
            again.add(job.name)
    return again | {job.name for job in planned if job.kind is Kind.PRUNE and job.after[0].job in again}


def _refusal(board: Board, run: RunRow, old: dict[str, JobRow], planned: Sequence[Job]) -> str | None:
    def shape(job: Job) -> list[tuple[str, bool, bool]]:
        return [(part.name, bool(part.without), part.is_pruned_apart) for part in job.parts]

    shapes = {job.name: shape(job) for job in planned}
    loads = [row for row in old.values() if row.job.kind is Kind.LOAD]
    checkpoints = board.stored("checkpoint", run.run, (row.name for row in loads))
    for row in loads:
        is_whole = row.status is Status.SUCCEEDED and all(part.is_last for part in row.job.parts)
        is_moved = row.name not in shapes and is_whole
        has_written = row.name in checkpoints or row.status is Status.SUCCEEDED
        if has_written and not is_moved and shapes.get(row.name) != shape(row.job):
            return f"The plan has changed around `{row.name}`, which has written rows. Start a new run."
    return None
