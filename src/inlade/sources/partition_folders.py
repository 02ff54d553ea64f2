"""Reads the names of folders such as `site=BER` as columns of the Parquet files in them."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from inlade.formats.batches import column_names, printable
from inlade.model import arrays
from inlade.model.feeds import Feed
from inlade.model.urls import WEB, is_url, split_url

_PARTITION = re.compile(r"([^=._][^=]*)=(.*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_PROJECT_FILE = "inlade.yaml"


def is_partition(folder_name: str) -> bool:
    return bool(_PARTITION.fullmatch(folder_name))


def split_partitions(path: str) -> tuple[str, dict[str, str | None]]:
    """Return the name of the data set's folder, and the values of the partitions between it and the file.

    A project's own folder is no partition, whatever its name.
    """
    is_web = is_url(path) and split_url(path).scheme in WEB
    if is_web:
        path = unquote(path.partition("?")[0])
    folders = (path if is_url(path) else os.path.normpath(path)).split("/")[:-1]
    values: dict[str, str | None] = {}
    while folders and (match := _PARTITION.fullmatch(printable(folders[-1]))):
        if not is_url(path) and Path("/".join(folders), _PROJECT_FILE).exists():
            break
        values.setdefault(unquote(match[1]), None if match[2] == _NULL else unquote(match[2]))
        folders.pop()
    return (folders[-1] if folders else ""), dict(reversed(values.items()))


def with_partition_columns(feed: Feed, path: str) -> Feed:
    """Add a column for each partition, unless the file has its own of that name."""
    layout = feed.layout
    own = {header.strip().casefold() for header in layout.headers}
    values = {name: value for name, value in split_partitions(path)[1].items() if name.casefold() not in own}
    if not values:
        return feed
    headers = (*layout.headers, *values)
    added = column_names([*layout.columns, *values])[len(layout.columns) :]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in feed.batches:
            for place, (name, value) in enumerate(
                zip(added, values.values(), strict=True), len(layout.columns)
            ):
                batch = batch.add_column(place, name, pa.repeat(arrays.string(value), len(batch)))
            yield batch

    return replace(
        feed, layout=replace(layout, columns=(*layout.columns, *added), headers=headers), batches=batches()
    )
