"""Records the end of an attempt, a job or a run, and starts what follows from it."""

import logging
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from inlade.model.results import COUNTS, Event, Start, Status, overall_status
from inlade.model.serialization import to_plain
from inlade.plans.jobs import Job, Kind, result_after_failure
from inlade.state.schema import events, jobs
from inlade.workers.job_store import JobRow, JobStore, RunRow
from inlade.workers.notices.alerts import announce_delay, announce_end
from inlade.workers.pauses import Pauses

# The values that make a job start again from nothing.
RESET_JOB: dict[str, Any] = {"status": Status.PENDING, "failures": 0, "losses": 0}
RESET_JOB |= dict.fromkeys(("stop", "error", "not_before", "worker", "started_at", "finished_at"))

_RELEASED: dict[str, Any] = dict.fromkeys(("ticket", "queue", "workflow"))


@dataclass(frozen=True)
class Outcome:
    """The result of one attempt at a job."""

    status: Status
    error: str | None = None
    is_transient: bool = False
    is_wrong_usage: bool = False
    was_cut_off: bool = False  # its helper has gone, perhaps in the middle of a COMMIT
    output: Any = None
    jobs: Sequence[Job] = ()  # that planning has found


def end_attempt(store: JobStore, attempt_id: str, outcome: Outcome) -> None:
    if (row := store.job_of_attempt(attempt_id)) is None:
        return  # another worker has taken over
    run, workflow = store.run(row.run), row.workflow
    if row.stop:  # this attempt only cleaned up after a stopped one
        error = "\n".join(filter(None, [row.error, outcome.error]))
        end_job(store, run, row, Status(row.stop), error or None)
    elif outcome.is_transient and may_retry(run, row, outcome.was_cut_off) and not run.stop:
        again = store.now + timedelta(seconds=(pause := min(2**row.failures, 60)))
        store.log(logging.WARNING, f"Trying again in {pause} s. {outcome.error}", **log_ids(run, row))
        if row.failures == run.spec.retries:
            announce_delay(store, run, str(outcome.error))
        revoke_attempt(store, row, failures=row.failures + 1, not_before=again, error=outcome.error)
        for position, result in store.results(row.run, _import_names(row)).items():
            if result.status.is_loss and row.job.writes_rows:
                running = replace(result, status=Status.RUNNING, error=None, finished_at=None)
                store.record(run, running, position)
    elif outcome.was_cut_off:
        stop, reason = (run.stop, run.error) if run.stop else (outcome.status, outcome.error)
        revoke_attempt(store, row, stop=stop, error=reason)
    else:
        if outcome.output is not None:
            store.change_job(row, output=outcome.output)
        is_planning = row.job.kind is Kind.PLAN
        if outcome.is_wrong_usage and (is_planning or len(run.spec.imports) == 1):
            store.change_run(run, is_wrong_usage=True)
        if is_planning and not outcome.error and (refusal := _store_planned_jobs(store, run, outcome.jobs)):
            outcome = Outcome(Status.FAILED, refusal)
        end_job(store, run, row, outcome.status, outcome.error)
    store.change_job(row, workflow=workflow)  # so that the run lets it end, and does not cancel it


def may_retry(run: RunRow, row: JobRow, was_cut_off: bool = False) -> bool:
    """A hot folder's run retries without limit, or an outage would send every new file to error/."""
    has_no_limit = run.spec.request.arrival and not was_cut_off and row.job.kind is not Kind.EVENT
    return row.failures < run.spec.retries or bool(has_no_limit)


def log_ids(run: RunRow, row: JobRow | None = None) -> dict[str, object]:
    """The ids that a line of the log carries."""
    return {"plan": run.spec.name, "run": run.run, "job": row and row.name}


def give_up(store: JobStore, run: RunRow, fingerprint: str, host: str | None) -> None:
    """Stop a run whose project version no worker has. Workers of version `fingerprint` clean up."""
    stop = {"stop": Status.FAILED, "error": "No worker has the project version that started the run."}
    store.change_run(run, fingerprint=fingerprint, host=host, **({} if run.stop else stop))
    store.log(logging.WARNING, stop["error"], **log_ids(run))


def revoke_attempt(store: JobStore, row: JobRow, **values: Any) -> None:
    """Make the job pending again. Its current attempt can then save nothing, and so commit nothing."""
    earlier_attempts = [*row.old_tickets, row.ticket] if row.status is Status.RUNNING else row.old_tickets
    store.change_job(row, **_RELEASED | values, status=Status.PENDING, old_tickets=earlier_attempts)


