"""Writes a Python value as text, without loss."""

import json
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from uuid import UUID

_MAX_DIGITS = 200_000  # more than PostgreSQL's numeric holds


def value_text(value: object) -> str:
    """Raises ValueError for a value that has no text form."""
    match value:
        case Enum():
            return value_text(value.value)
        case str():
            return str.__str__(value)
        case bool():
            return "true" if value else "false"
        case int():
            return value_text(Decimal(value))
        case float():
            return float.__repr__(value)
        case Decimal():
            return format(value, "f") if abs(value.adjusted()) < _MAX_DIGITS else str(value)
        case bytes() | bytearray() | memoryview():
            return "\\x" + value.hex()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _timedelta_text(value)
        case UUID() | PurePath() | IPv4Address() | IPv6Address() | IPv4Network() | IPv6Network():
            return str(value)
        case Mapping() | list() | tuple():
            try:
                return _json(value)
            except RecursionError:
                raise ValueError("the value holds itself, or is nested too deeply") from None
    raise ValueError(f"a value of type {type(value).__name__} has no text form")


def interval_text(months: int, days: int, nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    digits = f"{fraction:09}".removesuffix("000")
    clock = (
        f"{'-' * (nanoseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{digits}"
    )
    return f"{months} months {days} days {clock}" if months else f"{days} days {clock}"


def hours_text(span: timedelta) -> str:
    """A duration with no days, such as `26:30:00`, as a spreadsheet's format [h]:mm:ss shows it."""
    hours, rest = divmod(abs(span), timedelta(hours=1))
    clock = f"{hours:02}:{rest.seconds // 60:02}:{rest.seconds % 60:02}.{rest.microseconds:06}"
    return "-" * (span.days < 0) + clock.rstrip("0").removesuffix(".")


def _timedelta_text(span: timedelta) -> str:
    # Both parts take the span's sign: minus one hour is not written as -1 day and 23 hours.
    sign, size = (-1, -span) if span.days < 0 else (1, span)
    nanoseconds = size.seconds * 10**9 + size.microseconds * 1000 + getattr(size, "nanoseconds", 0)
    return interval_text(0, sign * size.days, sign * nanoseconds)


def _json(value: object) -> str:
    """As `json.dumps`, but a Decimal is a number with all its digits."""
    match value:
        case None:
            return "null"
        case Enum():
            return _json(value.value)
        case Mapping():
            members = (f"{_json(value_text(key))}: {_json(item)}" for key, item in value.items())
            return "{" + ", ".join(members) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(_json, value)) + "]"
        case int() | float() | Decimal():
            if not Decimal(value).is_finite():
                raise ValueError(f"JSON has no form for {value}")
            return value_text(value)
    return json.dumps(value_text(value), ensure_ascii=False)
