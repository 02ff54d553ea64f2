"""Decides which files make one feed, and which table each feed is for."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath

from inlade.mapping.names import Catalog, loose, singular_and_plural
from inlade.model.tables import Table, TableName
from inlade.sources.paths import table_name_of

# A date, a time or a part's number, after the name or before it.
_STAMP = r"[0-9](?:[0-9T_ -]*[0-9]Z?)?"
_STAMPED = (
    re.compile(rf"(?P<name>.*?[^0-9_ -])[_ -]*(?P<stamp>{_STAMP})"),
    re.compile(rf"(?P<stamp>{_STAMP})[_ -]+(?P<name>.+)"),
)


@dataclass(frozen=True)
class FeedFiles:
    name: str
    table: Table | None
    files: tuple[str, ...]
    patterns: tuple[str, ...]  # of names that take in later files too; empty unless the files are dated


def group_files(files: Sequence[str], catalog: Catalog) -> list[FeedFiles]:
    groups: dict[TableName | str, list[tuple[str, str, Table | None, str | None]]] = {}
    for file in files:
        name, table, pattern = _identify(PurePath(file).name, catalog)
        groups.setdefault(table.name if table else loose(name), []).append((file, name, table, pattern))
    feeds = []
    for members in groups.values():
        paths = tuple(file for file, *_ in members)
        patterns = tuple(
            dict.fromkeys(pattern or glob.escape(PurePath(file).name) for file, _, _, pattern in members)
        )
        matched = [file for file in files if any(fnmatchcase(PurePath(file).name, p) for p in patterns)]
        is_dated = any(pattern for *_, pattern in members) and tuple(matched) == paths
        _, name, table, _ = members[0]
        feeds.append(FeedFiles(name, table, paths, patterns if is_dated else ()))
    return feeds


def _identify(file_name: str, catalog: Catalog) -> tuple[str, Table | None, str | None]:
    """The feed's name, its table, and a pattern if the file is one of a series."""
    name = table_name_of(file_name)
    if table := _table_for(name, catalog):
        return name, table, None
    for match in filter(None, (form.fullmatch(name) for form in _STAMPED)):
        start, end = match.span("stamp")
        # Without a separator, a short number is a part of the name: address2.
        if start == match.end("name") and end - start < 4:
            continue
        pattern = f"{glob.escape(file_name[:start])}[0-9]*{glob.escape(file_name[end:])}"
        return match["name"], _table_for(match["name"], catalog), pattern
    return name, None, None


def _table_for(name: str, catalog: Catalog) -> Table | None:
    tables = (catalog.get(TableName(spelling)) for spelling in singular_and_plural(name) if spelling)
    return next(filter(None, tables), None)
