"""Names a feed in the lake, without asking its source."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from inlade.model.feeds import ReadOptions
from inlade.model.sources import FeedDefinition, FileFeed, PythonFeed, SqlFeed
from inlade.model.urls import is_url

_NO_WORKBOOKS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".parquet", ".csv.gz")


def parsing_options(read: ReadOptions) -> ReadOptions:
    """Keep only the options that affect how a file is cut into cells. The others affect casts."""
    return replace(
        read,
        nulls=(),
        decimal=None,
        thousands=None,
        date_format=None,
        timezone=None,
        percent=None,
        currency=None,
    )


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]


def name_in_database(feed: SqlFeed) -> str:
    """Other columns make another feed, so that no version has a column that is now left out."""
    columns = [sorted(map(str.casefold, names)) for names in (feed.select, feed.exclude)]
    name = str(feed.table or f"query#{digest_of(feed.query)}")
    return f"{name}#{digest_of(columns)}" if any(columns) else name


def feed_name(feed: FeedDefinition, read: ReadOptions, folder: Path, suffix_of: Callable[[str], str]) -> str:
    """`folder` is the project's. `suffix_of` tells a connection under an alias from the same one without."""
    source = feed.source
    if isinstance(feed, FileFeed):
        paths = ", ".join(_relative_to(str(source.folder or folder), path) for path in feed.paths)
        settings = {name: value for name, value in asdict(parsing_options(read)).items() if value}
        del settings["interface"]
        settings |= {"footer_rows": 0} if read.footer_rows == 0 else {}
        if all(path.lower().endswith(_NO_WORKBOOKS) for path in feed.paths):
            settings.pop("percent_signs", None)  # it changes no cell, so the staged versions still serve
        settings |= {"newest": True} if feed.pick == "newest" else {}
        settings |= {"incremental": True} if feed.is_incremental else {}
        return (
            (f"{source.name}:" if source.name else "")
            + paths
            + (f"#{digest_of(settings)}" if settings else "")
        )
    if isinstance(feed, SqlFeed):
        assert source.connection is not None
        owner = f"{source.name or f'connection {source.connection}'}{suffix_of(source.connection)}"
        return f"{owner}:{name_in_database(feed)}"
    if isinstance(feed, PythonFeed):
        return source.name or f"python {source.function}"
    inputs = [(name, feed_name(part, options, folder, suffix_of)) for name, part, options in feed.feeds]
    return f"query#{digest_of(feed.query, inputs)}"


def _relative_to(folder: str, path: str) -> str:
    return path.removeprefix(f"{folder}/") if is_url(path) else os.path.relpath(path, folder)
