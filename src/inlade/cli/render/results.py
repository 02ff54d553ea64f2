"""Renders results as lines for people to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from inlade.cli.terminal import bold, cut, format_table, printable
from inlade.model.results import (
    Change,
    ImportResult,
    ImportVerification,
    RejectReason,
    RunResult,
    Status,
    Verdict,
    Verification,
    counts_to_show,
    reasons_of_levels,
    with_their_children,
)

_MAX_REASONS = 5
_MAX_COLUMNS = 8  # of one change
VALUE_LENGTH = 40

_COLOURS = {Status.SUCCEEDED: "green", Status.PARTIAL: "yellow", Status.FAILED: "red"}
_VERDICT_COLOURS = {Verdict.EQUAL: "green", Verdict.DIFFERS: "yellow", Verdict.FAILED: "red"}


def summary(result: RunResult, *, changes: bool) -> list[str]:
    """Render a run's counts, rejects and, with `changes`, its sample of changes. Its child runs follow."""
    return [*_run_summary(result, changes), *_children(result)]


def _children(result: RunResult) -> Iterator[str]:
    for child in result.children:
        headline, *rest = summary(child, changes=False)
        yield from ("", f"{headline} ({_name(child.name)}, after run {result.run})", *rest)


def _alias(result: RunResult) -> str:
    return f" (alias {_name(result.start.alias)})" if result.start.alias else ""


def _with_tables_named(result: RunResult) -> RunResult:
    """Add the table to each name that repeats. An ImpEx import has one result for each table."""
    tables = Counter(name for name, _ in {(imported.name, imported.table) for imported in result.imports})
    imports = (
        replace(imported, name=f"{imported.name} ({imported.table})")
        if tables[imported.name] > 1
        else imported
        for imported in result.imports
    )
    return replace(result, imports=tuple(imports))


def _run_summary(result: RunResult, changes: bool) -> list[str]:
    result = _with_tables_named(result)
    note = " (a dry run: nothing was written)" if result.dry_run else ""
    lines = [f"{bold(f'Run {result.run}')}: {coloured(result.status)}{_alias(result)}{note}"]
    if result.status is Status.SKIPPED and result.error:
        lines.append(f"  {printable(result.error)}")
    if result.imports:
        counts = counts_to_show(result.imports)
        rows = [
            [_name(imported.name), coloured(imported.status), *_totals([imported], counts)]
            for imported in result.imports
        ]
        lines += ["", *format_table(["import", "status", *counts], rows, right=counts)]
    for levels in with_their_children(result.imports):
        if changes:
            lines += [line for level in levels for line in _changes(level)]
        lines += _rejects(levels)
    if notes := [_open_rejects(imported) for imported in result.imports if imported.open_rejects]:
        lines += ["", *notes]
    return lines


def _open_rejects(result: ImportResult) -> str:
    name = _name(result.name)
    return f"{name} has {counted(result.open_rejects or 0, 'open reject')}. See `inlade rejects {name}`."


def record(result: RunResult, started_at: datetime, jobs: Sequence[str] = ()) -> list[str]:
    """Render all that the history holds of a run, for `inlade show`."""
    headline, *rest = _run_summary(result, changes=True)
    run_as = f", as {result.start.run_as}" if result.start.run_as else ""
    lines = [f"{headline}, started {local_time(started_at)}", f"  Started by {_starter(result)}{run_as}"]
    lines += [*rest, *jobs]
    if result.status is not Status.SKIPPED:
        lines += section("Error of the run", result.error)
    for imported in _with_tables_named(result).imports:
        name = _name(imported.name)
        if imported.sets:
            rows = [
                [str(part.number), f"{part.rows:,}", coloured(part.status), printable(part.worker or "")]
                for part in imported.sets
            ]
            table = format_table(["set", "rows", "status", "worker"], rows, right=["set", "rows"])
            lines += ["", bold(f"Sets of {name}"), *table]
        steps = ", ".join(f"{step} {seconds:.2f}" for step, seconds in imported.timings.items())
        lines += section(f"Warnings of {name}", *imported.warnings)
        lines += section(f"Error of {name}", imported.error)
        lines += section(f"Seconds for {name}", steps)
    return [*lines, *_children(result)]


