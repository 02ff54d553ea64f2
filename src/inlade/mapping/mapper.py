"""Maps a batch of staged rows through filters, checks, expressions and casts, without a database."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import COLUMN
from inlade.formats.rejects.file import unescaped
from inlade.mapping.binding import Binding, Input, walk
from inlade.mapping.casts import Spelling, as_text, cast, clock_type, settle
from inlade.mapping.constants import cast_constant
from inlade.mapping.damaged_cells import (
    is_plain,
    shortened_numbers,
    with_null_hints,
    without_formulas,
    without_invisible_edges,
)
from inlade.mapping.expressions import Expression
from inlade.mapping.row_outcomes import RowOutcomes, shown_cells
from inlade.mapping.stamp_plan import StampPlan
from inlade.mapping.unpivoted_amounts import HEADER, cast_by_header, settle_by_header
from inlade.mapping.workspace import literal
from inlade.model.arrays import content, string, strings
from inlade.model.conventions import with_conventions
from inlade.model.currencies import named_currency
from inlade.model.definitions import ColumnRule, Empty, ImportDefinition
from inlade.model.feeds import (
    ABSENT,
    EMPTY_CONTAINERS,
    ERROR_CELL,
    FAULT,
    LINE,
    ROW,
    STAMP,
    Layout,
    ReadOptions,
    ancestors,
)
from inlade.model.frozen import frozen
from inlade.model.tables import Kind
from inlade.model.values import KEEP

LIVE = "_live"  # neither rejected nor filtered out
FILTERED = "_filtered"  # left out by `where`; null if the import has none
OWN_STAMP = "_own_stamp"  # null unless the row was exported from this table; see `stamped_rows`
NO_VALUE = "the spreadsheet has no value here"
UNREADABLE_KEY = "_unreadable_key"
SKIPPED = "_inlade_skipped"  # true for rows that a step before mapping has left out


class Rows(Protocol):
    """A staged version, or one that a hook or a split has made from it."""

    @property
    def layout(self) -> Layout: ...
    @property
    def rows(self) -> int: ...
    @property
    def schema(self) -> pa.Schema: ...
    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]: ...


@frozen
class MappedBatch:
    rows: pa.Table | None  # the columns of `mapped.create_mapped`
    rejects: list[pa.Table]
    skipped: int


def spelling_of(rule: ColumnRule, read: ReadOptions) -> Spelling:
    own_marks = rule.decimal is not None or rule.thousands is not None
    currency = rule.currency or read.currency
    return Spelling(
        decimal=rule.decimal if own_marks else read.decimal,
        thousands=rule.thousands if own_marks else read.thousands,
        date_format=rule.date_format or read.date_format,
        timezone=rule.timezone or read.timezone,
        rounding=rule.rounding,
        percent=rule.percent or read.percent,
        currency=currency and (named_currency(currency) or currency),
        has_affixes=True,
        interface=read.interface,
    )


def clean_cells(
    cells: pa.Array, layout: Layout, read: ReadOptions, is_prose: bool = True
) -> tuple[pa.Array, pa.Array | None]:
    """Trim the cells and turn empty ones and null markers into null. Also return where the markers were.

    Prose keeps invisible characters at its edges, where they may set the direction of its text.
    """
    if not is_text(cells.type):
        return cells, None
    cells, read = cells.cast(pa.string()), with_conventions(read, layout)
    if layout.textual:
        if not (read.verbatim or is_plain(cells)):
            cells = without_formulas(pc.utf8_trim_whitespace(cells))
            cells = cells if is_prose else without_invisible_edges(cells)
        if pc.min(lengths := pc.binary_length(cells)).as_py() == 0:
            cells = _null_where(cells, pc.equal(lengths, 0))
    if not read.nulls:
        return cells, None
    marked = pc.is_in(cells, strings([*read.nulls, *(marker + ERROR_CELL for marker in read.nulls)]))
    return _null_where(cells, marked), marked


def error_cells(cells: pa.Array) -> pa.Array | None:
    """Return a mask of the cleaned cells that hold a spreadsheet's error, or None if none does.

    Such cells also come back in rejects files.
    """
    if cells.type != pa.string() or ERROR_CELL.encode() not in content(cells):
        return None
    return pc.ends_with(cells, ERROR_CELL).fill_null(False)


def lacks_field(absent: pa.Array, name: str) -> pa.Array:
    """Return a mask of the rows whose list of absent fields has this name."""
    rows = pc.list_parent_indices(absent).filter(pc.equal(absent.flatten(), name))
    return pc.is_in(pa.arange(0, len(absent)), rows)


def is_text(arrow_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    return bool(arrow_type in (pa.string(), pa.large_string(), pa.string_view()))


@frozen
class CastPlan:
    """The part of a binding that mapping needs, as plain values that can be sent to another process."""

    layout: Layout
    inputs: tuple[Input, ...]
    key_slots: tuple[str, ...]
    spellings: dict[str, Spelling]
    code_slots: frozenset[str]  # what rows are found by: keys, look-up codes and unique columns
    stamps: StampPlan | None = None

    @classmethod
    def of(cls, binding: Binding) -> "CastPlan":
        key_slots = tuple(value.slot for part in binding.key for value in walk(part.value))
        read = with_conventions(binding.definition.read, binding.layout)
        spellings = {value.slot: spelling_of(value.rule, read) for value in binding.inputs}
        codes = {*key_slots, *(part.value.slot for lookup in binding.lookups for part in lookup.by)}
        for value in binding.inputs:
            if any(value.column.name in key.columns for key in value.table.unique_keys):
                codes.add(value.slot)
        return cls(
            layout=binding.layout,
            inputs=tuple(binding.inputs),
            key_slots=key_slots,
            spellings=spellings,
            code_slots=frozenset(codes),
            stamps=StampPlan.of(binding) if binding.stamp_origin else None,
        )


class Mapper:
    """Maps batches of one feed. Several threads may use it at once."""

    def __init__(self, definition: ImportDefinition, casting: CastPlan, schema: pa.Schema) -> None:
        self.casting = casting
        self._read = with_conventions(definition.read, casting.layout)
        self._inputs = casting.inputs
        self._unpivoted = definition.unpivot.value if definition.unpivot and HEADER in schema.names else None
        self._spellings = casting.spellings
        present = set(schema.names)
        feed_schema = pa.schema(schema.field(name) for name in casting.layout.columns if name in present)
        self._where = (
            Expression.compile(definition.where, feed_schema, "boolean") if definition.where else None
        )
        self._checks = {
            name: Expression.compile(sql, feed_schema, "boolean") for name, sql in definition.checks.items()
        }
        self._expressions = {
            value.slot: self._compile(value, feed_schema)
            for value in self._inputs
            if value.rule.sql is not None
        }
        self._fixed = {
            value.slot: _RuleValues.of(value, self._spellings[value.slot].timezone) for value in self._inputs
        }
        expressions = [*self._expressions.values(), *self._checks.values(), *filter(None, [self._where])]
        sources = [value.rule.source for value in self._inputs if value.rule.source is not None]
        sources += [source for expression in expressions for source in expression.columns.values()]
        self._sources = list(dict.fromkeys(sources))
        self._key_sources = self._sources_of(casting.key_slots)
        typed = {value.slot for value in self._inputs if value.column.type.kind is not Kind.TEXT}
        self._prose = set(sources) - self._sources_of(casting.code_slots | typed)
        objects = () if casting.layout.textual else feed_schema.names
        self._parents = {
            name: [path for path in ancestors(name) if path in objects] for name in self._sources
        }
        self.columns = [
            *dict.fromkeys([*self._sources, *(path for paths in self._parents.values() for path in paths)]),
            LINE,
            FAULT,
            ABSENT,
            *(name for name in (SKIPPED, COLUMN, HEADER) if name in schema.names),
            *([STAMP] if casting.stamps else []),
        ]

    def _sources_of(self, slots: Collection[str]) -> set[str]:
        sources = {value.rule.source for value in self._inputs if value.slot in slots and value.rule.source}
        for slot in self._expressions.keys() & set(slots):
            sources.update(self._expressions[slot].columns.values())
        return sources

    def _compile(self, value: Input, schema: pa.Schema) -> Expression:
        expression = Expression.compile(str(value.rule.sql), schema)
        if not (pa.types.is_timestamp(expression.type) and expression.type.tz and not expression.columns):
            return expression
        # now() suits any column of times.
        column_type = clock_type(value.column.type)
        tick = 1 if column_type.scale is None else 10 ** (6 - column_type.scale)
        instant = f"make_timestamptz(epoch_us({expression.sql}) // {tick} * {tick})"
        zone = value.rule.timezone or self._read.timezone or "UTC"
        local = f"timezone({literal(zone)}, {instant})"
        by_kind = {Kind.TIMESTAMP: local, Kind.DATE: f"{local}::date", Kind.TIME: f"{local}::time"}
        return Expression.compile(by_kind.get(column_type.kind, instant), schema)

    def settle(self, rows: Rows) -> None:
        """Infer how each column writes dates and numbers, from all of its cells."""
        texts = [
            value
            for value in self._inputs
            if value.rule.source is not None and is_text(rows.schema.field(value.rule.source).type)
        ]
        columns = [
            (str(value.rule.source), value.column.type, self._spellings[value.slot]) for value in texts
        ]

        def batches(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
            for batch in rows.batches(names):
                yield _as_evidence(batch, rows.layout, self._read)

        for value, spelling in zip(texts, settle(batches, columns, rows.layout, rows.schema), strict=True):
            if value.rule.source == self._unpivoted and spelling.found_currency and not spelling.currency:
                stated = (str(value.rule.source), value.column.type, self._spellings[value.slot])
                if by_header := settle_by_header(batches, stated, columns, rows.layout):
                    spelling = replace(spelling, found_currency=None, by_header=by_header)
            self._spellings[value.slot] = spelling

    def map(self, batch: pa.RecordBatch) -> MappedBatch:
        layout, read, count = self.casting.layout, self._read, batch.num_rows
        sent = {name: batch[name] for name in self._sources}
        if self.casting.stamps and layout.textual:
            sent = {name: unescaped(cells) for name, cells in sent.items()}
        clean = {name: clean_cells(cells, layout, read, name in self._prose) for name, cells in sent.items()}
        cells = {name: values for name, (values, _) in clean.items()}
        outcomes = RowOutcomes(batch)
        if SKIPPED in batch.column_names:
            outcomes.skip(batch[SKIPPED].fill_null(False))
        if batch[FAULT].null_count < count:
            outcomes.reject(batch[COLUMN] if COLUMN in batch.column_names else None, batch[FAULT], None)
        mapped = {value: self._map_input(value, batch, cells, clean) for value in self._inputs}
        flags = {}
        if self.casting.stamps:
            from inlade.mapping.stamped_rows import UNEDITED, StampedBatch

            stamped = StampedBatch(self.casting.stamps, batch, layout.textual)
            outcomes.reject(STAMP, stamped.faults, None)
            mapped, flags[OWN_STAMP] = stamped.settle(mapped, self._spellings)
            outcomes.live = pc.and_not(outcomes.live, pc.equal(flags[OWN_STAMP], UNEDITED).fill_null(False))
        unreadable = batch[FAULT].is_valid() if SKIPPED not in batch.column_names else _raw_fault(batch)
        for name in self._sources:
            if (failed := error_cells(cells[name])) is not None:
                outcomes.reject(name, pc.if_else(failed, NO_VALUE, None), cells[name])
                unreadable = pc.or_(unreadable, failed) if name in self._key_sources else unreadable
        if self._where:
            wanted, reasons = self._where.evaluate(cells, count)
            outcomes.reject_expression(self._where, reasons, cells)
            flags[FILTERED] = pc.and_not(outcomes.live, wanted.fill_null(False))
            outcomes.skip(flags[FILTERED])
        for name, check in self._checks.items():
            holds, reasons = check.evaluate(cells, count)
            outcomes.reject_expression(check, reasons, cells)
            outcomes.reject_expression(check, pc.if_else(holds, None, f"fails the check {name}"), cells)
        slots = {}
        for value, (texts, reasons, shown) in mapped.items():
            slots[value.slot] = texts
            if value.rule.source is not None and batch[ABSENT].null_count < count:
                absent = self._absent_rows(batch, value.rule.source, outcomes)
                slots[value.slot] = pc.if_else(absent, KEEP, slots[value.slot])
            if reasons is not None:
                outcomes.reject(value.label, reasons, shown)
                if value.slot in self.casting.key_slots:
                    unreadable = pc.or_(unreadable, reasons.is_valid())
        origin = {ROW: batch[ROW], LINE: batch[LINE], LIVE: outcomes.live, UNREADABLE_KEY: unreadable}
        return MappedBatch(pa.table(origin | flags | slots), outcomes.rejects, outcomes.skipped)

    def _map_input(
        self,
        value: Input,
        batch: pa.RecordBatch,
        cells: dict[str, pa.Array],
        clean: dict[str, tuple[pa.Array, pa.Array | None]],
    ) -> tuple[pa.Array, pa.Array | None, pa.Array | None]:
        """Return an input's values, the reasons for those that do not fit, and the cells to show."""
        rule, fixed, count = value.rule, self._fixed[value.slot], batch.num_rows
        spelling, failures, marked = self._spellings[value.slot], None, None
        if rule.is_from_document:  # filled in later
            return pa.nulls(count, pa.string()), None, None
        if rule.constant is not None:
            return pa.repeat(string(fixed.constant), count), None, None
        if rule.source is not None:
            raw, marked = clean[rule.source]
            shown = raw
        else:
            expression = self._expressions[value.slot]
            raw, failures = expression.evaluate(cells, count)
            shown = raw
            if failures is not None:
                shown = pc.if_else(failures.is_valid(), shown_cells(expression, cells, count), as_text(raw))
            spelling = replace(spelling, decimal=rule.decimal, thousands=rule.thousands)
        is_trimmed = rule.source is not None and self.casting.layout.textual and not self._read.verbatim
        if is_text(raw.type) and value.column.type.kind not in (Kind.TEXT, Kind.OTHER) and not is_trimmed:
            raw = _null_where(raw, pc.equal(pc.utf8_trim_whitespace(raw.cast(pa.string())), ""))
        is_empty = raw.is_null()
        if marked is not None:
            is_empty = pc.and_not(is_empty, marked)
        translated = None
        if rule.values:
            translated = pc.index_in(as_text(raw), strings(list(rule.values)))
            raw = _null_where(raw, translated.is_valid())
        if spelling.by_header:
            texts, reasons = cast_by_header(
                raw, batch[HEADER], spelling, lambda part, own: self._cast(part, value, own)
            )
        else:
            texts, reasons = self._cast(raw, value, spelling)
        if translated is not None:
            texts = pc.if_else(translated.is_valid(), strings(fixed.values).take(translated), texts)
        if fixed.when_empty is not None and is_empty.true_count:
            texts = pc.if_else(is_empty, fixed.when_empty, texts)
        if failures is not None:
            reasons = failures if reasons is None else pc.coalesce(failures, reasons)
        return texts, reasons, shown

    def _cast(self, cells: pa.Array, value: Input, spelling: Spelling) -> tuple[pa.Array, pa.Array | None]:
        if isinstance(cells.type, pa.OpaqueType):
            reason = f"has the type {cells.type.type_name}, which Inlade cannot read; convert it first"
            return pa.nulls(len(cells), pa.string()), pc.if_else(cells.is_valid(), reason, None)
        layout = self.casting.layout
        texts, reasons = cast(cells, value.column.type, spelling)
        if value.column.type.kind is not Kind.TEXT:
            if reasons is not None and is_text(cells.type):
                reasons = with_null_hints(reasons, as_text(cells), spelling.interface)
            return texts, reasons
        # The strings of a database or a frame are exact, but a file may have been through a spreadsheet.
        is_suspect = layout.textual or layout.held or pa.types.is_floating(cells.type)
        if not is_suspect or self._read.verbatim:
            return texts, reasons
        if (lost := shortened_numbers(as_text(cells), spelling.held, spelling.interface)) is None:
            return texts, reasons
        return _null_where(texts, lost.is_valid()), lost if reasons is None else pc.coalesce(lost, reasons)

    def _absent_rows(self, batch: pa.RecordBatch, source: str, outcomes: RowOutcomes) -> pa.Array:
        """Return a mask of the records that lack a field. An empty value for its object clears it."""
        absent = lacks_field(batch[ABSENT], source)
        for parent in self._parents[source] if absent.true_count else ():
            has_parent = pc.and_not(absent, lacks_field(batch[ABSENT], parent))
            cells = as_text(batch[parent]).fill_null("")
            is_empty = pc.is_in(cells, strings(EMPTY_CONTAINERS))
            absent = pc.and_not(absent, pc.and_(has_parent, is_empty))
            if parent not in self._sources:
                is_plain = pc.and_not(has_parent, pc.or_(is_empty, pc.starts_with(cells, "{")))
                outcomes.reject(
                    parent, pc.if_else(is_plain, f"no object, so it has no {source}", None), cells
                )
        return absent


