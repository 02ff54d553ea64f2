"""Finds a sheet's header: under any titles, and over several rows where cells are merged."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from inlade.errors import FeedError
from inlade.formats.csv_header import Reading
from inlade.formats.csv_records import Record
from inlade.formats.sheets.cells import Merge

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
        raise FeedError(f"{name}, row {stated} is blank. Give --header-row the number of the header's row.")
    first = last = stated or _likeliest(rows, knows, name)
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


def _likeliest(rows: Rows, knows: Callable[[str], bool], name: str) -> int:
    if any(knows(cell) for cells in rows.values() for cell in cells if cell):
        left = min(next(at for at, cell in enumerate(cells) if cell.strip()) for cells in rows.values())
        records = [Record(number, number, list(cells[left:]), False) for number, cells in rows.items()]
        return records[Reading("", records, knows, search=True).header_position(name)].line
    filled = {number: sum(bool(cell.strip()) for cell in cells) for number, cells in rows.items()}
    widest = max(filled.values())
    # A lone cell above wider rows is a title. Above two columns, it may be a header beside a nameless index.
    return next(
        number
        for number, count in filled.items()
        if count > 1 or widest == 1 or (widest == 2 and number + 1 in rows)
    )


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
