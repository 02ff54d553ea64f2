"""Renders results as lines for people to read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from inlade.cli.grid import grid
from inlade.cli.terminal import cut, printable, printable_lines
from inlade.model.results import COUNTS, Change, ImportResult, RejectReason, RunResult, Status
from inlade.model.verification import ImportVerification, Verdict, Verification

ALWAYS_SHOWN = ("read", "inserted", "updated", "unchanged", "rejected")
MOST_REASONS = 5
MOST_COLUMNS = 8  # of one change
VALUE_LENGTH = 40

_COLOURS = {Status.SUCCEEDED: "green", Status.PARTIAL: "yellow", Status.FAILED: "red"}
_VERDICT_COLOURS = {Verdict.EQUAL: "green", Verdict.DIFFERS: "yellow", Verdict.FAILED: "red"}


def summary(result: RunResult, *, changes: bool) -> list[str]:
    """A run's counts and rejects and, if asked, its sample of changes; then the same for its children."""
    return [*_own_summary(result, changes), *_children(result)]


def _children(result: RunResult) -> Iterator[str]:
    for child in result.children:
        headline, *rest = summary(child, changes=False)
        yield from ("", f"{headline} ({_name(child.name)}, after run {result.run})", *rest)


def _alias(result: RunResult) -> str:
    return f" (alias {_name(result.start.alias)})" if result.start.alias else ""


def _with_tables_named(result: RunResult) -> RunResult:
    """An import of ImpEx has a result for each table, which its name alone does not tell apart."""
    tables = Counter(name for name, _ in {(own.name, own.table) for own in result.imports})
    imports = (
        replace(own, name=f"{own.name} ({own.table})") if tables[own.name] > 1 else own
        for own in result.imports
    )
    return replace(result, imports=tuple(imports))


def _own_summary(result: RunResult, changes: bool) -> list[str]:
    result = _with_tables_named(result)
    note = " (a dry run: nothing was written)" if result.dry_run else ""
    lines = [f"{_bold(f'Run {result.run}')}: {coloured(result.status)}{_alias(result)}{note}"]
    if result.status is Status.SKIPPED and result.error:
        lines.append(f"  {printable(result.error)}")
    if result.imports:
        counts = _counts_to_show(result.imports)
        rows = [
            [_name(each.name), coloured(each.status), *_totals([each], counts)] for each in result.imports
        ]
        lines += ["", *grid(["import", "status", *counts], rows, right=counts)]
    for each in result.imports:
        if changes:
            lines += _changes(each)
        lines += _rejects(each)
    if notes := [_open_rejects(own) for own in result.imports if own.open_rejects]:
        lines += ["", *notes]
    return lines


def _open_rejects(result: ImportResult) -> str:
    name = _name(result.name)
    return f"{name} has {counted(result.open_rejects or 0, 'open reject')}. See `inlade rejects {name}`."


def record(result: RunResult, started_at: datetime, jobs: Sequence[str] = ()) -> list[str]:
    """All that the history holds of a run."""
    headline, *rest = _own_summary(result, changes=True)
    lines = [f"{headline}, started {local_time(started_at)}", *rest, *jobs]
    lines.insert(
        1, f"  Started by {_starter(result)}" + (f", as {result.start.run_as}" if result.start.run_as else "")
    )
    if result.error and result.status is not Status.SKIPPED:
        lines += [
            "",
            _bold("Error of the run"),
            *(f"  {line}" for line in printable_lines(result.error).split("\n")),
        ]
    for each in _with_tables_named(result).imports:
        if each.sets:
            rows = [
                [str(own.number), f"{own.rows:,}", coloured(own.status), own.worker or ""]
                for own in each.sets
            ]
            header = ["set", "rows", "status", "worker"]
            lines += ["", _bold(f"Sets of {_name(each.name)}"), *grid(header, rows, right=header[:2])]
        steps = ", ".join(f"{step} {seconds:.2f}" for step, seconds in each.timings.items())
        for title, texts in (
            ("Warnings of", each.warnings),
            ("Error of", [each.error] if each.error else []),
            ("Seconds for", [steps] if steps else []),
        ):
            if texts:
                lines += ["", _bold(f"{title} {_name(each.name)}")]
                lines += [f"  {line}" for text in texts for line in printable_lines(text).split("\n")]
    return [*lines, *_children(result)]


def listing(results: Sequence[RunResult]) -> list[str]:
    """One line for each run, with the counts of its imports added up."""
    counts = _counts_to_show([each for result in results for each in result.imports])
    rows = []
    for result in results:
        started = min(
            (each.started_at for each in result.imports if each.started_at), default=result.start.due_at
        )
        status = coloured(result.status) + _alias(result) + (" (dry run)" if result.dry_run else "")
        names = list(dict.fromkeys(_name(own.name) for own in result.imports))
        if len(names) > 1:
            names[1:] = [f"and {len(names) - 1} more"]
        given = result.name.split(", ")
        if result.name and not any(each.name in given for each in result.imports):  # a plan, or an undo
            names = [_name(result.name)]
        when = local_time(started) if started else ""
        rows.append(
            [
                str(result.run),
                when,
                " ".join(names),
                status,
                *_totals(result.imports, counts),
                cut(_starter(result), 40),
            ]
        )
    return grid(["run", "started", "imports", "status", *counts, "by"], rows, right=["run", *counts])


