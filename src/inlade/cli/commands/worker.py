"""`inlade worker`: takes the jobs of a project's runs."""

import logging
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
@project_option
@debug_option
def worker(slots: int | None, project: Path | None) -> None:
    """Take the jobs of the project's runs, until stopped.

    Workers on several machines share the project's `state` and `lake`. SIGTERM or Ctrl-C lets the jobs in
    hand finish; a second one ends the worker at once, and its jobs move to another.
    """
    from inlade.engine.working import leave, work

    logging.getLogger("inlade").setLevel(logging.INFO)
    try:
        work(find_project(project), slots)
    except (Exception, KeyboardInterrupt) as error:  # an ordinary exit would wait for the idle helpers
        leave(explain(error, debug=click.get_current_context().ensure_object(Invocation).debug))
    leave(0)
