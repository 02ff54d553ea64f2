"""Lists the rejected documents whole, as the feed's own rows, for the rejects file and the result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.rejects.file import cell_texts
from inlade.loading.documents.faults import CAUSE, Faults
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.documents.levels import StagedLevels
from inlade.loading.rejects.report import (
    ColumnSpelling,
    as_first_sent,
    column_spellings,
    commonest_reasons,
    rejected_rows,
)
from inlade.loading.repeated_documents import with_numbers
from inlade.mapping.names import matches
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.model import arrays
from inlade.model.documents import HELD_BACK, NOT_REJECTED, document_id
from inlade.model.feeds import ROW
from inlade.model.results import RejectedDocuments

# A view: each row of the feed, as ROW, with its `document`.
MEMBERS = "members"
REJECTED_DOCUMENTS = "rejected_documents"  # the table that `list_documents` fills


def view_members(top: LevelWriter) -> None:
    rows = (f"select source as {ROW}, document from {level.workspace.schema}.records" for level in top)
    top.workspace.view(MEMBERS, " union ".join(rows))


def list_documents(top: LevelWriter, faults: Faults) -> Rejects:
    """Return every row of each document that has a reject, by its ROW in the feed."""
    workspace = top.workspace
    rejects = Rejects(workspace, REJECTED_DOCUMENTS)
    view_members(top)
    rejected = " union all ".join(
        f"""
        select source, document from {level.workspace.schema}.records
        where record in (select {ROW} from {level.workspace.schema}.{level.rows.rejects.name})
        """
        for level in top
    )
    workspace.create(
        rejects.name,
        f"""
        with rejected as ({rejected}),
             own as (select distinct on (source) source as {ROW}, label, reason, value from {faults.name}),
             firsts as (select document, arg_min({CAUSE}, source) as cause
                        from {faults.name} group by document)
        select {ROW}, label,
               coalesce(reason, if(is_held, {literal(HELD_BACK)}, {literal(NOT_REJECTED)})) as reason,
               case when reason is not null then value when is_held then cause end as value
        from (select {ROW}, coalesce(holds.cause, firsts.cause) as cause,
                     holds.cause is not null or {ROW} in (select source from rejected) as is_held
              from {MEMBERS} left join {faults.holds} using (document) left join firsts using (document)
              where document in (select document from rejected))
        left join own using ({ROW})
        """,
    )
    return rejects


def summarize_rejects(workspace: Workspace, levels: StagedLevels, rejects: Rejects) -> RejectedDocuments:
    """Count what the rejects file holds. `rejects` is what `list_documents` has returned."""
    listed = f"{MEMBERS} semi join {rejects.name} using ({ROW})"
    layout = levels.sent.layout
    headers = dict(zip(layout.columns, layout.headers, strict=True))
    reasons = commonest_reasons(rejects, levels.sent)
    return RejectedDocuments(
        count=workspace.value(f"select count(distinct document) from {listed}"),
        rows=rejects.count(),
        reasons=tuple(sorted(reasons, key=lambda reason: not reason.is_fault)),
        group_by=tuple(headers.get(name, name) for name in levels.top.group_by),
    )


def spellings_in_feed(top: LevelWriter) -> list[ColumnSpelling]:
    """Return how the levels' columns write dates and numbers, under the feed's names for them."""
    by_column: dict[str, ColumnSpelling] = {}
    for level in top:
        for spelling in column_spellings(level.rows.spellings, level.headers.definition.read):
            headers, unpivot = level.headers, level.headers.definition.unpivot
            names = [spelling.column]
            if unpivot and spelling.column == unpivot.value:
                names += [
                    name for header, _ in unpivot.columns for name in matches(header, headers.layout.columns)
                ]
            for column in (headers.in_feed.get(name, headers.prefix + name) for name in names):
                by_column.setdefault(column, replace(spelling, column=column))
    return list(by_column.values())


def rejected_documents(
    top: LevelWriter, levels: StagedLevels, rejects: Rejects, keeps_origins: bool
) -> Iterator[pa.RecordBatch]:
    """Yield the listed rows. Each says which document it is of, so that sorting them changes nothing."""
    batches = (as_first_sent if keeps_origins else rejected_rows)(rejects, levels.sent)
    for level in (level for level in top if level.headers.filled):
        batches = map(partial(_with_group_values, level=level), batches)
    if levels.segments > 1 and not levels.top.definition.group_by:  # each file numbers its documents from 1
        return (_renumbered(batch, top, levels) for batch in batches)
    return batches


def _with_group_values(batch: pa.RecordBatch, level: LevelWriter) -> pa.RecordBatch:
    """Repeat a group's values on all its rows, so that the first can be deleted like any other."""
    first, last = (pc.min_max(batch[ROW])[end].as_py() for end in ("min", "max"))
    placed = level.workspace.arrow(
        f"select source, {ROW} from records where source between {first} and {last} order by source"
    )
    placed = placed.filter(pc.is_in(placed["source"], batch[ROW]))
    [filled] = level.rows.prepared.sent.take([arrays.whole(placed[ROW])])
    places = pc.index_in(batch[ROW], arrays.whole(placed["source"]))
    for name in level.headers.filled:
        header = level.headers.in_feed[name]
        own, of_group = batch[header], filled[name].take(places)
        if own.type != of_group.type:
            own, of_group = cell_texts(own), cell_texts(of_group)
        cells = pc.if_else(places.is_valid(), of_group, own)
        batch = batch.set_column(batch.column_names.index(header), header, cells)
    return batch


def _renumbered(batch: pa.RecordBatch, top: LevelWriter, levels: StagedLevels) -> pa.RecordBatch:
    first, last = (pc.min_max(batch[ROW])[end].as_py() for end in ("min", "max"))
    documents = dict(top.workspace.run(f"from {MEMBERS} where {ROW} between {first} and {last}"))
    ids = arrays.strings(document_id(documents[row] + 1) for row in batch[ROW].to_pylist())
    return with_numbers(batch, levels.sent.layout, ids)
