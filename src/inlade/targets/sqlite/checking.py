"""Evaluates a CHECK constraint on rows that are not stored yet."""

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.tables import Check, Equality
from inlade.model.values import KEEP, PENDING
from inlade.targets.protocol import POSITION, RowRefusedError
from inlade.targets.sqlite import arrays, values
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.schema import Layout
from inlade.targets.sqlite.staging import STAGE, stage
from inlade.targets.sqlite.syntax import quote


def violations(connection: Connection, layout: Layout, check: Check, rows: pa.Table) -> list[int]:
    """Rows with a value that is not known yet pass; the write itself will judge them."""
    texts = {name: arrays.whole(rows[name], pa.string()) for name in check.columns}
    positions = pa.arange(0, rows.num_rows)
    for of in texts.values():
        unknown = pc.or_(pc.starts_with(of, KEEP), pc.starts_with(of, PENDING))
        positions = pc.if_else(pc.is_null(of), positions, arrays.nulled(positions, unknown))
    positions = positions.drop_null()

    columns = [layout.table.column(name) for name in check.columns]
    if any(column.equality is Equality.COLLATION for column in columns):
        return []
    stage(
        connection,
        positions.to_pylist(),
        {column.name: values.bind(column, texts[column.name].take(positions)) for column in columns},
        {
            column.name: f"{layout.affinities[column.name]} COLLATE {column.collation or 'BINARY'}"
            for column in columns
        },
    )
    query = f"""
        SELECT {POSITION} FROM {STAGE} AS {quote(layout.table.name.name)}
        WHERE {POSITION} BETWEEN ? AND ? AND NOT ({check.sql})
        ORDER BY 1
    """

    def failing(first: int, last: int) -> list[int]:
        try:
            return [position for (position,) in connection.run(query, [first, last])]
        except RowRefusedError:  # the expression raises for some row, as it would in a write
            middle = (first + last) // 2
            return [first] if first == last else failing(first, middle) + failing(middle + 1, last)

    return failing(0, rows.num_rows - 1)
