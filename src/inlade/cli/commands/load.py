"""`inlade load`: loads files into tables."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import click

import inlade
from inlade.cli.options import (
    accept_option,
    dry_run_option,
    encoding_option,
    json_option,
    ledger_option,
    timezone_option,
)
from inlade.cli.render.progress import EXIT_STATUSES, run_and_report
from inlade.model.definitions import Duplicates, Empty, Mode, NewColumns
from inlade.model.documents import RejectUnit
from inlade.model.options import PERCENT_SCALES, parse_names

Split = Callable[[str, str], tuple[str, str, str]]


def _one_of(choices: Iterable[str]) -> click.Choice[str]:
    return click.Choice(list(map(str, choices)))


def _pairs(values: Iterable[str], form: str, split: Split = str.partition) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in values:
        left, _, right = (part.strip() for part in split(pair, "="))
        if not left or not right:
            raise click.BadParameter(f"{pair!r} is not of the form {form}.")
        if left in pairs:
            raise click.BadParameter(f"{left!r} is given twice.")
        pairs[left] = right
    return pairs


def _by_column(_context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> object:
    return _pairs(values, str(option.metavar))


def _tables(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    # Split at the last "=", since a path is more likely to contain one than a table's name is.
    return _pairs(values, "FILE=NAME, which several tables need", str.rpartition)


def _columns(_context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> object:
    return parse_names(",".join(values), str(option.name)) if values else ()


def _record_types(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    # A type that is only to be skipped needs no fields.
    pairs = [value.partition("=")[::2] for value in values]
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("a code is given twice.")
    return dict(pairs)


def _headers(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> object:
    if any(":" not in header for header in values):  # The text is not repeated, as it may be a secret.
        raise click.BadParameter("a header is written as 'NAME: VALUE'.")
    pairs = (header.partition(":") for header in values)
    return {name.strip(): value.strip() for name, _, value in pairs}


_columns_option = partial(click.option, metavar="A,B", multiple=True, callback=_columns)
_by_column_option = partial(click.option, multiple=True, callback=_by_column)


@click.command(epilog=EXIT_STATUSES)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--into",
    metavar="TARGET",
    help="The database: `postgresql://USER@HOST/NAME`, `mysql://USER@HOST/NAME`, `sqlite:///PATH`, or the "
    "path of a .db or .sqlite file. Default: `$INLADE_INTO`.",
)
@click.option(
    "--from-table",
    metavar="NAME",
    multiple=True,
    help="Read this table, view or pattern, such as `'inv*'`, of the database SOURCE; repeatable.",
)
@click.option("--query", metavar="SQL", help="Read this query's rows from the database SOURCE.")
@_columns_option(
    "--select",
    help="Read only these columns from the database SOURCE. With several tables, write TABLE.COLUMN.",
)
@_columns_option(
    "--exclude",
    help="Do not read these columns from the database SOURCE. With several tables, write TABLE.COLUMN.",
)
@click.option(
    "--table",
    metavar="[SCHEMA.]NAME",
    multiple=True,
    callback=_tables,
    help="The table; for several files or source tables, `FILE=NAME`, repeated. Default: the file's name "
    "less its extensions, or the source table's.",
)
@_columns_option(
    "--key",
    help="The table's columns to match rows on. Default: the one unique key that the feed supplies.",
)
@_by_column_option(
    "--map",
    metavar="TARGET=SOURCE",
    help="Fill a column from a header; repeatable. For a foreign key it is a look-up: "
    "`warehouse_id(code)=wh` names the parent's column, and `warehouse_id(id)=wh` takes raw ids.",
)
@click.option(
    "--mode",
    type=_one_of(Mode),
    help="`insert` skips keys that exist, `update` rejects keys that do not, and `delete` removes the "
    "feed's keys. `append` and `replace` use no key. Default: `upsert`.",
)
@click.option(
    "--prune",
    is_flag=True,
    help="Delete the stored rows whose key the feed lacks. With `--child`, at every level.",
)
@click.option(
    "--max-prune", metavar="N|N%", help="Refuse to prune more. Default: 10%, or ten rows if that is more."
)
@click.option("--cascade", is_flag=True, help="Let writes cascade to other tables, which cannot be undone.")
@_by_column_option(
    "--on-insert",
    metavar="COLUMN=SQL",
    help="A value for new rows only, such as `id=uuid()` or `created_at=now()`; repeatable.",
)
@_by_column_option(
    "--if-unknown",
    metavar="COLUMN=ACTION",
    help="For a look-up value that is not found: `reject` the row (the default), `create` the parent, or "
    "`skip_value`; repeatable.",
)
@_columns_option("--ignore-column", help="Do not write these columns, even if a header matches.")
@_by_column_option(
    "--child",
    metavar="LIST=TABLE",
    help="Load each record's list into a child table, as `lines=order_line` or, for a list in a list, "
    "`lines/taxes=line_tax`; repeatable. Other options name a child's column as `lines/qty`.",
)
@_columns_option("--group-by", help="In a flat file, the headers whose values make rows one parent.")
@_columns_option(
    "--position", metavar="LIST/COLUMN", help="Number each parent's children from 1 in a column."
)
@_columns_option(
    "--foreign-key",
    metavar="LIST/COLUMN",
    help="The column by which a child refers to its parent, if there are several. If the table declares "
    "none, add `=PARENT_COLUMN`.",
)
@_by_column_option(
    "--child-mode",
    metavar="LIST=MODE",
    help="A child's mode; repeatable. `replace` is for children that have no key.",
)
@_columns_option(
    "--prune-child",
    metavar="LIST",
    help="Delete the stored children that their parent's list lacks, and no parent; repeatable.",
)
@click.option(
    "--reject-unit",
    type=_one_of(RejectUnit),
    help="Whether a bad row holds back its whole document, or only the rows below it. Default: `document`.",
)
@click.option(
    "--duplicates",
    type=_one_of(Duplicates),
    help="What a repeated key does. By default later values win, but an empty cell over one stops the load.",
)
@click.option(
    "--empty",
    type=_one_of(Empty),
    help="An empty cell clears the value, keeps it, or is '' in a text column. Default: `null`.",
)
@click.option("--version-column", metavar="COLUMN", help="A column to increment on each update.")
@click.option("--touch-column", metavar="COLUMN", help="A column to set to the time of an insert or update.")
@click.option("--max-rejects", metavar="N|N%", help="With more rejects, write nothing. Default: no limit.")
@click.option("--rejects", metavar="FILE", help="Where rejected rows go. Default: under `$INLADE_HOME`.")
@accept_option
@dry_run_option
@click.option("--create", is_flag=True, help="Create a missing table, with types that lose nothing.")
@click.option(
    "--new-columns",
    type=_one_of(NewColumns),
    help="What a header that matches no column does; `add` needs a table that Inlade created. "
    "Default: `warn`.",
)
@click.option("--partitions", metavar="N|auto", help="Map the rows in N import sets at once.")
@click.option(
    "--writers",
    metavar="N",
    help="Write over N connections, each of which commits its own part. Default: 1, in one transaction.",
)
@click.option(
    "--commit-every",
    metavar="N",
    help="Commit after at most N changed rows, so that none stays locked for long. Default: one transaction.",
)
@click.option("--pause", metavar="TIME", help="Wait so long between those commits, such as `50ms`.")
@click.option(
    "--bulk-fk-check/--no-bulk-fk-check",
    default=None,
    help="On PostgreSQL, check the foreign keys of new rows all at once. Default: where allowed, if it pays.",
)
@click.option("--atomic", is_flag=True, help="Load several tables in one transaction.")
@ledger_option
@click.option("--memory-limit", metavar="SIZE", help="Spill to disk past this size. Default: `1GB`.")
@click.option("--lock-timeout", metavar="SECONDS", help="How long to wait for another writer. Default: 60.")
@click.option(
    "--format",
    metavar="NAME",
    help="`csv`, `tsv`, `parquet`, `json`, `jsonl`, `xml`, `fixed`, `xlsx`, `xls`, `xlsb` or `ods`. "
    "Default: by the file's name and first bytes.",
)
@click.option("--delimiter", metavar="CHARACTER", help="What separates cells. Default: found from the file.")
@click.option(
    "--quote",
    metavar="CHARACTER|none",
    help="What encloses cells; with `none`, quotes are ordinary text. Default: the double quote.",
)
@click.option(
    "--escape", metavar="CHARACTER", help="What makes a quote or a delimiter text, such as a backslash."
)
@click.option(
    "--short-rows",
    type=_one_of(["reject", "pad"]),
    help="Whether a row may lack its last cells, which are then empty. Default: reject.",
)
@encoding_option
@click.option("--header-row", metavar="LINE", help="The line of the headers, counted from 1.")
@click.option("--footer-rows", metavar="N", help="The last N lines are no records, such as small print.")
@_columns_option(
    "--column-names",
    metavar="A,B,C",
    help="The headers of a delimited file or a sheet that has no header row.",
)
@click.option(
    "--sheet", metavar="NAME|N|*", help="A workbook's sheet, by name or by number from 1; `'*'` is all."
)
@click.option("--records", metavar="PATH", help="Where the records are in JSON or XML, such as `data.items`.")
@click.option(
    "--widths", metavar="NAME:N,...", help="The columns of a fixed-width file, such as `sku:10,qty:5`."
)
@click.option(
    "--record-type",
    "--record-types",
    "record_types",
    metavar="CODE=A,B",
    multiple=True,
    callback=_record_types,
    help="The fields of the lines that start with CODE, as `H=number,day` or, for fixed width, "
    "`H=number:8,day:10`; repeatable. The first type is the parent.",
)
@click.option("--null", metavar="TEXT", multiple=True, help="Text that stands for no value; repeatable.")
@click.option("--decimal", metavar="CHARACTER", help="The decimal mark in numbers.")
@click.option("--thousands", metavar="CHARACTER", help="What groups the digits in numbers.")
@click.option("--percent", type=_one_of(PERCENT_SCALES), help="Whether `12.5%` is 0.125 or 12.5.")
@click.option("--currency", metavar="CODE", help="The currency of amounts; rows in another are rejects.")
@click.option(
    "--date-format",
    metavar="FORMAT",
    help="How dates are written, such as `%d/%m/%Y`, `epoch`, `epoch-ms` or `excel`.",
)
@timezone_option
@click.option("--verbatim", is_flag=True, help="Keep the spaces around cells.")
@click.option("--keep-totals", is_flag=True, help="Read a last row that looks like totals as a record.")
@click.option(
    "--http-header",
    "http_headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=_headers,
    help="A header for HTTP requests, such as `Authorization`; repeatable.",
)
@click.option("--known-hosts", metavar="FILE", help="Trusted SFTP host keys. Default: `~/.ssh/known_hosts`.")
@click.option("--ssh-key", metavar="FILE", help="The private key for SFTP. Default: the agent, and `~/.ssh`.")
@click.option("--strict", is_flag=True, help="Make a header that matches no column an error.")
@json_option
def load(sources: tuple[str, ...], as_json: bool, bulk_fk_check: bool | None, **options: Any) -> int:
    """Load feeds into tables.

    SOURCE is a file, a glob, a folder, a zip, a URL, `-` for standard input, or a database's URL. Rows are
    matched by key, codes are resolved to foreign keys, and only what differs is written. Feeds for several
    tables load in foreign-key order, as one run.
    """
    # Options that were not given are left out, so that the engine's defaults apply.
    stated = {name: value for name, value in options.items() if value not in (None, False, (), {})}
    if bulk_fk_check is not None:
        stated["bulk_fk_check"] = bulk_fk_check
    return run_and_report(lambda bar: inlade.load(list(sources), progress=bar, **stated), as_json)
