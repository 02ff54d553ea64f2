"""`inlade advise`: suggests changes to a project's plans."""

from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.model.results import json_fields
from inlade.project.finding import find_project


@click.command()
@project_option
@alias_option
@json_option
@debug_option
def advise(project: Path | None, alias: str | None, as_json: bool) -> None:
    """Suggest plans to merge, groups that only cost time, and fast imports that wait for slow ones.

    It goes by foreign keys, look-ups, queries, schedules and each plan's latest runs, and changes nothing.
    """
    from inlade.engine.advising import advice_on

    found = advice_on(find_project(project), alias)
    if as_json:
        terminal.out_json({"advice": list(map(json_fields, found))})
        return
    paragraphs = (
        [click.style(terminal.printable(each.text), bold=True), *map(terminal.printable, each.reasons)]
        for each in found
    )
    terminal.out("\n\n".join(map("\n  ".join, paragraphs)) or "There is nothing to suggest.")
