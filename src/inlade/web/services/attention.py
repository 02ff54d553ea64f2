"""Finds what needs a person's attention, until it is settled or dismissed."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from inlade.errors import InladeError, NotFoundError, counted
from inlade.model.plans import Watch
from inlade.model.results import Status
from inlade.model.urls import is_url
from inlade.project.paths import from_project
from inlade.runs.open_rejects import incremental_imports
from inlade.state.schema import imports, runs
from inlade.triggers.hot_folders.folders import ERROR, folder_at
from inlade.web.accounts import audit
from inlade.web.accounts.roles import Actor
from inlade.web.services import dismissals
from inlade.web.services.context import ConsoleContext
from inlade.web.services.dismissals import matter_id, rejects_matter
from inlade.web.services.run_list import IS_A_LOAD, is_own_run
from inlade.workers.notices.alerts import LATE, Alert

_MOST_OF_A_KIND = 200
_REMOTE_SECONDS = 30  # between two listings of a hot folder on a server
# The next feed has other rows than these, so it settles nothing.
_IS_ONE_FILE = (runs.c.trigger == "file") | ((runs.c.kind == "run") & runs.c.trigger.in_(["console", "api"]))
_RESULT = (
    *(imports.c[name] for name in ("name", "run", "status", "error", "guard", "rejected", "finished_at")),
)


class Trouble(StrEnum):
    FAILURE = "failure"
    GUARD = "guard"
    FILE = "file"
    LATE = "late"
    ALERT = "alert"
    OPEN_REJECTS = "open_rejects"
    REJECTS = "rejects"


@dataclass(frozen=True)
class Matter:
    id: str
    kind: Trouble
    name: str  # of the import, the plan or the file
    title: str
    detail: str
    since: datetime | None
    run: int | None


def matters(console: ConsoleContext, alerts: Sequence[Alert]) -> list[Matter]:
    """Return the gravest kind first, and the latest of each."""
    found = [*_files_in_error(console), *map(_of_alert, alerts)]
    with console.history.connect() as connection:
        found += [*_of_imports(console, connection), *_rejects_of_files(console, connection)]
        found += _failed_plans(
            console, connection, {matter.run for matter in found if matter.kind is not Trouble.REJECTS}
        )
        dismissed = dismissals.dismissed_among(connection, [matter.id for matter in found])
    unsettled = {matter.id: matter for matter in found if matter.id not in dismissed}
    return sorted(
        unsettled.values(), key=lambda matter: (list(Trouble).index(matter.kind), -(matter.run or 0))
    )


def dismiss(console: ConsoleContext, actor: Actor, matter: Matter | None) -> None:
    if matter is None:
        raise NotFoundError("That has been settled or dismissed already.")
    with console.history.exclusive_transaction() as connection:
        dismissals.dismiss(connection, matter.id)
        audit.record(connection, actor, "dismiss", matter.title, matter.run)


def _of_alert(alert: Alert) -> Matter:
    kind, title = (
        (Trouble.LATE, f"{alert.item} is late") if alert.topic == LATE else (Trouble.ALERT, "Needs a look")
    )
    facts = alert.topic, alert.item, alert.since
    return Matter(matter_id(*facts), kind, alert.item, title, alert.message, alert.since, None)


def _of_imports(console: ConsoleContext, connection: sa.Connection) -> Iterator[Matter]:
    """An import's latest load of its own feed settles those before it."""
    project = console.project
    has_ended = imports.c.status.in_([Status.SUCCEEDED, Status.PARTIAL, Status.FAILED])
    named = (imports.c.name == sa.bindparam("name")) & is_own_run(project)
    latest = sa.select(imports.c.run).join(runs).where(named, has_ended, IS_A_LOAD, ~_IS_ONE_FILE)
    latest_run = latest.order_by(imports.c.run.desc()).limit(1).correlate(None).scalar_subquery()
    results = sa.select(*_RESULT).where(imports.c.name == sa.bindparam("name"), imports.c.run == latest_run)
    counts = sa.select(imports.c.run, imports.c.open_rejects, imports.c.finished_at).join(runs)
    counts = counts.where(named, imports.c.open_rejects.is_not(None)).order_by(imports.c.run.desc()).limit(1)
    rejecting = sa.select(sa.func.max(imports.c.run)).where(
        imports.c.name == sa.bindparam("name"), imports.c.rejected > 0
    )
    followed = set(incremental_imports(project))
    for name in project.runnable:
        for row in connection.execute(results, {"name": name}):
            if row.status == Status.FAILED:
                kind = Trouble.GUARD if row.guard else Trouble.FAILURE
                title = f"A guard has stopped {name}" if row.guard else f"{name} has failed"
                facts = name, row.run, row.finished_at
                yield Matter(matter_id(*facts), kind, name, title, row.error or "", row.finished_at, row.run)
            elif row.rejected and name not in followed:
                yield _rejects(row)
        for run, count, at in connection.execute(counts, {"name": name}).all() if name in followed else ():
            if count:
                facts = "open", name, connection.scalar(rejecting, {"name": name})
                title = f"{name} has {counted(count, 'open reject')}"
                yield Matter(matter_id(*facts), Trouble.OPEN_REJECTS, name, title, "", at, run)


