"""Finds the rows of a staged version that other versions hold too."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake, Version
from inlade.mapping.casts import as_text
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, ROW

DIGESTS = "digests"


def unrepeated(workspace: Workspace, rows: StagedVersion, others: Sequence[StagedVersion]) -> pa.Array:
    """Flag the rows that no other version has. If another has two of three equal rows, one is new."""
    columns = [name for name in rows.layout.columns if all(name in other.layout.columns for other in others)]
    digest_rows(workspace, [rows, *others], [*columns, FILE, CELLS])
    return flags_of(
        workspace,
        f"""
        with newest as (select *, row_number() over (partition by digest order by {ROW}) as copy
                     from digests where version = 0),
             held as (select digest, count(*) as copies from digests
                      where version > 0 and digest in (select digest from newest) group by digest, version)
        select copy > coalesce(most, 0)
        from newest left join (select digest, max(copies) as most from held group by digest) using (digest)
        order by {ROW}
        """,
    )


def history_of(lake: Lake, name: str, last: int | None = None) -> list[Version]:
    """Return the chain up to `last`, after the chains whose rows the source has lost and may bring back."""
    history = lake.chain(name, last)
    while history and history[0].manifest.coverage.fell_from:
        if not (earlier := lake.chain(name, history[0].first_number - 1)):
            break
        history[:0] = earlier
    return history


def versions_since(versions: Sequence[Version], since: str | None) -> list[Version]:
    """Return the versions that may hold rows from this cursor value on.

    The last is always among them, as it has the rows whose cursor is NULL.
    """

    from inlade.sources.sql.cursors import later_watermark  # a load of a file is spared the SQL sources

    def reaches(version: Version) -> bool:
        coverage = version.manifest.coverage
        top = coverage.watermark
        return since is None or top is None or coverage.is_range or later_watermark(top, since) == top

    return [*filter(reaches, versions[:-1]), *versions[-1:]]


def still_listed(workspace: Workspace, rows: StagedVersion, keys: StagedVersion) -> pa.Array | None:
    """Flag the rows whose key is in `keys`. Return None if the two might spell a key differently."""
    names = keys.layout.columns
    if any(
        name not in rows.layout.columns or rows.schema.field(name).type != keys.schema.field(name).type
        for name in names
    ):
        return None
    digest_rows(workspace, [rows, keys], names)
    listed = "select digest from digests where version = 1"
    flags = flags_of(workspace, f"select digest in ({listed}) from digests where version = 0 order by {ROW}")
    is_unreadable = pa.concat_arrays([batch[FAULT].is_valid() for batch in rows.batches([FAULT])])
    return pc.or_(flags, is_unreadable)


def digest_rows(workspace: Workspace, versions: Sequence[StagedVersion], columns: Sequence[str]) -> None:
    """Create the table DIGESTS, with each row's `version` (from 0), its ROW and its `digest`."""
    workspace.run(f"create or replace table digests (version int, {ROW} bigint, digest uhugeint)")
    names = [f"cell_{number}" for number in range(len(columns))]
    digest = digest_sql(names)
    for number, version in enumerate(versions):
        texts = (
            pa.table([batch[ROW], *(cell_texts(batch[name]) for name in columns)], [ROW, *names])
            for batch in version.batches(None if ABSENT in columns else columns)  # for all that rows lack
        )
        for gathered in workspace.gathered(texts):
            workspace.using(gathered, f"insert into digests select {number}, {ROW}, {digest} from batch")


def digest_sql(columns: Iterable[str]) -> str:
    return f"md5_number(to_json([{', '.join(columns)}]))"


def cell_texts(cells: pa.Array) -> pa.Array:
    return as_text(cells) if cells.null_count < len(cells) else pa.nulls(len(cells), pa.string())


def flags_of(workspace: Workspace, query: str) -> pa.Array:
    flags = pa.chunked_array([batch[0].combine_chunks() for batch in workspace.batches(query)], pa.bool_())
    workspace.drop("digests")
    return flags.combine_chunks()
