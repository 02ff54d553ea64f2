"""Casts single values that come from a definition, a schema or the clock, not from the feed."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.casts import Spelling, cast, clock_type
from inlade.messages import Interface
from inlade.model.tables import Column, ColumnType, Epoch, Kind, TimeStyle

_TIMESTAMP = ColumnType(Kind.TIMESTAMP, "timestamp")


def cast_constant(column: Column, text: str | None, timezone: str | None = None) -> str | None:
    """Cast a constant to the column's type. The feed's decimal marks and date format do not apply."""
    spelling = Spelling(timezone=timezone, interface=Interface.PROJECT)  # only a project has constants
    values, reasons = cast(pa.array([text], pa.string()), column.type, spelling)
    if reasons is not None and reasons[0].is_valid:
        raise UsageError(f"The value {text!r} does not fit {column.name}: {reasons[0].as_py()}.")
    fitting: str | None = values[0].as_py()
    return fitting


def default_of(column: Column) -> str | None:
    """Return the column's constant default in the text form that a feed's cell would be mapped to."""
    if (column.type.element or column.type).structure:  # only the database can spell such a value
        return column.constant_default
    try:
        return cast_constant(column, column.constant_default)
    except UsageError:
        return column.constant_default


def now_text(column: Column, timezone: str | None, now: datetime | None = None) -> str:
    """Return the current time as the column stores it: in `timezone`, or UTC, if the column has no zone."""
    now, type = now or datetime.now(UTC), column.type
    style = type.style if isinstance(type.style, TimeStyle) else None
    if type.kind is Kind.INTEGER:
        return str(int(now.timestamp() * (1000 if style and style.epoch is Epoch.MILLISECONDS else 1)))
    if type.kind is Kind.DATE:
        return str(cast_constant(column, _time_as(_TIMESTAMP, now, timezone)[:10]))
    if type.kind not in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        type = replace(_TIMESTAMP, scale=type.scale, style=style)
    return _time_as(type, now, timezone)


def _time_as(type: ColumnType, time: datetime, timezone: str | None) -> str:
    if (digits := clock_type(type).scale) is not None:
        time = time.replace(microsecond=time.microsecond - time.microsecond % 10 ** (6 - digits))
    values, _ = cast(pa.array([time.isoformat()]), type, Spelling(timezone=timezone or "UTC"))
    return str(values[0].as_py())
