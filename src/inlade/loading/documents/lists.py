"""Gives each child a row, in a staged version that keeps a whole list in one cell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, tee
from json import JSONDecodeError

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import CastError, UsageError
from inlade.formats.batches import column_names, feed_batch, sliced
from inlade.formats.json.records import JsonRecords
from inlade.formats.json.values import DECODER
from inlade.formats.list_tree import ListTree
from inlade.formats.registry import HeaderTest
from inlade.formats.rejects.file import cell_texts
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.documents.arrow_lists import NotTypedError, unnest_batch
from inlade.loading.transforms.expansion import OWNER
from inlade.mapping.casts.array_literals import split_array
from inlade.mapping.casts.arrow_text import as_text
from inlade.mapping.mapper import lacks_field
from inlade.mapping.names import listed
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, CELLS, FAULT, KIND, LINE, ROW, CellTypes, Feed, Layout
from inlade.model.tables import Kind


def unnest_lists(
    sent: StagedVersion, paths: Sequence[str], is_known: Callable[[str], bool], lake: Lake
) -> StagedVersion:
    """Return the rows in the form of `model.documents`. Each has OWNER, its document's ROW in `sent`."""
    top = ListTree(paths)
    sources = source_columns(sent.layout, top)
    with ExitStack() as resources:
        try:
            records = _from_arrow(sent, sources, top, is_known)
        except NotTypedError:
            records = _from_json(sent, sources, top, JsonRecords(sent.name, resources, is_known, paths))
        join = _Join(sent, records.layout, top)
        unnested = lake.stage(
            sent.name, Feed((), join.layout, join.batches(records.batches), records.counted)
        )
    return replace(unnested, skipped=sent.skipped, news_at=sent.news_at)


def source_columns(layout: Layout, top: ListTree) -> list[str]:
    """The columns that are lists, or objects with a list in them."""
    for name in layout.columns:
        if (owner := top.owner_of(name)) is not top:
            raise UsageError(
                f"The header {name!r} names a field of the list {owner.path}, but the feed has no column "
                f"{RECORD} to say whose rows these are. If it is a rejects file, put that column back."
            )
    sources: list[str] = []
    for level in top.lists:
        found = [name for name in layout.columns if top.list_at(name) is level]
        found = found or [name for name in layout.columns if ListTree([level.path]).list_within(name)][:1]
        if not found and not layout.is_sparse:
            raise UsageError(
                f"The feed has no header {level.name!r} to hold a list of children. It has "
                f"{listed(layout.columns)}. "
                + advice("For a flat file, with a row for each child, use {group_by}.")
            )
        sources += found
    # A list that is read through its object must not be read from its own column too.
    holders = [name for name in dict.fromkeys(sources) if not top.list_at(name)]
    within = tuple(f"{name}." for name in holders)
    return [name for name in dict.fromkeys(sources) if not name.startswith(within)]


def _from_arrow(sent: StagedVersion, sources: list[str], top: ListTree, is_known: HeaderTest) -> Feed:
    unnested = (unnest_batch(batch, top, is_known, sent.layout.is_sparse) for batch in sent.batches(sources))
    first = next(unnested)  # which shows whether the types are fit
    headers = tuple(name for name in first.column_names if name not in (LINE, FAULT))
    count = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for whole in chain([first], unnested):
            count += len(whole)
            for batch in sliced(whole) if len(whole) else [whole]:
                origin = feed_batch([], [], sent.name, batch[LINE])
                yield batch.append_column(CELLS, origin[CELLS]).append_column(ABSENT, origin[ABSENT])

    return Feed((), Layout(headers, headers, textual=False), batches(), lambda: count)


