"""Resolves codes to ids by joining mapped rows with snapshots of their parent tables."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from inlade.mapping.binding import Binding, Input, Lookup, SequenceValue, Value, walk
from inlade.mapping.equality import KEEP_SQL, is_keep, key_function, shown_values
from inlade.mapping.mapper import LIVE
from inlade.mapping.names import unless_hidden
from inlade.mapping.partial_keys import PartialMatch
from inlade.mapping.path_walk import PathEnd, PathWalker, is_blank, path_input, same_path
from inlade.mapping.rejects import Rejects
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Empty, IfUnknown
from inlade.model.frozen import frozen
from inlade.model.values import PENDING

# Prefixes of the placeholders for ids that do not exist yet. The text after one says which row is meant.
ROW_OF_THIS_FEED = PENDING + "row:"
PARENT_TO_CREATE = PENDING + "parent:"
NUMBER_TO_DRAW = PENDING + "draw"


class LookupFailure(IntEnum):
    """Why a look-up gave no stored row's value. In the workspace, NULL means that it gave one."""

    UNKNOWN = 1
    SEVERAL = 2
    NO_VALUE = 3
    MALFORMED = 4  # a path
    SKIPPED = 5


_Case = tuple[str, str, LookupFailure | None]  # a condition, the value and the finding


def failure_column(lookup: Lookup) -> str:
    return f"{lookup.slot}_finding"


def path_column(lookup: Lookup) -> str:
    """Return the column with the number of a row's path, as the look-up's table of steps has it."""
    return f"{lookup.slot}_path"


@frozen
class ResolvedRows:
    view: str  # the mapped rows, with more columns for each look-up
    keys: dict[Lookup, tuple[Callable[[str], str], ...]]
    tables: tuple[str, ...]  # which the view needs
    steps: dict[Lookup, str]  # for each look-up along a path, its `Walk.steps`

    def stand_in(self, prefix: str, lookup: Lookup, values: Sequence[str]) -> str:
        """Return SQL for the placeholder of the parent whose look-up columns hold `values`."""
        return _placeholder(
            prefix, lookup, [key(value) for key, value in zip(self.keys[lookup], values, strict=True)]
        )


def resolve(workspace: Workspace, snapshots: Snapshots, binding: Binding, rows: str) -> ResolvedRows:
    drawn = "".join(
        f", {literal(NUMBER_TO_DRAW)} as {value.slot}"
        for value in binding.values
        if isinstance(value, SequenceValue)
    )
    view = workspace.unique_name("resolved")
    workspace.view(view, f"select * {drawn} from {rows}")
    keys, tables, steps = {}, [], {}
    walker = PathWalker(workspace, snapshots, binding, PARENT_TO_CREATE)
    for lookup in binding.lookups:
        if lookup.tree:
            walked = walker.walk(lookup, lookup.tree, view)
            parents, steps[lookup] = walked.ends, walked.steps
            joined = _join_paths_sql(lookup, view, parents)
        else:
            providers = providers_of(binding, lookup)
            parents, keys[lookup] = _load_parents(workspace, snapshots, binding, lookup, view, providers)
            joined = _join_sql(lookup, view, parents, keys[lookup], providers)
        view = workspace.unique_name("resolved")
        workspace.view(view, joined)
        tables.append(parents)
    walker.close()
    return ResolvedRows(view, keys, (*tables, *steps.values()), steps)


def providers_of(binding: Binding, lookup: Lookup) -> list[Value]:
    """For a self-reference, return the values by which a row of the feed can be found as a parent."""
    if lookup.tree or not binding.is_self_reference(lookup):
        return []
    values = [assignment.value for part in lookup.by if (assignment := binding.assignment(part.column.name))]
    circular = any(binding.is_self_reference(inner) for value in values for inner in walk(value))
    return [] if circular or len(values) < len(lookup.by) else values


