"""Converts an import's result to a row of the `imports` table, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from inlade.model.guards import Trip
from inlade.model.results import COUNTS, Change, ImportResult, RejectReason, ResultOfTables, SetResult, Status
from inlade.model.serialization import from_plain, to_plain

SAME_NAME = (*COUNTS, "rejects_file", "error", "started_at", "finished_at", "guard", "open_rejects")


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
        "report": {
            "warnings": result.warnings,
            "reject_reasons": [asdict(reason) for reason in result.reject_reasons],
            "changes": [asdict(change) for change in result.changes],
            "timings": result.timings,
            "sets": to_plain(result.sets),
            "trips": to_plain(result.trips),
            "news_at": to_plain(result.news_at),
            **({"tables": to_plain(result.tables)} if isinstance(result, ResultOfTables) else {}),
        },
        "details": dict(details),
    }


def from_row(summary: Sequence[Any], report: dict[str, Any] | None) -> ImportResult:
    name, table, status, *rest = summary
    result = ImportResult(name, table, Status(status), *rest)
    if report is None:
        return result
    if "tables" in report:
        tables = tuple(from_plain(ImportResult, table) for table in report["tables"])
        result = ResultOfTables(**vars(result), tables=tables)
    return replace(
        result,
        warnings=tuple(report["warnings"]),
        reject_reasons=tuple(RejectReason(**reason) for reason in report["reject_reasons"]),
        changes=tuple(Change(**change) for change in report["changes"]),
        timings=report["timings"],
        sets=tuple(from_plain(SetResult, stored) for stored in report.get("sets", ())),
        trips=tuple(from_plain(Trip, trip) for trip in report.get("trips", ())),
        news_at=datetime.fromisoformat(report["news_at"]) if report.get("news_at") else None,
    )
