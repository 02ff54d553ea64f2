"""Joining rows with a snapshot. DuckDB cannot spill a join of wide rows, so those are joined in slices."""

from collections.abc import Iterator

from inlade.mapping.workspace import Workspace


def with_stored(given: str, stored: str, equal: str) -> str:
    """A query for the rows of `given`, each with its stored row's columns and `found`."""
    return f"""
        select * exclude (is_stored), is_stored is not null as found
        from {given} left join (select *, true as is_stored from {stored}) on {equal}
    """


def in_slices(workspace: Workspace, given: str, position: str, stored: str, equal: str) -> Iterator[str]:
    """Queries that together give `with_stored`. `position` numbers the given rows, roughly in their order."""
    size = workspace.most_rows_to_join()
    if size is None or workspace.count(stored) <= size:
        yield with_stored(given, stored, equal)
        return
    # Once the stored rows are in the order of the given ones, each slice reads only its own part of both.
    workspace.create(
        "pairs",
        f"select {position} as sought, {stored}.rowid as stored_at from {given} join {stored} on {equal}",
    )
    workspace.create(
        "aligned",
        f"select sought, {stored}.* from {stored} join pairs on {stored}.rowid = stored_at order by sought",
    )
    last = workspace.value(f"select max({position}) from {given}") or 0
    for first in range(0, last + 1, size):
        within = f"between {first} and {first + size - 1}"
        yield with_stored(
            f"(from {given} where {position} {within})",
            f"aligned where sought {within}",
            f"sought = {position}",
        )
    workspace.drop("pairs", "aligned")
