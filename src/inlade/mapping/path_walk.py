"""Walks the distinct paths of a feed down a tree, all together and one level at a time."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from inlade.mapping.binding import Binding, Criterion, Input, Lookup, Tree
from inlade.mapping.equality import is_keep, is_marker, key_function
from inlade.mapping.keys import key_condition
from inlade.mapping.mapper import LIVE, spelling_of
from inlade.mapping.names import unless_hidden
from inlade.mapping.partial_keys import PartialMatch
from inlade.mapping.path_segments import load_segments
from inlade.mapping.snapshots import Probe, Snapshot, Snapshots, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.conventions import with_conventions
from inlade.model.feeds import ROW
from inlade.model.frozen import frozen

_Key = Callable[[str], str]


class PathEnd(StrEnum):
    """How the walk along one path ended."""

    FOUND = "found"
    MISSING = "missing"
    AWAITED = "awaited"  # a row of this feed is one of its missing nodes
    SEVERAL = "several"
    NO_VALUE = "no value"
    MALFORMED = "malformed"


@frozen
class Walk:
    # A table of each `path`, with the look-up's slots, its `ending`, its last `node`, `value` and `reason`.
    ends: str
    # A table of each `path` at each `depth`: its `node`, the one `above`, `is_new`, `is_last` and `names`.
    # A node is a stored id, or the stand-in for a missing row.
    steps: str


def path_input(lookup: Lookup) -> Input:
    """Return the input that holds the whole path."""
    return next(part.value for part in lookup.by if part.essential and isinstance(part.value, Input))


def is_blank(slot: str) -> str:
    return f"({slot} is null or trim({slot}) = '')"


class PathWalker:
    """Resolves the paths of one relation. Look-ups into one tree give a missing node the same stand-in."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots, binding: Binding, prefix: str) -> None:
        self._workspace = workspace
        self._snapshots = snapshots
        self._binding = binding
        self._prefix = prefix
        self._segments: dict[Lookup, str] = {}
        self._name_keys: dict[Lookup, _Key] = {}

    def walk(self, lookup: Lookup, tree: Tree, rows: str) -> Walk:
        workspace, slot = self._workspace, path_input(lookup).slot
        if lookup not in self._segments:
            self._split_all(lookup, rows)
        segments = self._segments[lookup]
        slots = ", ".join(part.value.slot for part in lookup.by)
        walk = Walk(workspace.unique_name("ends"), workspace.unique_name("steps"))
        workspace.create(
            "paths",
            f"""
            select row_number() over () as path, {slots}, min({ROW}) filter ({LIVE}) as first_row,
                   any_value(fault) as fault
            from {rows} join (select cell, arg_min(fault, depth) as fault from {segments} group by cell)
                        on cell = {slot}
            group by {slots}
            """,
        )
        keys, id_key = self._load_children(lookup, tree, rows)
        stand_in = self._stand_in_function(lookup, tree, rows)
        workspace.create(
            walk.steps,
            f"""
            select path, 0 as depth, false as is_last, null::varchar as above, {literal(tree.root)} as node,
                   false as is_new, null::varchar as value, 1::bigint as matches, []::varchar[] as names
            from paths where fault is null
            """,
        )
        sought = [
            key("name" if part.essential else part.value.slot)
            for key, part in zip(keys, lookup.by, strict=True)
        ]
        sought.append(id_key("above"))
        aliased = ", ".join(f"{key} as key_{number}" for number, key in enumerate(sought))
        equal = " and ".join(
            f"given.key_{n} is not distinct from children.key_{n}" for n in range(len(sought))
        )
        for depth in range(1, (workspace.value(f"select max(depth) from {segments}") or 0) + 1):
            workspace.run(f"""
                insert into {walk.steps}
                with arrived as (
                    select path, node as above, is_new as is_under_new, names from {walk.steps}
                    where depth = {depth - 1} and matches < 2 and (node is not null or depth = 0)
                ), given as (
                    select *, {aliased}, {stand_in("above", "is_under_new", "name")} as stand_in
                    from arrived join paths using (path) join {segments} on cell = {slot} and depth = {depth}
                )
                select path, depth, is_last, above, if(matches is null, stand_in, id), matches is null,
                       value, coalesce(matches, 0),
                       list_append(names, coalesce(
                           stored_name, first(name) over (partition by stand_in order by first_row, name)))
                from given left join children on {equal}
            """)
        workspace.create(walk.ends, self._ends_sql(lookup, tree, walk))
        if offered := self._offered_name(lookup):
            self._await_rows_of_feed(lookup, tree, walk, rows, stand_in("above", "is_under_new", offered))
        workspace.drop("paths", "children")
        return walk

    def close(self) -> None:
        self._workspace.drop(*self._segments.values())

    def _split_all(self, first: Lookup, rows: str) -> None:
        """Split the paths of each look-up that compares names as this one, so that they get one key."""
        workspace, binding, target = self._workspace, self._binding, self._snapshots.target
        named, read = _name_part(first), with_conventions(binding.definition.read, binding.layout)
        alike, sources = [], []
        for lookup in (lookup for lookup in binding.lookups if lookup.parent.name == first.parent.name):
            if lookup.tree and (lookup.tree.name, _name_part(lookup).equality) == (
                named.column,
                named.equality,
            ):
                path = path_input(lookup)
                cells = f"select distinct {path.slot} from {rows} "
                cells += f"where not {is_blank(path.slot)} and not {is_keep(path.slot)}"
                separator, spelling = lookup.tree.rule.separator, spelling_of(path.rule, read)
                self._segments[lookup] = load_segments(
                    workspace, target, cells, separator, lookup.parent, named.column, spelling
                )
                alike.append(lookup)
                sources.append(f"select name from {self._segments[lookup]}")
                if offered := self._offered_name(lookup):
                    sources.append(f"select {offered} from {rows}")
        key = key_function(workspace, target, named.column, named.equality, sources)
        self._name_keys |= dict.fromkeys(alike, key)

    def _load_children(self, lookup: Lookup, tree: Tree, rows: str) -> tuple[Sequence[_Key], _Key]:
        """Create `children`, of the stored nodes that have a name of some path. Return how they are keyed."""
        workspace, table, target = self._workspace, lookup.parent, self._snapshots.target
        by = (*(part.column.name for part in lookup.by), tree.parent.name)
        condition = key_condition(table, by)
        columns = [*by, tree.id.name, lookup.returns.name, *(condition.columns if condition else ())]
        probes = [
            Probe(part.column, part.equality, "name" if part.essential else part.value.slot)
            for part in lookup.by
        ]
        seeking = f"""
            (select * from paths join {self._segments[lookup]} on cell = {path_input(lookup).slot}
             where paths.fault is null)
        """
        snapshot = self._snapshots.fetch(table, list(dict.fromkeys(columns)), probes, seeking)
        ids = [f"select {old(table, column.name)} from {snapshot.name}" for column in (tree.id, tree.parent)]
        id_key = key_function(
            workspace, target, tree.id, tree.id.equality, [*ids, f"select {literal(tree.root)}"]
        )
        snapshot = Snapshot(snapshot.name, (*snapshot.keys, id_key))
        if condition:
            match = PartialMatch(table, by, condition, fixed=lookup.on_create)
            snapshot = match.narrow(workspace, target, snapshot, rows, by)
        keys = ", ".join(
            f"{key(old(table, name))} as key_{number}"
            for number, (key, name) in enumerate(zip(snapshot.keys, by, strict=True))
        )
        name = old(table, tree.name.name)
        workspace.create(
            "children",
            f"""
            select {keys}, count(*) as matches, any_value({old(table, tree.id.name)}) as id,
                   any_value({old(table, lookup.returns.name)}) as value,
                   min({name}) filter (not {is_marker(name)}) as stored_name
            from {snapshot.name} group by all
            """,
        )
        workspace.drop(snapshot.name)
        return snapshot.keys[:-1], id_key

    def _stand_in_function(self, lookup: Lookup, tree: Tree, rows: str) -> Callable[[str, str, str], str]:
        """A missing node is known by its nearest stored ancestor, and by the names below that one."""
        scope = []
        for part in sorted(lookup.by, key=lambda part: part.column.name):
            if not part.essential:
                sources = [f"select {part.value.slot} from {rows}"]
                key = key_function(
                    self._workspace, self._snapshots.target, part.column, part.equality, sources
                )
                scope.append(key(part.value.slot))
        prefix = literal(f"{self._prefix}{lookup.parent.name}({tree.parent.name}>{tree.name.name})")

        def stand_in(above: str, is_under_new: str, name: str) -> str:
            start = f"{prefix} || to_json([{', '.join([*scope, above])}])::varchar"
            return (
                f"if({is_under_new}, {above}, {start}) || to_json([{self._name_keys[lookup](name)}])::varchar"
            )

        return stand_in

    def _ends_sql(self, lookup: Lookup, tree: Tree, walk: Walk) -> str:
        table, separator = lookup.parent, literal(tree.rule.separator)
        sought = f"""
            {literal(f"{table.name} with the {tree.name.name} '")} || stop[-1] || ''' ' ||
            if(len(stop) = 1, 'at the top',
               'under ''' || list_aggregate(stop[:-2], 'string_agg', {separator}) || '''')
        """
        lacking = f"if(is_last, {literal(lookup.returns.name)}, {literal(tree.id.name)})"
        return f"""
            with last_steps as (select distinct on (path) * from {walk.steps} order by path, depth desc),
                 first_new as (select path, min(depth) as gap from {walk.steps} where is_new group by path)
            select path, {", ".join(part.value.slot for part in lookup.by)}, node, value,
                   names[:coalesce(gap, depth)] as stop,
                   case when fault is not null then '{PathEnd.MALFORMED}'
                        when matches > 1 then '{PathEnd.SEVERAL}'
                        when is_new then '{PathEnd.MISSING}'
                        when value is null or not is_last then '{PathEnd.NO_VALUE}'
                        else '{PathEnd.FOUND}' end as ending,
                   case ending
                        when '{PathEnd.MALFORMED}' then fault
                        when '{PathEnd.SEVERAL}' then 'more than one ' || {sought}
                        when '{PathEnd.MISSING}' then 'no ' || {sought} || {literal(unless_hidden(table))}
                        when '{PathEnd.NO_VALUE}' then 'the ' || {sought} || ' has no ' || {lacking}
                   end as reason
            from paths left join last_steps using (path) left join first_new using (path)
        """

    def _offered_name(self, lookup: Lookup) -> str | None:
        """If the feed's rows are nodes whose parents this look-up gives, return the slot of their name."""
        binding, tree = self._binding, lookup.tree
        if not (tree and binding.is_self_reference(lookup) and binding.definition.mode.inserts):
            return None
        parent, name = binding.assignment(tree.parent.name), binding.assignment(tree.name.name)
        return name.value.slot if parent and name and parent.value is lookup else None

    def _await_rows_of_feed(self, lookup: Lookup, tree: Tree, walk: Walk, rows: str, stand_in: str) -> None:
        """Mark the paths that lead through a new row of the feed, to walk them again once it is written."""
        blank = is_blank(f"given.{path_input(lookup).slot}")
        self._workspace.run(f"""
            with placed as (
                select given.*, if({blank}, {literal(tree.root)}, node) as above,
                       coalesce(ending = '{PathEnd.MISSING}', false) as is_under_new
                from {rows} as given left join {walk.ends} as ends on {same_path(lookup)}
                where {LIVE} and ({blank} or ending in ('{PathEnd.FOUND}', '{PathEnd.MISSING}'))
            )
            update {walk.ends} set ending = '{PathEnd.AWAITED}'
            where path in (select path from {walk.steps}
                           where is_new and node in (select {stand_in} from placed))
        """)


def same_path(lookup: Lookup) -> str:
    """Return SQL that joins the rows `given` with the table `ends`."""
    slots = (part.value.slot for part in lookup.by)
    return " and ".join(f"given.{slot} is not distinct from ends.{slot}" for slot in slots)


def _name_part(lookup: Lookup) -> Criterion:
    return next(part for part in lookup.by if part.essential)
