"""`inlade lake`: lists staged versions, and prints their rows."""

from pathlib import Path

import click

from inlade.cli import report, terminal
from inlade.cli.grid import grid
from inlade.cli.options import alias_option, debug_option, json_option, project_option

SCREENFUL = 20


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
@debug_option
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
            found = view.version(name, version)
            cells = view.rows(found, rows or SCREENFUL)
            listing: object = cells
            header = list(map(terminal.printable, found.manifest.layout.columns))
            lines = grid(header, [list(map(report.shown_value, row.values())) for row in cells])
        else:
            versions = view.versions(name)
            listing = [view.to_dict(each) for each in versions]
            table = [
                [
                    terminal.printable(each.manifest.name),
                    str(each.number),
                    "full" if each.is_full else "increment",
                    report.local_time(each.manifest.created_at),
                    f"{each.manifest.rows:,}",
                    terminal.printable(each.manifest.coverage.watermark or ""),
                ]
                for each in versions
            ]
            header = ["feed", "version", "kind", "staged", "rows", "watermark"]
            lines = grid(header, table, right=["version", "rows"]) if table else ["The lake is empty."]
    if as_json:
        terminal.out_json(listing)
    else:
        terminal.out(*lines)
