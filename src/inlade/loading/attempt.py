"""What the steps of one attempt at an import share."""

from collections.abc import Callable
from dataclasses import dataclass

from inlade.changes.change_set import Subject
from inlade.loading.guards.checks import Guards
from inlade.loading.tally import Tally
from inlade.loading.transaction import Transaction
from inlade.mapping.binding import Binding
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace


@dataclass(frozen=True)
class Attempt:
    workspace: Workspace
    snapshots: Snapshots
    transaction: Transaction
    rejects: Rejects
    binding: Binding
    subject: Subject
    tally: Tally
    guards: Guards
    may_prune: bool = True  # the feed says which keys the source has
    count_known_rejects: Callable[[], int] = lambda: 0  # those of rows that an earlier run has rejected
