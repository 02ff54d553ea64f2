"""Turns an attribute's text into a column's value: directly, or by a look-up, a label or a translator."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from inlade.errors import HookError, InladeError, Reject
from inlade.formats.value_text import value_text
from inlade.impex.binding import AttributeBinding, Binding, Translator, Treatment
from inlade.impex.compiler.references import Finder, LabelReference, Labels, Part, Reference
from inlade.impex.compiler.scalars import Expression, Scalar, Typed
from inlade.impex.compiler.schema import (
    ItemType,
    Schema,
    bound_column,
    closest_column,
    column_named,
    key_of,
    only_key,
    snake_case,
)
from inlade.impex.compiler.slots import ValueReader
from inlade.impex.errors import HeaderError, LineError
from inlade.impex.parser.syntax import FILE_TRANSLATORS, Attribute, short_name
from inlade.impex.working_set.tables import WorkingSet
from inlade.messages import Message, Option, advice
from inlade.model.tables import Column, Equality, KeyEquality, Kind, Table

MOST_FILE_BYTES = 100 << 20

# As in `jar:com.shop.Setup&/images/a.png`: where the platform would look, before the path itself.
_LOCATOR = re.compile(r"(?:jar|file):(?:[\w.$]+&)?", re.IGNORECASE)

Step = Callable[[str], object]

_HOLD_CODES = (Kind.TEXT, Kind.ENUM)


class Translation:
    """The steps that a column's cells go through before they are read."""

    def __init__(self, attribute: Attribute, binding: Binding) -> None:
        self.is_ignored = False
        self.reads_files = False
        self.steps: list[Step] = []
        for java_class in attribute.java_classes:
            bound = binding.translator(java_class)
            if isinstance(bound, Treatment):
                self.is_ignored |= bound is Treatment.IGNORE
            elif bound:
                self.steps.append(_calling(bound, java_class, dict(attribute.modifiers.pairs)))
            elif short_name(java_class) in FILE_TRANSLATORS:
                self.steps.append(_reading(binding.files, java_class))
                self.reads_files = True
            else:
                raise HeaderError(
                    f"{java_class} is a Java class. Under `translators` in a binding, give "
                    f"{short_name(java_class)} a Python function, `text` or `ignore`."
                )

    def cell(self, cell: str, holds_bytes: bool) -> str:
        for step in self.steps:
            cell = _as_cell(step(cell), holds_bytes) if cell else cell
        return cell


@dataclass(frozen=True)
class Expressions:
    """Builds the expressions for the headers of one file and locale."""

    schema: Schema
    working: WorkingSet
    labels: Labels
    path: str
    locale: str

    def single(
        self, table: Table, column: Column, attribute: Attribute, type_name: str | None
    ) -> ValueReader:
        return ValueReader(attribute, self.expression(table, column, attribute, type_name))

    def expression(
        self,
        table: Table,
        column: Column,
        attribute: Attribute,
        type_name: str | None,
        any_case: bool = False,
    ) -> Expression:
        """`type_name` is the type that the attribute refers to, if the binding names one."""
        key = key_of(table, column)
        parent = self._parent(table, column, attribute, type_name)
        if parent and key and key.parent != parent.table.name:
            raise HeaderError(
                f"{attribute.name} names a {parent.name}, "
                f"but {table.name}.{column.name} refers to {key.parent}."
            )
        if parent:
            held = key.parent_columns[0] if key else only_key(parent.table)
            return self.reference(parent, attribute, held, any_case)
        if _is_by_label(attribute):
            return LabelReference(self.working, self.labels, self.path, attribute.parts[0].name, None)
        if len(attribute.leaves) > 1 and column.type.kind not in _HOLD_CODES:
            raise _unknown_parent(table, column, attribute)
        return self.scalar(table, column, attribute)

    def scalar(self, table: Table, column: Column, attribute: Attribute) -> Scalar:
        timezone = self.schema.binding.timezone
        return Scalar(self.working, table, column, attribute.modifiers, self.locale, timezone)

    def reference(
        self, parent: ItemType, attribute: Attribute, held: str, any_case: bool = False
    ) -> Reference | LabelReference:
        rows = self.working.rows(parent.table)
        if _is_by_label(attribute):
            name = attribute.parts[0].name
            return LabelReference(self.working, self.labels, self.path, name, (rows, rows.place(held)))
        any_case = any_case or attribute.modifiers.is_on("ignorekeycase")
        if not attribute.parts:
            column = parent.table.column(held)
            part = Part(self.scalar(parent.table, column, attribute), slice(0, 1))
            finder = Finder(rows, parent, [(rows.place(held), equality_of(column, any_case))])
            return Reference(self.working, finder, [part], held, rows.place(held))
        parts: dict[tuple[int, KeyEquality], Part] = {}
        start = 0
        for nested in attribute.parts:
            column, bound = self._part(parent, nested)
            own_case = any_case or nested.modifiers.is_on("ignorekeycase")
            expression = self.expression(parent.table, column, nested, bound.type, own_case)
            leaves = slice(start, start := start + len(nested.leaves))
            if any(place == rows.place(column.name) for place, _ in parts):
                raise HeaderError(f"{attribute.name} names {nested.name} twice between its brackets.")
            parts[rows.place(column.name), equality_of(column, own_case)] = Part(expression, leaves)
        order = sorted(parts)
        names = ", ".join(nested.name for nested in attribute.parts)
        finder = Finder(rows, parent, order)
        return Reference(self.working, finder, [parts[indexed] for indexed in order], names, rows.place(held))

    def binding_of(self, item: ItemType, attribute: Attribute) -> tuple[AttributeBinding, bool]:
        """Return the attribute's binding, and whether that binding is for its language alone."""
        language = attribute.modifiers.get("lang")
        localized = item.bound(f"{attribute.name}[lang={language}]".lower()) if language else None
        return localized or item.binding_of(attribute), localized is not None

    def own_column(self, item: ItemType, attribute: Attribute) -> Column | None:
        """The column of the type's own table that holds the attribute, if one does."""
        (bound, is_for_language), table = self.binding_of(item, attribute), item.table
        name, language = bound.column or attribute.name, attribute.modifiers.get("lang")
        if bound.link or bound.inverse:
            return None
        if is_for_language and bound.column:
            return bound_column(table, bound.column)
        if language:
            return column_named(table, f"{name}_{language}", f"{name}_{language}_id", f"{name}_id_{language}")
        # Beside `unit`, which holds the code, `unit_id` is the reference.
        reference = None if bound.column else column_named(table, f"{name}_id")
        if reference and attribute.parts and key_of(table, reference):
            return reference
        if column := column_named(table, name) or reference:
            return column
        if name.lower() == "pk" and len(table.primary_key) == 1:
            return table.column(table.primary_key[0])
        return item.discriminator if name.lower() == "itemtype" else None

    def _part(self, parent: ItemType, part: Attribute) -> tuple[Column, AttributeBinding]:
        if part.sigil == "&":
            raise HeaderError(f"The label &{part.name} must stand alone between its brackets.")
        for java_class in part.java_classes:
            if self.schema.binding.translator(java_class) is not Treatment.TEXT:
                raise HeaderError(f"Between brackets, {java_class} can only be bound as `text`.")
        column = self.own_column(parent, part)
        if column is None:
            table = parent.table
            raise HeaderError(
                f"A {parent.name} cannot be found by {part.name}, which is no column of {table.name}."
                + closest_column(part.name, table)
            )
        return column, self.binding_of(parent, part)[0]

    def _parent(
        self, table: Table, column: Column, attribute: Attribute, type_name: str | None
    ) -> ItemType | None:
        """Return the type that the column refers to, or None if the column holds the text itself."""
        key, schema = key_of(table, column), self.schema
        named = next((part.type for part in attribute.parts if part.type), None)
        if named_type := named and schema.get(named):
            return named_type
        if type_name:
            return schema.type(type_name)
        if key:
            return schema.type_of(key.parent)
        if not attribute.parts or _is_by_label(attribute):
            return None
        if named and column.type.kind not in _HOLD_CODES:
            return schema.type(named)
        if snake_case(column.name) != f"{snake_case(attribute.name)}_id":
            return None
        if (named_type := schema.get(attribute.name)) or column.type.kind in _HOLD_CODES:
            return named_type
        raise _unknown_parent(table, column, attribute)


