"""`inlade impex`: runs ImpEx files, checks them, or proposes tables for them."""

import logging
from pathlib import Path
from typing import Any

import click

from inlade.cli.options import (
    accept_option,
    dry_run_option,
    encoding_option,
    json_option,
    ledger_option,
    timezone_option,
)
from inlade.cli.render.progress import EXIT_STATUSES, run_and_report
from inlade.garbage_collection import collect_rarely
from inlade.model.options import LoadOptions

_PATH = click.Path(path_type=Path)


def _properties(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all(pair.partition("=")[0] and "=" in pair for pair in pairs):
        raise click.BadParameter("Write it as NAME=VALUE.")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def _dialect(into: str | None) -> str:
    from inlade.targets.connect import dialect_of

    return dialect_of(into).replace("postgres", "postgresql") if into else "postgresql"


@click.command(epilog=EXIT_STATUSES)
@click.argument("sources", metavar="FILE...", nargs=-1, required=True)
@click.option("--into", metavar="TARGET", help="The database, as for `inlade load`. Default: `$INLADE_INTO`.")
@click.option(
    "--binding", metavar="FILE", type=_PATH, help="Says what names alone do not; see docs/reference/impex.md."
)
@click.option(
    "--property",
    "properties",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_properties,
    help="The value of `$config-NAME`. Repeatable.",
)
@click.option("--files", metavar="DIR", type=_PATH, help="The only folder that translators may read.")
@click.option("--skip-scripts", is_flag=True, help="Skip scripts and user-rights blocks, with a warning.")
@click.option("--locale", metavar="NAME", help="For numbers and dates, until a `setLocale`. Default: `en`.")
@timezone_option
@encoding_option
@click.option(
    "--rejects",
    metavar="FILE",
    type=_PATH,
    help="Where rejected lines go, as ImpEx. A .csv gets the reasons, with the ImpEx beside it. "
    "Default: under `$INLADE_HOME`.",
)
@accept_option
@dry_run_option
@ledger_option
@click.option(
    "--lock-timeout", metavar="SECONDS", type=float, help="How long to wait for another writer. Default: 60."
)
@click.option("--check", is_flag=True, help="Only parse, with no database. Exits with 1 on a syntax error.")
@click.option(
    "--scaffold",
    is_flag=True,
    help="Propose a schema and a binding, and list the rows that the files refer to but do not define.",
)
@click.option(
    "--dialect",
    type=click.Choice(["postgresql", "sqlite", "mysql"]),
    help="The SQL that `--scaffold` writes. Default: that of `--into`, or `postgresql`.",
)
@click.option(
    "--out",
    metavar="DIR",
    type=_PATH,
    help="Let `--scaffold` write schema.sql, binding.yaml and missing.impex there, and not print them.",
)
@json_option
def impex(
    sources: tuple[str, ...],
    into: str | None,
    check: bool,
    scaffold: bool,
    dialect: str | None,
    out: Path | None,
    as_json: bool,
    ledger: str | None,
    lock_timeout: float | None,
    **settings: Any,
) -> int:
    """Run ImpEx files against SQL tables, in the order given and in one transaction.

    A FILE may also be a folder of .impex files, a pattern, a URL, or `-` for standard input.
    """
    if check and scaffold:
        raise click.UsageError("Choose one of --check and --scaffold.")
    if (dialect or out) and not scaffold:
        raise click.UsageError("--dialect and --out belong to --scaffold, which is not given.")
    from inlade.cli.render import impex as impex_report
    from inlade.runs.ad_hoc import impex

    connection = LoadOptions()
    if ledger is not None:
        connection["ledger"] = ledger
    if lock_timeout is not None:
        connection["lock_timeout"] = lock_timeout
    options = impex.ImpexOptions(**settings, connection=connection)
    if check:
        return impex_report.check(impex.inspect(sources, options), as_json)
    if scaffold:
        return impex_report.scaffold(impex.inspect(sources, options), dialect or _dialect(into), out, as_json)
    collect_rarely(5_000_000)  # the interpreter makes many objects for its lines, and they all stay in use
    logging.getLogger("inlade.impex").setLevel(logging.INFO)
    return run_and_report(lambda bar: impex.run(sources, into, options, bar), as_json)
