"""Finds what a run's page can offer, so that no button or link leads to a refusal."""

from contextlib import suppress
from dataclasses import dataclass

from inlade.errors import InladeError, NotFoundError
from inlade.model.results import Status
from inlade.web.services.context import ConsoleContext
from inlade.web.services.rejects import rejects_file
from inlade.web.services.run_details import RunRecord
from inlade.web.services.uploads.mends import obstacle_to_mending
from inlade.workers.resume import request_of


@dataclass(frozen=True)
class Offers:
    can_resume: bool
    why_no_resume: str | None  # for a run that looks as if it could be resumed
    rejects: set[int]  # the positions of the imports whose rejects are still kept
    mends: set[int]


def offers_for(console: ConsoleContext, run: RunRecord) -> Offers:
    can_resume, why_not = False, None
    is_stopped = run.status in (Status.FAILED, Status.CANCELLED)
    if is_stopped and run.kind in ("plan", "run") and not (run.dry_run or run.upload or run.undone_by):
        try:
            request_of(console.history, console.config.home, console.project, run.run)
            can_resume = True
        except InladeError as error:
            why_not = str(error)
    rejects = set()
    for position, result in enumerate(run.imports):
        with suppress(NotFoundError):
            if result.reject_reasons or result.rejected_documents or result.rejects_file:
                rejects_file(console, run.run, position)
                rejects.add(position)
    whole = console.history.run(run.run) if rejects else None
    mends = {at for at in rejects if whole and not obstacle_to_mending(console, whole, run.imports[at])}
    return Offers(can_resume, why_not, rejects, mends)
