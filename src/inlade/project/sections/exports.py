"""Reads the entries of `imports` that write a file."""

from typing import Annotated, Self

from pydantic import model_validator

from inlade.model.definitions import Hooks
from inlade.model.urls import WEB, Access, is_url, split_url
from inlade.project.definitions import ProjectExport
from inlade.project.paths import absolute_folder
from inlade.project.sections.feeds import Feed
from inlade.project.sections.imports import ImportShape
from inlade.project.sections.rules import GuardsShape
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Entry, KeyConflictError, Shape, about
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import STRING, Hook, Names, ReadBy, Seconds, Text, at_least

_SUFFIXES = (".parquet", ".csv", ".tsv", ".xlsx")


def _file(value: Tree) -> str:
    if not (path := values.text(value)).lower().endswith(_SUFFIXES):
        raise ValueError(f"takes a file whose name ends in {', '.join(_SUFFIXES)}.")
    if is_url(path) and split_url(path).scheme in WEB:
        raise ValueError("cannot be written over HTTP. Name a file, or a URL such as s3:// or sftp://.")
    return path


class DestinationShape(Shape):
    """A file to write."""

    file: Annotated[str, ReadBy(_file, STRING)] = about(
        "A .parquet, .csv, .tsv or .xlsx file, or its URL.", ...
    )
    known_hosts: Text | None = about("The file of trusted SFTP host keys. Default: ~/.ssh/known_hosts.")
    ssh_key: Text | None = about("The private key for SFTP. Default: the agent, and ~/.ssh.")

    def access(self, entry: Entry) -> Access:
        known_hosts, key = (
            path and str(entry.document.path_of(path)) for path in (self.known_hosts, self.ssh_key)
        )
        return Access(known_hosts=known_hosts, ssh_key=key).with_secrets_of([self.file])


class ExportShape(Shape):
    """One feed into one file, as it is."""

    belongs_elsewhere = dict.fromkeys(
        ImportShape.known_keys(), "An export writes rows as they are. Shape them with `query`, under `from`."
    )

    from_: Feed = about("The feed.", ..., alias="from")
    into: DestinationShape = about("The file.", ...)
    tags: Names = about("Labels for this export.", ())
    order: Annotated[int, at_least(None)] = about("Among exports, lower goes first.", 0)
    needs: Names = about("Imports that must have loaded first, where a run has them too.", ())
    timeout: Seconds | None = about("How long its job in a plan may take.")
    guards: GuardsShape | None = about("The guards to switch off, as in {shrink: false}.")
    before: Hook | None = about("MODULE:FUNCTION to call before the export.")
    after: Hook | None = about("MODULE:FUNCTION to call once the file is in place.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.from_.incremental or self.from_.pick == "each":
            raise KeyConflictError(
                "from", "cannot be `incremental` or `pick: each`: an export replaces its file."
            )
        return self


def read_export(entry: Entry) -> ProjectExport:
    shape = ExportShape.model_validate(entry.tree, context=entry)
    return shape.build(
        ProjectExport,
        name=entry.keys[-1],
        source=shape.from_.definition(entry),
        read=shape.from_.options(),
        file=absolute_folder(entry.document.folder, shape.into.file),
        access=shape.into.access(entry),
        hooks=Hooks(before=entry.hook(shape.before), after=entry.hook(shape.after)),
        place=entry.place,
        guards_off=shape.guards.switched_off() if shape.guards else frozenset(),
    )
