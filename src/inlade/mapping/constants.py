"""Single values that come from a definition, a schema or the clock, not from the feed."""

from datetime import UTC, datetime

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.casts import Spelling, cast
from inlade.model.tables import Column, ColumnType, Kind


def fitted(column: Column, text: str | None, timezone: str | None = None) -> str | None:
    """A value that is written plainly, whatever the feed's conventions."""
    values, reasons = cast(pa.array([text], pa.string()), column.type, Spelling(timezone=timezone))
    if reasons is not None and reasons[0].is_valid:
        raise UsageError(f"The value {text!r} does not fit {column.name}: {reasons[0].as_py()}.")
    fitting: str | None = values[0].as_py()
    return fitting


def default_of(column: Column) -> str | None:
    """A constant default, as a feed's cell would be mapped."""
    try:
        return fitted(column, column.constant_default)
    except UsageError:
        return column.constant_default


def time_text(column: Column, timezone: str | None) -> str:
    """The present, as a column holds it. One without a zone gets the time of `timezone`, or UTC."""
    now = datetime.now(UTC)
    kind = column.type.kind
    if kind is Kind.INTEGER:
        return str(int(now.timestamp()))
    if column.type.scale is not None:
        now = now.replace(microsecond=now.microsecond - now.microsecond % 10 ** (6 - column.type.scale))
    moment = column.type if kind is Kind.TIMESTAMPTZ else ColumnType(Kind.TIMESTAMP, "timestamp")
    values, _ = cast(pa.array([now.isoformat()]), moment, Spelling(timezone=timezone or "UTC"))
    text = str(values[0].as_py())
    return text[:10] if kind is Kind.DATE else text
