"""Describes how one column's cells are written, and checks the options that say so."""

from dataclasses import field

from inlade.errors import OptionError, UsageError
from inlade.mapping.casts.date_formats import compile_format
from inlade.mapping.casts.zones import find_zone
from inlade.messages import Interface, advice
from inlade.model.currencies import named_currency
from inlade.model.feeds import CellTypes
from inlade.model.frozen import frozen
from inlade.model.options import PERCENT_SCALES, parse_decimal_mark
from inlade.model.tables import Kind

# Each mark that may group digits, and the plain one that it stands for.
GROUP_MARKS = {",": ",", ".": ".", "'": "'", "\u2019": "'"} | dict.fromkeys(" \u00a0\u2009\u202f", " ")


@frozen
class Spelling:
    decimal: str | None = None
    thousands: str | None = None  # '' says that digits are never grouped
    date_format: str | None = None  # strptime style, DD/MM/YYYY style, an order such as dmy, or a `Serial`
    timezone: str | None = None  # an IANA name or a fixed offset
    rounding: bool = False  # round what has too many digits, half away from zero
    percent: str | None = None  # fraction or points
    currency: str | None = None  # as `currency_of` gives it

    # The remaining fields are not options: they are inferred, or set by this package.
    order: str | None = field(default=None, kw_only=True)  # dmy or mdy, as the column's cells show it
    doubted: str = field(default="", kw_only=True)  # the marks that leave 1,234 or 1.234 ambiguous
    has_affixes: bool = field(default=False, kw_only=True)  # as a feed's numbers may: $5, (5), 5%
    found_currency: str | None = field(default=None, kw_only=True)  # the commonest in the column, or MIXED
    has_percent_signs: bool = field(default=False, kw_only=True)  # so a bare number's scale is unknown
    # For the values of `unpivot` that have currencies: how each header that they came from writes them.
    by_header: "tuple[tuple[str, Spelling], ...]" = field(default=(), kw_only=True)
    typed: bool = field(default=False, kw_only=True)  # the cells are Inlade's texts of typed values
    stored: Kind | None = field(default=None, kw_only=True)  # what a database held the cells as
    held: CellTypes = field(default=CellTypes(0), kw_only=True)  # the same, for a workbook or JSON
    interface: Interface = field(default=Interface.FLAGS, kw_only=True)  # decides how reasons spell options


def check_spelling(spelling: Spelling) -> None:
    """Raise UsageError for options that no cell could be read by."""
    if spelling.decimal is not None:
        parse_decimal_mark(spelling.decimal)
    if spelling.thousands and spelling.thousands not in GROUP_MARKS:
        raise OptionError(
            "thousands", f"must be ',', '.', a space or an apostrophe, not {spelling.thousands!r}."
        )
    if spelling.decimal and spelling.decimal == spelling.thousands:
        raise UsageError(
            advice("{decimal} and {thousands} are both {}. They must differ.", repr(spelling.decimal))
        )
    if spelling.percent not in (None, *PERCENT_SCALES):
        raise OptionError("percent", f"takes fraction or points, not {spelling.percent!r}.")
    if spelling.currency is not None and named_currency(spelling.currency) is None:
        raise OptionError(
            "currency",
            f"takes an ISO 4217 code, such as USD, or a currency's sign, not {spelling.currency!r}.",
        )
    if spelling.date_format is not None:
        compile_format(spelling.date_format)
    if spelling.timezone is not None:
        find_zone(spelling.timezone)
