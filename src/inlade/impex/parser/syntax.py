"""Defines the parts of a parsed ImpEx file, whose macros have been expanded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

IGNORE = "<ignore>"
FILE_TRANSLATORS = frozenset({"MediaDataTranslator", "FileLoaderValueTranslator"})


class Mode(StrEnum):
    INSERT = "INSERT"
    INSERT_UPDATE = "INSERT_UPDATE"
    UPDATE = "UPDATE"
    REMOVE = "REMOVE"


@dataclass(frozen=True)
class Modifiers:
    pairs: tuple[tuple[str, str], ...] = ()  # each name once, in lower case; values without their quotes

    def get(self, name: str) -> str | None:
        return next((value for key, value in self.pairs if key == name), None)

    def is_on(self, name: str) -> bool:
        return (self.get(name) or "").lower() == "true"


@dataclass(frozen=True)
class Attribute:
    """A column's expression, or one part of it: `Type.name(parts)[modifiers]`."""

    name: str  # without its sigil
    modifiers: Modifiers = Modifiers()
    parts: "tuple[Attribute, ...]" = ()
    type: str | None = None
    sigil: str = ""  # & for a document id, @ for a special column

    @property
    def leaves(self) -> "tuple[Attribute, ...]":
        return tuple(leaf for part in self.parts for leaf in part.leaves) or (self,)

    @property
    def nested(self) -> "tuple[Attribute, ...]":
        """The attributes between its brackets, at any depth."""
        return tuple(inner for part in self.parts for inner in (part, *part.nested))

    @property
    def is_key(self) -> bool:
        return self.modifiers.is_on("unique")

    @property
    def java_classes(self) -> list[str]:
        """The decorator and the translator that are named, in the order in which they apply."""
        return list(filter(None, map(self.modifiers.get, ("celldecorator", "translator"))))


@dataclass(frozen=True)
class HeaderColumn:
    attribute: Attribute
    cell: int | None  # its place in a row, where 0 is the subtype's; None if it is virtual


@dataclass(frozen=True)
class Header:
    mode: Mode
    type: str
    modifiers: Modifiers
    columns: tuple[HeaderColumn, ...]  # without the discarded ones
    width: int  # how many cells of a row it accounts for, the subtype's and discarded ones included
    text: str = field(compare=False)  # one line with no macro, which parses to an equal header


class Row(Protocol):
    @property
    def line(self) -> int: ...

    @property
    def cells(self) -> list[str]:
        """The cells that were written, unquoted and trimmed. Each call may split the text again."""


@dataclass(frozen=True)
class Block:
    """A header with its rows, or with those of them that share a locale."""

    header: Header
    path: str
    line: int
    locale: str  # such as en or de_CH
    rows: Sequence[Row]


class Need(StrEnum):
    SCRIPT = "script"
    USER_RIGHTS = "user_rights"
    TRANSLATOR = "translator"
    DECORATOR = "decorator"
    PROCESSOR = "processor"
    SPECIAL_COLUMN = "special_column"
    PROPERTY = "property"


@dataclass(frozen=True)
class Note:
    line: int
    message: str


@dataclass(frozen=True)
class Unsupported(Note):
    need: Need
    name: str = ""  # of the class, column or property


@dataclass(frozen=True)
class Logged(Note):
    level: int  # of `logging`


@dataclass(frozen=True)
class ImpexFile:
    path: str
    headers: int
    blocks: tuple[Block, ...]
    errors: tuple[Note, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()
    warnings: tuple[Note, ...] = ()
    logged: tuple[Logged, ...] = ()

    @property
    def rows(self) -> int:
        return sum(len(block.rows) for block in self.blocks)


@dataclass(frozen=True)
class ImpexReadOptions:
    """The options that a file is read with."""

    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    locale: str = "en"
    encoding: str | None = None
    delimiter: str = ";"  # of plain CSV rows under a stored header
    skip_lines: int = 0  # before those rows


def blocks_of(files: Sequence[ImpexFile]) -> Iterator[Block]:
    return (block for file in files for block in file.blocks)


def short_name(java_class: str) -> str:
    return java_class.rpartition(".")[2]


class Malformed(ValueError):
    """A statement breaks the language's rules. The parser notes it with its line, and reads on."""


def excerpt(text: str) -> str:
    """Quote the start of a user's text, for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
