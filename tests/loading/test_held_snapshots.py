"""A snapshot that is fetched ahead, and stays in Arrow, gives what a copied one gives."""

import random

import pyarrow as pa
import pytest
from support.loads import SHOP, Loader, lines

from inlade.loading import bound_table
from inlade.mapping.workspace import Workspace
from inlade.model.results import OUTCOMES

LIMIT = "select current_setting('memory_limit')"
VIEWS = "select view_name from duckdb_views() where not internal"


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "work", 10**9)
    yield workspace
    workspace.close()


def test_held_rows_take_their_memory_from_duckdb_until_they_are_dropped(workspace):
    limit = workspace.value(LIMIT)
    batch = pa.record_batch({"number": pa.arange(0, 500_000)})

    workspace.hold("held", iter([batch, batch]), 1)

    assert workspace.run(VIEWS) == [("held",)]
    assert workspace.value(LIMIT) != limit
    assert sum(map(len, workspace.batches("from held join held as other using (number)"))) == 2_000_000
    workspace.drop("held")
    assert (workspace.run(VIEWS), workspace.value(LIMIT)) == ([], limit)


def test_rows_that_do_not_fit_become_a_table(workspace):
    limit = workspace.value(LIMIT)
    numbers = pa.record_batch({"number": pa.arange(0, 2**21)})  # each slice keeps all 16 MB alive

    workspace.hold("held", (numbers.slice(start, 1) for start in range(12)), 1)

    assert workspace.run("from held order by all") == [(number,) for number in range(12)]
    assert (workspace.run(VIEWS), workspace.value(LIMIT)) == ([], limit)


def test_held_rows_can_be_made_a_table(workspace):
    workspace.hold("held", iter([pa.record_batch({"sku": ["a", "b"]})]), 1)

    workspace.make_table("held")

    assert workspace.run("select rowid from held order by all") == [(0,), (1,)]


def test_random_feeds_load_as_they_do_against_a_copy(db, write, monkeypatch):
    db.execute(SHOP)
    load, chance, held = Loader(db, write), random.Random(22), []
    hold = Workspace.hold
    monkeypatch.setattr(Workspace, "hold", lambda *arguments: held.append(hold(*arguments)))

    def feed():
        cells = ("abcdef", ["HAM", "LYO", "OSL", ""], ["1", "1", "2", "-1", ""], ["", "x", "y" * 5000])
        return lines("sku,warehouse,qty,note", (",".join(map(chance.choice, cells)) for _ in range(16)))

    def outcome(first, second, options, least_rows):
        monkeypatch.setattr(bound_table, "_WORTH_OVERLAPPING", least_rows)
        db.execute("delete from stock")
        load("stock", first, duplicates="last")
        result = load("stock", second, duplicates="last", **options)
        return (
            [getattr(result, name) for name in (*OUTCOMES, "pruned", "error", "warnings", "reject_reasons")],
            db.rows("select sku, warehouse_id, qty, note, version from stock order by sku, warehouse_id"),
        )

    for options in ({"version_column": "version"}, {"prune": True}, {"mode": "insert"}, {"mode": "update"}):
        case = feed(), feed(), options
        assert outcome(*case, least_rows=0) == outcome(*case, least_rows=10**9)

    assert len(held) == 8
