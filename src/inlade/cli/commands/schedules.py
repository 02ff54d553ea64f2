"""`inlade schedules`: shows, pauses and resumes a project's schedules."""

from datetime import UTC
from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.options import json_option, pass_to_subcommand, project_option
from inlade.project.location import find_project


@click.group(invoke_without_command=True)
@click.option(
    "--next",
    "count",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=3,
    help="Show N coming times of each plan. Default: 3.",
)
@click.option(
    "--from",
    "start",
    metavar="TIME",
    help="Show the times after this one, such as `2027-03-27T00:00Z`. Without a zone it is UTC.",
)
@click.option(
    "--details", is_flag=True, help="With `--json`: also the last results, pauses, workers and alerts."
)
@project_option
@json_option
def schedules(count: int, start: str | None, details: bool, project: Path | None, as_json: bool) -> None:
    """Show each schedule's next times, each plan's last result, and what needs a look.

    It is `inlade worker` that fires them. `--json` gives a list of times in UTC for each plan.
    """
    if pass_to_subcommand():
        return
    from inlade.cli.render import schedules as schedule_report
    from inlade.project.reader import read_valid_project
    from inlade.project.sections.schedules import instant, parse_schedule_time
    from inlade.triggers.timetable import timetable_of

    timestamp = None if start is None else parse_schedule_time(start)
    if start is not None and timestamp is None:
        raise click.BadParameter(f"{start!r} is no time such as 2027-03-27T00:00Z.", param_hint="--from")
    project_file = read_valid_project(find_project(project))
    timetable = timetable_of(project_file, count, timestamp and instant(timestamp, UTC))
    if as_json:
        render = schedule_report.with_details if details else schedule_report.times
        terminal.out_json(render(timetable, count))
    else:
        terminal.out(*schedule_report.lines(timetable))


@schedules.command()
@click.argument("plan", required=False)
@project_option
@json_option
def pause(plan: str | None, project: Path | None, as_json: bool) -> None:
    """Pause the schedules of PLAN or `source:NAME`, or else all, until they are resumed.

    Runs that have begun go on, and `inlade run` still works.
    """
    _set_paused(plan, True, project, as_json)


@schedules.command()
@click.argument("plan", required=False)
@project_option
@json_option
def resume(plan: str | None, project: Path | None, as_json: bool) -> None:
    """Resume the schedules of PLAN or `source:NAME`, or else all.

    Times within the pause are not caught up.
    """
    _set_paused(plan, False, project, as_json)


def _set_paused(plan: str | None, is_paused: bool, project: Path | None, as_json: bool) -> None:
    from inlade.triggers.timetable import set_paused

    set_paused(find_project(project), plan, is_paused)
    what = f"the schedules of {terminal.printable(plan)}" if plan else "all schedules"
    message = f"{'Paused' if is_paused else 'Resumed'} {what}."
    terminal.out_result(as_json, {"plan": plan, "paused": is_paused}, message)
