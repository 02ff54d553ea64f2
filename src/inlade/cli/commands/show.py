"""`inlade show`: shows one run."""

from pathlib import Path

import click

from inlade.cli import report, terminal
from inlade.cli.options import debug_option, json_option, project_option


@click.command()
@click.argument("run", type=int)
@project_option
@json_option
@debug_option
def show(run: int, project: Path | None, as_json: bool) -> None:
    """Show one run: its counts, changes, rejects and timings.

    RUN is a number from `inlade runs`.
    """
    from inlade.history.store import History
    from inlade.runs.home import home_folder

    with History(home_folder(project)) as history:
        result, about = history.run(run), history.about(run)
    if as_json:
        terminal.out_json(result.to_dict(details=True))
    else:
        terminal.out(*report.record(result, about.started_at))
