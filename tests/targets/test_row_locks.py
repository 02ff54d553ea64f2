"""What a transaction remembers of its row locks."""

from contextlib import closing

import pyarrow as pa

from inlade.loading.context import Database
from inlade.mapping.workspace import Stream
from inlade.model.definitions import Connection
from inlade.model.tables import TableName
from inlade.targets.row_locks import LockMode, row_locks_of


def test_the_keys_of_a_chunk_do_not_keep_its_other_columns_in_memory(pg):
    pg.execute("create table item (id integer primary key)")
    with closing(Database(Connection(pg.url))) as database:
        database.target.begin(writing=True)
        table, before = database.catalog.table(TableName("item")), pa.total_allocated_bytes()
        # As with DuckDB's results, the columns that come through a stream are freed only together.
        chunk = pa.table(Stream(pa.table({"id": ["1"], "note": ["x" * 50_000_000]})))
        row_locks_of(database.target).need(table, chunk.select(["id"]), LockMode.UPDATE)
        del chunk
        assert pa.total_allocated_bytes() - before < 25_000_000
