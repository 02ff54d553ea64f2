"""Defines the kinds of value that keys take: how each is read from text, and its JSON Schema.

A reader raises ValueError with the rest of a sentence that starts with the key. Rules that command-line flags
share are in `inlade.model`. They are given no option's name, since the key is added later.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from inlade.errors import OptionError
from inlade.messages import for_project
from inlade.model.definitions import Limit
from inlade.model.options import (
    POSITIVE,
    WholeNumber,
    parse_decimal_mark,
    parse_duration,
    parse_names,
    parse_seconds,
    parse_size,
)
from inlade.model.safe_text import shown
from inlade.model.tables import TableName, parse_table_name
from inlade.model.urls import is_url, split_url
from inlade.project.wording import did_you_mean
from inlade.project.yaml.document import InvalidValue, Scalar, Tree

Schema = dict[str, Any]
Choice = TypeVar("Choice", bound=str)

ANY_TEXT: Schema = {"type": ["string", "number", "boolean"]}
STRING: Schema = {"type": "string", "minLength": 1}
VARIABLE: Schema = {"type": "string", "pattern": r"\$\{"}
FLAG: Schema = {"anyOf": [{"type": "boolean"}, VARIABLE]}

FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@contextmanager
def shared_rules() -> Iterator[None]:
    """Turn the `OptionError` of a rule from `inlade.model` into a reader's ValueError."""
    try:
        yield
    except OptionError as error:
        raise ValueError(for_project(error.fault)) from None


@dataclass(frozen=True, eq=False)
class ReadBy:
    """Annotates a type with the function that reads it."""

    read: Callable[[Tree], object]
    schema: Schema

    def __get_pydantic_core_schema__(self, _type: Any, _handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, _core: CoreSchema, _handler: GetJsonSchemaHandler) -> Schema:
        return dict(self.schema)

    def _validate(self, value: Tree) -> object:
        with shared_rules():
            return self.read(value)


