"""Helps to find the mistakes in a document import from its feed's headers, and to say where they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from inlade.errors import FeedError, GuardError, HookError, UsageError
from inlade.formats.list_tree import ListTree
from inlade.loading.documents.headers import LevelHeaders, divide_headers
from inlade.loading.documents.lists import source_columns
from inlade.mapping.binding import Binding, Lookup
from inlade.mapping.names import Catalog
from inlade.mapping.parent_links import prefix_of
from inlade.messages import advice, option
from inlade.model.child_imports import levels_of
from inlade.model.definitions import ImportDefinition
from inlade.model.documents import RECORD
from inlade.model.feeds import Layout

_IN_CHILD = "In the child "


@contextmanager
def naming_child(child: ImportDefinition) -> Iterator[None]:
    """Have an error in the block say which child it is about, unless it names one further down."""
    try:
        yield
    except (UsageError, FeedError, GuardError, HookError) as error:
        if not child.link or error.message.startswith(_IN_CHILD):
            raise
        message = f"{_IN_CHILD}{child.name}: " + error.message
        if isinstance(error, GuardError):
            raise GuardError(message, error.guard) from error
        kind = next(kind for kind in (UsageError, FeedError, HookError) if isinstance(error, kind))
        raise kind(message) from error


def levels_with_headers(definition: ImportDefinition, sent: Layout, catalog: Catalog) -> list[LevelHeaders]:
    """Return the levels whose headers the feed shows. A list in a cell, or with no item, shows none."""
    if not definition.group_by and RECORD not in sent.columns:
        lists = ListTree(definition.read.children)
        source_columns(sent, lists)
        own = {
            name: header
            for name, header in zip(sent.columns, sent.headers, strict=True)
            if not lists.list_at(name)
        }
        sent = replace(sent, columns=tuple(own), headers=tuple(own.values()))
    levels = list(divide_headers(definition, sent, catalog))
    for level in levels:
        _ = level.group_by  # raises if a header is missing
    return [level for level in levels if level.in_feed.keys() - level.inherited.keys()]


def lookups_in_children(binding: Binding, catalog: Catalog) -> Iterator[tuple[str, Lookup, str]]:
    """Yield each column that refers to a table which a level below it writes, its look-up, and advice."""
    definition, table = binding.definition, binding.table.name
    below = {found.name for level in levels_of(definition) if (found := catalog.get(level.table))} - {table}
    prefix = prefix_of(definition)
    for assignment in binding.assignments:
        name, lookup = assignment.column.name, assignment.value
        if isinstance(lookup, Lookup) and lookup.parent.name in below:
            yield (
                name,
                lookup,
                f"{table}.{name} is looked up in {lookup.parent.name} before the children of "
                f"{definition.name} are written, so it cannot refer to a new child. "
                + advice("Leave it out with {}, ", option("ignore_column", prefix + name, f"{name}: false"))
                + advice(
                    "and fill it with a second import of the same feed into {}, with {mode:update}.", table
                ),
            )
