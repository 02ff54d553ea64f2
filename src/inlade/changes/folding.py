"""Repeated keys: rows fold in source order, column by column, so that later values win."""

from collections.abc import Sequence
from dataclasses import dataclass

from inlade.mapping.binding import Binding
from inlade.mapping.equality import KEEP_SQL, is_keep, ordered
from inlade.mapping.lookups import shown_sql
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Duplicates
from inlade.model.feeds import LINE, ROW

SUPERSEDED = "superseded"  # a table of ROW and `winner`, the row that it was folded into


@dataclass(frozen=True)
class Folded:
    view: str  # ROW, LINE, key_0 and so on, and the slot of each assignment
    rows: int
    differing: int = 0  # keys whose rows did not agree
    first_differing_line: int | None = None


def key_label(binding: Binding) -> str:
    return ", ".join(part.value.label for part in binding.key)


def shown_key(binding: Binding) -> str:
    return f"concat_ws(', ', {', '.join(shown_sql(part.value) for part in binding.key)})"


def fold(workspace: Workspace, rejects: Rejects, binding: Binding, rows: str, keys: Sequence[str]) -> Folded:
    """Fold the relation `rows`, for which `keys` are the SQL of the key's parts."""
    slots = list(dict.fromkeys(assignment.value.slot for assignment in binding.assignments))
    names = [f"key_{number}" for number in range(len(keys))]
    aliased = "".join(f", {key} as {name}" for key, name in zip(keys, names, strict=True))
    columns = ", ".join([ROW, LINE, *names, *slots])
    workspace.view("keyed", f"select * {aliased} from {rows} as given")
    workspace.run(f"create or replace table {SUPERSEDED} ({ROW} bigint, winner bigint)")
    if not keys:
        return Folded("keyed", workspace.count("keyed"))
    key = ", ".join(names)
    [(count, distinct)] = workspace.run(f"select count(*), count(distinct hash({key})) from keyed")
    if count == distinct:
        return Folded("keyed", count)
    workspace.create(
        "suspects", f"select hash({key}) as digest from keyed group by digest having count(*) > 1"
    )
    newer = binding.newer and binding.assignment(binding.newer.name)
    order = f"{ordered(newer.column.type, newer.value.slot)} nulls first, {ROW}" if newer else ROW
    workspace.create(
        "repeated",
        f"""
        select *, row_number() over (partition by {key} order by {order}) as place,
               count(*) over (partition by {key}) as copies
        from keyed where hash({key}) in (select digest from suspects)
        """,
    )
    if binding.definition.duplicates is Duplicates.REJECT:
        reason = literal("the feed has this key more than once")
        # A later version may well repeat a key of an earlier one.
        twice = f"repeated qualify count(*) over (partition by {key}, {binding.version_of(ROW)}) > 1"
        if rejects.add(twice, key_label(binding), reason, shown_key(binding)):
            return fold(workspace, rejects, binding, rows, keys)
    last_said = ", ".join(
        f"""case when bool_and({is_keep(slot)}) then {KEEP_SQL}
                 else arg_max_null({slot}, place) filter (not {is_keep(slot)}) end as {slot}"""
        for slot in slots
    )
    compared = [found.value.slot for found in binding.assignments if not found.insert_only]
    workspace.create(
        "winners",
        f"""
        select arg_max({ROW}, place) as {ROW}, arg_max({LINE}, place) as {LINE}, {key}, {last_said},
               min(hash({", ".join(compared)})) <> max(hash({", ".join(compared)})) as differing
        from repeated group by {key}
        """,
    )
    same_key = " and ".join(f"repeated.{name} is not distinct from winners.{name}" for name in names)
    superseded = workspace.create(
        SUPERSEDED,
        f"""
        select repeated.{ROW}, winners.{ROW} as winner
        from repeated join winners on {same_key} where place < copies
        """,
    )
    workspace.drop("repeated")
    workspace.view(
        "folded",
        f"""
        select {columns} from keyed where hash({key}) not in (select digest from suspects)
        union all select {columns} from winners
        """,
    )
    [(differing, line)] = workspace.run(
        f"select count(*), arg_min({LINE}, {ROW}) from winners where differing"
    )
    return Folded("folded", count - superseded, 0 if binding.boundaries else differing, line)
