"""Binds a child that has no rows, and so perhaps no headers, for pruning the lists that are empty."""

from dataclasses import replace

from inlade.errors import GuardError
from inlade.loading.prune import REPLACING_CHILDREN
from inlade.mapping.binder import bind
from inlade.mapping.binding import Binding
from inlade.mapping.headers import foreign_key_of
from inlade.mapping.keys import is_generated_key
from inlade.mapping.names import Catalog, find_column
from inlade.mapping.parent_links import link_columns
from inlade.messages import advice
from inlade.model.definitions import Hooks, ImportDefinition, Mode
from inlade.model.feeds import Layout
from inlade.model.tables import Table


def bind_without_rows(child: ImportDefinition, table: Table, catalog: Catalog) -> Binding:
    prune = child.prune or REPLACING_CHILDREN
    if any(foreign_key_of(table, find_column(table, name).name) for name in prune.scope):
        raise GuardError(
            f"{child.name} has no rows, so it is unknown whether its scope names ids or codes. "
            "Nothing was written. Load the feed without pruning."
        )
    link = tuple(link_columns(child, catalog))
    key = _usual_key(child, table, link) if child.mode.keyed else link
    if not key and prune.set and not table.primary_key:  # hidden rows are recorded by their keys
        raise GuardError(
            f"{child.name} has no rows, so it is unknown which key of {table.name} it has. Nothing was "
            + advice("written. Name its columns with {key}.")
        )
    bounds = (child.history.start, child.history.end) if child.history else ()
    filled = {find_column(table, name).name for name in (*link, *bounds)}
    names = (find_column(table, name).name for name in (*key, *prune.within))
    headers = tuple(name for name in dict.fromkeys(names) if name not in filled)
    bare = replace(
        child,
        mode=Mode.UPDATE,
        key=key or link,
        columns={},
        where=None,
        checks={},
        newer=None,
        hooks=Hooks(),
        prune=prune,
    )
    return bind(bare, table, Layout(headers, headers, textual=False), catalog)


def _usual_key(child: ImportDefinition, table: Table, link: tuple[str, ...]) -> tuple[str, ...]:
    """Return the key that the child would have if it had rows, or nothing if only those could tell."""
    if child.key:
        return child.key
    keys = [
        key.columns
        for key in table.unique_keys
        if not is_generated_key(table, key.columns)
        and not any(table.column(name).computed for name in key.columns)
    ]
    positions = [name for name, rule in child.columns.items() if rule.position]
    within_parent = [key for key in keys if {*link} <= {*key}]
    if not within_parent and positions:
        return (positions[0],)
    choices = within_parent or ([] if table.primary_key else keys)
    return choices[0] if len(choices) == 1 and not child.history else ()
