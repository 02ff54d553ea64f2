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

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.loading.documents.groups import TIES, Groups
from inlade.loading.documents.headers import LevelHeaders
from inlade.mapping.casts import as_text
from inlade.mapping.workspace import Workspace, literal
from inlade.model.arrays import strings
from inlade.model.documents import RECORD
from inlade.model.feeds import CELLS, ROW, Layout

_RECORD_ID = r"#\d+(/[^/\[\]]+\[\d{1,18}\])*"


def place_rows(
    workspace: Workspace, sent: StagedVersion, top: LevelHeaders, starts: Sequence[int]
) -> dict[str, str]:
    """Return the name of each level's table, by its path. `starts` has the first ROW of each segment."""
    tables = {level.path: f"places_{number}" for number, level in enumerate(top)}
    workspace.run(f"create table {TIES} (source bigint, document bigint)")
    workspace.load("starts", [pa.table({"start": starts, "segment": range(len(starts))})])
    segments = "asof join starts on source >= start" if len(starts) > 1 else "cross join starts"
    workspace.view("segments", f"select source, segment from range({sent.rows}) as _(source) {segments}")
    if top.definition.group_by:
        _place_top(workspace, tables[top.path], "segments")
    else:
        _place_records(workspace, sent, top, tables)
    groups = Groups(workspace, sent, top.definition.read)
    for level in top:
        if level.group_by:
            groups.group(level, tables[level.path])
        for child in (child for child in level.children if not child.is_list):
            groups.share_rows(child, tables[child.path], tables[level.path])
    return tables


def _place_top(workspace: Workspace, places: str, rows: str) -> None:
    workspace.create(
        places,
        f"""
        select *, null::bigint as parent_source, 0::bigint as parent_head, source as head,
               source as document, source as rank, null::varchar as fault
        from {rows}
        """,
    )


def _place_records(
    workspace: Workspace, sent: StagedVersion, headers: LevelHeaders, tables: Mapping[str, str]
) -> None:
    top = tables[headers.path]
    workspace.load("ids", (_ids(batch, sent.layout) for batch in sent.batches([RECORD, CELLS])))
    # The stem of `#3/lines[12]` is `#3/lines[`. A pattern would take several times as long.
    workspace.create(
        "records", "select *, rtrim(id, ']0123456789') as stem from ids join segments using (source)"
    )
    _place_top(workspace, top, "(select source, segment, id from records where stem = '#')")
    if sent.layout.is_rejects_file:
        twice = f"select source from {top} qualify count(*) over (partition by segment, id) > 1"
        reason = literal(f"another document has this {RECORD}")
        workspace.run(f"update {top} set fault = {reason} where source in ({twice})")
    lists = [level for level in headers if level.is_list]
    for level in lists:
        for child in (child for child in level.children if child.is_list):
            _place_items(workspace, child, tables[child.path], tables[level.path])
    if sum(workspace.count(tables[level.path]) for level in lists) < sent.rows:
        _place_strays(workspace, top, [tables[level.path] for level in lists])
    workspace.drop("ids", "records")


def _ids(batch: pa.RecordBatch, layout: Layout) -> pa.Table:
    ids, place = pc.utf8_trim_whitespace(as_text(batch[RECORD])), layout.columns.index(RECORD)
    if (faulty := batch[CELLS].is_valid()).true_count:
        written = ("".join(cells[place : place + 1]) for cells in batch[CELLS].drop_null().to_pylist())
        ids = pc.replace_with_mask(ids, faulty, pc.utf8_trim_whitespace(strings(written)))
    return pa.table({"source": batch[ROW], "id": ids})


def _place_items(workspace: Workspace, level: LevelHeaders, places: str, parents: str) -> None:
    """Where two parents have one id, as when files were joined, an item belongs to the one above it."""
    is_unique = workspace.value(f"select count(*) = count(distinct hash(segment, id)) from {parents}")
    after_parent = "" if is_unique else "and items.source > parents.source"
    ending = f"/{level.name}["
    workspace.create(
        places,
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


def _place_strays(workspace: Workspace, top: str, tables: Iterable[str]) -> None:
    """A row whose `_record` leads nowhere is a faulty document, tied to the one it may be of."""
    placed = " union all ".join(f"select source from {table}" for table in tables)
    is_readable = f"coalesce(regexp_full_match(id, {literal(_RECORD_ID)}), false) as is_readable"
    workspace.create("strays", f"select *, {is_readable} from records anti join ({placed}) using (source)")
    workspace.run(f"""
        insert into {TIES}
        select strays.source, document from strays
        join {top} as top on top.segment = strays.segment and top.id = split_part(strays.id, '/', 1)
        union all
        select strays.source, document from (from strays where not is_readable) as strays
        asof join {top} as top on top.segment = strays.segment and strays.source > top.source
    """)
    unreadable = literal(f"its {RECORD} must say which record it is, such as #3 or #3/lines[2]")
    orphaned = literal(f"its {RECORD} names a parent that the file lacks, or a list that the import lacks")
    workspace.run(f"""
        insert into {top} by name
        select source, segment, id, 0 as parent_head, source as head, source as document, source as rank,
               if(is_readable, {orphaned}, {unreadable}) as fault
        from strays
    """)
