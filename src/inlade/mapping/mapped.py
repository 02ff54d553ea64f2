"""Filling the workspace's `mapped` table from staged rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from inlade.mapping.binding import Binding, walk
from inlade.mapping.equality import is_marker
from inlade.mapping.inputs import LIVE, UNREADABLE_KEY, Mapper, Rows
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import LINE, ROW
from inlade.targets.protocol import Target

MAPPED = "mapped"


def map_rows(
    workspace: Workspace, rejects: Rejects, binding: Binding, rows: Rows, on_rows: Callable[[int], None]
) -> int:
    """Map all rows, in as many import sets as the import has partitions. Returns how many were filtered out."""
    mapper = Mapper(binding, rows.schema)
    mapper.settle(rows)
    slots = "".join(f", {value.slot} varchar" for value in binding.inputs)
    workspace.run(
        f"create table {MAPPED} ({ROW} bigint, {LINE} bigint, {LIVE} boolean, {UNREADABLE_KEY} boolean {slots})"
    )
    sets = max(1, min(binding.definition.partitions, rows.batch_count))
    stopping = False

    def map_set(first: int) -> int:
        skipped = 0
        for batch in rows.batches(mapper.columns, range(first, rows.batch_count, sets)):
            if stopping:
                break
            mapped = mapper.map(batch)
            workspace.append(MAPPED, mapped.rows)
            for found in mapped.rejects:
                rejects.append(found)
            skipped += mapped.skipped
            on_rows(batch.num_rows)
        return skipped

    if sets == 1:
        return map_set(0)
    with ThreadPoolExecutor(sets) as pool:
        try:
            return sum(pool.map(map_set, range(sets)))
        finally:
            stopping = True


def respell(workspace: Workspace, rejects: Rejects, binding: Binding, target: Callable[[], Target]) -> None:
    """Let the database check, and spell, the values of types that only it fully knows."""
    key_slots = {value.slot for part in binding.key for value in walk(part.value)}
    for value in binding.inputs:
        if not value.column.type.respelled:
            continue
        slot = value.slot
        workspace.run("create or replace table respelled (given varchar, spelt varchar, reason varchar)")
        for batch in workspace.batches(f"select distinct {slot} from {MAPPED} where not {is_marker(slot)}"):
            given = batch[0].combine_chunks()
            spelt, reasons = target().respell(value.table, value.column, given)
            workspace.append("respelled", pa.table({"given": given, "spelt": spelt, "reason": reasons}))
        unfit = f"{MAPPED} join respelled on given = {slot} where {LIVE} and reason is not null"
        rejects.add(unfit, value.label, "reason", "given", by_comparing=False)
        workspace.run(f"""
            update {MAPPED}
            set {slot} = case when reason is null then spelt end,
                {UNREADABLE_KEY} = {UNREADABLE_KEY} or (reason is not null and {slot in key_slots})
            from respelled where given = {slot} and (reason is not null or spelt <> given)
        """)
        workspace.drop("respelled")
