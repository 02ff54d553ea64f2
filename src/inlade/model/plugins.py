"""Loads optional parts: the libraries of Inlade's extras, and other packages' plug-ins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from inlade.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Group = Literal["formats", "sources", "targets"]


@contextmanager
def requires_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn an ImportError in the block into advice on which extra to install."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the package {error.name or error}. Install it with: pip install "
            f"'inlade[{extra}]'"
        ) from error


@cache
def plugins(group: Group) -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    return {entry.name.lower(): entry for entry in entry_points(group=f"inlade.{group}")}


def load_plugin(group: Group, name: str) -> Any:
    entry = plugins(group)[name]
    try:
        return entry.load()
    except Exception as error:  # another package's code may raise anything
        raise UsageError(
            f"The entry point {name} = {entry.value} in inlade.{group} cannot be loaded: "
            f"{type(error).__name__}: {error}"
        ) from error
