"""Which plans' schedules are paused."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from inlade.engine.board import Board
from inlade.history.schema import pauses
from inlade.model.timing import EPOCH

_ALL = "*"


@dataclass(frozen=True)
class Pause:
    is_paused: bool = False
    since: datetime = EPOCH
    changed_by: str | None = None


class Pauses:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._rows = {plan: Pause(*rest) for plan, *rest in board.connection.execute(sa.select(pauses))}

    def of(self, plan: str) -> Pause:
        return self._rows.get(plan) or self._rows.get(_ALL) or Pause()

    def set(self, plan: str | None, is_paused: bool, by: str | None) -> None:
        """With no plan, for all: also those that are added later."""
        connection, pause = self._board.connection, Pause(is_paused, self._board.now, by)
        for name in [plan] if plan else {_ALL, *self._rows}:
            if self.of(name).is_paused != is_paused:
                connection.execute(pauses.delete().where(pauses.c.plan == name))
                connection.execute(pauses.insert().values(plan=name, **vars(pause)))
                self._rows[name] = pause
