"""Compares a load with the open rejects: which of its rejects are known, and which rows settle old ones."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from inlade.formats.rejects.file import cell_texts
from inlade.lake.staged import StagedVersion
from inlade.loading.feeds import Delivery
from inlade.loading.rejects.open_list import (
    IS_OPEN,
    RejectList,
    RejectState,
    load_notes,
    rows_selected_by,
    save_list,
)
from inlade.loading.rejects.report import ColumnSpelling, stored_spellings
from inlade.loading.state_versions import StateStore, VersionName
from inlade.loading.superseded_rows import is_not_older, keeps_stored_value, key_text, newer_slot
from inlade.loading.transforms.expansion import OWNER
from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED
from inlade.mapping.names import loose
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Mode, Unpivot
from inlade.model.feeds import CELLS, FILE, LINE, ROW, SENT_AS

# Matches the reasons that look-ups, self-references and the databases give for a missing parent.
LACKS_PARENT = "^no .+ with this |is in the feed, but is not loaded$|(?i:foreign key)"
_NO_LONGER_WAITING = (
    "The rows without a key that were waiting for a parent stay open, but will not be tried again, as they "
    "could be among this file's."
)
_LONGEST_CELL = 200  # bytes; a longer one is compared by its hash
_FOLDERS = r"^.*[/\\]"


class OpenRejects:
    """Updates the list of open rejects during one load, using these tables of the workspace:

    listed    the notes on the list, as they were
    records   for each mapped ROW: the `record`, which is its row in the delivery
    rejected  the records that this load rejects, each with the `id` that it has on the list, if any
    later     the keys that this load has read
    notes     the list afterwards, with the `place` of each among the records
    """

    def __init__(
        self,
        workspace: Workspace,
        rejects: Rejects,
        *,
        delivery: Delivery,
        sent: StagedVersion,
        mode: Mode,
        listed: RejectList | None,
        is_own_feed: bool,
        unpivot: Unpivot | None = None,
    ) -> None:
        self._workspace = workspace
        self._rejects = rejects
        self._sent = sent  # the delivered rows after any reshaping
        self._delivery = delivery
        self._appends = mode is Mode.APPEND
        self._replaces = mode is Mode.REPLACE  # a replace allows no rejects, not even known ones
        self._listed = listed
        self._is_own_feed = is_own_feed
        self._unpivoted = {loose(header) for header, _ in unpivot.columns} if unpivot else set()
        self._described: list[object] | None = None
        self._latest = "listed"  # the table that has the list as it is now
        assert delivery.rows is not None
        self._rows = delivery.rows
        self._record_count = delivery.rows.rows - (delivery.keys.rows if delivery.keys else 0)
        self.is_changed = False

    def count_known(self) -> int:
        """Count the rejects so far whose rows an earlier run has also rejected."""
        return self._find_known("id is not null")

    def withdraw_settled(self) -> int:
        """Drop the rejects of rows that were mended, dismissed or overtaken, and came again unchanged."""
        is_settled = f"id is not null and id not in (select id from {self._latest} where {IS_OPEN})"
        if count := self._find_known(is_settled):
            self._rejects.withdraw("known_rejects")
        return count

    def _find_known(self, condition: str) -> int:
        if self._replaces or not (self._listed and self._is_own_feed and self._rejects.count()):
            return 0
        self._describe_rejects()
        return self._workspace.create(
            "known_rejects",
            f"""
            select {ROW} from records
            where record in (select record from rejected where {condition})
              and not {self._rejects.lacks_row}
            """,
        )

    def settle(self, binding: Binding | None, spellings: Sequence[ColumnSpelling], run: int) -> list[str]:
        """Update the list once the rows are written, and return warnings.

        `binding` is None if nothing mapped.
        """
        workspace = self._workspace
        if not self._listed and not (self._is_own_feed and self._rejects.count()):
            return []
        self._describe_rejects()
        self._find_keys(binding)
        if self._is_own_feed:
            self._note_rejects(spellings, run)
        else:
            workspace.create("notes", "select *, 0 as source, -1 as place, false as is_read from listed")
        self._settle_overtaken(binding)
        mended = self._settle_mended()
        has_stopped = not self._is_own_feed and mended < self._rows.rows and self._stop_waiting()
        if self._appends:  # an append never gets a row twice, so it need not remember settled ones
            workspace.run(f"delete from notes where not {IS_OPEN}")
        self._latest = "notes"
        compared = "select id, state, label, reason, keys from"
        self.is_changed = bool(
            workspace.count("notes") != workspace.count("listed")
            or workspace.count(f"({compared} notes except {compared} listed)")
        )
        return [_NO_LONGER_WAITING] if has_stopped else []

    def save(self, store: StateStore) -> tuple[VersionName | None, int]:
        listed = self._listed.rows if self._listed else None
        return save_list(self._workspace, store, "notes", [listed, self._rows])

    def _describe_rejects(self) -> None:
        workspace, rejects = self._workspace, self._rejects.explained()
        if self._described is None:
            self._load_list()
            self._find_records()
        summary = workspace.run(f"select count(*), sum(hash({ROW}, reason)) from ({rejects})")
        if self._described == summary:
            return
        self._described = summary
        workspace.create(
            "faults",
            f"""
            select record, arg_min_null(label, {ROW}) as label,
                   arg_min(reason, {ROW}) as reason,
                   bool_or({ROW} in ({self._rejects.rows_with_reason(LACKS_PARENT)})) as waits
            from ({rejects}) join records using ({ROW}) group by record
            """,
        )
        self._describe_records()
        # An append may well be sent two equal rows, so only those that it tries again are known.
        is_same = (
            f"state = '{RejectState.WAITING}' and record < {self._delivery.retried}"
            if self._appends
            else "true"
        )
        workspace.create(
            "rejected",
            f"""
            select distinct on (record) faults.*, described.digest, id
            from faults join described on described.{ROW} = record
            left join (
                select id, state, digest, row_number() over (partition by digest, state order by id) as copy
                from listed
            ) as listed on listed.digest = described.digest and {is_same}
            order by record, listed.copy <> described.copy
            """,
        )

    def _load_list(self) -> None:
        load_notes(self._workspace, "listed", self._listed)

    def _describe_records(self) -> None:
        batches = rows_selected_by(self._workspace, self._rows, f"select record as {ROW} from faults")
        describe_rows(self._workspace, "described", batches, self._rows.layout.columns)

    def _find_records(self) -> None:
        """Relate each mapped row to its record, as a record that became several rows is listed whole."""
        workspace, sent = self._workspace, self._sent
        if OWNER in sent.schema.names:
            workspace.load(
                "records", (batch.rename_columns(["record", ROW]) for batch in sent.batches([OWNER]))
            )
        else:
            workspace.view("records", f"select range as record, range as {ROW} from range({sent.rows})")

    def _find_keys(self, binding: Binding | None) -> None:
        """Collect each record's import key and, as that may be unreadable or absent, its source's key."""
        workspace, layout = self._workspace, self._rows.layout
        queries = ["select 0 as record, '' as key, '' as newer, false as has_gaps limit 0"]
        if binding and binding.key:
            key, gaps = key_text(binding), keeps_stored_value(binding)
            queries.append(
                f"""
                select record, 'import ' || {key}, {newer_slot(binding)}, {gaps}
                from {MAPPED} as later join records using ({ROW})
                """
            )
        if layout.key and self._rows.rows:
            names = [f"cell_{number}" for number in range(len(layout.key))]
            cells = (
                pa.table([batch[ROW], *(cell_texts(batch[name]) for name in layout.key)], [ROW, *names])
                for batch in self._rows.batches(layout.key)
            )
            workspace.load("source_keys", cells)
            key = f"'source ' || concat_ws(chr(31), {', '.join(names)})"
            queries.append(f"select {ROW}, {key}, null, {self._appends} from source_keys")
        workspace.view("read_keys", " union all ".join(f"({query})" for query in queries))
        workspace.view(
            "later",
            f"""
            select *, record in (select record from rejected) as is_rejected
            from read_keys where key is not null and record < {self._record_count}
            """,
        )

    def _note_rejects(self, spellings: Sequence[ColumnSpelling], run: int) -> None:
        workspace, delivery = self._workspace, self._delivery
        workspace.create(
            "noted_rejects",
            f"""
            select rejected.*, coalesce(keys, []) as keys, newer,
                   case when waits then '{RejectState.WAITING}' else '{RejectState.OPEN}' end as state
            from rejected left join (
                select record, list_sort(list(distinct key)) as keys, max(newer) as newer
                from later where is_rejected group by record
            ) using (record)
            """,
        )
        # A waiting row that is not rejected again has loaded, or has been overtaken.
        stays = f"listed.state <> '{RejectState.WAITING}'"
        if self._listed and delivery.drops_rejects:
            files = (
                batch.set_column(0, FILE, cell_texts(batch[FILE]))
                for batch in self._listed.rows.batches([FILE])
            )
            workspace.load("listed_files", files)
            gone = ", ".join(map(literal, delivery.gone_files)) or "null"
            stays = f"listed.{IS_OPEN} and {ROW} in (select {ROW} from listed_files where {FILE} in ({gone}))"
        workspace.create(
            "notes",
            f"""
            select listed.* replace (
                       case when listed.{IS_OPEN} then coalesce(again.state, listed.state)
                            else listed.state end as state,
                       coalesce(again.label, listed.label) as label,
                       coalesce(again.reason, listed.reason) as reason,
                       list_sort(list_distinct(list_concat(listed.keys, again.keys))) as keys
                   ),
                   0 as source, coalesce(record, {delivery.retried - 1}) as place,
                   record is not null as is_read
            from listed
            left join (select distinct on (id) * from noted_rejects order by id, record desc) as again
                 using (id)
            where is_read or {stays}
            union all by name
            select '{run}-' || row_number() over (order by record) as id, state, label, reason, keys, newer,
                   digest, {literal(stored_spellings(spellings))} as spellings,
                   1 as source, record as {ROW}, record as place, true as is_read
            from noted_rejects where id is null
            """,
        )
        if delivery.keys:
            listed_keys = f"""
                select key from read_keys
                where record >= {self._record_count}
                  and coalesce(starts_with(key, 'import'), true)
            """
            workspace.run(f"""
                delete from notes where not is_read and id in (
                    select id from (select id, unnest(keys) as key from notes)
                    where starts_with(key, 'import') and key not in ({listed_keys})
                )
            """)

    def _settle_overtaken(self, binding: Binding | None) -> None:
        self._find_overtaken(binding)
        self._close("overtaken_rejects")

    def _find_overtaken(self, binding: Binding | None) -> None:
        """Find the rejects whose key has come again in a later row.

        A later row that is itself rejected replaces the earlier one only if it leaves no column as stored.
        """
        is_newer = is_not_older(binding, "later.newer", "held.newer") if binding else "true"
        replaces = "not has_gaps" if self._is_own_feed else "false"
        self._workspace.create(
            "overtaken_rejects",
            f"""
            select distinct id from (select id, place, newer, unnest(keys) as key from notes) as held
            join later on later.key = held.key and later.record > held.place
            where (not is_rejected or {replaces}) and (starts_with(held.key, 'source') or {is_newer})
            """,
        )
        if not self._is_own_feed:  # a record that became several rows stays open while one is rejected
            self._workspace.run("""
                delete from overtaken_rejects where id in (
                    select id from (select id, unnest(keys) as key from notes)
                    where key in (select key from later group by key having bool_and(is_rejected))
                      and starts_with(key, 'import')
                )
            """)

    def _settle_mended(self) -> int:
        """Close the rejects that a rejects file mends, by `_file` and `_line`. Returns how many matched.

        Two nights may have had a reject at one line, so a row is taken for the listed one that it is
        most like, and for none if most of its cells differ.
        """
        workspace, rows = self._workspace, self._rows
        if not self._listed or SENT_AS not in rows.schema.names:
            return 0
        for name, version in {"given": rows, "as_listed": self._listed.rows}.items():
            # A run's rejects file has only the rejected one of a record's unpivoted cells.
            columns = [column for column in version.layout.columns if loose(column) not in self._unpivoted]
            describe_rows(workspace, name, version.batches(), columns or version.layout.columns)
        count = workspace.create(
            "mended",
            f"""
            with held as (
                select id, origin as sent_as, cells, is_broken, copy
                from listed join as_listed using ({ROW}) where {IS_OPEN}
            )
            select distinct on (given.{ROW})
                   id, given.{ROW} in (select record from rejected) as is_rejected
            from given join held using (sent_as), {is_like("held", "given")}
            order by given.{ROW}, differing, held.copy <> given.copy, id
            """,
        )
        self._close("(select id from mended group by id having not bool_or(is_rejected))")
        return count

    def _stop_waiting(self) -> int:
        """A waiting row with no key might overwrite, or repeat, a row of the file that was given."""
        return int(
            self._workspace.value(f"""
            update notes set state = '{RejectState.OPEN}'
            where state = '{RejectState.WAITING}' and not contains(keys::varchar, 'import ')
        """)
        )

    def _close(self, ids: str) -> None:
        closed = f"id in (select id from {ids})"
        self._workspace.run(f"update notes set state = '{RejectState.SETTLED}' where {closed}")
        if self._is_own_feed:  # the source has moved on from these
            self._workspace.run(f"delete from notes where {closed} and not is_read")


def is_like(held: str, given: str) -> str:
    """SQL to end a `from` of two described rows: it counts the `differing` cells, and allows only a few."""
    return f"""
        lateral (select len([cell for cell in {held}.cells if cell not in {given}.cells]) as differing)
        where {held}.is_broken or differing <= greatest(1, len({held}.cells) // 2)
    """


def describe_rows(
    workspace: Workspace, name: str, batches: Iterable[pa.RecordBatch], columns: Sequence[str]
) -> None:
    """Make a table that has, for each ROW, its filled `cells` with their `digest`, and its origins.

    Empty cells are left out, as rows of several versions are listed under the columns of them all.
    """
    workspace.run(f"""
        create or replace table unnumbered
        ({ROW} bigint, origin varchar, sent_as varchar, cells varchar[], digest varchar, is_broken boolean)
    """)
    names = [f"cell_{number}" for number in range(len(columns))]
    cells = ", ".join(
        f"{literal(loose(column) + '=')} || nullif({alias}, '')"
        for column, alias in zip(columns, names, strict=True)
    )
    filled = f"list_sort(list_filter(coalesce({CELLS}, [{cells}]), lambda cell: cell <> ''))"
    for batch in batches:
        sent_as = batch[SENT_AS] if SENT_AS in batch.column_names else pa.nulls(len(batch), pa.string())
        texts = [cell_texts(batch[column]) for column in (FILE, LINE, *columns)]
        workspace.using(
            pa.table(
                [batch[ROW], sent_as, batch[CELLS], *texts], [ROW, "sent_as", CELLS, "file", "line", *names]
            ),
            f"""
            insert into unnumbered
            select {ROW}, regexp_replace(file, '{_FOLDERS}', '') || ':' || line,
                   regexp_replace(sent_as, '{_FOLDERS}', ''),
                   [if(strlen(cell) > {_LONGEST_CELL}, md5(cell), cell) for cell in filled],
                   md5(to_json(filled)), {CELLS} is not null
            from (select *, {filled} as filled from batch)
            """,
            whole_cells=True,
        )
    workspace.create(
        name, f"select *, row_number() over (partition by digest order by {ROW}) as copy from unnumbered"
    )
