"""The jobs of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from inlade.model.results import Event, Status
from inlade.model.sources import Load
from inlade.model.tables import TableName


class Kind(StrEnum):
    PLAN = "plan"  # works out the others
    WHEN = "when"
    BEFORE = "before"
    EXTRACT = "extract"
    LOAD = "load"
    SET = "set"
    PRUNE = "prune"
    POST_LOAD = "post-load"
    GATE = "gate"  # does nothing, and is blocked unless its group has succeeded
    AFTER = "after"
    EVENT = "event"


@dataclass(frozen=True)
class Edge:
    job: str
    reason: str
    blocks: bool = True  # false if the later job runs however the earlier has ended


@dataclass(frozen=True)
class Hold:
    """A share of something that only so many jobs may use at once, in all runs together."""

    name: str
    limit: int
    units: int = 1


@dataclass(frozen=True)
class Part:
    """What a job does of one import."""

    name: str
    load: Load | None = None
    table: TableName | None = None  # for post-load work, as the database spells it
    without: tuple[str, ...] = ()  # in a first pass: the columns that it leaves out
    is_second_pass: bool = False
    later: tuple[TableName, ...] = ()  # pruning waits for the imports of these tables
    is_pruned_apart: bool = False  # by a job of its own
    fault: str | None = None
    may_repeat: bool = False  # loading it again doubles nothing
    reads: tuple[str, ...] = ()  # the imports whose tables or files are its feed

    @property
    def is_last(self) -> bool:
        return not self.without and not self.is_pruned_apart


@dataclass(frozen=True)
class Job:
    name: str
    kind: Kind
    group: str | None = None
    parts: tuple[Part, ...] = ()  # in a load, all are one transaction
    after: tuple[Edge, ...] = ()
    feeds: tuple[str, ...] = ()  # those that it extracts or, in a load, takes from the lake as they are
    is_of_files: bool = False
    connections: tuple[str, ...] = ()
    holds: tuple[Hold, ...] = ()
    seconds: float = 0  # that it is expected to take
    remaining: float = 0  # the same, for the longest path from its start
    event: Event | None = None

    def blocker(self, statuses: Mapping[str, Status]) -> str | None:
        return next((each.job for each in self.after if each.blocks and statuses[each.job].is_loss), None)

    def is_due(self, statuses: Mapping[str, Status]) -> bool:
        return all(statuses[each.job].has_ended for each in self.after)


PLANNING = Job("plan", Kind.PLAN)
