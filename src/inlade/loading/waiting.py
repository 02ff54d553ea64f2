"""The rejects that an incremental import tries again: those whose parent may yet arrive."""

from collections.abc import Iterator

import pyarrow as pa

from inlade.lake.staged import StagedVersion
from inlade.loading.overtaking import leaves_gaps, overtakes
from inlade.loading.splitting import OWNER
from inlade.mapping.binding import Binding
from inlade.mapping.mapped import MAPPED
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import FILE, ORIGIN_COLUMNS, ROW, Feed

# As a look-up, a self-reference and the databases word it.
_LACKS_PARENT = "^no .+ with this |is in the feed, but is not loaded$|(?i:foreign key)"


def waiting_rows(
    workspace: Workspace, rejects: Rejects, binding: Binding, sent: StagedVersion, delivered: StagedVersion
) -> Feed | None:
    """`sent` is what was mapped: `delivered`, or its rows after a split, each with its owner there."""
    if not workspace.create("lacking", rejects.rows_whose_reason(_LACKS_PARENT)):
        return None
    if OWNER in sent.schema.names:
        workspace.load("owners", sent.batches([OWNER]))
    else:
        workspace.view("owners", f"select {ROW}, {ROW} as {OWNER} from {MAPPED}")
    # Once a later row of its key has had its say, a waiting row would bring back older values.
    count = workspace.create(
        "waiting",
        f"""
        with given as (select *, {ROW} in (from lacking) as waits from {MAPPED} join owners using ({ROW})),
             held as (from given where {OWNER} in (select {OWNER} from given where waits))
        select {OWNER} from held
        except select held.{OWNER} from held join given as later on {overtakes(binding)}
                  and later.{OWNER} > held.{OWNER} and not (later.waits and {leaves_gaps(binding)})
        """,
    )

    def batches() -> Iterator[pa.RecordBatch]:
        numbers = (each[0].combine_chunks() for each in workspace.batches("from waiting order by all"))
        for batch in delivered.take(numbers):
            names = [*delivered.layout.columns, *ORIGIN_COLUMNS]
            schema = pa.schema(map(delivered.schema.field, names))
            yield pa.RecordBatch.from_arrays(batch.select(names).columns, schema=schema)

    files = {file for batch in batches() for file in batch[FILE].unique().to_pylist()} if count else set()
    return Feed(tuple(sorted(files)), delivered.layout, batches(), lambda: count) if count else None
