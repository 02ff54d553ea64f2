"""Reads the entries of `imports` that run ImpEx."""

import glob
import os
from dataclasses import replace
from typing import Annotated, Self, cast

from pydantic import ValidationInfo, field_validator, model_validator

from inlade.model.definitions import Hooks, ImpexDefinition, ImportDefinition, Mode
from inlade.model.file_names import IMPEX_SUFFIX
from inlade.model.sources import FileFeed
from inlade.model.tables import TableName
from inlade.model.urls import WEB, file_name, is_url, split_url
from inlade.project.definitions import ProjectImport
from inlade.project.sections.connections import ACCESS_KEYS
from inlade.project.sections.feeds import Feed, FeedShape
from inlade.project.sections.imports import ImportShape
from inlade.project.sections.rules import GuardsShape
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Entry, KeyConflictError, Map, OrShort, Shape, Validate, about
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import (
    STRING,
    Characters,
    Flag,
    Hook,
    Locale,
    Names,
    RowLimit,
    Seconds,
    Spelling,
    Text,
    at_least,
)

_OF_FILES = ("path", "source", "pick", "encoding", "delimiter", *ACCESS_KEYS)
_NEEDS_HEADER = "is for plain CSV rows, so it needs a `header` under `impex`."
_INSTEAD = {
    "header_row": "To pass over a line of headers, write `skip_lines: 1` under `impex`.",
    "column_names": "The `header` under `impex` names the columns of plain CSV rows.",
    "timezone": "It belongs in the binding.",
    "incremental": "A hot folder takes each file once.",
} | dict.fromkeys(("decimal", "thousands", "date_format"), "A `locale` or a column's modifiers say that.")


class ImpexOptionsShape(Shape):
    """How the files are run as ImpEx."""

    binding: Text | None = about("The file that says how types lie in tables, where names do not.")
    header: Characters | None = about("Macros and one header line, to put over files of plain CSV rows.")
    skip_lines: Annotated[int, at_least(0)] = about("With `header`: the lines before the rows.", 0)
    skip_scripts: Flag = about("Pass over scripts and user rights, instead of stopping.", False)
    properties: Map[Spelling] = about("What `$config-NAME` reads, over those of the binding.", {})
    locale: Locale | None = about("How numbers and dates read until a file sets its own.")
    files: Text | None = about("The only folder that the file-reading translators may read.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.header:
            self.forbid(["skip_lines"], _NEEDS_HEADER)
        return self


def _short_options(value: Tree, validate: Validate) -> object:
    values.matching(value, "(?a:true|yes|on)", "true, or a map such as {binding: binding.yaml}")
    return validate({})


class ImpexShape(Shape):
    """ImpEx files into the tables that their headers name."""

    belongs_elsewhere = (
        dict.fromkeys(
            ImportShape.known_keys(), "It does not go with `impex`, whose headers say what is written."
        )
        | dict.fromkeys(_OF_FILES, "It belongs under `from`, as in from: {path: ..., KEY: ...}.")
        | dict.fromkeys(ImpexOptionsShape.known_keys(), "It belongs under `impex`, as in impex: {KEY: ...}.")
        | {"rejects": "Rejected ImpEx lines are kept with the run, and in a hot folder beside their file."}
    )

    from_: Feed = about("A file, folder or glob, a list of them, or a map.", ..., alias="from")
    into: Annotated[str, values.ReadBy(values.text, STRING)] = about("The connection.", ...)
    impex: Annotated[ImpexOptionsShape, OrShort(_short_options, {"const": True})] = about(
        "true, or a map: the files are ImpEx.", ...
    )
    max_rejects: RowLimit | None = about("With more rejects than this number or share, write nothing.")
    guards: GuardsShape | None = about("The guards to switch off, of `rejects` and `order`.")
    tags: Names = about("Labels for this import.", ())
    order: Annotated[int, at_least(None)] = about(
        "Among imports that do not depend on each other, lower goes first.", 0
    )
    needs: Names = about("Imports that must have loaded first, where a run has them too.", ())
    timeout: Seconds | None = about("How long its job in a plan may take.")
    before: Hook | None = about("MODULE:FUNCTION to call before the files are read.")
    after: Hook | None = about("MODULE:FUNCTION to call once the import has committed.")

    @field_validator("from_")
    @classmethod
    def _check_feed(cls, feed: FeedShape, info: ValidationInfo) -> FeedShape:
        for key in feed.stated(*(key for key in FeedShape.known_keys() if key not in _OF_FILES)):
            raise KeyConflictError(key, f"does not go with `impex`. {_INSTEAD.get(key, 'Remove it.')}")
        if not isinstance(definition := feed.definition(cast(Entry, info.context)), FileFeed):
            raise ValueError("needs `path`, as ImpEx comes in files.")
        if definition.source.is_scheduled:
            raise KeyConflictError("source", "has `refresh: scheduled`, and ImpEx is not staged in the lake.")
        return feed

    @field_validator("into")
    @classmethod
    def _check_connection(cls, into: str, info: ValidationInfo) -> str:
        entry, connection = cast(Entry, info.context), into.partition(".")[0]
        if into not in entry.declared["connections"] and connection in entry.declared["connections"]:
            raise ValueError(f"takes just the connection, {connection}, as ImpEx headers name the tables.")
        entry.require_declared("connection", into, "into")
        return into

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.from_.delimiter and not self.impex.header:
            raise KeyConflictError("from", f"has `delimiter`, which {_NEEDS_HEADER}")
        return self


def read_impex(entry: Entry) -> ProjectImport:
    shape = ImpexShape.model_validate(entry.tree, context=entry)
    name, options, path_of = entry.keys[-1], shape.impex, entry.document.path_of
    feed = cast(FileFeed, shape.from_.definition(entry))
    suffix = ".csv" if options.header else IMPEX_SUFFIX
    definition = ImportDefinition(
        name=name,
        table=TableName(f"ImpEx of {name}"),  # until its files have named theirs
        read=shape.from_.options(),
        mode=Mode.APPEND,  # as INSERT lines and appended elements do, so it is never simply repeated
        max_rejects=shape.max_rejects,
        hooks=Hooks(before=entry.hook(shape.before), after=entry.hook(shape.after)),
        guards_off=shape.guards.switched_off() if shape.guards else frozenset(),
    )
    return shape.build(
        ProjectImport,
        definition=definition,
        source=replace(feed, paths=tuple(_files_in(path, suffix) for path in feed.paths)),
        connection=shape.into,
        memory_limit=None,
        place=entry.place,
        places=entry.document.places_within(entry.keys, entry.tree),
        impex=options.build(ImpexDefinition, binding=path_of(options.binding), files=path_of(options.files)),
    )


def _files_in(path: str, suffix: str) -> str:
    """Narrow a folder to its files with the suffix, since media and data often lie beside them."""
    has_no_ending = "." not in file_name(path) and not glob.has_magic(file_name(path))
    if is_url(path):
        is_folder = has_no_ending and split_url(path).scheme not in WEB
        return f"{path.rstrip('/')}/*{suffix}" if is_folder else path
    is_folder = os.path.isdir(path) or (has_no_ending and not os.path.lexists(path) and "*" not in path)  # noqa: PTH112
    return f"{glob.escape(path)}/*{suffix}" if is_folder else path
