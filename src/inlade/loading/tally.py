"""Counts one import's rows, warnings and timings as it runs, and makes its result from them."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from inlade.changes.change_set import ChangeSet
from inlade.changes.codes import Codes
from inlade.changes.part_counts import OUTCOME_OF, counts_of
from inlade.changes.pending import Action
from inlade.errors import GuardError
from inlade.mapping.names import Catalog, listed
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.model.guards import Trip, describe_trips, unaccepted
from inlade.model.results import (
    COUNTS,
    OUTCOMES,
    Change,
    ImportResult,
    RejectedDocuments,
    RejectReason,
    ResultOfTables,
    SetResult,
    Status,
)

_SAMPLE_OF_EACH_PART = 10
_SAMPLE = 30
_LONGEST_SAMPLE = 100_000  # characters of one change


@dataclass
class Tally:
    name: str
    table: str
    started_at: datetime | None = None
    counts: Counter[str] = field(default_factory=Counter)
    kept: int = 0  # rows that pruning had to leave
    warnings: list[str] = field(default_factory=list)
    reject_reasons: tuple[RejectReason, ...] = ()
    rejects_file: str | None = None
    change_sets: list[ChangeSet] = field(default_factory=list)
    sample: list[Change] = field(default_factory=list)
    timings: dict[str, float] = field(default_factory=dict)
    sets: tuple[SetResult, ...] = ()
    trips: tuple[Trip, ...] = ()
    news_at: datetime | None = None
    open_rejects: int | None = None
    tables: dict[str, "Tally"] = field(default_factory=dict)  # ImpEx counts in these, and then adds up
    # For documents: the levels below this one, by name. Their figures are not among this one's.
    descendants: dict[str, "Tally"] = field(default_factory=dict)
    rejected_documents: RejectedDocuments | None = None
    pruned_with_parent: int = 0  # apart from `counts`, as the parent's pruning may be deferred and retried
    settled_sample: int = 0  # how much of a child's `sample` is from before that pruning

    @classmethod
    def of(cls, result: ImportResult) -> "Tally":
        tables = result.tables if isinstance(result, ResultOfTables) else ()
        if isinstance(result, ResultOfTables) and result.has_children:
            return replace(cls.of(tables[0]), descendants={part.name: cls.of(part) for part in tables[1:]})
        return cls(
            result.name,
            result.table,
            result.started_at,
            Counter({name: getattr(result, name) for name in COUNTS}),
            kept=int(result.status is Status.PARTIAL and not result.rejected),
            warnings=list(result.warnings),
            reject_reasons=result.reject_reasons,
            rejects_file=result.rejects_file,
            rejected_documents=result.rejected_documents,
            sample=list(result.changes),
            settled_sample=len(result.changes),
            timings=dict(result.timings),
            sets=result.sets,
            trips=result.trips,
            news_at=result.news_at,
            open_rejects=result.open_rejects,
            tables={part.table: cls.of(part) for part in tables},
        )

    def blank(self) -> "Tally":
        """Return a tally of the same levels, with nothing counted."""
        descendants = {name: level.blank() for name, level in self.descendants.items()}
        return Tally(self.name, self.table, descendants=descendants)

    def reset_to(self, other: "Tally") -> None:
        """Take over another's figures. An import keeps one tally for life, which all its steps hold."""
        vars(self).update(vars(other))

    def restart(self, started_at: datetime | None = None) -> None:
        """Count from zero for a new attempt, keeping the first attempt's start and the import sets."""
        started_at = started_at or self.started_at or datetime.now(UTC)
        self.reset_to(Tally(self.name, self.table, started_at, sets=self.sets))

    def add_up(self) -> None:
        """Add the figures of `tables` to the totals."""
        for part in self.tables.values():
            self.counts.update(part.counts)
            self.warn(*part.warnings)
            self.reject_reasons += part.reject_reasons
            self.rejects_file = self.rejects_file or part.rejects_file
            for step, seconds in part.timings.items():
                self.timings[step] = round(self.timings.get(step, 0) + seconds, 3)
        self.reject_reasons = tuple(sorted(self.reject_reasons, key=lambda reason: -reason.count))
        self.table = listed(self.tables, most=3) if self.tables else self.table

    def warn(self, *messages: str) -> None:
        self.warnings += [message for message in messages if message not in self.warnings]

    def note_trips(self, trips: Sequence[Trip]) -> None:
        """Replace the earlier trips, as a finding's figures grow while the load is measured."""
        outdated = _acceptances(self.trips)
        self.warnings = [warning for warning in self.warnings if warning not in outdated]
        self.trips = tuple(trips)
        self.warn(*_acceptances(trips))

    def count_actions(self, counts: Mapping[Action, int]) -> None:
        self.counts.update({OUTCOME_OF[action]: count for action, count in counts.items()})

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.timings[step] = round(self.timings.get(step, 0) + time.perf_counter() - start, 3)

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Forget what the block has counted, at every level. If it raises, its figures stay."""
        levels = (self, *self.descendants.values())
        saved = [(level.counts.copy(), level.kept, level.pruned_with_parent) for level in levels]
        yield
        for level, figures in zip(levels, saved, strict=True):
            level.counts, level.kept, level.pruned_with_parent = figures

    def note_extract(self, seconds: float) -> None:
        if seconds:
            self.timings["extracting"] = round(seconds, 3)

    def add_change_sets(self, change_sets: Sequence[ChangeSet]) -> None:
        self.change_sets += change_sets
        for change_set in change_sets:
            level = self.descendants.get(change_set.subject.name, self)
            if str(change_set.subject.table) == level.table or change_set.subject.by_lines:
                for part in change_set.parts:
                    wanted = min(_SAMPLE_OF_EACH_PART, _SAMPLE - len(level.sample))
                    changes = islice(change_set.changes(part, _SAMPLE_OF_EACH_PART), wanted)
                    level.sample += map(_shortened, changes)

    def name_codes(self, catalog: Catalog, definition: ImportDefinition | None = None) -> None:
        """Add the codes of the sample's ids, at every level. Call this within the transaction."""
        rules = {level.name: level.columns for level in levels_of(definition)} if definition else {}
        tables = {str(written.subject.table): written.subject.table for written in self.change_sets}
        for level in (self, *self.descendants.values(), *self.tables.values()):
            tables |= {str(written.subject.table): written.subject.table for written in level.change_sets}
            unnamed = [place for place, change in enumerate(level.sample) if not change.codes]
            if unnamed and level.table in tables:
                codes = Codes(catalog, tables[level.table], rules.get(level.name))
                for place, change in zip(
                    unnamed, codes.named([level.sample[at] for at in unnamed]), strict=True
                ):
                    level.sample[place] = change

    def adopt(self, earlier: Sequence[ChangeSet], found_as: str | None) -> None:
        """Count what earlier attempts have committed at this level, whose rows this one has found in place.

        Without `found_as`, it has replaced those rows, and has counted them both as pruned and as its own.
        """
        counts = counts_of(earlier, self.name, self.table)
        self.counts["pruned"] += counts.pop("pruned", 0)
        if found_as is None:
            self.counts["pruned"] -= min(counts["inserted"], self.counts["pruned"])
            return
        for outcome, committed in counts.items():
            rows = min(committed, self.counts[found_as])
            self.counts.update({found_as: -rows, outcome: rows})

    def count_committed(self, committed: Sequence[ChangeSet]) -> None:
        """For an import that has stopped, add what its parts have left in the tables."""
        for level in (self, *self.descendants.values()):
            level.counts.update(counts_of(committed, level.name, level.table))

    def check_sum(self) -> None:
        """Raise unless every row that was read has exactly one outcome."""
        for level in self.descendants.values():
            level.check_sum()
        outcomes = {name: self.counts[name] for name in OUTCOMES}
        if sum(outcomes.values()) != self.counts["read"]:
            raise GuardError(
                f"{self.counts['read']:,} rows were read, but their outcomes are {outcomes}. Nothing was "
                "written. This is a fault in Inlade; please report it."
            )

    def forget_writes(self) -> None:
        """Drop what a rollback has undone."""
        self.counts = Counter(read=self.counts["read"], rejected=self.counts["rejected"])
        self.change_sets, self.sample, self.kept, self.open_rejects = [], [], 0, None
        self.pruned_with_parent = 0
        for part in (*self.tables.values(), *self.descendants.values()):
            part.forget_writes()

    def settle_children(self) -> None:
        """Keep what the children's own pruning has removed, whatever becomes of a deferred one."""
        for level in self.descendants.values():
            level.counts["pruned"] += level.pruned_with_parent
            level.pruned_with_parent, level.settled_sample = 0, len(level.sample)

    def forget_pruning(self) -> None:
        """Drop what a deferred pruning had done before it was rolled back."""
        self.counts["pruned"], self.kept = 0, 0
        for level in self.descendants.values():
            level.pruned_with_parent, level.sample = 0, level.sample[: level.settled_sample]
        self.change_sets = [change_set for change_set in self.change_sets if change_set.folder.exists()]
        self.sample = [change for change in self.sample if change.line is not None]

    def result(
        self, status: Status | None = None, error: str | None = None, guard: str | None = None
    ) -> ImportResult:
        """`guard` names the one that has stopped the import."""
        if not self.descendants:
            return self._result(status, error, guard)
        levels = (self, *self.descendants.values())
        top = self._result(status if status is Status.PARTIAL else None)  # its pruning may be held back
        parts = (top, *(level._result() for level in levels[1:]))
        whole = replace(
            self,
            counts=Counter({name: sum(getattr(part, name) for part in parts) for name in COUNTS}),
            kept=sum(level.kept for level in levels),
            trips=tuple(trip for level in levels for trip in level.trips),
        )
        return ResultOfTables(**vars(whole._result(status, error, guard)), tables=parts, has_children=True)

    def _result(
        self, status: Status | None = None, error: str | None = None, guard: str | None = None
    ) -> ImportResult:
        if status is None and (held := unaccepted(self.trips)):  # a preview has gone on past them
            status, error, guard = Status.FAILED, describe_trips(self.trips), held[0].guard
        status = status or (Status.PARTIAL if self.counts["rejected"] or self.kept else Status.SUCCEEDED)
        has_ended = self.started_at is not None and status is not Status.RUNNING
        counts: dict[str, Any] = {name: self.counts[name] for name in COUNTS}
        counts["pruned"] += self.pruned_with_parent
        result = ImportResult(
            self.name,
            self.table,
            status,
            **counts,
            rejects_file=self.rejects_file,
            error=error,
            started_at=self.started_at,
            finished_at=datetime.now(UTC) if has_ended else None,
            guard=guard if status is Status.FAILED else None,
            open_rejects=self.open_rejects,
            warnings=tuple(self.warnings),
            reject_reasons=self.reject_reasons,
            changes=tuple(self.sample),
            timings=dict(self.timings),
            sets=self.sets,
            trips=self.trips,
            news_at=self.news_at,
            rejected_documents=self.rejected_documents,
        )
        if len(self.tables) > 1:
            return ResultOfTables(
                **vars(result), tables=tuple(part.result() for part in self.tables.values())
            )
        return result


def _acceptances(trips: Sequence[Trip]) -> list[str]:
    return [f"The guard `{trip.guard}` was accepted: {trip.finding}" for trip in trips if trip.is_accepted]


def _shortened(change: Change) -> Change:
    """Cut the values of a large change around their first difference, as the history keeps the sample."""
    values = [*change.before.values(), *change.after.values()]
    if sum(len(value or "") for value in values) <= _LONGEST_SAMPLE:
        return change
    most = max(60, _LONGEST_SAMPLE // len(values))
    step, before, after = most // 3, dict(change.before), dict(change.after)
    for name in before.keys() | after.keys():
        old, new = before.get(name) or "", after.get(name) or ""
        places = range(0, max(len(old), len(new)), step)
        differs_at = next((at for at in places if old[at : at + step] != new[at : at + step]), 0)
        start = max(0, differs_at - step)
        for side, text in ((before, old), (after, new)):
            if len(text) > most:
                side[name] = (
                    "..." * (start > 0) + text[start : start + most] + "..." * (start + most < len(text))
                )
    return replace(change, before=before, after=after)
