"""Changes the table for mapped rows: the checks before writing, and the order of pruning and merging."""

from collections.abc import Collection, Sequence

from inlade.errors import GuardError
from inlade.loading.attempt import Attempt
from inlade.loading.later_versions import withdraw_mended
from inlade.loading.prune import Pruner, Removal
from inlade.loading.write.merge import Merger
from inlade.mapping.binding import Criterion, Input, KeyPart
from inlade.mapping.lookups import resolve
from inlade.mapping.mapped import MAPPED
from inlade.mapping.snapshots import Probe, old
from inlade.messages import advice
from inlade.model.definitions import ImportDefinition, Mode
from inlade.model.feeds import LINE, Held
from inlade.model.tables import Kind, Table, TableName


def guard_padded_keys(attempt: Attempt) -> None:
    """Loading on would give each such row, or each such parent, a twin."""
    binding, rows = attempt.binding, None
    searches: list[tuple[Table, Sequence[KeyPart | Criterion]]] = [(binding.table, binding.key)]
    searches += [(lookup.parent, lookup.by) for lookup in binding.lookups]
    for table, parts in searches:
        padded = [
            part
            for part in parts
            if isinstance(part.value, Input)
            and part.column.type.kind is Kind.TEXT
            and Held.PADDED in binding.layout.held_in(str(part.value.rule.source))
        ]
        # Of several padded parts, the table may lack the zeros in one, or in all.
        for unpadded in [[part] for part in padded] + [padded] * (len(padded) > 1):
            rows = rows or resolve(attempt.workspace, attempt.snapshots, binding, MAPPED).view
            if found := _first_unpadded(attempt, rows, table, parts, unpadded):
                line, shown, stored = found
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
    """A row that is stored only without its zeros, unless the feed has that spelling too."""
    slots = [part.value.slot for part in parts]
    short = [_without_zeros(part.value.slot) if part in unpadded else part.value.slot for part in parts]
    sought = f"(select {', '.join(slots)} from {rows} union select {', '.join(short)} from {rows})"
    probes = [Probe(part.column, part.equality, part.value.slot) for part in parts]
    snapshot = attempt.snapshots.fetch(table, [part.column.name for part in parts], probes, sought)

    def key(values: Sequence[str]) -> str:
        return f"[{', '.join(key_of(value) for key_of, value in zip(snapshot.keys, values, strict=True))}]"

    stored = f"select {key([old(table, part.column.name) for part in parts])} as key from {snapshot.name}"
    shown = unpadded[0].value.slot
    found = attempt.workspace.run(f"""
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
    return next(((line, sent, bare) for line, sent, bare in found), None)


def _without_zeros(value: str) -> str:
    return rf"regexp_replace({value}, '^0+([0-9]+)$', '\1')"


def change_table(attempt: Attempt, loaded_later: Collection[TableName]) -> Removal | None:
    """If tables are loaded later, the rows to prune are returned for the run's last phase."""
    definition, table, tally = attempt.binding.definition, attempt.binding.table, attempt.tally
    pruner, removal = Pruner(attempt), None

    def guard() -> None:
        tally.counts["superseded"] += withdraw_mended(attempt.workspace, attempt.rejects, attempt.binding)
        known = attempt.count_known_rejects()
        read, rejected = tally.counts["read"] - known, attempt.rejects.count() - known
        guard_rejects(definition, read, rejected)
        attempt.guards.check_rejects(read, rejected)

    guard()
    guard_padded_keys(attempt)
    # Rows that leave first free their unique values, but a row's children may yet get another parent.
    refers_to_itself = any(key.parent == table.name for key in table.foreign_keys)
    removes_first = not loaded_later and not refers_to_itself and definition.writers == 1
    if definition.mode is Mode.REPLACE:
        attempt.guards.check_replacing(attempt.workspace, attempt.snapshots, attempt.binding)
        pruner.empty_table()
    elif definition.prune and attempt.may_prune and (removal := pruner.find(loaded_later)) and removes_first:
        pruner.remove(removal)
    Merger(attempt).merge(guard)
    if removal:
        pruner.check_shrinkage(removal)
        if not loaded_later and not removes_first:
            pruner.remove(removal)
    return removal if loaded_later else None


def guard_rejects(definition: ImportDefinition, read: int, rejected: int) -> None:
    limit, replaces = definition.max_rejects, definition.mode is Mode.REPLACE
    share = f"{rejected:,} of {read:,} rows {'was' if rejected == 1 else 'were'} rejected"
    if replaces and not read:
        raise GuardError(f"The feed is empty, so {definition.table} was not replaced.")
    if limit and rejected > limit.of(read):
        raise GuardError(advice("{}, and {max_rejects} is {}. Nothing was written.", share, limit))
    if replaces and rejected:
        raise GuardError(f"{share}, so {definition.table} was not replaced.")
