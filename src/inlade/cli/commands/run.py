"""`inlade run`, which runs a plan or imports, and `inlade verify`, which compares tables with sources."""

from pathlib import Path
from typing import Any

import click

import inlade
from inlade.cli import terminal
from inlade.cli.errors import FAILED, PARTIAL
from inlade.cli.options import (
    accept_option,
    alias_option,
    detach_option,
    dry_run_option,
    json_option,
    project_option,
    run_as_option,
)
from inlade.cli.render import results
from inlade.cli.render.progress import EXIT_STATUSES, progress_bar, run_and_report
from inlade.model.results import Verdict

_VERDICT_EXITS = {Verdict.EQUAL: 0, Verdict.EXTRA: 0, Verdict.DIFFERS: PARTIAL}


@click.command(epilog=EXIT_STATUSES)
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@project_option
@dry_run_option
@click.option(
    "--load",
    type=click.Choice(["full", "incremental", "staged"]),
    help="`full` reads everything; `staged` loads again from the lake, without touching the source. "
    "Default: `incremental` for imports that declare it, and else `full`.",
)
@click.option("--version", metavar="N", type=int, help="A staged load of just this version of the feed.")
@click.option("--since", metavar="VALUE", help="Load again the rows whose cursor is at or past this value.")
@click.option("--until", metavar="VALUE", help="With --since: the last cursor value, or day, to load again.")
@alias_option
@run_as_option
@click.option("--atomic", is_flag=True, help="Run the imports in one transaction.")
@click.option(
    "--from",
    "files",
    metavar="FILE",
    multiple=True,
    help="Read this file, such as a mended rejects file, in place of the import's own; repeatable.",
)
@click.option("--no-prune", is_flag=True, help="Do not prune this time. Refused for `mode: replace`.")
@accept_option
@detach_option
@json_option
def run(names: tuple[str, ...], project: Path | None, no_prune: bool, as_json: bool, **options: Any) -> int:
    """Run a plan, or imports of a project, and wait for the end.

    NAME is a plan, an import, a pattern such as `'stock_*'`, `tag:NAME`, or `source:NAME` for an extract.
    Parents load first, and imports that share a feed read it once. No worker needs to be running.
    """
    opened = inlade.Project.open(project)
    return run_and_report(
        lambda bar: opened.run(*names, prune=not no_prune, progress=bar, **options), as_json
    )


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
def verify(names: tuple[str, ...], project: Path | None, as_json: bool, **options: Any) -> int:
    """Compare tables with their whole sources, and write nothing.

    NAME is a plan, an import, a pattern such as `'stock_*'`, or `tag:NAME`.
    """
    opened = inlade.Project.open(project)
    with progress_bar() as progress, terminal.redirect_prints():
        result = opened.verify(*names, progress=progress, **options)
    terminal.out_result(as_json, result.to_dict(), *results.verification(result))
    return _VERDICT_EXITS.get(result.status, FAILED)
