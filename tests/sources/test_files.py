import gzip
import io
import os
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.reading import is_known, read

from inlade.errors import FeedError, UsageError
from inlade.model.feeds import ABSENT, CELLS, FILE, LINE, ReadOptions
from inlade.sources.files import open_files
from inlade.sources.paths import find_files, table_name_of


@pytest.fixture
def folder(write, tmp_path, monkeypatch):
    for name in ["b.CSV", "a1.csv", "a[1].csv", "c.tsv.gz", ".d.csv", "~$b.csv", "notes.txt", "old/e.csv"]:
        write(f"in/{name}", "k\n")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("sources", "found"),
    [
        (["in"], ["in/a1.csv", "in/a[1].csv", "in/b.CSV", "in/c.tsv.gz"]),
        (["in/a[1].csv"], ["in/a[1].csv"]),
        (["in/**/*.csv"], ["in/a1.csv", "in/a[1].csv", "in/old/e.csv"]),
        ([Path("in/notes.txt"), "-", "./in/notes.txt"], ["in/notes.txt", "-"]),
    ],
)
def test_finding_files(folder, sources, found):
    assert find_files(sources) == found


@pytest.mark.parametrize("source", ["missing.csv", "in/*.pq", "empty", ""])
def test_finding_nothing_is_an_error(folder, source):
    with pytest.raises(UsageError):
        find_files([source])


def test_files_passed_over(folder):
    passed_over = []
    find_files(["in"], passed_over=passed_over)
    assert passed_over == ["in/notes.txt"]


def test_table_name():
    assert table_name_of("a.b/Stock_Level.2027.csv.gz") == "Stock_Level"


def test_a_format_that_is_not_read_is_named(write):
    with pytest.raises(FeedError, match="is a PDF document"):
        read(write("a.csv", "%PDF-1.7\n"))


def test_a_file_that_is_gone(tmp_path):
    with pytest.raises(FeedError, match="No such file"):
        read(tmp_path / "a.csv")


def test_files_and_standard_input_are_united_by_header(write, monkeypatch):
    piped = gzip.compress(b"SKU;unit price;name\nB;2;nut\nC;3\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    first = write("a.csv", "Unit_Price,sku\n1,A\n")
    feed = read(first, "-", write("none.csv", "sku\n"))
    assert feed.layout.columns == ("Unit_Price", "sku", "name")
    assert feed.rows == [("1", "A", ""), ("2", "B", "nut"), ("", "", "")]
    assert (feed[FILE], feed[LINE]) == ([str(first), "-", "-"], [2, 2, 3])
    assert feed[ABSENT] == [["name"], None, None]
    assert feed[CELLS] == [None, None, ["3", "C", ""]]


def test_an_exact_header_wins_in_uniting(write):
    assert read(write("a.csv", "v,V\n1,2\n"), write("b.csv", "V,v\n4,3\n")).rows == [("1", "2"), ("3", "4")]


def test_typed_files_are_united_only_where_nothing_is_lost(write, tmp_path):
    def parquet(name, **columns):
        pq.write_table(pa.table(columns), tmp_path / name)
        return tmp_path / name

    small, large = parquet("a.pq", k=pa.array([1], pa.int8())), parquet("b.pq", k=[2**60], v=[True])
    assert read(small, large).rows == [(1, None), (2**60, True)]
    for other in (parquet("c.pq", k=[0.5]), parquet("d.pq", k=["x"]), write("e.csv", "k\n1\n")):
        with pytest.raises(FeedError, match="one after the other"):
            read(large, other)


def test_many_files_are_open_one_at_a_time(write):
    paths = [str(write(f"{number}.csv", f"k\n{number}\n")) for number in range(50)]
    descriptors = Path("/dev/fd")
    before = len(list(descriptors.iterdir()))
    with open_files(paths, ReadOptions(), is_known) as feed:
        assert max(len(list(descriptors.iterdir())) for _ in feed.batches) <= before + 1
        assert feed.counted() == feed.estimated_rows == 50


def test_a_file_name_that_is_not_text(write):
    assert read(write(os.fsdecode(b"caf\xe9.csv"), "k\n1\n")).rows == [("1",)]
