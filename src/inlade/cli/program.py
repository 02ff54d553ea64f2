"""The `inlade` program: its commands, and the process that they run in."""

import os
import signal
import sys
from types import FrameType
from typing import NoReturn

import click

from inlade.cli import terminal
from inlade.cli.commands import (
    demo,
    export,
    impex,
    lake,
    load,
    plans,
    project,
    rejects,
    run,
    runs,
    schedules,
    users,
    workers,
)
from inlade.cli.errors import explain
from inlade.cli.options import Invocation, debug_option
from inlade.garbage_collection import collect_rarely, freeze_live_objects
from inlade.runs.cancellation import on_cancel


@click.group(
    "inlade",
    commands=[
        load.load,
        export.export,
        impex.impex,
        project.init,
        project.check,
        plans.explain,
        run.run,
        run.verify,
        lake.ingest,
        runs.cancel,
        runs.resume,
        runs.undo,
        workers.worker,
        workers.serve,
        users.users,
        schedules.schedules,
        plans.advise,
        plans.tune,
        runs.runs,
        runs.show,
        rejects.rejects,
        lake.lake,
        lake.clean,
        demo.demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? Try `inlade demo`.",
)
@click.version_option(package_name="inlade", message="inlade %(version)s")
def program() -> None:
    """Load feeds into the tables that an application already owns."""


def _add_debug_option(command: click.Command) -> None:
    debug_option(command)
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        _add_debug_option(subcommand)


_add_debug_option(program)
for command in program.commands.values():  # click shortens a summary to one line, unless it is set explicitly
    command.short_help = command.get_short_help_str(limit=200)


def main() -> NoReturn:
    collect_rarely()
    signal.signal(signal.SIGTERM, _interrupt)
    on_cancel.set(lambda: os.kill(os.getpid(), signal.SIGTERM))
    status = run_command(sys.argv[1:])
    freeze_live_objects()  # collecting at exit would only free what the system frees anyway
    sys.exit(status)


def run_command(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    terminal.prepare()
    invocation = Invocation()
    try:
        return program.main(arguments, prog_name="inlade", obj=invocation, standalone_mode=False) or 0
    except (Exception, KeyboardInterrupt) as error:
        return explain(error, debug=invocation.debug)


def _interrupt(_signal: int, frame: FrameType | None) -> None:
    """Handle SIGTERM as Ctrl-C is being handled. A background job ignores SIGINT, so it gets the default."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)
