"""Defines the base class of every map in a project file, and gives pydantic's errors their lines."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from inlade.errors import OptionError
from inlade.messages import for_project
from inlade.model.options import POSITIVE
from inlade.model.sources import Source
from inlade.project.definitions import Keys, Place, Problem, Runnable
from inlade.project.hooks import HookReference
from inlade.project.wording import did_you_mean, quoted_name
from inlade.project.yaml.document import Document, InvalidValue, Scalar, Tree
from inlade.project.yaml.values import Schema, one_or_list, shared_rules, some_items, spelling, unset_message

Value = TypeVar("Value")
Validate = Callable[[Any], Any]


@dataclass(frozen=True)
class Entry:
    """A named part of a project, such as an import, with the context that reading it needs."""

    document: Document
    keys: Keys  # its section and its name
    tree: Tree
    project_folder: Path
    reading: str  # tells this reading of the project from others
    declared: Mapping[str, Mapping[str, Place]]  # the names in each section
    sources: dict[str, Source]  # the valid sources, which are read before the imports
    runnable: dict[str, Runnable]  # the valid imports and exports, which are read before the plans
    hooks: set[HookReference]  # the hooks of the entries that have been read so far

    @property
    def place(self) -> Place:
        return self.document.places[self.keys]

    def hook(self, spec: str | None) -> HookReference | None:
        if not spec:
            return None
        self.hooks.add(reference := HookReference(self.project_folder, spec, self.reading))
        return reference

    def unset_problem(self, *secrets: Scalar | None) -> Problem | None:
        unset = [name for secret in secrets if secret for name in secret.unset]
        return problem_at(self.document, self.keys, unset_message(unset)) if unset else None

    def require_declared(self, kind: str, name: str, key: str | None = None) -> None:
        """Check that a name of this `kind`, such as connection, is defined. `key` defaults to `kind`."""
        if name not in (known := self.declared["identities" if kind == "identity" else f"{kind}s"]):
            message = (
                f"names the {kind} {quoted_name(name)}, which is not defined. {did_you_mean(name, known)}"
            )
            raise KeyConflictError(key or kind, message)


class KeyConflictError(ValueError):
    """One key of a map conflicts with the others."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _as_map(value: Tree) -> dict[str, Tree]:
    if isinstance(value, InvalidValue):
        raise ValueError(value.reason)
    if isinstance(value, Scalar) and value.is_missing:  # as when all its lines are commented out
        return {}
    if not isinstance(value, dict):
        raise ValueError(
            "takes lines of `key: value`. Check for a dash before a key, and a space after each colon."
        )
    return value


Map = Annotated[dict[str, Value], BeforeValidator(_as_map)]


def about(description: str, default: Any = None, alias: str | None = None) -> Any:
    """Declare a key, with the sentence that editors show for it. A default of `...` makes it required."""
    return Field(default, description=description, alias=alias)


class Shape(BaseModel):
    """A map with a fixed set of keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    belongs_elsewhere: ClassVar[Mapping[str, str]] = {}  # advice for keys that people try here

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    def stated(self, *keys: str) -> list[str]:
        """Return those of the keys that the file states."""
        return [key for key in keys if {key, f"{key}_"} & self.model_fields_set]

    def forbid(self, keys: Iterable[str], reason: str) -> None:
        for key in self.stated(*keys):
            raise KeyConflictError(key, reason)

    def stated_one(self, keys: Iterable[str], advice: str = ". Keep one of them.") -> str | None:
        """Return the one that the file states, if any, of keys that exclude each other."""
        if len(stated := self.stated(*keys)) > 1:
            raise KeyConflictError(stated[1], f"cannot go with `{stated[0]}`{advice}")
        return stated[0] if stated else None

    def build(self, definition: type[Value], /, **others: Any) -> Value:
        """Build a dataclass. Each field that `others` lacks takes the key of the same name, if any."""
        names = signature(definition).parameters
        return definition(**{key: value for key, value in self if key in names} | others)

    @model_validator(mode="before")
    @classmethod
    def _advise_on_unknown_keys(cls, value: Tree) -> dict[str, Any]:
        # pydantic reports an unknown key with its value, but not with the keys that it knows.
        known = cls.known_keys()
        return {
            key: item if key in known else cls.belongs_elsewhere.get(key) or did_you_mean(key, known)
            for key, item in _as_map(value).items()
        }


@dataclass(frozen=True, eq=False)
class OrShort:
    """Annotates a map that has a short form. `read` gets what is not a map, and the map's reader."""

    read: Callable[[Tree, Validate], object]
    schema: Schema

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_wrap_validator_function(self._validate, handler(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        return {"anyOf": [*self.schema.get("anyOf", [self.schema]), handler(core)]}

    def _validate(self, value: Tree, validate: Validate) -> object:
        with shared_rules():
            return validate(value) if isinstance(value, dict | InvalidValue) else self.read(value, validate)


class OneOrList:
    """Annotates a list whose only item may stand alone."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(some_items, handler(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Schema:
        return one_or_list(handler(core)["items"])


def short_for(key: str, schema: Schema) -> OrShort:
    return OrShort(lambda value, validate: validate({key: value}), schema)


def problem_at(document: Document, keys: Keys, predicate: str) -> Problem:
    return Problem(document.places[keys], f"{_subject(keys)} {predicate}")


def newer_version(document: Document, known: int) -> Problem | None:
    """Report a file of a newer version. Report nothing else of it, since its keys may mean other things."""
    stated = document.tree.get("version") if isinstance(document.tree, dict) else None
    with suppress(ValueError, OptionError):  # reported with the other keys
        if stated is not None and (version := POSITIVE.parse(spelling(stated), "")) > known:
            message = f"is {version}, and this Inlade reads version {known}. Upgrade Inlade."
            return problem_at(document, ("version",), message)
    return None


def problems_of(
    error: ValidationError | KeyConflictError | OptionError, document: Document, keys: Keys
) -> list[Problem]:
    if isinstance(error, OptionError):
        option_keys = (*keys, error.option)
        place = document.places.get(option_keys, document.places[keys])
        return [Problem(place, f"{_subject(option_keys)} {for_project(error.fault)}")]
    if isinstance(error, KeyConflictError):
        within = (place for place in document.places if place[: len(keys)] == keys and place[-1] == error.key)
        return [problem_at(document, next(within, keys), str(error))]
    return [_problem(details, document, keys) for details in error.errors(include_url=False)]


def _problem(details: ErrorDetails, document: Document, keys: Keys) -> Problem:
    cause = details.get("ctx", {}).get("error")
    steps = [*map(str, details["loc"]), *([cause.key] if isinstance(cause, KeyConflictError) else [])]
    for step in steps:
        # A short form leaves out a key of the long one.
        if (*keys, step) in document.places:
            keys = (*keys, step)
    if details["type"] == "missing":
        return problem_at(document, keys, f"needs `{steps[-1]}`.")
    if details["type"] == "extra_forbidden":
        within = f" in {_subject(keys[:-1])}" if keys[:-1] else ""
        return Problem(
            document.places[keys], f"Unknown key {quoted_name(steps[-1])}{within}. {details['input']}"
        )
    return problem_at(document, keys, str(cause or details["msg"]))


def _subject(keys: Keys) -> str:
    return ".".join(map(quoted_name, keys)) or "The file"
