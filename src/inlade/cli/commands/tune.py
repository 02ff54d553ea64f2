"""`inlade tune`: times dry runs, and recommends a number of threads or partitions."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inlade.cli import report, terminal
from inlade.cli.grid import grid
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.project.finding import find_project

if TYPE_CHECKING:
    from inlade.engine.tuning.comparing import Tuning


@click.command()
@click.argument("name")
@project_option
@click.option(
    "--load",
    type=click.Choice(["full", "incremental", "staged"]),
    help="As for `inlade run`. An incremental feed that has no news needs `full`.",
)
@alias_option
@click.option(
    "--slots",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Time it as on a worker with N slots. Default: as many as `inlade run` has without a worker.",
)
@click.option(
    "--rounds",
    metavar="N",
    type=click.IntRange(min=1),
    default=1,
    help="Time each count N times, and take the median. Default: 1.",
)
@json_option
@debug_option
def tune(
    name: str,
    *,
    project: Path | None,
    load: str | None,
    alias: str | None,
    slots: int | None,
    rounds: int,
    as_json: bool,
) -> None:
    """Time dry runs with 1, 2, 6 and 10 threads or partitions, and recommend a setting.

    NAME is a plan, for its `threads`, or an import, for its `partitions`. One more dry run comes first, to
    warm up. Nothing is written to the target, the lake or the history.
    """
    from inlade.engine.tuning.comparing import tune
    from inlade.model.plans import Request

    found = tune(find_project(project), Request((name,), alias, load=load), slots, rounds)
    if as_json:
        terminal.out_json(asdict(found))
    else:
        terminal.out(*_told(found))


def _told(found: "Tuning") -> list[str]:
    name, first = terminal.printable(found.name), found.trials[0].seconds
    header = [found.setting, "slots", "seconds", "speed"]
    rows = [
        [str(each.count), str(each.slots), f"{each.seconds:.2f}", f"{first / each.seconds:.1f}x"]
        for each in found.trials
    ]
    title = click.style(f"Dry runs of {name}", bold=True) + f": {report.counted(found.rows, 'row')}"
    told = [title, *grid(header, rows, right=header), ""]
    if found.setting == "threads" and found.heavy_writers > 1:
        told.append(
            f"Writing is not timed. {found.heavy_writers} imports write much, which favours a thread each."
        )
    if found.lines:
        told += ["No other count is clearly faster than this one, for the project file:", ""]
        told += map(terminal.printable, found.lines)
    else:
        told.append(f"No count is clearly faster than 1, so {name} is best without `partitions`.")
    if any(each.count == found.recommended and each.slots < each.count for each in found.trials):
        told += ["", "There were fewer slots than that. To see what more would gain, give --slots."]
    return told
