"""Leaves out the lines that end a report or, if their number is not stated, rejects its small print."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from inlade.formats.totals import is_totals_label
from inlade.messages import advice, spell
from inlade.model import arrays
from inlade.model.feeds import CELLS, FAULT, FILE, LINE, Feed, ReadOptions, SkippedRow

_SAMPLE_ROWS = 100  # of the records above a footer, which show what a record looks like
_PHRASE = re.compile(r"\S\s+\S+\s+\S")
_NUMBER_OR_DATE = re.compile(r"\W*\d[\d\W]*")
_TRAILER = re.compile(
    r"(?i)\W*(?:(?:row|record|line)[ _]?)?(?:count|rows|records|trailer|trl|footer|eof|end)\W*"
)


class _Row(NamedTuple):
    line: int
    cells: list[str]  # trimmed
    fault: str | None


def without_footer(feed: Feed, options: ReadOptions) -> Feed:
    """The footer is the last `footer_rows` lines, up to the last one that is not blank."""
    count, names = options.footer_rows, feed.layout.columns
    skipped: list[SkippedRow] = []

    def batches() -> Iterator[pa.RecordBatch]:
        needed = (count or 0) + _SAMPLE_ROWS
        held: deque[pa.RecordBatch] = deque()
        for batch in feed.batches:
            held.append(batch)
            while sum(map(len, held)) - len(held[0]) >= needed:
                yield held.popleft()
        last = held[0] if len(held) == 1 else pa.concat_batches(list(held))
        if not len(last):
            yield last
        elif count:
            yield drop_footer(last, _last_rows(last, names, needed), count)
        elif len(names) > 1 and _is_small_print(_last_rows(last, names, 1)[0]):
            reason = advice("if it is small print below the records, skip it with {footer_rows}")
            faults = _small_print(_last_rows(last, names, needed), spell(reason, options.interface))
            yield _with_faults(last, names, faults)
        else:
            yield last

    def drop_footer(batch: pa.RecordBatch, rows: list[_Row], count: int) -> pa.RecordBatch:
        end = max([rows[-1].line, *(row.line for row in feed.skipped())])
        above = [row for row in rows if row.line <= end - count]
        footer = rows[len(above) :]
        # On a day when the sender leaves the footer out, its place is taken by records.
        kept = set() if _is_set_apart(above, footer) else _records_among(footer, above)
        doubt = advice(
            "the line looks like a record, but is among the last {} that {footer_rows} skips; if the footer "
            "is shorter or missing, lower that number",
            count,
        )
        file = batch[FILE][0].as_py()
        skipped.extend(SkippedRow(file, row.line, "footer", ()) for row in footer if row.line not in kept)
        batch = _with_faults(batch, names, dict.fromkeys(kept, spell(doubt, options.interface)))
        start = len(batch) - len(footer)
        ends = [batch.slice(start + at, 1) for at, row in enumerate(footer) if row.line in kept]
        return pa.concat_batches([batch.slice(0, start), *ends])

    return replace(
        feed,
        batches=batches(),
        counted=lambda: feed.counted() - len(skipped),
        skipped=lambda: (*feed.skipped(), *skipped),
    )


def _last_rows(batch: pa.RecordBatch, names: Sequence[str], count: int) -> list[_Row]:
    return [
        _Row(
            row[LINE],
            [cell.strip() for cell in row[CELLS] or (row[name] or "" for name in names)],
            row[FAULT],
        )
        for row in batch.slice(max(0, len(batch) - count)).to_pylist()
    ]


def _is_small_print(row: _Row) -> bool:
    """Whether the row is a phrase alone, or cannot be read and has one."""
    filled = list(filter(None, row.cells))
    return bool(row.fault or len(filled) == 1) and any(map(_PHRASE.search, filled))


def _is_set_apart(above: list[_Row], below: list[_Row]) -> bool:
    """Whether a blank line comes between them, as it does not between the records."""
    if not above or not below:
        return False
    return below[0].line > above[-1].line + 1 and above[-1].line - above[0].line == len(above) - 1


def _small_print(rows: list[_Row], remedy: str) -> dict[int, str]:
    """Return the faults of the rows of small print, by line. In a sheet, they are as wide as any record."""
    start = len(rows)
    while start and (rows[start - 1].fault or sum(map(bool, rows[start - 1].cells)) == 1):
        start -= 1
    above, below = rows[:start], rows[start:]
    if not above:
        return {}
    records = [row.cells for row in above if not row.fault]
    phrases = {at for cells in records for at, cell in enumerate(cells) if " " in cell}
    are_full = all(sum(map(bool, cells)) > 1 for cells in records)
    is_set_apart, faults = _is_set_apart(above, below), {}
    for row in below:
        if row.fault:
            faults[row.line] = f"{row.fault}; {remedy}"
        elif are_full and (is_set_apart or (_is_small_print(row) and row.cells[0] and 0 not in phrases)):
            faults[row.line] = f"the row has nothing but one text; {remedy}"
    return faults


def _records_among(footer: list[_Row], above: list[_Row]) -> set[int]:
    """Return the lines of the rows that have at least as many cells like those above as unlike them."""
    records = [row.cells for row in above if not row.fault]
    kinds = [set(map(_kind, cells)) for cells in zip(*records, strict=True)]
    are_full = all(sum(map(bool, cells)) > 1 for cells in records)
    lines = set()
    for row in footer:
        label = next(filter(None, row.cells), "")
        if row.fault or is_totals_label(label) or _TRAILER.fullmatch(label):
            continue
        if are_full and len(row.cells) > 1 and _is_small_print(row):
            continue
        usual = kinds or [{_kind(cell)} - {""} for cell in row.cells]
        alike = [_kind(cell) in seen for cell, seen in zip(row.cells, usual, strict=True)]
        filled = sum(bool(cell) and is_alike for cell, is_alike in zip(row.cells, alike, strict=True))
        if filled and filled >= alike.count(False):
            lines.add(row.line)
    return lines


def _kind(cell: str) -> str:
    return cell and (
        "number" if _NUMBER_OR_DATE.fullmatch(cell) else "phrase" if _PHRASE.search(cell) else "word"
    )


def _with_faults(batch: pa.RecordBatch, names: Sequence[str], faults: dict[int, str]) -> pa.RecordBatch:
    """Give some of the last rows these faults, by line."""
    if not faults:
        return batch
    start = batch[LINE].index(min(faults)).as_py()
    rows = batch.slice(start).to_pylist()
    for row in (row for row in rows if row[LINE] in faults):
        cells = row[CELLS] or [row[name] or "" for name in names]
        row |= dict.fromkeys(names, "") | {FAULT: faults[row[LINE]], CELLS: cells}
    end = batch.slice(start)
    for name in (*names, FAULT, CELLS):
        build = arrays.string_lists if name == CELLS else arrays.strings
        end = end.set_column(end.schema.get_field_index(name), name, build([row[name] for row in rows]))
    return pa.concat_batches([batch.slice(0, start), end])
