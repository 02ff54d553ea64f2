"""JSON and XML give a row for each record, at whatever level."""

import csv
import json

import pytest
from formats.documents import KNOWN, by_record, read_documents
from formats.reading import read
from openpyxl import Workbook

from inlade.errors import FeedError
from inlade.formats.batches import COLUMN, REASON
from inlade.formats.rejects.file import write_rejects
from inlade.model.feeds import ABSENT, CELLS, FAULT, LINE

ORDERS = [
    {"number": "1", "lines": [{"sku": "A", "taxes": [{"rate": 7}]}, {"sku": "B", "qty": 2}]},
    {"number": "2", "lines": []},
    {"number": "3"},
]
ROWS = [
    ("#1", {"number": "1", "lines": "2"}),
    ("#1/lines[1]", {"sku": "A", "taxes": "1"}),
    ("#1/lines[1]/taxes[1]", {"rate": "7"}),
    ("#1/lines[2]", {"sku": "B", "qty": "2"}),
    ("#2", {"number": "2", "lines": "0"}),
    ("#3", {"number": "3"}),
]
JSON_LINES = "\n".join(map(json.dumps, ORDERS))
XML_ORDER = """<order number="1"><Lines>
<line sku="A"><taxes>
<tax><rate>7</rate></tax></taxes></line>
<line><sku>B</sku><qty>2</qty></line>
</Lines></order>"""
XML = f'<orders>{XML_ORDER}\n<order number="2"><lines/></order>\n<order number="3"/></orders>'


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("o.jsonl", JSON_LINES, [1, 1, 1, 1, 2, 3]),
        ("o.json", JSON_LINES.replace("lines", "Lines"), [1, 1, 1, 1, 2, 3]),
        ("o.json", json.dumps(ORDERS, indent=1), [2, 5, 8, 13, 19, 23]),
        ("o.json", json.dumps({"orders": ORDERS}, indent=1).replace("\n", "\r\n"), [3, 6, 9, 14, 20, 24]),
        ("o.json", json.dumps({"lines": ORDERS}), [1] * 6),
        ("o.xml", XML, [1, 2, 3, 4, 6, 7]),
    ],
    ids=range(6),
)
def test_each_record_is_a_row_with_its_own_line(write, name, text, lines):
    feed = read_documents(write(name, text))
    assert by_record(feed) == ROWS
    assert feed[LINE] == lines
    assert feed[ABSENT] == [None, ["lines/qty"], None, None, None, None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("o.json", json.dumps(ORDERS[0])),
        ("o.json", json.dumps({"status": "ok", "order": ORDERS[0]})),
        ("o.xml", XML_ORDER),
        ("o.xml", f"<orders>{XML_ORDER}</orders>"),
    ],
    ids=range(4),
)
def test_the_lines_of_a_single_order_are_not_taken_for_the_records(write, name, text):
    assert by_record(read_documents(write(name, text), known=(*KNOWN, "sku", "qty"))) == ROWS[:4]


def test_pages_count_only_top_level_records(write):
    feed = read_documents(write("o.json", json.dumps({"total_count": 4, "orders": ORDERS})))
    assert feed.layout.next_page == "total_count"


@pytest.mark.parametrize("indent", [None, 1])
def test_plain_items_single_objects_and_dotted_names(write, indent):
    children = ("tags", "details.items")
    text = json.dumps([{"tags": ["a", 1], "details": {"items": {"sku": "A"}, "note": "x"}}], indent=indent)
    feed = read_documents(write("o.json", text), children=children)
    assert by_record(feed, children) == [
        ("#1", {"details.note": "x", "tags": "2", "details.items": "1"}),
        ("#1/tags[1]", {"tags": "a"}),
        ("#1/tags[2]", {"tags": "1"}),
        ("#1/details.items[1]", {"sku": "A"}),
    ]


