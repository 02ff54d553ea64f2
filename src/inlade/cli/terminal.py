"""Prints to the terminal in any encoding, escapes control characters in users' text, and lays out tables."""

import io
import json
import logging
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TextIO

import click

from inlade.errors import InladeError
from inlade.model.safe_text import printable as printable

SCREENFUL = 20  # how many rows a listing shows by default


def prepare() -> None:
    """Escape what the streams cannot encode, and send Inlade's warnings to standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("inlade")
    logger.addHandler(_LogPrinter(logging.INFO))
    logger.propagate = False


def redirect_prints() -> AbstractContextManager[object]:
    """Send what hooks print to standard error, so that standard output holds only the result."""
    return redirect_stdout(sys.stderr)


def out(*lines: str) -> None:
    try:
        click.echo("\n".join(lines), file=sys.stdout)
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            raise InladeError(
                f"Cannot write to standard output: {error.strerror}.\n"
                "The command itself ran to its end; `inlade runs` shows how each load went."
            ) from error


def out_json(value: object) -> None:
    out(json.dumps(value, indent=2))


def out_result(as_json: bool, value: object, *lines: str) -> None:
    """Print the value as JSON, or else the lines."""
    if as_json:
        out_json(value)
    else:
        out(*lines)


def err(text: str) -> None:
    try:
        click.echo(text, file=sys.stderr, err=True)
    except OSError:
        _discard(sys.stderr)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def bold(text: str) -> str:
    return click.style(text, bold=True)


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()
) -> list[str]:
    """Return the lines of a table, never wrapped or cut. The columns named in `right` align right.

    Each cell must have been through `printable`, so that it is one line. It may have a `click.style`.
    """
    columns = [_aligned(cells, cells[0] in right) for cells in zip(header, *rows, strict=True)]
    heading, *lines = ("  ".join(("", *cells)).rstrip() for cells in zip(*columns, strict=True))
    return [click.style(heading, dim=True), *lines]


def _aligned(cells: Sequence[str], is_right: bool) -> list[str]:
    widths = list(map(_width, cells))
    widest = max(widths)
    gaps = (" " * (widest - width) for width in widths)
    return [gap + cell if is_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def _width(cell: str) -> int:
    """How many columns of a terminal the cell takes."""
    text = click.unstyle(cell)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _discard(stream: TextIO) -> None:
    """Point the stream at the null device, so that the flush at exit does not fail too."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            err(printable_lines(record.getMessage()))
        elif record.levelno == logging.WARNING:  # errors are in the result, and are printed from there
            err(click.style("Warning: ", fg="yellow", bold=True) + printable_lines(record.getMessage()))
