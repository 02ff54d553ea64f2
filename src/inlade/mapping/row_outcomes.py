"""Tracks which rows of a batch are still live, and why the others are not."""

import pyarrow as pa
import pyarrow.compute as pc

from inlade.mapping.casts import as_text
from inlade.mapping.expressions import Expression
from inlade.model.arrays import string
from inlade.model.feeds import ROW


class RowOutcomes:
    """A row that drops out keeps its first reason."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._rows = batch[ROW]
        self.live = self._rows.is_valid()
        self.rejects: list[pa.Table] = []
        self.skipped = 0

    def skip(self, unwanted: pa.Array) -> None:
        self.skipped += pc.and_(self.live, unwanted).true_count
        self.live = pc.and_not(self.live, unwanted)

    def reject(self, label: "str | pa.Array | None", reasons: pa.Array, shown: pa.Array | None) -> None:
        failing = pc.and_(self.live, reasons.is_valid())
        count = failing.true_count
        if not count:
            return
        self.live = pc.and_not(self.live, failing)
        labels = label.filter(failing) if isinstance(label, pa.Array) else pa.repeat(string(label), count)
        values = pa.nulls(count, pa.string()) if shown is None else as_text(shown.filter(failing))
        rows, reasons = self._rows.filter(failing), reasons.filter(failing)
        self.rejects.append(pa.table({ROW: rows, "label": labels, "reason": reasons, "value": values}))

    def reject_expression(
        self, expression: Expression, reasons: pa.Array | None, cells: dict[str, pa.Array]
    ) -> None:
        if reasons is not None and reasons.null_count < len(reasons):
            label = ", ".join(expression.columns.values()) or None
            self.reject(label, reasons, shown_cells(expression, cells, len(reasons)))


def shown_cells(expression: Expression, cells: dict[str, pa.Array], count: int) -> pa.Array:
    texts = [as_text(cells[source]).fill_null("") for source in expression.columns.values()]
    return pc.binary_join_element_wise(*texts, ", ") if texts else pa.nulls(count, pa.string())
