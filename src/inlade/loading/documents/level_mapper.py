"""Maps each level of a feed's documents, once in an attempt, and finds the faults that show before any write.

A level's workspace gets these tables, besides those of any import:

    records     each mapped row's place, with the row that stands for its `record` and for its `parent`
    all_mapped  the mapped row of each record, from which every round of writing makes MAPPED anew
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from inlade.errors import HookError, UsageError
from inlade.loading.attempt import Attempt
from inlade.loading.documents.early_rejects import reject_disagreements, reject_hopeless
from inlade.loading.documents.empty_lists import bind_without_rows
from inlade.loading.documents.faults import Faults, LevelFaults
from inlade.loading.documents.headers import LevelHeaders
from inlade.loading.documents.levels import PLACE_COLUMNS, has_list, hidden, list_columns
from inlade.loading.documents.mistakes import naming_child
from inlade.loading.write_step import RowWriter
from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED, create_mapped
from inlade.mapping.mapper import LIVE, SKIPPED, UNREADABLE_KEY
from inlade.mapping.names import listed
from inlade.messages import PASS, advice
from inlade.model.definitions import IfUnknown, NewColumns
from inlade.model.documents import RejectUnit
from inlade.model.feeds import LINE, ROW, CellTypes
from inlade.model.tables import TableName


@dataclass(frozen=True)
class MappedLevel:
    rows: RowWriter
    headers: LevelHeaders
    faults: LevelFaults
    binding: Binding | None  # None if there is neither a row to write nor one to remove
    prunes: bool
    parent: "MappedLevel | None"
    warnings: tuple[str, ...] = ()  # those that every round of writing starts with

    @property
    def list_in_parent(self) -> str:
        """The column of the parent's `records` that says whether a record has this level's list."""
        assert self.parent is not None
        return has_list([child.path for child in self.parent.headers.children].index(self.headers.path))


def map_levels(
    top: LevelHeaders, writers: Mapping[str, RowWriter], faults: Faults, only_compares: bool
) -> dict[str, MappedLevel]:
    """Map each level after its parent. `writers` and the result hold the levels by their paths."""
    written = {table.name for rows in writers.values() if (table := rows.bound.table)}
    levels: dict[str, MappedLevel] = {}

    def map_from(headers: LevelHeaders, parent: MappedLevel | None) -> None:
        with naming_child(headers.definition):
            level = _map_level(writers[headers.path], headers, parent, faults, written, only_compares)
        levels[headers.path] = level
        lookups = level.binding.lookups if level.binding else ()
        written.update(lookup.parent.name for lookup in lookups if lookup.if_unknown is IfUnknown.CREATE)
        for child in headers.children:
            map_from(child, level)

    map_from(top, None)
    return {
        path: replace(level, warnings=(*level.warnings, *_check_missing_list(level)))
        for path, level in levels.items()
    }


def _map_level(
    rows: RowWriter,
    headers: LevelHeaders,
    parent: MappedLevel | None,
    faults: Faults,
    written: Collection[TableName],
    only_compares: bool,
) -> MappedLevel:
    """`written` has the tables that the import changes."""
    workspace, prepared, definition = rows.workspace, rows.prepared, rows.context.definition
    if prepared.has_siblings and (headers.children or definition.group_by):
        raise HookError(
            f"The transform of {definition.name} must return one row or None, as it has children."
        )
    prunes = rows.will_prune()
    if prepared.has_any_row:
        attempt: Attempt | None = rows.map(may_prune=prunes and not parent)
    else:
        attempt = _map_nothing(rows, parent is not None, prunes, only_compares)
    binding = attempt.binding if attempt else None
    level = MappedLevel(rows, headers, LevelFaults(rows, faults), binding, prunes, parent)
    _find_records(level)
    if prunes and parent:
        _require_known_keys(level)
    if definition.group_by and binding:
        reject_disagreements(workspace, rows.rejects, binding)
    level.faults.collect_all()
    _keep_one_row_of_each_record(level)
    level.faults.restore()
    if attempt and prepared.has_any_row:
        reject_hopeless(attempt, written)
        level.faults.collect_new()
    workspace.run(f"alter table {MAPPED} rename to all_mapped")
    return replace(level, warnings=tuple(rows.context.tally.warnings))


def _map_nothing(rows: RowWriter, is_child: bool, prunes: bool, only_compares: bool) -> Attempt | None:
    """With no row to map, only a child that prunes has work left: some of its lists may be empty."""
    definition, table = rows.context.definition, rows.bound.table
    rows.prepared.reject_all_dropped(rows.rejects)
    if not is_child:
        rows.require_keeps_table(prunes)
    if not (is_child and (prunes or only_compares) and table):
        create_mapped(rows.workspace, ())
        return None
    binding = bind_without_rows(definition, table, rows.context.database.catalog)
    create_mapped(rows.workspace, binding.inputs)
    return rows.begin_writing(binding)


def _find_records(level: MappedLevel) -> None:
    workspace, sent, parent = level.rows.workspace, level.rows.prepared.sent, level.parent
    names = [*PLACE_COLUMNS, *list_columns(level.headers)]
    extra = [LINE, *([SKIPPED] if SKIPPED in sent.schema.names else [])]
    batches = sent.batches([*map(hidden, names), *extra])
    workspace.load("places", (batch.rename_columns([*names, *extra, ROW]) for batch in batches))
    # Reshaping leaves a placeholder row for a record that gave no rows.
    is_placeholder = f"coalesce({SKIPPED}, false)" if SKIPPED in extra and parent else "false"
    is_filtered = (
        f"not coalesce({LIVE}, false) and places.{ROW} not in (select {ROW} from {level.rows.rejects.name})"
    )
    parents = "(select null::bigint as record, false as is_filtered) as parents on true"
    if parent:
        parents = (
            f"{parent.rows.workspace.schema}.records as parents on parents.source = places.parent_source"
        )
    first = f"first_value({ROW}) over (partition by head order by is_filtered, {ROW})"
    workspace.create(
        "records",
        f"""
        select *, {first if level.headers.definition.group_by else ROW} as record
        from (select places.*, parents.record as parent, {is_placeholder} as is_placeholder,
                     ({is_filtered}) or parents.is_filtered as is_filtered
              from places left join {MAPPED} using ({ROW}) join {parents})
        """,
    )
    workspace.drop("places")
    if parent and level.headers.is_list:  # a person may have added items, and not their list's cell
        workspace.run(f"""
            update {parent.rows.workspace.schema}.records set {level.list_in_parent} = true
            where not {level.list_in_parent} and {ROW} in (select parent from {workspace.schema}.records)
        """)


def _require_known_keys(level: MappedLevel) -> None:
    """A row that a hook rejects holds back its document, so its key does not matter."""
    rows, binding, definition = level.rows, level.binding, level.rows.context.definition
    prepared, is_whole_or_nothing = rows.prepared, definition.reject_unit is RejectUnit.DOCUMENT
    dropped = "is_filtered and not is_placeholder" if is_whole_or_nothing else "true"
    if binding and definition.mode.keyed and rows.workspace.count(f"records where {dropped}"):
        if not prepared.has_any_row:
            rows.require_keeps_table(prunes=True)
        prepared.require_known_keys(binding)


def _keep_one_row_of_each_record(level: MappedLevel) -> None:
    """Leave in MAPPED only the rows that stand for records, and number the children of each parent."""
    workspace, binding = level.rows.workspace, level.binding
    if level.headers.definition.group_by:
        unreadable = f"select record from records join {MAPPED} using ({ROW}) where {UNREADABLE_KEY}"
        workspace.run(f"""
            update {MAPPED} set {UNREADABLE_KEY} = true where {ROW} in ({unreadable});
            delete from {MAPPED} where {ROW} in (select {ROW} from records where {ROW} <> record)
        """)
    if level.parent:
        workspace.run(f"""
            delete from {MAPPED} where {ROW} in (select {ROW} from records where is_placeholder);
            update {MAPPED} set {LIVE} = false
            where {LIVE} and {ROW} in (select {ROW} from records where is_filtered)
        """)
    if slots := [value.slot for value in (binding.inputs if binding else ()) if value.rule.position]:
        workspace.create(
            MAPPED,
            f"""
            select {MAPPED}.* replace ({", ".join(f"position::varchar as {slot}" for slot in slots)})
            from {MAPPED} join (
                select {ROW}, row_number() over (partition by parent order by rank, {ROW}) as position
                from records where {ROW} = record and not is_placeholder
            ) using ({ROW})
            """,
        )


def _check_missing_list(level: MappedLevel) -> list[str]:
    """Return a warning if no record has this list. Raise if they also have one that nothing reads."""
    parent = level.parent
    if not parent or not parent.binding or level.rows.prepared.sent.rows:
        return []
    if parent.rows.workspace.count(f"records where {level.list_in_parent}"):
        return []
    binding, name = parent.binding, level.headers.name
    unused = [
        header
        for header in binding.unknown_headers
        if "." in header or CellTypes.DOCUMENT in binding.layout.cell_types(header)
    ]
    if unused and binding.definition.new_columns is NewColumns.WARN:
        raise UsageError(
            f"No record has the list {name}, and nothing reads {listed(unused, 5)}. Name the child after "
            + advice("its list or, if the feed has no such children, {} {new_columns:ignore}.", PASS)
        )
    if parent.rows.prepared.sent.rows > parent.rows.prepared.key_rows:
        return [f"No record has the list {name}, so {level.headers.definition.table} was left as it is."]
    return []
