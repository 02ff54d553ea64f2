"""Resolves ambiguous cells, such as 03/04/2027 and 1,234, and the currency, from their whole column."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError
from inlade.mapping.casts.amounts import is_in_currency, split_amounts
from inlade.mapping.casts.arrow_text import unwrapped
from inlade.mapping.casts.datetimes import format_of, readings_by_order
from inlade.mapping.casts.numbers import decimal_mark, other_mark, readings
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.typed_cells import are_numbers
from inlade.messages import advice
from inlade.model import feeds
from inlade.model.arrays import content, integer, slice_bytes, string, strings, translate
from inlade.model.conventions import column_conventions
from inlade.model.currencies import MIXED, currency_of, is_also_unit
from inlade.model.feeds import FILE, LINE, CellTypes, Layout
from inlade.model.tables import ColumnType, Kind

_ReadColumns = Callable[[Sequence[str]], Iterable[pa.RecordBatch]]

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_DATES = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_DIGITS_AS_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_LONGEST_EVIDENCE = 200  # characters

# These only pick the cells that are worth parsing.
_UP_TO_12, _OVER_12, _MARK = r"(?:0?[1-9]|1[0-2])", r"(?:1[3-9]|2\d|3[01])", r"[-/.][\s\pZ]*"
_EITHER_ORDER = rf"^\D*{_UP_TO_12}{_MARK}{_UP_TO_12}{_MARK}\d{{4}}"
_NEEDS_ORDER = {
    "dmy": rf"^\D*{_OVER_12}{_MARK}{_UP_TO_12}{_MARK}\d{{4}}",
    "mdy": rf"^\D*{_UP_TO_12}{_MARK}{_OVER_12}{_MARK}\d{{4}}",
}


@dataclass
class _MarkEvidence:
    """The decimal and grouping marks that a number column's cells show."""

    decimal: Counter[str] = field(default_factory=Counter)  # the cells that need each decimal mark
    ambiguous: Counter[str] = field(default_factory=Counter)  # those like 1,234, by their mark
    groups: set[str] = field(default_factory=set)  # the marks that surely group digits
    is_money: bool = False

    def add(self, other: "_MarkEvidence") -> None:
        self.decimal += other.decimal
        self.ambiguous += other.ambiguous
        self.groups |= other.groups

    def observe(self, cells: pa.Array, marks: bytes) -> None:
        """`marks` is what `_marks_in` gives for the cells."""
        if not marks:
            return
        if self.decimal["."] and marks.count(b".") == len(marks):
            cells = self._count_plain_fractions(cells, points=len(marks))
        shapes = _shapes(cells)
        if any(reading.group for shape in shapes for reading in readings(shape)):
            # A first digit of zero rules grouping out, and it is the one digit that matters.
            zero_first = pc.match_substring_regex(cells, r"^[^0-9.,]*0")
            shapes = _shapes(cells.filter(pc.invert(zero_first)))
            zeroed = _shapes(cells.filter(zero_first))
            shapes.update({shape.replace("1", "0", 1): count for shape, count in zeroed.items()})
        for shape, count in shapes.items():
            match readings(shape):
                case [reading]:
                    self.decimal.update({reading.decimal: count} if reading.decimal else {})
                    self.groups.update(reading.group or ())
                case [reading, _]:
                    self.ambiguous[str(reading.decimal)] += count

    def _count_plain_fractions(self, cells: pa.Array, points: int) -> pa.Array:
        """Count the likes of 2.5 in cells that have no mark but points, and return those that may differ."""
        point = pc.find_substring(cells, ".")
        pointed = pc.greater_equal(point, integer(0))
        if pointed.true_count != points:
            return cells
        from_point = pc.subtract(pc.binary_length(cells), point)
        unsure = pc.and_(pointed, pc.or_(pc.equal(from_point, integer(4)), pc.equal(from_point, integer(1))))
        self.decimal["."] += points - unsure.true_count
        return cells.filter(unsure)


