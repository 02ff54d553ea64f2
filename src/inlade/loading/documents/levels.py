"""Stages each level of a feed's documents as a feed of its own, whose rows know their places."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.documents.groups import TIES, lacks_value
from inlade.loading.documents.headers import LevelHeaders
from inlade.loading.documents.places import place_rows
from inlade.loading.feeds import Delivery
from inlade.mapping.casts import as_text
from inlade.mapping.mapper import SKIPPED, lacks_field
from inlade.mapping.names import loose
from inlade.mapping.workspace import Workspace
from inlade.model import arrays
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, FAULT, ORIGIN_COLUMNS, ROW, Feed

# The columns of `places` that a level's rows keep, each under the name that `hidden` gives.
PLACE_COLUMNS = ("source", "parent_source", "head", "document", "segment", "rank")


def hidden(name: str) -> str:
    return f"_inlade_{name}"


def has_list(number: int) -> str:
    """Name the column that says whether a record has the list of its child with this number."""
    return f"has_list_{number}"


def list_columns(level: LevelHeaders) -> list[str]:
    return [has_list(number) for number in range(len(level.children))]


@dataclass(frozen=True)
class StagedLevels:
    sent: StagedVersion  # all levels' rows, as a rejects file shows them
    top: LevelHeaders
    deliveries: Mapping[str, Delivery]  # by path
    ties: pa.Table  # see `groups.TIES`
    segments: int
    delivery: Delivery  # as it came, for all levels


def stage_levels(
    workspace: Workspace,
    delivery: Delivery,
    sent: StagedVersion,
    top: LevelHeaders,
    starts: Sequence[int],
    boundaries: Sequence[int],
    lake: Lake,
) -> StagedLevels:
    """`starts` has the first ROW of `sent` in each segment, and `boundaries` in each later version."""
    places, deliveries = place_rows(workspace, sent, top, starts), {}

    def stage(level: LevelHeaders, parent: StagedVersion | None) -> None:
        table = places[level.path]
        count = workspace.count(table)
        batches = _LevelRows(workspace, sent, level, parent).batches(table)
        rows = lake.stage(level.definition.name, Feed((), level.layout, batches, lambda: count))
        workspace.drop(table)
        sources = [
            workspace.value(f"select count(*) from level_rows where source < {row}") for row in boundaries
        ]
        whole = replace(delivery, rows=rows, boundaries=tuple(sources))
        deliveries[level.path] = whole if parent is None else _of_child(whole, rows, level)
        for child in level.children:
            stage(child, rows)

    stage(top, None)
    workspace.drop("level_rows")
    return StagedLevels(sent, top, deliveries, workspace.arrow(f"from {TIES}"), len(starts), delivery)


def _of_child(delivery: Delivery, rows: StagedVersion, level: LevelHeaders) -> Delivery:
    def as_sent_in(version: StagedVersion) -> StagedVersion:
        """The guards must see that a version lacks a column, though older ones or open rejects have it."""
        if level.prefix and RECORD not in version.layout.columns:  # its lists are in cells
            return rows
        sent = set(map(loose, version.layout.columns))
        columns = tuple(name for name, source in level.in_feed.items() if loose(source) in sent)
        return replace(rows, layout=replace(rows.layout, columns=columns))

    versions = delivery.versions if delivery.reached else ()
    return Delivery(
        rows,
        delivery.origin,
        is_whole=delivery.is_whole,
        boundaries=delivery.boundaries,
        versions=tuple(map(as_sent_in, versions)) or (rows,),
        origins=delivery.origins if versions else (delivery.origin,),
    )


@dataclass(frozen=True)
class _LevelRows:
    workspace: Workspace
    sent: StagedVersion
    level: LevelHeaders
    parent: StagedVersion | None

    def batches(self, places: str) -> Iterator[pa.RecordBatch]:
        workspace, level, sent = self.workspace, self.level, self.sent
        query, filled = self._with_group_values(places)
        workspace.create("level_rows", f"from ({self._with_parent_values(query)}) order by source")
        lists = [child.path for child in level.children if child.is_list]
        wanted = [source for name, source in level.in_feed.items() if name not in level.inherited]
        # Only a top-level row can stand for a key that the source still has.
        extra = [SKIPPED] if SKIPPED in sent.schema.names and self.parent is None else []
        columns = list(dict.fromkeys([*wanted, *lists, *ORIGIN_COLUMNS, *extra]))
        for batch, start in zip(sent.batches(columns), sent.starts, strict=False):
            placed = workspace.arrow(
                f"from level_rows where source >= {start} and source < {start + len(batch)} order by source"
            )
            values = {name: arrays.whole(placed[name]) for name in placed.column_names}
            if len(placed) < len(batch):
                batch = batch.take(pc.subtract(values["source"], start))
            yield self._batch(batch, values, filled, extra)

    def _with_group_values(self, places: str) -> tuple[str, dict[str, str]]:
        """Add each group's first values. Also return the headers that need them, each with its column."""
        workspace, level = self.workspace, self.level
        columns = {name: f"first_{number}" for number, name in enumerate(level.filled)}
        if not columns:
            return f"from {places}", {}

        def values(batch: pa.RecordBatch) -> pa.Table:
            cells = {column: batch[level.in_feed[name]] for name, column in columns.items()}
            plain = {
                name: pc.if_else(self._lacks_value(own), None, _plain(own)) for name, own in cells.items()
            }
            return pa.table({"source": batch[ROW]} | plain)

        workspace.load("cells", map(values, self.sent.batches([level.in_feed[name] for name in columns])))
        rows = f"{places} join cells using (source) where fault is null"
        tests = ", ".join(f"count({column}) between 1 and count(*) - 1" for column in columns.values())
        [has_gaps] = workspace.run(f"select {tests} from {rows}")
        columns = {
            name: column for (name, column), gaps in zip(columns.items(), has_gaps, strict=True) if gaps
        }
        firsts = "".join(f", arg_min({column}, source) as {column}" for column in columns.values())
        workspace.create("firsts", f"select head as filled_head {firsts} from {rows} group by head")
        workspace.drop("cells")
        return f"from {places} left join firsts on filled_head = head and fault is null", columns

    def _with_parent_values(self, query: str) -> str:
        if self.parent is None or not (sources := list(self.level.inherited.values())):
            return query

        def values(batch: pa.RecordBatch) -> pa.Table:
            columns = {"inherited_source": batch[hidden("source")]}
            for number, name in enumerate(sources):
                columns[f"inherited_{number}"] = _plain(batch[name])
                columns[f"absent_{number}"] = lacks_field(batch[ABSENT], name)
            return pa.table(columns)

        batches = self.parent.batches([*dict.fromkeys(sources), hidden("source"), ABSENT])
        self.workspace.load("inherited", map(values, batches))
        return f"from ({query}) join inherited on inherited_source = parent_source"

    def _batch(
        self,
        rows: pa.RecordBatch,
        placed: Mapping[str, pa.Array],
        filled: Mapping[str, str],
        extra: Sequence[str],
    ) -> pa.RecordBatch:
        level, inherited = self.level, list(self.level.inherited)
        fields, columns, absent = [], [], {}
        has_absent = rows[ABSENT].null_count < len(rows)
        for name, source in level.in_feed.items():
            if name in level.inherited:
                assert self.parent is not None
                field = self.parent.schema.field(level.inherited[name])
                cells = _typed(placed[f"inherited_{inherited.index(name)}"], field.type)
                absent[name] = placed[f"absent_{inherited.index(name)}"]
            else:
                field, cells = self.sent.schema.field(source), rows[source]
                if name in filled:
                    first = pc.if_else(self._lacks_value(cells), placed[filled[name]], None)
                    cells = _typed(pc.coalesce(first, _plain(cells)), field.type)
                if has_absent:
                    absent[name] = pc.and_(lacks_field(rows[ABSENT], source), cells.is_null())
            is_same = cells.type == field.type
            fields.append(
                field.with_name(name).with_nullable(True) if is_same else pa.field(name, cells.type)
            )
            columns.append(cells)
        others = {name: rows[name] for name in (*ORIGIN_COLUMNS, *extra)}
        others[FAULT] = pc.coalesce(rows[FAULT], placed["fault"].cast(pa.string()))
        others[ABSENT] = _names_where(absent, len(rows))
        others |= {hidden(name): placed[name] for name in PLACE_COLUMNS}
        for number, child in enumerate(level.children):
            is_absent = self._lacks_value(rows[child.path]) if child.is_list else pa.repeat(False, len(rows))
            others[hidden(has_list(number))] = pc.invert(is_absent)
        fields += [pa.field(name, cells.type) for name, cells in others.items()]
        return pa.RecordBatch.from_arrays([*columns, *others.values()], schema=pa.schema(fields))

    def _lacks_value(self, cells: pa.Array) -> pa.Array:
        return lacks_value(cells, self.sent.layout, self.level.definition.read)


