"""Doing a job of any kind."""

from inlade.errors import InladeError
from inlade.model.results import Status
from inlade.plans.jobs import Kind
from inlade.runs.jobs import loading
from inlade.runs.jobs.assignments import Assignment, Ending
from inlade.runs.jobs.hooks import call_hook


def perform(given: Assignment) -> Ending:
    if given.job.kind is Kind.GATE:
        return Ending(Status.SUCCEEDED)
    try:
        if given.job.kind in (Kind.LOAD, Kind.PRUNE):
            return loading.load(given)
        if given.job.kind is Kind.EXTRACT and given.plan.source:
            return loading.ingest(given)
        return loading.extract(given) if given.job.kind is Kind.EXTRACT else call_hook(given)
    except InladeError as error:
        return Ending(Status.FAILED, error)
