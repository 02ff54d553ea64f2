"""The file formats that Inlade reads, and which of them a file is in."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath
from typing import IO

from inlade.errors import FeedError, UsageError
from inlade.model.feeds import Feed, ReadOptions


@dataclass(frozen=True)
class OpenFile:
    name: str
    stream: IO[bytes]  # unpacked, and at its start
    start: bytes  # the first bytes of the stream
    size: int | None  # known only for a plain file, whose stream can also seek
    resources: ExitStack  # closed with the file, for whatever its reader opens


Reader = Callable[[OpenFile, ReadOptions, Callable[[str], bool]], Feed]


@dataclass(frozen=True)
class Format:
    name: str
    reader: str  # MODULE.FUNCTION in this package, imported when first needed
    extensions: tuple[str, ...] = ()
    signature: re.Pattern[bytes] | None = None

    def load_reader(self) -> Reader:
        module, function = self.reader.split(".")
        reader: Reader = getattr(import_module(f"inlade.formats.{module}"), function)
        return reader


CSV = Format("csv", "delimited.read_csv", (".csv",))
FORMATS = (
    CSV,
    Format("tsv", "delimited.read_tsv", (".tsv", ".tab")),
    Format("parquet", "parquet.read_parquet", (".parquet", ".pq"), re.compile(rb"PAR1[\x00-\x1f]")),
)
_REJECTS = Format("rejects", "rejects.read_rejects")

_REJECTS_HEADER = re.compile(
    rb'(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?(?:"?sep=.*?[\r\n]+)?'
    rb'"?_file"?([^"]{1,4})"?_line"?\1"?_column"?\1"?_reason(?![a-z_])'
)

# Not read, but told apart from CSV so that the message can say what the file is.
_OTHER_EXTENSIONS = (".json", ".jsonl", ".ndjson", ".xml", ".html", ".xlsx", ".xlsb", ".xls", ".ods", ".zip")
_OTHER_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF-": "a PDF document",
    b"<?xml": "XML",
}


def extension_of(path: str) -> str:
    return PurePath(path.lower().removesuffix(".gz")).suffix


def format_by_extension(path: str) -> Format | None:
    return next((format for format in FORMATS if extension_of(path) in format.extensions), None)


def format_of(file: OpenFile, stated: str | None) -> Format:
    """A rejects file is always known as one. Then come --format, the first bytes, and the extension."""
    names = {format.name: format for format in FORMATS}
    if stated is not None and stated.lower() not in names:
        raise UsageError(f"--format {stated} is not known. Choose from {', '.join(names)}.")
    if _REJECTS_HEADER.match(file.start.replace(b"\0", b"")):  # Without NULs, UTF-16 matches too.
        return _REJECTS
    if stated is not None:
        return names[stated.lower()]
    for format in FORMATS:
        if format.signature and format.signature.match(file.start):
            return format
    other = next((kind for start, kind in _OTHER_SIGNATURES.items() if file.start.startswith(start)), None)
    if other is None and extension_of(file.name) in _OTHER_EXTENSIONS:
        other = f"a {extension_of(file.name)} file"
    if other is not None:
        raise FeedError(
            f"{file.name} is {other}, a format that Inlade does not read. "
            f"Save it as one of {', '.join(names)}, or give --format if it is one."
        )
    return format_by_extension(file.name) or CSV