def _names_where(masks: Mapping[str, pa.Array], count: int) -> pa.Array:
    """Return, for each row, the list of the names whose masks are true there, or null if none is."""
    masks = {name: mask for name, mask in masks.items() if mask.true_count}
    if not masks:
        return pa.nulls(count, pa.list_(pa.string()))
    names: list[list[str]] = [[] for _ in range(count)]
    for name, mask in masks.items():
        for row in pc.indices_nonzero(mask).to_pylist():
            names[row].append(name)
    return arrays.string_lists(row or None for row in names)


def _carrier(kind: pa.DataType) -> pa.DataType | None:
    """Return a type in which DuckDB keeps such values exactly, or None if only their text does."""
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    is_number = (
        pa.types.is_integer(kind) or pa.types.is_decimal128(kind) or kind in (pa.float32(), pa.float64())
    )
    return kind if is_number or kind in (pa.bool_(), pa.binary(), pa.string()) else None


def _plain(cells: pa.Array) -> pa.Array:
    carrier = _carrier(cells.type)
    return as_text(cells) if carrier is None else cells.view(carrier)


def _typed(plain: pa.Array, kind: pa.DataType) -> pa.Array:
    carrier = _carrier(kind)
    return plain.cast(pa.string()) if carrier is None else plain.cast(carrier).view(kind)