def end_job(store: JobStore, run: RunRow, row: JobRow, status: Status, error: str | None) -> None:
    job = row.job
    store.change_job(row, **_RELEASED, status=status, error=error, stop=None, finished_at=store.now)
    if row.started_at or error:
        level = logging.ERROR if status is Status.FAILED else logging.INFO
        text = f"The job has ended: {status}. {error or ''}".strip()
        store.log(level, text, status=status, **log_ids(run, row))
    if job.kind is Kind.SET:
        _add_event(store, run, "set", job.title, status)
    elif job.writes_rows:
        _end_imports(store, run, row)
    elif job.kind is Kind.POST_LOAD and status is not Status.SKIPPED:
        results = store.results(run.run, _import_names(row)).values()
        statuses = [result.status for result in results if result.status.has_ended]
        _add_event(store, run, "group", str(job.group), overall_status([*statuses, status]))
    if status is Status.SKIPPED and job.kind is Kind.WHEN:
        store.change_run(run, stop=Status.SKIPPED, error="Its `when` condition was false.")
    elif status is Status.FAILED and not (job.writes_rows or job.kind in (Kind.SET, Kind.EVENT) or run.error):
        store.change_run(run, error=error if job.kind is Kind.PLAN else f"{job.name}: {error}")


def _end_imports(store: JobStore, run: RunRow, row: JobRow) -> None:
    job, status = row.job, row.status
    results = store.results(run.run, _import_names(row))
    if status not in (Status.SUCCEEDED, Status.PARTIAL):
        # A prune job that was blocked with no error has already explained that in a warning.
        if job.kind is Kind.LOAD or (
            (row.error or status is not Status.BLOCKED) and _has_rows_to_prune(store, row)
        ):
            for position, result in results.items():
                results[position] = result_after_failure(result, job, status, row.error)
                store.record(run, results[position], position)
        for set_row in store.jobs(jobs.c.run == run.run, jobs.c.kind == Kind.SET):
            if not set_row.status.has_ended and set_row.job.parts[0].name in _import_names(row):
                end_job(store, run, set_row, Status.CANCELLED, None)
    for part in (part for part in job.parts if part.is_last and status is not Status.SKIPPED):
        statuses = [result.status for result in results.values() if result.name == part.name]
        overall = statuses[0] if len(statuses) == 1 else overall_status(statuses)
        _add_event(store, run, "import", part.name, overall)


def _has_rows_to_prune(store: JobStore, row: JobRow) -> bool:
    outputs = store.stored("output", row.run, [row.job.after[0].job])
    return any(row.job.parts[0].name in output["imports"] for output in outputs.values())


def end_run(store: JobStore, run: RunRow, rows: Sequence[JobRow]) -> None:
    """End a run whose jobs have all ended. With an `on_event` hook, first add a job that calls it."""
    results = store.results(run.run)
    for position, result in results.items():
        if not result.status.has_ended:
            loss = Status(run.stop or Status.BLOCKED)
            results[position] = result_after_failure(result, Job("", Kind.LOAD), loss, None)
            store.record(run, results[position], position)
    statuses = [row.status for row in rows if row.job.kind not in (Kind.SET, Kind.EVENT)]
    statuses += [result.status for result in results.values()]
    status = Status(run.stop) if run.stop else overall_status(statuses)
    if not any(row.job.event and row.job.event.kind == "run" for row in rows):
        _add_event(store, run, "run", run.spec.name, status)
        if run.spec.tells_events:
            return
    store.change_run(run, is_open=False, status=status, finished_at=store.now)
    totals = {name: sum(getattr(result, name) for result in results.values()) for name in COUNTS}
    counts = ", ".join(f"{count:,} {name}" for name, count in totals.items() if count)
    level = {Status.FAILED: logging.ERROR, Status.PARTIAL: logging.WARNING}.get(status, logging.INFO)
    text = f"{run.spec.name} has ended: {status}{counts and f' ({counts})'}."
    store.log(level, text, status=status, **log_ids(run))
    announce_end(store, run, status, list(results.values()))
    if status is not Status.CANCELLED:
        _start_children(store, run, status in (Status.SUCCEEDED, Status.PARTIAL))


