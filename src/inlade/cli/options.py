"""Options that several commands take."""

from dataclasses import dataclass
from pathlib import Path

import click

from inlade.model.guards import Guard


@dataclass
class Invocation:
    """Holds `--debug` where the error handler can still read it after a command has failed."""

    debug: bool = False


def _note_debug(context: click.Context, _option: click.Parameter, debug: bool) -> None:
    context.ensure_object(Invocation).debug |= debug


debug_option = click.option(
    "--debug",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_note_debug,
    help="Show the traceback of an error.",
)

project_option = click.option(
    "-p",
    "--project",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="The project. Default: the nearest `inlade.yaml` upward.",
)

alias_option = click.option(
    "--alias", metavar="NAME", help="Use this alias of each connection, such as `test`."
)

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the counts and a sample of changes, and write nothing."
)

detach_option = click.option(
    "--detach", is_flag=True, help="Leave the run to the workers, and print its number."
)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else, on standard output."
)

slots_option = click.option(
    "--slots",
    metavar="N",
    type=click.IntRange(1, 1000),
    help="Do up to N jobs at once, and N import sets besides. Default: one for each core, and at least 2.",
)

log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="`json` writes an object on each line of standard error, with its `run` and `job`.",
)

run_as_option = click.option("--run-as", metavar="NAME", help="Use the users and roles of this identity.")

ledger_option = click.option(
    "--ledger",
    metavar="[SCHEMA.]TABLE|off",
    help="Where commit markers go in the database. Default: `inlade_ledger`.",
)

encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    help="Such as `windows-1252`. Default: UTF-8, or what a byte order mark says.",
)

timezone_option = click.option(
    "--timezone", metavar="ZONE", help="The zone of times that name none, such as `Europe/Berlin`."
)

accept_option = click.option(
    "--accept",
    metavar="GUARD",
    multiple=True,
    help=f"Let this run through a guard: {', '.join(f'`{name}`' for name in Guard)}. Repeatable.",
)


def pass_to_subcommand() -> bool:
    """Return whether a subcommand follows. It inherits the group's options, as in `users --json add`."""
    context = click.get_current_context()
    if subcommand := context.invoked_subcommand:
        context.default_map = {subcommand: context.params}
    return bool(subcommand)
