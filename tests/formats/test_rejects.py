import csv
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from formats.reading import drain, read
from hypothesis import given
from hypothesis import strategies as st

from inlade.errors import StorageError
from inlade.formats.batches import COLUMN, REASON
from inlade.formats.frames import open_frame
from inlade.formats.rejects.file import write_rejects
from inlade.model.feeds import ABSENT, CELLS, FAULT


def reject_all(feed, path, **options):
    count = feed.table.num_rows
    table = feed.table.append_column(COLUMN, pa.nulls(count, pa.string()))
    table = table.append_column(REASON, pa.repeat('"x" is wrong, sorry', count))
    write_rejects(path, feed.layout, table.to_batches(), **options)
    return path


def from_frame(source):
    with open_frame(source) as feed:
        return drain(feed)


def cells_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_formulas_are_escaped_but_negative_numbers_are_not(write, tmp_path):
    source = write("a.csv", "sku,=v\n=1+1,-2.5\n'@x,-2+3\n'tis, +1\n")
    origin = [[str(source), line, "", '"x" is wrong, sorry'] for line in "234"]
    assert cells_of(reject_all(read(source), tmp_path / "r.csv")) == [
        ["_file", "_line", "_column", "_reason", "sku", "'=v"],
        [*origin[0], "'=1+1", "-2.5"],
        [*origin[1], "''@x", "'-2+3"],
        [*origin[2], "'tis", "' +1"],
    ]


texts = st.lists(st.sampled_from([*"'=+-@\t\r\n\", ;1é\0", "(not sent)"]), max_size=4).map("".join)


@pytest.mark.slow
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_comes_back(tmp_path, rows, delimiter):
    feed = from_frame([{"=k": k, "v": v} for k, v in rows])
    again = read(reject_all(feed, tmp_path / "r.csv", delimiter=delimiter))
    assert (again.layout.headers, again.rows, again[ABSENT]) == (("=k", "v"), rows, [None] * len(rows))


def test_it_is_known_whatever_the_options_say(write, tmp_path):
    path = reject_all(read(write("a.csv", "k,v\né,1\n")), tmp_path / "r.parquet", byte_order_mark=True)
    again = read(path, format="parquet", delimiter="|", header_row=3, encoding="cp1252")
    assert (again.rows, again.layout.is_rejects_file) == ([("é", "1")], True)


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16")])
def test_it_is_known_after_a_spreadsheet_saves_it(write, tmp_path, delimiter, encoding):
    path = reject_all(read(write("a.csv", "k,v\n=é,1\nB,2,3\n")), tmp_path / "r.csv")
    rows = [row + [""] * (7 - len(row)) for row in cells_of(path)]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    again = read(path)
    assert (again.layout.columns, again.rows[0]) == (("k", "v"), ("=é", "1"))
    assert again[CELLS] == [None, ["B", "2", "3"]]


@pytest.mark.parametrize("record", ["=B", "B,2,=3", "B,2,", '=B,"2"x', '"=a,b","=2"x,9', '"a\nb","2"x'])
def test_a_faulty_record_stays_faulty(write, tmp_path, record):
    first = feed = read(write("a.csv", f"k,v\nA,1\n{record}\nC,3\n"))
    for _ in range(2):
        path = reject_all(feed, tmp_path / "r.csv")
        assert not [cell for row in cells_of(path) for cell in row if cell.startswith("=")]
        feed = read(path)
        assert (feed.rows, feed[CELLS]) == (first.rows, first[CELLS])


def test_a_mended_record_is_read(write, tmp_path):
    path = reject_all(read(write("a.csv", 'k,v\nA,"1"x\nB,2,3\n')), tmp_path / "r.csv")
    path.write_text(path.read_text().replace('"1"x', "1").replace("B,2,3", "B,2"))
    assert read(path).rows == [("A", "1"), ("B", "2")]


def test_a_fault_that_is_not_in_the_count_of_cells_stays(tmp_path):
    feed = from_frame([{"k": "A", "v": "\ud800"}])
    assert read(reject_all(feed, tmp_path / "r.csv"))[FAULT] != [None]


def test_a_column_that_was_not_sent_stays_absent(tmp_path):
    feed = from_frame([{"k": "A"}, {"k": "B", "v": None}])
    again = read(reject_all(feed, tmp_path / "r.csv"))
    assert (again.rows, again[ABSENT]) == ([("A", ""), ("B", "")], [["v"], None])


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([Decimal("0.000000010"), None]), "0.000000010"),
        (pa.array([b"\xff\0", None]), "\\xff00"),
        (pa.array([date(2027, 5, 1), None]), "2027-05-01"),
        (pa.array([timedelta(hours=25), None]), "0 days 25:00:00.000000"),
        (pa.array([{"a": [1, None]}, None]), '{"a": [1, null]}'),
        (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), '{"a": 1}'),
        (pa.array(["x", None]).dictionary_encode(), "x"),
        (pa.array(["x", None], pa.string_view()), "x"),
        (pa.array([0.1, None]), "0.1"),
        (pa.nulls(2), ""),
    ],
)
def test_typed_values_are_written_as_text(tmp_path, column, text):
    assert read(reject_all(from_frame(pa.table({"v": column})), tmp_path / "r.csv"))["v"] == [text, ""]


def test_a_failed_write_leaves_the_old_file(write, tmp_path):
    def interrupted():
        yield from ()
        raise KeyboardInterrupt

    path = write("r.csv", "k,v\n")
    with pytest.raises(KeyboardInterrupt):
        write_rejects(path, read(path).layout, interrupted())
    with pytest.raises(StorageError, match="--rejects"):
        write_rejects(path / "below.csv", read(path).layout, [])
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "k,v\n")
