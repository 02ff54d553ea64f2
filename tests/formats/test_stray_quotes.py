"""Quotes that swallow rows stop the read; real cells of several lines do not."""

import io

import pytest
from formats.reading import is_known, read

from inlade.errors import FeedError, UsageError
from inlade.formats.csv.header import read_header
from inlade.formats.csv.reader import Body
from inlade.formats.encodings import TextReader
from inlade.model.feeds import FAULT, LINE, ReadOptions

HOSE = 'sku,name,qty\nA,"Best hose,1\nB,Tap,2\nC,Pipe 12",3\nD,Cap,4\n'
ROWS = [("A", '"Best hose', "1"), ("B", "Tap", "2"), ("C", 'Pipe 12"', "3"), ("D", "Cap", "4")]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("delimiter", ",;\t|§")
def test_each_reading_must_be_chosen(write, delimiter, end):
    path = write("a.csv", HOSE.replace(",", delimiter).replace("\n", end).encode())
    stated = {"delimiter": delimiter} if delimiter == "§" else {}
    with pytest.raises(FeedError, match=r"line 2: .* runs to line 4.* --quote none.* --quote '\"'"):
        read(path, **stated)
    plain = read(path, quote="none", **stated)
    assert (plain.rows, plain[LINE]) == (ROWS, [2, 3, 4, 5])
    cell = "Best hose,1\nB,Tap,2\nC,Pipe 12".replace(",", delimiter).replace("\n", end)
    assert read(path, quote='"', **stated).rows == [("A", cell, "3"), ROWS[3]]


@pytest.mark.parametrize("block_bytes", [1, 7, 16, 25, 40, 2**20])
def test_block_ends_make_no_difference(block_bytes):
    def rows(**options):
        text = TextReader(io.BytesIO(HOSE.encode()), "a.csv", None)
        body = Body(text, read_header(text, ReadOptions(**options), ",", is_known), block_bytes)
        found = [tuple(row.values())[:3] for batch in body.batches() for row in batch.to_pylist()]
        return found, body.counted

    with pytest.raises(FeedError, match="--quote"):
        rows()
    assert rows(quote="none") == (ROWS, 4)


@pytest.mark.parametrize(
    "content",
    [
        'sku,name\nA,"Best hose\nC,Pipe 12"\n',
        'name,qty\n"Best hose,1\nPipe 12",3\n',
        'sku,name,qty\nA,"Best hose,\nC,Pipe 12",\n',
        'sku,name,qty\nA,"Best hose,1\n\nB,Tap\nC,Pipe 12",3\n',
        'sku,name,qty\nA,"Best hose,1\nB,Tap,2\nC,Pipe,3"\n',
        'sku,name,qty\nA,"Best hose,n/a\nC,Pipe 12",3\nD,Cap,4\n',
        'sku,name,qty,\nA,"Best hose,1,\nC,Pipe 12",3,\n',
        'sku, name, qty\nA, "Best hose, 1\nB, Tap, 2\nC, Pipe 12", 3\nD, Cap, 4\n',
        'sku,name,qty\nA,",1\nB,",2\n',
        'sku\n"A\nB\nC"\n',
        'sku,"name,qty\nA,Pipe 12",3\nB,Tap,2\n',
        "sku,name,qty\n" + "X,Nut,1\n" * 30_000 + 'A,"Best hose,1\nC,Pipe 12",3\n',
    ],
    ids=lambda content: content[-45:],
)
def test_swallowed_rows_stop_the_read(write, content):
    with pytest.raises(FeedError, match="look like whole records"):
        read(write("a.csv", content))


@pytest.mark.parametrize(
    "cell",
    [
        "12 Main St\nSpringfield",
        "12 Main St\nSpringfield, IL",
        "12 Main St\nSpringfield, IL, USA",
        "12 Main St,\nSpringfield,\nIL",
        "Strong, light\nRed, green\nCheap, too",
        "12 Main St\nSpringfield,IL",
        "Sizes\n\nin stock:\nsmall,large\nand more",
        '{\n"a":1,\n"b":2,"c":3\n}',
        "ends in a line break\n",
    ],
)
@pytest.mark.parametrize("row", ["1,{}", "1,{},5", "1,x,{}"])
def test_real_cells_of_several_lines_load(write, cell, row):
    header = "sku,name,qty"[: 8 if row.count(",") == 1 else None]
    quoted = '"' + cell.replace('"', '""') + '"'
    feed = read(write("a.csv", f"{header}\n{row.format(quoted)}\n{row.format('y')}\n"))
    assert feed.rows == [tuple(part.format(text) for part in row.split(",")) for text in (cell, "y")]


def test_without_quotes_no_quote_is_a_fault(write):
    path = write("a.tsv", 'sku\tname\nA\t"Best" hose\nB\t"Tap"\nC\t"Pipe\n')
    with pytest.raises(FeedError, match=r"never closed.* --quote none"):
        read(path)
    assert read(path, quote="NONE").rows == [("A", '"Best" hose'), ("B", '"Tap"'), ("C", '"Pipe')]


@pytest.mark.parametrize("quote", "'^]\\")
def test_another_quote(write, quote):
    simple = "'sku','name'\nA,'O''Neil, 12\"'\nB,\"x\n".replace("'", quote)
    rows = [("A", f'O{quote}Neil, 12"'), ("B", '"x')]
    assert read(write("a.csv", simple), quote=quote).rows == rows
    feed = read(write("b.csv", simple + "C, 'a\nb' \nD,'a'x\n".replace("'", quote)), quote=quote)
    assert feed.rows[:3] == [*rows, ("C", "a\nb")]
    assert feed[FAULT][3].startswith("text follows a closing quote")


@pytest.mark.parametrize(
    "options",
    [{"quote": "''"}, {"quote": ""}, {"quote": "x"}, {"quote": ","}, {"quote": "^", "delimiter": "^"}],
)
def test_a_quote_that_cannot_be(write, options):
    with pytest.raises(UsageError, match="--quote"):
        read(write("a.csv", HOSE), **options)
