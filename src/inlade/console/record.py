"""All that is known of one run."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from inlade.console.activity import Activity
from inlade.console.changes import change_sets_of
from inlade.console.listing import RunHead, RunSummary, head_of, summaries
from inlade.console.station import Station
from inlade.console.timeline import Span, spans_of_imports, spans_of_jobs
from inlade.console.uploads import Upload, upload_of
from inlade.engine.board import looking
from inlade.errors import DamagedFileError
from inlade.history.logs import LogLine, latest_lines
from inlade.history.schema import plan_runs, runs
from inlade.history.store import PLAN, undo_name
from inlade.model.results import ImportResult, Status


@dataclass(frozen=True)
class RunRecord(RunHead):
    imports: list[ImportResult]
    changed: list[str]  # once it has ended: the imports whose changes are stored
    context: int  # the first run of its tree
    parent: int | None
    children: list[RunSummary]  # and theirs
    doing: str | None
    timeline: list[Span]
    as_of: datetime
    undoes: int | None
    undone_by: int | None
    upload: Upload | None
    damage: str | None  # why its changes cannot be read


def record_of(station: Station, number: int) -> RunRecord:
    history = station.history
    result, about = history.run(number), history.about(number)
    details = next(iter(history.details(number)), {})
    context, parent, doing, now = number, None, None, datetime.now(UTC)
    timeline: list[Span] = []
    if about.kind == PLAN:
        with looking(history) as board:
            activity = Activity(board, history.locks)
            place = sa.select(plan_runs.c.context, plan_runs.c.parent).where(plan_runs.c.run == number)
            context, parent = board.connection.execute(place).one()
            timeline = spans_of_jobs(board.jobs_of(number), about.started_at, activity)
        doing, now = activity.of_run(number), activity.now
    timeline = timeline or spans_of_imports(result, about)
    try:
        stored, damage = change_sets_of(station.shelf, number) if result.status.has_ended else [], None
    except DamagedFileError as error:
        stored, damage = [], str(error)
    below = [each.run for each in result.tree][1:]
    undos = history.runs(None, runs.c.name == undo_name(number), runs.c.kind == "undo", ~runs.c.dry_run)
    return RunRecord(
        **vars(head_of(result, about)),
        imports=list(result.imports),
        changed=list(dict.fromkeys(each.subject.name for each in stored if each.parts)),
        context=context,
        parent=parent,
        children=summaries(history, len(below), runs.c.number.in_(below))[::-1] if below else [],
        doing=doing,
        timeline=timeline,
        as_of=now,
        undoes=details.get("undoes"),
        undone_by=next(
            (each.run for each in undos if each.status in (Status.SUCCEEDED, Status.PARTIAL)), None
        ),
        upload=upload_of(station, result, details),
        damage=damage,
    )


def log_of(station: Station, number: int, before: int | None, limit: int) -> list[LogLine]:
    station.history.about(number)
    with station.history.connect() as connection:
        return latest_lines(connection, number, before, limit)
