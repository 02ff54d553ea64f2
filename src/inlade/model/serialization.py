"""Converts frozen values to JSON data and back, to store them or to pass them between processes."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum, EnumType
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

Value = TypeVar("Value")


def to_plain(value: object) -> Any:
    return json.loads(json.dumps(value, default=_simpler))


def from_plain(kind: type[Value], plain: object) -> Value:
    value: Value = _adapter(kind).validate_python(plain)  # type: ignore[arg-type]
    return value


def from_stored(kind: type[Value], stored: Mapping[str, Any]) -> Value:
    """Rebuild a dataclass without pydantic, whose import would slow a small load. Lists become tuples.

    A field may hold one class of dataclass, enum or time. Unknown fields are refused; types are not checked.
    """
    classes = _classes_of_fields(kind)  # type: ignore[arg-type]
    return kind(**{name: _rebuilt(classes[name], value) for name, value in dict(stored).items()})


def _rebuilt(kind: Any, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_rebuilt(kind, item) for item in value)
    if kind is None or value is None:
        return {key: _rebuilt(None, item) for key, item in value.items()} if type(value) is dict else value
    if kind is datetime:
        return datetime.fromisoformat(value)
    return kind(value) if issubclass(kind, Enum) else from_stored(kind, value)


@cache
def _classes_of_fields(kind: type) -> dict[str, Any]:
    return {name: _class_in(hint) for name, hint in get_type_hints(kind).items()}


def _class_in(hint: Any) -> Any:
    """Return the class that JSON lacks, such as `Part` for `tuple[Part, ...] | None`, or else None."""
    if hint is datetime or is_dataclass(hint) or isinstance(hint, EnumType):
        return hint
    return next(filter(None, map(_class_in, get_args(hint))), None)


def _simpler(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value)  # in one order, as files are named by a hash of the result
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, datetime) else str(value)


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
