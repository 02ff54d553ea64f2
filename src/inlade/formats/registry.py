"""The file formats that Inlade reads, which of them a file is in, and which options each takes."""

import logging
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import PurePath
from typing import IO

from inlade.errors import FeedError, OptionError, StorageError
from inlade.messages import advice, option, spell
from inlade.model.feeds import Feed, ReadOptions
from inlade.model.frozen import frozen
from inlade.model.plugins import plugins
from inlade.model.urls import file_name

PACKED_EXTENSIONS = (".gz", ".bz2", ".zst", ".xz")
ZIP_START = b"PK\x03\x04"
OLE_START = b"\xd0\xcf\x11\xe0"

logger = logging.getLogger("inlade")

_OPTION_USES = {
    "delimiter": "CSV and TSV",
    "quote": "CSV and TSV",
    "escape": "CSV and TSV",
    "short_rows": "CSV and TSV",
    "record_types": "CSV, TSV and fixed-width files",
    "footer_rows": "CSV, TSV, fixed-width files and sheets",
    "encoding": "text files",
    "header_row": "CSV, TSV, fixed-width files and sheets",
    "column_names": "CSV, TSV and sheets",
    "records": "JSON and XML",
    "widths": "fixed-width files",
}
_FILE_OPTIONS = (*_OPTION_USES, "format", "sheet")
# These only warn for a workbook: a sender of CSV may send the same table as one, and it needs none of them.
_CSV_SYNTAX_OPTIONS = ("delimiter", "quote", "escape", "short_rows", "encoding")


@frozen
class OpenFile:
    name: str
    stream: IO[bytes]  # decompressed, and at its start
    start: bytes  # the first bytes of the stream
    size: int | None  # known only for a plain file, whose stream can also seek
    resources: ExitStack  # closed with the file, for whatever its reader opens

    def seekable(self) -> IO[bytes]:
        """The stream or, for a pipe or a compressed file, a temporary copy. Call this only once."""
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


def empty_file(name: str, detail: str = "") -> FeedError:
    return FeedError(f"{name} is empty{detail}. Check that it was written in full.")


HeaderTest = Callable[[str], bool]  # whether a header means something to the target table
Reader = Callable[[OpenFile, ReadOptions, HeaderTest], Feed]


@frozen
class Format:
    name: str
    reader: str  # MODULE.FUNCTION in this package, imported when first needed
    extensions: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # the format-specific fields of `ReadOptions` that it uses

    def load_reader(self) -> Reader:
        module, _, function = self.reader.rpartition(".")
        reader: Reader = getattr(import_module(f"inlade.formats.{module}"), function)
        return reader


_WORKBOOK = "sheets.reader.read_workbook"
_REPORT_OPTIONS = ("header_row", "footer_rows", "keep_totals")
_CSV_OPTIONS = (*_CSV_SYNTAX_OPTIONS, *_REPORT_OPTIONS, "column_names")
_DOCUMENT_OPTIONS = ("records", "encoding")
_SHEET_OPTIONS = ("sheet", *_REPORT_OPTIONS, "column_names")

CSV = Format("csv", "csv.reader.read_csv", (".csv",), _CSV_OPTIONS)
_PARQUET = Format("parquet", "parquet.read_parquet", (".parquet", ".pq"))
_JSON = Format("json", "json.reader.read_json", (".json",), _DOCUMENT_OPTIONS)
_XML = Format("xml", "xml.reader.read_xml", (".xml",), _DOCUMENT_OPTIONS)
_FIXED = Format("fixed", "fixed_width.read_fixed_width", (), ("widths", "encoding", *_REPORT_OPTIONS))
_XLSX = Format("xlsx", _WORKBOOK, (".xlsx", ".xlsm"), _SHEET_OPTIONS)
FORMATS = (
    CSV,
    Format("tsv", "csv.reader.read_tsv", (".tsv", ".tab"), _CSV_OPTIONS),
    _PARQUET,
    _JSON,
    Format("jsonl", "json.reader.read_json_lines", (".jsonl", ".ndjson"), _DOCUMENT_OPTIONS),
    _XML,
    _FIXED,
    _XLSX,
    *(Format(name, _WORKBOOK, (f".{name}",), _SHEET_OPTIONS) for name in ("xls", "xlsb", "ods")),
)
_REJECTS = Format("rejects", "rejects.reader.read_rejects")
_RECORD_TYPES = Format(
    "record types", "record_types.read_record_types", (), ("record_types", *_CSV_SYNTAX_OPTIONS)
)