def reject_unresolved(
    workspace: Workspace, rejects: Rejects, binding: Binding, resolved: ResolvedRows
) -> list[str]:
    """Reject the rows whose look-ups failed. Returns warnings about values that were skipped."""
    lookups = binding.lookups
    if not lookups:
        return []
    counts = ", ".join(
        f"count(*) filter ({failure_column(lookup)} < {LookupFailure.SKIPPED}), "
        f"count(*) filter ({failure_column(lookup)} = {LookupFailure.SKIPPED})"
        for lookup in lookups
    )
    [totals] = workspace.run(f"select {counts} from {resolved.view} where {LIVE}")
    warnings = []
    written = {value for assignment in binding.assignments for value in walk(assignment.value)}
    for lookup, failed, skipped in zip(lookups, totals[::2], totals[1::2], strict=True):
        by = "path" if lookup.tree else ", ".join(part.column.name for part in lookup.by)
        parent = f"{lookup.parent.name} with this {by}"
        if lookup in written and failed:
            reason = f"""
                case {failure_column(lookup)}
                    when {LookupFailure.UNKNOWN} then {literal(f"no {parent}{unless_hidden(lookup.parent)}")}
                    when {LookupFailure.SEVERAL} then {literal(f"more than one {parent}")}
                    else {literal(f"the {parent} has no {lookup.returns.name}")}
                end
            """
            reason = f"{lookup.slot}_reason" if lookup.tree else reason
            failing = f"{resolved.view} where {LIVE} and {failure_column(lookup)} < {LookupFailure.SKIPPED}"
            rejects.add(failing, lookup.label, reason, shown_sql(lookup))
        if lookup in written and skipped:
            warnings.append(
                f"{lookup.label}: {skipped:,} value{'s' * (skipped > 1)} skipped, "
                f"as there is no {parent}{unless_hidden(lookup.parent)}."
            )
    return warnings


def shown_sql(value: Value) -> str:
    """Return SQL for the cells behind a value, as a reject shows them."""
    return shown_values([inner.slot for inner in _leaf_values(value)])


def _load_parents(
    workspace: Workspace,
    snapshots: Snapshots,
    binding: Binding,
    lookup: Lookup,
    rows: str,
    providers: Sequence[Value],
) -> tuple[str, tuple[Callable[[str], str], ...]]:
    parent = lookup.parent
    probes = [Probe(part.column, part.equality, part.value.slot) for part in lookup.by]
    match = PartialMatch.of_lookup(binding, lookup)
    columns = [*(part.column.name for part in lookup.by), lookup.returns.name]
    columns += binding.identity if match and match.pruned.columns else ()
    columns = list(dict.fromkeys([*columns, *(match.condition.columns if match else ())]))
    seeking = f"(select * from {rows} where not ({_is_empty(lookup)}))"
    snapshot = snapshots.fetch(parent, columns, probes, seeking)
    if match:
        snapshot = match.narrow(workspace, snapshots.target, snapshot, rows, [probe.sql for probe in probes])
    keys = snapshot.keys
    if providers:
        keys = ()
        for part, provider in zip(lookup.by, providers, strict=True):
            sources = [
                f"select {part.value.slot} from {rows}",
                f"select {provider.slot} from {rows}",
                f"select {old(parent, part.column.name)} from {snapshot.name}",
            ]
            keys += (key_function(workspace, snapshots.target, part.column, part.equality, sources),)
    stored_keys = [key(old(parent, part.column.name)) for key, part in zip(keys, lookup.by, strict=True)]
    name = workspace.unique_name("parents")
    workspace.create(
        name,
        f"""
        select {_aliased(stored_keys)}, any_value({old(parent, lookup.returns.name)}) as value,
               count(*) as matches
        from {snapshot.name} group by all
        """,
    )
    workspace.drop(snapshot.name)
    return name, keys


def _join_sql(
    lookup: Lookup,
    rows: str,
    parents: str,
    keys: Sequence[Callable[[str], str]],
    providers: Sequence[Value],
) -> str:
    slots = [part.value.slot for part in lookup.by]
    sought = [key(f"given.{slot}") for key, slot in zip(keys, slots, strict=True)]
    cases: list[_Case] = []
    if lookup.raw is not None:
        # As in SQL, a foreign key with an empty part refers to nothing.
        unchecked = " or ".join(f"{slot} is null or {is_keep(slot)}" for slot in slots)
        cases.append((unchecked, lookup.raw.slot, None))
    else:
        essential = [part.value.slot for part in lookup.by if part.essential]
        all_empty = " and ".join(f"({slot} is null or {is_keep(slot)})" for slot in essential)
        cases.append((all_empty, f"case when not ({_is_empty(lookup)}) then {KEEP_SQL} end", None))
    cases.append(("matches = 1 and value is not null", "value", None))
    cases += [("matches > 1", "null", LookupFailure.SEVERAL), ("matches = 1", "null", LookupFailure.NO_VALUE)]
    joins = f"left join {parents} as parents on {_equal('parents', sought)}"
    if providers:
        offered = [key(provider.slot) for key, provider in zip(keys, providers, strict=True)]
        joins += f"""
            left join (select distinct {_aliased(offered)}, true as offered from {rows} where {LIVE}) as feed
            on {_equal("feed", sought)}
        """
        cases.append(("offered", _placeholder(ROW_OF_THIS_FEED, lookup, sought), None))
    if lookup.if_unknown is IfUnknown.CREATE:
        complete = " and ".join(f"not {is_keep(slot)}" for slot in slots)
        cases.append((complete, _placeholder(PARENT_TO_CREATE, lookup, sought), None))
    return f"select given.*, {_outcome_sql(lookup, cases)} from {rows} as given {joins}"


