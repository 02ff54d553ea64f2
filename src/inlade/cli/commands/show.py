"""`inlade show`: shows one run."""

from pathlib import Path

import click

from inlade.cli import report, terminal
from inlade.cli.options import debug_option, json_option, project_option
from inlade.model.results import json_fields


@click.command()
@click.argument("run", type=int)
@project_option
@json_option
@debug_option
def show(run: int, project: Path | None, as_json: bool) -> None:
    """Show one run: its counts, changes, rejects, sets, jobs and timings, and the runs of its child plans.

    RUN is a number from `inlade runs`.
    """
    from inlade.cli.plan_report import jobs_and_place
    from inlade.engine.reports import report_of
    from inlade.runs.home import find_home

    with find_home(project).history() as history:
        result, about, more = history.run(run), history.about(run), report_of(history, run)
    if as_json:
        terminal.out_json(result.to_dict(details=True) | json_fields(more))
    else:
        terminal.out(*report.record(result, about.started_at, jobs_and_place(more, run)))
