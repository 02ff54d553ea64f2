"""Finds the documents of a staged version that other versions hold too. It compares them whole."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import GuardError
from inlade.formats.list_tree import ListTree
from inlade.lake.staged import StagedVersion
from inlade.loading.repeated_rows import cell_texts, digest_sql, flags_of, unrepeated
from inlade.loading.transforms.expansion import are_empty
from inlade.mapping.group_keys import group_keys
from inlade.mapping.headers import find_header
from inlade.mapping.workspace import Workspace
from inlade.model import arrays
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.documents import RECORD
from inlade.model.feeds import CELLS, FILE, LINE, ROW, Layout

DOCUMENT_ID = r"^\s*#\d+"


def without_numbers(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """Take the document's number out of each RECORD, as it changes when the documents above it do."""
    return with_numbers(batch, layout, pa.repeat(arrays.string("#"), len(batch)))


def with_numbers(batch: pa.RecordBatch, layout: Layout, ids: pa.Array) -> pa.RecordBatch:
    """Start each row's RECORD with another document's id. One that names no document stays as it is."""
    if RECORD not in layout.columns:
        return batch

    def renumbered(records: pa.Array, ids: pa.Array) -> pa.Array:
        rest = pc.replace_substring_regex(records, DOCUMENT_ID, "")
        return pc.if_else(pc.match_substring_regex(records, DOCUMENT_ID), arrays.concat(ids, rest), records)

    records = renumbered(batch[RECORD].cast(pa.string()), ids)
    batch = batch.set_column(batch.column_names.index(RECORD), RECORD, records)
    if batch[CELLS].null_count == len(batch):
        return batch
    place, rows = layout.columns.index(RECORD), batch[CELLS].to_pylist()
    written = arrays.strings("".join((cells or [])[place : place + 1]) for cells in rows)
    for cells, record in zip(rows, renumbered(written, ids).to_pylist(), strict=True):
        if cells and place < len(cells):
            cells[place] = record
    return batch.set_column(batch.column_names.index(CELLS), CELLS, arrays.string_lists(rows))


def unrepeated_documents(
    definition: ImportDefinition, workspace: Workspace, rows: StagedVersion, others: Sequence[StagedVersion]
) -> pa.Array:
    """Flag all rows of the documents that no other version has, as `unrepeated` flags single rows."""
    if not (definition.group_by or RECORD in rows.layout.columns):
        return unrepeated(workspace, rows, others)
    others = [other for other in others if other.rows]
    columns = [name for name in rows.layout.columns if all(name in other.layout.columns for other in others)]
    names = [f"cell_{number}" for number in range(len(columns) + 1)]
    workspace.run(f"""
        create or replace table document_rows
        (version int, {ROW} bigint, file varchar, line bigint, key varchar, digest uhugeint)
    """)
    for number, version in enumerate([rows, *others]):
        for batch in workspace.gathered(_texts(definition, version, columns, names)):
            cells = f"{number}, {ROW}, file, line, key, {digest_sql(names)}"
            workspace.using(batch, f"insert into document_rows select {cells} from batch")
    # Each row gets the digest of its document so far.
    workspace.create(
        "document_rows",
        f"""
        with keyed as (
            select * replace (last_value(key ignore nulls) over above as key)
            from document_rows window above as (partition by version, file order by {ROW})
        ), placed as (
            select *, min({ROW}) over document as head, arg_min(line, {ROW}) over document as first_line,
                   max({ROW}) over document = {ROW} as is_last,
                   row_number() over (document order by {ROW}) as position
            from keyed window document as (partition by version, file, key)
        )
        select version, {ROW}, file, head, first_line, is_last,
               bit_xor(md5_number(concat_ws(':', position, digest)))
                   over (partition by version, head order by {ROW}) as digest
        from placed
        """,
    )
    workspace.create(
        "new_documents",
        """
        with documents as (from document_rows where is_last),
             newest as (select *, row_number() over (partition by file, digest order by head) as copy
                        from documents where version = 0),
             held as (select file, digest, count(*) as copies from documents where version > 0
                      group by file, digest, version)
        select head from newest
        left join (select file, digest, max(copies) as most from held group by all) using (file, digest)
        where copy > coalesce(most, 0)
        """,
    )
    if definition.mode is Mode.APPEND:
        _refuse_grown(workspace)
    is_new = f"select head in (from new_documents) from document_rows where version = 0 order by {ROW}"
    flags = flags_of(workspace, is_new)
    workspace.drop("document_rows", "new_documents")
    return flags


def _refuse_grown(workspace: Workspace) -> None:
    """Appended whole, such a document would be there twice, and its new rows alone would make another."""
    grown = workspace.run("""
        select file, first_line
        from (from document_rows where version = 0 and not is_last and head in (from new_documents))
        semi join (from document_rows where version > 0 and is_last) using (file, first_line, digest)
        order by head limit 1
    """)
    for file, line in grown:
        raise GuardError(
            f"The document at line {line} of {file} has gained rows since it was read, and an append cannot "
            "add them to it. Nothing was written. Give the import a key, or move those rows out of the file."
        )


def _texts(
    definition: ImportDefinition, version: StagedVersion, columns: Sequence[str], names: Sequence[str]
) -> Iterator[pa.Table]:
    """Yield each row's cells as `names`, and a `key` that is null where it continues the document above."""
    layout, read = version.layout, definition.read
    lists = {level.path for level in ListTree(read.children)}
    for batch in version.batches():
        if definition.group_by:
            cells = [batch[find_header(name, layout)] for name in definition.group_by]
            keys = group_keys(cells, layout, definition)
        elif RECORD in layout.columns:
            is_child = pc.match_substring(cell_texts(batch[RECORD]), "/").fill_null(False)
            keys = arrays.null_where(is_child, batch[ROW].cast(pa.string()))
        else:
            keys = batch[ROW].cast(pa.string())
        batch = without_numbers(batch, layout)
        # A list's own cell may count its items, which their rows do anyway.
        values = [
            cell_texts(are_empty(batch[name], layout, read) if name in lists else batch[name])
            for name in (*columns, CELLS)
        ]
        origin = [batch[ROW], cell_texts(batch[FILE]), batch[LINE], keys]
        yield pa.table([*origin, *values], [ROW, "file", "line", "key", *names])
