"""Comparing rows that have no key with a table: a row must be stored as often as the feed has it."""

from dataclasses import dataclass

from inlade.changes.comparing import inserted_values
from inlade.changes.table import ACTION, Action, PendingChanges, new
from inlade.mapping.binding import Binding
from inlade.mapping.constants import default_of
from inlade.mapping.equality import comparable, is_keep
from inlade.mapping.snapshots import Snapshots, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.feeds import LINE, ROW


@dataclass(frozen=True)
class Unmatched:
    changes: PendingChanges  # the inserts and deletes that would make the table equal to the rows
    matched: int
    uncompared: tuple[str, ...]  # columns in which some rows take a default that only the database knows


def compare_multisets(
    workspace: Workspace, snapshots: Snapshots, binding: Binding, rows: str, names: list[str]
) -> Unmatched:
    """`rows` is a relation of resolved rows, and `names` are the columns to compare."""
    table, inserted = binding.table, inserted_values(binding)
    given, uncompared = {}, []
    for column in map(table.column, names):
        value = inserted[column.name]
        is_unknowable = column.has_default and column.constant_default is None
        if is_unknowable and workspace.count(f"(from {rows} where {is_keep(value)} limit 1)"):
            uncompared.append(column.name)
        else:
            default = literal(default_of(column))
            given[column.name] = f"case when {is_keep(value)} then {default} else {value} end"
    cells = "".join(f", {value} as {new(table, name)}" for name, value in given.items())
    workspace.view("given_rows", f"select {ROW}, {LINE} {cells} from {rows}")
    stored = snapshots.fetch(table, list(given), [], "").name

    def numbered(relation: str, place: str, values: list[str]) -> str:
        """Only a digest of each row is joined, so wide rows need no more memory."""
        texts = (
            comparable(table.column(name).type, value) for name, value in zip(given, values, strict=True)
        )
        return f"""
            select place, digest, row_number() over (partition by digest order by place) as copy
            from (select {place} as place, md5_number(to_json([{", ".join(texts)}]::varchar[])) as digest
                  from {relation})
        """

    olds, news = ([side(table, name) for name in given] for side in (old, new))
    total = workspace.create("given_copies", numbered("given_rows", ROW, news))
    workspace.create("stored_copies", numbered(stored, "rowid", olds))
    lacking = "select place from {} anti join {} using (digest, copy)"
    changes = PendingChanges("unmatched", table, (), tuple(given), tuple(given))
    workspace.create(
        changes.name,
        f"""
        select '{Action.INSERT}' as {ACTION}, * from given_rows
        where {ROW} in ({lacking.format("given_copies", "stored_copies")})
        union all by name
        select '{Action.DELETE}' as {ACTION}, * from {stored}
        where rowid in ({lacking.format("stored_copies", "given_copies")})
        """,
    )
    missing = workspace.count(f"{changes.name} where {ACTION} = '{Action.INSERT}'")
    return Unmatched(changes, total - missing, tuple(uncompared))
