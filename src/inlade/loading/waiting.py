"""The rejects that an incremental import tries again: those whose parent may yet arrive."""

from collections.abc import Iterator

import pyarrow as pa

from inlade.lake.staged import StagedVersion
from inlade.loading.splitting import OWNER
from inlade.mapping.binding import Binding, Input, walk
from inlade.mapping.equality import is_keep, ordered
from inlade.mapping.mapped import MAPPED
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ORIGIN_COLUMNS, ROW, Feed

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
    count = workspace.create(
        "waiting",
        f"""
        with given as (select *, {ROW} in (from lacking) as waits from {MAPPED} join owners using ({ROW})),
             held as (from given where {OWNER} in (select {OWNER} from given where waits))
        select {OWNER} from held
        except select held.{OWNER} from held join given as later on {_overtakes(binding)}
        """,
    )

    def batches() -> Iterator[pa.RecordBatch]:
        numbers = (each[0].combine_chunks() for each in workspace.batches("from waiting order by all"))
        for batch in delivered.take(numbers):
            names = [*delivered.layout.columns, *ORIGIN_COLUMNS]
            schema = pa.schema(map(delivered.schema.field, names))
            yield pa.RecordBatch.from_arrays(batch.select(names).columns, schema=schema)

    return Feed((delivered.name,), delivered.layout, batches(), lambda: count) if count else None


def _overtakes(binding: Binding) -> str:
    """Once a later row of its key has had its say, a waiting row would bring back older values."""
    if not binding.key:
        return "false"
    definition = binding.definition
    equal = "is not distinct from" if definition.key_nulls_match else "="
    fold = "lower" if definition.key_ignores_case else ""
    slots = {each.slot for part in binding.key for each in walk(part.value) if isinstance(each, Input)}
    conditions = [f"{fold}(held.{slot}) {equal} {fold}(later.{slot})" for slot in slots]
    leaves_gaps = " or ".join(f"coalesce({is_keep(f'later.{each.slot}')}, false)" for each in binding.inputs)
    conditions += [f"later.{OWNER} > held.{OWNER}", f"not (later.waits and ({leaves_gaps}))"]
    if (newer := binding.newer and binding.assignment(binding.newer.name)) and isinstance(newer.value, Input):
        later, held = (ordered(newer.column.type, f"{side}.{newer.value.slot}") for side in ("later", "held"))
        conditions.append(f"coalesce({later} >= {held}, {held} is null)")
    return " and ".join(conditions)
