"""Turns results into rows of the history, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import sqlalchemy as sa

from inlade.history.schema import COUNTS, imports
from inlade.model.plain import from_plain, to_plain
from inlade.model.results import Change, ImportResult, RejectReason, SetResult, Status

_SAME_NAME = (*COUNTS, "rejects_file", "error", "started_at", "finished_at")

# What a listing reads of an import, in the order of `ImportResult`'s fields.
SUMMARY = tuple(imports.c[name] for name in ("name", "table_name", "status", *_SAME_NAME))


def save(
    connection: sa.Connection, run: int, position: int, result: ImportResult, details: Mapping[str, Any]
) -> None:
    connection.execute(imports.delete().where(imports.c.run == run, imports.c.position == position))
    connection.execute(
        imports.insert(), {"run": run, "position": position, "details": dict(details), **_row(result)}
    )


def _row(result: ImportResult) -> dict[str, Any]:
    return {
        "name": result.name,
        "table_name": result.table,
        "status": str(result.status),
        **{name: getattr(result, name) for name in _SAME_NAME},
        "report": {
            "warnings": result.warnings,
            "reject_reasons": [asdict(reason) for reason in result.reject_reasons],
            "changes": [asdict(change) for change in result.changes],
            "timings": result.timings,
            "sets": to_plain(result.sets),
        },
    }


def from_row(summary: Sequence[Any], report: dict[str, Any] | None) -> ImportResult:
    name, table, status, *rest = summary
    result = ImportResult(name, table, Status(status), *rest)
    if report is None:
        return result
    return replace(
        result,
        warnings=tuple(report["warnings"]),
        reject_reasons=tuple(RejectReason(**reason) for reason in report["reject_reasons"]),
        changes=tuple(Change(**change) for change in report["changes"]),
        timings=report["timings"],
        sets=tuple(from_plain(SetResult, each) for each in report.get("sets", ())),
    )
