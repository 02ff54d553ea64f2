"""Splits a column of lists into one row for each element."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import CastError, UsageError
from inlade.formats.batches import printable
from inlade.formats.csv.records import with_escape_advice
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.transforms.expansion import Expansion, expanded, in_owner_order
from inlade.mapping.casts.array_literals import Elements, split_array
from inlade.mapping.casts.arrow_text import as_text, is_list, unwrapped
from inlade.mapping.casts.json_text import Node, read_json, write_json
from inlade.mapping.mapper import clean_cells, lacks_field
from inlade.mapping.names import find
from inlade.model import feeds
from inlade.model.arrays import integers, string, strings
from inlade.model.definitions import Split
from inlade.model.feeds import ABSENT, FAULT, CellTypes, Layout, ReadOptions
from inlade.model.tables import Kind


def split_rows(sent: StagedVersion, split: Split, read: ReadOptions, lake: Lake) -> StagedVersion:
    """An empty list stays as one skipped row, so that pruning learns that its owner has no elements."""
    name = find(split.column, sent.layout.columns, "header", "the feed")
    is_array = (sent.schema.field(name).metadata or {}).get(feeds.KIND) == Kind.ARRAY.encode()
    openings = "[{" if is_array else "["
    # A backslash before the separator may be an escape, or the end of a folder's name.
    is_unsure = read.escape is None and sent.layout.delimiter is not None
    doubt = with_escape_advice(f"the list in {name} has a backslash before {split.separator!r}", read)

    def expand(batch: pa.RecordBatch) -> Expansion:
        cells = clean_cells(batch[name], sent.layout, read)[0]
        owners, elements = _elements(cells, split, name, openings, _escape_of(read))
        # Nothing is known of the list of a record that lacks the field.
        unknown = lacks_field(batch[ABSENT], name).take(owners)
        changed = {name: elements}
        if is_unsure:
            doubtful = pc.match_substring(cells, f"\\{split.separator}").fill_null(False)
            if doubtful.true_count:  # Each such record stays one row, with its whole list.
                is_first = pc.not_equal(pc.pairwise_diff(owners), 0).fill_null(True)
                kept = pc.or_(is_first, pc.invert(doubtful.take(owners)))
                owners, elements, unknown = (column.filter(kept) for column in (owners, elements, unknown))
                doubtful = doubtful.take(owners)
                unknown = pc.or_(unknown, doubtful)
                changed[name] = pc.if_else(doubtful, cells.take(owners), elements)
                changed[FAULT] = pc.if_else(doubtful, string(doubt), batch[FAULT].take(owners))
        return Expansion(owners, pc.if_else(unknown, None, elements.is_null()), changed)

    return expanded(sent, _of_elements(sent.layout, name), expand, lake)


def escaped_again(
    rows: Callable[[], Iterator[pa.RecordBatch]], split: Split, read: ReadOptions, layout: Layout
) -> Iterator[pa.RecordBatch]:
    """Put back the escapes of rejected elements, or loading them again would split them."""
    name, escape = find(split.column, layout.columns, "header", "the feed"), _escape_of(read)
    for batch in rows():
        if escape and pa.types.is_string(batch[name].type):
            cells = pc.replace_substring(batch[name], split.separator, escape + split.separator)
            batch = batch.set_column(batch.schema.get_field_index(name), name, cells)
        yield batch


def _escape_of(read: ReadOptions) -> str | None:
    return read.escape if read.escape and len(read.escape) == 1 else None


def _of_elements(layout: Layout, name: str) -> Layout:
    """The elements of JSON lists may be numbers or text."""
    if layout.textual or CellTypes.DOCUMENT not in layout.cell_types(name):
        return layout
    anything = (CellTypes.TEXT | CellTypes.GROUPED | CellTypes.NUMBER | CellTypes.BOOLEAN).value
    return replace(
        layout, held=tuple((column, anything if column == name else held) for column, held in layout.held)
    )


def _elements(
    cells: pa.Array, split: Split, name: str, openings: str, escape: str | None
) -> tuple[pa.Array, pa.Array]:
    """Return the index of each element's row, and the elements, in order. An empty row has one null."""
    cells = unwrapped(cells)
    if is_list(cells.type):
        owners, elements = pa.arange(0, len(cells)), cells
        while is_list(elements.type):
            owners, elements = owners.take(_parents(elements)), unwrapped(elements.flatten())
        present = elements.is_valid()
    elif pa.types.is_nested(cells.type):
        raise UsageError(f"{name} holds {cells.type}, which cannot be split.")
    else:
        owners, elements = _split_texts(as_text(cells), split.separator, openings, escape)
        present = pc.not_equal(elements, "")
    owners, sources = in_owner_order(owners.filter(present), len(cells))
    return owners, elements.filter(present).take(sources)


def _parents(lists: pa.Array) -> pa.Array:
    """Return the index of each flattened item's list. A null list may have items in its storage."""
    parents = pc.list_parent_indices(lists)
    return parents.filter(lists.is_valid().take(parents)) if lists.null_count else parents


def _split_texts(
    cells: pa.Array, separator: str, openings: str, escape: str | None
) -> tuple[pa.Array, pa.Array]:
    """A cell that is a JSON list, or a database's array, has its own elements, whatever the separator."""
    places = pa.arange(0, len(cells))
    candidates = pc.match_substring_regex(cells, rf"^\s*[{re.escape(openings)}]").fill_null(False)
    if escape:
        candidates = pc.or_(candidates, pc.match_substring(cells, escape + separator).fill_null(False))
    whole: list[int] = []
    owners: list[int] = []
    items: list[str] = []
    for place, cell in zip(
        places.filter(candidates).to_pylist(), cells.filter(candidates).to_pylist(), strict=True
    ):
        elements = _items(cell.strip()) if cell.lstrip()[:1] in openings else None
        if elements is None and escape:
            parts = re.split(f"(?<!{re.escape(escape)}){re.escape(separator)}", cell)
            elements = [part.replace(escape + separator, separator) for part in parts]
        if elements is not None:
            whole.append(place)
            owners += [place] * len(elements)
            items += elements
    if whole:
        cells = pc.if_else(pc.is_in(places, integers(whole)), None, cells)
    lists = pc.split_pattern(cells, separator)
    return (
        pa.concat_arrays([pc.list_parent_indices(lists), integers(owners)]),
        pc.utf8_trim_whitespace(pa.concat_arrays([lists.flatten(), strings(items)])),
    )


def _items(cell: str) -> list[str] | None:
    """Return a list's items, or None if the cell only starts like a list, as in `[new], sale`."""
    try:
        return list(_leaves(split_array(cell, of_json=False) if cell[0] == "{" else read_json(cell)))
    except CastError:
        return None


def _leaves(node: "Node | Elements") -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            if not isinstance(item, CastError):
                yield from _leaves(item)
    elif isinstance(node, str):
        yield printable(node)
    elif node is not None:
        yield write_json(node)
