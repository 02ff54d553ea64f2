"""The one place that turns errors and outcomes into terminal text and exit statuses."""

import re
import traceback

import click

from inlade.cli import terminal
from inlade.errors import InladeError, UsageError
from inlade.model.results import RunResult, Status
from inlade.model.urls import masked_query

FAILED, WRONG_USAGE, PARTIAL = 1, 2, 3

# A mistyped command or a library's own error may repeat an address that Inlade never saw as one.
_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+(?=@)|(\bpassword=)[^\s&'\"]+")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\")]+)")


def exit_status(status: Status) -> int:
    return {Status.SUCCEEDED: 0, Status.SKIPPED: 0, Status.PARTIAL: PARTIAL}.get(status, FAILED)


def explain(error: BaseException, *, debug: bool) -> int:
    """Say on standard error what went wrong, and return the exit status."""
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        terminal.err(error.format_message())
        return WRONG_USAGE
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "inlade"
        _complain(f"{_without_parameters(error.format_message())}\nTry `{command} --help`.")
        return WRONG_USAGE
    if debug:
        terminal.err(_fit_to_print(_without_parameters("".join(traceback.format_exception(error)).rstrip())))
    if isinstance(error, click.Abort | KeyboardInterrupt):
        terminal.err("Interrupted.")
    elif isinstance(error, InladeError):
        _complain(str(error))
    else:
        summary = terminal.cut(_without_passwords(_without_parameters(str(error))).partition("\n")[0], 300)
        advice = "" if debug else "\nRun the command again with --debug for the traceback, and report it."
        _complain(f"Unexpected {type(error).__name__}: {summary}{advice}")
    return WRONG_USAGE if isinstance(error, UsageError) else FAILED


def explain_imports(result: RunResult) -> None:
    """Say on standard error why each import that failed did so."""
    for run in result.tree:
        if run.error and run.status is not Status.SKIPPED:
            _complain(f"{run.name}: {run.error}" if result.children else run.error)
        for each in run.imports:
            if each.error and each.error != run.error:
                _complain(
                    f"{each.name}: {each.error}" if len(run.imports) > 1 or result.children else each.error
                )


def _complain(message: str) -> None:
    terminal.err(click.style("Error: ", fg="red", bold=True) + _fit_to_print(message))


def _fit_to_print(message: str) -> str:
    return terminal.printable_lines(_without_passwords(message))


def _without_parameters(message: str) -> str:
    """For text that is not Inlade's own."""
    return _QUERY.sub(lambda found: found[1] + masked_query(found[2]), message)


def _without_passwords(message: str) -> str:
    return _PASSWORD.sub(r"\1\2***", message)
