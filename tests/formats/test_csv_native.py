"""The fast path gives what Python's `csv` gives, wherever blocks and chunks happen to end."""

import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inlade.errors import FeedError
from inlade.formats.csv import reader as csv_native
from inlade.formats.csv.header import Header
from inlade.formats.csv.reader import Body
from inlade.formats.csv.records import is_blank
from inlade.formats.encodings import TextReader, count_lines
from inlade.model.feeds import LINE, ReadOptions


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(3)


class PythonOnly(Body):
    def _parse_natively(self, block):
        return None


def parse(body_type, content, block_bytes, delimiter=",", padded=False, escape=None, short_rows=None):
    text = TextReader(Trickle(b"\xef\xbb\xbf" + content.encode()), "a.csv", None)
    text.skip(len(text.peek(1)), 1)
    header = Header(delimiter, ("k", "v"), 1, padded, padded, escape=escape)
    body = body_type(text, header, block_bytes, ReadOptions(escape=escape, short_rows=short_rows))
    try:
        return pa.Table.from_batches(body.batches()).to_pylist(), body.counted
    except FeedError as error:
        return str(error)


line_ends = st.sampled_from(["\n", "\r\n", "\r"])
tame = ["a", "é", "k", "v", "", " ", " a", '"a"', '""', '"k"', '"a,b"', '"a""b"', 'a"b', "\\", "NA"]
wild = ['"', '"a"x', ' "a"', '"a" ', '"a\nb"', '"a\r\nb"', "\0", "\ufeff", "\ufeffk", ",", "\t", "\xa0"]
cells = st.sampled_from(tame * 3 + wild + ['"a\\"b"', "a\\,b"])
lines = st.one_of(*[st.lists(cells, min_size=2, max_size=2)] * 2, st.lists(cells, max_size=3))


@settings(max_examples=600)
@given(
    st.lists(st.tuples(line_ends, lines), max_size=8),
    st.integers(1, 40),
    st.sampled_from(",;\t| "),
    st.tuples(st.booleans(), st.sampled_from([None, "\\"]), st.sampled_from([None, "pad"])),
)
def test_both_parsers_agree(rows, block_bytes, delimiter, options):
    content = ("k,v" + "".join(end + ",".join(row) for end, row in rows)).replace(",", delimiter)
    expected = parse(PythonOnly, content, 2**20, delimiter, *options)
    assert parse(Body, content, block_bytes, delimiter, *options) == expected


texts = st.text('ab ,"\r\né', max_size=5)


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.tuples(texts, texts), max_size=8), st.integers(1, 40), st.booleans())
def test_what_csv_writes_is_read_as_csv_reads_it(rows, block_bytes, quote_all):
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(file := io.StringIO(newline=""), quoting=quoting).writerows([("k", "v"), *rows])
    file.seek(0)
    reader, expected = csv.reader(file, strict=True), []
    next(reader)
    for _ in rows:
        line, row = reader.line_num + 1, next(reader)
        expected += [] if is_blank(row) else [(line, *row)]
    found, counted = parse(Body, file.getvalue(), block_bytes)
    assert ([(row[LINE], row["k"], row["v"]) for row in found], counted) == (expected, len(expected))


@pytest.mark.parametrize(
    ("block", "served"),
    [
        (b"a,b\nc,d", True),
        (b'"a","b"\r\n"c,""","d"\r\n', True),
        (b'5" nail, b\n', True),
        (b'a,"b\nc",d\n', False),
        (b'a,"b"x\n', False),
        (b'a, "b"\n', False),
        (b"a,b\n\nc,d\n", False),
    ],
)
def test_which_blocks_arrow_serves(block, served):
    assert (csv_native.parse_block(block, count_lines(block), ",") is not None) == served
