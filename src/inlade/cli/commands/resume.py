"""`inlade resume`: continues a run."""

from pathlib import Path

import click

import inlade
from inlade.cli.options import accept_option, debug_option, detach_option, json_option, project_option
from inlade.cli.outcome import EXIT_STATUSES, run_and_report


@click.command(epilog=EXIT_STATUSES)
@click.argument("run", type=int)
@project_option
@accept_option
@detach_option
@json_option
@debug_option
def resume(run: int, project: Path | None, accept: tuple[str, ...], detach: bool, as_json: bool) -> int:
    """Continue a failed or cancelled run, without repeating what has ended.

    The run keeps its number and its options, and uses the project as it is now.
    """
    opened = inlade.Project.open(project)
    return run_and_report(lambda bar: opened.resume(run, detach=detach, accept=accept, progress=bar), as_json)
