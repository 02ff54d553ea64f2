"""Keeps the open rejects of an import with children, where each is a whole document.

Its workspace has these tables, besides those that `OpenRejects` names. A `record` is a document's first
row in the delivery.

    members      each ROW of the delivery, with its `record`
    listed_rows  the notes on the list. Those of one document differ only in their label and reason
"""

from collections.abc import Sequence
from typing import Any

from inlade.formats.list_tree import ListTree
from inlade.lake.staged import StagedVersion
from inlade.loading.documents.faults import Faults
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.documents.levels import StagedLevels, has_list
from inlade.loading.documents.report import MEMBERS, REJECTED_DOCUMENTS, view_members
from inlade.loading.rejects.open_list import (
    IS_OPEN,
    RejectState,
    load_notes,
    rows_selected_by,
    save_list,
)
from inlade.loading.rejects.open_rejects import LACKS_PARENT, OpenRejects, describe_rows, is_like
from inlade.loading.rejects.report import ColumnSpelling
from inlade.loading.repeated_documents import without_numbers
from inlade.loading.state_versions import StateStore, VersionName
from inlade.loading.transforms.expansion import OWNER
from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import literal
from inlade.model.documents import HELD_BACK, NOT_REJECTED, RECORD, RejectUnit
from inlade.model.feeds import ROW, SENT_AS

_LIST = "list "  # starts the entries among a note's keys that say which lists its document has


