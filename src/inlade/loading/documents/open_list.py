"""Shows the documents on a list of open rejects: one entry for each, or as a rejects file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import COLUMN, REASON
from inlade.formats.rejects.file import cell_texts
from inlade.lake.versions import Lake
from inlade.loading.documents.groups import lacks_value
from inlade.loading.documents.headers import LevelHeaders, divide_headers, header_test_in
from inlade.loading.documents.lists import unnest_lists
from inlade.loading.rejects.open_list import NOTE_ID, RejectList, RejectState
from inlade.loading.rejects.report import Rejected
from inlade.loading.repeated_documents import with_numbers
from inlade.loading.transforms.expansion import OWNER
from inlade.mapping.names import Catalog
from inlade.model import arrays
from inlade.model.definitions import ImportDefinition
from inlade.model.documents import HELD_BACK, NOT_REJECTED, RECORD, document_id
from inlade.model.feeds import Layout
from inlade.model.results import OpenReject


def one_for_each_document(rows: Iterable[OpenReject], rejects: RejectList) -> Iterator[OpenReject]:
    """Yield each document's first row at fault, with the cells of its first row where that has none."""
    remaining = Counter(reject_id for notes in rejects.open_notes() for reject_id in notes["id"].to_pylist())
    shown: dict[str, OpenReject] = {}
    for row in rows:
        first = shown.setdefault(row.id, row)
        if _is_at_fault(row.reason) and not _is_at_fault(first.reason):
            shown[row.id] = replace(
                row, cells={name: cell or first.cells[name] for name, cell in row.cells.items()}
            )
        remaining[row.id] -= 1
        if not remaining[row.id]:
            yield shown.pop(row.id)


def open_documents(
    rejects: RejectList, definition: ImportDefinition, catalog: Catalog, scratch: Lake
) -> tuple[Layout, Rejected]:
    """Return the open rows as a run's rejects file has them, so that they load again."""
    layout = rejects.rows.layout
    if definition.group_by:
        return layout, lambda: _with_group_values(rejects, divide_headers(definition, layout, catalog))
    if RECORD in layout.columns:
        numbers = {reject_id: document_id(number) for number, reject_id in enumerate(rejects.open_ids(), 1)}
        return layout, lambda: (
            with_numbers(batch, layout, arrays.strings(map(numbers.get, batch[NOTE_ID].to_pylist())))
            for batch in rejects.open_rows()
        )
    rows = unnest_lists(rejects.rows, definition.read.children, header_test_in(definition, catalog), scratch)
    notes = pa.concat_batches([notes.select(["state", "label", "reason"]) for notes in rejects.all_notes()])

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows.batches():
            own, is_child = notes.take(batch[OWNER]), pc.match_substring(batch[RECORD], "/")
            batch = batch.append_column(COLUMN, arrays.null_where(is_child, own["label"]))
            batch = batch.append_column(
                REASON, pc.if_else(is_child, "listed with its document", own["reason"])
            )
            yield batch.filter(pc.not_equal(own["state"], RejectState.SETTLED.value))

    return rows.layout, batches


def _with_group_values(rejects: RejectList, top: LevelHeaders) -> Iterator[pa.RecordBatch]:
    """Repeat each group's values on its rows, except on one whose fault may be that its group is unknown."""
    layout = rejects.rows.layout
    firsts: dict[tuple[str, str], str] = {}
    for batch in rejects.open_rows():
        notes = list(zip(*(batch[name].to_pylist() for name in (NOTE_ID, COLUMN, REASON)), strict=True))
        for name in top.filled:
            cells = cell_texts(batch[name]).to_pylist()
            gaps = lacks_value(batch[name], layout, top.definition.read)
            for row, is_gap in enumerate(gaps.to_pylist()):
                reject_id, column, reason = notes[row]
                if not is_gap:
                    firsts.setdefault((reject_id, name), cells[row])
                elif column or not _is_at_fault(reason):
                    cells[row] = firsts.get((reject_id, name), cells[row])
            if gaps.true_count:
                batch = batch.set_column(batch.column_names.index(name), name, arrays.strings(cells))
        yield batch


def _is_at_fault(reason: str) -> bool:
    return not reason.startswith((HELD_BACK, NOT_REJECTED))
