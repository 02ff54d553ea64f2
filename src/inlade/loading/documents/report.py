"""Lists the rejected documents whole, as the feed's own rows, for the rejects file."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.loading.documents.faults import CAUSE, HELD_BACK, Faults
from inlade.loading.documents.level_writer import LevelWriter
from inlade.loading.documents.levels import Levels
from inlade.loading.rejects.report import ColumnSpelling, column_spellings, rejected_rows
from inlade.mapping.names import matches
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import literal
from inlade.model import arrays
from inlade.model.documents import RECORD, document_id
from inlade.model.feeds import CELLS, ROW

# A view: each row of the feed, as ROW, with its `document`.
MEMBERS = "members"

_NOT_REJECTED = "not rejected, but listed with its document"
_DOCUMENT_ID = re.compile(r"^\s*#\d+")


def list_documents(top: LevelWriter, faults: Faults, rejects: Rejects) -> None:
    """Fill `rejects` with every row of each document that has a reject, by its ROW in the feed."""
    workspace, schemas = top.workspace, [level.workspace.schema for level in top]
    members = " union ".join(f"select source as {ROW}, document from {schema}.records" for schema in schemas)
    workspace.view(MEMBERS, members)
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
               coalesce(reason, if(is_held, {literal(HELD_BACK)}, {literal(_NOT_REJECTED)})) as reason,
               case when reason is not null then value when is_held then cause end as value
        from (select {ROW}, coalesce(holds.cause, firsts.cause) as cause,
                     holds.cause is not null or {ROW} in (select source from rejected) as is_held
              from {MEMBERS} left join {faults.holds} using (document) left join firsts using (document)
              where document in (select document from rejected))
        left join own using ({ROW})
        """,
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


def rejected_documents(top: LevelWriter, levels: Levels, rejects: Rejects) -> Iterator[pa.RecordBatch]:
    """Yield the listed rows. Each says which document it is of, so that sorting them changes nothing."""
    batches = rejected_rows(rejects, levels.sent)
    if levels.top.definition.group_by:
        return (_with_group_keys(batch, levels) for batch in batches)
    if levels.segments > 1:  # each file numbers its documents from 1
        return (_renumbered(batch, top, levels) for batch in batches)
    return batches


def _with_group_keys(batch: pa.RecordBatch, levels: Levels) -> pa.RecordBatch:
    grouped = levels.deliveries[levels.top.path].rows
    assert grouped is not None
    [filled] = grouped.take([batch[ROW]])
    for name in levels.top.group_by:
        batch = batch.set_column(batch.column_names.index(name), name, filled[name])
    return batch


def _renumbered(batch: pa.RecordBatch, top: LevelWriter, levels: Levels) -> pa.RecordBatch:
    first, last = (pc.min_max(batch[ROW])[end].as_py() for end in ("min", "max"))
    documents = dict(top.workspace.run(f"from {MEMBERS} where {ROW} between {first} and {last}"))
    place, records, ids = levels.sent.layout.columns.index(RECORD), batch[CELLS].to_pylist(), []
    for row, old, cells in zip(batch[ROW].to_pylist(), batch[RECORD].to_pylist(), records, strict=True):
        number = document_id(documents[row] + 1)
        ids.append(_DOCUMENT_ID.sub(number, old or ""))
        if cells and place < len(cells):
            cells[place] = _DOCUMENT_ID.sub(number, cells[place])
    batch = batch.set_column(batch.column_names.index(RECORD), RECORD, arrays.strings(ids))
    return batch.set_column(batch.column_names.index(CELLS), CELLS, arrays.string_lists(records))
