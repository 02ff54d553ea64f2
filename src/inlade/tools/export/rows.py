"""Reads a table back through a binding: each id becomes the code that a look-up would turn into it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from inlade.changes.periods import is_open_sql
from inlade.mapping.binding import Binding, Input, Lookup, SequenceValue, Value, walk
from inlade.mapping.constants import cast_constant
from inlade.mapping.equality import ordered, same, value_normalizer
from inlade.mapping.snapshots import Probe, Snapshots, old
from inlade.mapping.spreadsheet_damage import damaged_forms
from inlade.mapping.stamps import ColumnMarks
from inlade.mapping.workspace import Workspace, literal
from inlade.model.arrays import strings
from inlade.model.feeds import STAMP
from inlade.model.tables import ColumnType, Kind, TimeStyle
from inlade.model.values import FOREIGN, display_value
from inlade.targets.protocol import HANDLE

_STORED = "exported"


class ExportedRows:
    """Create it within a transaction. Its rows are then in the workspace."""

    def __init__(
        self, workspace: Workspace, snapshots: Snapshots, binding: Binding, where: str | None
    ) -> None:
        self._workspace, self._snapshots, self.binding = workspace, snapshots, binding
        self._inputs = {value: name for value, name in binding.input_names.items() if value.rule.source}
        # A header that fills two columns shows the first.
        self.cells = {str(value.rule.source): value for value in reversed(self._inputs)}
        self.headers = [header for header in binding.layout.columns if header in self.cells]
        self._assignments = [
            part for part in binding.assignments if self._inputs.keys() & set(walk(part.value))
        ]
        # The import's constants choose its rows, as in a feed of one supplier.
        limits = [(part.column, part.value) for part in binding.key] + list(binding.scope)
        columns = {part.value: part.column for part in self._assignments}
        columns |= {value: column for column, value in limits if any(map(_constant_of, walk(value)))}
        self._fetch([column.name for column in columns.values()], where)

        self._filled = set(columns)
        slots = "".join(
            f", {old(binding.table, column.name)} as {value.slot}" for value, column in columns.items()
        )
        self._rows = self._view(f"select * {slots} from {_STORED}")
        for value in columns:
            self._add_codes(value)
        conditions = [is_open_sql(binding.table, binding.period)] if binding.period else []
        for value in (inner for _, limit in limits for inner in walk(limit)):
            if isinstance(value, Input) and value in self._filled and (constant := _constant_of(value)):
                text = cast_constant(value.column, constant, binding.definition.read.timezone)
                conditions.append(same(value.column.type, value.slot, literal(text)))
        self._rows = self._view(f"from {self._rows} where {' and '.join(conditions) or 'true'}")
        self.count = workspace.count(self._rows)

    def _fetch(self, names: list[str], where: str | None) -> None:
        table, target, period = self.binding.table, self._snapshots.target, self.binding.period
        names = list(dict.fromkeys([*names, *table.primary_key, *(period.names if period else ())]))
        batches = target.fetch_where(table, names, where) if where else target.fetch(table, names)
        renamed = [HANDLE, *(old(table, name) for name in names)]
        self._workspace.load(_STORED, (batch.rename_columns(renamed) for batch in batches))

    def _view(self, query: str) -> str:
        self._workspace.view(name := self._workspace.unique_name("rows"), query)
        return name

    def _add_codes(self, lookup: Value) -> None:
        if not isinstance(lookup, Lookup):
            return
        parts = [part for part in lookup.by if part.value not in self._filled]
        if lookup.raw is not None:
            self._rows = self._view(f"select *, {lookup.slot} as {lookup.raw.slot} from {self._rows}")
            self._filled.add(lookup.raw)
        elif parts:
            # The other columns of a composite foreign key narrow the search.
            probes = [Probe(lookup.returns, lookup.returns.equality, lookup.slot)]
            probes += [
                Probe(part.column, part.equality, part.value.slot) for part in lookup.by if part not in parts
            ]
            names = dict.fromkeys(
                [*(probe.column.name for probe in probes), *(part.column.name for part in parts)]
            )
            sought = f"(from {self._rows} where {lookup.slot} is not null)"
            stored = self._snapshots.fetch(lookup.parent, list(names), probes, sought)
            pairs = list(enumerate(zip(stored.keys, probes, strict=True)))
            ids = ", ".join(
                f"{key(old(lookup.parent, probe.column.name))} as id_{n}" for n, (key, probe) in pairs
            )
            codes = "".join(
                f", any_value({old(lookup.parent, part.column.name)}) as {part.value.slot}" for part in parts
            )
            self._rows = self._view(f"""
                select given.*, {", ".join(part.value.slot for part in parts)}
                from {self._rows} as given left join (select {ids} {codes} from {stored.name} group by all)
                on {" and ".join(f"id_{n} = ({key(f'given.{probe.sql}')})" for n, (key, probe) in pairs)}
            """)
            self._filled.update(part.value for part in parts)
            for part in parts:
                self._add_codes(part.value)

    def columns_without_codes(self) -> set[str]:
        """Return the columns that refer to a row which has no code, or which is not there."""
        lacking = set()
        for part in (part for part in self._assignments if isinstance(part.value, Lookup)):
            codes = ", ".join(value.slot for value in walk(part.value) if value in self._inputs)
            if self._has_row(f"{part.value.slot} is not null and coalesce({codes}, '') = ''"):
                lacking.add(part.column.name)
        return lacking

    def has_empty_key(self) -> bool:
        slots = [part.value.slot for part in self.binding.key if part.value in self._filled]
        return self._has_row(" or ".join(f"{slot} is null" for slot in slots) or "false")

    def _has_row(self, condition: str) -> bool:
        return self._workspace.count(f"(from {self._rows} where {condition} limit 1)") > 0

    def batches(
        self, foresees_damage: bool = False, with_stamps: bool = True
    ) -> Iterator[dict[str, pa.Array]]:
        """Yield the cells by header, and the stamps, in the order of the primary key."""
        table, origin = self.binding.table, self.binding.stamp_origin
        assert origin is not None
        order = [
            ordered(column.type, old(table, column.name))
            if column.type.kind is Kind.INTEGER
            else old(table, column.name)
            for column in map(table.column, table.primary_key)
        ]
        slots = dict.fromkeys(
            value.slot for value in (*self._inputs, *(part.value for part in self._assignments))
        )
        query = f"select {', '.join(slots)} from {self._rows} order by {', '.join(order) or HANDLE}"
        for batch in self._workspace.batches(query):
            stored = {slot: batch[slot].to_pylist() for slot in slots}
            texts = {header: self._texts(self.cells[header], stored) for header in self.headers}
            cells = {header: strings(column) for header, column in texts.items()}
            if with_stamps:
                marks = self._marks(stored, texts, foresees_damage)
                cells[STAMP] = strings(map(origin.stamp, zip(*marks, strict=True)))
            yield cells

    def _texts(self, value: Input, stored: dict[str, list[str | None]]) -> list[str | None]:
        column_type, has_zone = (
            value.column.type,
            bool(value.rule.timezone or self.binding.definition.read.timezone),
        )
        if isinstance(column_type.style, TimeStyle):
            return [text and _time_text(text, column_type, has_zone) for text in stored[value.slot]]
        return list(map(display_value, stored[value.slot]))

    def _marks(
        self, stored: dict[str, list[str | None]], texts: dict[str, list[str | None]], foresees_damage: bool
    ) -> Iterator[list[str]]:
        """A code's marks tell later whether its cell was edited, and an id's whether the row has changed."""
        for value, name in self._inputs.items():
            header = str(value.rule.source)
            marks, kind = ColumnMarks(name, value.column.type), value.column.type.kind
            yield list(map(marks.of, stored[self.cells[header].slot]))
            if foresees_damage:
                forms = (sorted(damaged_forms(text, kind)) if text else () for text in texts[header])
                yield ["".join(map(marks.of_damage, damaged)) for damaged in forms]
        for part in self._assignments:
            if part.value not in self.cells.values() and part.column.name not in self.binding.key_columns:
                yield list(map(ColumnMarks(part.column.name, part.column.type).of, stored[part.value.slot]))


def _constant_of(value: Input | Lookup | SequenceValue) -> str | None:
    return value.rule.constant if isinstance(value, Input) else None


def _time_text(text: str, column_type: ColumnType, has_zone: bool) -> str | None:
    """Spell a time of SQLite, which may be a number, so that the import reads the same instant."""
    style, kind = column_type.style, column_type.kind
    assert isinstance(style, TimeStyle)
    normalize = value_normalizer(column_type)
    micros = normalize(text) if normalize and kind is not Kind.TIME else None
    names_zone = kind is Kind.TIMESTAMPTZ or (
        kind is Kind.TIMESTAMP and style.utc and (has_zone or style.has_offsets)
    )
    if not isinstance(micros, int) or not (names_zone or text.startswith(FOREIGN)):
        return display_value(text)
    try:
        instant = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=micros)
    except OverflowError:
        return display_value(text)
    return str(instant.date()) if kind is Kind.DATE else f"{instant.replace(tzinfo=None)}{'+00' * names_zone}"
