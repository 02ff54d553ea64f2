"""Which plans' schedules are paused."""

from dataclasses import dataclass, replace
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
    renamed_from: str | None = None  # the plan that this one has its pause from


class Pauses:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._rows = {plan: Pause(*rest) for plan, *rest in board.connection.execute(sa.select(pauses))}

    def __contains__(self, plan: str) -> bool:
        """Whether the plan has ever been paused by name."""
        return plan in self._rows

    @property
    def paused(self) -> set[str]:
        """The plans that are paused by name."""
        return {plan for plan, pause in self._rows.items() if pause.is_paused} - {_ALL}

    @property
    def inherited(self) -> dict[str, str]:
        return {plan: pause.renamed_from for plan, pause in self._rows.items() if pause.renamed_from}

    def of(self, plan: str) -> Pause:
        return self._rows.get(plan) or self._rows.get(_ALL) or Pause()

    def set(self, plan: str | None, is_paused: bool, by: str | None) -> None:
        """With no plan, for all: also those that are added later."""
        for name in [plan] if plan else {_ALL, *self._rows}:
            if (earlier := self.of(name)).is_paused != is_paused:
                self._save(name, Pause(is_paused, self._board.now, by))
                if earlier.renamed_from:
                    self.set(earlier.renamed_from, is_paused, by)

    def inherit(self, plan: str, former: str) -> None:
        """The former name stays paused too, for the workers that have yet to take up the edit."""
        self._save(plan, replace(self.of(former), renamed_from=former))

    def _save(self, plan: str, pause: Pause) -> None:
        self._board.connection.execute(pauses.delete().where(pauses.c.plan == plan))
        self._board.connection.execute(pauses.insert().values(plan=plan, **vars(pause)))
        self._rows[plan] = pause
