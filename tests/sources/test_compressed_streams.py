"""A compressed file of several streams gives all their rows, or an error."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile

import pyarrow as pa
import pytest
from formats.reading import read

from inlade.errors import FeedError
from inlade.sources.paths import find_files

COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
FIRST, SECOND, ROWS = b"k\n1\n2\n", b"3\n4\n", [("1",), ("2",), ("3",), ("4",)]


@pytest.mark.parametrize("extension", COMPRESS)
def test_all_streams_are_read(write, extension):
    content = b"".join(map(COMPRESS[extension], (FIRST, b"", SECOND)))
    assert read(write(f"a.csv.{extension}", content)).rows == ROWS


@pytest.mark.parametrize(("extension", "padding"), [("gz", 4), ("xz", 4), ("bz2", 4), ("bz2", 2**17)])
def test_padding_between_streams_is_passed_over(write, monkeypatch, extension, padding):
    content = b"".join(COMPRESS[extension](part) + bytes(padding) for part in (FIRST, SECOND))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read(write(f"a.csv.{extension}", content)).rows == read("-").rows == ROWS


@pytest.mark.parametrize("extension", COMPRESS)
def test_a_damaged_second_stream_is_an_error(write, extension):
    first, second = map(COMPRESS[extension], (FIRST, SECOND))
    cut = [second[:size] for size in (1, 4, len(second) // 2, len(second) - 1)]
    flipped = [second[:at] + bytes([second[at] ^ 255]) + second[at + 1 :] for at in (0, 2, len(second) - 6)]
    for damaged in (*cut, *flipped, bytes(4) + second[4:]):
        with pytest.raises(FeedError, match="truncated or damaged"):
            read(write(f"a.csv.{extension}", first + damaged))


def test_bzip2_that_is_longer_than_one_read(write):
    numbers = [str(number) for number in range(100_000)]
    content = bz2.compress("\n".join(["k", *numbers]).encode(), 1)
    assert read(write("a.csv.bz2", content))["k"] == numbers


class Pipe(io.BytesIO):
    """A zip that is written to a pipe has a descriptor after each member."""

    def seek(self, *_):
        raise OSError


def zipped(names, stream=io.BytesIO):
    with zipfile.ZipFile(content := stream(), "w") as archive:
        for name in names:
            archive.writestr(name, FIRST)
    return content.getvalue()


@pytest.mark.parametrize("stream", [io.BytesIO, Pipe])
def test_a_zip_with_files_that_its_index_hides_is_an_error(write, stream):
    both = bytearray(zipped(["a.csv", "b.csv"], stream))
    assert len(find_files([write("sound.zip", bytes(both))])) == 2
    assert len(find_files([write("self-extracting.zip", b"#!/bin/sh\n" + both)])) == 2
    both[both.index(b"PK\x01\x02") + 32] = 128  # the first entry's comment now covers the second entry
    for content in (bytes(both), zipped(["a.csv"], stream) + zipped(["b.csv"], stream)):
        with pytest.raises(FeedError, match=r"damaged|truncated"):
            find_files([write("a.zip", content)])
        with pytest.raises(FeedError, match=r"damaged|truncated"):
            read(write("unnamed", content))
