"""Defines how a feed holds documents: one row for each record, at whatever level.

An order with two lines is three rows. The column RECORD says which record a row is, and a list's fields
have the list's path before their names. In its parent's row, a list has some text, or nothing if absent:

    _record      number  lines  lines/sku
    #1           1001    2
    #1/lines[1]                 A
    #1/lines[2]                 B

A rejects file has the same form, so its rows may be sorted or removed without changing their parents.
"""

from enum import StrEnum

from inlade.model.frozen import frozen
from inlade.model.tables import TableName

RECORD = "_record"
PARENT_FIELD = "../"  # starts the header of a field of the parent

# The reasons of the rows that are in a rejects file through no fault of their own.
HELD_BACK = "held back by a fault in its document"
NOT_REJECTED = "not rejected, but listed with its document"


class RejectUnit(StrEnum):
    DOCUMENT = "document"
    ROW = "row"


@frozen
class ParentLink:
    """What ties a child import to its parent."""

    path: str  # the names of the lists from the top down, as in lines/taxes
    parent: TableName
    root: str  # the name of the top-level import
    # The child's columns that refer to the parent, each with the parent's column if no foreign key gives it.
    columns: tuple[tuple[str, str | None], ...] = ()

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def header_in(path: str, name: str) -> str:
    """Return the header of a field or list in the records at `path`, which is empty for the top level."""
    return f"{path}/{name}" if path else name


def document_id(number: int) -> str:
    """Return the RECORD of a file's top-level record. Documents are numbered from 1."""
    return f"#{number}"


def child_id(parent_id: str, name: str, position: int) -> str:
    return f"{parent_id}/{name}[{position}]"