def verification(result: Verification) -> list[str]:
    """Each import's counts, and then its sample, rejects and notes."""
    counts = ["read", "matching", "missing", "differing", "extra"]
    counts += [name for name in ("rejected", "spared") if any(getattr(own, name) for own in result.imports)]
    rows = []
    for own in result.imports:
        cells = ["" if own.error else f"{getattr(own, name):,}" for name in counts]
        status = click.style(own.status, fg=_VERDICT_COLOURS.get(own.status))
        rows.append([_name(own.name), status, *cells])
    lines = grid(["import", "status", *counts], rows, right=counts)
    for own in result.imports:
        lines += _findings(own)
    return lines


def _findings(result: ImportVerification) -> list[str]:
    lines, name = [], _name(result.name)
    if result.sample:
        total = result.missing + result.differing + result.extra
        share = f" ({len(result.sample):,} of {total:,})" if total > len(result.sample) else ""
        rows = [row for change in result.sample for row in _change_rows(change)]
        header = ["row", "key", "column", "table", "source"]
        lines += ["", _bold(f"Differences of {name}") + share, *grid(header, rows)]
    if result.reject_reasons:
        lines += ["", _bold(f"Rejects of {name}"), *_reasons(result.reject_reasons, result.rejected)]
    title = "Error of" if result.status is Verdict.FAILED else "Not checked:"
    for heading, texts in ((title, [result.error] if result.error else []), ("Warnings of", result.warnings)):
        if texts:
            lines += ["", _bold(f"{heading} {name}")]
            lines += [f"  {line}" for text in texts for line in printable_lines(text).split("\n")]
    return lines


def _starter(result: RunResult) -> str:
    return printable(result.start.started_by or "someone")


def counted(count: int, noun: str) -> str:
    return f"{f'{count:,}' if count else 'no'} {noun}{'s' * (count != 1)}"


def _counts_to_show(imports: Sequence[ImportResult]) -> list[str]:
    return [name for name in COUNTS if name in ALWAYS_SHOWN or any(getattr(each, name) for each in imports)]


def _totals(imports: Sequence[ImportResult], counts: Sequence[str]) -> list[str]:
    return [f"{sum(getattr(each, name) for each in imports):,}" for name in counts]


def _rejects(result: ImportResult) -> list[str]:
    if not result.reject_reasons and not result.rejects_file:
        return []
    lines = ["", _bold(f"Rejects of {_name(result.name)}")]
    if result.reject_reasons:
        lines += _reasons(result.reject_reasons, result.rejected)
    if result.rejects_file:
        lines.append(f"  Saved in {printable(_near(result.rejects_file))}")
    return lines


def _reasons(reasons: Sequence[RejectReason], rejected: int) -> list[str]:
    shown = reasons[:MOST_REASONS]
    header = ["rows", "column", "first at", "value", "reason"]
    lines = grid(header, [_reason_row(reason) for reason in shown], right=["rows"])
    if (others := rejected - sum(reason.count for reason in shown)) > 0:
        lines.append(f"  and {others:,} more, for other reasons")
    return lines


def _reason_row(reason: RejectReason) -> list[str]:
    place = "" if reason.line is None else f"line {reason.line}"
    if reason.file:
        place = _name(Path(reason.file).name) + ("" if reason.line is None else f":{reason.line}")
    value = "" if reason.value is None else shown_value(reason.value)
    # The reason is last and all but whole, as its end often names the option that mends it.
    return [f"{reason.count:,}", _name(reason.column or ""), place, value, printable(cut(reason.reason, 400))]


def _changes(result: ImportResult) -> list[str]:
    if not result.changes:
        return []
    total = result.written
    share = f" ({len(result.changes):,} of {total:,})" if total > len(result.changes) else ""
    rows = [row for change in result.changes for row in _change_rows(change)]
    title = _bold(f"Changes to {_name(result.name)}") + share
    return ["", title, *grid(["action", "key", "column", "old", "new"], rows)]


def _change_rows(change: Change) -> Iterator[list[str]]:
    key = ", ".join(f"{_name(column)}={shown_value(value)}" for column, value in change.key.items())
    lead = [change.action, cut(key, 2 * VALUE_LENGTH)]
    columns = [column for column in {**change.before, **change.after} if column not in change.key]
    for column in columns[:MOST_COLUMNS]:
        old, new = _from_first_difference(change.before.get(column), change.after.get(column))
        yield [
            *lead,
            _name(column),
            shown_value(old) if column in change.before else "",
            shown_value(new) if column in change.after else "",
        ]
        lead = ["", ""]
    if len(columns) > MOST_COLUMNS:
        yield [*lead, f"and {len(columns) - MOST_COLUMNS} more", "", ""]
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
    if value is None:
        return "NULL"
    text = printable(cut(value, VALUE_LENGTH))
    return f"'{text}'" if text in ("", "NULL") or text != text.strip() else text


def _name(name: str) -> str:
    return printable(cut(name, 64))


def _near(path: str) -> str:
    """The path from the working folder, if it lies within it."""
    try:
        return str(Path(path).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return path


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def coloured(status: Status) -> str:
    return click.style(status, fg=_COLOURS.get(status))


def _bold(text: str) -> str:
    return click.style(text, bold=True)
