"""Defines a binding, which says where ImpEx types are stored when their names alone do not."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from inlade.model.tables import TableName


class Treatment(StrEnum):
    """A built-in replacement for a Java translator class."""

    TEXT = "text"  # the cell is read as if the column named no class
    IGNORE = "ignore"  # the column is left out


# Takes a cell and its column's modifiers. Gives the cell to read instead, or a value for the column.
Translator = Callable[[str, Mapping[str, str]], object]


@dataclass(frozen=True)
class AttributeBinding:
    """Where one attribute is stored.

    With `link`, each element is a row of that table. With `inverse`, each is a row of `type` that points
    back.
    """

    column: str | None = None  # of the type's table or, with `link`, the one that holds the element
    type: str | None = None  # the type referred to, where no foreign key says so
    link: TableName | None = None
    owner: str | None = None  # the link table's column that points to the row
    key: str | None = None  # the link table's column for a map's keys
    position: str | None = None  # its column for an element's place, from 0
    language: str | None = None  # its column for `lang`, of a localized collection
    inverse: str | None = None
    ignored: bool = False


@dataclass(frozen=True)
class Translations:
    """A table with one row for each owner and language, and a column for each localized attribute."""

    table: TableName
    owner: str | None = None
    language: str | None = None


@dataclass(frozen=True)
class TypeBinding:
    name: str
    table: TableName | None = None
    extends: str | None = None  # the parent type, whose table and settings are inherited
    discriminator: str | None = None  # the column that holds each row's type
    value: str | None = None  # the discriminator's value for this type; by default its name
    translations: Translations | None = None
    attributes: Mapping[str, AttributeBinding] = field(default_factory=dict)  # by name in lower case


@dataclass(frozen=True)
class Binding:
    types: Mapping[str, TypeBinding] = field(default_factory=dict)  # by name in lower case
    translators: Mapping[str, Translator | Treatment] = field(default_factory=dict)  # and decorators
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    locale: str | None = None
    timezone: str | None = None
    files: Path | None = None  # the only folder that the file-reading translators may read

    def lineage(self, type_name: str) -> Iterator[TypeBinding]:
        """Yield the type, then the type that it extends, and so on."""
        bound = self.types.get(type_name.lower(), TypeBinding(type_name))
        yield bound
        if bound.extends:
            yield from self.lineage(bound.extends)

    def translator(self, java_class: str) -> Translator | Treatment | None:
        """Look a Java class up by its full name, or else by the last part of that name."""
        return self.translators.get(java_class) or self.translators.get(java_class.rpartition(".")[2])
