"""Counts what the committed parts of an import have done, from their change sets."""

from collections import Counter
from collections.abc import Iterable

from inlade.changes.change_set import ChangeSet
from inlade.changes.pending import Action

OUTCOME_OF = {Action.INSERT: "inserted", Action.UPDATE: "updated", Action.DELETE: "deleted"}


def counts_of(change_sets: Iterable[ChangeSet], name: str, table: str) -> Counter[str]:
    """Return the counts of one import or child. Parents that its look-ups have created are left out."""
    counts: Counter[str] = Counter()
    for change_set in change_sets:
        subject = change_set.subject
        if (subject.name, str(subject.table)) != (name, table):
            continue
        if subject.has_periods and not subject.prunes:  # a record may end one period, and begin the next
            updated = _rows(change_set, Action.UPDATE)
            counts.update(updated=len(updated), inserted=len(_rows(change_set, Action.INSERT) - updated))
            continue
        for part in change_set.parts:
            counts["pruned" if subject.prunes else OUTCOME_OF[part.action]] += part.rows
    return counts


def _rows(change_set: ChangeSet, action: Action) -> set[int]:
    parts = (part for part in change_set.parts if part.action is action)
    return {row for part in parts for batch in change_set.batches(part) for row in batch["row"].to_pylist()}
