"""Exports a table, by itself or in the terms of an import, or writes an import's empty template."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from inlade.errors import OptionError, StorageError, UsageError
from inlade.formats.atomic_files import atomic_write
from inlade.formats.sheets.writer import SheetColumn
from inlade.loading.context import Database
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Mistakes
from inlade.mapping.large_cells import long_columns
from inlade.mapping.names import Catalog, find_column, listed, matches
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.stamped_imports import obstacle_to_stamps, stamped_key, without_conversions
from inlade.mapping.workspace import Workspace
from inlade.model.definitions import ImportDefinition, Mode, NewColumns
from inlade.model.feeds import STAMP
from inlade.model.options import DEFAULT_MEMORY, parse_size
from inlade.model.results import ExportResult
from inlade.model.tables import Kind, Table
from inlade.tools.export.files import WRITERS, Content
from inlade.tools.export.headers import (
    Field,
    expected_binding,
    fields_of,
    headers_for,
    layout_of,
    without_generated_ids,
)
from inlade.tools.export.rows import ExportedRows


@contextmanager
def reading(database: Database) -> Iterator[Catalog]:
    database.target.begin(writing=False)
    try:
        yield database.catalog
    finally:
        database.target.rollback()


def export_table(
    database: Database,
    definition: ImportDefinition,
    file: Path,
    where: str | None = None,
    columns: Sequence[str] = (),
) -> ExportResult:
    """Write the rows so that the import takes them back or, if it cannot, so that `inlade load` does."""
    suffix = _suffix_of(file)
    with TemporaryDirectory("-inlade") as folder, reading(database) as catalog:
        table = catalog.table(definition.table)
        if any(column.name == STAMP for column in table.columns):
            raise UsageError(f"{table.name} cannot be exported, as it has a column {STAMP} of its own.")
        if obstacle_to_loading(definition, catalog):
            ignored = {name: rule for name, rule in definition.columns.items() if rule.ignored}
            definition = ImportDefinition(definition.name, definition.table, columns=ignored)
        memory = parse_size(DEFAULT_MEMORY)
        with closing(
            Workspace(Path(folder, "spill"), memory, long_columns=long_columns([table]))
        ) as workspace:
            snapshots = Snapshots(workspace, lambda: database.target, ())
            rows = _rows(workspace, snapshots, catalog, without_conversions(definition, None), where, columns)
            fields = {field.header: field for field in fields_of(rows.binding, catalog)}
            database.target.rollback()  # writing a workbook takes long, and must hold no lock

            def batches(with_stamps: bool) -> Iterator[list[pa.Array]]:
                return (list(batch.values()) for batch in rows.batches(suffix == ".csv", with_stamps))

            sheet = [_sheet_column(fields[header]) for header in rows.headers]
            sheet.append(SheetColumn(STAMP, Kind.TEXT, is_aside=True))
            _write(file, Content(table.name.name, sheet, batches(True), lambda: batches(False)))
    return ExportResult(str(table.name), str(file), rows.count, (*rows.headers, STAMP))


def write_template(
    database: Database, definition: ImportDefinition, file: Path, columns: Sequence[str] = ()
) -> ExportResult:
    """Write the headers that the import takes, and no row."""
    _suffix_of(file)
    with reading(database) as catalog:
        table = catalog.table(definition.table)
        binding = expected_binding(definition, table, catalog)
        fields = fields_of(binding, catalog)
        if columns:
            wanted = {*_chosen_columns(definition, table, catalog, columns), *binding.key_columns}
            fields = [field for field in fields if field.column in wanted]
    _write(file, Content(table.name.name, list(map(_sheet_column, fields)), ()))
    return ExportResult(str(table.name), str(file), 0, tuple(field.header for field in fields))


def obstacle_to_loading(definition: ImportDefinition, catalog: Catalog) -> str | None:
    """Say why the import could not load an export of its own table, if it could not."""
    if obstacle := obstacle_to_stamps(definition):
        return obstacle
    table, plain = catalog.table(definition.table), without_conversions(definition, None)
    mistakes = Mistakes(collecting=True)
    _bound(plain, table, catalog, without_generated_ids(plain, table), (), mistakes)
    is_of_feed = any(mistake.keys[:1] in (("where",), ("checks",)) for mistake in mistakes.found)
    return "checks columns of its feed that the table lacks" if is_of_feed else None


def _suffix_of(file: Path) -> str:
    if (suffix := file.suffix.lower()) not in WRITERS:
        raise UsageError(f"The name of the file must end in one of {listed(WRITERS)}, which says its format.")
    return suffix


def _rows(
    workspace: Workspace,
    snapshots: Snapshots,
    catalog: Catalog,
    definition: ImportDefinition,
    where: str | None,
    columns: Sequence[str],
) -> ExportedRows:
    """Ids take the place of codes, and of a business key, where some rows lack those."""
    table = catalog.table(definition.table)
    names = usual = without_generated_ids(definition, table)
    if columns:
        names = _chosen_columns(definition, table, catalog, columns)
        key = () if stamped_key(table, names) else stamped_key(table, usual)
        names = [*(name for name in key if name not in names), *names]
    rows = ExportedRows(workspace, snapshots, _bound(definition, table, catalog, names), where)
    as_ids = {name for name in rows.columns_without_codes() if not matches(name, list(definition.columns))}
    needs_ids = not definition.key and rows.has_empty_key()
    ids = [name for name in table.primary_key if name not in names] if needs_ids else []
    if not (as_ids or ids):
        return rows
    return ExportedRows(
        workspace, snapshots, _bound(definition, table, catalog, [*ids, *names], as_ids), where
    )


def _chosen_columns(
    definition: ImportDefinition, table: Table, catalog: Catalog, columns: Sequence[str]
) -> list[str]:
    """A foreign key may also be named by its header, as in `warehouse`."""
    by_header = {
        header: column.name
        for column in table.stored_columns
        for header in headers_for(definition, table, catalog, [column.name])
    }
    names = [
        by_header[headers[0]]
        if (headers := matches(name, list(by_header)))
        else find_column(table, name).name
        for name in columns
        if name != STAMP
    ]
    for name in (name for name in names if table.column(name).computed):
        raise OptionError("columns", f"names {name}, which the database computes, so it cannot be loaded.")
    return list(dict.fromkeys(names))


def _bound(
    definition: ImportDefinition,
    table: Table,
    catalog: Catalog,
    names: Sequence[str],
    as_ids: Collection[str] = (),
    mistakes: Mistakes | None = None,
) -> Binding:
    is_keyed = definition.mode.keyed and (definition.key or stamped_key(table, names))
    if not is_keyed:
        definition = replace(definition, mode=Mode.APPEND, key=(), prune=None, history=None, newer=None)
    elif definition.mode is Mode.DELETE:  # which would bind only the key
        definition = replace(definition, mode=Mode.UPSERT)
    layout = layout_of([*headers_for(definition, table, catalog, names, as_ids), STAMP])
    return bind(replace(definition, new_columns=NewColumns.IGNORE), table, layout, catalog, mistakes)


def _sheet_column(field: Field) -> SheetColumn:
    return SheetColumn(field.header, field.type.kind, field.type.scale, field.choices)


def _write(file: Path, content: Content) -> None:
    try:
        with atomic_write(file) as opened:
            WRITERS[_suffix_of(file)](opened, content)
    except OSError as error:
        raise StorageError(f"Cannot write {file}: {error.strerror or error}.") from error
