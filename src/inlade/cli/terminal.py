"""Writes to the terminal, whatever its encoding, and keeps users' text from steering it."""

import io
import json
import logging
import os
import sys
import unicodedata
from contextlib import AbstractContextManager, redirect_stdout
from typing import TextIO

import click

from inlade.errors import InladeError
from inlade.model.text import printable as printable


def prepare() -> None:
    """Escape what the streams cannot encode, and send Inlade's warnings to standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("inlade")
    logger.addHandler(_Warnings(logging.INFO))
    logger.propagate = False


def prints_diverted() -> AbstractContextManager[object]:
    """What hooks print goes to standard error, so that standard output holds only the result."""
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


def err(text: str) -> None:
    try:
        click.echo(text, file=sys.stderr, err=True)
    except OSError:
        _discard(sys.stderr)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    text = click.unstyle(text)
    if text.isascii():
        return len(text)
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _discard(stream: TextIO) -> None:
    """Send the rest nowhere, so that the flush at exit does not fail too."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            err(printable_lines(record.getMessage()))
        elif record.levelno == logging.WARNING:  # errors are in the result, and are told from there
            err(click.style("Warning: ", fg="yellow", bold=True) + printable_lines(record.getMessage()))
