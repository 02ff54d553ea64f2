"""Removing what the history holds of old runs beyond their counts: logs, jobs and events."""

from collections.abc import Set

import sqlalchemy as sa

from inlade.history.schema import events, jobs, logs, runs
from inlade.history.store import PLAN, History
from inlade.model.results import Status

_RUNS_AT_A_TIME = 200  # so that workers do not wait long for their turn
_LATEST_KEPT = 5  # of each plan, whose jobs' times decide which job starts first
_FINAL = (Status.SUCCEEDED, Status.PARTIAL, Status.SKIPPED)  # any other run can be resumed, from its jobs


def forget_details(history: History, past: Set[int]) -> None:
    place = sa.func.row_number().over(partition_by=(runs.c.name, runs.c.alias), order_by=runs.c.number.desc())
    is_timed = runs.c.finished_at.is_not(None) & (runs.c.status != Status.SKIPPED)
    timed = sa.select(runs.c.number, place.label("place")).where(runs.c.kind == PLAN, is_timed).subquery()
    with history.connect() as connection:
        kept = {
            *connection.scalars(sa.select(timed.c.number).where(timed.c.place <= _LATEST_KEPT)),
            *connection.scalars(sa.select(runs.c.number).where(runs.c.status.not_in(_FINAL))),
        }
    for table, chosen in ((logs, past), (events, past - kept), (jobs, past - kept)):
        with history.connect() as connection:
            found = connection.scalars(sa.select(table.c.run).distinct())
            numbers = sorted(each for each in found if each in chosen)
        for start in range(0, len(numbers), _RUNS_AT_A_TIME):
            with history.in_turn() as connection:
                some = numbers[start : start + _RUNS_AT_A_TIME]
                connection.execute(table.delete().where(table.c.run.in_(some)))
