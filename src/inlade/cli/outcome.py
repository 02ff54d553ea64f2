"""Doing a run under a progress bar, and printing how it went."""

from collections.abc import Callable

from inlade.cli import report, terminal
from inlade.cli.failures import exit_status, explain_imports
from inlade.cli.progress import progress_bar
from inlade.model.results import Interrupted, Progress, RunResult, overall

EXIT_STATUSES = "Exit status: 0 succeeded, 1 failed or cancelled, 2 wrong usage, 3 ended with rejects."


def run_and_report(start: Callable[[Callable[[Progress], None]], RunResult], as_json: bool) -> int:
    """Returns the exit status."""
    try:
        with progress_bar() as progress, terminal.prints_diverted():
            result = start(progress)
    except Interrupted as interrupted:
        result = interrupted.result
    if as_json:
        terminal.out_json(result.to_dict(details=result.dry_run))
    else:
        terminal.out(*report.summary(result, changes=result.dry_run))
    explain_imports(result)
    return exit_status(overall(each.status for each in result.tree if each.status.has_ended))
