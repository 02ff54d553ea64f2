"""Saves a feed's rejected rows as they were sent, before any reshaping."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from inlade.loading.prepare_step import Prepared
from inlade.loading.rejects.report import (
    Rejected,
    as_first_sent,
    column_spellings,
    rejected_rows,
    save_rejects,
)
from inlade.mapping.binding import Input
from inlade.mapping.casts import Spelling
from inlade.mapping.rejects import Rejects
from inlade.model.definitions import ImportDefinition


def save_feed_rejects(
    definition: ImportDefinition,
    prepared: Prepared,
    rejects: Rejects,
    spellings: Mapping[Input, Spelling],
    has_open_rejects: bool,
    path: Path,
) -> None:
    # An open reject is known by its first origin, however often it has been mended.
    rows = partial(as_first_sent if has_open_rejects else rejected_rows, rejects, prepared.sent)
    layout, unpivot = prepared.sent.layout, definition.unpivot
    if definition.split and definition.read.escape:
        from inlade.loading.transforms.split import escaped_again

        rows = partial(escaped_again, rows, definition.split, definition.read, layout)
    rejected: Rejected = rows
    if unpivot or prepared.has_siblings:
        from inlade.loading.rejects.reshaped_rows import as_sent

        assert prepared.delivery.rows is not None
        layout, rejected = as_sent(rows, prepared.delivery.rows.layout, layout, unpivot)
    save_rejects(
        path, rejected, layout, definition.read, column_spellings(spellings, definition.read), unpivot
    )
