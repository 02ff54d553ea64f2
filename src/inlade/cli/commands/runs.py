"""The commands for runs that have begun: `runs`, `show`, `cancel`, `resume` and `undo`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import inlade
from inlade.cli import terminal
from inlade.cli.options import (
    accept_option,
    detach_option,
    dry_run_option,
    json_option,
    project_option,
)
from inlade.cli.render import results
from inlade.cli.render.progress import EXIT_STATUSES, run_and_report
from inlade.errors import StorageError
from inlade.model.results import json_fields

if TYPE_CHECKING:
    from inlade.lake.run_files import RunFiles

_JSON_LIMIT = 1000


@click.command()
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"List the latest N runs. Default: {terminal.SCREENFUL}, or with `--json` {_JSON_LIMIT:,}.",
)
@project_option
@json_option
def runs(limit: int | None, project: Path | None, as_json: bool) -> None:
    """List past runs, newest first.

    The history is kept in `$INLADE_HOME`, by default `.inlade` in the project or else in the working folder.
    """
    from inlade.runs.home import find_home

    shown = limit or (_JSON_LIMIT if as_json else terminal.SCREENFUL)
    more = "There are older runs: --limit lists more."
    with find_home(project).history() as history:
        latest = history.runs(shown + 1)
    if as_json:
        terminal.out_json([result.to_dict() for result in latest[:shown]])
        if len(latest) > shown and not limit:
            terminal.err(more)
    elif not latest:
        terminal.out(f"No runs are recorded in {terminal.printable(str(history))}.")
    else:
        terminal.out(*results.listing(latest[:shown]))
        if len(latest) > shown:
            terminal.out("", more)


@click.command()
@click.argument("run", type=int)
@project_option
@json_option
def show(run: int, project: Path | None, as_json: bool) -> None:
    """Show one run: its counts, changes, rejects, sets, jobs and timings, and the runs of its child plans.

    RUN is a number from `inlade runs`.
    """
    from inlade.cli.render.plans import jobs_section
    from inlade.runs.home import find_home
    from inlade.workers.job_history import report_of

    home = find_home(project)
    with home.history() as history:
        result, about, more = history.run(run), history.run_info(run), report_of(history, run)
    if as_json:
        terminal.out_json(result.to_dict(details=True) | json_fields(more))
    else:
        terminal.out(*results.record(result, about.started_at, jobs_section(more, run)))
    if result.status.has_ended and not result.dry_run:
        _warn_of_damage(home.run_files(), run)


def _warn_of_damage(run_files: "RunFiles", run: int) -> None:
    """Warn if the run's change sets are damaged. A remote lake's are not downloaded just for this."""
    if run_files.is_remote or not run_files.folder_of(run).exists():
        return
    from inlade.changes.change_set import ChangeSet

    try:
        ChangeSet.all_verified_in(run_files.folder_of(run))
    except StorageError as error:
        terminal.err(terminal.printable(f"Run {run} cannot be undone. {error}"))


@click.command()
@click.argument("run", type=int)
@project_option
@json_option
def cancel(run: int, project: Path | None, as_json: bool) -> None:
    """Stop a run, and the runs of its child plans.

    What has committed stays. `inlade resume` goes on from there, and `inlade undo` takes it back.
    """
    from inlade.workers import control

    result = control.cancel(project, run)
    terminal.out_result(as_json, result.to_dict(), *results.summary(result, changes=False))


@click.command(epilog=EXIT_STATUSES)
@click.argument("run", type=int)
@project_option
@accept_option
@detach_option
@json_option
def resume(run: int, project: Path | None, accept: tuple[str, ...], detach: bool, as_json: bool) -> int:
    """Continue a failed or cancelled run, without repeating what has ended.

    The run keeps its number and its options, and uses the project as it is now.
    """
    opened = inlade.Project.open(project)
    return run_and_report(lambda bar: opened.resume(run, detach=detach, accept=accept, progress=bar), as_json)


@click.command(epilog="Exit status: 0 undone, 1 failed or cancelled, 2 refused, 3 some rows not restored.")
@click.argument("run", type=int)
@project_option
@dry_run_option
@click.option(
    "--into",
    metavar="TARGET",
    help="The run's database, with its password, which is never kept. Default: the project's connection, "
    "`$INLADE_INTO`, or the address alone.",
)
@click.option(
    "--memory-limit", metavar="SIZE", help="Spill to disk past this size. Default: the run's own limit."
)
@json_option
def undo(
    run: int, project: Path | None, dry_run: bool, into: str | None, memory_limit: str | None, as_json: bool
) -> int:
    """Take a run back, children first.

    Rows that have changed since are left and listed. Rows that a trigger rewrites on their way back are
    listed too. The undo is itself a run, which can be undone.
    """
    from inlade.runs.undo import undo

    return run_and_report(
        lambda bar: undo(run, project, into, dry_run, bar, memory_limit=memory_limit), as_json
    )