@frozen
class _RuleValues:
    """The values that an input's rule itself gives, cast once."""

    constant: str | None
    when_empty: str | None
    values: list[str | None]

    @classmethod
    def of(cls, value: Input, zone: str | None) -> "_RuleValues":
        rule = value.rule
        blank = "" if value.column.type.kind is Kind.TEXT else None
        when_empty = {Empty.NULL: None, Empty.KEEP: KEEP, Empty.BLANK: blank}[value.empty]
        if rule.default is not None:
            when_empty = cast_constant(value.column, rule.default, zone)
        constant = cast_constant(value.column, rule.constant, zone) if rule.constant else when_empty
        values = [cast_constant(value.column, text, zone) for text in rule.values.values()]
        return cls(constant, when_empty, values)


def _as_evidence(batch: pa.RecordBatch, layout: Layout, read: ReadOptions) -> pa.RecordBatch:
    """Strip formulas and invisible marks, which would hide how a number or date is spelt."""
    for place, name in enumerate(batch.column_names if layout.textual else ()):
        if name in layout.columns and batch[name].type == pa.string():
            data = content(batch[name])
            if b"=" in data or not data.isascii():
                batch = batch.set_column(
                    place, name, clean_cells(batch[name], layout, read, is_prose=False)[0]
                )
    return batch


def _raw_fault(batch: pa.RecordBatch) -> pa.Array:
    """Return a mask of the unreadable records. A hook's reject is a fault too, but its key can be read."""
    return pc.and_(batch[FAULT].is_valid(), batch[SKIPPED].is_null())


def _null_where(values: pa.Array, mask: pa.Array) -> pa.Array:
    """Unlike `arrays.null_where`, this takes any type of values, and a null in the mask as false."""
    mask = mask.fill_null(False) if mask.null_count else mask
    if not mask.true_count:
        return values
    return values.take(pc.if_else(mask, None, pa.arange(0, len(values))))
