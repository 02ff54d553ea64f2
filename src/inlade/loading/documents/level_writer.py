"""Writes one mapped level of a feed's documents, under the rows that the level above has stored.

All levels are written in a round, which starts over if a document turns out to be faulty. Each round
gives a level's workspace these tables, besides those that `level_mapper` names:

    entries     each record's `state` as the round begins, and the `cause` that holds it back
    outcomes    what the round did with each record, and the values by which its children refer to it
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import StrEnum
from functools import partial

from inlade.changes.absent_rows import LISTED_PARENTS
from inlade.changes.duplicates import PARENT, SEGMENT, STORED_PARENT
from inlade.changes.parent_rows import PARENT_ROWS, clear_parent_rows
from inlade.loading.attempt import Attempt
from inlade.loading.documents.faults import CAUSE
from inlade.loading.documents.held_rows import named_by_rejects, parents_of
from inlade.loading.documents.level_mapper import MappedLevel
from inlade.loading.documents.levels import list_columns
from inlade.loading.documents.mistakes import naming_child
from inlade.loading.prune import Removal
from inlade.loading.prune_children import leaving_with_parent
from inlade.loading.superseded_rows import LACKS_LIST, key_text, withdraw_mended
from inlade.loading.transaction import StartOver
from inlade.loading.write_step import MergeCallbacks
from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import literal
from inlade.model.documents import HELD_BACK, RejectUnit
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import TableName


class State(StrEnum):
    LIVE = "live"
    STORED = "stored"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"
    REJECTED = "rejected"


class LevelWriter:
    """Serves all rounds of one attempt."""

    def __init__(self, level: MappedLevel, levels: Mapping[str, MappedLevel]) -> None:
        """`levels` has those below this one, by their paths."""
        self.rows = level.rows
        self.headers = level.headers
        self.binding = level.binding
        self.faults = level.faults
        self.workspace = level.rows.workspace
        self.children = [LevelWriter(levels[child.path], levels) for child in level.headers.children]
        # Under `commit_every`, what earlier parts have done:
        self.done = "false"  # SQL that is true for their documents
        self.carried: Counter[str] = Counter()
        self.prunes = True  # false if the top level is pruned outside the rounds
        self._level = level
        self._parent = level.parent
        self._tally = level.rows.context.tally
        self._rejects = level.rows.rejects
        self._lists = list_columns(level.headers)
        self._is_whole_or_nothing = level.headers.definition.reject_unit is RejectUnit.DOCUMENT

    def __iter__(self) -> Iterator["LevelWriter"]:
        """Yield this level and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child

    def write(self, loaded_later: Collection[TableName] = (), only: str | None = None) -> Removal | None:
        """Write this level and those below. Raise `StartOver` if a document turns out to be faulty.

        With `only`, write just the documents that meet that condition, on trial: nothing is collected.
        """
        self._begin(only)
        if self.binding is None:
            self._guard(only)
            self._write_children(only)
            return None
        callbacks = MergeCallbacks(
            guard=partial(self._guard, only),
            write_children=partial(self._write_children, only),
            children_may_move=any(level.may_move for level in self if level is not self),
            on_kept=self._hold_parents if self._parent and self._is_whole_or_nothing and not only else None,
            find_held=self._held_rows,
        )
        has_scope = self.workspace.count(LISTED_PARENTS) > 0 if self._parent else only is None and self.prunes
        attempt = self.rows.begin_writing(self.binding)
        return self.rows.prune_and_merge(attempt, self._level.prunes and has_scope, loaded_later, callbacks)

    def compare(self, compare: Callable[[Attempt], None]) -> None:
        """Go through a round like `write`, but only have each level compared with its table."""
        self._begin(None)
        self._guard(None)
        if self.binding:
            compare(self.rows.begin_writing(self.binding))
            self._guard(None)
        self._note_outcomes()
        for child in self.children:
            child.compare(compare)

    def settle_unwritten(self) -> None:
        """Bring the rejects up to date after the import has stopped. The parent's must be settled first."""
        self._begin(None)
        self._note_outcomes()

    @property
    def may_move(self) -> bool:
        """Whether a stored row can get another parent, as its key holds across all parents."""
        if (binding := self.binding) is None:
            return False
        return bool(binding.key) and not any(part.value in binding.link for part in binding.key)

    def reject_documents(self, documents: range, reason: str) -> int:
        """Blame the top-level records of these documents, and return how many had no fault yet."""
        self.faults.restore()
        rows = (
            f"records where {ROW} = record and document >= {documents.start} and document < {documents.stop}"
        )
        self._rejects.add(rows, None, literal(reason))
        return self.faults.collect_new()

    def finish(self) -> None:
        """Count the rejects of the round that stays."""
        self.faults.collect_new()
        self._tally.counts["rejected"] = self._rejects.count()

    def _begin(self, only: str | None) -> None:
        """Set the level up for a round: its rejects so far, its counts, and MAPPED."""
        workspace, tally, rejects = self.workspace, self._tally, self._rejects
        self.faults.restore()
        workspace.create("entries", self._child_entries() if self._parent else self._top_entries(only))
        workspace.run(f"""
            delete from {rejects.name}
            where {ROW} in (select {ROW} from entries where state = '{State.SUPERSEDED}');
            insert into {rejects.name}
            select {ROW}, null, {literal(HELD_BACK)}, cause from entries
            where state = '{State.LIVE}' and cause is not null and {rejects.lacks_row}
        """)
        self.faults.mark_collected()
        self._fill_mapped()
        clear_parent_rows(workspace, self.binding)
        tally.warnings, tally.kept = list(self._level.warnings), 0
        tally.counts.clear()
        states = dict(
            workspace.run(f"select state, count(*) from entries where {rejects.lacks_row} group by all")
        )
        keys = self.rows.prepared.key_rows
        tally.counts.update(
            read=workspace.count("entries") - keys,
            skipped=states.get(State.SKIPPED, 0) - keys,
            superseded=states.get(State.SUPERSEDED, 0),
        )
        tally.counts.update(self.carried)
        tally.counts["skipped"] -= self.carried.total() - self.carried["pruned"]

    def _top_entries(self, only: str | None) -> str:
        is_wanted = f"{only or 'true'} and not {self.done}"
        return f"""
            select {ROW}, cause, segment as {SEGMENT}, segment as {PARENT}, 0 as {STORED_PARENT},
                   not ({" and ".join(self._lists)}) as {LACKS_LIST}, true as is_mapped,
                   if(is_filtered or not ({is_wanted}), '{State.SKIPPED}', '{State.LIVE}') as state
            from records left join {self.faults.holds} using (document) where {ROW} = record
        """

    def _child_entries(self) -> str:
        return f"""
            select records.{ROW}, parents.cause, segment as {SEGMENT}, parent as {PARENT},
                   parents.winner as {STORED_PARENT}, parents.state = '{State.STORED}' as is_mapped,
                   case when parents.state = '{State.SUPERSEDED}' then '{State.SUPERSEDED}'
                        when is_filtered or parents.state = '{State.SKIPPED}' then '{State.SKIPPED}'
                        else '{State.LIVE}' end as state
                   {"".join(f", {value} as {slot}" for slot, value in self._link().items())}
            from records join {self._parent_outcomes} as parents on parents.{ROW} = parent
            where records.{ROW} = record
        """

    @property
    def _parent_outcomes(self) -> str:
        assert self._parent is not None
        return f"{self._parent.rows.workspace.schema}.outcomes"

    def _link(self) -> dict[str, str]:
        """Return each slot of the foreign key, with SQL for its value in the parent's outcomes."""
        above = self._parent.binding if self._parent else None
        return {
            value.slot: old(above.table, str(value.rule.parent_column)) if above else "null::varchar"
            for value in (self.binding.link if self.binding else ())
        }

    def _fill_mapped(self) -> None:
        workspace, binding, link = self.workspace, self.binding, self._link()
        replaced = [
            f"{LIVE} and state = '{State.LIVE}' as {LIVE}",
            *(f"entries.{slot} as {slot}" for slot in link),
        ]
        workspace.create(
            MAPPED,
            f"""
            select all_mapped.* replace ({", ".join(replaced)}),
                   {SEGMENT}, {PARENT}, {STORED_PARENT}, {"false as " if self._parent else ""}{LACKS_LIST}
            from all_mapped join entries using ({ROW}) where is_mapped
            """,
        )
        if not self._parent or not binding:
            return
        for value in binding.link:
            reason = literal(f"its parent has no {value.rule.parent_column}")
            self._rejects.add(f"{MAPPED} where {LIVE} and {value.slot} is null", value.label, reason)
        values = "".join(f", any_value({value}) as {slot}" for slot, value in link.items())
        workspace.create(
            LISTED_PARENTS,
            f"""
            select max({ROW}) as parent, count(*) as lists {values} from {self._parent_outcomes}
            where state = '{State.STORED}' and {self._level.list_in_parent} group by winner
            """,
        )
        if (self._level.prunes or not binding.key) and workspace.count(f"{LISTED_PARENTS} where lists > 1"):
            self._drop_outdated(binding)

    def _drop_outdated(self, binding: Binding) -> None:
        """Where a parent comes again, its last list says which children it has."""
        is_last = f"{PARENT} in (select parent from {LISTED_PARENTS})"
        keyed = f"select {ROW}, {key_text(binding)} as key from {MAPPED}"
        self.workspace.create(
            "outdated",
            f"""
            select {ROW} from ({keyed} where not {is_last}) anti join ({keyed} where {is_last}) using (key)
            """,
        )
        self.workspace.run(f"""
            delete from {MAPPED} where {ROW} in (from outdated);
            update entries set state = '{State.SUPERSEDED}'
            where {ROW} in (from outdated) and {self._rejects.lacks_row}
        """)

    def _guard(self, only: str | None) -> None:
        """Called whenever more rejects may be known."""
        if only:
            return
        if self._is_whole_or_nothing and self.faults.collect_new():
            raise StartOver
        if (
            self.binding
            and not self._parent
            and (count := withdraw_mended(self.workspace, self._rejects, self.binding))
        ):
            self._tally.counts["superseded"] += count
            self.workspace.run(
                f"update entries set state = '{State.SUPERSEDED}' where {ROW} in (from overtaken)"
            )
        self.rows.guard_rejects(self._tally.counts["read"])

    def _write_children(self, only: str | None) -> None:
        self._note_outcomes()
        for child in self.children:
            with naming_child(child.headers.definition):
                child.write(only=only)

    def _note_outcomes(self) -> None:
        if not self.children:
            return
        binding = self.binding
        values = "".join(f", {old(binding.table, name)}" for name in binding.referenced) if binding else ""
        state = f"""
            case when state = '{State.SUPERSEDED}' then state
                 when reason is not null then '{State.REJECTED}'
                 when coalesce(is_skipped, true) then '{State.SKIPPED}'
                 else '{State.STORED}' end
        """
        self.workspace.create(
            "outcomes",
            f"""
            select {ROW}, winner, {state} as state, {", ".join(self._lists)} {values},
                   case when reason is not null then coalesce(cause, {CAUSE}) end as cause
            from entries
            join (select {ROW}, {LINE} as line, {", ".join(self._lists)} from records) using ({ROW})
            left join {self._rejects.name} using ({ROW})
            left join {PARENT_ROWS} using ({ROW})
            """,
        )

    def _held_rows(self) -> str | None:
        """Return a query for the stored rows that rejects name, or whose deletion would take one along."""
        if (binding := self.binding) is None:
            return None
        queries = [named_by_rejects(self.rows, binding)] if self._parent and self.may_move else []
        leaving = leaving_with_parent(binding.definition, self.rows.context.database.catalog)
        names = {child.name for child in leaving}
        is_hidden = binding.definition.prune and binding.definition.prune.set
        for child in (child for child in self.children if child.headers.definition.name in names):
            if not is_hidden and child.binding and (held := child._held_rows()):
                queries.append(parents_of(self.rows, binding, child.binding, held))
        return " union all ".join(filter(None, queries)) or None

    def _hold_parents(self, kept: str) -> None:
        """A stored child that cannot be removed would leave its document other than the feed has it."""
        parent, binding = self._parent, self.binding
        assert parent is not None
        assert binding is not None
        same = " and ".join(
            f"{value.slot} = {old(binding.table, value.column.name)}" for value in binding.link
        )
        schema = self.workspace.schema
        joined = f"{schema}.{kept} join {schema}.{LISTED_PARENTS} on {same}"
        rows = f"(select parent as {ROW}, why, shown from {joined})"
        reason = f"{literal(f'a stored row of {binding.table.name} cannot be removed: ')} || why"
        parent.rows.rejects.add(rows, self.headers.name, reason, "shown")
        if parent.faults.collect_new():
            raise StartOver
