"""Applies the corrections that people have made in the console. The staged version stays as it was sent."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.rejects.file import cell_texts
from inlade.lake.versions import Lake
from inlade.loading.context import RunContext
from inlade.loading.feeds import Delivery
from inlade.mapping.names import loose, matches
from inlade.model import arrays
from inlade.model.definitions import ImportDefinition, Mend
from inlade.model.documents import RECORD
from inlade.model.feeds import ABSENT, FAULT, LINE, LOOKS_GROUPED, SENT_AS, CellTypes, Feed, Layout


def with_mends(run: RunContext, definition: ImportDefinition, delivery: Delivery) -> Delivery:
    """Each mend sees the cells as the mends before it have left them."""
    rows = delivery.rows
    assert rows is not None
    mender = _Mender(definition, rows.layout)
    schema = pa.schema(
        pa.field(part.name, pa.string()) if part.name in mender.mends else part.with_nullable(True)
        for part in rows.schema
    )
    batches = (
        pa.RecordBatch.from_arrays(mender.mend(batch).columns[:-1], schema=schema) for batch in rows.batches()
    )
    layout = mender.layout()
    mended = Lake(run.scratch / "mended").stage(rows.name, Feed((), layout, batches, lambda: rows.rows))
    warnings = (
        f"{mend.header} was not changed to {mend.new!r}, as no such cell was found. Mend it in the file."
        for mend in definition.mends
        if mend not in mender.applied
    )
    staged = replace(rows, layout=layout, schema=mended.schema, path=mended.path, starts=mended.starts)
    return replace(
        delivery, rows=replace(staged, packed=mended.packed), warnings=(*delivery.warnings, *warnings)
    )


@dataclass
class _Mender:
    definition: ImportDefinition
    sent: Layout
    applied: set[Mend] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.mends: dict[str, list[Mend]] = {}
        for mend in self.definition.mends:
            for name in matches(mend.header.strip(), self.sent.columns)[:1]:
                self.mends.setdefault(name, []).append(mend)

    def layout(self) -> Layout:
        """What a person types is text, also in a workbook's column of numbers."""
        held = dict(self.sent.held)
        for name in held.keys() & self.mends.keys():
            is_grouped = any(LOOKS_GROUPED.match(mend.new) for mend in self.mends[name])
            held[name] |= CellTypes.TEXT | (CellTypes.GROUPED if is_grouped else 0)
        return replace(self.sent, held=tuple((name, int(flags)) for name, flags in held.items()))

    def mend(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        absent = batch[ABSENT].to_pylist()
        for name, mends in self.mends.items():
            texts = arrays.keep_where(batch[name].is_valid(), cell_texts(batch[name]))
            cells = texts.to_pylist()
            for mend in mends:
                for place in self._places(batch, mend, name, cells):
                    cells[place] = self._mended(mend, name, cells[place])
                    absent[place] = [other for other in absent[place] or () if other != name] or None
                    self.applied.add(mend)
            batch = batch.set_column(batch.schema.get_field_index(name), name, arrays.strings(cells))
        return batch.set_column(batch.schema.get_field_index(ABSENT), ABSENT, arrays.string_lists(absent))

    def _places(self, batch: pa.RecordBatch, mend: Mend, name: str, cells: list[str | None]) -> list[int]:
        chosen = batch[FAULT].is_null()
        if mend.line is not None and mend.file is None:
            chosen = pc.and_(chosen, pc.equal(batch[LINE], mend.line))
        elif mend.line is not None:
            if SENT_AS not in batch.column_names:
                return []
            first_sent = arrays.concat("/", batch[SENT_AS])
            chosen = pc.and_(chosen, pc.ends_with(first_sent, f"/{mend.file}:{mend.line}"))
        if mend.record is not None and RECORD in batch.column_names:
            chosen = pc.and_(chosen, pc.equal(cell_texts(batch[RECORD]), mend.record))
        places: list[int] = pc.indices_nonzero(chosen).to_pylist()
        alike = [place for place in places if mend.old.strip() in self._items(name, cells[place])]
        # A rejects file may spell a workbook's number in another way than the workbook did.
        return (
            places
            if mend.line is not None and len(places) == 1 and not alike and not self._is_split(name)
            else alike
        )

    def _is_split(self, name: str) -> bool:
        return bool(self.definition.split and loose(self.definition.split.column) == loose(name))

    def _items(self, name: str, cell: str | None) -> list[str]:
        """Under `split`, a reject shows one element of its cell."""
        split = self.definition.split
        items = (cell or "").split(split.separator) if split and self._is_split(name) else [cell or ""]
        return [item.strip() for item in items]

    def _mended(self, mend: Mend, name: str, cell: str | None) -> str | None:
        if (split := self.definition.split) and self._is_split(name):
            items = (mend.new if item == mend.old.strip() else item for item in self._items(name, cell))
            return split.separator.join(items)
        return mend.new if mend.new or self.sent.textual else None
