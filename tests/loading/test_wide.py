"""Tables of many columns, which are compared in slices when memory is short."""

import pyarrow as pa
import pytest
from support.loads import counts

import inlade
from inlade.changes.diff import in_slices, with_stored
from inlade.mapping.workspace import Workspace

NAMES = [f"c{number}" for number in range(40)]


def test_slices_give_the_rows_of_the_whole_join(tmp_path):
    workspace = Workspace(tmp_path / "work", 256 << 20)
    keys = [None if n % 1000 == 0 else str(n * 7 % 19_000) for n in range(20_000)]
    workspace.load("stored", [pa.table({"key": keys} | dict.fromkeys(NAMES, pa.arange(0, len(keys))))])
    workspace.create(
        "given", "select n * 2 as at_row, (n * 3 % 25000)::varchar as own from range(20000) t(n)"
    )
    query = "select at_row, found, c39 from ({})"
    parts = [
        workspace.run(query.format(each))
        for each in in_slices(workspace, "given", "at_row", "stored", "own = key")
    ]
    whole = workspace.run(query.format(with_stored("given", "stored", "own = key")))
    workspace.close()
    assert len(parts) > 2
    assert sorted(row for part in parts for row in part) == sorted(whole)
    assert len(whole) > 20_000
    assert {found for _, found, _ in whole} == {True, False}


@pytest.mark.slow
def test_a_wide_table_is_loaded_and_undone_with_little_memory(pg):
    pg.execute(
        f"create table wide (id serial primary key, code int unique, {', '.join(f'{n} int' for n in NAMES)})"
    )
    pg.execute(
        f"insert into wide (code, {', '.join(NAMES)}) select n {', n' * 40} from generate_series(1, 12000) n"
    )
    everything = f"select code, {', '.join(NAMES)} from wide order by code"
    before = pg.rows(everything)
    rows = [(code, *[code] * 39, code + (code % 3 == 0)) for code in range(12_100, 0, -1)]
    feed = pa.table(list(zip(*rows, strict=True)), ["code", *NAMES])
    run = inlade.load(feed, into=pg.url, table="wide", memory_limit="256MB")
    assert counts(*run.imports) == {"inserted": 100, "updated": 4000, "unchanged": 8000}
    assert pg.rows(everything) == rows[::-1]
    inlade.undo(1, into=pg.url, memory_limit="256MB")
    assert pg.rows(everything) == before
