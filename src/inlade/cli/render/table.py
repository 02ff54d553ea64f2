"""Lays text out in columns. Rich could, but importing it would add to every short load."""

from collections.abc import Collection, Sequence

import click

from inlade.cli.terminal import width


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()) -> list[str]:
    """The lines of a table whose cells are printable already. The columns named in `right` align right."""
    widths = [max(map(width, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = []
        for name, cell, room in zip(header, cells, widths, strict=True):
            padding = " " * (room - width(cell))
            padded.append(padding + cell if name in right else cell + padding)
        return ("  " + "  ".join(padded)).rstrip()

    return [click.style(line(header), dim=True), *map(line, rows)]
