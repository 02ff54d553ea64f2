"""`inlade clean`: removes what is older than the retention period."""

from pathlib import Path

import click

from inlade.cli import terminal
from inlade.cli.options import debug_option, json_option, project_option
from inlade.cli.render import results
from inlade.model.options import parse_duration


@click.command()
@click.option(
    "--retention", metavar="TIME", help="Such as `12h` or `30d`. Default: the project's, or else `7d`."
)
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@project_option
@json_option
@debug_option
def clean(retention: str | None, dry_run: bool, project: Path | None, as_json: bool) -> None:
    """Remove old versions from the lake, and old runs' change sets, rejects, logs, jobs and ledger rows.

    Runs and workers do this by themselves. Each feed keeps its newest full version, the increments after it,
    compacted, and all that a run in flight or an undo within retention needs. The history keeps every run's
    counts.
    """
    from inlade.runs.retention.clean import clean

    period = None if retention is None else parse_duration(retention)
    if retention is not None and period is None:
        raise click.BadParameter(f"{retention!r} is no time such as 12h or 30d.", param_hint="--retention")
    cleaned = clean(project, period, dry_run)
    if as_json:
        terminal.out_json({"dry_run": dry_run, **cleaned.to_dict()})
        return
    versions = results.counted(len(cleaned.versions), "version")
    runs = results.counted(len(cleaned.runs), "run")
    terminal.out(f"{'Would remove' if dry_run else 'Removed'} {versions}, and the files of {runs}.")
    if cleaned.compacted:
        terminal.out(f"Compacted {results.counted(len(cleaned.compacted), 'version')}.")
