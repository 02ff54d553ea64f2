"""Joining rows with a snapshot. DuckDB cannot spill a join of wide rows, so those are joined in slices."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.workspace import Workspace


def with_stored(given: str, stored: str, equal: str) -> str:
    """A query for the rows of `given`, each with its stored row's columns and `found`."""
    return f"""
        select * exclude (is_stored), is_stored is not null as found
        from {given} left join (select *, true as is_stored from {stored}) on {equal}
    """


def in_slices(workspace: Workspace, given: str, position: str, stored: str, equal: str) -> Iterator[str]:
    """Queries that together give `with_stored`. `position` numbers the given rows, roughly in their order."""
    size = workspace.most_rows_at_once()
    if size is None or workspace.count(stored) <= size:
        yield with_stored(given, stored, equal)
        return
    workspace.create(
        "pairs",
        f"select {position} as sought, {stored}.rowid as stored_at from {given} join {stored} on {equal}",
    )
    matched = f"select sought, {stored}.* from {stored} join pairs on {stored}.rowid = stored_at"
    last = workspace.value(f"select max({position}) from {given}") or 0
    with workspace.own_folder() as folder:
        for rows in workspace.gathered(workspace.batches(matched)):
            _deal(rows, size, folder)
        for number in range(last // size + 1):
            workspace.create("matched", f"{matched} limit 0")
            for rows in workspace.gathered(_dealt(folder / str(number))):
                workspace.append("matched", rows)
            own = f"(from {given} where {position} between {number * size} and {(number + 1) * size - 1})"
            yield with_stored(own, "matched", f"sought = {position}")
    workspace.drop("pairs", "matched")


def _deal(rows: pa.Table, size: int, folder: Path) -> None:
    """Add each row to the file of its slice. A sort of all rows would need more memory the more they are."""
    rows = rows.sort_by("sought")
    slices = pc.run_end_encode(pc.divide(rows["sought"], size).combine_chunks())
    bounds = pairwise([0, *slices.run_ends.to_pylist()])
    for number, (start, end) in zip(slices.values.to_pylist(), bounds, strict=True):
        with (folder / str(number)).open("ab") as file, pa.ipc.new_stream(file, rows.schema) as stream:
            stream.write_table(rows[start:end])


def _dealt(path: Path) -> Iterator[pa.RecordBatch]:
    if path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield from pa.ipc.open_stream(file)
        path.unlink()
