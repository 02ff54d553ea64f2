"""Merges the rows that repeat a key, in source order and column by column, so that later values win."""

from collections.abc import Sequence

import pyarrow as pa

from inlade.mapping.binding import Binding, Input, KeyPart, Value, walk
from inlade.mapping.equality import KEEP_SQL, is_keep, ordered
from inlade.mapping.lookups import shown_sql
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import advice, key_option, spell
from inlade.model.definitions import Duplicates, Empty, Mode
from inlade.model.feeds import LINE, ROW
from inlade.model.frozen import frozen

SUPERSEDED = "superseded"  # a table of ROW and `winner`, the row that it was merged into
RIVALS = "rivals"  # a table of ROW and `rival`, the earlier row that has taken a value which it wants

# For documents, the mapped rows also say which list they are in.
SEGMENT = "_segment"  # the number of its file or version
PARENT = "_parent"  # the ROW of its parent
STORED_PARENT = "_stored_parent"  # the same for all parents that have one key


@frozen
class DistinctRows:
    """The feed's rows, with one for each key."""

    view: str  # ROW, LINE, key_0 and so on, and the slot of each assignment
    rows: int
    differing: int = 0  # keys whose rows did not agree
    first_differing_line: int | None = None
    doubt: str | None = None  # an error, if the repeats may be a mistake and the import has no rule for them


def key_label(binding: Binding) -> str:
    return ", ".join(part.value.label for part in _sent_key(binding))


def shown_key(binding: Binding) -> str:
    return f"concat_ws(', ', {', '.join(shown_sql(part.value) for part in _sent_key(binding))})"


def _sent_key(binding: Binding) -> list[KeyPart]:
    """The id of a child's parent means nothing to the sender."""
    return [part for part in binding.key if part.value not in binding.link] or list(binding.key)


def clear_rivals(workspace: Workspace) -> None:
    workspace.run(f"create or replace table {RIVALS} ({ROW} bigint, rival bigint)")


def note_rivals(workspace: Workspace, rows: str) -> None:
    workspace.run(f"""
        create table if not exists {RIVALS} ({ROW} bigint, rival bigint);
        insert into {RIVALS} select {ROW}, rival from {rows}
    """)


