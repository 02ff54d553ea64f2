"""Says which columns an import expects, and which of them a file's unknown headers may stand for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher

import pyarrow as pa

from inlade.errors import UsageError
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding, Input, Mistakes
from inlade.mapping.casts import Spelling, cast
from inlade.mapping.names import Catalog, loose
from inlade.model.arrays import strings
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Layout
from inlade.model.tables import Kind
from inlade.tools.export.headers import Field, expected_binding, fields_of
from inlade.web.services.uploads.questions import ExpectedColumn

_WORDS = {
    Kind.INTEGER: "a whole number",
    Kind.DECIMAL: "a number",
    Kind.FLOAT: "a number",
    Kind.BOOLEAN: "yes or no",
    Kind.DATE: "a date",
    Kind.TIME: "a time of day",
    Kind.TIMESTAMP: "a date and time",
    Kind.TIMESTAMPTZ: "a date and time",
    Kind.INTERVAL: "a duration",
    Kind.UUID: "a UUID",
    Kind.JSON: "JSON",
    Kind.ARRAY: "a list",
}
_DATES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_READINGS = (
    Spelling(".", date_format="mdy", timezone="UTC"),
    Spelling(",", date_format="dmy", timezone="UTC"),
)
_LEAST_SCORE = 0.6
_SMALL_TABLE = 50_000  # rows; a larger one is searched only through an index


def expected_columns(definition: ImportDefinition, catalog: Catalog) -> list[ExpectedColumn]:
    """Return none where they depend on the feed, as for documents or a table that is yet to be made."""
    table = catalog.get(definition.table)
    if table is None or definition.children or definition.unpivot:
        return []
    return list(map(described, fields_of(expected_binding(definition, table, catalog), catalog)))


def described(field: Field) -> ExpectedColumn:
    holds = _WORDS.get(field.type.kind, "text")
    if field.type.kind is Kind.TEXT and field.type.length:
        holds += f" of up to {field.type.length:,} characters"
    if field.parent:
        holds = f"a code from {field.parent}"
    return ExpectedColumn(field.header, holds, field.is_key, field.is_required, list(field.choices))


def level_bindings(
    definition: ImportDefinition, layout: Layout, catalog: Catalog
) -> Iterator[tuple[str, Binding]]:
    """Bind each level as far as the file's own headers allow. Also yield what those start with."""
    for level in levels_of(definition):
        prefix = f"{level.path}/" if level.path and not definition.group_by else ""
        names = tuple(name.removeprefix(prefix) for name in layout.columns if name.startswith(prefix))
        with suppress(UsageError):
            if table := catalog.get(level.table):
                own = replace(layout, columns=names, headers=names)
                yield prefix, bind(level, table, own, catalog, Mistakes(collecting=True))


def suggestions(
    samples: dict[str, list[str]], fields: Sequence[Field], expected: Binding, catalog: Catalog
) -> dict[str, str]:
    """Match headers with columns, best first: by their names, their types, and the values in the table."""
    inputs = {value.rule.source: value for value in expected.inputs}
    scores = []
    for field in fields:
        stored = _stored_among(
            inputs.get(field.header), {*(cell for cells in samples.values() for cell in cells)}, catalog
        )
        for header, cells in samples.items():
            score = SequenceMatcher(None, loose(header), loose(field.header)).ratio()
            if cells and field.type.kind in _WORDS:
                score += (0.6 if field.type.kind in _DATES else 0.35) if _fits(cells, field) else -1
            elif cells:
                score += sum(cell in stored or cell in field.choices for cell in cells) / len(cells)
            scores.append((score, header, field.header))
    chosen: dict[str, str] = {}
    for score, header, column in sorted(scores, key=lambda scored: -scored[0]):
        if score >= _LEAST_SCORE and header not in chosen and column not in chosen.values():
            chosen[header] = column
    # Where only one pair is left and its cells fit, there is little else that it could be.
    left = [
        (score, header, column)
        for score, header, column in scores
        if header not in chosen and column not in chosen.values()
    ]
    fitting = [(header, column) for score, header, column in left if score >= 0.35]
    return chosen | dict(fitting if len(fitting) == 1 else ())


def _fits(cells: list[str], field: Field) -> bool:
    return any(
        cast(strings(cells), field.type, spelling)[0].null_count * 4 <= len(cells) for spelling in _READINGS
    )


def _stored_among(value: Input | None, cells: set[str], catalog: Catalog) -> set[str]:
    if value is None or value.column.type.kind is not Kind.TEXT or not cells:
        return set()
    table, name, target = value.table, value.column.name, catalog.target
    if (
        not any(index[:1] == (name,) for index in table.indexes)
        and target.estimate_rows(table) > _SMALL_TABLE
    ):
        return set()
    sought = cast(strings(sorted(cells)), value.column.type, Spelling())[0].drop_null().unique()
    batches = target.fetch(table, [name], pa.table({name: sought}))
    return {cell for batch in batches for cell in batch[name].to_pylist()} & cells
