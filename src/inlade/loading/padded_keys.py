"""Refuses a key that a sheet shows with leading zeros, such as 0042, if the table has it as 42."""

from collections.abc import Sequence

from inlade.errors import GuardError
from inlade.loading.attempt import Attempt
from inlade.mapping.binding import Criterion, Input, KeyPart
from inlade.mapping.lookups import resolve
from inlade.mapping.mapped import MAPPED
from inlade.mapping.snapshots import Probe, old
from inlade.model.feeds import LINE, CellTypes
from inlade.model.tables import Kind, Table


def guard_padded_keys(attempt: Attempt) -> None:
    """Without this guard, each such row or parent would be inserted a second time."""
    binding, rows = attempt.binding, None
    searches: list[tuple[Table, Sequence[KeyPart | Criterion]]] = [(binding.table, binding.key)]
    searches += [(lookup.parent, lookup.by) for lookup in binding.lookups]
    for table, parts in searches:
        padded = [
            part
            for part in parts
            if isinstance(part.value, Input)
            and part.column.type.kind is Kind.TEXT
            and CellTypes.PADDED in binding.layout.cell_types(str(part.value.rule.source))
        ]
        # Of several padded parts, the table may lack the zeros in one, or in all.
        for unpadded in [[part] for part in padded] + [padded] * (len(padded) > 1):
            rows = rows or resolve(attempt.workspace, attempt.snapshots, binding, MAPPED).view
            if example := _first_unpadded(attempt, rows, table, parts, unpadded):
                line, shown, stored = example
                raise GuardError(
                    f"Line {line}: the sheet's format shows {unpadded[0].value.label} as {shown}, but "
                    f"{table.name}.{unpadded[0].column.name} has it as {stored}. Nothing was written. "
                    "Add the zeros to the stored values, or give those cells the format General."
                )


def _first_unpadded(
    attempt: Attempt,
    rows: str,
    table: Table,
    parts: Sequence[KeyPart | Criterion],
    unpadded: Sequence[KeyPart | Criterion],
) -> tuple[int, str, str] | None:
    """Find a row that is stored only without its zeros, unless the feed has that spelling too."""
    slots = [part.value.slot for part in parts]
    short = [_without_zeros(part.value.slot) if part in unpadded else part.value.slot for part in parts]
    sought = f"(select {', '.join(slots)} from {rows} union select {', '.join(short)} from {rows})"
    probes = [Probe(part.column, part.equality, part.value.slot) for part in parts]
    snapshot = attempt.snapshots.fetch(table, [part.column.name for part in parts], probes, sought)

    def key(values: Sequence[str]) -> str:
        return f"[{', '.join(key_of(value) for key_of, value in zip(snapshot.keys, values, strict=True))}]"

    stored = f"select {key([old(table, part.column.name) for part in parts])} as key from {snapshot.name}"
    shown = unpadded[0].value.slot
    examples = attempt.workspace.run(f"""
        with stored as ({stored}),
             feed as (select {LINE}, {shown}, {key(slots)} as key, {key(short)} as short_key from {rows})
        select {LINE}, {shown}, {_without_zeros(shown)}
        from feed
        semi join stored on stored.key = feed.short_key
        anti join stored as exact on exact.key = feed.key
        anti join feed as other on other.key = feed.short_key
        order by {LINE} limit 1
    """)
    attempt.workspace.drop(snapshot.name)
    return next(((line, sent, bare) for line, sent, bare in examples), None)


def _without_zeros(value: str) -> str:
    return rf"regexp_replace({value}, '^0+([0-9]+)$', '\1')"
