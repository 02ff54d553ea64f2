"""The commands that examine plans: `explain`, `advise` and `tune`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inlade.cli import terminal
from inlade.cli.options import alias_option, json_option, project_option
from inlade.cli.render import results
from inlade.errors import UsageError
from inlade.model.results import json_fields
from inlade.project.location import find_project

if TYPE_CHECKING:
    from inlade.tools.tune import Tuning


@click.command()
@click.argument("names", metavar="PLAN", nargs=-1, required=True)
@click.option("--mermaid", is_flag=True, help="Print the graph as a Mermaid flowchart.")
@project_option
@alias_option
@json_option
def explain(
    names: tuple[str, ...], mermaid: bool, project: Path | None, alias: str | None, as_json: bool
) -> None:
    """Show a plan's order, the reason for each dependency, and the critical path.

    Imports can be named in place of a plan, as for `inlade run`. Times are those of the plan's latest runs.
    """
    from inlade.cli.render import plans
    from inlade.tools.explain import explanation_of

    if mermaid and as_json:
        raise UsageError("Choose --mermaid or --json.")
    explanation = explanation_of(find_project(project), names, alias)
    render = plans.mermaid if mermaid else plans.order
    terminal.out_result(as_json, explanation.to_dict(), *render(explanation))


@click.command()
@project_option
@alias_option
@json_option
def advise(project: Path | None, alias: str | None, as_json: bool) -> None:
    """Suggest plans to merge, groups that only cost time, and fast imports that wait for slow ones.

    It goes by foreign keys, look-ups, queries, schedules and each plan's latest runs, and changes nothing.
    """
    from inlade.tools.advise import advice_on

    advice = advice_on(find_project(project), alias)
    paragraphs = []
    for suggestion in advice:
        title = terminal.bold(terminal.printable(suggestion.text))
        paragraphs.append("\n  ".join([title, *map(terminal.printable, suggestion.reasons)]))
    text = "\n\n".join(paragraphs) or "There is nothing to suggest."
    terminal.out_result(as_json, {"advice": list(map(json_fields, advice))}, text)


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
    from inlade.model.plans import Request
    from inlade.tools.tune import tune

    tuning = tune(find_project(project), Request((name,), alias, load=load), slots, rounds)
    terminal.out_result(as_json, asdict(tuning), *_tuning_lines(tuning))


def _tuning_lines(tuning: "Tuning") -> list[str]:
    name, first = terminal.printable(tuning.name), tuning.trials[0].seconds
    header = [tuning.setting, "slots", "seconds", "speed"]
    rows = [
        [str(trial.count), str(trial.slots), f"{trial.seconds:.2f}", f"{first / trial.seconds:.1f}x"]
        for trial in tuning.trials
    ]
    title = terminal.bold(f"Dry runs of {name}") + f": {results.counted(tuning.rows, 'row')}"
    lines = [title, *terminal.format_table(header, rows, right=header), ""]
    if tuning.setting == "threads" and tuning.heavy_writers > 1:
        lines.append(
            f"Writing is not timed. {tuning.heavy_writers} imports write much, which favours a thread each."
        )
    if tuning.lines:
        lines += ["No other count is clearly faster than this one, for the project file:", ""]
        lines += map(terminal.printable, tuning.lines)
    else:
        lines.append(f"No count is clearly faster than 1, so {name} is best without `partitions`.")
    if any(trial.count == tuning.recommended and trial.slots < trial.count for trial in tuning.trials):
        lines += ["", "There were fewer slots than that. To see what more would gain, give --slots."]
    return lines
