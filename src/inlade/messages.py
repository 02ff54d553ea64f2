"""Builds messages that name options, which each interface spells in its own way: `--key` or `key`."""

from collections.abc import Iterable, Sequence
from enum import Enum
from string import Formatter
from typing import LiteralString, NamedTuple, Self

# Where a project file's key is not the option's own name.
_KEYS = {
    "child": "children",
    "child_mode": "mode",
    "from_table": "table",
    "map": "columns",
    "max_prune": "prune.max",
    "property": "properties",
    "table": "into",
}


class Interface(Enum):
    """The way in which an import was asked for."""

    FLAGS = "flags"  # `inlade load` and `inlade.load`
    PROJECT = "project"
    UPLOAD = "upload"  # an import of a project, for someone who is not at a command line


class Option(NamedTuple):
    """An option that a message names, by its name in `inlade.load`, with the value that it advises."""

    name: str
    value: str | None = None


class Message(str):
    """Text that reads differently in each interface. As a plain string, it names flags.

    `+`, `str()`, `joined` and pickling keep every spelling. An f-string or `str.join` keeps only the flags.
    """

    texts: dict[Interface, str]
    options: tuple[Option, ...]

    def __new__(
        cls, flags: str, project: str | None = None, upload: str | None = None, options: Iterable[Option] = ()
    ) -> Self:
        message = super().__new__(cls, flags)
        project = flags if project is None else project
        message.texts = dict(zip(Interface, (flags, project, upload or project), strict=True))
        message.options = tuple(options)
        return message

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return joined([self, other])

    def __radd__(self, other: str) -> str:
        return joined([other, self])


PASS = Message("pass", "set")  # the verb before an option


def spell(text: str, interface: Interface) -> str:
    """Return the plain text that a user of the interface reads."""
    return text.texts[interface] if isinstance(text, Message) else text


def for_flags(text: str) -> str:
    return spell(text, Interface.FLAGS)


def for_project(text: str) -> str:
    return spell(text, Interface.PROJECT)


def options_of(text: object) -> tuple[Option, ...]:
    return text.options if isinstance(text, Message) else ()


def joined(texts: Iterable[str], separator: str = "") -> str:
    """Join texts as `str.join` does, but keep each interface's spelling."""
    parts = list(texts)
    flags, project, upload = (
        separator.join(spell(part, interface) for part in parts) for interface in Interface
    )
    return Message(flags, project, upload, (named for part in parts for named in options_of(part)))


def lines_of(text: str) -> list[str]:
    flags, project, upload = (spell(text, interface).splitlines() for interface in Interface)
    return list(map(Message, flags, project, upload))


def option(name: str, value: str | None = None, setting: str | None = None) -> str:
    """Name an option. `setting` is its spelling in a project file, where that is not `key: value`."""
    flag, key = f"--{name.replace('_', '-')}", _KEYS.get(name, name)
    if value is not None:
        flag, key = f"{flag} {value}", f"{key}: {value}"
    return Message(flag, f"`{setting or key}`", options=[Option(name, value)])


def advice(template: LiteralString, *values: object) -> str:
    """Fill a template, in which `{key}` and `{mode:append}` are options and each `{}` is the next value."""
    parts, remaining = [], iter(values)
    for text, name, value, _ in Formatter().parse(template):
        parts.append(text)
        if name is not None:
            parts.append(option(name, value or None) if name else str(next(remaining)))
    return joined(parts)


# In the options below, `prefix` is a child's, such as `lines/`. Flags have it before a column's name.


def key_option(columns: Iterable[str], prefix: str = "") -> str:
    names = list(columns)
    return option("key", ",".join(prefix + name for name in names), f"key: [{', '.join(names)}]")


def mode_option(mode: str, prefix: str = "") -> str:
    return option("child_mode", f"{prefix[:-1]}={mode}", f"mode: {mode}") if prefix else option("mode", mode)


def map_option(column: str, prefix: str = "", header: str = "HEADER") -> str:
    return option("map", f"{prefix}{column}={header}", f"columns: {{{column}: {header}}}")


def on_insert_option(column: str, sql: str, prefix: str = "") -> str:
    return option("on_insert", f"{prefix}{column}={sql}", f"columns: {{{column}: {{on_insert: {sql}}}}}")


def lookup_option(column: str, by: Sequence[str], headers: Sequence[str], prefix: str = "") -> str:
    names, sources = (f"[{', '.join(texts)}]" if len(by) > 1 else texts[0] for texts in (by, headers))
    value = f"'{prefix}{column}({','.join(by)})={','.join(headers)}'"
    return option("map", value, f"{column}: {{from: {sources}, lookup: {names}}}")
