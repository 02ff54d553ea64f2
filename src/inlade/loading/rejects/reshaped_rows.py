"""Relates the rejects of reshaped rows to the records that were sent."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import GuardError
from inlade.lake.staged import StagedVersion
from inlade.loading.rejects.open_list import rows_selected_by
from inlade.loading.rejects.report import Rejected
from inlade.loading.transforms.row_hooks import HOOK_INPUT
from inlade.loading.transforms.unpivot import found_headers, widened
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE
from inlade.mapping.rejects import Rejects
from inlade.mapping.unpivoted_amounts import HEADER
from inlade.mapping.workspace import Workspace, literal
from inlade.model.definitions import Unpivot
from inlade.model.feeds import LINE, ROW, Layout


def name_headers(workspace: Workspace, rejects: Rejects, sent: StagedVersion, rule: Unpivot) -> None:
    """Label the rejects of an unpivoted cell with the header that it stood under."""
    if HEADER in sent.schema.names and rejects.count():
        rows = rows_selected_by(workspace, sent, rejects.explained())
        workspace.load(
            "cell_headers", (batch.select([ROW, HEADER]).rename_columns([ROW, "label"]) for batch in rows)
        )
        workspace.run(f"""
            update {rejects.name} as known set label = coalesce(cell.label, known.label)
            from cell_headers as cell
            where cell.{ROW} = known.{ROW} and known.label in ({literal(rule.name)}, {literal(rule.value)})
        """)


def as_sent(
    rejected: Rejected, delivered: Layout, reshaped: Layout, rule: Unpivot | None
) -> tuple[Layout, Rejected]:
    """Return the layout and rows of the rejects file. What a hook made several rows of is there once."""

    def records() -> Iterator[pa.RecordBatch]:
        last = pa.array([-1], pa.int64())
        for batch in rejected():
            if HOOK_INPUT in batch.column_names and len(batch):
                inputs = batch[HOOK_INPUT]
                batch = batch.filter(pc.not_equal(inputs, pa.concat_arrays([last, inputs[:-1]])))
                last = inputs[-1:]
            yield widened(batch, rule, delivered) if rule else batch

    if rule is None:
        return reshaped, records
    values = dict.fromkeys(found_headers(rule, delivered), rule.value)
    held = tuple((name, reshaped.cell_types(values.get(name, name)).value) for name in delivered.columns)
    return replace(delivered, held=held if reshaped.held else ()), records


class Siblings:
    """The rows that a hook has made of one record.

    An append takes all or none of them, as loading the mended record would repeat those that it had taken.
    """

    def __init__(self, workspace: Workspace, rejects: Rejects, sent: StagedVersion) -> None:
        self._workspace, self._rejects = workspace, rejects
        workspace.load("siblings", sent.batches([HOOK_INPUT]))

    def reject_together(self) -> int:
        """Give the siblings of each rejected row its reason. Return how many there were."""
        added = self._workspace.value(f"""
            insert into {self._rejects.name}
            select sibling.{ROW}, label, reason, value
            from ({self._left_behind()}) as sibling
            join {self._rejects.name} as known on known.{ROW} = culprit
        """)
        return int(added)

    def require_whole(self) -> None:
        """Raise if the database has refused a row whose siblings have been written."""
        [(count, line)] = self._workspace.run(
            f"select count(*), arg_min({LINE}, {ROW}) from ({self._left_behind()})"
        )
        if count:
            raise GuardError(
                f"The database refused one of the rows that the hook made of line {line}, but not the "
                "others, which loading that line again would repeat. Nothing was written. Mend the line, or "
                "reject it in the hook or with `checks`."
            )

    def _left_behind(self) -> str:
        return f"""
            select {ROW}, {LINE}, culprit from {MAPPED} join siblings using ({ROW})
            join (select {HOOK_INPUT}, min({ROW}) as culprit from siblings
                  where not {self._rejects.lacks_row} group by all) using ({HOOK_INPUT})
            where {LIVE} and {self._rejects.lacks_row}
        """
