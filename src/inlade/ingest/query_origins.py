"""Lets a query over feeds read each row's `_file` and `_line`, and hands those that it keeps to rejects."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.mapping.expressions import nodes_of
from inlade.mapping.workspace import Workspace, literal
from inlade.model import arrays
from inlade.model.feeds import FILE, LINE, Feed

_ORIGINS = {"_file": FILE, "_line": LINE}
_MOST_FILES = 3


class QueryOrigins:
    """Only a query that names these columns is given them, so `select distinct *` does not see them."""

    def __init__(self, query: str, feeds: Mapping[str, StagedVersion], workspace: Workspace) -> None:
        [(tree,)] = workspace.run(f"select json_serialize_sql({literal(query)})")
        nodes = list(nodes_of(json.loads(tree)))
        used = [
            [name.lower() for name in node["column_names"]]
            for node in nodes
            if node.get("class") == "COLUMN_REF"
        ]
        own = {name.lower() for rows in feeds.values() for name in rows.layout.columns}
        named = {names[-1] for names in used} - own
        self.columns = {name: column for name, column in _ORIGINS.items() if name in named}
        tables = [node for node in nodes if node.get("type") == "BASE_TABLE"]
        owners = {names[-2] for names in used if names[-1] == "_line" and len(names) > 1}
        by_name = {name.lower(): rows for name, rows in feeds.items()}
        meant = {
            node["table_name"].lower()
            for node in tables
            if (node["alias"] or node["table_name"]).lower() in owners
        }
        is_clear = meant and meant <= by_name.keys() and ["_line"] not in used
        meant = meant if is_clear else {node["table_name"].lower() for node in tables}
        self._feeds = [rows for name, rows in by_name.items() if name in meant] or list(feeds.values())

    def of_result(self, feed: Feed) -> Feed:
        """Move the result's `_file` and `_line` from its cells to its rows' origins."""
        layout = feed.layout
        sent = dict(zip(layout.columns, layout.headers, strict=True))
        origins = {name: header.lower() for name, header in sent.items() if header.lower() in self.columns}
        kept = {header: name for name, header in reversed(origins.items())}
        if "_line" not in kept or len(origins) == len(sent):
            return feed

        def batches() -> Iterator[pa.RecordBatch]:
            any_file = arrays.string(None if "_file" in kept else self._files())
            for batch in feed.batches:
                lines = batch[kept["_line"]]
                if not pa.types.is_integer(lines.type):
                    lines = pa.nulls(len(batch), pa.int64())
                files = batch[kept["_file"]].cast(pa.string()) if "_file" in kept else any_file
                # An outer join leaves some rows with no origin but the query.
                files = pc.coalesce(pc.if_else(lines.is_valid(), files, None), batch[FILE].cast(pa.string()))
                lines = pc.coalesce(lines.cast(pa.int64()), batch[LINE])
                for name, column in ((FILE, files.dictionary_encode()), (LINE, lines)):
                    batch = batch.set_column(batch.schema.get_field_index(name), name, column)
                yield batch.drop_columns(list(origins))

        cells = {name: header for name, header in sent.items() if name not in origins}
        layout = replace(layout, columns=tuple(cells), headers=tuple(cells.values()))
        return replace(feed, layout=layout, batches=batches())

    def _files(self) -> str:
        """Name the files that a line may be in, for a result that does not keep `_file`."""
        batches = (batch[FILE] for rows in self._feeds for batch in rows.batches([FILE]))
        files = list(dict.fromkeys(file for batch in batches for file in pc.unique(batch).to_pylist()))
        return " or ".join(files[:_MOST_FILES] + ["another file"] * (len(files) > _MOST_FILES))
