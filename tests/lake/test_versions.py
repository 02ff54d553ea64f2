import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from formats.reading import is_known

from inlade.errors import FeedError, StorageError
from inlade.formats.frames import open_frame
from inlade.lake.versions import Lake
from inlade.model.feeds import FILE, ORIGIN_COLUMNS, ROW, ReadOptions
from inlade.sources.files import open_files

PRELUDE = """
import sys
from pathlib import Path
from inlade.lake.versions import Lake
from inlade.model.feeds import ReadOptions
from inlade.sources.files import open_files
from inlade.formats.frames import open_frame
lake = Lake(Path(sys.argv[1]))
"""


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path / "lake")


@pytest.fixture
def long(lake):
    return stage(lake, pa.table({"k": pa.arange(0, 300_000), "a.b": pa.arange(1, 300_001)}))


def stage(lake, source, name="stock"):
    with open_frame(source) as feed:
        return lake.stage(name, feed)


def start(lake, script, *arguments):
    command = [sys.executable, "-c", PRELUDE + script, Path(lake.address), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_versions_are_numbered_and_can_be_opened_again(lake):
    first, second = stage(lake, [{"k": 1}]), stage(lake, [{"k": 2}, {}])
    assert (first.number, second.number, second.rows) == (1, 2, 2)
    assert lake.rows_of(lake.version("stock", 1)) == first == pickle.loads(pickle.dumps(first))
    assert lake.version("stock", 3) is None


def test_any_text_is_a_safe_name(lake):
    names = ["../up", "/", "", "a", "A", "\0\ud800", "é" * 500]
    assert [stage(lake, [{"k": 1}], name).number for name in names] == [1] * len(names)
    assert len(list(Path(lake.address).iterdir())) == len(names)
    assert [lake.rows_of(lake.version(name, 1)).name for name in names] == names


def test_batches_are_row_groups_with_row_numbers(long):
    batches = list(long.batches())
    assert len(batches) == len(long.starts) - 1 > 2
    table = pa.Table.from_batches(batches)
    assert table.schema.names == ["k", "a.b", *ORIGIN_COLUMNS, ROW]
    assert table[ROW].equals(table["k"])
    assert list(long.batches(["a.b", "k"], only=[2])) == [batches[2].select(["a.b", "k", ROW])]
    assert next(long.batches([])) == batches[0].select([ROW])
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda at: next(long.batches(only=[at])), range(len(batches)))) == batches


def test_take(long):
    chunks = [[], [0, 5], [6, long.starts[1] - 1, long.starts[1], 299_999], []]
    taken = list(long.take(pa.array(chunk, pa.int64()) for chunk in chunks))
    assert (
        [batch["k"].to_pylist() for batch in taken] == [batch[ROW].to_pylist() for batch in taken] == chunks
    )


def test_an_empty_feed_has_one_empty_batch(lake):
    version = stage(lake, pa.table({"k": pa.array([], pa.int8())}))
    assert (version.rows, [batch.num_rows for batch in version.batches()]) == (0, [0])


def test_types_survive(lake):
    frame = pl.DataFrame(
        {"text": ["a", None], "tags": [["x"], []], "price": [Decimal("1.10"), None], "nothing": [None, None]}
    ).with_columns(kind=pl.col("text").cast(pl.Categorical), pair=pl.struct("text", "price"))
    version = stage(lake, frame)
    (batch,) = version.take([pa.array([0, 1])])
    assert batch.select(frame.columns).to_pylist() == frame.to_dicts()
    assert batch.drop_columns(ROW).schema == version.schema


def test_a_type_that_parquet_lacks_is_refused(lake):
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    with pytest.raises(FeedError, match="cannot be staged"):
        stage(lake, pa.table({"v": union}))


def test_small_files_share_a_row_group(lake, write):
    paths, seen = [str(write(f"{number}.csv", "k\n1\n")) for number in range(3)], []
    with open_files(paths, ReadOptions(), is_known) as feed:
        (batch,) = lake.stage("stock", feed, seen.append).batches()
    assert (batch[FILE].to_pylist(), seen) == (paths, [1, 1, 1])


def test_a_count_that_differs_leaves_nothing(lake):
    with open_frame([{"k": 1}]) as feed, pytest.raises(FeedError, match="2 records, but 1"):
        lake.stage("stock", replace(feed, counted=lambda: 2))
    assert not list(Path(lake.address).iterdir())


@pytest.mark.slow
def test_a_write_that_the_system_refuses_leaves_nothing(lake):
    script = """
import os, resource
with open_frame({"k": os.urandom(1000)} for _ in range(3000)) as feed:
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    lake.stage("stock", feed)
"""
    output, _ = start(lake, script).communicate()
    assert "StorageError: Cannot stage the feed" in output.splitlines()[-1]
    assert not list(Path(lake.address).iterdir())


@pytest.mark.slow
def test_processes_never_share_a_number(lake):
    script = """
for _ in range(20):
    with open_frame([{"k": 1}]) as feed:
        print(lake.stage("stock", feed).number)
"""
    outputs = [process.communicate()[0] for process in [start(lake, script) for _ in range(3)]]
    assert sorted(map(int, "".join(outputs).split())) == list(range(1, 61))


def test_a_changed_or_newer_version_is_refused(lake):
    version = stage(lake, [{"k": 1}])
    version.path.write_bytes(version.path.read_bytes() + b"x")
    with pytest.raises(StorageError, match="has changed"):
        lake.rows_of(lake.version("stock", 1))
    version.path.with_name("manifest.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(StorageError, match="format version 4"):
        lake.rows_of(lake.version("stock", 1))
