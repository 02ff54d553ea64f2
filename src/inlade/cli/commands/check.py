"""`inlade check`: lists all that is wrong with a project."""

import os
from dataclasses import replace
from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.failures import WRONG_USAGE
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.cli.report import counted
from inlade.project.finding import find_project


@click.command(epilog="Exit status: 0 no errors, though there may be warnings, 2 errors.")
@project_option
@alias_option
@json_option
@debug_option
def check(project: Path | None, alias: str | None, as_json: bool) -> int:
    """Check a project against its databases and its feeds' headers.

    Every problem is listed with its file and line. Nothing is written, and no hook is called.
    """
    from inlade.engine.checks import check_pauses
    from inlade.runs.checking.project import check_project

    path = find_project(project)
    with terminal.prints_diverted():
        report = check_project(path, alias)
    report = replace(report, findings=(*report.findings, *check_pauses(path)))
    errors, warnings = report.count("error"), report.count("warning")
    if as_json:
        terminal.out_json(report.to_dict())
        return WRONG_USAGE if errors else 0
    for each in report.findings:
        # From the working folder, so that an editor or a terminal can follow it.
        file = terminal.printable(os.path.relpath(path.parent / each.place.file))
        severity = click.style(each.severity, fg="red" if each.severity == "error" else "yellow", bold=True)
        message = f"{each.import_name}: {each.message}" if each.import_name else each.message
        terminal.out(f"{file}:{each.place.line}: {severity}: {terminal.printable_lines(message)}")
    checked = counted(len(report.imports), "import")
    terminal.out(f"Checked {checked}: {counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    return WRONG_USAGE if errors else 0
