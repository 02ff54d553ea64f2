"""`inlade init`: writes a project from a database and a folder of feeds."""

import os
from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.options import debug_option, json_option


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
@debug_option
def init(feeds: Path | None, into: str | None, project: Path, as_json: bool) -> None:
    """Write a commented `inlade.yaml` from a database and a folder of feeds.

    FEEDS_FOLDER defaults to `feeds` in the project's folder, or else to that folder itself. An existing
    project file is never overwritten, and no password is written.
    """
    from inlade.runs.starting.project import start_project

    started = start_project(project, feeds, into)
    if as_json:
        terminal.out_json(started.to_dict())
        return
    lines = [f"Wrote {os.path.relpath(started.path)}.", f"Imports: {', '.join(started.imports) or 'none'}."]
    if started.guessed:
        lines.append(f"With a guess for you to confirm: {', '.join(started.guessed)}.")
    if started.undecided:
        lines.append(f"Commented out, until you decide what they lack: {', '.join(started.undecided)}.")
    if started.variable:
        lines.append(f"The URL has a password, so the file reads it from ${started.variable}. Keep that set.")
    lines.append("Read the file, then try `inlade check` and `inlade run '*' --dry-run`.")
    terminal.out(*map(terminal.printable, lines))
