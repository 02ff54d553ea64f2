"""What merging and pruning share in one attempt at an import, once its rows are mapped."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from inlade.changes.change_set import Subject
from inlade.loading.guards.checks import Guards
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Binding
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.model.frozen import frozen

if TYPE_CHECKING:
    from inlade.loading.incremental.feed_changes import FeedChanges


@frozen(kw_only=True)
class Attempt:
    workspace: Workspace
    snapshots: Snapshots
    transaction: Transaction
    rejects: Rejects
    binding: Binding
    subject: Subject
    tally: Tally
    guards: Guards
    is_rehearsed: bool = False  # it writes some documents of a feed that has passed the guards as a whole
    save_pruned: Callable[[], None] = lambda: None  # stores the record of soft pruning with the part in hand
    feed_changes: "Callable[[Binding], FeedChanges | None] | None" = None  # for an import of a project
