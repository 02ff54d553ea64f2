"""`inlade verify`: compares the tables of imports with their sources."""

from pathlib import Path
from typing import Any

import click

import inlade
from inlade.cli import terminal
from inlade.cli.errors import FAILED, PARTIAL
from inlade.cli.options import alias_option, debug_option, json_option, project_option, run_as_option
from inlade.cli.render import results
from inlade.cli.render.progress import progress_bar
from inlade.model.results import Verdict

_EXIT_STATUSES = {Verdict.EQUAL: 0, Verdict.EXTRA: 0, Verdict.DIFFERS: PARTIAL}


@click.command(
    epilog="Exit status: 0 the tables have every row of their sources, 1 failed or checked nothing, "
    "2 wrong usage, 3 a row is missing, differs or cannot load."
)
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@project_option
@alias_option
@run_as_option
@click.option(
    "--from",
    "files",
    metavar="FILE",
    multiple=True,
    help="Compare with this file, such as one in a hot folder's archive; repeatable.",
)
@json_option
@debug_option
def verify(names: tuple[str, ...], project: Path | None, as_json: bool, **options: Any) -> int:
    """Compare tables with their whole sources, and write nothing.

    NAME is a plan, an import, a pattern such as `'stock_*'`, or `tag:NAME`.
    """
    opened = inlade.Project.open(project)
    with progress_bar() as progress, terminal.redirect_prints():
        result = opened.verify(*names, progress=progress, **options)
    if as_json:
        terminal.out_json(result.to_dict())
    else:
        terminal.out(*results.verification(result))
    return _EXIT_STATUSES.get(result.status, FAILED)
