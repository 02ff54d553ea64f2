"""Holds the rows of a stamped feed against their stamps, to tell which cells have been edited."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.rejects.file import cell_texts, unescaped_cell
from inlade.mapping.binding import Input
from inlade.mapping.casts import Spelling, as_text, cast
from inlade.mapping.spreadsheet_damage import is_damaged
from inlade.mapping.stamp_plan import StampPlan
from inlade.mapping.stamps import ColumnMarks, is_intact
from inlade.model.arrays import string, strings
from inlade.model.feeds import STAMP
from inlade.model.tables import Kind
from inlade.model.values import KEEP

# What a mapped row says in place of its stamp, if that is from this table.
UNEDITED, REKEYED = "unedited", "rekeyed"

_DAMAGED_STAMP = "has been altered; export the row again, or empty this cell to load the row as it is"
_DAMAGED_CELL = (
    "a spreadsheet seems to have changed this value, as by dropping zeros or digits; put it right, or empty "
    "the row's _stamp if it is meant"
)
_TEXTS = (Kind.TEXT, Kind.ENUM, Kind.OTHER)
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)

# An input's values, the reasons for those that do not fit, and the cells to show.
MappedCells = tuple[pa.Array, pa.Array | None, pa.Array | None]


class StampedBatch:
    def __init__(self, plan: StampPlan, batch: pa.RecordBatch, is_textual: bool) -> None:
        self._plan, self._batch, self._is_textual = plan, batch, is_textual
        sent = [cell.strip() for cell in cell_texts(batch[STAMP]).to_pylist()]
        self._stamps = [stamp if is_intact(stamp) else "" for stamp in sent]
        self.faults = strings(
            _DAMAGED_STAMP if cell != stamp else None for cell, stamp in zip(sent, self._stamps, strict=True)
        )

    def settle(
        self, mapped: Mapping[Input, MappedCells], spellings: Mapping[str, Spelling]
    ) -> tuple[dict[Input, MappedCells], pa.Array]:
        """Return the inputs' cells as their stamps explain them, and what each row says of its stamp."""
        plan, settled, unedited = self._plan, dict(mapped), {}
        for value in (value for value in mapped if value.slot in plan.names):
            settled[value], unedited[value.slot] = self._compared(value, mapped[value], spellings[value.slot])

        def all_unedited(slots: Iterator[str] | frozenset[str], mask: pa.Array) -> pa.Array:
            for slot in slots:
                mask = pc.and_(mask, unedited[slot])
            return mask

        origin = plan.origin
        is_own = pa.array([bool(origin and origin.has_made(stamp)) for stamp in self._stamps], pa.bool_())
        has_key = all_unedited(plan.key, is_own)
        for value in (value for value in mapped if value.slot in plan.groups):
            (texts, reasons, shown), stays = settled[value], all_unedited(plan.groups[value.slot], has_key)
            reasons = None if reasons is None else pc.if_else(stays, None, reasons)
            settled[value] = pc.if_else(stays, string(KEEP), texts), reasons, shown
        states = pc.if_else(has_key, strings(self._stamps), pc.if_else(is_own, string(REKEYED), None))
        return settled, pc.if_else(all_unedited(iter(unedited), is_own), string(UNEDITED), states)

    def _compared(self, value: Input, cells: MappedCells, spelling: Spelling) -> tuple[MappedCells, pa.Array]:
        """Give unedited text its exact value, and reject what a spreadsheet has damaged."""
        (texts, reasons, shown), column_type = cells, value.column.type
        marks, kind = ColumnMarks(self._plan.names[value.slot], column_type), column_type.kind
        sent = self._batch[str(value.rule.source)]
        sent = pa.nulls(len(sent), pa.string()) if isinstance(sent.type, pa.OpaqueType) else as_text(sent)
        faults = [None] * len(sent) if reasons is None else reasons.to_pylist()
        unedited, exact = [], []
        rows = zip(self._stamps, sent.to_pylist(), texts.to_pylist(), strict=True)
        for place, (stamp, cell, text) in enumerate(rows):
            is_same, as_exported = False, None
            if stamp:
                is_read = faults[place] is None
                # Under a decimal comma, the text 1.500 is not the number that it was exported as.
                spelt = () if kind in _NUMBERS and is_read and cell else self._spellings_of(cell)
                matching = [spelling for spelling in spelt if marks.of(spelling) in stamp]
                is_same = bool(matching) or (is_read and (text == KEEP or marks.of(text) in stamp))
                as_exported = matching[0] if matching and kind in _TEXTS else None
                if not is_same and not marks.are_in(stamp):  # a column that someone has added
                    is_same = not cell
                elif not is_same and is_read and text is not None and "!" in stamp:
                    faults[place] = _DAMAGED_CELL if _is_damaged(text, kind, marks, stamp) else None
            unedited.append(is_same)
            exact.append(as_exported)
        reasons, restored = strings(faults), strings(exact)
        if restored.null_count < len(restored):
            fitted, unfit = cast(restored, column_type, spelling)
            texts = pc.if_else(restored.is_valid(), fitted, texts)
            reasons = pc.if_else(restored.is_valid(), None if unfit is None else unfit, reasons)
        return (texts, reasons, shown), pa.array(unedited, pa.bool_())

    def _spellings_of(self, cell: str | None) -> tuple[str | None, ...]:
        """What a cell may have been exported as. A spreadsheet drops the carriage returns of line ends."""
        if not cell:
            return (cell, None) if self._is_textual else (cell,)
        if not self._is_textual:
            return (cell,)
        bare = (cell, unescaped_cell(cell)) if cell[0] == "'" else (cell,)
        ends = ("\r\n", "\r") if "\n" in cell else ()
        return (*bare, *(text.replace("\n", end) for text in bare for end in ends))


def _is_damaged(text: str, kind: Kind, marks: ColumnMarks, stamp: str) -> bool:
    return is_damaged(text, kind, lambda form: marks.of_damage(form) in stamp)
