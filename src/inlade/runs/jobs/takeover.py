"""Finding out what an attempt that was cut off has done."""

from collections.abc import Sequence
from contextlib import suppress

from inlade.changes.change_set import ChangeSet, Origin
from inlade.errors import InladeError, TargetError
from inlade.loading.transaction import has_committed
from inlade.model.plans import SqlHook
from inlade.runs.jobs.assignments import Assignment
from inlade.runs.target_identity import Destination
from inlade.targets.connect import end_sessions


def end_sessions_of(given: Assignment, names: Sequence[str]) -> None:
    """They may hold locks, or still be running a statement."""
    hooked = [
        hook.connection for hook in given.plan.hooks if isinstance(hook, SqlHook) and not given.job.parts
    ]
    for name in dict.fromkeys([*given.job.connections, *hooked]):
        with suppress(InladeError):  # the ledger waits for a session that is left
            end_sessions(given.project.connection_to_read(name, given.request.alias).url, names)


def checkpoint_has_committed(given: Assignment, may_repeat: bool) -> bool:
    """`may_repeat` says that doing the work twice does no harm."""
    answers = {_has_committed(given, origin) for origin in given.checkpoint.origins}
    if may_repeat or answers <= {True} or answers == {False}:
        return answers == {True}
    if None in answers:
        raise TargetError(
            "The job was cut off during COMMIT, and without a ledger it is unknown whether it took effect. "
            "It is not repeated. Look at the table before you start a new run."
        )
    raise TargetError(
        "The job was cut off when only some of its writers had committed, and an append is not repeated. "
        f"Take it back with `inlade undo {given.run.number}`, and start a new run."
    )


def committed_in_part(given: Assignment) -> list[ChangeSet]:
    """What some writers have committed, of a checkpoint that has not committed as a whole."""
    checkpoint, run = given.checkpoint, given.run
    markers = {each.marker for each in checkpoint.origins[:-1] if _has_committed(given, each)}
    names = [name for state in checkpoint.states for name in state.change_sets] if markers else []
    folders = {name: run.run_files.pull(run.run_folder / name) for name in (*checkpoint.adopted, *names)}
    # That of a writer which rolled back may have been removed.
    found = {name: ChangeSet.open(folder) for name, folder in folders.items() if ChangeSet.is_in(folder)}
    return [
        each for name, each in found.items() if name in checkpoint.adopted or each.origin.marker in markers
    ]


def _has_committed(given: Assignment, origin: Origin) -> bool | None:
    """None if no ledger can tell."""
    target = given.databases.of(str(origin.connection)).target
    can_tell = origin.ledger and not Destination((origin,)).mismatch(target, is_named=True)
    return has_committed(target, origin.qualified_ledger, origin.marker) if can_tell else None
