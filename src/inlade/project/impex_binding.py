"""Reads an ImpEx binding from its YAML file."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, NoReturn, Self

from pydantic import ValidationError, field_validator, model_validator

from inlade.errors import UsageError
from inlade.impex.binding import AttributeBinding, Binding, Translations, Translator, Treatment, TypeBinding
from inlade.mapping.casts.zones import find_zone
from inlade.model.safe_text import shown
from inlade.project.definitions import Place, Problem, problems_text
from inlade.project.hooks import HookReference
from inlade.project.sections.root import OWN_KEY_PREFIX
from inlade.project.wording import nearest, quoted_name
from inlade.project.yaml import values
from inlade.project.yaml.base_model import (
    KeyConflictError,
    Map,
    Shape,
    about,
    newer_version,
    problems_of,
    short_for,
)
from inlade.project.yaml.document import Document, Tree, read_document
from inlade.project.yaml.syntax import UnreadableError
from inlade.project.yaml.values import ANY_TEXT, STRING, Flag, Locale, ReadBy, Spelling, Table, Text

VERSION = 1
_OF_A_LINK = ("owner", "key", "position", "language")


def read_binding(path: Path, runs_code: bool = True) -> Binding:
    """Import the functions that `translators` names too.

    Without `runs_code`, they leave cells as they are.
    """
    try:
        document = read_document(path, str(path))
    except UnreadableError as error:
        _refuse([Problem(Place(str(path), error.line), str(error))])
    shape = _shape(document)
    return shape.build(
        Binding,
        types={name.lower(): bound.binding(name) for name, bound in shape.types.items()},
        translators=_translators(shape.translators, document, runs_code),
        files=document.path_of(shape.files),
    )


def _zone(value: Tree) -> str:
    try:
        find_zone(name := values.text(value))
    except UsageError:
        raise ValueError(f"takes a zone, such as Europe/Berlin or +02:00, not {shown(name)}.") from None
    return name


def _translator(value: Tree) -> str:
    if ":" in (text := values.text(value)):
        return values.hook(value)
    if text.lower() not in tuple(Treatment):
        near = nearest(text, tuple(Treatment))
        guess = f" Did you mean {near}?" if near else ""
        raise ValueError(f"takes text, ignore or MODULE:FUNCTION, not {shown(text)}.{guess}")
    return Treatment(text.lower())


def _refuse_case_duplicates(names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(name.lower(), name)) != name:
            raise KeyConflictError(
                name, f"is the same as {quoted_name(other)}, as ImpEx ignores letter case. Keep one."
            )


class AttributeShape(Shape):
    """Where an attribute is stored."""

    column: Text | None = about("Of the type's table or, with `link`, the one that holds the element.")
    type: Text | None = about("The type that it refers to, where no foreign key says so.")
    link: Table | None = about("A table with one row for each element.")
    owner: Text | None = about("The link table's column that points to the row.")
    key: Text | None = about("The link table's column for a map's keys.")
    position: Text | None = about("The link table's column for an element's place, from 0.")
    language: Text | None = about("The link table's column for `lang`.")
    inverse: Text | None = about("The attribute by which each element, a row of `type`, points back.")
    ignore: Flag = about("Leave the attribute out.", False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ignore:
            reason = "does not go with `ignore`. Keep one of them."
            self.forbid(("column", "type", "link", "inverse", *_OF_A_LINK), reason)
        if self.link and self.inverse:
            raise KeyConflictError("inverse", "does not go with `link`. Keep one of them.")
        if not self.link and not self.inverse:
            self.forbid(_OF_A_LINK, "names a column of a link table, so it needs `link`.")
        return self


class TranslationsShape(Shape):
    """A table with one row for each owner and language."""

    table: Table = about("[SCHEMA.]TABLE.", ...)
    owner: Text | None = about("Its column that points to the row.")
    language: Text | None = about("Its column for `lang`.")


class TypeShape(Shape):
    """Where a type is stored."""

    table: Table | None = about("[SCHEMA.]TABLE.")
    extends: Text | None = about("The type whose table and attributes it shares.")
    discriminator: Text | None = about("The column that holds each row's type.")
    value: Text | None = about("What the discriminator holds for this type. Default: its name.")
    translations: Annotated[TranslationsShape, short_for("table", STRING)] | None = about(
        "The table of its localized attributes."
    )
    attributes: Map[Annotated[AttributeShape, short_for("column", ANY_TEXT)]] = about(
        "For each attribute that its name does not settle: a column, or a map.", {}
    )

    @field_validator("attributes")
    @classmethod
    def _check_attributes(cls, attributes: dict[str, AttributeShape]) -> dict[str, AttributeShape]:
        _refuse_case_duplicates(attributes)
        return attributes

    def binding(self, name: str) -> TypeBinding:
        attributes = {
            attribute.lower(): bound.build(AttributeBinding, ignored=bound.ignore)
            for attribute, bound in self.attributes.items()
        }
        translations = self.translations and self.translations.build(Translations)
        return self.build(TypeBinding, name=name, translations=translations, attributes=attributes)


class BindingShape(Shape):
    """How ImpEx types lie in tables."""

    version: Annotated[int, values.at_least(1)] = about("The version of this format.", VERSION)
    properties: Map[Spelling] = about("What `$config-NAME` reads, by name.", {})
    locale: Locale | None = about("How numbers and dates read until a file sets its own.")
    timezone: Annotated[str, ReadBy(_zone, STRING)] | None = about("The zone of times that name none.")
    files: Text | None = about("The only folder that the file-reading translators may read.")
    translators: Map[Annotated[str, ReadBy(_translator, STRING)]] = about(
        "For each Java class: text, ignore or MODULE:FUNCTION.", {}
    )
    types: Map[TypeShape] = about("The types that their names do not settle.", {})

    @field_validator("types")
    @classmethod
    def _check_types(cls, types: dict[str, TypeShape]) -> dict[str, TypeShape]:
        _refuse_case_duplicates(types)
        parents = {name.lower(): bound.extends for name, bound in types.items()}
        for name in types:
            line = {name.lower(): name}
            parent = parents[name.lower()]
            while parent and parent.lower() not in line:
                line[parent.lower()] = parent
                parent = parents.get(parent.lower())
            if parent and parent.lower() == name.lower():
                circle = " extends ".join(map(quoted_name, [*line.values(), name]))
                raise KeyConflictError(name, f"is in a circle: {circle}. Remove one `extends`.")
        return types


def _shape(document: Document) -> BindingShape:
    tree = document.tree
    if isinstance(tree, dict):
        if problem := newer_version(document, VERSION):
            _refuse([problem])
        tree = {key: value for key, value in tree.items() if not key.startswith(OWN_KEY_PREFIX)}
    try:
        return BindingShape.model_validate(tree)
    except ValidationError as error:
        _refuse(problems_of(error, document, ()))


def _translators(
    specs: Mapping[str, str], document: Document, runs_code: bool
) -> dict[str, Translator | Treatment]:
    reading = uuid.uuid4().hex
    translators: dict[str, Translator | Treatment] = {}
    problems = []
    for java_class, spec in specs.items():
        if isinstance(spec, Treatment):
            translators[java_class] = spec
            continue
        if not runs_code:
            translators[java_class] = lambda cell, _modifiers: cell
            continue
        translators[java_class] = function = HookReference(document.folder, spec, reading)
        try:
            function.resolve()
        except UsageError as error:
            problems.append(Problem(document.places["translators", java_class], str(error)))
    if problems:
        _refuse(problems)
    return translators


def _refuse(problems: list[Problem]) -> NoReturn:
    in_order = sorted(problems, key=lambda problem: problem.place)
    raise UsageError(problems_text("binding", in_order)) from None
