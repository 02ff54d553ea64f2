"""Chooses the columns that rows are matched on."""

from collections.abc import Collection, Iterable

from inlade.errors import UsageError
from inlade.mapping.names import find_column, listed
from inlade.mapping.parent_links import prefix_of
from inlade.messages import PASS, advice, joined, key_option, map_option, mode_option
from inlade.model.definitions import ImportDefinition
from inlade.model.tables import Check, Equality, Folding, KeyEquality, PartialKey, Table, UniqueKey


def choose_key(definition: ImportDefinition, table: Table, supplied: Collection[str]) -> tuple[str, ...]:
    if not definition.mode.keyed:
        return ()
    prefix = prefix_of(definition)
    if definition.key:
        key = tuple(dict.fromkeys(find_column(table, name).name for name in definition.key))
        missing = [name for name in key if name not in supplied]
        if missing:
            raise UsageError(
                f"The feed does not supply the key column {listed(missing)} of {table.name}. "
                + advice("Name its header with {}.", map_option(missing[0], prefix))
            )
        return key
    choices = {
        frozenset(key.columns): key.columns for key in table.unique_keys if set(key.columns) <= set(supplied)
    }
    # A key that contains another, such as (tenant, id) beside (id), says nothing more.
    minimal = [key for members, key in choices.items() if not any(other < members for other in choices)]
    business = [key for key in minimal if not is_generated_key(table, key)]
    if len(business or minimal) == 1:
        return (business or minimal)[0]
    if minimal:
        options = joined((key_option(key, prefix) for key in minimal), " or ")
        raise UsageError(
            advice("The feed supplies several unique keys of {}. Choose one: {}.", table.name, options)
        )
    for partial in _partial_keys(table, supplied):
        names = partial.key.columns
        raise UsageError(
            f"In {table.name}, {', '.join(names)} is unique only where {partial.condition.sql}. "
            + advice("To match those rows by it, {} {}. ", PASS, key_option(names, prefix))
            + advice("Or add every row with {}.", mode_option("replace" if prefix else "append", prefix))
        )
    keys = listed(f"({', '.join(key.columns)})" for key in table.unique_keys)
    raise UsageError(
        (
            f"The feed supplies no unique key of {table.name}, which has {keys}. "
            if keys
            else f"{table.name} has no unique key. "
        )
        + f"The feed fills {listed(supplied) or 'no column'}. "
        + advice("Name the columns to match on with {key}, fill a missing one with {map}, ")
        + advice("or add every row with {mode:append}.")
    )


def is_generated_key(table: Table, columns: tuple[str, ...]) -> bool:
    return columns == table.primary_key and any(table.column(name).generated_id for name in columns)


def covering_key(table: Table, columns: Collection[str]) -> UniqueKey | None:
    """Return a unique key within the columns. Of several, the one with the loosest comparison wins."""
    return _loosest(key for key in table.unique_keys if set(key.columns) <= set(columns))


def key_condition(table: Table, columns: Collection[str]) -> Check | None:
    """Return the condition under which partial indexes make the columns unique.

    Return None if a full index covers the columns, or if the condition uses no other column.
    """
    conditions = [partial.condition for partial in _partial_keys(table, columns)]
    names = tuple(dict.fromkeys(name for condition in conditions for name in condition.columns))
    if set(names) <= set(columns) or covering_key(table, columns):
        return None
    # Unlike a CHECK, an index takes NULL for false.
    sql = " or ".join(f"({condition.sql}) is true" for condition in conditions)
    return Check(sql, sql, names)


def equality_of(table: Table, columns: Collection[str], name: str, ignore_case: bool) -> KeyEquality:
    """Return how one column of a key is compared: as asked, or as its unique index or the column does."""
    of_column = table.column(name).equality
    key = covering_key(table, columns) or _loosest(partial.key for partial in _partial_keys(table, columns))
    equality = key.equalities[key.columns.index(name)] if key and name in key.columns else of_column
    is_caseless = of_column is Equality.COLLATION or (isinstance(equality, Folding) and equality.function)
    return Equality.ANY_CASE if ignore_case and not is_caseless else equality


def _partial_keys(table: Table, columns: Collection[str]) -> list[PartialKey]:
    return [partial for partial in table.partial_keys if set(partial.key.columns) <= set(columns)]


def _loosest(keys: Iterable[UniqueKey]) -> UniqueKey | None:
    return max(
        keys, key=lambda key: sum(equality is not Equality.EXACT for equality in key.equalities), default=None
    )