@pytest.mark.parametrize(
    ("text", "record", "fault"),
    [
        ('{"lines": "none"}', "#2", 'lines is "none", which is not a list'),
        ('{"lines": {}}', "#2", "lines is {}, which is not a list"),
        ('{"lines": [null]}', "#2/lines[1]", "an item of lines is null"),
        ('{"lines": [[1]]}', "#2/lines[1]", "an item of lines is [1]"),
        ('{"lines": [], "Lines": []}', "#2", "the record has lines twice"),
        ('{"lines": [{"sku": "A", "sku": "B"}]}', "#2/lines[1]", "the record has lines/sku twice"),
        ('{"lines/sku": "A"}', "#2", "has the name of a field of the list lines"),
        ('{"lines": [', "#2", "not valid JSON"),
    ],
)
def test_a_broken_list_is_a_fault_in_its_document(write, text, record, fault):
    feed = read_documents(write("o.jsonl", f"{json.dumps(ORDERS[0])}\n{text}"))
    faults = {key: text for (key, _), text in zip(by_record(feed), feed[FAULT], strict=True) if text}
    assert list(faults) == [record]
    assert fault in faults[record]


def test_a_faulty_parent_keeps_the_length_of_its_lists(write):
    feed = read_documents(write("o.jsonl", '{"number": 1, "number": 2, "lines": [{"sku": "A"}]}'))
    assert by_record(feed) == [("#1", {"lines": "1"}), ("#1/lines[1]", {"sku": "A"})]
    assert feed[CELLS][0] == ["#1", "2", "1", "", ""]


@pytest.mark.parametrize(
    ("name", "inside", "skus"),
    [
        ("lines", "<lines><line><sku>A</sku></line></lines>", ["A"]),
        ("lines", '<lines count="1"><item sku="A"/></lines>', ["A"]),
        ("lines", '<lines><count>1</count><line sku="A"/></lines>', ["A"]),
        ("lines", '<lines><goods sku="A"/><fee sku="B"/></lines>', ["A", "B"]),
        ("lines", '<lines sku="A"/><lines sku="B"/>', ["A", "B"]),
        ("lines", '<lines count="0">\n</lines>', []),
        ("lines", '<lines><line><field name="sku">A</field></line></lines>', ["A"]),
        ("lines.line", '<lines><line sku="A"/><line sku="B"/></lines>', ["A", "B"]),
        ("lines.line", "<lines><line><sku>A</sku></line></lines>", ["A"]),
        ("lines.line", "<lines/>", []),
        ("line", '<line sku="A"/><note>x</note><line sku="B"/>', ["A", "B"]),
        ("line", "<line><sku>A</sku></line>", ["A"]),
        ("line", '<line><field name="sku">A</field><field name="qty">1</field></line>', ["A"]),
        ("line", "", None),
        ("order", '<order sku="A"/>', ["A"]),
    ],
)
def test_xml_lists_are_wrapped_or_repeated(write, name, inside, skus):
    path = write("o.xml", f"<all><order><number>1</number>{inside}</order></all>")
    feed = read_documents(path, children=(name,), known=("number", f"{name}/sku"))
    (_, order), *lines = by_record(feed, (name,))
    assert (order["number"], order.get(name)) == ("1", None if skus is None else str(len(skus)))
    assert [line["sku"] for _, line in lines] == (skus or [])
    assert not any(feed[FAULT])


@pytest.mark.parametrize(
    "inside",
    [
        "<lines>none</lines>",
        '<lines><line sku="A"/><line/></lines>',
        '<lines><line sku="A"/></lines><lines><line sku="B"/></lines>',
        '<lines><line sku="A"/><fee sku="B"/></lines>',
    ],
)
def test_a_broken_xml_list_is_a_fault(write, inside):
    feed = read_documents(write("o.xml", f'<all><order number="1">{inside}</order></all>'))
    assert by_record(feed)[0][0] == "#1"
    assert len(list(filter(None, feed[FAULT]))) == 1