def merge_duplicates(
    workspace: Workspace, rejects: Rejects, binding: Binding, rows: str, keys: Sequence[str]
) -> DistinctRows:
    """Merge the duplicates in the relation `rows`. `keys` has the SQL of each part of the key."""
    slots = list(dict.fromkeys(assignment.value.slot for assignment in binding.assignments))
    names = [f"key_{number}" for number in range(len(keys))]
    aliased = "".join(f", {key} as {name}" for key, name in zip(keys, names, strict=True))
    columns = ", ".join([ROW, LINE, *names, *slots])
    workspace.view("keyed", f"select * {aliased} from {rows} as given")
    workspace.run(f"create or replace table {SUPERSEDED} ({ROW} bigint, winner bigint)")
    if not keys:
        return DistinctRows("keyed", workspace.count("keyed"))
    key = ", ".join(names)
    [(count, distinct)] = workspace.run(f"select count(*), count(distinct hash({key})) from keyed")
    if count == distinct:
        return DistinctRows("keyed", count)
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
            return merge_duplicates(workspace, rejects, binding, rows, keys)
    if _reject_lost_children(workspace, rejects, binding, key):
        return merge_duplicates(workspace, rejects, binding, rows, keys)
    last_values = ", ".join(
        f"""case when bool_and({is_keep(slot)}) then {KEEP_SQL}
                 else arg_max_null({slot}, place) filter (not {is_keep(slot)}) end as {slot}"""
        for slot in slots
    )
    compared = [assignment.value.slot for assignment in binding.assignments if not assignment.insert_only]
    workspace.create(
        "winners",
        f"""
        select arg_max({ROW}, place) as {ROW}, arg_max({LINE}, place) as {LINE}, {key}, {last_values},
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
    doubt, mode = None, binding.definition.mode
    if superseded and not (binding.definition.duplicates or binding.newer or mode is Mode.DELETE):
        doubt = _repeat_of_guessed_key(workspace, binding, key) or _cleared_by_repeat(workspace, binding, key)
    workspace.drop("repeated")
    workspace.view(
        "distinct_rows",
        f"""
        select {columns} from keyed where hash({key}) not in (select digest from suspects)
        union all select {columns} from winners
        """,
    )
    [(differing, line)] = workspace.run(
        f"select count(*), arg_min({LINE}, {ROW}) from winners where differing"
    )
    return DistinctRows(
        "distinct_rows", count - superseded, 0 if binding.boundaries else differing, line, doubt
    )


def _reject_lost_children(workspace: Workspace, rejects: Rejects, binding: Binding, key: str) -> int:
    """Reject the repeats whose merging would leave a document short of a row that it was sent with.

    Those are the repeats within one list, or under two parents. A parent that comes again may repeat its own.
    """
    definition = binding.definition
    if (
        not (definition.link or definition.group_by)
        or definition.duplicates
        or definition.split
        or binding.newer
    ):
        return 0
    in_list, in_segment = (f"(partition by {key}, {scope} order by {ROW})" for scope in (PARENT, SEGMENT))
    workspace.create(
        "lost",
        f"""
        select *, case when {ROW} = first_value({ROW}) over {in_list}
                       then first_value({ROW}) over {in_segment} end as rival
        from repeated
        qualify {ROW} > first_value({ROW}) over {in_list}
             or {STORED_PARENT} <> first_value({STORED_PARENT}) over {in_segment}
        """,
    )
    note_rivals(workspace, "lost where rival is not null")
    advised = advice("an earlier row of the feed has this key ({duplicates:last} merges them)")
    reason = spell(advised, binding.definition.read.interface)
    return rejects.add("lost", key_label(binding), literal(reason), shown_key(binding))


def _repeat_of_guessed_key(workspace: Workspace, binding: Binding, key: str) -> str | None:
    """Return an error if a row repeats a key that `--create` guessed, which may be unique by chance."""
    table, first = binding.table, binding.table.columns[0].name
    is_guessed = table.created_by_inlade and not table.has_stated_key and binding.key_columns == (first,)
    if binding.definition.key or not is_guessed:
        return None
    repeats = workspace.run(f"""
        select {ROW}, {LINE}, {shown_key(binding)} from repeated
        qualify row_number() over (partition by {key}, {binding.version_of(ROW)} order by {ROW}) = 2
        order by {ROW} limit 1
    """)
    if not repeats:
        return None
    [(row, line, shown)] = repeats
    return (
        f"{_place(binding, row, line)} repeats {shown!r} in {first}, which Inlade took for the key of "
        f"{table.name}. Nothing was written. "
        + advice("If {} does identify a row, give {}, and the later row wins. ", first, key_option([first]))
        + advice("Otherwise drop the table, and create it again with a {key} that does.")
    )


def _cleared_by_repeat(workspace: Workspace, binding: Binding, key: str) -> str | None:
    """Return an error if an empty cell would clear what an earlier row of its key and file has.

    Many exports fill a cell on the first row of a key only, and others do mean to clear it.
    """
    values = [part.value for part in binding.assignments if _is_cleared_when_empty(part.value)]
    if not values:
        return None
    starts = sorted({0, *binding.boundaries, *(start for start, _ in binding.files)})
    workspace.load("file_starts", [pa.table({"file_start": pa.array(starts, pa.int64())})])
    pairs = ", ".join(
        f"""[max({ROW}) filter (coalesce({value.slot}, '') = ''),
             max({ROW}) filter ({value.slot} <> '' and not {is_keep(value.slot)}), {number}]"""
        for number, value in enumerate(values)
    )
    conflicts = workspace.run(f"""
        select pair from (
            select unnest(list_filter([{pairs}], lambda pair: pair[1] > pair[2])) as pair
            from repeated asof join file_starts on {ROW} >= file_start
            group by {key}, file_start
        ) order by pair limit 1
    """)
    if not conflicts:
        return None
    empty_row, filled_row, number = conflicts[0][0]
    line, shown = workspace.run(
        f"select {LINE}, {shown_key(binding)} from repeated where {ROW} = {empty_row}"
    )[0]
    earlier = workspace.value(f"select {LINE} from repeated where {ROW} = {filled_row}")
    return (
        f"{_place(binding, empty_row, line)} repeats the key {shown!r} with an empty "
        f"{values[number].label}, which would clear the value on line {earlier}. Nothing was written. "
        + advice(
            "Use {empty:keep} if an empty cell leaves a value as it is, or {duplicates:last} if the later "
            "row replaces the earlier."
        )
    )


def _place(binding: Binding, row: int, line: int) -> str:
    file = next((name for start, name in reversed(binding.files) if start <= row), None)
    return f"{file}, line {line}" if file else f"Line {line}"


def _is_cleared_when_empty(value: Value) -> bool:
    inputs = (part for part in walk(value) if isinstance(part, Input) and part.rule.constant is None)
    return any(part.empty is not Empty.KEEP for part in inputs)
