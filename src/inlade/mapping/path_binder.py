"""Binds a look-up along a path to the tree that it walks, and refuses those that cannot be right."""

from collections.abc import Collection, Mapping, Sequence

from inlade.errors import UsageError
from inlade.mapping.binding import Lookup, Tree
from inlade.mapping.constants import cast_constant
from inlade.mapping.names import find_column, listed
from inlade.model.definitions import ColumnRule, IfUnknown, ImportDefinition, PathRule
from inlade.model.tables import Column, ColumnType, Kind, Table


def bind_tree(rule: PathRule, table: Table, parts: Mapping[str, ColumnRule]) -> Tree:
    """`parts` are the columns of `by`, with their rules."""
    parent, referenced, shared = _self_reference(rule, table)
    if rule.root is None and not parent.nullable:
        raise UsageError(
            f"{table.name}.{parent.name} is never NULL, so no path can start. Say what it holds in the top "
            "rows, as in `path: {separator: ..., root: 0}`."
        )
    fill = {find_column(table, name).name: part for name, part in rule.fill.items()}
    root = cast_constant(parent, rule.root)
    return Tree(rule, _name_column(rule, table, parts), parent, referenced, shared, root, fill)


def whole_path_column(tree: Tree) -> Column:
    """Return the column that a cell is cast to. Only its segments must fit the tree's own."""
    return Column(tree.name.name, ColumnType(Kind.TEXT, "text"))


def check_columns(tree: Tree, table: Table, by: Collection[str], on_create: Collection[str]) -> None:
    if missing := [name for name in tree.shared if name not in by]:
        raise UsageError(
            f"A row of {table.name} refers to its parent by {listed(missing)} too. Add that to `by`."
        )
    filled = [tree.parent.name, *tree.fill, *by, *(name for name in on_create if name not in by)]
    if repeated := [name for name in dict.fromkeys(filled) if filled.count(name) > 1]:
        raise UsageError(
            f"The path fills {table.name}.{repeated[0]}, so nothing else in the look-up can name it."
        )


def check_shared_tree(lookup: Lookup, earlier: Sequence[Lookup]) -> None:
    """Look-ups that tell nodes apart in different ways would each create their own copy."""
    creating = [other for other in (*earlier, lookup) if other.if_unknown is IfUnknown.CREATE]
    ways = {
        (other.tree.name.name, other.tree.root, frozenset((by.column.name, by.equality) for by in other.by))
        for other in creating
        if other.tree
        and lookup.tree
        and (other.parent, other.tree.parent) == (lookup.parent, lookup.tree.parent)
    }
    if len(ways) > 1:
        raise UsageError(
            f"Two look-ups create rows of {lookup.parent.name} along paths, so they need the same columns in "
            "`by`, the same `ignore_case` and the same `root`."
        )


def check_own_tree(
    lookup: Lookup, tree: Tree, column: Column, definition: ImportDefinition, key: Collection[str]
) -> None:
    """Check a path into the import's own table, whose rows must not be renamed or moved under it."""
    table = lookup.parent.name
    if column != tree.parent:
        if definition.mode.inserts or lookup.if_unknown is IfUnknown.CREATE:
            raise UsageError(
                f"The paths of {column.name} may lead to rows of {table} that this import adds. Load the "
                f"tree first, and {column.name} in a second import, with `mode: update` and no `create`."
            )
        return
    wanted = [tree.parent.name, *(part.column.name for part in lookup.by)]
    if set(key) != set(wanted) or (tree.root is None and not definition.key_nulls_match):
        raise UsageError(
            f"A feed that gives the parents of {table} as paths must match its rows by their place in the "
            f"tree. Write `key: {{columns: [{', '.join(wanted)}], nulls_match: true}}`, or look "
            f"{column.name} up by a unique code, with no `path`."
        )


def _self_reference(rule: PathRule, table: Table) -> tuple[Column, Column, tuple[str, ...]]:
    """Return the column that refers to a row's parent, the one referred to, and the key's other columns."""
    references = {}
    for key in (key for key in table.foreign_keys if key.parent == table.name):
        pairs = list(zip(key.columns, key.parent_columns, strict=True))
        links = [(name, referenced) for name, referenced in pairs if name != referenced]
        if len(links) == 1:
            references[links[0][0]] = links[0][1], tuple(name for name, other in pairs if name == other)
    if rule.parent is None and len(references) != 1:
        found = f"refers to itself by {listed(references)}" if references else "has no foreign key to itself"
        raise UsageError(
            f"{table.name} {found}. Name the column that holds a row's parent, as in "
            f"`path: {{separator: ..., parent: {next(iter(references), 'parent_id')}}}`."
        )
    parent = find_column(table, rule.parent or next(iter(references)))
    if parent.name in references:
        referenced, shared = references[parent.name]
        return parent, table.column(referenced), shared
    if any(key.columns == (parent.name,) for key in table.foreign_keys):
        raise UsageError(f"{table.name}.{parent.name} refers to another table, so no path leads along it.")
    if len(table.primary_key) != 1 or table.primary_key == (parent.name,):
        raise UsageError(
            f"{table.name}.{parent.name} has no foreign key, so it needs a primary key of one other column "
            "to refer to."
        )
    return parent, table.column(table.primary_key[0]), ()


def _name_column(rule: PathRule, table: Table, parts: Mapping[str, ColumnRule]) -> Column:
    names = [name for name, part in parts.items() if part.lookup is None]
    if rule.column is not None:
        stated = find_column(table, rule.column).name
        names = [name for name in names if name == stated]
    texts = [name for name in names if table.column(name).type.kind is Kind.TEXT]
    for candidates in (names, [name for name in texts if parts[name].constant is None]):
        if len(candidates) == 1:
            return table.column(candidates[0])
    raise UsageError(
        "Say which column of `by` holds the names along the path, as in "
        "`path: {separator: ..., column: name}`. It cannot have a look-up of its own."
    )
