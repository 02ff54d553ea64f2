"""Lines of very many cells are refused before they are split, and blank lines are skipped in bulk."""

import bz2
import gzip
import lzma
import random

import pyarrow as pa
import pytest
from formats.reading import read

from inlade.errors import FeedError
from inlade.formats import batches
from inlade.formats.csv.records import MAX_CELLS
from inlade.formats.encodings import TextReader
from inlade.model.feeds import LINE
from inlade.sources import streams
from inlade.sources.remote import Remote

TOO_MANY = "the row has more than 65,536 cells"


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("cell", ["", "a", '""'])
def test_a_row_of_too_many_cells_is_refused(write, delimiter, cell):
    header, wide = f"k{delimiter}v", (delimiter + cell) * MAX_CELLS
    with pytest.raises(FeedError, match=f"line 3: {TOO_MANY}"):
        read(write("row.csv", f"{header}\n1{delimiter}2\n3{wide}\n"))
    with pytest.raises(FeedError, match=f"line 1: {TOO_MANY}"):
        read(write("header.csv", f"{header}{wide}\n1{delimiter}2\n"))


def test_the_cells_of_all_a_rows_lines_count(write):
    part = "," * (MAX_CELLS // 2) + '"\n"'
    with pytest.raises(FeedError, match=f"line 2: {TOO_MANY}"):
        read(write("feed.csv", f"k,v\n1{part * 5}\n"))


def test_delimiters_within_a_cell_do_not_count(write):
    text = "a," * MAX_CELLS
    assert read(write("quoted.csv", f'k,v\n1,"{text}"\n2, "{text}\n{text}"\n'))["v"] == [
        text,
        f"{text}\n{text}",
    ]
    assert read(write("other.csv", f"k;v\n1;{text}\n"))["v"] == [text]


BLANK = ["", " ", ",,", "\xa0,\ufeff", '"",""', '" "', "\x1a", "\t"]
NEARLY_BLANK = ['""""', '","', '\xa0"",', '"" "",', '"\n\n",', ";", "\xc2", '""x,', "1,2"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("feed.csv", {}),
        ("feed.csv", {"quote": "none"}),
        ("feed.jsonl", {}),
        ("feed.txt", {"widths": ("k:1", "v:9")}),
        ("feed.txt", {"record_types": (("k", ("v",)),)}),
    ],
)
def test_skipping_blank_lines_in_bulk_changes_nothing(write, monkeypatch, name, options):
    rng = random.Random(0)
    monkeypatch.setattr("inlade.formats.csv.reader._PIECES", 2**19)  # of eight bytes
    monkeypatch.setattr("inlade.formats.encodings._CHUNK_BYTES", 8)
    lines = [rng.choice(BLANK * 5 + NEARLY_BLANK) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(300)]
    path = write(name, ('{"k": 1}' if name == "feed.jsonl" else "k,v") + "\n" + "".join(lines))
    quick = read(path, **options).table.to_pylist()
    monkeypatch.setattr(TextReader, "skip_blank_lines", lambda *_: None)
    assert quick == read(path, **options).table.to_pylist()
    assert len(quick) > 20


def test_rows_keep_their_lines_among_millions_of_blank_ones(write):
    gap = "\n" * 2_000_000
    assert read(write("feed.csv", f"{gap}k,v{gap}1,2{gap}3,4"))[LINE] == [4_000_001, 6_000_001]


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_a_bomb_is_refused_before_any_of_it_is_parsed(write, monkeypatch, pack):
    monkeypatch.setattr(batches, "_ALWAYS_ALLOWED", 2**20)
    path = write("feed.csv", pack(b"k,v\n" + b"1\n" * 2**20))
    with pytest.raises(FeedError, match="more than 500 times"), streams.open_file(str(path), Remote()):
        pass
