"""Opens a workbook, and chooses the sheet to read."""

import logging
import os
from zipfile import ZipFile

from inlade.errors import FeedError, UsageError
from inlade.formats.batches import DAMAGE, check_archive
from inlade.formats.registry import OLE_START, ZIP_START, HeaderTest, OpenFile
from inlade.formats.sheets.cells import Book
from inlade.formats.sheets.grid import Grid
from inlade.messages import advice, option, spell
from inlade.model.feeds import Feed, ReadOptions

logger = logging.getLogger("inlade")


def read_workbook(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    book = _open(file, options.percent_signs)

    def grid_of(sheet: str) -> Grid:
        return Grid(book.sheet(sheet), f"{file.name}[{sheet}]", options.header_row, is_known)

    names = [_find_sheet(book, options.sheet, file.name)] if options.sheet else _visible(book)
    known, grid = {}, None
    for name in names:
        if not (candidate := grid_of(name)).is_empty:
            known[name] = candidate.known_headers
            grid = candidate if grid is None or known[name] == max(known.values()) else grid
    if grid is None:
        where = f"{file.name}[{names[0]}]" if len(names) == 1 else file.name
        below = f" from row {options.header_row} on" if options.header_row else ""
        raise FeedError(
            f"{where} is empty{below}: it has no header row. " + advice("Check the file, and {sheet}.")
        )
    fitting = [name for name, count in known.items() if count >= min(2, max(known.values()))]
    if len(fitting) > 1:
        raise UsageError(
            f"{file.name} may have its rows in the sheets {', '.join(fitting)}. "
            + advice("Choose one with {sheet}, or give {sheet:'*'} for all.")
        )
    if others := [name for name in known if name not in fitting]:
        message = "Of %s, only the sheet %s is read, and not %s. %s settles that."
        logger.warning(
            message, file.name, *fitting, ", ".join(others), spell(option("sheet"), options.interface)
        )
    return grid.feed(options)


def filled_sheets(file: OpenFile) -> list[str]:
    """The visible sheets that are not empty."""
    book = _open(file)
    return [name for name in _visible(book) if not Grid(book.sheet(name), name, None, bool).is_empty]


def sheet_named(file: OpenFile, stated: str) -> str:
    return _find_sheet(_open(file), stated, file.name)


def _visible(book: Book) -> list[str]:
    return [name for name, is_visible in book.sheets.items() if is_visible]


def _find_sheet(book: Book, stated: str, file: str) -> str:
    """Find a sheet by name or else by number, so `2027` is first taken as a name."""
    names = list(book.sheets)
    for normalise in (str, lambda name: name.strip().casefold()):
        if matches := [name for name in names if normalise(name) == normalise(stated)]:
            return matches[0]
    if stated in map(str, range(1, len(names) + 1)):
        return names[int(stated) - 1]
    listed = ", ".join(f"{number} {name}" for number, name in enumerate(names, 1))
    raise UsageError(
        f"{file} has no sheet {stated!r}. "
        + advice("Give {sheet} the name or the number of one: {}.", listed)
    )


def _open(file: OpenFile, percent_signs: bool = False) -> Book:
    if not file.start.startswith((ZIP_START, OLE_START)):
        raise FeedError(
            f"{file.name} is no workbook. "
            + advice(
                "If it is text under a workbook's name, give {format:csv}; else check that it was written "
                "in full."
            )
        )
    stream, archive = file.seekable(), None
    if file.start.startswith(ZIP_START):
        try:
            archive = file.resources.enter_context(ZipFile(stream))
            check_archive(archive, stream.seek(0, os.SEEK_END), file.name)
            # Calamine neither verifies checksums nor stops at a member's declared size.
            if damaged := archive.testzip():
                raise EOFError(f"{damaged} does not match its checksum")
        except (*DAMAGE, RuntimeError) as error:
            raise FeedError(
                f"{file.name} is truncated or damaged ({error}). Copy or download it again."
            ) from error
        if "content.xml" in archive.namelist():
            from inlade.formats.sheets.ods import OdsBook

            return OdsBook(archive, file.name, percent_signs)
        if not any(name.lower().endswith(".rels") for name in archive.namelist()):
            raise FeedError(f"{file.name} is a zip archive that holds no workbook's parts. Unpack it first.")
    from inlade.formats.sheets.excel import ExcelBook

    return ExcelBook(stream, archive, file.name, percent_signs)
