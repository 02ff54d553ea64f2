"""`inlade worker`: takes the jobs of a project's runs."""

from pathlib import Path

import click

from inlade.cli.failures import explain
from inlade.cli.options import Invocation, debug_option, project_option
from inlade.project.finding import find_project


@click.command()
@click.option(
    "--slots",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Do up to N jobs at once, and N import sets besides. Default: one for each core, and at least 2.",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="`json` writes an object on each line of standard error, with its `run` and `job`.",
)
@project_option
@debug_option
def worker(slots: int | None, log_format: str, project: Path | None) -> None:
    """Fire the project's schedules, watch its hot folders, and take the jobs of its runs, until stopped.

    Edits of the project are taken up as it goes. Workers on several machines share the project's `state` and
    `lake`. SIGTERM or Ctrl-C lets the jobs in hand finish; a second one ends the worker at once, and its jobs
    move to another.
    """
    from inlade.engine.working import leave, work

    try:
        work(find_project(project), slots, log_format=log_format)
    except (Exception, KeyboardInterrupt) as error:  # an ordinary exit would wait for the idle helpers
        leave(explain(error, debug=click.get_current_context().ensure_object(Invocation).debug))
    leave(0)
