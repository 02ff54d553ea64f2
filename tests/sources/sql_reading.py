"""Short ways to read a SQL source in tests."""

from contextlib import closing

import pyarrow as pa

from inlade.model.tables import TableName
from inlade.sources.sql import Selection, Since, open_source
from inlade.sources.sql.alchemy import AlchemySource
from inlade.sources.sql.source import Timeouts


def opened(db, generic=False, connect_timeout=10, query_timeout=60, lock_timeout=60):
    """The database as a source; if `generic`, through SQLAlchemy, as any other database would be."""
    if generic:
        url = db.url.replace("postgresql://", "postgresql+psycopg://")
        return closing(AlchemySource(url, Timeouts(connect_timeout, query_timeout, lock_timeout)))
    return open_source(
        db.url, connect_timeout=connect_timeout, query_timeout=query_timeout, lock_timeout=lock_timeout
    )


def selection(subject, columns=(), since=None):
    """`subject` is a TableName, a table's name, or a query, which has a space."""
    since = since and Since(*since)
    if isinstance(subject, str) and " " in subject:
        return Selection(query=subject, columns=columns, since=since)
    table = TableName(subject) if isinstance(subject, str) else subject
    return Selection(table, columns=columns, since=since)


def read(source, subject, origins=False, **options):
    with source.open(selection(subject, **options)) as feed:
        table = pa.Table.from_batches(feed.batches)
        assert feed.counted() == table.num_rows
    table.validate(full=True)
    return table if origins else table.select(feed.layout.columns)


def rows(source, subject, **options):
    table = read(source, subject, **options)
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def ids(source, subject, **options):
    return sorted(read(source, subject, **options)["id"].to_pylist())
