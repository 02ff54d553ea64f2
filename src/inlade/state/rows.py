"""Converts an import's result to a row of the `imports` table, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from inlade.model.results import COUNTS, ImportResult, ResultOfTables, Status
from inlade.model.serialization import from_stored, to_plain

SAME_NAME = (*COUNTS, "rejects_file", "error", "started_at", "finished_at", "guard", "open_rejects")
_IN_REPORT = (
    "warnings",
    "reject_reasons",
    "changes",
    "timings",
    "sets",
    "trips",
    "news_at",
    "tables",
    "has_children",
)


def storable(text: str) -> str:
    """Escape what a database would refuse, such as a stray byte in a file's name."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def to_row(run: int, position: int, result: ImportResult, details: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "run": run,
        "position": position,
        "name": result.name,
        "table_name": result.table,
        "status": str(result.status),
        **{name: getattr(result, name) for name in SAME_NAME},
        "report": {name: to_plain(getattr(result, name)) for name in _IN_REPORT if hasattr(result, name)},
        "details": dict(details),
    }


def from_row(summary: Sequence[Any], report: dict[str, Any] | None) -> ImportResult:
    name, table, status, *rest = summary
    result = ImportResult(name, table, Status(status), *rest)
    if report is None:
        return result
    return result_from(to_plain(result) | {name: report[name] for name in _IN_REPORT if name in report})


def result_from(stored: Mapping[str, Any]) -> ImportResult:
    return from_stored(ResultOfTables if "tables" in stored else ImportResult, stored)