_REJECTS_HEADER = re.compile(
    rb'(?:"?sep=.*?[\r\n]+)?"?_file"?([^"]{1,4})"?_line"?\1"?_column"?\1"?_reason(?![a-z_])'
)
_PARQUET_START = re.compile(rb"PAR1[\x00-\x1f]")
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:')
_XML_START = re.compile(rb"\s*<(?:\?xml\s|!--|!DOCTYPE\s)")
_UNSUPPORTED_STARTS = {
    re.compile(rb"%PDF-"): "a PDF document",
    re.compile(rb"(?i)\s*<(?:!doctype html|html[\s>]|table[\s>])"): "a web page",
}
_BYTE_ORDER_MARK = re.compile(rb"\A(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)")


def extension_of(path: str) -> str:
    name = PurePath(file_name(path).lower())
    return (name.with_suffix("") if name.suffix in PACKED_EXTENSIONS else name).suffix


def _format_named(name: str) -> Format | None:
    if built_in := next((format for format in FORMATS if format.name == name), None):
        return built_in
    return Format(name, "frames.read_with_plugin") if name in plugins("formats") else None


def format_by_extension(path: str) -> Format | None:
    extension = extension_of(path)
    built_in = next((format for format in FORMATS if extension in format.extensions), None)
    return built_in or (_format_named(extension[1:]) if extension[1:] in plugins("formats") else None)


def is_workbook(format: Format | None) -> bool:
    return format is not None and format.reader == _WORKBOOK


def lacks_sheets(format: Format) -> bool:
    """Whether `sheet` is out of place. A rejects file is loaded with its feed's options, so may have it."""
    return not is_workbook(format) and format is not _REJECTS


def _stated_format(name: str) -> Format:
    if format := _format_named(name.lower()):
        return format
    names = [*(format.name for format in FORMATS), *plugins("formats")]
    raise OptionError("format", f"{name} is not known. Choose from {', '.join(names)}.")


def format_of(file: OpenFile, options: ReadOptions) -> Format:
    """Detect the format: by a rejects file's header, then the options, the first bytes and the extension."""
    format = _detected_format(file, options)
    return _RECORD_TYPES if options.record_types and format.name in ("csv", "tsv", "fixed") else format


def _detected_format(file: OpenFile, options: ReadOptions) -> Format:
    stated = _stated_format(options.format) if options.format else _FIXED if options.widths else None
    text = _BYTE_ORDER_MARK.sub(b"", file.start).replace(b"\0", b"")  # Without NULs, UTF-16 matches too.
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
    if other := next((kind for start, kind in _UNSUPPORTED_STARTS.items() if start.match(text)), None):
        raise FeedError(
            f"{file.name} is {other}, which Inlade does not read. Save it as CSV or as a workbook. If it was "
            "downloaded, check that the server did not send its log-in page."
        )
    if _XML_START.match(text):
        return _XML
    if _JSON_START.match(text) and named in (None, CSV):
        return _JSON
    return named or CSV


def check_file_options(options: ReadOptions, formats: Mapping[str, Format]) -> None:
    """Refuse an option that no file of the feed uses, as the user expects another format."""
    for name in _unused_options(options, formats.values()):
        file, format = next(iter(formats.items()))
        if name in _CSV_SYNTAX_OPTIONS and all(map(is_workbook, formats.values())):
            logger.warning(
                "%s is a workbook, so %s does not apply to it.", file, spell(option(name), options.interface)
            )
        elif format is _RECORD_TYPES:
            raise OptionError(name, advice("does not go with {record_types}, which describes every line."))
        else:
            raise OptionError(
                name,
                f"is for {_OPTION_USES[name]}, but {file} is read as {format.name}. "
                + advice("Leave it out, or name the right format with {format}."),
            )


def refuse_file_options(options: ReadOptions, source: str) -> None:
    """Refuse every file option, for rows that do not come from a file."""
    for name in _FILE_OPTIONS:
        if _is_stated(options, name):
            raise OptionError(name, f"is for files, and not for {source}. Leave it out.")


def options_for(options: ReadOptions, table_files: Sequence[str], files: Sequence[str]) -> ReadOptions:
    """The options for one table's files, without those meant for other files of the same load."""
    if options.format or options.widths or options.record_types:
        return options
    here, anywhere = (
        _unused_options(options, {format_by_extension(file) or CSV for file in group})
        for group in (table_files, files)
    )
    return without_options(options, set(here) - set(anywhere))


def without_options(options: ReadOptions, names: Iterable[str] = _FILE_OPTIONS) -> ReadOptions:
    """Reset the named options: by default, all that describe a file's layout."""
    defaults = ReadOptions()
    return replace(options, **{name: getattr(defaults, name) for name in names})


def _unused_options(options: ReadOptions, formats: Iterable[Format]) -> list[str]:
    used = {name for format in formats for name in format.options}
    return [name for name in _OPTION_USES if _is_stated(options, name) and name not in used]


def _is_stated(options: ReadOptions, name: str) -> bool:
    return getattr(options, name) not in (None, ())
