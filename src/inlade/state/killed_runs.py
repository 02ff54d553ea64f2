"""Settles what became of a killed run's imports, from what was kept with their records."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Self

from inlade.model.frozen import frozen
from inlade.model.results import ImportResult, RunResult, Status
from inlade.state.rows import result_from

NOT_PRUNED = "The rows were loaded, but the process was killed before any was pruned. Run the import again."
HOOK_NOT_ENDED = "The rows were written, but the process was killed before the `after` hook had ended."
ONLY_FIRST_PASS = "It was stopped after its first pass, whose new rows lack their references. Run it again."
NOT_COMMITTED = "The process was killed before its COMMIT, so nothing of this import was written."
IN_DOUBT = (
    "The process was killed during COMMIT, and the database's ledger cannot be read to tell whether the rows "
    "were written. Set $INLADE_INTO to the database's URL, with its password, and look at this run again."
)
_CUT_OFF = (
    "The run was cut off: its process ended before it could record the outcome, so rows may or may "
    "not have been written. Running it again is safe for keyed loads; before you repeat an append, "
    "look at the table."
)

# A console reads the run history all the time, and a database may be slow to fail.
_ASK_AGAIN_AFTER = 60  # seconds


@frozen
class Recovery:
    """What is kept with an import's record in case its process is killed."""

    unfinished: str | None = None  # the error of an import that has committed, and has more to do
    origins: tuple[dict[str, Any], ...] = ()  # the transactions that are about to commit
    committed: ImportResult | None = None  # the outcome if they do; still running, if more parts follow
    parts: str | None = None  # under `commit_every`, the name of the folders with its change sets

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        committed = stored["committed"] and result_from(stored["committed"])
        return cls(stored["unfinished"], tuple(stored["origins"]), committed, stored.get("parts"))

    def without_commit(self, recorded: ImportResult) -> ImportResult:
        """Return the outcome if nothing has committed since the import was recorded."""
        if recorded.status.has_ended:
            return if_killed(recorded, self.unfinished)
        return replace(recorded, status=Status.FAILED, error=self.unfinished or NOT_COMMITTED)


# Takes a killed run, one of its imports and that import's details. Returns the outcome, if the ledger has it.
AskLedger = Callable[[RunResult, ImportResult, Recovery, Mapping[str, Any]], ImportResult | None]


class Settler:
    """Finds the outcome of a killed import, asking the target's ledger if it was killed during COMMIT."""

    def __init__(self, ask_ledger: AskLedger | None) -> None:
        self._ask_ledger = ask_ledger
        self._ask_again_at: dict[int, float] = {}  # by run

    def outcome(
        self, run: RunResult, recorded: ImportResult, recovery: Recovery, details: Mapping[str, Any]
    ) -> ImportResult | None:
        """Return None while the outcome is unknown."""
        if recovery.committed is None:
            return recovery.without_commit(recorded)
        if not recovery.origins:  # it wrote nothing
            return recovery.committed
        if self._ask_ledger is None or time.monotonic() < self._ask_again_at.get(run.run, 0):
            return None
        outcome = self._ask_ledger(run, recorded, recovery, details)
        if outcome is None:
            self._ask_again_at[run.run] = time.monotonic() + _ASK_AGAIN_AFTER
        return outcome


def cut_off(run: RunResult, name: str, in_doubt: Collection[int]) -> RunResult:
    """Return a killed run as failed. Imports that had ended keep their outcome, unless they are `in_doubt`.

    The run already has an error if Inlade itself killed the process, and that says why.
    """
    error, imports = run.error or _CUT_OFF, []
    for place, result in enumerate(run.imports):
        if place in in_doubt:
            imports.append(replace(result, status=Status.FAILED, error=IN_DOUBT))
        elif result.status in (Status.PENDING, Status.RUNNING):
            imports.append(replace(result, status=Status.FAILED, error=error))
        else:
            imports.append(result)
    if not in_doubt and all(result.error != error for result in imports):
        imports.append(ImportResult(name, table="", status=Status.FAILED, error=error))
    return replace(run, status=Status.FAILED, imports=tuple(imports))


def if_killed(result: ImportResult, unfinished: str | None) -> ImportResult:
    return replace(result, status=Status.FAILED, error=unfinished) if unfinished else result
