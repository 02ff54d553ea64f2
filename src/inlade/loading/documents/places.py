"""Finds each row's place in its document: by its `_record` in nested feeds, and by `group_by` in flat ones.

Each level gets a table with these columns. Rows are known by their ROW in the feed.

    source         the row
    parent_source  the row that holds its parent: in a flat feed, the same row
    parent_head    the parent's `head`
    head           the first row of its record, which only a group has several of
    document       the first row of its document
    segment        the number of its file or version; no document reaches into another
    rank           its order among its parent's children
    fault          why it has no sure place
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import GuardError
from inlade.lake.staged import StagedVersion
from inlade.loading.documents.headers import LevelHeaders
from inlade.mapping.casts import as_text
from inlade.mapping.mapper import clean_cells, is_text
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import Interface
from inlade.model.arrays import strings
from inlade.model.documents import RECORD
from inlade.model.feeds import CELLS, FAULT, LINE, ROW, Layout, ReadOptions

# A table: the row `source` has no sure place, and may be a part of this `document` too.
TIES = "ties"

_RECORD_ID = r"#\d+(/[^/\[\]]+\[\d{1,18}\])*"
_KEY_SEPARATOR = "\x1f"


def is_empty(cells: pa.Array, layout: Layout, read: ReadOptions) -> pa.Array:
    cells = clean_cells(cells, layout, read)[0]
    if not is_text(cells.type):
        return cells.is_null()
    return pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)


class Places:
    def __init__(
        self, workspace: Workspace, sent: StagedVersion, top: LevelHeaders, starts: Sequence[int]
    ) -> None:
        """`starts` has the first ROW of each segment."""
        self._workspace = workspace
        self._sent = sent
        self._top = top
        self._read = top.definition.read
        self._tables = {level.path: f"places_{number}" for number, level in enumerate(top)}
        workspace.run(f"create table {TIES} (source bigint, document bigint)")
        workspace.load("starts", [pa.table({"start": starts, "segment": range(len(starts))})])
        segments = "asof join starts on source >= start" if len(starts) > 1 else "cross join starts"
        workspace.view("segments", f"select source, segment from range({sent.rows}) as _(source) {segments}")
        if top.definition.group_by:
            self._place_top("segments")
        else:
            self._place_records()
        for level in top:
            if level.group_by:
                self._group(level)
            for child in (child for child in level.children if not child.is_list):
                self._share_rows(level, child)

    def of(self, level: LevelHeaders) -> str:
        return self._tables[level.path]

    def _place_top(self, rows: str) -> None:
        self._workspace.create(
            self.of(self._top),
            f"""
            select *, null::bigint as parent_source, 0::bigint as parent_head, source as head,
                   source as document, source as rank, null::varchar as fault
            from {rows}
            """,
        )

    def _place_records(self) -> None:
        workspace, top = self._workspace, self.of(self._top)
        workspace.load("ids", map(self._ids, self._sent.batches([RECORD, CELLS])))
        # The stem of `#3/lines[12]` is `#3/lines[`. A pattern would take several times as long.
        workspace.create(
            "records", "select *, rtrim(id, ']0123456789') as stem from ids join segments using (source)"
        )
        self._place_top("(select source, segment, id from records where stem = '#')")
        if self._sent.layout.is_rejects_file:
            twice = f"select source from {top} qualify count(*) over (partition by segment, id) > 1"
            reason = literal(f"another document has this {RECORD}")
            workspace.run(f"update {top} set fault = {reason} where source in ({twice})")
        lists = [level for level in self._top if level.is_list]
        for level in lists:
            for child in (child for child in level.children if child.is_list):
                self._place_items(level, child)
        if sum(workspace.count(self.of(level)) for level in lists) < self._sent.rows:
            self._place_strays(lists)
        workspace.drop("ids", "records")

    def _ids(self, batch: pa.RecordBatch) -> pa.Table:
        ids, place = pc.utf8_trim_whitespace(as_text(batch[RECORD])), self._sent.layout.columns.index(RECORD)
        if (faulty := batch[CELLS].is_valid()).true_count:
            written = ("".join(cells[place : place + 1]) for cells in batch[CELLS].drop_null().to_pylist())
            ids = pc.replace_with_mask(ids, faulty, pc.utf8_trim_whitespace(strings(written)))
        return pa.table({"source": batch[ROW], "id": ids})

    def _place_items(self, parent: LevelHeaders, level: LevelHeaders) -> None:
        """Where two parents have one id, as when files were joined, an item belongs to the one above it."""
        workspace, parents = self._workspace, self.of(parent)
        is_unique = workspace.value(f"select count(*) = count(distinct hash(segment, id)) from {parents}")
        after_parent = "" if is_unique else "and items.source > parents.source"
        ending = f"/{level.path.rpartition('/')[2]}["
        workspace.create(
            self.of(level),
            f"""
            select items.source, items.segment, items.id, parents.source as parent_source,
                   parents.source as parent_head, items.source as head, parents.document, items.rank,
                   null::varchar as fault
            from (select *, left(stem, -{len(ending)}) as parent_id,
                         try_cast(id[length(stem) + 1 : -2] as bigint) as rank
                  from records where ends_with(stem, {literal(ending)})) as items
            {"" if is_unique else "asof"} join {parents} as parents
              on parents.segment = items.segment and parents.id = parent_id {after_parent}
            where items.rank is not null
            """,
        )

    def _place_strays(self, lists: Iterable[LevelHeaders]) -> None:
        """A row whose `_record` leads nowhere is a faulty document, tied to the one it may be of."""
        workspace, top = self._workspace, self.of(self._top)
        placed = " union all ".join(f"select source from {self.of(level)}" for level in lists)
        is_readable = f"coalesce(regexp_full_match(id, {literal(_RECORD_ID)}), false) as is_readable"
        workspace.create(
            "strays", f"select *, {is_readable} from records anti join ({placed}) using (source)"
        )
        workspace.run(f"""
            insert into {TIES}
            select strays.source, document from strays
            join {top} as top on top.segment = strays.segment and top.id = split_part(strays.id, '/', 1)
            union all
            select strays.source, document from (from strays where not is_readable) as strays
            asof join {top} as top on top.segment = strays.segment and strays.source > top.source
        """)
        unreadable = literal(f"its {RECORD} must say which record it is, such as #3 or #3/lines[2]")
        orphaned = literal(
            f"its {RECORD} names a parent that the file lacks, or a list that the import lacks"
        )
        workspace.run(f"""
            insert into {top} by name
            select source, segment, id, 0 as parent_head, source as head, source as document, source as rank,
                   if(is_readable, {orphaned}, {unreadable}) as fault
            from strays
        """)

    def _share_rows(self, parent: LevelHeaders, level: LevelHeaders) -> None:
        """A row that is empty in all of a child's headers, as for an order with no lines, gives no child."""
        names = sorted({below.in_feed[name] for below in level for name in below.own})
        self._workspace.load(
            "filled",
            (
                pa.table({"source": batch[ROW].filter(self._is_filled(batch, names))})
                for batch in self._sent.batches([*names, FAULT])
            ),
        )
        self._workspace.create(
            self.of(level),
            f"""
            select source, segment, source as parent_source, head as parent_head, source as head, document,
                   source as rank, null::varchar as fault
            from {self.of(parent)} {"semi join filled using (source)" if names else ""}
            """,
        )

    def _is_filled(self, batch: pa.RecordBatch, names: Iterable[str]) -> pa.Array:
        filled = (pc.invert(is_empty(batch[name], self._sent.layout, self._read)) for name in names)
        return reduce(pc.or_, filled, batch[FAULT].is_valid())

    def _group(self, level: LevelHeaders) -> None:
        """Rows with one key are a group, wherever they stand. A row with none continues the group above.

        That is in doubt if the row is unreadable or has other values of this level, or if the feed
        otherwise repeats its keys. The row is then a fault in that group.
        """
        workspace, places, is_top = self._workspace, self.of(level), level is self._top
        workspace.load("keys", self._keys(level))
        workspace.create(
            "keyed",
            f"""
            with known as (select key from keys where key is not null)
            select * exclude (from_left, from_right) replace (
                coalesce(key, if(from_left in (from known), from_left, null),
                         if(from_right in (from known), from_right, null)) as key
            )
            from {places} join keys using (source)
            """,
        )
        scope = "segment, parent_head"
        repeating = (
            f"select segment from keyed where key is not null group by {scope}, key having count(*) > 1"
        )
        names = ", ".join(level.group_by)
        reason = f"has no {names}, so its group is unknown"
        if level.definition.read.interface is not Interface.FLAGS:
            reason += " (`fill_down` takes it from the row above)"
        workspace.create(
            places,
            f"""
            select * exclude (group_key, key, has_values) replace (
                       min(source) over (partition by {scope}, group_key) as head,
                       {f"min(source) over (partition by {scope}, group_key)" if is_top else "document"}
                           as document,
                       case when key is null and (group_key is null or has_values or segment in ({repeating}))
                            then {literal(reason)} else fault end as fault
                   )
            from (select *, last_value(key ignore nulls) over (partition by {scope} order by source)
                            as group_key
                  from keyed)
            """,
        )
        workspace.drop("keys", "keyed")
        if is_top and workspace.count(f"{places} where fault is not null"):
            self._tie_to_next_group(places, names)

    def _tie_to_next_group(self, places: str, names: str) -> None:
        workspace = self._workspace
        workspace.create(
            "neighbours",
            f"""
            select *, lag(document) over rows as above,
                   lead(if(fault is null, document, null) ignore nulls) over rows as below
            from {places} window rows as (partition by segment order by source)
            """,
        )
        scattered = "select segment from neighbours where document <> above and source <> head"
        first = workspace.value(
            f"select min(source) from neighbours where fault is not null and segment in ({scattered})"
        )
        if first is not None:
            [row] = self._sent.take([pa.array([first], pa.int64())])
            raise GuardError(
                f"The {names} of line {row[LINE][0]} is empty or cannot be read. The rows of a group do not "
                "stand together in this feed, so any document may lack that row. Nothing was written. "
                "Mend the line."
            )
        workspace.run(f"""
            insert into {TIES}
            select source, below from neighbours where fault is not null and below <> document
        """)

    def _keys(self, level: LevelHeaders) -> Iterator[pa.Table]:
        layout, names = self._sent.layout, [level.in_feed[name] for name in level.group_by]
        others = sorted({level.in_feed[name] for name in level.own} - {*names})
        for batch in self._sent.batches([*names, *others, FAULT, CELLS]):
            keys, guesses = self._key_texts(level, [batch[name] for name in names]), []
            faulty = batch[CELLS].is_valid()
            records = batch[CELLS].drop_null().to_pylist()
            # A row of the wrong width has its key either so far from its start, or so far from its end.
            for from_end in (False, True):
                cells = [
                    strings(
                        _cell(record, layout.columns.index(name), len(layout.columns), from_end)
                        for record in records
                    )
                    for name in names
                ]
                guesses.append(
                    pc.replace_with_mask(
                        pa.nulls(len(batch), pa.string()), faulty, self._key_texts(level, cells)
                    )
                )
            is_sure = layout.delimiter and {*names} == {*layout.columns[: len(names)]}
            yield pa.table(
                {
                    "source": batch[ROW],
                    "key": pc.if_else(faulty, guesses[0] if is_sure else None, keys),
                    "from_left": guesses[0],
                    "from_right": guesses[1],
                    "has_values": self._is_filled(batch, others),
                }
            )

    def _key_texts(self, level: LevelHeaders, columns: Sequence[pa.Array]) -> pa.Array:
        cleaned = (clean_cells(cells, self._sent.layout, self._read, is_prose=False)[0] for cells in columns)
        keys = pc.binary_join_element_wise(
            *(as_text(cells).fill_null("") for cells in cleaned), _KEY_SEPARATOR
        )
        keys = pc.if_else(pc.equal(pc.utf8_trim(keys, f" {_KEY_SEPARATOR}"), ""), None, keys)
        return pc.utf8_lower(keys) if level.definition.key_ignores_case else keys


def _cell(record: Sequence[str], place: int, width: int, from_end: bool) -> str:
    """The last cell of a short row may be cut off, so it is no evidence."""
    place += len(record) - width if from_end else 0
    return record[place] if 0 <= place < len(record) - (len(record) < width) else ""
