"""Exports an import's table for the console, or writes its empty template."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from inlade.errors import NotFoundError
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.project.definitions import ProjectImport
from inlade.project.wording import quoted_name
from inlade.web.accounts.roles import Actor
from inlade.web.services.context import ConsoleContext
from inlade.workers.helper_pool import WorkerConfig

Format = Literal["xlsx", "csv", "jsonl", "parquet"]


def write_download(
    console: ConsoleContext, actor: Actor, name: str, folder: Path, format: Format, is_template: bool
) -> Path:
    """`name` may also be a child's, such as `orders.lines`."""
    entry, level = _level_named(console, name)
    if level.link or (is_template and level.children):
        ignored = {column: rule for column, rule in level.columns.items() if rule.ignored}
        level = ImportDefinition(level.name, level.table, columns=ignored)
    file = folder / f"download.{format}"
    rows = console.compute(partial(_write, entry.connection, level, file, is_template), entry)
    if not is_template:
        console.record(actor, "download", f"{rows:,} rows of {entry.connection}.{level.table}", None)
    return file


def _level_named(console: ConsoleContext, name: str) -> tuple[ProjectImport, ImportDefinition]:
    for entry in console.project.imports.values():
        for level in () if entry.impex else levels_of(entry.definition):
            if level.name == name:
                return entry, level
    raise NotFoundError(f"The project has no import {quoted_name(name)} that fills one table.")


def _write(
    connection: str, definition: ImportDefinition, file: Path, is_template: bool, config: WorkerConfig
) -> int:
    from inlade.loading.context import Database
    from inlade.tools.export.table import export_table, write_template

    with closing(Database(config.project.connection(connection))) as database:
        return (write_template if is_template else export_table)(database, definition, file).rows
