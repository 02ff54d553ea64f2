"""`inlade explain`: shows how a plan would run."""

from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.errors import UsageError
from inlade.project.finding import find_project


@click.command()
@click.argument("names", metavar="PLAN", nargs=-1, required=True)
@click.option("--mermaid", is_flag=True, help="Print the graph as a Mermaid flowchart.")
@project_option
@alias_option
@json_option
@debug_option
def explain(
    names: tuple[str, ...], mermaid: bool, project: Path | None, alias: str | None, as_json: bool
) -> None:
    """Show a plan's order, the reason for each dependency, and the critical path.

    Imports can be named in place of a plan, as for `inlade run`. Times are those of the plan's latest runs.
    """
    from inlade.cli import plan_report
    from inlade.engine.explaining import explanation_of

    if mermaid and as_json:
        raise UsageError("Choose --mermaid or --json.")
    explanation = explanation_of(find_project(project), names, alias)
    if as_json:
        terminal.out_json(explanation.to_dict())
    else:
        terminal.out(*(plan_report.mermaid if mermaid else plan_report.order)(explanation))
