"""`inlade runs`: lists past runs."""

from pathlib import Path

import click

from inlade.cli import report, terminal
from inlade.cli.options import debug_option, json_option, project_option

SCREENFUL = 20
_IN_JSON = 1000


@click.command()
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"List the latest N runs. Default: {SCREENFUL}, or with `--json` {_IN_JSON:,}.",
)
@project_option
@json_option
@debug_option
def runs(limit: int | None, project: Path | None, as_json: bool) -> None:
    """List past runs, newest first.

    The history is kept in `$INLADE_HOME`, by default `.inlade` in the project or else in the working folder.
    """
    from inlade.runs.home import find_home

    shown, more = limit or (_IN_JSON if as_json else SCREENFUL), "There are older runs: --limit lists more."
    with find_home(project).history() as history:
        results = history.runs(shown + 1)
    if as_json:
        terminal.out_json([result.to_dict() for result in results[:shown]])
        if len(results) > shown and not limit:
            terminal.err(more)
    elif not results:
        terminal.out(f"No runs are recorded in {terminal.printable(str(history))}.")
    else:
        terminal.out(*report.listing(results[:shown]))
        if len(results) > shown:
            terminal.out("", more)
