"""Asks the ledger whether the last COMMIT of a killed run took effect."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inlade.changes.change_set import ChangeSet, Origin, confirm
from inlade.changes.pending import Action
from inlade.errors import InladeError
from inlade.lake.run_files import RunFiles
from inlade.loading.parts import recorded_parts, stopped_midway
from inlade.loading.tally import Tally
from inlade.loading.transaction import has_committed
from inlade.model.results import ImportResult, RunResult, Status
from inlade.model.serialization import from_stored
from inlade.runs.target_identity import Destination, fallback_urls, project_of_run
from inlade.state.killed_runs import Recovery

_LOCK_TIMEOUT = 2  # seconds. Whoever reads the history should not wait for a long load


@dataclass(frozen=True, kw_only=True)
class LedgerReader:
    run_files: RunFiles
    project: Path | None
    is_shared: bool  # the history is in a state database that several machines use
    into: str | None = field(repr=False)  # a URL that the user has given for the target

    def outcome(
        self, run: RunResult, recorded: ImportResult, recovery: Recovery, details: Mapping[str, Any]
    ) -> ImportResult | None:
        """Return the import's true result, or None if the ledger cannot tell for now."""
        assert recovery.committed is not None
        origins = [from_stored(Origin, stored) for stored in recovery.origins]
        try:
            folder = self.run_files.pull(
                self.run_files.pull(self.run_files.folder_of(run.run), ".json"), "committed"
            )
            if not folder.exists():  # past retention, when the ledger's rows may have gone too
                return None
            change_sets = ChangeSet.all_in(folder)
            markers = {change_set.origin.marker for change_set in change_sets if change_set.is_confirmed}
            parts = recorded_parts(folder, recovery.parts) if recovery.parts else []
            last, origins = origins[-1], list(dict.fromkeys([*(part.origin for part in parts), *origins]))
            if unconfirmed := [origin for origin in origins if origin.marker not in markers]:
                if not all(origin.ledger for origin in unconfirmed):
                    return None
                markers |= {origin.marker for origin in self._committed(unconfirmed, run, details)}
        except InladeError:
            return None
        committed = {origin.marker for origin in origins} & markers
        written = [change_set for change_set in change_sets if change_set.origin.marker in committed]
        for marker in {change_set.origin.marker for change_set in written if not change_set.is_confirmed}:
            confirm([change_set for change_set in written if change_set.origin.marker == marker])
        is_midway = recovery.parts and recovery.committed.status is Status.RUNNING
        if last.marker in markers and not is_midway:  # the last writer or part commits after all others
            return recovery.committed
        if not committed:
            return recovery.without_commit(recorded)
        if recovery.parts:
            # A pruning of its own adds to what the load had recorded.
            tally = Tally.of(recorded if recorded.status.has_ended else recovery.committed)
            if not recorded.status.has_ended:
                tally.forget_writes()
            tally.count_committed(written)
            error = stopped_midway("The process was killed.", written, run.run, "request" in details)
            return replace(tally.result(Status.FAILED, error), finished_at=recorded.finished_at)
        error = (
            f"The process was killed when {len(committed)} of {len(origins)} writers had committed their "
            f"part. Load again to finish, or take that back with `inlade undo {run.run}`."
        )
        return replace(_counted(recovery.committed, written), status=Status.FAILED, error=error)

    def _committed(
        self, origins: Sequence[Origin], run: RunResult, details: Mapping[str, Any]
    ) -> list[Origin]:
        urls: Mapping[str, str] = {}
        with suppress(InladeError):  # other URLs may still lead there
            project = project_of_run(details, run.start.run_as, self.project, self.is_shared)
            urls = project.urls(details.get("alias")) if project else {}
        destination = Destination(tuple(origins))
        database = destination.connect(self.into, fallback_urls(destination, urls), _LOCK_TIMEOUT)
        with closing(database):
            return [
                origin
                for origin in origins
                if has_committed(database.target, origin.qualified_ledger, origin.marker)
            ]


def _counted(result: ImportResult, change_sets: Sequence[ChangeSet]) -> ImportResult:
    """Return the result with only the writes of these change sets."""
    rows: Counter[Action] = Counter()
    for change_set in change_sets:
        if str(change_set.subject.table) == result.table:
            for part in change_set.parts:
                rows[part.action] += part.rows
    deleted = min(result.deleted, rows[Action.DELETE])
    return replace(
        result,
        inserted=rows[Action.INSERT],
        updated=rows[Action.UPDATE],
        deleted=deleted,
        pruned=rows[Action.DELETE] - deleted,
        changes=(),
    )
