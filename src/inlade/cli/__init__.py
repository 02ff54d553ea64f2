"""The command line: parse, call, render."""

from inlade.cli.program import main

__all__ = ["main"]
