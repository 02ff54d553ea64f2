"""An import's `from`: which files it reads, and how."""

from pathlib import Path
from typing import Annotated, get_args

from inlade.formats.registry import FORMATS
from inlade.model.feeds import ReadOptions
from inlade.project import values
from inlade.project.definitions import FileSource, Pick
from inlade.project.document import Tree
from inlade.project.paths import located_pattern, may_name_several
from inlade.project.shapes import Shape, about, short_for
from inlade.project.values import (
    ANY_TEXT,
    Characters,
    DecimalMark,
    Flag,
    GroupMark,
    Positive,
    ReadBy,
    Text,
    one_of,
    one_or_list,
)

_PATHS = one_or_list(ANY_TEXT)
_NULL_MARKERS = one_or_list({"type": [*ANY_TEXT["type"], "null"]})


def _paths(value: Tree) -> tuple[str, ...]:
    paths = values.texts(value)
    if any("://" in path or path == "-" for path in paths):
        raise ValueError("takes local files, folders and globs, not a URL or standard input.")
    return paths


def _null_markers(value: Tree) -> tuple[str, ...]:
    """Here NULL is the word that the feed writes, not YAML's null."""
    return tuple(map(values.spelling, values.items(value)))


class FeedShape(Shape):
    """Files, and how to read them."""

    path: Annotated[tuple[str, ...], ReadBy(_paths, _PATHS)] = about(
        "A file, folder or glob, or a list of them.", ...
    )
    pick: Annotated[Pick, one_of(get_args(Pick))] | None = about(
        "Of several files: all as one feed, only the newest, or each as a feed of its own."
    )
    format: Annotated[str, one_of(each.name for each in FORMATS)] | None = about("Default: by the file.")
    delimiter: Characters | None = about("What separates cells: one character, or the word tab.")
    encoding: Text | None = about("Such as windows-1252. Default: UTF-8, or what a byte order mark says.")
    header_row: Positive | None = about("The line of the headers, counted from 1.")
    null: Annotated[tuple[str, ...], ReadBy(_null_markers, _NULL_MARKERS)] = about(
        "Text that stands for no value, or a list of such texts.", ()
    )
    decimal: DecimalMark | None = about("The decimal mark in numbers.")
    thousands: GroupMark | None = about("What groups the digits in numbers.")
    date_format: Text | None = about("How dates are written, such as DD/MM/YYYY.")
    timezone: Text | None = about("The zone of times that name none, such as Europe/Berlin.")
    verbatim: Flag = about("Keep the spaces around cells.", False)

    def may_be_several(self, folder: Path) -> bool:
        return len(self.path) > 1 or may_name_several(folder, self.path[0])

    def source(self, folder: Path) -> FileSource:
        return FileSource(tuple(located_pattern(folder, path) for path in self.path), self.pick)

    def options(self) -> ReadOptions:
        return ReadOptions(
            format=self.format,
            delimiter=self.delimiter,
            encoding=self.encoding,
            header_row=self.header_row,
            nulls=self.null,
            decimal=self.decimal,
            thousands=self.thousands,
            date_format=self.date_format,
            timezone=self.timezone,
            verbatim=self.verbatim,
        )


Feed = Annotated[FeedShape, short_for("path", _PATHS)]
