import json
import random

import pytest
from formats.contract import ReaderContract
from formats.reading import read

from inlade.errors import FeedError
from inlade.formats import encodings
from inlade.formats.json import scanner
from inlade.model.feeds import ABSENT, FAULT, LINE


class TestJson(ReaderContract):
    format, extension, has_header = "json", ".json", False

    def encode(self, headers, rows):
        return json.dumps([dict(zip(headers, row, strict=True)) for row in rows], indent=1).encode()


class TestJsonLines(ReaderContract):
    format, extension, has_header = "jsonl", ".jsonl", False

    def encode(self, headers, rows):
        return "".join(json.dumps(dict(zip(headers, row, strict=True))) + "\n" for row in rows).encode()

    def test_no_rows_still_give_a_batch(self, write):
        assert read(write("feed.jsonl", "[]\n")).rows == []

    @pytest.mark.parametrize("content", ["\ufeff", "\n \r\n"])
    def test_a_file_of_blank_lines_is_an_error(self, write, content):
        with pytest.raises(FeedError, match="is empty"):
            read(write("feed.jsonl", content))


A, B = '{"sku": "A", "qty": 1}', '{"sku": "B", "qty": 2}'


@pytest.mark.parametrize(
    "document",
    [
        f"[{A},{B}]",
        f"\ufeff\r\n [\r\n{A},\r\n{B},\r\n]\r\n",
        f"[{A},{B}]".encode("utf-16"),
        f"{A}\n{B}\n",
        f"[{A}][{B}]",
        f'{{"items": [{A},{B}]}}',
        '{"name": "export", "errors": [], "links": [{"href": "x"}], '
        f'"data": {{"items": [{A},{B}]}}, "n": 2}}',
        f'{{"items": [{A}]}}\n{{"items": [{B}]}}',
    ],
)
def test_the_records_are_found(write, document):
    assert read(write("feed.json", document)).rows == [("A", "1"), ("B", "2")]


@pytest.mark.parametrize("path", ["pages.items", "$.pages[*].items[*]"])
@pytest.mark.parametrize("name", ["feed.json", "feed.jsonl"])
def test_a_path_leads_through_lists(write, path, name):
    document = f'{{"other": [{A}], "pages": [{{"items": [{A}]}}, {{"items": null}}, {{"items": [{B}]}}]}}'
    assert read(write(name, document), records=path).rows == [("A", "1"), ("B", "2")]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (f'{{"added": [{A}], "removed": [{{"sku": "B"}}]}}', "at added or at removed. Choose with --records"),
        ('{"sku": {"0": "A"}, "qty": {"0": 1}}', "orient='records'"),
        ('{"sku": ["A", "B"], "qty": [1, 2]}', "no list of records"),
        ('[["sku", "qty"], ["A", 1]]', "line 1: the record is not a JSON object"),
        (f"[{A},\n{B}", "line 2: this is not valid JSON: it ends early"),
        (f'[{A},\n{{"sku": "B', "line 2: this is not valid JSON: it ends early"),
        (f"[{A},\n\n{{'sku': 'B'}}]", "line 3: this is not valid JSON: Expecting property name"),
        (f"[{A}\n{B}]", "line 2: this is not valid JSON: Expecting ','"),
        ("[" + '{"a":' * 101 + "1" + "}" * 101 + "]", "limit of 100 levels"),
        ("[" * 100_000, "limit of 100 levels"),
        ('{"a":' * 100_000, "limit of 100 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_is_named(write, document, message):
    with pytest.raises(FeedError, match=message):
        read(write("feed.json", document))


def test_an_error_in_place_of_the_records_is_no_empty_feed(write):
    with pytest.raises(FeedError, match="has no items"):
        read(write("feed.json", '{"error": "quota"}'), records="items")


def test_numbers_keep_every_digit(write):
    numbers = ["12345678901234.567891", "9007199254740993", "1.50", "-0", "1e400", "0.000731"]
    document = "[" + ",".join(f'{{"v": {each}, "k": [{each}]}}' for each in numbers) + "]"
    assert read(write("feed.json", document)).rows == [(each, f"[{each}]") for each in numbers]


def test_nested_fields_absent_ones_and_nulls(write):
    records = [
        {"sku": "A", "size": {"cm": {"high": 1}}, "ok": True},
        {"sku": "B", "size": None},
        {"sku": "C", "size": {}, "ok": None},
    ]
    feed = read(write("feed.json", json.dumps(records, indent=1)))
    assert feed.layout.columns == ("sku", "size.cm.high", "ok")
    assert feed.rows == [("A", "1", "true"), ("B", None, None), ("C", None, None)]
    assert feed[ABSENT] == [None, ["ok"], None]
    assert feed[LINE] == [2, 11, 15]


def test_an_object_that_the_table_knows_stays_whole(write):
    feed = read(write("feed.json", '[{"v": {"a": 1.0, "b": [null, "é"]}}]'))
    assert (feed.layout.columns, feed.rows) == (("v",), [('{"a": 1.0, "b": [null, "é"]}',)])


def test_a_bad_record_costs_itself(write):
    lines = [A, '{"sku": "X", "sku": "Y"}', "", '{"sku": ', "7", '{"sku": "\\ud800"}', B]
    feed = read(write("feed.jsonl", "\r\n".join(lines)))
    assert feed[LINE] == [1, 2, 4, 5, 6, 7]
    assert feed[FAULT] == [
        None,
        "the record has sku twice",
        "the line is not valid JSON: Expecting value",
        "the record is not a JSON object",
        "sku has half a surrogate pair, which is no character",
        None,
    ]


def test_where_the_text_is_cut_into_pieces_changes_nothing(write, monkeypatch):
    draw = random.Random(8)
    values = ['"a\\"\\n,]}é😀"', "-12345.678e10", "true", "null", '"\\ud83d\\ude00"', '[1, {"x": 2}]']
    records = [f'{{"k": {draw.choice(values)},{draw.choice(["", chr(10)])} "v": {n}}}' for n in range(200)]
    path = write("feed.json", '{"count": 1234567890, "items": [' + ",\n".join(records) + "]}")
    whole = read(path)
    monkeypatch.setattr(scanner, "_AHEAD", 1)
    for size in (1, 3, 7, 50):
        monkeypatch.setattr(encodings, "_CHUNK_BYTES", size)
        assert read(path).table == whole.table
    assert whole["v"] == list(map(str, range(200)))


@pytest.mark.parametrize("data", ['[["A", 1]]', '{"A": {"qty": 1}}', '{"sku": {"0": "A"}}'])
def test_an_empty_list_beside_rows_of_another_shape_is_no_empty_feed(write, data):
    with pytest.raises(FeedError, match="holds no list of records"):
        read(write("feed.json", f'{{"ok": true, "errors": [], "data": {data}}}'))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    ['[{"a": "1"}, {"a": "2"}]', '[{"a": "1"},\n{"a": "2"}]', json.dumps([{"a": "1"}, {"a": "2"}], indent=2)],
)
def test_an_array_in_a_file_named_as_json_lines(write, text, encoding):
    assert read(write("a.jsonl", text.encode(encoding)))["a"] == ["1", "2"]
