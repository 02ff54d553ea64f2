"""Runs a query over staged feeds in DuckDB, and stages its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import duckdb
import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats.arrow import typed_feed
from inlade.ingest.query_origins import QueryOrigins
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, OnRows
from inlade.loading.export import require_readable
from inlade.mapping.mapper import clean_cells
from inlade.mapping.workspace import Workspace, identifier
from inlade.model.feeds import ReadOptions

_NAME = "<query>"


def stage_query(
    lake: Lake,
    name: str,
    query: str,
    inputs: Sequence[tuple[str, StagedVersion, ReadOptions]],
    workspace: Workspace,
    on_rows: OnRows,
) -> None:
    workspace.keep_cells_whole()
    origins = QueryOrigins(query, {table: rows for table, rows, _ in inputs}, workspace)
    for table, rows, read in inputs:
        require_readable(rows)
        workspace.load(identifier(table), _cells(rows, read, origins.columns))
    try:
        statements = duckdb.extract_statements(query)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise UsageError("A query over feeds must be one SELECT statement.")
        workspace.disable_file_access()
        with workspace.reading(statements[0].query) as reader:
            feed = origins.of_result(typed_feed(reader.schema, _batches(reader), _NAME))
            has_rejects = any(rows.layout.is_rejects_file for _, rows, _ in inputs)
            layout = replace(feed.layout, is_rejects_file=has_rejects)
            skipped = [row for _, rows, _ in inputs for row in rows.skipped]
            lake.stage(name, replace(feed, layout=layout, skipped=lambda: skipped), on_rows)
    except duckdb.Error as error:
        raise _failure(error) from error


def _batches(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except (OSError, pa.ArrowException) as error:  # how DuckDB's errors come through Arrow
        raise _failure(error) from error


def _cells(rows: StagedVersion, read: ReadOptions, origins: Mapping[str, str]) -> Iterator[pa.Table]:
    """Yield the cells as expressions see them: trimmed, and NULL where they are empty."""
    layout = rows.layout
    for batch in rows.batches([*layout.columns, *origins.values()]):
        cells = {name: clean_cells(batch[name], layout, read)[0] for name in layout.columns}
        yield pa.table(cells | {name: batch[column] for name, column in origins.items()})


def _failure(error: Exception) -> FeedError:
    return FeedError(f"The query over feeds failed: {error}")
