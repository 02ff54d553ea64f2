"""Writes and parses the header `_read_as`, in which a rejects file notes how its feed wrote values.

A few rejected rows may not show what the whole feed did, such as which part of 04.03.2027 is the day. The
note is a header so that it survives a spreadsheet, a change of format, and sorting or deleting rows:

    _read_as timezone=Europe/Berlin decimal=comma(Menge+Preis) order=dmy(Datum)
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from urllib.parse import quote, unquote

from inlade.errors import FeedError
from inlade.model.currencies import MIXED, named_currency
from inlade.model.feeds import Layout, ReadOptions
from inlade.model.frozen import frozen

READ_AS = "_read_as"

_MARK_NAMES = {",": "comma", ".": "point", ",.": "both", " ": "space", "'": "apostrophe", "": "none"}
_MARKS = {name: mark for mark, name in _MARK_NAMES.items()}
_MARK_TERMS = ("decimal", "thousands", "ambiguous")
_OPTION_TERMS = ("decimal", "thousands", "date_format", "timezone", "percent", "currency")
_FEED_TERMS = ("null", "verbatim", *_OPTION_TERMS)
_COLUMN_TERMS = {
    "decimal": (".", ","),
    "ambiguous": (".", ",", ",."),
    "order": ("dmy", "mdy"),
    "percent": ("signed",),
}
_TERM = re.compile(r"(\w+)=([^()]*)(?:\(([^()]+)\))?")
_NEEDS_ESCAPE = re.compile(r'[%()+=,;|"\s\x00-\x1f]')


@frozen
class Convention:
    name: str
    value: str
    column: str | None = None  # the column that it was inferred from; None if the user stated it


def note_of(conventions: Iterable[Convention]) -> str:
    terms: dict[tuple[str, str, bool], list[str]] = {}
    for convention in dict.fromkeys(conventions):
        value = convention.value
        if convention.name in _MARK_TERMS:
            value = _MARK_NAMES.get(value, value)
        columns = terms.setdefault((convention.name, value, convention.column is None), [])
        columns += [_escaped(convention.column)] if convention.column else []
    return " ".join(
        f"{name}={_escaped(value)}" + (f"({'+'.join(columns)})" if columns else "")
        for (name, value, _), columns in terms.items()
    )


@lru_cache(maxsize=16)
def parse_note(note: str, file: str = "The rejects file") -> tuple[Convention, ...]:
    conventions = []
    for term in note.split():
        match = _TERM.fullmatch(term)
        name, value, columns = match.groups() if match else ("", "", None)
        if columns:
            name, value = name.lower(), value.lower()
        value = _MARKS.get(value, unquote(value)) if name in _MARK_TERMS else unquote(value)
        is_known = value in _COLUMN_TERMS.get(name, ()) if columns else name in _FEED_TERMS
        if (
            columns
            and name == "currency"
            and (currency := MIXED if value == MIXED else named_currency(value))
        ):
            is_known, value = True, currency
        if not is_known:
            raise FeedError(
                f"{file} has {term!r} in its header {READ_AS}, which says how dates and numbers are written. "
                "Put that header back as it was."
            )
        named = [unquote(column) for column in columns.split("+") if column] if columns else [None]
        conventions += [Convention(name, value, column) for column in named]
    return tuple(conventions)


def stated_conventions(read: ReadOptions) -> Iterator[Convention]:
    yield from (Convention("null", text) for text in read.nulls)
    if read.verbatim:
        yield Convention("verbatim", "true")
    for name in _OPTION_TERMS:
        if (value := getattr(read, name)) is not None:
            yield Convention(name, value)


def with_conventions(read: ReadOptions, layout: Layout) -> ReadOptions:
    """Add the noted options. Those in `read` win, since a wrong option may have caused the rejects."""
    if not layout.read_as:
        return read
    stated = [convention for convention in parse_note(layout.read_as) if convention.column is None]
    noted = {convention.name: convention.value for convention in stated}
    nulls = [convention.value for convention in stated if convention.name == "null"]
    has_marks = read.decimal is not None or read.thousands is not None
    return replace(
        read,
        nulls=tuple(dict.fromkeys([*nulls, *read.nulls])),
        verbatim=read.verbatim or "verbatim" in noted,
        decimal=read.decimal if has_marks else noted.get("decimal"),
        thousands=read.thousands if has_marks else noted.get("thousands"),
        date_format=read.date_format or noted.get("date_format"),
        timezone=read.timezone or noted.get("timezone"),
        percent=read.percent or noted.get("percent"),
        currency=read.currency or noted.get("currency"),
    )


def column_conventions(layout: Layout) -> dict[str, dict[str, str]]:
    """Return the conventions of each column, by its name in lower case."""
    by_column: dict[str, dict[str, str]] = {}
    for convention in parse_note(layout.read_as):
        if convention.column is not None:
            by_column.setdefault(convention.column.lower(), {})[convention.name] = convention.value
    return by_column


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0], safe=""), text)
