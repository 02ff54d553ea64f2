"""Recognises a rejects file by its headers or its name, in any format and under any options."""

import codecs
import os
import re
from contextlib import suppress
from dataclasses import replace
from typing import IO
from zipfile import ZipFile

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import DAMAGE
from inlade.formats.registry import OLE_START, ZIP_START, OpenFile, format_of, without_options
from inlade.model.conventions import READ_AS
from inlade.model.feeds import ALL_SHEETS, Layout, ReadOptions
from inlade.model.urls import file_name

REJECT_HEADERS = ("_file", "_line", "_column", "_reason")
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_REJECT_HEADER = re.compile(rb"(?i)\b_(?:file|line|column|reason|read_as)\b")
# The names of rejects files that the console offers for download, and that hot folders write.
_REJECTS_FILE_NAME = re.compile(
    r"(?:run-\d+-.+|.+\.(?i:csv|tsv|txt|jsonl?|xml|xls.?|ods|parquet)\..+)\.rejects\b"
)
_SEARCHED_BYTES = 2**20  # of each part of a workbook; a header comes early in its part


def is_reject_header(header: str) -> bool:
    name = header.strip().lower()
    return name in REJECT_HEADERS or name.partition(" ")[0] == READ_AS


def holds_rejects(name: str, layout: Layout) -> bool:
    """Whether the name or the headers are a rejects file's.

    Not every header is required, as people delete columns. `_file` and `_line` alone may be a feed's own.
    """
    if _REJECTS_FILE_NAME.match(file_name(name)):
        return True
    present = {header.strip().lower() for header in layout.headers if is_reject_header(header)}
    return bool(present - set(REJECT_HEADERS)) or len(present) > (1 if "_reason" in present else 2)


def choose_options(file: OpenFile, options: ReadOptions) -> tuple[OpenFile, ReadOptions]:
    """The file, still at its start, and the options with which to read it.

    A rejects file has its own layout, so for one the options that describe its feed's layout are dropped.
    """
    plain = without_options(options)
    is_workbook = file.start.startswith((ZIP_START, OLE_START))
    is_text = not is_workbook and not file.start.startswith(b"PAR1")
    has_sign = _REJECTS_FILE_NAME.match(file_name(file.name)) or _REJECT_HEADER.search(
        file.start.replace(b"\0", b"")
    )
    if plain == options or (is_text and not has_sign):
        return file, options
    stream = file.seekable()
    file = replace(file, stream=stream, size=stream.seek(0, os.SEEK_END))
    with suppress(FeedError, UsageError, *DAMAGE):  # the file's own reader will say what is wrong
        if is_workbook:
            options = _workbook_options(file, options, plain)
        else:
            plain = replace(plain, encoding=_encoding(file, options.encoding) if is_text else None)
            options = plain if _is_rejects(file, plain) else options
    return _rewound(file), options


def _workbook_options(file: OpenFile, options: ReadOptions, plain: ReadOptions) -> ReadOptions:
    from inlade.formats.sheets.reader import filled_sheets, sheet_named

    if not _REJECTS_FILE_NAME.match(file_name(file.name)) and not _mentions_reject_header(file):
        return options  # so an ordinary workbook is not read twice
    if options.sheet == ALL_SHEETS:
        return options  # each sheet is opened by name later, and checked then
    if options.sheet:
        with suppress(UsageError):  # a spreadsheet names the sheet after the rejects file
            plain = replace(plain, sheet=sheet_named(_rewound(file), options.sheet))
    sheets = [plain.sheet] if plain.sheet else filled_sheets(_rewound(file))
    return plain if any(_is_rejects(file, replace(plain, sheet=sheet)) for sheet in sheets) else options


def _mentions_reject_header(file: OpenFile) -> bool:
    def mentions(part: IO[bytes]) -> bool:
        start = part.read(_SEARCHED_BYTES).replace(b"\0", b"").lower()  # xls and xlsb may have UTF-16
        return any(name.encode() in start for name in ("_reason", "_column", READ_AS))

    if not file.start.startswith(ZIP_START):
        return mentions(_rewound(file).stream)
    with ZipFile(file.stream) as archive:
        for name in archive.namelist():
            if re.search(r"(?i)sharedstrings|worksheets/|content\.xml", name):
                with suppress(RuntimeError), archive.open(name) as part:  # it may have a password
                    if mentions(part):
                        return True
    return False


def _is_rejects(file: OpenFile, options: ReadOptions) -> bool:
    layout = format_of(file, options).load_reader()(_rewound(file), options, is_reject_header).layout
    return layout.is_rejects_file or holds_rejects(file.name, layout)


def _encoding(file: OpenFile, stated: str | None) -> str | None:
    """None if the file is still UTF-8, as written. An editor may have saved it in the feed's encoding."""
    if stated is None or file.start.startswith(BYTE_ORDER_MARKS):
        return None
    if b"\0" in file.start:
        return stated
    stream = _rewound(file).stream
    try:
        for _ in codecs.iterdecode(iter(lambda: stream.read(2**20), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        return stated
    return None


def _rewound(file: OpenFile) -> OpenFile:
    file.stream.seek(0)
    return file