def _from_json(sent: StagedVersion, sources: list[str], top: ListTree, records: JsonRecords) -> Feed:
    """Read each row's lists as a JSON record whose line is the row's number."""
    are_arrays = [
        (sent.schema.field(name).metadata or {}).get(KIND) == Kind.ARRAY.encode() for name in sources
    ]
    is_of_database = any(_is_of_database(sent, name) for name in sources)
    for batch in sent.batches(sources):
        columns = [as_text(batch[name]).to_pylist() for name in sources]
        for row, *cells in zip(batch[ROW].to_pylist(), *columns, strict=True):
            members, fault = [], None
            for name, is_array, cell in zip(sources, are_arrays, cells, strict=True):
                try:
                    members.append((name, _decoded((cell or "").strip(), is_array)))
                except JSONDecodeError as error:
                    fault = f"{name} is not a list in JSON: {error.msg.removesuffix(' at')}"
                except RecursionError:
                    fault = f"{name} is nested too deeply"
            record = tuple(members)
            records.add(
                row, _without_null_lists(record, top, is_top=True) if is_of_database else record, fault
            )
    return records.feed()


def _is_of_database(sent: StagedVersion, name: str) -> bool:
    """In SQL, an aggregate of no rows is NULL. So there a null list is empty, and not absent."""
    return KIND in (sent.schema.field(name).metadata or {})


def _without_null_lists(value: object, level: ListTree, is_top: bool = False) -> object:
    """Turn the null lists within a record's items into empty ones. `_Join` sees to the record's own."""
    if isinstance(value, list):
        return [_without_null_lists(item, level) for item in value]
    if not isinstance(value, tuple) or not level.lists:
        return value
    members = []
    for key, inner in value:
        if below := level.list_at(key):
            inner = [] if inner is None and not is_top else _without_null_lists(inner, below)
        members.append((key, inner))
    return tuple(members)


def _decoded(cell: str, is_array: bool) -> object:
    if is_array and cell.startswith("{"):
        with suppress(CastError):
            elements = split_array(cell, of_json=False)
            if all(element is None or isinstance(element, str) for element in elements):
                return elements
    return DECODER.decode(cell) if cell else None


