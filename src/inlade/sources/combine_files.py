"""Combines several files into one feed, matching their columns by header."""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, repeat

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError
from inlade.formats.batches import BATCH_BYTES, check_width, column_names
from inlade.formats.list_tree import ListTree
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import (
    ABSENT,
    CELLS,
    FAULT,
    FILE,
    LINE,
    ORIGIN_COLUMNS,
    SENT_AS,
    Feed,
    Layout,
    SkippedRow,
)

Opener = Callable[[str], AbstractContextManager[Feed]]


@dataclass(frozen=True)
class _Part:
    path: str
    origin: tuple[str, ...]
    layout: Layout
    types: tuple[pa.DataType, ...]
    estimated_rows: int | None
    open_feed: Feed | None  # a pipe stays open, while a file is closed until it is read


class FeedUnion:
    def __init__(
        self,
        paths: Sequence[str],
        open_one: Opener,
        stack: ExitStack,
        reopens: Callable[[str], bool] = bool,
        children: Sequence[str] = (),
    ) -> None:
        self._open_one, self._reopens = open_one, reopens
        self._parts = [self._inspect(path, stack) for path in paths]
        self._top = ListTree(children)
        self._headers: list[str] = []
        self._types: list[pa.DataType] = []
        self._places = [self._place(part) for part in self._parts]
        check_width(len(self._headers), f"Together with the other files, {paths[0]}")
        self._names = column_names(self._headers)
        self._counted = 0
        self._skipped: list[SkippedRow] = []
        self._batches = self._read()

    def feed(self) -> Feed:
        layouts = [part.layout for part in self._parts]
        layout = replace(
            next((layout for layout in layouts if layout.columns), layouts[0]),
            columns=self._names,
            headers=tuple(self._headers),
            is_rejects_file=any(layout.is_rejects_file for layout in layouts),
            mixes_rejects=any(
                layout.mixes_rejects or (layout.is_rejects_file != layouts[0].is_rejects_file)
                for layout in layouts
            ),
            # Saved pages are complete once they include the last one, which names no next page.
            next_page=layouts[0].next_page if all(layout.next_page for layout in layouts) else None,
            is_sparse=any(layout.is_sparse for layout in layouts),
            held=self._held() if any(layout.held for layout in layouts) else (),
        )
        estimates = [part.estimated_rows for part in self._parts]
        estimate = None if None in estimates else sum(filter(None, estimates))
        origin = tuple(name for part in self._parts for name in part.origin)
        return Feed(origin, layout, self._batches, lambda: self._counted, estimate, lambda: self._skipped)

    def close(self) -> None:
        self._batches.close()

    def _held(self) -> tuple[tuple[str, int], ...]:
        held = dict.fromkeys(self._names, 0)
        for part, places in zip(self._parts, self._places, strict=True):
            for name, place in zip(part.layout.columns, places, strict=True):
                held[self._names[place]] |= part.layout.cell_types(name).value
        return tuple(held.items())

    def _inspect(self, path: str, stack: ExitStack) -> _Part:
        reopens = self._reopens(path)
        with ExitStack() as briefly:
            feed = (briefly if reopens else stack).enter_context(self._open_one(path))
            types = [pa.string()] * len(feed.layout.columns)
            if not feed.layout.textual:
                first = next(feed.batches)
                types = first.schema.types[: len(types)]
                feed = replace(feed, batches=chain([first], feed.batches))
            return _Part(
                path=path,
                origin=feed.origin,
                layout=feed.layout,
                types=tuple(types),
                estimated_rows=feed.estimated_rows,
                open_feed=None if reopens else feed,
            )

    def _place(self, part: _Part) -> list[int]:
        """The position of each of a file's columns in the combined feed. New columns are appended."""
        first = next((other for other in self._parts if other.layout.columns), part)
        if part.layout.columns and part.layout.textual != first.layout.textual:
            raise FeedError(
                f"{first.path} and {part.path} cannot be one feed, as one holds text and the other typed "
                "values. Load them one after the other."
            )
        if part.layout.columns and part.layout.read_as != first.layout.read_as:
            raise FeedError(
                f"{first.path} and {part.path} cannot be one feed, as a rejects file writes dates and "
                "numbers in the way of the feed that it came from. Load them one after the other."
            )
        if self._top.lists and part.layout.columns and _has_records(part) != _has_records(first):
            raise FeedError(
                f"{first.path} and {part.path} cannot be one feed, as they hold their lists in different "
                "ways. Load them one after the other."
            )
        headers = part.layout.headers
        places: dict[int, int] = {}
        for spelling in (str.strip, _loose_spelling):  # An exact match wins.
            free: dict[str, list[int]] = {}
            for place in sorted(set(range(len(self._headers))) - set(places.values())):
                free.setdefault(spelling(self._headers[place]), []).append(place)
            for position, header in enumerate(headers):
                if position not in places and free.get(spelling(header)):
                    places[position] = free[spelling(header)].pop(0)
        for position, (header, kind) in enumerate(zip(headers, part.types, strict=True)):
            if position in places:
                place = places[position]
                self._types[place] = _common_type(self._types[place], kind, header, part.path)
            else:
                places[position] = len(self._headers)
                self._headers.append(header)
                self._types.append(kind)
        return [places[position] for position in range(len(headers))]

    def _read(self) -> Generator[pa.RecordBatch, None, None]:
        for part, places in zip(self._parts, self._places, strict=True):
            with nullcontext(part.open_feed) if part.open_feed else self._open_one(part.path) as feed:
                if feed.layout != part.layout:
                    raise FeedError(f"{part.path} changed while it was being loaded. Load it again.")
                for batch in feed.batches:
                    widens = batch.num_rows and len(places) < len(self._names)
                    for piece in self._narrow_pieces(batch) if widens else [batch]:
                        yield self._united(piece, part, places)
                self._counted += feed.counted()
                self._skipped += feed.skipped()

    def _narrow_pieces(self, batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        step = max(1, BATCH_BYTES // (4 * len(self._names)))
        return [batch.slice(start, step) for start in range(0, batch.num_rows, step)]

    def _united(self, batch: pa.RecordBatch, part: _Part, places: list[int]) -> pa.RecordBatch:
        count = batch.num_rows
        sent = dict(zip(places, batch.columns, strict=False))
        columns = []
        for place, kind in enumerate(self._types):
            if place in sent:
                columns.append(_cast(sent[place], kind, self._headers[place], part.path))
            else:
                columns.append(
                    pa.repeat(arrays.string(""), count) if part.layout.textual else pa.nulls(count, kind)
                )
        lacking = [name for place, name in enumerate(self._names) if place not in sent]
        absent, cells = batch[ABSENT], batch[CELLS]
        lacking_by_row = self._lacking_by_row(batch, lacking) if lacking and _has_records(part) else None
        if absent.null_count < count or lacking_by_row:
            renamed = {
                name: self._names[place] for name, place in zip(part.layout.columns, places, strict=True)
            }
            rows = [
                [renamed[name] for name in row or ()] + lacked
                for row, lacked in zip(absent.to_pylist(), lacking_by_row or repeat(lacking), strict=False)
            ]
            absent = arrays.string_lists([row or None for row in rows])
        elif lacking and count:
            absent = pa.repeat(arrays.string_lists([lacking])[0], count)
        if cells.null_count < count and places != list(range(len(self._names))):
            cells = arrays.string_lists([row and self._moved(row, places) for row in cells.to_pylist()])
        origin = [batch[FILE], batch[LINE], batch[FAULT], cells, absent]
        united = pa.RecordBatch.from_arrays([*columns, *origin], names=[*self._names, *ORIGIN_COLUMNS])
        if SENT_AS in batch.column_names and all(other.layout.is_rejects_file for other in self._parts):
            return united.append_column(SENT_AS, batch[SENT_AS])
        return united

    def _lacking_by_row(self, batch: pa.RecordBatch, lacking: list[str]) -> list[list[str]] | None:
        """A row of a document lacks only the columns of its own level."""
        if not self._top.lists:
            return None
        by_level: dict[str, list[str]] = {}
        for name in lacking:
            by_level.setdefault(self._top.owner_of(name).path, []).append(name)
        paths = pc.replace_substring_regex(batch[RECORD].cast(pa.string()), r"^[^/]*/?|\[\d+\]", "")
        return [by_level.get(path, []) for path in paths.to_pylist()]

    def _moved(self, cells: list[str], places: list[int]) -> list[str]:
        """Put a faulty record's cells under the combined headers, as the rejects file shows them."""
        sent = dict(zip(places, cells, strict=False))
        return [sent.get(place, "") for place in range(len(self._names))] + cells[len(places) :]


def _has_records(part: _Part) -> bool:
    return RECORD in part.layout.columns


def _loose_spelling(header: str) -> str:
    return re.sub(r"[\s_.-]+", "", header.casefold())


def _common_type(known: pa.DataType, new: pa.DataType, header: str, path: str) -> pa.DataType:
    if known == new or pa.types.is_null(new):
        return known
    if pa.types.is_null(known):
        return new
    known, new = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (known, new))
    try:
        schemas = [pa.schema([("column", kind)]) for kind in (known, new)]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        common = None
    # Widening to a float or to bytes would change what the other file's values mean.
    if common is None or (known != new and (pa.types.is_floating(common) or "binary" in str(common))):
        raise _type_clash(header, path, new, known)
    return common


def _cast(column: pa.Array, kind: pa.DataType, header: str, path: str) -> pa.Array:
    try:
        return column if column.type == kind else column.cast(kind)
    except pa.ArrowException:
        raise _type_clash(header, path, column.type, kind) from None


def _type_clash(header: str, path: str, here: pa.DataType, elsewhere: pa.DataType) -> FeedError:
    return FeedError(
        f"{path}: the column {header!r} holds {here}, but {elsewhere} in another file. "
        "Load the files one after the other."
    )
