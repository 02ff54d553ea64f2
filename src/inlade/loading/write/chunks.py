"""Cuts pending changes into chunks, in an order in which they can be written."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from inlade.changes.pending import ACTION, CYCLE, STEP, Action, PendingChanges, WriteOrder, new
from inlade.mapping.snapshots import old
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import LINE, ROW
from inlade.model.tables import Kind
from inlade.targets.protocol import HANDLE

# Fewer inserts than this keep the feed's order, so that ids follow it. More go faster in the key's order.
_WORTH_SORTING = 10_000
_WAVE = "_wave"
_WORTH_CHAINING = 20  # waves


def chunks(
    workspace: Workspace,
    changes: PendingChanges,
    counts: dict[Action, int],
    order: WriteOrder | None,
    size: int,
    key_order: str,
) -> Generator[pa.Table, None, None]:
    """Yield chunks of up to `size` rows. Each has one action, or else whole cycles. See also `is_chain`.

    Deletes and updates that wait for no other row come in `key_order`, which is an ORDER BY list.
    """
    if changes.in_cycles:
        yield from _whole_cycles(workspace.batches(f"from {changes.name} order by {CYCLE}, {STEP}", size))
        return
    free = "true"
    if order:
        rows = list(order.waves)
        columns = {ROW: rows, _WAVE: list(order.waves.values()), CYCLE: list(map(order.cycles.get, rows))}
        workspace.load("waves", [pa.table({name: pa.array(v, pa.int64()) for name, v in columns.items()})])
        free = f"{ROW} not in (select {ROW} from waves)"
    for action in (Action.DELETE, Action.UPDATE, Action.INSERT):
        if counts.get(action):
            query = f"""
                select {ROW}, {LINE}, {ACTION}::varchar as {ACTION} {_columns(changes, action)}
                from {changes.name} where {ACTION} = '{action}' and {free}
            """
            for ending in _sorted_parts(workspace, changes, action, counts[action], key_order):
                yield from workspace.batches(f"{query} {ending}", size)
    if order:
        yield from _waves(workspace, changes, size)


def one_ahead(queue: Generator[pa.Table, None, None]) -> Generator[pa.Table, None, None]:
    """Prepare each chunk while the database writes the one before."""
    with closing(queue), ThreadPoolExecutor(1) as thread:
        chunk = next(queue, None)
        while chunk is not None:
            coming = thread.submit(next, queue, None)
            yield chunk
            chunk = coming.result()


def by_action(chunk: pa.Table, updates_first: bool = False) -> Iterator[tuple[Action, pa.Table]]:
    if not has_cycles(chunk):
        yield Action(chunk[ACTION][0].as_py()), chunk
        return
    for action in reversed(Action) if updates_first else Action:
        if len(rows := chunk.filter(pc.equal(chunk[ACTION], str(action)))):
            yield action, rows


def has_cycles(chunk: pa.Table) -> bool:
    return CYCLE in chunk.column_names and not chunk[CYCLE].null_count


def is_chain(chunk: pa.Table) -> bool:
    """Whether the chunk holds the inserts or the deletes of many waves, as for the levels of a deep tree.

    One statement can write those, as it can a cycle. If that fails, write its `single_waves`.
    """
    return _WAVE in chunk.column_names and not has_cycles(chunk) and chunk[_WAVE][0] != chunk[_WAVE][-1]


def single_waves(rows: pa.Table) -> Iterator[pa.Table]:
    return _runs(rows, zip(rows[_WAVE].to_pylist(), _kinds(rows), strict=True))


def halves(chunk: pa.Table) -> list[pa.Table]:
    """Cut the chunk in two. Returns no parts if it is one row or one cycle."""
    middle = len(chunk) // 2
    if has_cycles(chunk):
        cycle = chunk[CYCLE][middle]
        middle = pc.index(chunk[CYCLE], cycle).as_py() or pc.sum(pc.equal(chunk[CYCLE], cycle)).as_py()
    return [chunk[:middle], chunk[middle:]] if 0 < middle < len(chunk) else []


def _columns(changes: PendingChanges, action: Action) -> str:
    names = [] if action is Action.INSERT else [HANDLE, *(old(changes.table, n) for n in changes.fetched)]
    names += [] if action is Action.DELETE else [new(changes.table, name) for name in changes.written]
    return "".join(f", {name}" for name in names)


def _sorted_parts(
    workspace: Workspace, changes: PendingChanges, action: Action, count: int, key_order: str
) -> list[str]:
    """Return the end of each query. Wide rows are sorted in parts, and inserts then keep their order."""
    most = workspace.most_rows_at_once()
    if most is None or count <= min(most, _WORTH_SORTING - 1):
        return [f"order by {_order_of_inserts(changes, count) if action is Action.INSERT else key_order}"]
    rows = f"from {changes.name} where {ACTION} = '{action}'"
    if action is Action.INSERT:
        parts = sorted(workspace.run(f"select distinct {ROW} // {most} {rows}"))
        return [
            f"and {ROW} between {part * most} and {(part + 1) * most - 1} order by {ROW}" for (part,) in parts
        ]
    workspace.create(
        "parts", f"select {ROW}, (row_number() over (order by {key_order}) - 1) // {most} as part {rows}"
    )
    return [
        f"and {ROW} in (select {ROW} from parts where part = {part}) order by {key_order}"
        for part in range(-(-count // most))
    ]


def _order_of_inserts(changes: PendingChanges, count: int) -> str:
    table = changes.table
    if count < _WORTH_SORTING or not changes.key or not set(changes.key) <= set(changes.written):
        return ROW
    index = next((columns for columns in table.indexes if set(columns) == set(changes.key)), changes.key)
    return ", ".join(
        f"try_cast({new(table, name)} as bigint)"
        if table.column(name).type.kind is Kind.INTEGER
        else new(table, name)
        for name in index
    )


def _waves(workspace: Workspace, changes: PendingChanges, size: int) -> Iterator[pa.Table]:
    query = f"""
        select * replace ({ACTION}::varchar as {ACTION}) from {changes.name} join waves using ({ROW})
        order by {_WAVE}, {CYCLE}, {ACTION}, {ROW}
    """
    for rows in _whole_cycles(workspace.batches(query, size)):
        yield from single_waves(rows) if changes.table.has_triggers else _with_chains(rows)


def _whole_cycles(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    carried = None  # the last cycle of a batch may go on in the next
    for batch in batches:
        rows = batch if carried is None else pa.concat_tables([carried, batch])
        last = rows[CYCLE][-1]
        end = pc.index(rows[CYCLE], last).as_py() if last.is_valid else len(rows)
        carried = rows[end:]
        if end:
            yield rows[:end]
    if carried is not None and len(carried):
        yield carried


def _with_chains(rows: pa.Table) -> Iterator[pa.Table]:
    for alike in _runs(rows, _kinds(rows)):
        waves = alike[_WAVE][-1].as_py() - alike[_WAVE][0].as_py() + 1
        if waves >= _WORTH_CHAINING and _kinds(alike[:1])[0] in (Action.INSERT, Action.DELETE):
            yield alike
        else:
            yield from single_waves(alike)


def _kinds(rows: pa.Table) -> list[str]:
    return list(pc.if_else(rows[CYCLE].is_valid(), "cycle", rows[ACTION]).to_pylist())


def _runs(rows: pa.Table, labels: Iterable[object]) -> Iterator[pa.Table]:
    start = 0
    for _, members in groupby(labels):
        length = sum(1 for _ in members)
        yield rows.slice(start, length)
        start += length
