"""Starts, stops and undoes runs, and pauses schedules. Each action is recorded in the audit log."""

from collections.abc import Sequence
from functools import partial

from inlade.errors import NotFoundError, UsageError
from inlade.model.plans import Request
from inlade.model.results import Start
from inlade.model.sources import Load
from inlade.project.definitions import ProjectFile
from inlade.project.run_requests import plan_for
from inlade.project.wording import did_you_mean, quoted_name
from inlade.triggers.hot_folders.failed_files import return_file
from inlade.web.accounts import audit
from inlade.web.accounts.roles import Actor
from inlade.web.services import tasks
from inlade.web.services.accepted_guards import (
    acceptances_among,
    latest_stops,
    record_acceptances,
    with_acceptances,
)
from inlade.web.services.context import ConsoleContext
from inlade.workers.control import ask_to_cancel
from inlade.workers.job_store import transaction
from inlade.workers.pauses import Pauses
from inlade.workers.resume import reopen, request_of
from inlade.workers.run_spec import spec_for


def require_plan(project: ProjectFile, name: str) -> None:
    if name not in project.duties:
        raise NotFoundError(
            f"The project has no plan {quoted_name(name)}. {did_you_mean(name, project.duties)}"
        )


def require_import(project: ProjectFile, name: str) -> None:
    if name not in project.runnable:
        raise NotFoundError(
            f"The project has no import {quoted_name(name)}. {did_you_mean(name, project.runnable)}"
        )


def request_to_run(project: ProjectFile, name: str, load: Load | None = None) -> Request:
    """Build the request. If all of a plan's schedules share an alias and an identity, it takes those.

    So a plan that is only ever scheduled on a test database, or as a restricted user, stays there.
    """
    schedules = project.duties[name].schedules if name in project.duties else ()
    settings = {(schedule.alias, schedule.run_as) for schedule in schedules}
    alias, run_as = settings.pop() if len(settings) == 1 else (None, None)
    return Request((name,), alias, load=load, run_as=run_as)


def start(
    console: ConsoleContext,
    actor: Actor,
    name: str,
    load: Load | None,
    dry_run: bool,
    accept: Sequence[str] = (),
) -> int:
    """Start a run and return its number. `accept` refers to the guards that last stopped its imports."""
    request = request_to_run(console.project, name, load)
    plan = plan_for(console.project, request)
    stops = latest_stops(console.history, plan.names, request.alias) if accept else ()
    acceptances = acceptances_among(stops, accept)
    if dry_run:
        if plan.source:
            raise UsageError("An extract writes only to the lake, so it has no dry run.")
        number = console.start_task(partial(tasks.preview, with_acceptances(request, acceptances)), actor)
        console.record(actor, "preview", name, number, acceptances)
        return number
    with transaction(console.history) as store:
        config = console.config  # it changes only in such a transaction
        request = with_acceptances(request_to_run(config.project, name, load), acceptances)
        order = spec_for(config.path, config.project, request)
        number = store.add_run(order, config.fingerprint, Start(actor.via, actor.name, request.run_as))
        record_acceptances(store.connection, actor, acceptances, number)
        audit.record(store.connection, actor, "run", name, number)
    return number


def cancel(console: ConsoleContext, actor: Actor, number: int) -> None:
    ask_to_cancel(console.history, number)
    console.record(actor, "cancel", console.history.run_info(number).name, number)


def resume(console: ConsoleContext, actor: Actor, number: int, accept: Sequence[str] = ()) -> None:
    request = request_of(console.history, console.config.home, console.project, number)
    acceptances = acceptances_among(console.history.run(number).imports, accept)
    request = with_acceptances(request, acceptances)
    with transaction(console.history) as store:
        config = console.config
        order = spec_for(config.path, config.project, request)
        reopen(store, number, order, config.fingerprint)
        if request.arrival:
            return_file(store, config.project, number, request.arrival)
        record_acceptances(store.connection, actor, acceptances, number)
        audit.record(store.connection, actor, "resume", order.name, number)


def undo(console: ConsoleContext, actor: Actor, number: int, dry_run: bool) -> int:
    console.history.run_info(number)
    undo_run = console.start_task(partial(tasks.undo, number, dry_run), actor)
    console.record(actor, "preview undo" if dry_run else "undo", f"run {number}", undo_run)
    return undo_run


def set_paused(console: ConsoleContext, actor: Actor, plan: str | None, is_paused: bool) -> None:
    """Pause or resume the schedules of one plan, or with None those of all plans."""
    if plan is not None:
        require_plan(project := console.project, plan)
        if not project.duties[plan].schedules:
            raise UsageError(f"{plan} has no schedule.")
    with transaction(console.history) as store:
        Pauses(store).set(plan, is_paused, actor.name)
        action = "pause schedules" if is_paused else "resume schedules"
        audit.record(store.connection, actor, action, plan or "all")