class _Join:
    """Puts each top-level record's own cells, and every row's origin, beside the rows of the lists."""

    def __init__(self, sent: StagedVersion, inner: Layout, top: ListTree) -> None:
        self._sent, self._inner = sent, inner
        self._lists = {name: level.path for name in sent.layout.columns if (level := top.list_at(name))}
        self._own = [name for name in sent.layout.columns if name not in self._lists]
        self._added = [
            name
            for name, header in zip(inner.columns, inner.headers, strict=True)
            if top.list_at(header) or top.owner_of(header) is not top
        ]
        self._structure = {RECORD} | {level.path for level in top}
        names = column_names([RECORD, *self._own, *self._added])
        self._own_names = dict(zip(self._own, names[1:], strict=False))
        self._added_names = dict(zip(self._added, names[1 + len(self._own) :], strict=True))
        held = [(RECORD, CellTypes.TEXT.value)]
        held += [(new, sent.layout.cell_types(old).value) for old, new in self._own_names.items()]
        held += [(new, inner.cell_types(old).value) for old, new in self._added_names.items()]
        own_headers, added_headers = (
            dict(zip(layout.columns, layout.headers, strict=True)) for layout in (sent.layout, inner)
        )
        self.layout = replace(
            sent.layout,
            columns=names,
            headers=(RECORD, *(own_headers[n] for n in self._own), *(added_headers[n] for n in self._added)),
            held=tuple(held) if inner.held or sent.layout.held else (),
        )

    def batches(self, records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        records, again = tee(records)
        owners = self._sent.take(batch[LINE].unique() for batch in again)
        for batch, sent in zip(records, owners, strict=True):
            yield self._joined(batch, sent)

    def _joined(self, records: pa.RecordBatch, sent: pa.RecordBatch) -> pa.RecordBatch:
        places = pc.index_in(records[LINE], sent[ROW])
        tops = arrays.null_where(pc.match_substring(records[RECORD], "/"), places)
        fields, columns = [pa.field(RECORD, pa.string())], [records[RECORD]]
        for old, new in self._own_names.items():
            fields.append(self._sent.schema.field(old).with_name(new).with_nullable(True))
            columns.append(sent[old].take(tops))
        for old, new in self._added_names.items():
            fields.append(records.schema.field(old).with_name(new))
            columns.append(self._with_empty_lists(records[old], old, sent, tops))
        faults = pc.coalesce(sent[FAULT].take(tops), records[FAULT])
        origin = {FAULT: faults, CELLS: pa.nulls(len(records), records[CELLS].type)}
        origin[ABSENT] = self._absent(records[ABSENT], sent[ABSENT].take(tops), tops)
        if faults.null_count < len(faults):
            origin[CELLS] = self._cells(records, sent, tops, faults)
            origin[ABSENT] = arrays.null_where(faults.is_valid(), origin[ABSENT])
            valid = arrays.null_where(faults.is_valid(), pa.arange(0, len(faults)))
            columns = [
                column if field.name in self._structure else column.take(valid)
                for field, column in zip(fields, columns, strict=True)
            ]
        for name in self._sent.schema.names[len(self._sent.layout.columns) :]:
            if name != OWNER:
                columns.append(origin[name] if name in origin else sent[name].take(places))
                fields.append(pa.field(name, columns[-1].type))
        fields.append(pa.field(OWNER, pa.int64()))
        return pa.RecordBatch.from_arrays([*columns, records[LINE]], schema=pa.schema(fields))

    def _with_empty_lists(self, cells: pa.Array, path: str, sent: pa.RecordBatch, tops: pa.Array) -> pa.Array:
        """Give the length 0 to a list that a database sent as NULL, but not to one that a version lacked."""
        for name in (name for name in self._lists if self._lists[name] == path):
            if _is_of_database(self._sent, name):
                is_null = pc.and_not(sent[name].is_null(), lacks_field(sent[ABSENT], name))
                cells = pc.if_else(is_null.take(tops).fill_null(False), "0", cells)
        return cells

    def _absent(self, of_children: pa.Array, of_tops: pa.Array, tops: pa.Array) -> pa.Array:
        if of_children.null_count == of_tops.null_count == len(tops):
            return pa.nulls(len(tops), of_children.type)
        rows = zip(of_children.to_pylist(), of_tops.to_pylist(), strict=True)
        return arrays.string_lists(
            [self._added_names[name] for name in child or () if name in self._added_names]
            + [self._own_names[name] for name in own or () if name in self._own_names]
            or None
            for child, own in rows
        )

    def _cells(
        self, records: pa.RecordBatch, sent: pa.RecordBatch, tops: pa.Array, faults: pa.Array
    ) -> pa.Array:
        """What the faulty rows held. A list that could not be read follows the last column."""
        faulty = pc.indices_nonzero(faults.is_valid())
        of_records = _texts(records.take(faulty), self._inner.columns)
        of_sent = _texts(sent.take(tops.take(faulty)), self._sent.layout.columns)
        rows: list[list[str] | None] = [None] * len(faults)
        for row, (added, _), (own, spare) in zip(faulty.to_pylist(), of_records, of_sent, strict=True):
            unread = [own[name] for name, path in self._lists.items() if own[name] and not added[path]]
            cells = [
                added[RECORD],
                *(own[name] for name in self._own),
                *(added[name] for name in self._added),
            ]
            rows[row] = cells + unread + spare
        return arrays.string_lists(rows)


def _texts(batch: pa.RecordBatch, names: Sequence[str]) -> Iterator[tuple[dict[str, str], list[str]]]:
    """Each row's text by column, from CELLS if it has them, and any cells beyond the last column."""
    columns = [cell_texts(batch[name]).to_pylist() for name in names]
    for held, *values in zip(batch[CELLS].to_pylist(), *columns, strict=True):
        cells = values if held is None else held + [""] * (len(names) - len(held))
        yield dict(zip(names, cells, strict=False)), cells[len(names) :]