def listing(results: Sequence[RunResult]) -> list[str]:
    """Render one line for each run, with the counts of its imports added up."""
    counts = counts_to_show([imported for result in results for imported in result.imports])
    rows = []
    for result in results:
        started = min(
            (imported.started_at for imported in result.imports if imported.started_at),
            default=result.start.due_at,
        )
        status = coloured(result.status) + _alias(result) + (" (dry run)" if result.dry_run else "")
        names = list(dict.fromkeys(_name(imported.part_of or imported.name) for imported in result.imports))
        if len(names) > 1:
            names[1:] = [f"and {len(names) - 1} more"]
        requested = result.name.split(", ")
        is_plan_or_undo = result.name and not any(imported.name in requested for imported in result.imports)
        if is_plan_or_undo:
            names = [_name(result.name)]
        when = local_time(started) if started else ""
        totals = _totals(result.imports, counts)
        rows.append([str(result.run), when, " ".join(names), status, *totals, cut(_starter(result), 40)])
    return format_table(["run", "started", "imports", "status", *counts, "by"], rows, right=["run", *counts])


def verification(result: Verification) -> list[str]:
    """Render each import's counts, and then its differences, rejects and warnings."""
    counts = ["read", "matching", "missing", "differing", "extra"]
    counts += [
        name for name in ("rejected", "spared") if any(getattr(imported, name) for imported in result.imports)
    ]
    rows = []
    for imported in result.imports:
        cells = ["" if imported.error else f"{getattr(imported, name):,}" for name in counts]
        status = click.style(imported.status, fg=_VERDICT_COLOURS.get(imported.status))
        rows.append([_name(imported.name), status, *cells])
    lines = format_table(["import", "status", *counts], rows, right=counts)
    for imported in result.imports:
        lines += _findings(imported)
    return lines


def _findings(result: ImportVerification) -> list[str]:
    name = _name(result.name)
    total = result.missing + result.differing + result.extra
    header = ["row", "key", "column", "table", "source"]
    edits = [change for change in result.sample if change.action == "spared"]
    differences = [change for change in result.sample if change.action != "spared"]
    lines = _sample(f"Differences of {name}", differences, total, header)
    lines += _sample(f"Edits that {name} spares", edits, result.spared, header)
    if result.reject_reasons:
        lines += ["", bold(f"Rejects of {name}"), *_reasons(result.reject_reasons, result.rejected)]
    title = "Error of" if result.status is Verdict.FAILED else "Not checked:"
    lines += section(f"{title} {name}", result.error)
    return lines + section(f"Warnings of {name}", *result.warnings)


def section(title: str, *texts: str | None) -> list[str]:
    """Render the texts indented under a bold title, or nothing if they are all empty."""
    lines = [f"  {printable(line)}" for text in texts if text for line in text.split("\n")]
    return ["", bold(title), *lines] if lines else []


def _starter(result: RunResult) -> str:
    return printable(result.start.started_by or "someone")


def counted(count: int, noun: str) -> str:
    """Spell a count for a sentence: "no rows", "1 row", "1,200 rows"."""
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count != 1)}"


def _totals(imports: Sequence[ImportResult], counts: Sequence[str]) -> list[str]:
    return [f"{sum(getattr(imported, name) for imported in imports):,}" for name in counts]


def _rejects(levels: Sequence[ImportResult]) -> list[str]:
    result, has_reasons = levels[0], any(level.reject_reasons for level in levels)
    if not has_reasons and not result.rejects_file:
        return []
    documents = result.rejected_documents
    share = f" (in {counted(documents.count, 'document')})" if documents else ""
    lines = ["", bold(f"Rejects of {_name(result.name)}") + share]
    if has_reasons and len(levels) > 1:
        lines += _reasons_of_levels(levels)
    elif has_reasons:
        lines += _reasons(result.reject_reasons, result.rejected)
    if result.rejects_file:
        lines.append(f"  Saved in {printable(_relative_path(result.rejects_file))}")
    return lines


