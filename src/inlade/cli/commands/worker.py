"""`inlade worker`: takes the jobs of a project's runs."""

from pathlib import Path

import click

from inlade.cli.options import debug_option, log_format_option, project_option, slots_option
from inlade.project.finding import find_project


@click.command()
@slots_option
@log_format_option
@project_option
@debug_option
def worker(slots: int | None, log_format: str, project: Path | None) -> None:
    """Fire the project's schedules, watch its hot folders, and take the jobs of its runs, until stopped.

    Edits of the project are taken up as it goes. Workers on several machines share the project's `state` and
    `lake`. SIGTERM or Ctrl-C lets the jobs in hand finish; a second one ends the worker at once, and its jobs
    move to another.
    """
    from inlade.cli.serving import work_until_stopped

    work_until_stopped(find_project(project), slots, log_format)
