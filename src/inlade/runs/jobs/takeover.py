"""Finds out what an attempt that was cut off has done."""

from collections.abc import Sequence
from contextlib import suppress

from inlade.changes.change_set import ChangeSet, Origin
from inlade.errors import InladeError, TargetError
from inlade.loading.parts import recorded_parts
from inlade.loading.transaction import has_committed
from inlade.model.plans import SqlHook
from inlade.runs.jobs.assignments import Assignment
from inlade.runs.target_identity import Destination
from inlade.targets.connect import end_sessions


def end_sessions_of(assignment: Assignment, names: Sequence[str]) -> None:
    """End the database sessions of earlier attempts, which may still hold locks or run a statement."""
    hooked = [
        hook.connection
        for hook in assignment.plan.hooks
        if isinstance(hook, SqlHook) and not assignment.job.parts
    ]
    for name in dict.fromkeys([*assignment.job.connections, *hooked]):
        with suppress(InladeError):  # the ledger waits for a session that is left
            end_sessions(assignment.project.connection_to_read(name, assignment.request.alias).url, names)


def checkpoint_has_committed(assignment: Assignment, may_repeat: bool) -> bool:
    """`may_repeat` says that doing the work twice does no harm."""
    answers = {_has_committed(assignment, origin) for origin in assignment.checkpoint.origins}
    if may_repeat or answers <= {True} or answers == {False}:
        return answers == {True}
    if None in answers:
        raise TargetError(
            "The job was cut off during COMMIT, and without a ledger it is unknown whether it took effect. "
            "It is not repeated. Look at the table before you start a new run."
        )
    raise TargetError(
        "The job was cut off when only some of its writers had committed, and an append is not repeated. "
        f"Take it back with `inlade undo {assignment.run.number}`, and start a new run."
    )


def committed_in_part(assignment: Assignment) -> list[ChangeSet]:
    """Return what some writers have committed, of a checkpoint that has not committed as a whole."""
    checkpoint, run = assignment.checkpoint, assignment.run
    markers = {origin.marker for origin in checkpoint.origins[:-1] if _has_committed(assignment, origin)}
    names = [name for state in checkpoint.states for name in state.change_sets] if markers else []
    folders = {name: run.fetch(name) for name in (*checkpoint.adopted, *names)}
    # The change set of a writer that rolled back may have been removed.
    change_sets = {
        name: ChangeSet.open(folder) for name, folder in folders.items() if ChangeSet.is_in(folder)
    }
    return [
        change_set
        for name, change_set in change_sets.items()
        if name in checkpoint.adopted or change_set.origin.marker in markers
    ]


def committed_parts(assignment: Assignment, name: str) -> list[ChangeSet]:
    """Return what earlier attempts have committed under `commit_every`, also in an inline run."""
    run = assignment.run
    if not run.attempt:  # an inline run has one attempt at each job
        return []
    run.run_files.pull(run.run_files.pull(run.run_folder, ".json"), "committed")
    committed = []
    for change_set in recorded_parts(run.run_folder, name):
        is_there = change_set.is_confirmed or _has_committed(assignment, change_set.origin)
        if is_there is None and change_set.subject.feed:
            raise TargetError(
                "The job was cut off during a COMMIT, and without a ledger it is unknown whether that took "
                f"effect. Take the append back with `inlade undo {run.number}`, and start a new run."
            )
        if is_there:
            run.run_files.pull(change_set.folder)
            committed.append(change_set)
    return committed


def _has_committed(assignment: Assignment, origin: Origin) -> bool | None:
    """Return None if no ledger can tell."""
    target = assignment.databases.of(str(origin.connection)).target
    can_tell = origin.ledger and not Destination((origin,)).mismatch(target, is_named=True)
    return has_committed(target, origin.qualified_ledger, origin.marker) if can_tell else None