def _reasons(reasons: Sequence[RejectReason], rejected: int) -> list[str]:
    shown = reasons[:_MAX_REASONS]
    header = ["rows", "column", "first at", "value", "reason"]
    lines = format_table(header, [_reason_row(reason) for reason in shown], right=["rows"])
    if (others := rejected - sum(reason.count for reason in shown)) > 0:
        lines.append(f"  and {others:,} more, for other reasons")
    return lines


def _reasons_of_levels(levels: Sequence[ImportResult]) -> list[str]:
    """Render the faults of all levels in one table, and sum up the rows that they hold back."""
    reasons = reasons_of_levels(levels)
    faults = [(name, reason) for name, reason in reasons if reason.is_fault][:_MAX_REASONS]
    held = [(name, reason) for name, reason in reasons if not reason.is_fault]
    header = ["import", "rows", "column", "first at", "value", "reason"]
    rows = [[_name(name), *_reason_row(reason)] for name, reason in faults]
    lines = format_table(header, rows, right=["rows"])
    shown = sum(reason.count for _, reason in (*faults, *held))
    if (others := sum(level.rejected for level in levels) - shown) > 0:
        lines.append(f"  and {others:,} more, for other reasons")
    if held:
        counts = (f"{counted(reason.count, 'row')} of {_name(name)}" for name, reason in held)
        lines.append(f"  Held back with them: {', '.join(counts)}")
    return lines


def _reason_row(reason: RejectReason) -> list[str]:
    place = "" if reason.line is None else f"line {reason.line}"
    if reason.file:
        place = _name(Path(reason.file).name) + ("" if reason.line is None else f":{reason.line}")
    value = "" if reason.value is None else shown_value(reason.value)
    # The reason comes last and is rarely cut, because its end often names the option that fixes the problem.
    return [f"{reason.count:,}", _name(reason.column or ""), place, value, printable(cut(reason.reason, 400))]


def _changes(result: ImportResult) -> list[str]:
    total = result.written
    header = ["action", "key", "column", "old", "new"]
    return _sample(f"Changes to {_name(result.name)}", result.changes, total, header)


def _sample(title: str, changes: Sequence[Change], total: int, header: Sequence[str]) -> list[str]:
    share = f" ({len(changes):,} of {total:,})" if total > len(changes) else ""
    rows = [row for change in changes for row in _change_rows(change.in_codes())]
    return ["", bold(title) + share, *format_table(header, rows)] if changes else []


def _change_rows(change: Change) -> Iterator[list[str]]:
    key = ", ".join(f"{_name(column)}={shown_value(value)}" for column, value in change.key.items())
    lead = [change.action, cut(key, 2 * VALUE_LENGTH)]
    columns = [column for column in {**change.before, **change.after} if column not in change.key]
    for column in columns[:_MAX_COLUMNS]:
        old, new = _from_first_difference(change.before.get(column), change.after.get(column))
        yield [
            *lead,
            _name(column),
            shown_value(old) if column in change.before else "",
            shown_value(new) if column in change.after else "",
        ]
        lead = ["", ""]
    if len(columns) > _MAX_COLUMNS:
        yield [*lead, f"and {len(columns) - _MAX_COLUMNS} more", "", ""]
    elif not columns:
        yield [*lead, "", "", ""]


def _from_first_difference(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """Drop a long common start, so that cutting the values does not hide how they differ."""
    if old is None or new is None or max(len(old), len(new)) <= VALUE_LENGTH:
        return old, new
    differences = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    same = next(differences, min(len(old), len(new)))
    if same < VALUE_LENGTH // 2:
        return old, new
    return "..." + old[same - 10 :], "..." + new[same - 10 :]


def shown_value(value: str | None) -> str:
    """Format a cell, with quotes wherever it could be mistaken for NULL or has spaces at its ends."""
    if value is None:
        return "NULL"
    text = printable(cut(value, VALUE_LENGTH))
    return f"'{text}'" if text in ("", "NULL") or text != text.strip() else text


def _name(name: str) -> str:
    return printable(cut(name, 64))


def _relative_path(path: str) -> str:
    """Return the path relative to the working folder, if it lies within that folder."""
    try:
        return str(Path(path).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return path


def local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M:%S}"


def coloured(status: Status) -> str:
    return click.style(status, fg=_COLOURS.get(status))
