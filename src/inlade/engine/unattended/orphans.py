"""Scheduled runs whose workers have gone, and whose project has been edited or upgraded since."""

import logging
from contextlib import suppress

from inlade.engine.board import Board, RunRow
from inlade.engine.ending import give_up
from inlade.engine.helpers import Briefing
from inlade.engine.orders import Order, order_for
from inlade.engine.resuming import abandon, reopen
from inlade.engine.roster import pool_of
from inlade.errors import UsageError


def adopt_orphans(board: Board, briefing: Briefing) -> None:
    """Each is resumed under the worker's project, as nobody is there to do that."""
    workers = board.workers()
    for run in board.open_runs():
        if not run.order.request.schedule or run.fingerprint == briefing.fingerprint:
            continue
        if pool_of(run, workers, is_for_sets=True):
            continue
        if run.stop or (order := _same_order(run, briefing)) is None:
            give_up(board, run, briefing.fingerprint, None)
            continue
        abandon(board, run)
        reopen(board, run.run, order, briefing.fingerprint)
        board.say(logging.INFO, "It goes on with the project as it is now.", plan=order.name, run=run.run)


def _same_order(run: RunRow, briefing: Briefing) -> Order | None:
    """None if its schedule has gone, or its plan has other imports."""
    with suppress(UsageError):
        if any(each.key == run.order.request.schedule for each in briefing.project.schedules):
            order = order_for(briefing.path, briefing.project, run.order.request)
            if {each.name for each in order.imports} == {each.name for each in run.order.imports}:
                return order
    return None
