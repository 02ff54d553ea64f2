"""Places the rows of a flat feed in their groups, in the tables that `places` describes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import GuardError
from inlade.lake.staged import StagedVersion
from inlade.loading.documents.headers import LevelHeaders
from inlade.mapping.group_keys import group_keys
from inlade.mapping.mapper import clean_cells, is_text
from inlade.mapping.workspace import Workspace, literal
from inlade.messages import Interface
from inlade.model.arrays import strings
from inlade.model.feeds import CELLS, FAULT, LINE, ROW, Layout, ReadOptions

# A table: the row `source` has no sure place, and may be a part of this `document` too.
TIES = "ties"


def lacks_value(cells: pa.Array, layout: Layout, read: ReadOptions) -> pa.Array:
    """Return a mask of the cells that are empty, or hold a null marker such as N/A."""
    cells = clean_cells(cells, layout, read)[0]
    if not is_text(cells.type):
        return cells.is_null()
    return pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)


class Groups:
    def __init__(self, workspace: Workspace, sent: StagedVersion, read: ReadOptions) -> None:
        self._workspace = workspace
        self._sent = sent
        self._read = read

    def share_rows(self, level: LevelHeaders, places: str, parents: str) -> None:
        """A row that is empty in all of a child's headers, as for an order with no lines, gives no child."""
        names = sorted({below.in_feed[name] for below in level for name in below.own})
        self._workspace.load(
            "filled",
            (
                pa.table({"source": batch[ROW].filter(self._is_filled(batch, names))})
                for batch in self._sent.batches([*names, FAULT])
            ),
        )
        self._workspace.create(
            places,
            f"""
            select source, segment, source as parent_source, head as parent_head, source as head, document,
                   source as rank, null::varchar as fault
            from {parents} {"semi join filled using (source)" if names else ""}
            """,
        )

    def group(self, level: LevelHeaders, places: str) -> None:
        """Rows with one key are a group, wherever they stand. A row with none continues the group above.

        That is in doubt if the row is unreadable or has other values of this level, or if the feed
        otherwise repeats its keys. The row is then a fault in that group.
        """
        workspace, is_top = self._workspace, not level.definition.link
        workspace.load("keys", self._keys(level))
        workspace.create(
            "keyed",
            f"""
            with known as (select key from keys where key is not null)
            select * exclude (from_left, from_right) replace (
                coalesce(key, if(from_left in (from known), from_left, null),
                         if(from_right in (from known), from_right, null)) as key
            )
            from {places} join keys using (source)
            """,
        )
        scope = "segment, parent_head"
        repeating = (
            f"select segment from keyed where key is not null group by {scope}, key having count(*) > 1"
        )
        names = ", ".join(level.group_by)
        reason = f"has no {names}, so its group is unknown"
        if level.definition.read.interface is not Interface.FLAGS:
            reason += " (`fill_down` takes it from the row above)"
        workspace.create(
            places,
            f"""
            select * exclude (group_key, key, has_values) replace (
                       min(source) over (partition by {scope}, group_key) as head,
                       {f"min(source) over (partition by {scope}, group_key)" if is_top else "document"}
                           as document,
                       case when key is null and (group_key is null or has_values or segment in ({repeating}))
                            then {literal(reason)} else fault end as fault
                   )
            from (select *, last_value(key ignore nulls) over (partition by {scope} order by source)
                            as group_key
                  from keyed)
            """,
        )
        workspace.drop("keys", "keyed")
        if is_top and workspace.count(f"{places} where fault is not null"):
            self._tie_to_next_group(places, names)

    def _tie_to_next_group(self, places: str, names: str) -> None:
        workspace = self._workspace
        workspace.create(
            "neighbours",
            f"""
            select *, lag(document) over rows as above,
                   lead(if(fault is null, document, null) ignore nulls) over rows as below
            from {places} window rows as (partition by segment order by source)
            """,
        )
        scattered = "select segment from neighbours where document <> above and source <> head"
        first = workspace.value(
            f"select min(source) from neighbours where fault is not null and segment in ({scattered})"
        )
        if first is not None:
            [row] = self._sent.take([pa.array([first], pa.int64())])
            raise GuardError(
                f"The {names} of line {row[LINE][0]} is empty or cannot be read. The rows of a group do not "
                "stand together in this feed, so any document may lack that row. Nothing was written. "
                "Mend the line."
            )
        workspace.run(f"""
            insert into {TIES}
            select source, below from neighbours where fault is not null and below <> document
        """)

    def _is_filled(self, batch: pa.RecordBatch, names: Iterable[str]) -> pa.Array:
        filled = (pc.invert(lacks_value(batch[name], self._sent.layout, self._read)) for name in names)
        return reduce(pc.or_, filled, batch[FAULT].is_valid())

    def _keys(self, level: LevelHeaders) -> Iterator[pa.Table]:
        layout, names = self._sent.layout, [level.in_feed[name] for name in level.group_by]
        others = sorted({level.in_feed[name] for name in level.own} - {*names})
        for batch in self._sent.batches([*names, *others, FAULT, CELLS]):
            keys, guesses = group_keys([batch[name] for name in names], layout, level.definition), []
            faulty = batch[CELLS].is_valid()
            records = batch[CELLS].drop_null().to_pylist()
            # In a row of the wrong width, the key is in its place counted from the left or from the right.
            for from_end in (False, True):
                cells = [
                    strings(
                        _cell(record, layout.columns.index(name), len(layout.columns), from_end)
                        for record in records
                    )
                    for name in names
                ]
                guesses.append(
                    pc.replace_with_mask(
                        pa.nulls(len(batch), pa.string()), faulty, group_keys(cells, layout, level.definition)
                    )
                )
            is_sure = layout.delimiter and {*names} == {*layout.columns[: len(names)]}
            yield pa.table(
                {
                    "source": batch[ROW],
                    "key": pc.if_else(faulty, guesses[0] if is_sure else None, keys),
                    "from_left": guesses[0],
                    "from_right": guesses[1],
                    "has_values": self._is_filled(batch, others),
                }
            )


def _cell(record: Sequence[str], place: int, width: int, from_end: bool) -> str:
    """The last cell of a short row may be cut off, so it is no evidence."""
    place += len(record) - width if from_end else 0
    return record[place] if 0 <= place < len(record) - (len(record) < width) else ""