@dataclass
class _NumberEvidence:
    """A number column's cells by their unit, as it is written: a currency, a percent sign, or None."""

    held: CellTypes
    needs_marks: bool = False
    counts: Counter[str | None] = field(default_factory=Counter)
    marks: defaultdict[str | None, _MarkEvidence] = field(default_factory=lambda: defaultdict(_MarkEvidence))

    def observe(self, cells: pa.Array) -> None:
        if CellTypes.NUMBER in self.held:
            if not self.held & (CellTypes.TEXT | CellTypes.PERCENT | CellTypes.CURRENCY):
                return
            self.counts["%"] += CellTypes.PERCENT in self.held
            typed = are_numbers(cells, self.held)  # these are no evidence of marks
            if CellTypes.CURRENCY in self.held:
                _, affixes, places = split_amounts(cells.filter(typed))
                self.counts.update(affixes[place].unit for place in places.to_pylist())
            else:
                self.counts[None] += typed.true_count
            cells = cells.filter(pc.invert(typed))
        marks = _marks_in(cells)
        is_bare = not marks.translate(None, b".,' +eE")
        if is_bare and not (b"-" in content(cells) and pc.ends_with(cells, "-").true_count):
            self._observe_unit(None, cells, marks)
            return
        numbers, affixes, places = split_amounts(cells)
        units = strings(affix.unit or "" for affix in affixes).take(places)
        for unit in {affix.unit for affix in affixes}:
            own = numbers.filter(pc.equal(units, string(unit or "")))
            self._observe_unit(unit, own, _marks_in(own))

    def _observe_unit(self, unit: str | None, numbers: pa.Array, marks: bytes) -> None:
        self.counts[unit] += len(numbers) - numbers.null_count
        if self.needs_marks:
            self.marks[unit].observe(numbers, marks)

    def currency(self) -> str | None:
        """Return the commonest currency. Of several, none prevails in a tie, or if more cells name none."""
        votes = Counter[str | None]()
        for unit, count in self.counts.items():
            if unit not in (None, "%") and not is_also_unit(str(unit)):
                votes[currency_of(str(unit))] += count
        if len(votes) < 2:
            return next(iter(votes), None)
        (first, most), (_, next_most) = votes.most_common(2)
        return first if most > max(next_most, self.counts[None]) else MIXED

    def marks_for(self, spelling: Spelling) -> _MarkEvidence:
        """Leave out the rows in other currencies, which may have the marks of other countries."""
        kept = _MarkEvidence()
        for unit, marks in self.marks.items():
            if unit in (None, "%") or is_in_currency(str(unit), spelling):
                kept.add(marks)
                kept.is_money |= unit not in (None, "%")
        return kept


@dataclass
class _OrderEvidence:
    """A date column's first cell that needs each order of day and month, and its first ambiguous one."""

    examples: dict[str, str] = field(default_factory=dict)
    ambiguous: str | None = None

    def observe(self, cells: pa.Array) -> None:
        year_first = pc.ascii_is_decimal(slice_bytes(cells, 0, 4))
        cells = cells.filter(pc.invert(year_first))
        for order, pattern in _NEEDS_ORDER.items():
            if order not in self.examples and (cell := _first_date(cells, pattern, meanings=1)):
                self.examples[order] = cell
        if not self.examples and self.ambiguous is None:
            self.ambiguous = _first_date(cells, _EITHER_ORDER, meanings=2)


