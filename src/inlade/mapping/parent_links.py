"""Finds the columns by which a child import's rows refer to their parent's."""

from inlade.errors import UsageError
from inlade.mapping.names import Catalog, find_column, listed, matches
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition, Mode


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
    if not choices:
        raise UsageError(
            f"{table.name} has no foreign key to {parent.name}{f' with {listed(stated)}' if stated else ''}. "
            "In a project file, `foreign_key: {COLUMN: PARENT_COLUMN}` says how a child refers to its parent."
        )
    if len(choices) > 1:
        options = " or ".join(f"`foreign_key: [{', '.join(columns)}]`" for columns, _ in choices)
        raise UsageError(
            f"{table.name} has several foreign keys to {parent.name}. In a project file, choose {options}."
        )
    return dict(zip(*choices[0], strict=True))


def columns_for_children(parent: ImportDefinition, catalog: Catalog) -> tuple[str, ...]:
    """Return the columns of the parent's table that its children refer to."""
    names = (name for child in parent.children for name in link_columns(child, catalog).values())
    return tuple(dict.fromkeys(names))


def require_separate_scopes(top: ImportDefinition, catalog: Catalog) -> None:
    """Refuse pruning that would remove the rows which another level writes to the same table."""
    levels = list(levels_of(top))
    for rivals in (levels, *(level.children for level in levels)):
        for level in rivals[:1] if rivals is levels else rivals:
            table = catalog.table(level.table).name
            others = [
                other.name
                for other in rivals
                if other is not level and catalog.table(other.table).name == table
            ]
            removes = level.mode is Mode.REPLACE or level.prune
            if others and removes and not (level.prune and level.prune.scope):
                raise UsageError(
                    f"{level.name} would remove the rows that {listed(others)} writes to {table}. "
                    "Tell them apart with `prune: {scope: {COLUMN: VALUE}}`."
                )
