"""Prints docs/reference/commands.md from the definitions of the commands. `make docs` writes the file."""

import inspect

import click

from inlade.cli.program import program

OPENING = """\
# Commands

<!-- Written by `make docs` from the definitions in src/inlade/cli. Edit those, not this page. -->

`inlade --version` prints the version. Every command takes `--help`, and `--debug` to show the traceback of an
error. Results go to standard output; progress, warnings and errors go to standard error.
"""


def reference() -> str:
    commands = program.commands.values()
    index = [
        f"| [`{command.name}`](#inlade-{command.name}) | {command.get_short_help_str(200)} |"
        for command in commands
    ]
    parts = [OPENING.rstrip(), "\n".join(["| command | does |", "|---|---|", *index])]
    for command in commands:
        parts += section(command)
    return "\n\n".join(parts) + "\n"


def section(command: click.Command, parent: str = "inlade") -> list[str]:
    context = click.Context(command, info_name=f"{parent} {command.name}")
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    options = [each for each in command.params if isinstance(each, click.Option) and each.name != "debug"]
    rows = [option_row(option, context) for option in options]
    parts = [
        f"## {context.command_path}",
        f"```text\n{usage}\n```",
        inspect.cleandoc(command.help or ""),
        "\n".join(["| option | meaning |", "|---|---|", *rows]) if rows else "",
        command.epilog,
    ]
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        parts += section(each, context.command_path)
    return [part for part in parts if part]


def option_row(option: click.Option, context: click.Context) -> str:
    if not option.help:
        raise ValueError(f"{option.opts[0]} of {context.command_path} has no help text")
    spelling, _ = option.get_help_record(context)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{spelling}`", option.help)) + " |"


if __name__ == "__main__":
    print(reference(), end="")
