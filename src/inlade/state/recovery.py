"""What is kept with an import's record, so that its outcome can be settled if its process is killed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from inlade.model.results import ImportResult, Status
from inlade.state.rows import SAME_NAME, from_row

NOT_PRUNED = "The rows were loaded, but the process was killed before any was pruned. Run the import again."
HOOK_NOT_ENDED = "The rows were written, but the process was killed before the `after` hook had ended."
ONLY_FIRST_PASS = "It was stopped after its first pass, whose new rows lack their references. Run it again."
NOT_COMMITTED = "The process was killed before its COMMIT, so nothing of this import was written."
IN_DOUBT = (
    "The process was killed during COMMIT, and the database's ledger cannot be read to tell whether the rows "
    "were written. Set $INLADE_INTO to the database's URL, with its password, and look at this run again."
)


@dataclass(frozen=True)
class Recovery:
    unfinished: str | None = None  # the error of an import that has committed, and has more to do
    origins: tuple[dict[str, Any], ...] = ()  # the transactions that are about to commit
    committed: ImportResult | None = None  # the outcome if they do

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        committed = stored["committed"] and _result(stored["committed"])
        return cls(stored["unfinished"], tuple(stored["origins"]), committed)

    def without_commit(self, recorded: ImportResult) -> ImportResult:
        """The outcome if nothing has committed since the import was recorded."""
        if recorded.status.has_ended:
            return if_killed(recorded, self.unfinished)
        return replace(recorded, status=Status.FAILED, error=self.unfinished or NOT_COMMITTED)


def if_killed(result: ImportResult, unfinished: str | None) -> ImportResult:
    return replace(result, status=Status.FAILED, error=unfinished) if unfinished else result


def _result(stored: dict[str, Any]) -> ImportResult:
    times = {
        name: stored[name] and datetime.fromisoformat(stored[name]) for name in ("started_at", "finished_at")
    }
    values = stored | times
    return from_row([values.get(name) for name in ("name", "table", "status", *SAME_NAME)], stored)
