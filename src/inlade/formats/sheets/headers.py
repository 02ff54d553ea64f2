"""Finds a sheet's header: under any titles, and over several rows where cells are merged."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from inlade.errors import FeedError
from inlade.formats.csv_header import Reading, check_column_names, spells_names
from inlade.formats.csv_records import Record
from inlade.formats.header_guess import guess_header
from inlade.formats.sheets.cells import Merge
from inlade.messages import advice

Rows = Mapping[int, Sequence[str]]  # the first that are not blank, by number, and all of one length
Merges = Mapping[int, Sequence[Merge]]


@dataclass(frozen=True)
class Header:
    cells: list[str]
    last_row: int


def find_header(
    rows: Rows, merges: Merges, stated: int | None, knows: Callable[[str], bool], name: str
) -> Header:
    if stated is not None and stated not in rows:
        raise FeedError(
            f"{name}, row {stated} is blank. " + advice("Give {header_row} the number of the header's row.")
        )
    first = last = stated or _likeliest(rows, merges, knows, name)
    while _is_joined_below(rows, merges, first - 1):
        first -= 1
    while _is_joined_below(rows, merges, last):
        last += 1
    if first == last:
        return Header(list(rows[first]), last)
    levels = [_spread(rows, merges, number) for number in range(first, last + 1) if number in rows]
    stacks = [list(dict.fromkeys(filter(str.strip, labels))) or [""] for labels in zip(*levels, strict=True)]
    lowest = Counter(stack[-1] for stack in stacks)
    cells = []
    for stack in stacks:
        whole = " ".join(label.strip() for label in stack)
        cells.append(stack[-1] if lowest[stack[-1]] == 1 and knows(stack[-1]) and not knows(whole) else whole)
    return Header(cells, last)


def named_header(rows: Rows, names: Sequence[str], stated: int | None, name: str) -> Header:
    """For a sheet with no header row, or with one that the names replace."""
    check_column_names(names)
    filled = [at for cells in rows.values() for at, cell in enumerate(cells) if cell.strip()]
    left, right = min(filled), max(filled) + 1
    # An empty column A is a margin if the names fit the rest, and otherwise a column with no values.
    start = left if right - left == len(names) else 0
    if right - start > len(names) or (start < left and right < len(names)):
        raise FeedError(
            f"{name} has cells in {right - left} columns, "
            + advice("and {column_names} has {}. Give one name for each column.", len(names))
        )
    first = next(iter(rows))
    has_header = first == stated or spells_names(rows[first][start:], names)
    return Header([""] * start + list(names), first if has_header else 0)


def _likeliest(rows: Rows, merges: Merges, knows: Callable[[str], bool], name: str) -> int:
    left = min(next(at for at, cell in enumerate(cells) if cell.strip()) for cells in rows.values())
    records = [Record(number, number, list(cells[left:]), False) for number, cells in rows.items()]
    if not any(knows(cell) for cells in rows.values() for cell in cells if cell):
        number = records[guess_header(records).position].line
        # One row of a header of several may well look like a record.
        if _is_joined_below(rows, merges, number - 1) or _is_joined_below(rows, merges, number):
            return number
    return records[Reading("", records, knows, search=True).header_position(name)].line


def _is_joined_below(rows: Rows, merges: Merges, number: int) -> bool:
    """Whether this row and the next are of one header: a cell spans both, or one heads a group of labels."""
    if number not in rows or number + 1 not in rows:
        return False
    upper, lower = rows[number], rows[number + 1]
    for top in (each for each in rows if each <= number):
        if any(top + each.height > number + 1 and _label(rows[top], each) for each in merges.get(top, ())):
            return True
    groups = [each for each in merges.get(number, ()) if each.width > 1 and _label(upper, each)]
    grouped = {at for each in groups for at in range(each.column, min(len(lower), each.column + each.width))}
    labels = [lower[at].strip() for at in grouped]
    is_title = len(groups) == 1 and all(at in grouped for at, cell in enumerate(lower) if cell.strip())
    return (
        bool(groups)
        and not (is_title and sum(bool(cell.strip()) for cell in upper) == 1)
        and all(any(map(str.isalpha, label)) for label in labels)
        and not any(upper[at].strip() and lower[at].strip() for at in range(len(upper)) if at not in grouped)
    )


def _label(cells: Sequence[str], merge: Merge) -> str:
    return cells[merge.column].strip() if merge.column < len(cells) else ""


def _spread(rows: Rows, merges: Merges, number: int) -> list[str]:
    cells = list(rows[number])
    for merge in merges.get(number, ()):
        for at in range(merge.column + 1, min(len(cells), merge.column + merge.width)):
            cells[at] = cells[merge.column]
    return cells
