"""From timings to a setting, and to its lines in the project file."""

import json
from collections.abc import Iterable, Mapping

from inlade.model.definitions import Partitions
from inlade.model.plans import PlanDefinition
from inlade.model.results import ImportResult

COUNTS = (1, 2, 6, 10)

# A real run also starts a worker and hands its jobs out, which eats up a gain of less than a second.
_NOISE_SHARE, _NOISE_SECONDS = 0.1, 1.0
_ROWS_IN_A_SECOND = 50_000  # that one connection writes


def recommended(seconds: Mapping[int, float], wanted: int = 1) -> int:
    """The smallest count within noise of the fastest that is at least `wanted`, or comes nearest to that."""
    least = min(seconds.values())
    bound = least + max(least * _NOISE_SHARE, _NOISE_SECONDS)
    fast = [count for count, own in seconds.items() if own <= bound]
    return min((count for count in fast if count >= wanted), default=max(fast))


def heavy_writers(results: Iterable[ImportResult]) -> int:
    """Each is worth a thread, though a dry run does not show it."""
    written = (each.inserted + each.updated + each.deleted + each.pruned for each in results)
    return sum(rows >= _ROWS_IN_A_SECOND for rows in written)


def dealt_into(rule: Partitions | None, count: int) -> Partitions | None:
    """Hooks may rely on which rows are together, so that stays. A `size` gives way to round robin."""
    if count == 1:
        return None
    return (
        Partitions(count, key=rule.key, sql=rule.sql, function=rule.function) if rule else Partitions(count)
    )


def import_lines(name: str, rule: Partitions | None) -> list[str]:
    """There are none for an import that is best without sets."""
    if rule is None:
        return []
    ways = {"key": list(rule.key), "sql": rule.sql, "python": rule.function and str(rule.function)}
    by = next(
        (f"{way}: {json.dumps(value, ensure_ascii=False)}" for way, value in ways.items() if value), None
    )
    stated = f"{{count: {rule.count}, by: {{{by}}}}}" if by else rule.count
    return ["imports:", f"  {name}:", f"    partitions: {stated}"]


def plan_lines(plan: PlanDefinition) -> list[str]:
    return ["plans:", f"  {plan.name}:", f"    threads: {plan.threads}"]
