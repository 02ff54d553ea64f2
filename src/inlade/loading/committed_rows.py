"""Lets an append go on after its committed parts. With no key, it goes by places in the feed."""

from collections.abc import Sequence

import pyarrow as pa

from inlade.changes.change_set import ChangeSet
from inlade.errors import GuardError
from inlade.loading.prepare_step import Prepared
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW

APPENDED = "appended"  # a table of ROW


def feed_digest(workspace: Workspace, prepared: Prepared) -> str:
    """Return a digest of the rows as the mapping gets them, each with its place."""
    digest = 0
    for batch in workspace.gathered(prepared.rows.batches()):
        cells = batch.rename_columns([f"cell_{place}" for place in range(batch.num_columns)])
        workspace.using(
            cells,
            "create or replace table digest as select bit_xor(md5_number_lower(batch::varchar)) from batch",
            whole_cells=True,
        )
        digest ^= workspace.value("from digest") or 0
    return f"{prepared.rows.rows}:{digest:016x}"


def find_appended(workspace: Workspace, earlier: Sequence[ChangeSet], feed: str) -> int:
    """Create APPENDED, and return its size. Raise if those rows came from another feed than this one."""
    own = [written for written in earlier if written.subject.feed]
    if any(written.subject.feed != feed for written in own):
        raise GuardError(
            "The feed has changed since its first rows were appended, so it is unknown which are still to "
            "come. Nothing was written. Undo the run, and start a new one."
        )
    workspace.run(f"create or replace table {APPENDED} ({ROW} bigint)")
    rows = (
        pa.table({ROW: batch["row"]})
        for written in own
        for part in written.parts
        for batch in written.batches(part)
    )
    for gathered in workspace.gathered(rows):
        workspace.append(APPENDED, gathered)
    return workspace.count(APPENDED)
