"""Numbers and dates, from how a file writes them to plain text. A CellError's text leaves the cell out."""

from inlade.impex.language.date_patterns import pieces_of
from inlade.impex.language.moments import date_format, read_iso
from inlade.impex.language.numbers import read_number


def number_text(cell: str, pattern: str | None, locale: str | None) -> str:
    """Exact decimal text, such as -1234.5, with no exponent and no leading zeros."""
    if not pattern and cell.isdigit() and cell.isascii():
        return cell.lstrip("0") or "0"
    return read_number(cell, pattern, locale or "en")


def moment_text(cell: str, pattern: str | None, locale: str | None) -> str:
    """ISO 8601: a date, a time or both, with an offset only if the cell has one."""
    return date_format(pattern, locale or "en").read(cell) if pattern else read_iso(cell)


def check_date_pattern(pattern: str) -> None:
    pieces_of(pattern.strip())
