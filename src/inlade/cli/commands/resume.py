"""`inlade resume`: continues a run."""

from pathlib import Path

import click

import inlade
from inlade.cli.options import debug_option, detach_option, json_option, project_option
from inlade.cli.outcome import EXIT_STATUSES, run_and_report


@click.command(epilog=EXIT_STATUSES)
@click.argument("run", type=int)
@project_option
@detach_option
@json_option
@debug_option
def resume(run: int, project: Path | None, detach: bool, as_json: bool) -> int:
    """Continue a failed or cancelled run, without repeating what has ended.

    The run keeps its number and its options, and uses the project as it is now.
    """
    opened = inlade.Project.open(project)
    return run_and_report(lambda bar: opened.resume(run, detach=detach, progress=bar), as_json)
