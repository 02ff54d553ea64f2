"""The `inlade` command line, which parses arguments, calls the engine and prints the results."""

from inlade.cli.program import main

__all__ = ["main"]