def one_or_list(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def unset_message(variables: Iterable[str]) -> str:
    return f"needs ${' and $'.join(variables)}, which the environment lacks."


def scalar(value: Tree, may_be_unset: bool = False) -> Scalar:
    if isinstance(value, InvalidValue):
        raise ValueError(value.reason)
    if not isinstance(value, Scalar):
        kind = "map" if isinstance(value, dict) else "list"
        raise ValueError(f"takes one value, not a {kind}. If it is text, put it in quotes.")
    if value.unset and not may_be_unset:
        raise ValueError(unset_message(value.unset))
    if value.is_missing:
        raise ValueError("has no value. Give it one, in quotes if it starts with #, or remove the key.")
    return value


def secret(value: Tree) -> Scalar:
    """Read a value whose variable may be unset, since only some machines need it."""
    if not (result := scalar(value, may_be_unset=True)).unset:
        characters(result)
    return result


def spelling(value: Tree) -> str:
    return scalar(value).text


def cell(value: Tree) -> str | None:
    return None if scalar(value).kind == "null" else spelling(value)


def characters(value: Tree) -> str:
    content = cell(value)
    if content is None:
        raise ValueError("cannot be null. Remove the key or, if that is text, put it in quotes.")
    if not content:
        raise ValueError("is empty.")
    return content


def text(value: Tree) -> str:
    content = characters(value).strip()
    if not content:
        raise ValueError("is empty.")
    return content


def items(value: Tree) -> list[Tree]:
    return value if isinstance(value, list) else [value]


def some_items(value: Tree) -> list[Tree]:
    if value == []:
        raise ValueError("is an empty list.")
    return items(value)


def texts(value: Tree) -> tuple[str, ...]:
    return tuple(map(text, some_items(value)))


def names(value: Tree) -> tuple[str, ...]:
    return parse_names(map(text, value) if isinstance(value, list) else text(value), "")


def matching(value: Tree, pattern: str, what: str) -> re.Match[str]:
    match = re.fullmatch(pattern, spelling(value).strip(), re.IGNORECASE)
    if match is None:
        raise ValueError(f"takes {what}, not {shown(spelling(value))}.")
    return match


def flag(value: Tree) -> bool:
    return FLAGS[matching(value, f"(?a:{'|'.join(FLAGS)})", "true or false")[0].lower()]


def choice(value: Tree, choices: Iterable[Choice]) -> Choice:
    by_text = {str(option): option for option in choices}
    content = cell(value)
    word = "null" if content is None else content.strip().lower()
    if word not in by_text:
        raise ValueError(f"cannot be {shown(spelling(value))}. {did_you_mean(word, by_text)}")
    return by_text[word]


def one_of(choices: Iterable[str]) -> ReadBy:
    listed = list(choices)
    allowed = [*map(str, listed), *([None] if "null" in listed else [])]
    return ReadBy(lambda value: choice(value, listed), {"anyOf": [{"enum": allowed}, VARIABLE]})


def number_schema(numbers: WholeNumber) -> Schema:
    bounds = {"minimum": numbers.least, "maximum": numbers.most}
    return {"type": "integer"} | {name: bound for name, bound in bounds.items() if bound is not None}


def within(numbers: WholeNumber) -> ReadBy:
    return ReadBy(
        lambda value: numbers.parse(spelling(value), ""), {"anyOf": [number_schema(numbers), VARIABLE]}
    )


def at_least(least: int | None) -> ReadBy:
    return within(WholeNumber(least))


def limit(value: Tree) -> Limit:
    return Limit.parse(spelling(value), "")


def duration(value: Tree) -> timedelta:
    if (length := parse_duration(spelling(value))) is None:
        raise ValueError(f"takes a time, such as 30s, 5m, 12h or 7d, not {shown(spelling(value))}.")
    return length


def seconds(value: Tree) -> float:
    return parse_seconds(spelling(value), "")


def hook(value: Tree) -> str:
    spec = text(value)
    module, _, function = spec.partition(":")
    if module.endswith(".py") or not all(name.isidentifier() for name in (*module.split("."), function)):
        raise ValueError(f"takes MODULE:FUNCTION, as in hooks:clean for a file hooks.py, not {shown(spec)}.")
    return spec


def locale(value: Tree) -> str:
    match = matching(value, "(?a:([a-z]{2,3})(?:[-_]([a-z]{2}))?)", "a locale, such as en or de_CH")
    return match[1].lower() + (f"_{match[2].upper()}" if match[2] else "")


def location(value: Tree) -> str:
    if is_url(path := text(value)):
        split_url(path)
    return path


def size(value: Tree) -> str:
    parse_size(spelling(value))
    return text(value)


def table_name(value: Tree) -> TableName:
    return parse_table_name(text(value))


Text = Annotated[str, ReadBy(text, ANY_TEXT)]
Secret = Annotated[Scalar, ReadBy(secret, ANY_TEXT)]
Location = Annotated[str, ReadBy(location, STRING)]
Texts = Annotated[tuple[str, ...], ReadBy(texts, one_or_list(ANY_TEXT))]
Characters = Annotated[str, ReadBy(characters, STRING)]
Names = Annotated[tuple[str, ...], ReadBy(names, one_or_list(ANY_TEXT))]
Cell = Annotated[str | None, ReadBy(cell, {"type": [*ANY_TEXT["type"], "null"]})]
Flag = Annotated[bool, ReadBy(flag, FLAG)]
Positive = Annotated[int, within(POSITIVE)]
Table = Annotated[TableName, ReadBy(table_name, STRING)]
Hook = Annotated[str, ReadBy(hook, {"anyOf": [{"type": "string", "pattern": "^[^:/]+:[^:]+$"}, VARIABLE]})]
Locale = Annotated[str, ReadBy(locale, STRING)]
Spelling = Annotated[str, ReadBy(spelling, ANY_TEXT)]
Seconds = Annotated[float, ReadBy(seconds, {"type": ["string", "number"]})]
DecimalMark = Annotated[
    str,
    ReadBy(
        lambda value: parse_decimal_mark(spelling(value).strip()), {"anyOf": [{"enum": [".", ","]}, VARIABLE]}
    ),
]
GroupMark = Annotated[str, ReadBy(spelling, {"type": "string"})]
RowLimit = Annotated[
    Limit,
    ReadBy(
        limit,
        {
            "anyOf": [
                {"type": "integer", "minimum": 0},
                {"type": "string", "pattern": "^[0-9.]+ *%?$"},
                VARIABLE,
            ]
        },
    ),
]
