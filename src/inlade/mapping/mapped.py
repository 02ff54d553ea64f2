"""Fills the workspace's `mapped` table from staged rows."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from inlade.mapping.binding import Binding, Input, walk
from inlade.mapping.casts import Spelling
from inlade.mapping.equality import is_marker
from inlade.mapping.mapper import (
    FILTERED,
    LIVE,
    OWN_STAMP,
    UNREADABLE_KEY,
    CastPlan,
    MappedBatch,
    Mapper,
    Rows,
)
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Snapshots
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen

MAPPED = "mapped"

_WORTH_THREADS = 100_000  # rows
_THREADS = 2


@frozen
class Mapped:
    skipped: int
    spellings: dict[Input, Spelling]  # as inferred from the whole feed


def create_mapped(workspace: Workspace, inputs: Sequence[Input]) -> None:
    slots = "".join(f", {value.slot} varchar" for value in inputs)
    flags = f"{LIVE} boolean, {UNREADABLE_KEY} boolean, {FILTERED} boolean, {OWN_STAMP} varchar"
    workspace.run(f"create table {MAPPED} ({ROW} bigint, {LINE} bigint, {flags} {slots})")


def map_rows(
    workspace: Workspace,
    rejects: Rejects,
    binding: Binding,
    rows: Rows,
    on_rows: Callable[[int], None],
    in_sets: Callable[[Mapper], Iterator[MappedBatch]] | None = None,
    confirm_early: Callable[[Mapper, Rows, Rejects], int | None] | None = None,
) -> Mapped:
    """Map all rows into MAPPED. If `in_sets` is given, it maps the batches in other processes.

    For `confirm_early`, see `EarlyMapper.confirm`.
    """
    mapper = Mapper(binding.definition, CastPlan.of(binding), rows.schema)
    mapper.settle(rows)
    if confirm_early and (skipped := confirm_early(mapper, rows, rejects)) is not None:
        on_rows(rows.rows)
    else:
        create_mapped(workspace, binding.inputs)
        batches = in_sets(mapper) if in_sets else _mapped_batches(mapper, rows)
        skipped = store_mapped(workspace, rejects, batches, on_rows)
    return Mapped(skipped, {value: mapper.casting.spellings[value.slot] for value in binding.inputs})


def store_mapped(
    workspace: Workspace, rejects: Rejects, batches: Iterator[MappedBatch], on_rows: Callable[[int], None]
) -> int:
    """Add the batches to MAPPED, and return how many of their rows were skipped."""
    skipped: list[int] = []

    def mapped_rows() -> Iterator[pa.Table]:
        for mapped in batches:
            for rejected in mapped.rejects:
                rejects.append(rejected)
            skipped.append(mapped.skipped)
            if mapped.rows is not None:
                on_rows(len(mapped.rows))
                yield mapped.rows

    for gathered in workspace.gathered(mapped_rows()):
        workspace.append(MAPPED, gathered)
    return sum(skipped)


def respell(workspace: Workspace, rejects: Rejects, binding: Binding, snapshots: Snapshots) -> None:
    """Let the database check, and spell, the values of types that only it fully knows."""
    key_slots = {value.slot for part in binding.key for value in walk(part.value)}
    for value in binding.inputs:
        if not value.column.type.respelled:
            continue
        slot = value.slot
        workspace.run("create or replace table respelled (given varchar, spelt varchar, reason varchar)")
        for batch in workspace.batches(f"select distinct {slot} from {MAPPED} where not {is_marker(slot)}"):
            values = batch[0].combine_chunks()
            spelt, reasons = snapshots.target.respell(value.table, value.column, values)
            workspace.append("respelled", pa.table({"given": values, "spelt": spelt, "reason": reasons}))
        unfit = f"{MAPPED} join respelled on given = {slot} where {LIVE} and reason is not null"
        rejects.add(unfit, value.label, "reason", "given")
        workspace.run(f"""
            update {MAPPED}
            set {slot} = case when reason is null then spelt end,
                {UNREADABLE_KEY} = {UNREADABLE_KEY} or (reason is not null and {slot in key_slots})
            from respelled where given = {slot} and (reason is not null or spelt <> given)
        """)
        workspace.drop("respelled")


def _mapped_batches(mapper: Mapper, rows: Rows) -> Iterator[MappedBatch]:
    batches = rows.batches(mapper.columns)
    return map(mapper.map, batches) if rows.rows < _WORTH_THREADS else in_threads(mapper, batches)


def in_threads(mapper: Mapper, batches: Iterator[pa.RecordBatch]) -> Iterator[MappedBatch]:
    """Yield the mapped batches in order. The next ones are mapped while this thread reads and stores."""
    pending: deque[Future[MappedBatch]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for batch in batches:
            pending.append(pool.submit(mapper.map, batch))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
