"""`inlade export`: writes a table as a file that loads again."""

from pathlib import Path

import click

import inlade
from inlade.cli import terminal
from inlade.cli.options import json_option
from inlade.cli.render.results import counted
from inlade.model.results import json_fields


@click.command()
@click.argument("table")
@click.option(
    "--from",
    "from_",
    metavar="URL",
    help="The database, as for `inlade load --into`. Default: `$INLADE_INTO`.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: .xlsx, .csv, .jsonl or .parquet.",
)
@click.option("--where", metavar="SQL", help="Only the rows that meet this condition, in the database's SQL.")
@click.option("--columns", metavar="A,B", multiple=True, help="Only these columns, and the key.")
@click.option("--template", is_flag=True, help="Write only the headers and the drop-downs.")
@json_option
def export(
    table: str,
    from_: str | None,
    output: Path,
    where: str | None,
    columns: tuple[str, ...],
    template: bool,
    as_json: bool,
) -> int:
    """Write a table as a file to edit and load again.

    Foreign keys are written as codes. Each row gets a `_stamp`, by which `inlade load` writes only the cells
    that were edited, and rejects the edit of a row that has changed since.
    """
    result = inlade.export(table, from_, output, where=where, columns=",".join(columns), template=template)
    what = "a template" if template else counted(result.rows, "row")
    message = f"Wrote {what} of {terminal.printable(result.table)} to {terminal.printable(result.file)}."
    terminal.out_result(as_json, json_fields(result), message)
    return 0
