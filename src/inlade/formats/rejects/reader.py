"""Reads a rejects file, in whatever format it has been saved, as the feed that it came from."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError
from inlade.formats.batches import column_names, feed_batch
from inlade.formats.csv.header import read_header
from inlade.formats.csv.reader import Body, wrong_width
from inlade.formats.csv.records import keeps_quotes
from inlade.formats.encodings import TextReader
from inlade.formats.registry import HeaderTest, OpenFile
from inlade.formats.rejects.detection import REJECT_HEADERS, holds_rejects, is_reject_header
from inlade.formats.rejects.file import MEND_ME, NOT_SENT, cell_texts, unescaped, unescaped_cell
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.conventions import parse_note
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, CELLS, FAULT, LINE, SENT_AS, CellTypes, Feed, ReadOptions

_NAMELESS = re.compile(r"\s*|Unnamed: \d+")  # the second is what pandas calls such a column


def read_rejects(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    """Read delimited text that starts with the four reject headers. Only the encoding option applies."""
    text = TextReader(file.stream, file.name, options.encoding)
    stated = re.search(r'_file"? *([^ _"])', text.peek(64).decode())
    fixed_options = ReadOptions(delimiter=stated and stated[1], quote='"')
    header = read_header(text, fixed_options, ",", is_reject_header)
    if tuple(cell.strip() for cell in header.cells[:4]) != REJECT_HEADERS:
        raise FeedError(
            f"{file.name} is a rejects file, but cannot be read as one. " + advice("Check {encoding}.")
        )
    # A spare empty cell is no trailing separator here, even in every row: the rows were rejected for it.
    return _restored(Body(text, replace(header, rows_are_padded=False)).feed())


def restored_if_rejects(feed: Feed) -> Feed:
    layout = feed.layout
    if layout.is_rejects_file or all(map(_NAMELESS.fullmatch, layout.headers)):
        return feed
    return _restored(feed) if holds_rejects(feed.origin[0], layout) else feed


def _restored(feed: Feed) -> Feed:
    """The feed without the columns and escapes that a rejects file adds. Its cells are text, as in CSV."""
    saved, batches, name = feed.layout, feed.batches, feed.origin[0]
    held = dict(saved.held)
    if not saved.textual and not held:
        first = next(batches)
        held = {column: _held_as(first[column].type).value for column in saved.columns}
        batches = chain([first], batches)
    added = [place for place, header in enumerate(saved.headers) if is_reject_header(header)]
    named = [place for place, header in enumerate(saved.headers) if not _NAMELESS.fullmatch(header)]
    # Nameless columns in front are a frame's index. Those at the end hold the spare cells of faulty rows.
    places = [place for place in range(named[0], named[-1] + 1) if place not in added]
    spare = list(range(named[-1] + 1, len(saved.headers)))
    if any(saved.headers[place].startswith(" ") for place in added):
        batches = (_without_first_spaces(batch, places) for batch in batches)
    note = " ".join(term for place in added for term in saved.headers[place].split()[1:])
    parse_note(note, name)
    headers = tuple(unescaped_cell(saved.headers[place]) for place in places)
    names = column_names(headers)
    renamed = {saved.columns[place]: new for place, new in zip(places, names, strict=True)}
    layout = replace(
        saved,
        columns=names,
        headers=headers,
        textual=True,
        is_rejects_file=True,
        read_as=note,
        held=tuple((renamed[old], flags) for old, flags in held.items() if old in renamed),
    )
    added_places = {saved.headers[place].strip().lower(): place for place in added}
    origin = [added_places[header] for header in REJECT_HEADERS[:2] if header in added_places]
    restored = _batches(batches, renamed, places, spare, origin, len(saved.headers), name)
    return replace(feed, layout=layout, batches=restored)


def _without_first_spaces(batch: pa.RecordBatch, places: list[int]) -> pa.RecordBatch:
    """Drop the space that an editor has put after each separator, as it would hide an escape."""
    for place in places:
        cells = pc.replace_substring_regex(cell_texts(batch.column(place)), "^ ", "")
        batch = batch.set_column(place, batch.column_names[place], cells)
    return batch


def _held_as(kind: pa.DataType) -> CellTypes:
    if pa.types.is_floating(kind):
        return CellTypes.NUMBER | CellTypes.FLOAT
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return CellTypes.NUMBER
    return CellTypes.BOOLEAN if pa.types.is_boolean(kind) else CellTypes.TEXT | CellTypes.GROUPED


def _batches(
    batches: Iterator[pa.RecordBatch],
    renamed: dict[str, str],
    places: list[int],
    spare: list[int],
    origin: list[int],
    saved_width: int,
    file: str,
) -> Iterator[pa.RecordBatch]:
    names, nothing, kept = list(renamed.values()), arrays.string(""), {*places, *spare}
    # A faulty row of a document still says which record it is, and how long its lists are.
    structure = {RECORD, *(name.rpartition("/")[0] for name in names)} if RECORD in names else set()
    for batch in batches:
        texts = [cell_texts(batch.column(place)) for place in (*places, *spare)]
        faults = batch[FAULT].to_pylist()
        records = [
            cells and [cell for place, cell in enumerate(cells) if place in kept or place >= saved_width]
            for cells in batch[CELLS].to_pylist()
        ]
        for row in _unmended_rows(texts, len(names)):
            cells = [column[row].as_py() for column in texts]
            while len(cells) > len(names) and not cells[-1].strip():
                cells.pop()
            faults[row], records[row] = f"the row still has the cell {MEND_ME}", cells
        for row, cells in enumerate(records):
            if cells is not None:
                is_raw = keeps_quotes(faults[row])
                if not is_raw and len(cells) != len(names):
                    faults[row] = wrong_width(len(cells), len(names))
                records[row] = [unescaped_cell(cell, is_raw) for cell in cells if cell != MEND_ME]
        absent = [[renamed[old] for old in row or () if old in renamed] for row in batch[ABSENT].to_pylist()]
        faulty, columns = pa.array([fault is not None for fault in faults], pa.bool_()), []
        for place, (name, column) in enumerate(zip(names, texts, strict=False)):
            not_sent = pc.equal(column, arrays.string(NOT_SENT))
            for row in pc.indices_nonzero(not_sent).to_pylist():
                absent[row].append(name)
            columns.append(unescaped(pc.if_else(pc.or_(not_sent, faulty), nothing, column)))
            if name in structure and faulty.true_count:
                held = [cells[place] if cells and place < len(cells) else "" for cells in records]
                columns[-1] = pc.if_else(faulty, arrays.strings(held), columns[-1])
        rows = feed_batch(names, columns, file, batch[LINE], faults, records, [row or None for row in absent])
        yield rows.append_column(SENT_AS, _sent_as(batch, origin))


def _sent_as(batch: pa.RecordBatch, origin: list[int]) -> pa.Array:
    """Each row's `file:line` in the feed that it came from."""
    if not origin:
        return pa.nulls(len(batch), pa.string())
    parts = [unescaped(pc.utf8_trim_whitespace(cell_texts(batch.column(place)))) for place in origin]
    return pc.binary_join_element_wise(*parts, arrays.string(":"))


def _unmended_rows(texts: list[pa.Array], width: int) -> list[int]:
    """The rows that still have the mend-me cell or spare cells. In a sheet, width cannot tell."""
    signs = [pc.match_substring(column, MEND_ME) for column in texts[:width]]
    signs += [pc.match_substring_regex(column, r"\S") for column in texts[width:]]
    rows: list[int] = pc.indices_nonzero(reduce(pc.or_, signs)).to_pylist() if signs else []
    return rows
