"""Defines `_stamp`, the cell in which an exported row notes where it is from and what it held.

    s TABLE SERVER ADDRESS .MARK .MARK !MARK - CHECKSUM        without the spaces

A mark is a tag for the column, and a digest of its value. Marks are found by their text, so people may move,
delete and add columns. Those after `!` stand for what a spreadsheet may make of a value.
"""

import re
from collections.abc import Iterable
from zlib import crc32

from inlade.mapping.equality import value_normalizer
from inlade.model.frozen import frozen
from inlade.model.tables import ColumnType, TableName
from inlade.model.values import display_value
from inlade.targets.protocol import Locates, Target

_STAMP = re.compile(r"(s[0-9a-f]{18}(?:[.!][0-9a-f]{11})*)-([0-9a-f]{4})")


def _digest(text: str, seed: int = 0) -> int:
    return crc32(text.encode(errors="surrogatepass"), seed)


def _tag(text: str) -> str:
    return f"{_digest(text) >> 8:06x}"


@frozen
class StampOrigin:
    """Tags for a table in one database. A database that has moved is known by its server, or its address."""

    table: str
    server: str
    address: str

    @classmethod
    def of(cls, target: Target, table: TableName) -> "StampOrigin":
        location = target.locate() if isinstance(target, Locates) else None
        address = re.sub("//[^/]*@", "//", location.address if location else target.address)
        server = f"{location.server} {location.database}" if location and location.server else address
        return cls(_tag(table.name), _tag(f"{table} {server}"), _tag(f"{table} {address}"))

    def stamp(self, marks: Iterable[str]) -> str:
        text = f"s{self.table}{self.server}{self.address}{''.join(marks)}"
        return f"{text}-{_checksum(text)}"

    def has_made(self, stamp: str) -> bool:
        return stamp[1:7] == self.table and (stamp[7:13] == self.server or stamp[13:19] == self.address)


def _checksum(text: str) -> str:
    return f"{_digest(text) & 0xFFFF:04x}"


def is_intact(stamp: str) -> bool:
    match = _STAMP.fullmatch(stamp)
    return match is not None and match[2] == _checksum(match[1])


def names_table(stamp: str, table: TableName) -> bool:
    return is_intact(stamp) and stamp[1:7] == _tag(table.name)


class ColumnMarks:
    """Makes the marks of one column. All spellings of a value, such as 19.9 and 19.90, have one mark."""

    def __init__(self, name: str, column_type: ColumnType) -> None:
        self._seed = _digest(name)
        self._tag = f"{self._seed & 0xFFF:03x}"
        self._normalize = value_normalizer(column_type)

    def of(self, value: str | None) -> str:
        if value is not None and self._normalize:
            value = str(self._normalize(value))
        text = "\0" if value is None else display_value(value) or ""
        return f".{self._tag}{_digest(text, self._seed):08x}"

    def of_damage(self, form: str) -> str:
        return f"!{self._tag}{_digest(form, self._seed):08x}"

    def are_in(self, stamp: str) -> bool:
        """Whether the column was exported."""
        return f".{self._tag}" in stamp
