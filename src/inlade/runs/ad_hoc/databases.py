"""Builds the feeds of a load without a project whose source is a database."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from inlade.errors import OptionError, UsageError
from inlade.ingest.extracts import Extract
from inlade.ingest.feed_names import name_in_database
from inlade.ingest.tasks import Extractor
from inlade.lake.versions import Lake
from inlade.loading.incremental.lake_feeds import LakeFeed
from inlade.mapping.names import listed
from inlade.messages import advice
from inlade.model.definitions import Connection
from inlade.model.options import LoadOptions, parse_names, parse_seconds
from inlade.model.sources import Source, SqlFeed
from inlade.model.tables import TableName, parse_table_name
from inlade.sources.sql import SqlSource


def database_feeds(
    url: str, options: LoadOptions, home: Path, lake: Lake
) -> list[tuple[TableName, LakeFeed]]:
    """Return each feed with the table that it fills. All are extracted when the first is needed."""
    patterns, query = options.get("from_table", ()), options.get("query")
    if patterns and query:
        raise UsageError(advice("Give either {from_table} or {query}."))
    lock_timeout = parse_seconds(options.get("lock_timeout", Connection.lock_timeout), "lock_timeout")
    source, connection = Source(), Connection(url, lock_timeout=lock_timeout)
    extractor = Extractor(lake, home, Path.cwd(), options.get("progress"))

    def describe(database: SqlSource) -> list[Extract]:
        wanted = [patterns] if isinstance(patterns, str) else patterns
        matching = dict.fromkeys(table for pattern in wanted for table in database.matching(pattern))
        tables: list[TableName | None] = [*matching] or [None]  # None stands for the query
        select = _columns_by_table("select", options, tables)
        exclude = _columns_by_table("exclude", options, tables)
        feeds = [
            SqlFeed(source, table, query or None, None, select[table], exclude[table]) for table in tables
        ]
        return [
            Extract(f"{database.address}:{name_in_database(feed)}", feed, connection=connection)
            for feed in feeds
        ]

    extracts = extractor.with_database(source, connection, describe)

    def feed_of(extract: Extract) -> LakeFeed:
        return LakeFeed(
            lake, extract.name, lambda _: extractor.refresh(extract, extracts), is_fetched_early=True
        )

    targets = list(_targets(extracts, options))
    may_share = "table" in options and not options.get("prune") and options.get("mode") != "replace"
    if not may_share and (table := next((target for target in targets if targets.count(target) > 1), None)):
        raise UsageError(
            f"Several source tables would go into {table}. "
            + advice("Give each its own, with {table:FROM=NAME}.")
        )
    return list(zip(targets, map(feed_of, extracts), strict=True))


def _columns_by_table(
    option: Literal["select", "exclude"], options: LoadOptions, tables: Sequence[TableName | None]
) -> dict[TableName | None, tuple[str, ...]]:
    """A name is TABLE.COLUMN or, where only one table is read, just the column."""
    columns: dict[TableName | None, tuple[str, ...]] = dict.fromkeys(tables, ())
    by_name = {str(table).casefold(): table for table in tables if table}
    for name in parse_names(options.get(option, ()), option):
        owner, _, column = name.rpartition(".")
        if table := by_name.get(owner.casefold()):
            columns[table] += (column,)
        elif len(tables) == 1:
            columns[tables[0]] += (name,)
        else:
            raise OptionError(
                option,
                f"takes TABLE.COLUMN where several tables are read, and {name!r} names none of "
                f"{listed(tables)}.",
            )
    return columns


def _targets(extracts: Sequence[Extract], options: LoadOptions) -> Iterator[TableName]:
    option = options.get("table")
    tables = [
        extract.feed.table for extract in extracts if isinstance(extract.feed, SqlFeed) and extract.feed.table
    ]
    if isinstance(option, str):
        yield from [parse_table_name(option)] * len(extracts)
        return
    if not tables:
        raise UsageError(advice("Name the table for the query's rows, with {table}."))
    renamed = {name.casefold(): target for name, target in (option or {}).items()}
    if unknown := renamed.keys() - {str(table).casefold() for table in tables}:
        raise OptionError("table", f"names {listed(sorted(unknown))}, but the source's are {listed(tables)}.")
    for table in tables:
        target = renamed.get(str(table).casefold())
        yield parse_table_name(target) if target else TableName(table.name)