def _start_children(store: JobStore, run: RunRow, has_succeeded: bool) -> None:
    for child in (child for child in run.spec.children if has_succeeded or child.follows_always):
        start = Start("parent", f"run {run.run}", child.request.run_as)
        if Pauses(store).of(child.name).is_paused:
            store.add_skipped(child, start, "Its schedules are paused.", run)
        else:
            store.add_run(child, run.fingerprint, start, run)


def _add_event(store: JobStore, run: RunRow, kind: str, name: str, status: Status) -> None:
    event = Event(kind, name, status, store.now)
    inserting = events.insert().values(run=run.run, **vars(event)).returning(events.c.id)
    number = store.connection.execute(inserting).scalar_one()
    if run.spec.tells_events:
        store.add_job(run.run, Job(f"event {kind if kind == 'run' else number}", Kind.EVENT, event=event))


def _import_names(row: JobRow) -> list[str]:
    return [part.name for part in row.job.parts]


def _store_planned_jobs(store: JobStore, run: RunRow, planned: Sequence[Job]) -> str | None:
    """Give the run the jobs that planning has found. A resumed run keeps the work that it has done.

    Returns the reason if the plan has changed too much for that.
    """
    rows = store.jobs(jobs.c.run == run.run, jobs.c.kind.not_in([Kind.PLAN, Kind.SET, Kind.EVENT]))
    old = {row.name: row for row in rows}
    if refusal := _why_not_resumable(store, run, old, planned):
        return refusal
    results = store.results(run.run).values()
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
    kept -= _to_repeat(planned, kept, store.stored("checkpoint", run.run, old.keys() - kept))
    to_load = [job for job in planned if job.kind is Kind.LOAD and job.name not in kept]
    file_extracts = {job.name for job in planned if job.is_of_files}
    kept -= file_extracts & {edge.job for job in to_load for edge in job.after}  # the files may be mended
    groups = {job.group for job in planned if job.writes_rows and job.name not in kept}
    kept -= {job.name for job in planned if job.kind is Kind.POST_LOAD and job.group in groups}
    for job in planned:
        if (row := old.pop(job.name, None)) is None:
            store.add_job(run.run, job, status=Status.SUCCEEDED if job.name in kept else Status.PENDING)
        elif job.name not in kept:
            done_before = {"checkpoint": None} if row.status is Status.SUCCEEDED else {}
            store.change_job(row, definition=to_plain(job), **RESET_JOB, **done_before)
    for row in old.values():
        store.remove_job(row)
    return None


def _to_repeat(planned: Sequence[Job], kept: set[str], begun: Container[str]) -> set[str]:
    """The jobs that have ended, but must run again for the run to give what an unbroken one would."""
    loads = {job.name: job for job in planned if job.kind is Kind.LOAD}
    again: set[str] = set()
    for job in loads.values():
        if job.name not in kept and job.name not in begun and job.parts[0].is_second_pass:
            # Its feed may have been mended.
            again |= {
                edge.job
                for edge in job.after
                if edge.job in loads
                and any(part.without and part.name == job.parts[0].name for part in loads[edge.job].parts)
            }
        # The values of a later import into the same table must win.
        earlier_writers = (edge.job for edge in job.after if not edge.blocks and edge.job in loads)
        if all(part.may_repeat for part in job.parts) and any(
            name not in kept or name in again for name in earlier_writers
        ):
            again.add(job.name)
    return again | {job.name for job in planned if job.kind is Kind.PRUNE and job.after[0].job in again}


def _why_not_resumable(
    store: JobStore, run: RunRow, old: dict[str, JobRow], planned: Sequence[Job]
) -> str | None:
    def shape(job: Job) -> list[tuple[str, bool, bool]]:
        return [(part.name, bool(part.without), part.is_pruned_apart) for part in job.parts]

    shapes = {job.name: shape(job) for job in planned}
    loads = [row for row in old.values() if row.job.kind is Kind.LOAD]
    checkpoints = store.stored("checkpoint", run.run, (row.name for row in loads))
    for row in loads:
        is_whole = row.status is Status.SUCCEEDED and all(part.is_last for part in row.job.parts)
        is_moved = row.name not in shapes and is_whole
        has_written = row.name in checkpoints or row.status is Status.SUCCEEDED
        if has_written and not is_moved and shapes.get(row.name) != shape(row.job):
            return f"The plan has changed around `{row.name}`, which has written rows. Start a new run."
    return None
