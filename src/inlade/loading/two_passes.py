"""Loads a table in two passes, where it and another refer to each other.

The first pass inserts the new rows, without the columns that refer ahead. The second is the import itself.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from inlade.changes.change_set import ChangeSet
from inlade.changes.pending import Action
from inlade.errors import UsageError
from inlade.loading.tally import Tally
from inlade.mapping.names import loose
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ColumnRule, ImportDefinition, Mode, NewColumns
from inlade.model.feeds import ROW


def for_first_pass(definition: ImportDefinition, without: Collection[str]) -> ImportDefinition:
    if definition.history:
        raise UsageError(
            f"{definition.name} keeps a `history`, so it cannot be loaded in the two passes that tables "
            "which refer to each other need. Run the imports of those tables one after the other."
        )
    left_out = set(map(loose, without))
    kept = {name: rule for name, rule in definition.columns.items() if loose(name) not in left_out}
    return replace(
        definition,
        mode=Mode.INSERT,
        columns=kept | dict.fromkeys(without, ColumnRule(ignored=True)),
        new_columns=NewColumns.IGNORE,
        rejects_file=None,
        hooks=replace(definition.hooks, after=None, on_reject=None),
    )


def warn_of_first_pass(tally: Tally, first: Sequence[ChangeSet]) -> None:
    """Say what stays in the table after the second pass has been rolled back."""
    if count := _inserted_by(first, tally):
        tally.warn(f"The first pass has inserted {count:,} rows, which stay without their references.")


def _inserted_by(change_sets: Sequence[ChangeSet], tally: Tally) -> int:
    of_table = (change_set for change_set in change_sets if str(change_set.subject.table) == tally.table)
    return sum(part.rows for change_set in of_table for part in change_set.parts)


def list_rows(
    workspace: Workspace, name: str, change_sets: Sequence[ChangeSet], tally: Tally, action: Action
) -> str:
    """Make a table of each ROW that has had this action in the import's table."""
    workspace.run(f"create or replace table {name} ({ROW} bigint)")
    for change_set in (written for written in change_sets if str(written.subject.table) == tally.table):
        for part in (part for part in change_set.parts if part.action is action):
            for batch in change_set.batches(part):
                workspace.append(name, pa.table({ROW: batch["row"]}))
    return name


def count_as_one(
    workspace: Workspace,
    rejects: Rejects,
    tally: Tally,
    first: Sequence[ChangeSet],
    second: Sequence[ChangeSet],
) -> None:
    """A row that the first pass inserted counts as inserted, whatever the second had left to do."""
    if not (inserted := _inserted_by(first, tally)):
        return
    list_rows(workspace, "first_pass", first, tally, Action.INSERT)
    list_rows(workspace, "linked", second, tally, Action.UPDATE)
    linked = workspace.count(f"first_pass semi join linked using ({ROW})")
    rejected = workspace.count(f"first_pass where not {rejects.lacks_row}")
    complete = min(inserted - linked - rejected, tally.counts["unchanged"])
    tally.counts.update(inserted=linked + complete, updated=-linked, unchanged=-complete)
    if rejected:
        tally.warn(
            f"{rejected:,} of the rejected rows had been inserted by the first pass, as other rows may refer "
            "to them. They stay, without their own references, until you load them again."
        )
