"""A hook of a plan or a schedule: Python, or SQL."""

from typing import Annotated, Any, cast

from pydantic import ValidationInfo, field_validator

from inlade.model.plans import PlanHook, SqlHook
from inlade.project import values
from inlade.project.shapes import Entry, OrShort, Shape, about
from inlade.project.values import STRING, Text


class SqlHookShape(Shape):
    """SQL to run in one transaction."""

    sql: Text = about("One or more statements; for `when`, a query that gives true or false.", ...)
    connection: Text = about("The connection to run it on.", ...)

    @field_validator("connection")
    @classmethod
    def _check_connection(cls, name: str, info: ValidationInfo) -> str:
        cast(Entry, info.context).require_declared("connection", name)
        return name


# In its short form it is MODULE:FUNCTION, and stays text.
AnyHook = Annotated[SqlHookShape, OrShort(lambda value, _: values.hook(value), STRING)]


def plan_hook(given: Any, entry: Entry) -> PlanHook | None:
    return SqlHook(given.sql, given.connection) if isinstance(given, SqlHookShape) else entry.hook(given)