def test_xml_items_may_be_plain_values(write):
    path = write("o.xml", '<all><o number="1"><tags><tag>a</tag><tag lang="de">b</tag></tags></o></all>')
    rows = by_record(read_documents(path, children=("tags",)), ("tags",))
    assert [fields for _, fields in rows[1:]] == [{"tags": "a"}, {"tags": "b", "lang": "de"}]


@pytest.mark.parametrize(
    "fields",
    [
        '<field name="sku">A</field><field name="color">red</field>',
        '<attribute code="sku" value="A"/><property key="color"><value>red</value></property>',
        '<fields><field id="sku">A</field><field id="7" name="color">red</field></fields>',
        '<sku>A</sku><param name="color">red</param><param name="sku">other</param>',
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_an_attribute_names_a_field(write, fields, count):
    feed = read(write("f.xml", f"<rows>{f'<row>{fields}</row>' * count}</rows>"))
    assert (feed["sku"], feed["color"]) == (["A"] * count, ["red"] * count)


def test_a_named_field_that_repeats_is_like_any_other(write):
    feed = read(write("f.xml", '<r><i><field name="sku">A</field><field name="sku">B</field></i></r>'))
    assert feed[FAULT] == ["the record has sku 2 times; sku[] is their list"]


def test_an_element_that_is_mapped_or_has_a_name_of_its_own_is_not_renamed(write):
    path = write("f.xml", '<r><i><brand name="sku">A</brand><param name="qty">1</param></i></r>')
    feed = read_documents(path, children=(), known=("sku", "qty", "param[]"), records="i")
    assert feed.layout.columns == ("brand", "brand.name", "param[]", "param.name")


def test_an_id_or_a_code_that_names_no_column_stays_a_value(write):
    feed = read(write("f.xml", '<r><i sku="A"><value code="EUR">3</value><field id="7">x</field></i></r>'))
    assert feed.layout.columns == ("sku", "value", "value.code", "field", "field.id")


def test_several_files_lack_only_the_columns_of_a_rows_own_level(write):
    first = write("a.jsonl", json.dumps(ORDERS[0]))
    second = write("b.jsonl", '{"note": "x", "lines": [{"sku": "C"}]}')
    feed = read_documents(first, second)
    assert by_record(feed) == [*ROWS[:4], ("#1", {"note": "x", "lines": "1"}), ("#1/lines[1]", {"sku": "C"})]
    assert feed[ABSENT] == [["note"], ["lines/qty"], None, None, ["number"], ["lines/qty"]]


def test_files_that_hold_their_lists_differently_are_not_one_feed(write):
    with pytest.raises(FeedError, match="hold their lists in different ways"):
        read_documents(write("a.xml", XML), write("b.csv", "number,lines\n4,[]\n"))


@pytest.mark.parametrize("saved_as", ["csv", "xlsx", "json"])
def test_a_rejects_file_of_documents_is_read_as_it_was_written(write, tmp_path, saved_as):
    sent = read_documents(
        write("o.jsonl", JSON_LINES + '\n{"number": 4, "number": 5, "lines": [{"sku": "C"}]}')
    )
    rejects = sent.table.append_column(COLUMN, sent.table[FAULT]).append_column(REASON, sent.table[FAULT])
    write_rejects(path := tmp_path / "rejects.csv", sent.layout, rejects.to_batches())
    headers, *rows = csv.reader(path.read_text().splitlines())
    if saved_as == "xlsx":
        book = Workbook()
        for row in [headers, *rows]:
            book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
        book.save(path := tmp_path / "rejects.xlsx")
    elif saved_as == "json":
        path = write(
            "rejects.json", json.dumps([dict(zip([*headers, ""], row, strict=False)) for row in rows])
        )
    feed = read_documents(path)
    assert by_record(feed) == by_record(sent)
    assert feed[ABSENT] == sent[ABSENT]
    assert [bool(fault) for fault in feed[FAULT]] == [False] * 6 + [True, False]
