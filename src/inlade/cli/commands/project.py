"""`inlade init`, which writes a project, and `inlade check`, which lists its problems."""

import os
from dataclasses import replace
from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.errors import WRONG_USAGE
from inlade.cli.options import alias_option, json_option, project_option
from inlade.cli.render.results import counted
from inlade.project.location import find_project


@click.command()
@click.argument("feeds", metavar="[FEEDS_FOLDER]", required=False, type=click.Path(path_type=Path))
@click.option("--into", metavar="TARGET", help="The database, as for `load`. Default: `$INLADE_INTO`.")
@click.option(
    "-p",
    "--project",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    default=".",
    help="The folder to write `inlade.yaml` in. Default: the working folder.",
)
@json_option
def init(feeds: Path | None, into: str | None, project: Path, as_json: bool) -> None:
    """Write a commented `inlade.yaml` from a database and a folder of feeds.

    FEEDS_FOLDER defaults to `feeds` in the project's folder, or else to that folder itself. An existing
    project file is never overwritten, and no password is written.
    """
    from inlade.tools.init.project import start_project

    started = start_project(project, feeds, into)
    lines = [f"Wrote {os.path.relpath(started.path)}.", f"Imports: {', '.join(started.imports) or 'none'}."]
    if started.guessed:
        lines.append(f"With a guess for you to confirm: {', '.join(started.guessed)}.")
    if started.undecided:
        lines.append(f"Commented out, until you decide what they lack: {', '.join(started.undecided)}.")
    if started.variable:
        lines.append(f"The URL has a password, so the file reads it from ${started.variable}. Keep that set.")
    lines.append("Read the file, then try `inlade check` and `inlade run '*' --dry-run`.")
    terminal.out_result(as_json, started.to_dict(), *map(terminal.printable, lines))


@click.command(epilog="Exit status: 0 no errors, though there may be warnings, 2 errors.")
@project_option
@alias_option
@json_option
def check(project: Path | None, alias: str | None, as_json: bool) -> int:
    """Check a project against its databases and its feeds' headers.

    Every problem is listed with its file and line. Nothing is written, and no hook is called.
    """
    from inlade.tools.check.project import check_pauses, check_project

    path = find_project(project)
    with terminal.redirect_prints():
        report = check_project(path, alias)
    report = replace(report, findings=(*report.findings, *check_pauses(path)))
    errors, warnings = report.count("error"), report.count("warning")
    lines = []
    for finding in report.findings:
        # The path is relative to the working folder, so that an editor or a terminal can open it.
        file = terminal.printable(os.path.relpath(path.parent / finding.place.file))
        colour = "red" if finding.severity == "error" else "yellow"
        severity = click.style(finding.severity, fg=colour, bold=True)
        message = f"{finding.import_name}: {finding.message}" if finding.import_name else finding.message
        lines.append(f"{file}:{finding.place.line}: {severity}: {terminal.printable_lines(message)}")
    checked = counted(len(report.imports), "import")
    lines.append(f"Checked {checked}: {counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    terminal.out_result(as_json, report.to_dict(), *lines)
    return WRONG_USAGE if errors else 0
