"""The commands for the lake: `ingest` extracts sources to it, `lake` shows it, and `clean` tidies it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import inlade
from inlade.cli import terminal
from inlade.cli.options import alias_option, json_option, project_option
from inlade.cli.render import results
from inlade.cli.render.progress import run_and_report
from inlade.model.options import parse_duration

if TYPE_CHECKING:
    from inlade.lake.versions import Version


@click.command(epilog="Exit status: 0 succeeded, 1 failed or cancelled, 2 wrong usage.")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@project_option
@click.option(
    "--load",
    type=click.Choice(["full", "incremental"]),
    default="incremental",
    help="`full` reads everything, also of feeds that are incremental. Default: `incremental`.",
)
@alias_option
@json_option
def ingest(
    sources: tuple[str, ...], project: Path | None, load: str, alias: str | None, as_json: bool
) -> int:
    """Extract a project's sources into the lake, and load nothing.

    It reads the feeds that imports take from SOURCE, and its `tables`. With neither, it reads all that the
    source has. A feed's rows count as inserted.
    """
    opened = inlade.Project.open(project)
    return run_and_report(lambda bar: opened.ingest(*sources, load=load, alias=alias, progress=bar), as_json)


@click.command()
@click.argument("name", required=False)
@click.option("--rows", metavar="N", type=click.IntRange(min=1), help="Print the first N rows of a version.")
@click.option(
    "--version",
    metavar="N",
    type=click.IntRange(min=1),
    help="The version whose rows are printed. Default: the newest.",
)
@project_option
@alias_option
@json_option
def lake(
    name: str | None,
    rows: int | None,
    version: int | None,
    project: Path | None,
    alias: str | None,
    as_json: bool,
) -> None:
    """List the versions in the lake, or print the rows of one.

    NAME is a feed as the list shows it, an import or a source.
    """
    from inlade.runs.lakes import view_lake

    if name is None and (rows or version):
        raise click.UsageError("Name the feed or import whose rows to print.")
    with view_lake(project, alias) as view:
        if name is not None and (rows or version):
            staged = view.version(name, version)
            records = view.rows(staged, rows or terminal.SCREENFUL)
            if as_json:
                terminal.out_json(records)
            else:
                header = list(map(terminal.printable, staged.manifest.layout.columns))
                cells = [list(map(results.shown_value, record.values())) for record in records]
                terminal.out(*terminal.format_table(header, cells))
        elif as_json:
            terminal.out_json(list(map(view.to_dict, view.versions(name))))
        else:
            terminal.out(*_listing(view.versions(name)))


def _listing(versions: "list[Version]") -> list[str]:
    rows = [
        [
            terminal.printable(version.manifest.name),
            str(version.number),
            "full" if version.is_full else "increment",
            results.local_time(version.manifest.created_at),
            f"{version.manifest.rows:,}",
            terminal.printable(version.manifest.coverage.watermark or ""),
        ]
        for version in versions
    ]
    header = ["feed", "version", "kind", "staged", "rows", "watermark"]
    return terminal.format_table(header, rows, right=["version", "rows"]) if rows else ["The lake is empty."]


@click.command()
@click.option(
    "--retention", metavar="TIME", help="Such as `12h` or `30d`. Default: the project's, or else `7d`."
)
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@project_option
@json_option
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
