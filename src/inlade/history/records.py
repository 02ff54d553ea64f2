"""An import's record, within a transaction of the caller's."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from inlade.history.rows import SAME_NAME, to_row
from inlade.history.schema import imports
from inlade.model.results import ImportResult

# What a listing reads of an import, in the order of `ImportResult`'s fields.
SUMMARY = tuple(imports.c[name] for name in ("name", "table_name", "status", *SAME_NAME))


def save(
    connection: sa.Connection, run: int, position: int, result: ImportResult, details: Mapping[str, Any]
) -> None:
    connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))
    connection.execute(imports.insert(), to_row(run, position, result, details))
