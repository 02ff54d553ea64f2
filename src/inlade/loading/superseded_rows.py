"""Matches the rows of one key across a feed's versions, by their cells and before any look-up."""

from inlade.mapping.binding import Assignment, Binding, Input, walk
from inlade.mapping.equality import comparable, is_keep, ordered
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE, UNREADABLE_KEY
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Duplicates, Empty, IfUnknown, Mode
from inlade.model.feeds import ROW

LACKS_LIST = "_lacks_list"  # a column of the mapped documents: one of the child lists is absent


def withdraw_mended(workspace: Workspace, rejects: Rejects, binding: Binding) -> int:
    """Drop the rejects that a later version replaces, as the source has mended them. Return how many."""
    if not binding.boundaries or not rejects.count():
        return 0
    versions = " > ".join(binding.version_of(f"{side}.{ROW}") for side in ("later", "earlier"))
    faulty = f"from {MAPPED} where not {rejects.lacks_row} and not {UNREADABLE_KEY}"
    sound = (
        f"from {MAPPED} as later where {LIVE} and {rejects.lacks_row} and not {keeps_stored_value(binding)}"
    )
    condition = f"{_overtakes(binding)} and {versions}"
    count = workspace.create(
        "overtaken", f"select {ROW} from ({faulty}) earlier semi join ({sound}) later on {condition}"
    )
    workspace.run(f"delete from {MAPPED} where {ROW} in (from overtaken)")
    rejects.withdraw("overtaken")
    return count


def _overtakes(binding: Binding) -> str:
    """SQL that is true where the row `later` has the key of `earlier`, and is not older by `newer`."""
    if not binding.key:
        return "false"
    definition = binding.definition
    equal = "is not distinct from" if definition.key_nulls_match else "="
    fold = "lower" if definition.key_ignores_case else ""
    conditions = [
        f"{fold}(earlier.{key.slot}) {equal} {fold}(later.{key.slot})" for key in _key_inputs(binding)
    ]
    newer = newer_slot(binding)
    return " and ".join([*conditions, is_not_older(binding, f"later.{newer}", f"earlier.{newer}")])


def key_text(binding: Binding) -> str:
    """SQL for a mapped row's key as one text, which can be kept for a later run. NULL if it has none."""
    definition, parts = binding.definition, []
    for key in _key_inputs(binding):
        part = f"{'lower' if definition.key_ignores_case else ''}({comparable(key.column.type, key.slot)})"
        part = f"coalesce({part}, {literal(chr(30))})" if definition.key_nulls_match else part
        parts.append(f"case when not {is_keep(key.slot)} then {part} end")
    return f"case when not {UNREADABLE_KEY} then {' || chr(31) || '.join(parts) or 'null'} end"


def newer_slot(binding: Binding) -> str:
    return newer.value.slot if (newer := _newer(binding)) else "null"


def is_not_older(binding: Binding, later: str, earlier: str) -> str:
    """SQL that compares two values of the column `newer`."""
    if (newer := _newer(binding)) is None:
        return "true"
    later, earlier = (ordered(newer.column.type, value) for value in (later, earlier))
    return f"coalesce({later} >= {earlier}, {earlier} is null)"


def _newer(binding: Binding) -> Assignment | None:
    newer = binding.assignment(binding.newer.name) if binding.newer else None
    return newer if newer and isinstance(newer.value, Input) else None


def _key_inputs(binding: Binding) -> list[Input]:
    """Under `history`, records with different starts do not replace each other."""
    start = binding.period and binding.assignment(binding.period.start.name)
    roots = [part.value for part in binding.key] + ([start.value] if start else [])
    values = (value for root in roots for value in walk(root))
    return list(dict.fromkeys(value for value in values if isinstance(value, Input)))


def keeps_stored_value(binding: Binding) -> str:
    """SQL that is true where the row `later` keeps some stored value, which an earlier row may have set."""
    if any(lookup.if_unknown is IfUnknown.SKIP_VALUE for lookup in binding.lookups):
        return "true"
    gaps = [is_keep(f"later.{value.slot}") for value in binding.inputs]
    gaps += [f"later.{LACKS_LIST}"] if binding.definition.children else []
    return f"({' or '.join(gaps)})"


def replacing_key(binding: Binding) -> tuple[str, ...]:
    """Return the feed's key columns if a row wholly replaces an earlier one with that key, or else ()."""
    definition = binding.definition
    rules = [value.rule for value in _key_inputs(binding)]
    earlier_rows_matter = (
        definition.mode not in (Mode.UPSERT, Mode.UPDATE)
        or definition.duplicates is Duplicates.REJECT
        or any((definition.where, definition.checks, definition.newer, definition.split))
        or definition.history is not None
        or any((definition.fill_down, definition.unpivot, definition.children))
        or definition.hooks.change_rows
        or any(assignment.insert_only for assignment in binding.assignments)
        or any(value.empty is Empty.KEEP for value in binding.inputs)
        or any(lookup.if_unknown is not IfUnknown.REJECT for lookup in binding.lookups)
        or any(rule.source is None and rule.constant is None for rule in rules)
    )
    return () if earlier_rows_matter else tuple(dict.fromkeys(rule.source for rule in rules if rule.source))
