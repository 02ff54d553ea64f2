"""Turns errors and outcomes into terminal text and exit statuses."""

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
        _print_error(f"{_mask_url_queries(error.format_message())}\nTry `{command} --help`.")
        return WRONG_USAGE
    if debug:
        terminal.err(_safe_to_print(_mask_url_queries("".join(traceback.format_exception(error)).rstrip())))
    if isinstance(error, click.Abort | KeyboardInterrupt):
        terminal.err("Interrupted.")
    elif isinstance(error, InladeError):
        _print_error(str(error))
    else:
        summary = terminal.cut(_mask_passwords(_mask_url_queries(str(error))).partition("\n")[0], 300)
        advice = "" if debug else "\nRun the command again with --debug for the traceback, and report it."
        _print_error(f"Unexpected {type(error).__name__}: {summary}{advice}")
    return WRONG_USAGE if isinstance(error, UsageError) else FAILED


def explain_imports(result: RunResult) -> None:
    """Say on standard error why each import that failed did so."""
    for run in result.tree:
        if run.error and run.status is not Status.SKIPPED:
            _print_error(f"{run.name}: {run.error}" if result.children else run.error)
        for imported in run.imports:
            if imported.error and imported.error != run.error:
                is_one_of_several = len(run.imports) > 1 or result.children
                _print_error(f"{imported.name}: {imported.error}" if is_one_of_several else imported.error)


def _print_error(message: str) -> None:
    terminal.err(click.style("Error: ", fg="red", bold=True) + _safe_to_print(message))


def _safe_to_print(message: str) -> str:
    return terminal.printable_lines(_mask_passwords(message))


def _mask_url_queries(message: str) -> str:
    """Mask the secrets in URLs' queries, in text from other libraries. Inlade's own has none."""
    return _QUERY.sub(lambda match: match[1] + masked_query(match[2]), message)


def _mask_passwords(message: str) -> str:
    return _PASSWORD.sub(r"\1\2***", message)