def settle(
    read_columns: _ReadColumns,
    columns: Sequence[tuple[str, ColumnType, Spelling]],
    layout: Layout,
    schema: pa.Schema | None = None,
) -> list[Spelling]:
    """Return each column's spelling, with what its options leave open inferred from its cells.

    `schema` is the staged version's. A SQL source notes on its fields what their text stands for.
    """
    if schema is not None:
        columns = [
            (name, type, _with_source_notes(spelling, schema.field(name))) for name, type, spelling in columns
        ]
    if layout.held:
        columns = [
            (name, type, replace(spelling, held=layout.cell_types(name))) for name, type, spelling in columns
        ]
    numbers: dict[str, _NumberEvidence] = {}
    for name, type, spelling in columns:
        if _needs_marks(type, spelling) or _needs_units(type, spelling):
            numbers.setdefault(name, _NumberEvidence(spelling.held)).needs_marks |= _needs_marks(
                type, spelling
            )
    orders = {name: _OrderEvidence() for name, type, spelling in columns if _needs_order(type, spelling)}
    observers = [
        (name, evidence.observe) for by_column in (numbers, orders) for name, evidence in by_column.items()
    ]
    if observers:
        for batch in read_columns(list(numbers | orders)):
            for name, observe in observers:
                if (cells := _string_cells(batch, name)) is not None:
                    observe(cells)
    settled, notes = [], column_conventions(layout)
    columns = [
        (name, type, _with_units(spelling, numbers.get(name), notes.get(name.lower(), {})))
        for name, type, spelling in columns
    ]
    marks = {
        name: numbers[name].marks_for(spelling)
        for name, type, spelling in columns
        if _needs_marks(type, spelling)
    }
    all_votes = sum((column.decimal for column in marks.values()), Counter[str]())
    all_groups = {mark for column in marks.values() for mark in column.groups}
    for name, type, spelling in columns:
        # The few rows of a rejects file show less than its whole feed did.
        noted = notes.get(name.lower(), {})
        if _needs_marks(type, spelling):
            if "decimal" in noted:
                spelling = replace(spelling, decimal=noted["decimal"], doubted=noted.get("ambiguous", ""))
            else:
                spelling = _with_marks(
                    spelling, type, numbers[name].marks_for(spelling), all_votes, all_groups, layout
                )
                if "ambiguous" in noted and spelling.decimal is None and spelling.thousands is None:
                    spelling = replace(spelling, doubted=noted["ambiguous"])
        elif _needs_order(type, spelling):
            spelling = replace(spelling, order=noted.get("order") or _order(name, orders[name], read_columns))
        settled.append(spelling)
    return settled


def _with_source_notes(spelling: Spelling, column: pa.Field) -> Spelling:
    """Numbers that a database has written need no evidence, give none, and ignore the options."""
    notes = column.metadata or {}
    if feeds.DECIMAL_MARK in notes:
        spelling = replace(spelling, decimal=".", thousands="", typed=True)
    stored = next((kind for kind in Kind if kind.encode() == notes.get(feeds.KIND)), None)
    return replace(spelling, stored=stored)


def _with_units(spelling: Spelling, column: _NumberEvidence | None, noted: dict[str, str]) -> Spelling:
    if column is None:
        return spelling
    has_signs = spelling.percent is not None and (column.counts["%"] > 0 or "percent" in noted)
    return replace(
        spelling, found_currency=noted.get("currency") or column.currency(), has_percent_signs=has_signs
    )


def _marks_in(cells: pa.Array) -> bytes:
    return content(cells).translate(None, b"0123456789-")


def _needs_marks(type: ColumnType, spelling: Spelling) -> bool:
    return type.kind in _NUMBERS and decimal_mark(spelling) is None


def _needs_units(type: ColumnType, spelling: Spelling) -> bool:
    is_open = spelling.currency is None or spelling.percent is not None
    return type.kind in _NUMBERS and spelling.has_affixes and not spelling.typed and is_open


def _needs_order(type: ColumnType, spelling: Spelling) -> bool:
    return type.kind in _DATES and (spelling.date_format is None or format_of(spelling).serial is not None)


def _string_cells(batch: pa.RecordBatch, name: str) -> pa.Array | None:
    cells = unwrapped(batch.column(name))
    return cells if pa.types.is_string(cells.type) and cells.null_count < len(cells) else None


