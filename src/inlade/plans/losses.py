"""What it means for an import that one of its jobs did not come to its end."""

from dataclasses import replace
from datetime import UTC, datetime

from inlade.model.results import ImportResult, Status
from inlade.plans.jobs import Job, Kind


def blocked_by(job: Job) -> str:
    if job.kind is Kind.LOAD:
        return f"Not loaded, as {job.parts[0].name} was not."
    if job.kind is Kind.GATE:
        return f"Not loaded, as group {job.group} did not succeed."
    return f"Not loaded, as the job `{job.name}` did not succeed."


def after_loss(result: ImportResult, job: Job, status: Status, error: str | None) -> ImportResult:
    """For a job that ended without recording this itself."""
    if job.kind is Kind.PRUNE and result.status in (Status.SUCCEEDED, Status.PARTIAL) and not result.pruned:
        return replace(
            result, status=status, error=f"The rows were loaded, but none was pruned. {error or ''}".strip()
        )
    if result.status.has_ended:
        return result
    if result.inserted and any(part.is_second_pass for part in job.parts):
        error = (
            f"{error or ''} Its first pass has inserted rows, which stay without their references.".strip()
        )
    sets = tuple(
        each if each.status.has_ended else replace(each, status=Status.CANCELLED) for each in result.sets
    )
    return replace(
        result, status=status, error=error, sets=sets, finished_at=result.started_at and datetime.now(UTC)
    )
