"""Which imports a name, a pattern or a tag means."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from inlade.project.definitions import Runnable


def meant_by(selector: str, entries: Mapping[str, Runnable]) -> list[str]:
    """In the order of the file."""
    if selector in entries:
        return [selector]
    tag = selector.removeprefix("tag:") if selector.startswith("tag:") else None
    return [name for name, each in entries.items() if tag in each.tags or fnmatchcase(name, selector)]


def selectors(entries: Mapping[str, Runnable]) -> list[str]:
    return [*entries, *sorted({f"tag:{tag}" for each in entries.values() for tag in each.tags})]


def needed_by(entry: Runnable, entries: Mapping[str, Runnable]) -> tuple[str, ...]:
    """A tag may also mean the import itself."""
    names = (
        name for need in entry.needs for name in meant_by(need, entries) if name != entry.name or name == need
    )
    return tuple(dict.fromkeys(names))