def _shapes(cells: pa.Array) -> Counter[str]:
    """Count the cells with every digit replaced by 1. A batch has few shapes, however many values."""
    shapes: Counter[str] = Counter()
    if len(cells):
        distinct, counts = translate(cells, _DIGITS_AS_ONES).value_counts().flatten()
        for shape, count in zip(distinct.to_pylist(), counts.to_pylist(), strict=True):
            if shape and len(shape := shape.strip()) <= _LONGEST_EVIDENCE:
                shapes[shape] += count
    return shapes


def _with_marks(
    spelling: Spelling,
    type: ColumnType,
    column: _MarkEvidence,
    all_votes: Counter[str],
    all_groups: set[str],
    layout: Layout,
) -> Spelling:
    # Programs that write decimal commas separate their cells with semicolons.
    usual = "," if layout.textual and layout.delimiter == ";" else "."
    # Neither counts nor money usually have three decimal places.
    point_is_plain = (
        usual == "." and not (layout.textual and type.kind is Kind.INTEGER) and not column.is_money
    )
    votes, groups = (+column.decimal, set(column.groups)) if column.decimal else (all_votes, all_groups)

    if len(column.decimal) == 2:
        decimal = usual if votes["."] == votes[","] else votes.most_common(1)[0][0]
        doubted = "," if point_is_plain and votes["."] > votes[","] else ",."
        return replace(spelling, decimal=decimal, doubted=doubted)
    if len(votes) != 1:
        if spelling.thousands is not None or point_is_plain or not column.ambiguous["."]:
            return spelling
        return replace(spelling, doubted=".")

    (decimal,) = votes
    other = str(other_mark(decimal))
    # A stray 2,5 must not turn a column of 1.234 and the like into thousands.
    outnumbered = other == usual and other not in groups and column.ambiguous[other] > votes[decimal]
    thousands = spelling.thousands
    if thousands is None and len(column.groups) == 1:
        (thousands,) = column.groups
    return replace(spelling, decimal=decimal, thousands=thousands, doubted=other if outnumbered else "")


def _first_date(cells: pa.Array, pattern: str, meanings: int) -> str | None:
    """Return the first cell that matches the pattern and has that many meanings as a date."""
    for scalar in cells.filter(pc.match_substring_regex(cells, pattern)).unique():
        cell: str = scalar.as_py()
        if len(set(readings_by_order(cell).values())) == meanings:
            return cell
    return None


def _order(name: str, orders: _OrderEvidence, read_columns: _ReadColumns) -> str | None:
    if len(orders.examples) == 2:
        day_first, month_first = orders.examples["dmy"], orders.examples["mdy"]
        raise FeedError(
            f"Column {name!r} has dates in both orders: the day is first in {day_first.strip()!r} "
            f"({_file_and_line(name, day_first, read_columns)}), and the month in {month_first.strip()!r} "
            f"({_file_and_line(name, month_first, read_columns)}). "
            + advice(
                "Mend the feed, or give {date_format:dmy} or {date_format:mdy}; dates that cannot be read "
                "that way are then rejected."
            )
        )
    if not orders.examples and orders.ambiguous is not None:
        raise FeedError(
            f"{_file_and_line(name, orders.ambiguous, read_columns)}: {orders.ambiguous.strip()!r} in column "
            f"{name!r} could have the day or the month first, and no other row settles it. "
            + advice("Give {date_format:dmy} or {date_format:mdy}.")
        )
    return next(iter(orders.examples), None)


def _file_and_line(name: str, cell: str, read_columns: _ReadColumns) -> str:
    for batch in read_columns([name, FILE, LINE]):
        rows = pc.indices_nonzero(pc.equal(unwrapped(batch.column(name)), string(cell)))
        if len(rows):
            row = rows[0].as_py()
            return f"{batch.column(FILE)[row].as_py()}, line {batch.column(LINE)[row].as_py()}"
    raise FeedError(f"Column {name!r} changed while it was being read. Load the feed again.")
