"""Finds the columns by which a child import's rows refer to their parent's."""

from collections.abc import Collection, Iterable

from inlade.errors import UsageError
from inlade.mapping.names import Catalog, find_column, listed, matches
from inlade.messages import Message, advice, joined, option
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.tables import Kind, Table


def prefix_of(definition: ImportDefinition) -> str:
    """Return what flags have before the name of a level's column: `lines/`, or nothing at the top."""
    return f"{definition.link.path}/" if definition.link else ""


def link_columns(child: ImportDefinition, catalog: Catalog) -> dict[str, str]:
    """Return each column of the child's table that its parent fills, with the parent's column."""
    assert child.link is not None
    table, parent = catalog.table(child.table), catalog.table(child.link.parent)
    stated = {find_column(table, name).name: referenced for name, referenced in child.link.columns}
    if stated and all(stated.values()):
        return {name: find_column(parent, str(referenced)).name for name, referenced in stated.items()}
    keys = [
        key for key in table.foreign_keys if key.parent == parent.name and stated.keys() <= {*key.columns}
    ]
    mapped = list(child.columns)
    unmapped = [key for key in keys if not any(matches(name, mapped) for name in key.columns)]
    choices = list(dict.fromkeys((key.columns, key.parent_columns) for key in unmapped or keys))
    prefix = prefix_of(child)
    if not choices:
        how = option("foreign_key", f"{prefix}COLUMN=PARENT_COLUMN", "foreign_key: {COLUMN: PARENT_COLUMN}")
        raise UsageError(
            f"{table.name} has no foreign key to {parent.name}{f' with {listed(stated)}' if stated else ''}. "
            + advice("{} says how a child refers to its parent.", how)
        )
    if len(choices) > 1:
        options = (
            option(
                "foreign_key", ",".join(prefix + name for name in names), f"foreign_key: [{', '.join(names)}]"
            )
            for names, _ in choices
        )
        raise UsageError(
            advice(
                "{} has several foreign keys to {}. Choose {}.",
                table.name,
                parent.name,
                joined(options, " or "),
            )
        )
    return dict(zip(*choices[0], strict=True))


def columns_for_children(parent: ImportDefinition, catalog: Catalog) -> tuple[str, ...]:
    """Return the columns of the parent's table that its children refer to."""
    names = (name for child in parent.children for name in link_columns(child, catalog).values())
    return tuple(dict.fromkeys(names))


def position_columns(table: Table, link: Collection[str]) -> list[str]:
    """Return the integer columns that are unique within a parent, as a line's number is."""
    rests = ({*key.columns} - {*link} for key in table.unique_keys if link and {*link} < {*key.columns})
    references = {name for key in table.foreign_keys for name in key.columns}
    columns = (table.column(rest.pop()) for rest in rests if len(rest) == 1 and rest.isdisjoint(references))
    return [column.name for column in columns if column.type.kind is Kind.INTEGER and not column.generated_id]


def require_separate_scopes(top: ImportDefinition, catalog: Catalog) -> None:
    """Refuse pruning that would remove the rows which another level writes to the same table."""
    levels = list(levels_of(top))
    _require_own_scope(top, levels, catalog)
    for parent in levels:
        for child in parent.children:  # a child removes rows only within its parents
            _require_own_scope(child, parent.children, catalog)


def _require_own_scope(level: ImportDefinition, rivals: Iterable[ImportDefinition], catalog: Catalog) -> None:
    table = catalog.table(level.table).name
    others = [
        other.name for other in rivals if other is not level and catalog.table(other.table).name == table
    ]
    removes = level.mode is Mode.REPLACE or level.prune
    if others and removes and not (level.prune and level.prune.scope):
        raise UsageError(
            f"{level.name} would remove the rows that {listed(others)} writes to {table}. "
            + Message("In a project file, tell", "Tell")
            + " them apart with `prune: {scope: {COLUMN: VALUE}}`."
        )
