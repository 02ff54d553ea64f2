"""`inlade cancel`: stops a run."""

from pathlib import Path

import click

from inlade.cli import report, terminal
from inlade.cli.options import debug_option, json_option, project_option


@click.command()
@click.argument("run", type=int)
@project_option
@json_option
@debug_option
def cancel(run: int, project: Path | None, as_json: bool) -> None:
    """Stop a run, and the runs of its child plans.

    What has committed stays. `inlade resume` goes on from there, and `inlade undo` takes it back.
    """
    from inlade.engine import steering

    result = steering.cancel(project, run)
    if as_json:
        terminal.out_json(result.to_dict())
    else:
        terminal.out(*report.summary(result, changes=False))
