"""Files whose lines start with the code of their record's type."""

import pytest
from formats.reading import is_known, read
from support.loads import counts

import inlade
from inlade.errors import FeedError, UsageError
from inlade.formats.batches import COLUMN, REASON
from inlade.formats.rejects.file import MEND_ME, write_rejects
from inlade.model.feeds import CELLS, FAULT, LINE, ReadOptions
from inlade.sources.files import open_files

TYPES = (("H", ("number", "day")), ("L", ("sku", "qty", "note")), ("T", ("rate",)), ("EOF", ()))
WIDTHS = (
    ("H", ("number:4", "day:3")),
    ("L", ("sku:1", "qty:1", "note:1")),
    ("T", ("rate:2-3",)),
    ("EOF", ()),
)
CHILDREN = ("L", "L/T")
ORDERS = "EOF,x\nH,1001,Mon\nL,A,1,x\nT,19\nL,B,2,y\nEOF\nT,07\nH,1002,Tue\nEOF,2,orders\n"
ROWS = [
    ("#1", "1001", "Mon", "list", "", "", "", "", ""),
    ("#1/L[1]", "", "", "", "A", "1", "x", "list", ""),
    ("#1/L[1]/T[1]", "", "", "", "", "", "", "", "19"),
    ("#1/L[2]", "", "", "", "B", "2", "y", "list", ""),
    ("#1/L[2]/T[1]", "", "", "", "", "", "", "", "07"),
    ("#2", "1002", "Tue", "list", "", "", "", "", ""),
]


@pytest.fixture
def orders(write):
    def read_orders(text, **options):
        return read(write("orders.txt", text), **{"record_types": TYPES, "children": CHILDREN} | options)

    return read_orders


@pytest.mark.parametrize(
    ("text", "types"),
    [
        *((ORDERS.replace(",", delimiter), TYPES) for delimiter in ",;|\t"),
        (ORDERS.replace("\n", ",\r\n"), TYPES),
        ("".join(line + "," * (3 - line.count(",")) + "\n" for line in ORDERS.splitlines()), TYPES),
        (ORDERS.replace(",", ""), WIDTHS),
    ],
)
def test_each_record_is_a_row_under_its_parent(orders, text, types):
    found = orders(text, record_types=types)
    assert " ".join(found.layout.columns) == "_record number day L L/sku L/qty L/note L/T L/T/rate"
    assert (found.rows, found[LINE]) == (ROWS, [2, 3, 4, 5, 7, 8])


def test_documents_go_on_across_batches_and_skipped_types_are_counted(write, monkeypatch):
    monkeypatch.setattr("inlade.formats.record_types._BATCH_CELLS", 1)
    options = ReadOptions(record_types=TYPES, children=CHILDREN)
    with open_files([str(write("orders.txt", ORDERS))], options, is_known) as feed:
        assert [row for batch in feed.batches for row in batch["_record"].to_pylist()] == [r[0] for r in ROWS]
        assert [(row.line, row.cells, row.count) for row in feed.skipped()] == [(1, ("EOF",), 3)]


@pytest.mark.parametrize(
    ("line", "record", "fault", "next_record"),
    [
        ("X,1002,Tue", "#1/?[1]", "type 'X' is not in --record-types", "#1/L[1]"),
        ("EOF2H,1002,Tue", "#1/?[1]", "type 'EOF2H'", "#1/L[1]"),
        ("T,19", "#1/?[1]", "no record of type L before it", "#1/L[1]"),
        ("L,A,1", "#1/L[1]", "2 fields where the type L has 3", "#1/L[2]"),
        ("L,A,1,x,", "#1/L[1]", "4 fields where", "#1/L[2]"),
        ('L,"A"x,1,x', "#1/L[1]", "closing quote", "#1/L[2]"),
        ("H,1002", "#2", "--short-rows pad", "#2/L[1]"),
    ],
)
def test_a_faulty_record_stays_in_its_document(orders, line, record, fault, next_record):
    found = orders(f"H,1001,Mon\n{line}\nL,B,2,y\n")
    assert found["_record"] == ["#1", record, next_record]
    assert fault in found[FAULT][1]
    assert found[FAULT][::2] == [None, None]
    assert found[CELLS][1][0] == record
    assert len(found[CELLS][1]) >= len(found.layout.columns)


def test_a_child_before_any_parent_is_a_faulty_document(orders):
    found = orders("L,A,1,x\nL,B,1,x\nH,1001,Mon\nL,C,1,x\n")
    assert found["_record"] == ["#1", "#2", "#3", "#3/L[1]"]
    assert [bool(fault) for fault in found[FAULT]] == [True, True, False, False]


def test_faults_in_fixed_width(orders):
    found = orders("H1001Mon\nLA1xmore\nX1002\n", record_types=WIDTHS)
    assert found["_record"] == ["#1", "#1/L[1]", "#1/?[1]"]
    assert [cells and "".join(cells[4:]) for cells in found[CELLS]] == [None, "A1xlistmore", "X1002"]


def test_stray_quotes_do_not_swallow_a_parent(orders):
    with pytest.raises(FeedError, match="look like whole records"):
        orders('H,1001,Mon\nL,A,1,"Best\nH,1002,Tue\nL,B,1,12"\n')


def test_its_rejects_file_is_mended_and_read_under_the_same_options(orders, tmp_path):
    found = orders("H;1001;Mon\nL;A;1\n", delimiter=";")
    table = found.table.append_column(COLUMN, [["", ""]]).append_column(REASON, [["a", "b"]])
    write_rejects(path := tmp_path / "rejects.csv", found.layout, table.to_batches())
    assert orders(path.read_text(), delimiter=";")["_record"] == ["#1", "#1/L[1]"]
    mended = orders(path.read_text().replace(f",{MEND_ME}", ""), delimiter=";")
    assert mended.rows == [ROWS[0], ("#1/L[1]", "", "", "", "A", "1", "", "list", "")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"children": ("N",)}, "no fields for the child N"),
        ({"children": ("L", "T", "L/T")}, "only one level"),
        ({"record_types": (("H", ("l",)), *TYPES[1:])}, "name 'L' twice"),
        ({"record_types": (("H", ("a:1", "b")), *TYPES[1:])}, "no width for 'b'"),
        ({"header_row": 2}, "does not go with"),
        ({"delimiter": "|", "record_types": TYPES[:3]}, "none of the first lines"),
    ],
)
def test_options_that_cannot_be_right(orders, options, message):
    with pytest.raises((UsageError, FeedError), match=message):
        orders(ORDERS, **options)


def test_without_children_the_first_type_loads_alone(db, write):
    db.execute("create table orders (number integer primary key, day text)")
    [result] = inlade.load(write("orders.txt", ORDERS), db.url, record_types=dict(TYPES)).imports
    assert counts(result) == {"inserted": 2, "skipped": 7}
    assert list(result.warnings) == ["Skipped, as they go into no table: the records of type EOF, L, T."]
    assert db.rows("select number, day from orders order by 1") == [(1001, "Mon"), (1002, "Tue")]