def equality_of(column: Column, any_case: bool) -> KeyEquality:
    return Equality.ANY_CASE if any_case and column.type.kind is Kind.TEXT else column.equality


def as_text(column: Column) -> Column:
    """Return the column by which an element of an array, or of a JSON list, is read."""
    element = column.type.element or replace(column.type, kind=Kind.TEXT, name="text", length=None)
    return replace(column, name="", type=replace(element, respelled=False))


def _unknown_parent(table: Table, column: Column, attribute: Attribute) -> HeaderError:
    return HeaderError(
        f"{table.name}.{column.name} has no foreign key, so give {attribute.name} its `type` in a binding."
    )


def _as_cell(value: object, holds_bytes: bool) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, bytes):
        return Typed(value_text(value))
    if holds_bytes:
        return Typed("\\x" + value.hex())
    try:
        return Typed(value.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise LineError("the file is not UTF-8 text, and the column holds no bytes") from None


def _calling(function: Translator, java_class: str, modifiers: dict[str, str]) -> Step:
    def step(cell: str) -> object:
        try:
            return function(cell, modifiers)
        except Reject as reject:
            raise LineError(str(reject)) from None
        except InladeError:
            raise
        except Exception as error:
            raise HookError(
                f"The function for {short_name(java_class)} raised {type(error).__name__} on {cell[:60]!r}: "
                f"{error}\nTo reject only the line, raise inlade.Reject."
            ) from error

    return step


def _reading(folder: Path | None, java_class: str) -> Step:
    if folder is None:
        setting = Message("--files or `files`", "`files`", options=[Option("files")])  # a binding has it too
        raise HeaderError(
            advice(
                "{} reads files. Name the folder that holds them, with {}.", short_name(java_class), setting
            )
        )
    if not folder.is_dir():
        raise HeaderError(f"{short_name(java_class)} reads files from {folder}, which is not a folder.")
    root = folder.resolve()

    def step(cell: str) -> bytes:
        locator = _LOCATOR.match(cell)
        name = cell[locator.end() if locator else 0 :].replace("\\", "/")
        try:
            path = Path(name).resolve()
            if not (name.startswith("/") and path.is_relative_to(root)):
                path = (root / name.lstrip("/")).resolve()
            if not path.is_relative_to(root):
                raise LineError("names a file outside the folder of files")
            if not path.is_file():
                raise LineError("there is no such file in the folder of files")
            if path.stat().st_size > MOST_FILE_BYTES:
                raise LineError(f"the file is larger than {MOST_FILE_BYTES >> 20} MB")
            return path.read_bytes()
        except (OSError, ValueError, RuntimeError) as error:  # the last is a circle of links
            raise LineError(f"the file cannot be read: {getattr(error, 'strerror', None) or error}") from None

    return step


def _is_by_label(attribute: Attribute) -> bool:
    return len(attribute.parts) == 1 and attribute.parts[0].sigil == "&"