def _rejects_of_files(console: ConsoleContext, connection: sa.Connection) -> Iterator[Matter]:
    """Rejects stay only as long as the retention."""
    project = console.project
    recent = sa.select(runs.c.number).where(runs.c.status == Status.PARTIAL, IS_A_LOAD, _IS_ONE_FILE)
    recent = recent.where(is_own_run(project), runs.c.started_at > datetime.now(UTC) - project.retention)
    recent = recent.order_by(runs.c.number.desc()).limit(_MOST_OF_A_KIND)
    query = sa.select(*_RESULT).where(imports.c.run.in_(recent), imports.c.rejected > 0)
    rows = connection.execute(query.where(sa.func.coalesce(imports.c.open_rejects, 0) == 0))
    return (_rejects(row) for row in rows if row.name in project.imports)


def _rejects(row: sa.Row[Any]) -> Matter:
    title = f"{row.name} has rejected {counted(row.rejected, 'row')}"
    return Matter(
        rejects_matter(row.name, row.run), Trouble.REJECTS, row.name, title, "", row.finished_at, row.run
    )


def _failed_plans(
    console: ConsoleContext, connection: sa.Connection, explained: set[int | None]
) -> Iterator[Matter]:
    """A plan may fail by itself, as in a hook or an extract."""
    query = sa.select(runs.c.number, runs.c.status, runs.c.error, runs.c.finished_at)
    query = query.where(
        runs.c.name == sa.bindparam("name"), IS_A_LOAD, ~_IS_ONE_FILE, is_own_run(console.project)
    )
    query = query.where(runs.c.status.in_([Status.SUCCEEDED, Status.PARTIAL, Status.FAILED]))
    failed = sa.select(imports.c.name, imports.c.error).where(
        imports.c.run == sa.bindparam("run"), imports.c.status == Status.FAILED
    )
    for name in console.project.duties:
        last = connection.execute(query.order_by(runs.c.number.desc()).limit(1), {"name": name}).first()
        if last and last.status == Status.FAILED and last.number not in explained:
            errors = dict(connection.execute(failed, {"run": last.number}).tuples().all())
            if last.error or not errors.keys() & console.project.runnable.keys():
                detail, facts = (
                    last.error or next(iter(errors.values()), "") or "",
                    (name, last.number, last.finished_at),
                )
                yield Matter(
                    matter_id(*facts),
                    Trouble.FAILURE,
                    name,
                    f"{name} has failed",
                    detail,
                    last.finished_at,
                    last.number,
                )


def _files_in_error(console: ConsoleContext) -> Iterator[Matter]:
    project = console.project
    for address in {
        schedule.rule.folder for schedule in project.schedules if isinstance(schedule.rule, Watch)
    }:
        listed_at, found = console.listings.get(address, (0.0, []))
        if not (listed_at and is_url(address)) or time.monotonic() - listed_at > _REMOTE_SECONDS:
            with suppress(InladeError, OSError):  # the folder's own alert says so
                found = list(_in_error(console, address, {matter.name: matter for matter in found}))
            console.listings[address] = time.monotonic(), found
        yield from found


def _in_error(console: ConsoleContext, address: str, known: dict[str, Matter]) -> Iterator[Matter]:
    shown = f"{from_project(console.project.folder, address).rpartition('/')[2]}/{ERROR}"
    with closing(folder_at(address, console.project.schedules)) as folder:
        for path in folder.in_error()[-_MOST_OF_A_KIND:]:
            match = re.search(rb'"run": (\d+)', folder.read(f"{ERROR}/{path}.result.json", 0, 100))
            number, name = int(match[1]) if match else None, f"{shown}/{path}"
            if (earlier := known.get(name)) and earlier.run == number:
                yield earlier
                continue
            detail, since = "", None
            for run in console.history.runs(1, runs.c.number == number):
                detail = run.error or next((result.error for result in run.imports if result.error), "")
                since = console.history.run_info(run.run).started_at
            title = f"{path.rpartition('/')[2]} has failed, and is in {shown}"
            yield Matter(matter_id(address, path, number), Trouble.FILE, name, title, detail, since, number)
