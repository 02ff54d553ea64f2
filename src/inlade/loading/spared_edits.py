"""Narrows a write to what the sender has changed, for `overwrite: when_feed_changed`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from inlade.changes.change_set import ChangeSet
from inlade.changes.pending import Action
from inlade.loading.attempt import Attempt
from inlade.loading.import_context import ImportContext
from inlade.loading.incremental.delivered_rows import DeliveredRecord
from inlade.loading.prepare_step import Prepared
from inlade.loading.two_passes import list_rows
from inlade.mapping.mapped import MAPPED

SaveDelivered = Callable[[], DeliveredRecord]


def spare_edits(
    context: ImportContext,
    attempt: Attempt,
    prepared: Prepared,
    first_pass: Sequence[ChangeSet],
    prunes: bool,
) -> tuple[Attempt, str, SaveDelivered | None]:
    """Return the attempt with unchanged values flagged, the rows to merge, and what records them later."""
    binding, tally, rejects = attempt.binding, context.tally, attempt.rejects
    changes = attempt.feed_changes and attempt.feed_changes(binding)
    if not (context.tracker and changes):
        return attempt, MAPPED, None
    skips, inserted = context.skips_unchanged_rows, None
    if first_pass:
        inserted = list_rows(attempt.workspace, "first_pass", first_pass, tally, Action.INSERT)
    with tally.timing("comparing"):
        rows, unchanged = changes.find(rejects, skips, inserted)
        flagged = replace(binding, spared=changes.flag(skips))
    tally.counts["unchanged"] += unchanged
    is_whole = prepared.delivery.is_whole and not prepared.sent.layout.is_excerpt
    is_whole = prunes or (is_whole and context.guard_settings.is_own_feed)
    if attempt.transaction.can_commit_part:
        context.tracker.note_doubts(attempt.transaction, binding.table, changes)
    return replace(attempt, binding=flagged), rows, partial(changes.save, rejects, is_whole)
