"""What a feed is called in the lake. The name is known without asking the source."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from inlade.model.feeds import ReadOptions
from inlade.model.sources import FeedDefinition, FileFeed, PythonFeed, SqlFeed
from inlade.model.urls import is_url


def cutting(read: ReadOptions) -> ReadOptions:
    """The options that bear on how a file is cut into cells. The rest bear on casts."""
    return replace(read, nulls=(), decimal=None, thousands=None, date_format=None, timezone=None)


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:12]


def _from(folder: str, path: str) -> str:
    return path.removeprefix(f"{folder}/") if is_url(path) else os.path.relpath(path, folder)


def name_in_database(feed: SqlFeed) -> str:
    """Other columns make another feed, so that no version of it has a column that is left out."""
    columns = [sorted(map(str.casefold, names)) for names in (feed.select, feed.exclude)]
    name = str(feed.table or f"query#{digest_of(feed.query)}")
    return f"{name}#{digest_of(columns)}" if any(columns) else name


def feed_name(feed: FeedDefinition, read: ReadOptions, folder: Path, suffix_of: Callable[[str], str]) -> str:
    """`folder` is the project's. `suffix_of` tells a connection under an alias from the same one without."""
    source = feed.source
    if isinstance(feed, FileFeed):
        paths = ", ".join(_from(str(source.folder or folder), path) for path in feed.paths)
        manner = {name: value for name, value in asdict(cutting(read)).items() if value}
        del manner["interface"]
        manner |= {"newest": True} if feed.pick == "newest" else {}
        manner |= {"incremental": True} if feed.is_incremental else {}
        return (
            (f"{source.name}:" if source.name else "") + paths + (f"#{digest_of(manner)}" if manner else "")
        )
    if isinstance(feed, SqlFeed):
        assert source.connection is not None
        owner = f"{source.name or f'connection {source.connection}'}{suffix_of(source.connection)}"
        return f"{owner}:{name_in_database(feed)}"
    if isinstance(feed, PythonFeed):
        return source.name or f"python {source.function}"
    inputs = [(name, feed_name(each, own, folder, suffix_of)) for name, each, own in feed.feeds]
    return f"query#{digest_of(feed.query, inputs)}"