class OpenDocuments(OpenRejects):
    """`rejects` has one row for each rejected document: the mapped ROW of its top-level record."""

    def __init__(self, top: LevelWriter, levels: StagedLevels, faults: Faults, **settings: Any) -> None:
        workspace = top.workspace.beside()
        super().__init__(workspace, Rejects(workspace), **settings)
        self._top, self._faults = top, faults
        self._has_owners = OWNER in levels.sent.schema.names
        self._lists = ListTree(top.headers.definition.read.children)

    def known_in(self, level: LevelWriter) -> int:
        """Count the level's rejects so far whose documents an earlier run has also rejected."""
        if not (self._listed and self._is_own_feed and level.rows.rejects.count()):
            return 0
        self._gather()
        return self._workspace.count(self._known_rows(level)) if self.count_known() else 0

    def settle(self, binding: Binding | None, spellings: Sequence[ColumnSpelling], run: int) -> list[str]:
        self._gather()
        self._workspace.view(MAPPED, f"from {self._top.workspace.schema}.{MAPPED}")
        return super().settle(binding, spellings, run)

    def withdraw_settled(self) -> int:
        """Count as skipped, at each level, what belongs to a settled document that came again unchanged."""
        self._gather()
        if not (count := super().withdraw_settled()):
            return 0
        for level in self._top:
            rejects, counts = level.rows.rejects, level.rows.context.tally.counts
            counts["skipped"] += self._workspace.create("withdrawn", f"from {self._known_rows(level)}")
            rejects.withdraw(f"{self._workspace.schema}.withdrawn")
            counts["rejected"] = rejects.count()
        return count

    def save(self, store: StateStore) -> tuple[VersionName | None, int]:
        """Give each row of a document its note, with the reason that the rejects file has for that row."""
        workspace = self._workspace
        reasons = "select 0 as place, 0 as position, '' as label, '' as reason limit 0"
        if self._rejects.count() and not self._has_owners:
            explained = f"""
                select {ROW}, label, reason || coalesce(': ' || value[:200], '') as reason
                from {self._top.workspace.schema}.{REJECTED_DOCUMENTS}
            """
            reasons = f"select record as place, * from members join ({explained}) using ({ROW})"
        workspace.create(
            "row_notes",
            f"""
            with parts as (
                select notes.id, listed_rows.{ROW}, listed_rows.label, listed_rows.reason,
                       row_number() over (partition by id order by listed_rows.{ROW}) as position
                from notes join listed_rows using (id) where source = 0
                union all
                select id, members.{ROW}, label, reason, position
                from notes join members on members.record = notes.{ROW} where source = 1
            )
            select notes.* replace (
                       parts.{ROW} as {ROW},
                       if(latest.reason is null, parts.label, latest.label) as label,
                       coalesce(latest.reason, if({self._has_owners}, notes.reason, parts.reason)) as reason
                   )
            from notes join parts using (id)
            left join ({reasons}) as latest
                 on latest.place = if(is_read, notes.place, -1) and latest.position = parts.position
            """,
        )
        if self._has_owners:
            workspace.run("update row_notes set label = notes.label from notes where notes.id = row_notes.id")
        listed = self._listed.rows if self._listed else None
        return save_list(workspace, store, "row_notes", [listed, self._rows])

    def _gather(self) -> None:
        """Give each rejected document one reason, which is a missing parent only if that is all it lacks."""
        workspace, faults = self._workspace, self._faults.name
        rejected = " union ".join(
            f"select document from {level.workspace.schema}.records where record in ({_rejected(level)})"
            for level in self._top
        )
        workspace.create(
            self._rejects.name,
            f"""
            with reasons as (
                select document, source, label, reason, value from {faults}
                union all
                select tied.document, source, null, {literal(HELD_BACK)}, 'line ' || line
                from {self._top.workspace.schema}.tied join {faults} using (source)
            )
            select distinct on (document)
                   {ROW}, label, coalesce(reason, {literal(NOT_REJECTED)}) as reason, value
            from (select {ROW}, document from {self._top.workspace.schema}.records where {ROW} = record)
            semi join ({rejected}) using (document) left join reasons using (document)
            order by document, regexp_matches(reason, {literal(LACKS_PARENT)}), reasons.source
            """,
        )

    def _known_rows(self, level: LevelWriter) -> str:
        documents = f"select document from records semi join known_rejects using ({ROW})"
        return f"""(
            select {ROW} from {level.workspace.schema}.records
            where {ROW} in ({_rejected(level)}) and document in ({documents})
        )"""

    def _load_list(self) -> None:
        load_notes(self._workspace, "listed_rows", self._listed)
        is_other = f"starts_with(reason, {literal(HELD_BACK)}) or reason = {literal(NOT_REJECTED)}"
        self._workspace.create(
            "listed", f"select distinct on (id) * from listed_rows order by id, {is_other}, {ROW}"
        )

    def _find_records(self) -> None:
        workspace, schema = self._workspace, self._top.workspace.schema
        view_members(self._top)
        rows = f"select {ROW}, document as record from {schema}.{MEMBERS}"
        records = f"select {ROW}, document, document as record from {schema}.records"
        if self._has_owners:
            owners = (batch.rename_columns(["record", "document"]) for batch in self._sent.batches([OWNER]))
            workspace.load("owners", owners)
            records = (
                f"select {ROW}, document, owners.record from {schema}.records join owners using (document)"
            )
            rows = f"select distinct record as {ROW}, record from owners"
        workspace.create("records", f"{records} where {ROW} = records.record")
        workspace.create(
            "members",
            f"select *, row_number() over (partition by record order by {ROW}) as position from ({rows})",
        )

    def _describe_records(self) -> None:
        workspace = self._workspace
        rows = f"select {ROW} from members semi join faults using (record)"
        batches = rows_selected_by(workspace, self._rows, rows)
        layout = self._rows.layout
        describe_rows(
            workspace, "each_row", (without_numbers(rows, layout) for rows in batches), layout.columns
        )
        workspace.create(
            "described",
            f"""
            select *, row_number() over (partition by digest order by {ROW}) as copy
            from (select record as {ROW}, md5(string_agg(digest, '' order by position)) as digest
                  from each_row join members using ({ROW}) group by record)
            """,
        )

    def _settle_overtaken(self, binding: Binding | None) -> None:
        """A later version that lacks a list does not bring the children that the earlier one had in it.

        The earlier one then stays open. It no longer waits, as it would write its old values.
        """
        workspace = self._workspace
        names = [child.headers.path for child in self._top.children]
        lists = ", ".join(
            f"if({has_list(number)}, {literal(_LIST + name)}, null)" for number, name in enumerate(names)
        )
        workspace.view(
            "lists",
            f"""
            select records.record, list_filter([{lists}], lambda name: name is not null) as lists
            from records join {self._top.workspace.schema}.records as top using ({ROW})
            """,
        )
        workspace.run("""
            update notes set keys = list_sort(list_concat(keys, lists))
            from lists where source = 1 and record = place
        """)
        self._find_overtaken(binding)
        later = """
            (select id, place, keys, unnest(keys) as key from notes) as held
            join later on later.key = held.key and later.record > held.place join lists using (record)
        """
        its_lists = f"list_filter(keys, lambda name: starts_with(name, '{_LIST}'))"
        is_stored = "true" if self._top.headers.definition.reject_unit is RejectUnit.ROW else "false"
        workspace.run(f"""
            update notes set state = '{RejectState.OPEN}'
            where {IS_OPEN}
              and (id in (from overtaken_rejects) or id in (select id from {later} where {is_stored}));
            delete from overtaken_rejects
            where id not in (select id from {later} where list_has_all(lists, {its_lists}))
        """)
        self._close("overtaken_rejects")

    def _settle_mended(self) -> int:
        """A document is known by its first row that has an origin, as lines may be added or deleted.

        Returns how many of the file's rows belong to listed documents.
        """
        workspace, rows = self._workspace, self._rows
        if not self._listed or SENT_AS not in rows.schema.names:
            return 0
        for name, version in {"given": rows, "as_listed": self._listed.rows}.items():
            describe_rows(workspace, name, version.batches(), self._own_columns(version))
        workspace.create(
            "mended",
            f"""
            with listed_cells as (from listed_rows join as_listed using ({ROW}) where {IS_OPEN}),
                 given_cells as (from members join given using ({ROW})),
                 held as (select id, origin as sent_as, cells, is_broken, copy from listed_cells),
                 given as (select distinct on (record) * from given_cells
                           where sent_as in (select sent_as from held) order by record, position),
                 all_held as (select id, flatten(list(cells)) as held_cells from listed_cells group by id),
                 all_given as (select record, flatten(list(cells)) as sent_cells
                               from given_cells group by record)
            select distinct on (record) record, id, record in (select record from rejected) as is_rejected
            from given join held using (sent_as) join all_held using (id) join all_given using (record),
                 {is_like("held", "given")}
            order by record, differing, len(list_intersect(held_cells, sent_cells)) desc,
                     held.copy <> given.copy, id
            """,
        )
        self._close("(select id from mended group by id having not bool_or(is_rejected))")
        return workspace.count("members semi join mended using (record)")

    def _own_columns(self, version: StagedVersion) -> list[str]:
        """Leave out the columns that only give a document its shape, which differs in a rejects file."""
        columns = []
        for name in version.layout.columns:
            owner = self._lists.owner_of(name)
            field = name.removeprefix(owner.prefix)
            if not (name == RECORD or owner.list_at(field) or owner.list_within(field)):
                columns.append(name)
        return columns or list(version.layout.columns)


def _rejected(level: LevelWriter) -> str:
    return f"select {ROW} from {level.workspace.schema}.{level.rows.rejects.name}"
