"""Estimates how many rows a table has from a bounded number of index probes."""

import heapq

from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.schema import Layout
from inlade.targets.sqlite.syntax import quote

_COUNTED_ROWS = 20_000
_SAMPLED_ROWS = 200
_SPLITS = 64
_BYTES_AROUND_A_ROW = 4


def estimate_rows(connection: Connection, layout: Layout) -> int:
    counted: int = connection.value(
        f"SELECT count(*) FROM (SELECT 1 FROM {layout.sql_name} LIMIT {_COUNTED_ROWS})"
    )
    if counted < _COUNTED_ROWS:
        return counted
    return max(counted, _by_rowids(connection, layout) if layout.rowid else _by_size(connection, layout))


def _by_rowids(connection: Connection, layout: Layout) -> int:
    """Extend the density at the start of each range over it, halving the fullest range to find gaps."""
    rowid = layout.rowid
    between = f"SELECT {rowid} FROM {layout.sql_name} WHERE {rowid} BETWEEN ? AND ? ORDER BY 1"

    def probe(low: int, high: int) -> tuple[int, int, int]:
        sample = [row[0] for row in connection.run(f"{between} LIMIT {_SAMPLED_ROWS}", [low, high])]
        first, last = sample[0], connection.value(f"{between} DESC LIMIT 1", [low, high])
        return -(len(sample) * (last - first + 1) // (sample[-1] - first + 1)), first, last

    ranges = [probe(-(2**63), 2**63 - 1)]
    for _ in range(_SPLITS):
        _, first, last = heapq.heappop(ranges)
        middle = (first + last) // 2
        heapq.heappush(ranges, probe(first, middle))
        if middle < last:
            heapq.heappush(ranges, probe(middle + 1, last))
    return -sum(rows for rows, _, _ in ranges)


def _by_size(connection: Connection, layout: Layout) -> int:
    """As many rows as would fill the file: too many where other tables share it."""
    lengths = ", ".join(
        f"total(length(CAST({quote(column.name)} AS BLOB)))" for column in layout.table.stored_columns
    )
    totals = connection.run(f"SELECT {lengths} FROM (SELECT * FROM {layout.sql_name} LIMIT {_SAMPLED_ROWS})")
    row_bytes = sum(totals[0]) / _SAMPLED_ROWS + len(totals[0]) + _BYTES_AROUND_A_ROW
    pages = connection.value("PRAGMA main.page_count") - connection.value("PRAGMA main.freelist_count")
    return int(pages * connection.value("PRAGMA main.page_size") / row_bytes)
