"""`inlade ingest`: extracts sources to the lake."""

from pathlib import Path

import click

import inlade
from inlade.cli.options import alias_option, debug_option, json_option, project_option
from inlade.cli.outcome import run_and_report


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
@debug_option
def ingest(
    sources: tuple[str, ...], project: Path | None, load: str, alias: str | None, as_json: bool
) -> int:
    """Extract a project's sources into the lake, and load nothing.

    It reads the feeds that imports take from SOURCE, and its `tables`. With neither, it reads all that the
    source has. A feed's rows count as inserted.
    """
    opened = inlade.Project.open(project)
    return run_and_report(lambda bar: opened.ingest(*sources, load=load, alias=alias, progress=bar), as_json)
