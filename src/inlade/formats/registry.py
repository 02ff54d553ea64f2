"""The file formats that Inlade reads, and which of them a file is in."""

import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath
from typing import IO

from inlade.errors import FeedError, OptionError, StorageError
from inlade.model.extras import plugins
from inlade.model.feeds import Feed, ReadOptions
from inlade.model.urls import file_name

PACKED_EXTENSIONS = (".gz", ".bz2", ".zst", ".xz")
ZIP_START = b"PK\x03\x04"
OLE_START = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class OpenFile:
    name: str
    stream: IO[bytes]  # unpacked, and at its start
    start: bytes  # the first bytes of the stream
    size: int | None  # known only for a plain file, whose stream can also seek
    resources: ExitStack  # closed with the file, for whatever its reader opens

    def seekable(self) -> IO[bytes]:
        """The stream or, for a pipe or a packed file, a copy of it. Call it once."""
        if self.size is not None:
            return self.stream
        try:
            copy = self.resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            shutil.copyfileobj(self.stream, copy)
        except OSError as error:
            raise no_room_for(f"a copy of {self.name}", error) from error
        copy.seek(0)
        return copy


def no_room_for(what: str, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot keep {what} in {tempfile.gettempdir()}: {error.strerror}. Free some space there, or set "
        "TMPDIR."
    )


Reader = Callable[[OpenFile, ReadOptions, Callable[[str], bool]], Feed]


@dataclass(frozen=True)
class Format:
    name: str
    reader: str  # MODULE.FUNCTION in this package, imported when first needed
    extensions: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # the fields of `ReadOptions` that only some formats use, and this one does

    def load_reader(self) -> Reader:
        module, _, function = self.reader.rpartition(".")
        reader: Reader = getattr(import_module(f"inlade.formats.{module}"), function)
        return reader


_WORKBOOK = "sheets.reading.read_workbook"
_OF_DELIMITED = ("delimiter", "quote", "encoding", "header_row", "column_names", "keep_totals")
_OF_DOCUMENTS = ("records", "encoding")
_OF_SHEETS = ("sheet", "header_row", "column_names", "keep_totals")

CSV = Format("csv", "delimited.read_csv", (".csv",), _OF_DELIMITED)
_PARQUET = Format("parquet", "parquet.read_parquet", (".parquet", ".pq"))
_JSON = Format("json", "json_documents.read_json", (".json",), _OF_DOCUMENTS)
_XML = Format("xml", "xml_documents.read_xml", (".xml",), _OF_DOCUMENTS)
_FIXED = Format(
    "fixed", "fixed_width.read_fixed_width", (), ("widths", "encoding", "header_row", "keep_totals")
)
_XLSX = Format("xlsx", _WORKBOOK, (".xlsx", ".xlsm"), _OF_SHEETS)
FORMATS = (
    CSV,
    Format("tsv", "delimited.read_tsv", (".tsv", ".tab"), _OF_DELIMITED),
    _PARQUET,
    _JSON,
    Format("jsonl", "json_lines.read_json_lines", (".jsonl", ".ndjson"), _OF_DOCUMENTS),
    _XML,
    _FIXED,
    _XLSX,
    *(Format(name, _WORKBOOK, (f".{name}",), _OF_SHEETS) for name in ("xls", "xlsb", "ods")),
)
_REJECTS = Format("rejects", "rejects_reader.read_rejects")

_REJECTS_HEADER = re.compile(
    rb'(?:"?sep=.*?[\r\n]+)?"?_file"?([^"]{1,4})"?_line"?\1"?_column"?\1"?_reason(?![a-z_])'
)
_PARQUET_START = re.compile(rb"PAR1[\x00-\x1f]")
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')
_XML_START = re.compile(rb"\s*<(?:\?xml\s|!--|!DOCTYPE\s)")
_UNREAD_STARTS = {
    re.compile(rb"%PDF-"): "a PDF document",
    re.compile(rb"(?i)\s*<(?:!doctype html|html[\s>]|table[\s>])"): "a web page",
}
_MARKS = re.compile(rb"\A(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)")


def extension_of(path: str) -> str:
    name = PurePath(file_name(path).lower())
    return (name.with_suffix("") if name.suffix in PACKED_EXTENSIONS else name).suffix


def format_named(name: str) -> Format | None:
    if own := next((format for format in FORMATS if format.name == name), None):
        return own
    return Format(name, "plugins.read_with_plugin") if name in plugins("formats") else None


def format_by_extension(path: str) -> Format | None:
    extension = extension_of(path)
    own = next((format for format in FORMATS if extension in format.extensions), None)
    return own or (format_named(extension[1:]) if extension[1:] in plugins("formats") else None)


def is_workbook(format: Format | None) -> bool:
    return format is not None and format.reader == _WORKBOOK


def lacks_sheets(format: Format) -> bool:
    """A rejects file does not count, as it is loaded with the options of the feed that it came from."""
    return not is_workbook(format) and format is not _REJECTS


def stated_format(name: str) -> Format:
    if format := format_named(name.lower()):
        return format
    names = [*(format.name for format in FORMATS), *plugins("formats")]
    raise OptionError("format", f"{name} is not known. Choose from {', '.join(names)}.")


def format_of(file: OpenFile, options: ReadOptions) -> Format:
    """A rejects file is always known as one. Then come the options, the first bytes, and the extension."""
    stated = stated_format(options.format) if options.format else _FIXED if options.widths else None
    text = _MARKS.sub(b"", file.start).replace(b"\0", b"")  # Without NULs, UTF-16 matches too.
    if _REJECTS_HEADER.match(text):
        return _REJECTS
    if stated:
        return stated
    named = format_by_extension(file.name)
    if named and named not in FORMATS:
        return named
    if _PARQUET_START.match(file.start):
        return _PARQUET
    if file.start.startswith((ZIP_START, OLE_START)):
        return _XLSX
    if other := next((kind for start, kind in _UNREAD_STARTS.items() if start.match(text)), None):
        raise FeedError(
            f"{file.name} is {other}, which Inlade does not read. Save it as CSV or as a workbook. If it was "
            "downloaded, check that the server did not send its log-in page."
        )
    if _XML_START.match(text):
        return _XML
    if _JSON_START.match(text) and named in (None, CSV):
        return _JSON
    return named or CSV
