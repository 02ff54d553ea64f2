"""Converts frozen values to JSON data and back, to store them or to pass them between processes."""

import json
from dataclasses import asdict, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from typing import Any, TypeVar

Value = TypeVar("Value")


def to_plain(value: object) -> Any:
    return json.loads(json.dumps(value, default=_simpler))


def from_plain(kind: type[Value], plain: object) -> Value:
    value: Value = _adapter(kind).validate_python(plain)  # type: ignore[arg-type]
    return value


def _simpler(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)  # in one order, as files are named by a hash of the result
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, datetime) else str(value)


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
