"""Puts rows into a temporary table, from which one statement can use them all."""

from collections.abc import Mapping, Sequence

from inlade.targets.protocol import POSITION, RowRefusedError
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.syntax import quote
from inlade.targets.sqlite.values import BoundColumn

STAGE = "temp._inlade_stage"

_PARAMETERS_PER_STATEMENT = 2000


def stage(
    connection: Connection,
    positions: Sequence[int],
    columns: Mapping[str, BoundColumn],
    declarations: Mapping[str, str] | None = None,
) -> None:
    """Replace STAGE by a table of POSITION, its rowid, and these columns, typeless unless declared."""
    declared = [f"{quote(name)} {(declarations or {}).get(name, '')}" for name in columns]
    connection.run(f"DROP TABLE IF EXISTS {STAGE}")
    connection.run(f"CREATE TABLE {STAGE} ({', '.join([f'{POSITION} INTEGER PRIMARY KEY', *declared])})")

    uniform = {name: column.values[0] for name, column in columns.items() if column.is_uniform}
    varying = {name: column.values for name, column in columns.items() if not column.is_uniform}
    names = ", ".join([*map(quote, uniform), POSITION, *map(quote, varying)])
    insert = f"INSERT OR FAIL INTO {STAGE} ({names}) SELECT {'?, ' * len(uniform)} * FROM"
    lists = [positions, *varying.values()]
    width = len(lists)
    parameters: list[object] = [None] * (width * len(positions))
    for offset, values in enumerate(lists):
        parameters[offset::width] = values

    # Many rows to a statement cost about half as much as `executemany`.
    row = f"({','.join('?' * width)})"
    step = width * max(
        1, (min(_PARAMETERS_PER_STATEMENT, connection.most_parameters) - len(uniform)) // width
    )
    for start in range(0, len(parameters), step):
        part = parameters[start : start + step]
        rows = ",".join([row] * (len(part) // width))
        connection.run(f"{insert} (VALUES {rows})", [*uniform.values(), *part])

    for name, column in columns.items():
        if column.raw_texts:
            if not connection.is_utf8:
                raise RowRefusedError("a UTF-16 database cannot take a text that is not valid Unicode")
            chosen = ",".join(str(positions[at]) for at in column.raw_texts)
            connection.run(
                f"UPDATE {STAGE} SET {quote(name)} = CAST({quote(name)} AS TEXT) "
                f"WHERE {POSITION} IN ({chosen})"
            )
