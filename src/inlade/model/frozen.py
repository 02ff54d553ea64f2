"""Declares frozen dataclasses that are quick to import.

`dataclass(frozen=True)` compiles six methods for each class, and a load imports some two hundred classes.
Here only `__init__` is compiled.
"""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    """Like `dataclass(frozen=True)`. A subclass that adds fields must use it too."""
    if cls is None:
        return lambda declared: _declare(declared, eq, kw_only)
    return _declare(cls, eq, kw_only)


def _declare(cls: Any, eq: bool, kw_only: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` works out a signature to put there
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    names = frozenset(part.name for part in fields(cls))
    identity = attrgetter("__class__", *(part.name for part in fields(cls) if part.compare))

    def set_once(self: object, name: str, value: object) -> None:
        values = self.__dict__
        if name in values or name not in names:
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        values[name] = value

    def equals(self: object, other: object) -> Any:
        return identity(self) == identity(other) if other.__class__ is self.__class__ else NotImplemented

    methods: dict[str, object] = {"__setattr__": set_once, "__delattr__": _refuse_delete, "__repr__": _repr}
    if eq:
        methods |= {"__eq__": equals, "__hash__": lambda self: hash(identity(self))}
    for name, method in methods.items():
        if vars(cls).get(name) is None:
            setattr(cls, name, method)
    return cls


def _refuse_delete(_self: object, name: str) -> None:
    raise FrozenInstanceError(f"cannot delete field {name!r}")


def _repr(self: Any) -> str:
    shown = (f"{part.name}={getattr(self, part.name)!r}" for part in fields(self) if part.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
