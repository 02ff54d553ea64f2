"""Maps one level of a feed's documents, and writes it under the rows that the level above has stored.

Its workspace has these tables, besides those of any import:

    records     each mapped row's place, with the row that stands for its `record` and for its `parent`
    all_mapped  the mapped row of each record, from which every round makes MAPPED anew
    entries     each record's `state` as a round begins, and the `cause` that holds it back
    outcomes    what the round did with each record, and the values by which its children refer to it
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from enum import StrEnum
from functools import partial

from inlade.changes.absent_rows import LISTED_PARENTS
from inlade.changes.duplicates import PARENT, SEGMENT, STORED_PARENT, clear_rivals
from inlade.changes.parent_rows import PARENT_ROWS, clear_parent_rows
from inlade.errors import GuardError, HookError, UsageError
from inlade.loading.attempt import Attempt
from inlade.loading.documents.early_rejects import reject_disagreements, reject_hopeless
from inlade.loading.documents.faults import CAUSE, Faults
from inlade.loading.documents.headers import LevelHeaders
from inlade.loading.documents.levels import PLACE_COLUMNS, has_list, hidden
from inlade.loading.documents.mistakes import naming_child
from inlade.loading.prune import REPLACING_CHILDREN, Removal
from inlade.loading.superseded_rows import LACKS_LIST, key_text, withdraw_mended
from inlade.loading.transaction import StartOver
from inlade.loading.write_step import RowWriter, Steps
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding
from inlade.mapping.headers import foreign_key_of
from inlade.mapping.mapped import MAPPED, create_mapped
from inlade.mapping.mapper import LIVE, SKIPPED, UNREADABLE_KEY
from inlade.mapping.names import find_column, listed
from inlade.mapping.parent_links import link_columns
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import literal
from inlade.messages import PASS, advice
from inlade.model.definitions import Hooks, Mode, NewColumns
from inlade.model.documents import HELD_BACK, RejectUnit
from inlade.model.feeds import LINE, ROW, CellTypes, Layout
from inlade.model.tables import TableName


class State(StrEnum):
    LIVE = "live"
    STORED = "stored"
    SKIPPED = "skipped"
    SUPERSEDED = "superseded"
    REJECTED = "rejected"


class LevelWriter:
    """Serves one attempt: call `map` once, and then `write` for each round."""

    def __init__(
        self, rows: RowWriter, headers: LevelHeaders, faults: Faults, parent: "LevelWriter | None"
    ) -> None:
        self.rows = rows
        self.headers = headers
        self.children: list[LevelWriter] = []
        self.workspace = rows.workspace
        self._faults = faults
        self._parent = parent
        self._definition = rows.context.definition
        self._tally = rows.context.tally
        self._rejects = rows.rejects
        self._lists = [has_list(number) for number in range(len(headers.children))]
        self._is_whole_or_nothing = self._definition.reject_unit is RejectUnit.DOCUMENT
        self._attempt: Attempt | None = None  # None if there is neither a row to write nor one to remove
        self._prunes = False
        self._warnings: list[str] = []

    def __iter__(self) -> Iterator["LevelWriter"]:
        """Yield this level and all below it, each before its children."""
        yield self
        for child in self.children:
            yield from child

    @property
    def binding(self) -> Binding | None:
        return self._attempt.binding if self._attempt else None

    def map(self, written: Collection[TableName], only_compares: bool = False) -> None:
        """Cast the rows, and find the faults that show before any write. The import changes `written`."""
        workspace, prepared, definition = self.workspace, self.rows.prepared, self._definition
        if prepared.has_siblings and (self.children or definition.group_by):
            raise HookError(
                f"The transform of {definition.name} must return one row or None, as it has children."
            )
        self._prunes = self.rows.will_prune()
        if prepared.has_any_row:
            self._attempt = self.rows.map(may_prune=self._prunes and not self._parent)
        else:
            self._attempt = self._map_nothing(self._prunes or only_compares)
        self._find_records()
        if self._prunes and self._parent:
            self._require_known_keys()
        if definition.group_by and self.binding:
            reject_disagreements(workspace, self._rejects, self.binding)
        self._note_known("false")
        self._collect_faults()
        self._keep_one_row_of_each_record()
        self._restore_faults()
        if self._attempt and prepared.has_any_row:
            reject_hopeless(self._attempt, written)
            self._collect_faults()
        workspace.run(f"alter table {MAPPED} rename to all_mapped")
        self._warnings = list(self._tally.warnings)

    def require_some_list(self) -> None:
        """Stop if no record has this list while the parents have an unused one, as its name may be wrong."""
        parent = self._parent
        if not parent or not parent.binding or self.rows.prepared.sent.rows:
            return
        if parent.workspace.count(f"records where {self._list_in_parent}"):
            return
        binding, name = parent.binding, self.headers.path.rpartition("/")[2]
        unused = [
            header
            for header in binding.unknown_headers
            if "." in header or CellTypes.DOCUMENT in binding.layout.cell_types(header)
        ]
        if unused and binding.definition.new_columns is NewColumns.WARN:
            raise UsageError(
                f"No record has the list {name}, and nothing reads {listed(unused, 5)}. Name the child after "
                + advice("its list or, if the feed has no such children, {} {new_columns:ignore}.", PASS)
            )
        if parent.rows.prepared.sent.rows > parent.rows.prepared.key_rows:
            self._warnings.append(
                f"No record has the list {name}, so {self._definition.table} was left as it is."
            )

    def write(self, loaded_later: Collection[TableName] = (), only: range | None = None) -> Removal | None:
        """Write this level and those below. Raise `StartOver` if a document turns out to be faulty.

        With `only`, write just the documents that start in those rows, on trial: nothing is collected.
        """
        self._begin(only)
        if self._attempt is None:
            self._guard(only)
            self._write_children(only)
            return None
        steps = Steps(
            guard=partial(self._guard, only),
            write_children=partial(self._write_children, only),
            children_may_move=any(level.may_move for level in self if level is not self),
            on_kept=self._hold_parents if self._parent and self._is_whole_or_nothing and not only else None,
        )
        has_scope = self.workspace.count(LISTED_PARENTS) > 0 if self._parent else only is None
        attempt = self.rows.begin_writing(self._attempt.binding)
        return self.rows.prune_and_merge(attempt, self._prunes and has_scope, loaded_later, steps)

    def compare(self, compare: Callable[[Attempt], None]) -> None:
        """Go through a round like `write`, but only have each level compared with its table."""
        self._begin(None)
        self._guard(None)
        if self._attempt:
            compare(self.rows.begin_writing(self._attempt.binding))
            self._guard(None)
        self._note_outcomes()
        for child in self.children:
            child.compare(compare)

    def settle_unwritten(self) -> None:
        """Bring the rejects of all levels up to date, after the import has stopped in some round."""
        for level in self:
            level._collect_faults()
        for level in self:
            level._begin(None)
            level._note_outcomes()

    @property
    def may_move(self) -> bool:
        """Whether a stored row can get another parent, as its key holds across all parents."""
        if (binding := self.binding) is None:
            return False
        return bool(binding.key) and not any(part.value in binding.link for part in binding.key)

    def reject_documents(self, documents: range, reason: str) -> int:
        """Blame the top-level records of these documents, and return how many had no fault yet."""
        self._restore_faults()
        rows = (
            f"records where {ROW} = record and document >= {documents.start} and document < {documents.stop}"
        )
        self._rejects.add(rows, None, literal(reason))
        return self._collect_faults()

    def finish(self) -> None:
        """Count the rejects of the round that stays."""
        self._collect_faults()
        self._tally.counts["rejected"] = self._rejects.count()

    @property
    def _list_in_parent(self) -> str:
        assert self._parent is not None
        return has_list(self._parent.children.index(self))

    def _map_nothing(self, seeks_absent: bool) -> Attempt | None:
        """With no row to map, only a child that prunes has work left: some of its lists may be empty."""
        rows, definition, table = self.rows, self._definition, self.rows.bound.table
        rows.prepared.reject_all_dropped(self._rejects)
        if not self._parent:
            rows.require_keeps_table(self._prunes)
        if not (self._parent and seeks_absent and table):
            create_mapped(self.workspace, ())
            return None
        scope = definition.prune.scope if definition.prune else ()
        if any(foreign_key_of(table, find_column(table, name).name) for name in scope):
            raise GuardError(
                f"{definition.name} has no rows, so it is unknown whether its scope names ids or codes. "
                "Nothing was written. Load the feed without pruning."
            )
        catalog = rows.context.database.catalog
        bare = replace(
            definition,
            mode=Mode.UPDATE,
            key=tuple(link_columns(definition, catalog)),
            columns={},
            where=None,
            checks={},
            newer=None,
            hooks=Hooks(),
            prune=definition.prune or REPLACING_CHILDREN,
        )
        binding = bind(bare, table, Layout((), (), textual=False), catalog)
        create_mapped(self.workspace, binding.inputs)
        return rows.begin_writing(binding)

    def _find_records(self) -> None:
        workspace, sent, parent = self.workspace, self.rows.prepared.sent, self._parent
        names = [*PLACE_COLUMNS, *self._lists]
        extra = [LINE, *([SKIPPED] if SKIPPED in sent.schema.names else [])]
        batches = sent.batches([*map(hidden, names), *extra])
        workspace.load("places", (batch.rename_columns([*names, *extra, ROW]) for batch in batches))
        # Reshaping leaves one for a record that gave no rows.
        is_placeholder = f"coalesce({SKIPPED}, false)" if SKIPPED in extra and parent else "false"
        is_filtered = (
            f"not coalesce({LIVE}, false) and places.{ROW} not in (select {ROW} from {self._rejects.name})"
        )
        parents = "(select null::bigint as record, false as is_filtered) as parents on true"
        if parent:
            parents = f"{parent.workspace.schema}.records as parents on parents.source = places.parent_source"
        first = f"first_value({ROW}) over (partition by head order by is_filtered, {ROW})"
        workspace.create(
            "records",
            f"""
            select *, {first if self._definition.group_by else ROW} as record
            from (select places.*, parents.record as parent, {is_placeholder} as is_placeholder,
                         ({is_filtered}) or parents.is_filtered as is_filtered
                  from places left join {MAPPED} using ({ROW}) join {parents})
            """,
        )
        workspace.drop("places")
        if parent and self.headers.is_list:  # a person may have added items, and not their list's cell
            workspace.run(f"""
                update {parent.workspace.schema}.records set {self._list_in_parent} = true
                where not {self._list_in_parent} and {ROW} in (select parent from {workspace.schema}.records)
            """)

    def _require_known_keys(self) -> None:
        """A row that a hook rejects holds back its document, so its key does not matter."""
        prepared, binding = self.rows.prepared, self.binding
        dropped = "is_filtered and not is_placeholder" if self._is_whole_or_nothing else "true"
        if binding and self._definition.mode.keyed and self.workspace.count(f"records where {dropped}"):
            if not prepared.has_any_row:
                self.rows.require_keeps_table(prunes=True)
            prepared.require_known_keys(binding)

    def _keep_one_row_of_each_record(self) -> None:
        """Leave in MAPPED only the rows that stand for records, and number the children of each parent."""
        workspace, binding = self.workspace, self.binding
        if self._definition.group_by:
            unreadable = f"select record from records join {MAPPED} using ({ROW}) where {UNREADABLE_KEY}"
            workspace.run(f"""
                update {MAPPED} set {UNREADABLE_KEY} = true where {ROW} in ({unreadable});
                delete from {MAPPED} where {ROW} in (select {ROW} from records where {ROW} <> record)
            """)
        if self._parent:
            workspace.run(f"""
                delete from {MAPPED} where {ROW} in (select {ROW} from records where is_placeholder);
                update {MAPPED} set {LIVE} = false
                where {LIVE} and {ROW} in (select {ROW} from records where is_filtered)
            """)
        if slots := [value.slot for value in (binding.inputs if binding else ()) if value.rule.position]:
            workspace.create(
                MAPPED,
                f"""
                select {MAPPED}.* replace ({", ".join(f"position::varchar as {slot}" for slot in slots)})
                from {MAPPED} join (
                    select {ROW}, row_number() over (partition by parent order by rank, {ROW}) as position
                    from records where {ROW} = record and not is_placeholder
                ) using ({ROW})
                """,
            )

    def _restore_faults(self) -> None:
        """Make the level's rejects those that its rows have earned so far."""
        self.workspace.create(self._rejects.name, self._faults.of(self.workspace))
        self._note_known("true")

    def _note_known(self, condition: str) -> None:
        self.workspace.create("known_faults", f"select {ROW} from {self._rejects.name} where {condition}")
        clear_rivals(self.workspace)

    def _collect_faults(self) -> int:
        """Take the rejects that are new since `_note_known`, and return how many."""
        is_new = f"{ROW} not in (from known_faults)"
        if not self.workspace.count(f"{self._rejects.name} where {is_new}"):
            return 0
        self.rows.name_headers()
        count = self._faults.collect(self.workspace, self._rejects, is_new)
        self._note_known("true")
        return count

    def _begin(self, only: range | None) -> None:
        """Set the level up for a round: its rejects so far, its counts, and MAPPED."""
        workspace, tally, rejects = self.workspace, self._tally, self._rejects
        self._restore_faults()
        workspace.create("entries", self._child_entries() if self._parent else self._top_entries(only))
        workspace.run(f"""
            delete from {rejects.name}
            where {ROW} in (select {ROW} from entries where state = '{State.SUPERSEDED}');
            insert into {rejects.name}
            select {ROW}, null, {literal(HELD_BACK)}, cause from entries
            where state = '{State.LIVE}' and cause is not null and {rejects.lacks_row}
        """)
        self._note_known("true")
        self._fill_mapped()
        clear_parent_rows(workspace, self.binding)
        tally.warnings, tally.kept = list(self._warnings), 0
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

    def _top_entries(self, only: range | None) -> str:
        is_wanted = f"document >= {only.start} and document < {only.stop}" if only else "true"
        return f"""
            select {ROW}, cause, segment as {SEGMENT}, segment as {PARENT}, 0 as {STORED_PARENT},
                   not ({" and ".join(self._lists)}) as {LACKS_LIST}, true as is_mapped,
                   if(is_filtered or not ({is_wanted}), '{State.SKIPPED}', '{State.LIVE}') as state
            from records left join {self._faults.holds} using (document) where {ROW} = record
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
        return f"{self._parent.workspace.schema}.outcomes"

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
            where state = '{State.STORED}' and {self._list_in_parent} group by winner
            """,
        )
        if (self._prunes or not binding.key) and workspace.count(f"{LISTED_PARENTS} where lists > 1"):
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

    def _guard(self, only: range | None) -> None:
        """Called whenever more rejects may be known."""
        if only:
            return
        if self._is_whole_or_nothing and self._collect_faults():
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

    def _write_children(self, only: range | None) -> None:
        self._note_outcomes()
        for child in self.children:
            with naming_child(child._definition):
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
        parent._rejects.add(rows, self.headers.path.rpartition("/")[2], reason, "shown")
        if parent._collect_faults():
            raise StartOver