def _join_paths_sql(lookup: Lookup, rows: str, ends: str) -> str:
    path = path_input(lookup)
    cell = f"given.{path.slot}"
    cases: list[_Case] = [
        (is_keep(cell), KEEP_SQL, None),
        (is_blank(cell), KEEP_SQL if path.empty is Empty.KEEP else "null", None),
        (f"ending = '{PathEnd.FOUND}'", "value", None),
        (f"ending = '{PathEnd.SEVERAL}'", "null", LookupFailure.SEVERAL),
        (f"ending = '{PathEnd.NO_VALUE}'", "null", LookupFailure.NO_VALUE),
        (f"ending = '{PathEnd.MALFORMED}'", "null", LookupFailure.MALFORMED),
        # No write provides this id, so the row is compared again after those that it waits for.
        (f"ending = '{PathEnd.AWAITED}'", f"{literal(ROW_OF_THIS_FEED)} || node", None),
    ]
    if lookup.if_unknown is IfUnknown.CREATE:
        complete = " and ".join(f"not {is_keep(f'given.{part.value.slot}')}" for part in lookup.by)
        cases.append((complete, "node", None))
    return f"""
        select given.*, {_outcome_sql(lookup, cases)},
               path as {path_column(lookup)}, reason as {lookup.slot}_reason
        from {rows} as given left join {ends} as ends on {same_path(lookup)}
    """


def _outcome_sql(lookup: Lookup, cases: Sequence[_Case]) -> str:
    """Return the look-up's value and finding. A row that meets no case names an unknown parent."""
    if lookup.if_unknown is IfUnknown.SKIP_VALUE:
        # A pruning scope is resolved this way, and as NULL it would select the rows with no parent.
        cases = [(condition, KEEP_SQL if failure else value, failure) for condition, value, failure in cases]
        cases.append(("true", KEEP_SQL, LookupFailure.SKIPPED))
    else:
        cases = [*cases, ("true", "null", LookupFailure.UNKNOWN)]
    values = " ".join(f"when {condition} then {value}" for condition, value, _ in cases)
    findings = " ".join(f"when {condition} then {failure or 'null'}" for condition, _, failure in cases)
    return f"case {values} end as {lookup.slot}, (case {findings} end)::tinyint as {failure_column(lookup)}"


def _leaf_values(value: Value) -> list[Input | SequenceValue]:
    if isinstance(value, Lookup):
        return [inner for part in value.by for inner in _leaf_values(part.value)]
    return [value]


def _is_empty(lookup: Lookup) -> str:
    return " and ".join(f"{part.value.slot} is null" for part in lookup.by if part.essential)


def _aliased(keys: Sequence[str]) -> str:
    return ", ".join(f"{key} as key_{number}" for number, key in enumerate(keys))


def _equal(alias: str, keys: Sequence[str]) -> str:
    operator = "=" if len(keys) == 1 else "is not distinct from"
    return " and ".join(f"{alias}.key_{number} {operator} ({key})" for number, key in enumerate(keys))


def _placeholder(prefix: str, lookup: Lookup, keys: Sequence[str]) -> str:
    """Two look-ups of one parent by the same columns share a placeholder, so the parent is created once."""
    by = ",".join(part.column.name for part in lookup.by)
    return f"{literal(f'{prefix}{lookup.parent.name}({by})')} || to_json([{', '.join(keys)}])::varchar"
