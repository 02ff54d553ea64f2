"""The work on one import set: from a file of its rows to a folder of what became of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from inlade.formats.batches import BATCH_BYTES
from inlade.loading.batch_files import BatchFile, read_batches
from inlade.loading.context import RunContext
from inlade.loading.hooks import context_for
from inlade.loading.tally import Tally
from inlade.loading.transformed import Pieces, transform_into
from inlade.loading.transforming import Transformer
from inlade.mapping.inputs import Casting, Mapper
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Layout

MAPPED_ROWS, REJECTS = "rows.arrow", "rejects.arrow"


@dataclass(frozen=True)
class SetTask:
    """With `casting` the rows are mapped, and else they are passed through the import's hooks."""

    name: str  # of the import
    table: str
    connection: str | None
    number: int
    rows: int
    file: str  # named by its content, so that a set that is done need not be done again
    layout: Layout
    casting: Casting | None = None


@dataclass(frozen=True)
class SetOutput:
    folder: str
    pieces: Pieces | None = None
    skipped: int = 0


def work_on(
    task: SetTask,
    definition: ImportDefinition,
    run: RunContext,
    source: Path,
    folder: Path,
    on_rows: Callable[[int], None],
) -> SetOutput:
    batches = _gathered(read_batches(source))
    if task.casting is None:
        context = context_for(run, Tally(task.name, task.table), task.connection, with_result=False)
        transformer = Transformer(definition, task.layout, context)
        return SetOutput(folder.name, transform_into(batches, transformer, folder, on_rows))
    mapper, skipped = None, 0
    with BatchFile(folder / MAPPED_ROWS) as rows, BatchFile(folder / REJECTS) as rejects:
        for batch in batches:
            mapper = mapper or Mapper(definition, task.casting, batch.schema)
            mapped = mapper.map(batch)
            rows.write(mapped.rows)
            for found in mapped.rejects:
                rejects.write(found)
            skipped += mapped.skipped
            on_rows(len(batch))
    return SetOutput(folder.name, skipped=skipped)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Dealing leaves each set a small share of every batch."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES // 2:
            yield pa.concat_batches(held)
            held, size = [], 0
    if held:
        yield pa.concat_batches(held)
