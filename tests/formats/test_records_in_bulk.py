"""Reading records by column, and packing rare fields, give what reading them one by one gives."""

import json
import random
from contextlib import contextmanager
from decimal import Decimal

import pytest
from formats.reading import drain

from inlade.errors import FeedError
from inlade.formats import record_spool
from inlade.formats.dicts import open_dicts
from inlade.formats.json import columns, reader, records, scanner
from inlade.formats.rare_fields import PackedBatches
from inlade.formats.xml import events, fields, shapes
from inlade.model.feeds import ReadOptions
from inlade.sources.files import open_files

KNOWN = {"sku", "qty", "box.w", "tags[]", "kinds[*]", "doc", "lines/sku"}


def is_known(header):
    return header in KNOWN


def outcome(opening):
    try:
        with opening as feed:
            read = drain(feed)
    except FeedError as error:
        return str(error)
    return read.layout, read.table.schema, read.table.to_pylist(), feed.page_counts


@pytest.fixture
def compare(monkeypatch):
    """Holds both ways of reading equal, at a small scale, and counts what the quick one took."""
    taken = {"blocks": 0, "packed": 0}
    add_block, packed_batches = record_spool.RecordSpool.add_block, PackedBatches.__init__

    def counting(name, function):
        def counted(*arguments):
            taken[name] += 1
            return function(*arguments)

        return counted

    @contextmanager
    def patched(*settings):
        with monkeypatch.context() as patch:
            for setting in settings:
                patch.setattr(*setting)
            yield

    def check(opening, note):
        with patched(
            (records, "as_block", lambda *_: None),
            (scanner, "RUN_LENGTH", 0),
            (events.XmlEvents, "_parse_runs", lambda *_: 0),
            (fields.Flattener, "_flat_fields", lambda *_: None),
            (record_spool, "_FEWEST_RARE_FIELDS", 10**6),
        ):
            plain = outcome(opening())
        with patched(
            (record_spool.RecordSpool, "add_block", counting("blocks", add_block)),
            (PackedBatches, "__init__", counting("packed", packed_batches)),
            (columns, "_FEWEST_IN_GROUP", 1),
            (scanner, "RUN_LENGTH", 700),
            (reader, "RUN_LENGTH", 700),
            (events, "_CHUNK_BYTES", 900),
            (events, "_PIECE_BYTES", 200),
            (events, "_SHORTEST_RUN", 1),
            (record_spool, "_FEWEST_RARE_FIELDS", 2),
            (record_spool, "_FEWEST_RARE_CELLS", 0),
        ):
            assert outcome(opening()) == plain, note
        return taken

    return check


JSON_VALUES = ['"a"', '""', '"é\\n"', '"1.234"', "1.234", "-0", "1e400", "0.10", "12345678901234567890123"]
JSON_VALUES += ["null", "true", "false", "[]", '[1.50, {"a": null}]', "NaN"]
ODD_JSON = ['"\\ud800"', "{}", '{"w": 1}', '{"w": {"x": ""}}', '[{"sku": 1}, 2]', "[null]", "null", '""']
JSON_KEYS = ["sku", "qty", "box", "box.w", "doc", "lines", "Lines", "lines/sku", "_record", "more"]


def json_record(rng, oddness, space, depth=0):
    def items():
        parts = [json_record(rng, oddness, space, depth + 1) for _ in range(rng.randrange(3))]
        return f"[{f',{space}'.join(parts)}]"

    members = [("sku", rng.choice(JSON_VALUES)), ("qty", rng.choice(JSON_VALUES[3:7]))][: rng.randint(1, 5)]
    if not depth:
        members += [("box", f'{{"w": {rng.choice(JSON_VALUES)}}}'), ("lines", items())]
        members += [("more", f'{{"notes": {items()}}}')] * (rng.random() < 0.3)
    elif depth == 1 and rng.random() < 0.5:
        members.append(("taxes", items()))
    if rng.random() < oddness * 5:
        rare = f'{{"f{rng.randrange(9)}": {rng.choice(JSON_VALUES)}}}'
        members.append(("extra", rng.choice([rare, rare, "null", "{}"])))
    if rng.random() < oddness:
        odd = (rng.choice(JSON_KEYS), rng.choice(ODD_JSON))
        members[rng.randrange(3) :] = rng.choice([[odd], [odd, *members], []])
    if rng.random() < oddness / 3:
        return rng.choice(["7", "null", "[]"])
    return "{" + f",{space}".join(f'"{key}": {value}' for key, value in members) + "}"


def test_json(compare, tmp_path):
    for seed in range(25):
        rng = random.Random(seed)
        form, oddness = rng.choice(["lines", "list", "wrapped"]), rng.choice([0, 0.01, 0.04])
        space = " " if form == "lines" else rng.choice(["", "\n", "\r\n "])
        parts = [json_record(rng, oddness, space) for _ in range(50)]
        if rng.random() < 0.2:
            parts[rng.randrange(50)] = rng.choice(['{"sku": ', "", '{"sku": 1} 2'])
        listed = "[" + rng.choice([",", ",\n"]).join(parts) + "]"
        text = {"lines": "\n".join(parts), "list": listed, "wrapped": f'{{"total": 50, "data": {listed}}}'}
        path = tmp_path / ("feed.jsonl" if form == "lines" else "feed.json")
        path.write_bytes(text[form].encode())
        options = ReadOptions(children=rng.choice([(), ("lines",), ("more.notes", "lines", "lines/taxes")]))
        taken = compare(lambda: open_files([str(path)], options, is_known), seed)  # noqa: B023
    assert taken["blocks"] > 50
    assert taken["packed"] > 2


XML_TEXTS = ["a", "1.50", "é", " x ", "a\nb", "&lt;&amp;amp;&#233;&#x20AC;", "\xa0", "'>"]
ODD_TEXTS = ["", " ", "a\r\nb", "a\rb", "\t", "&#32;", "<![CDATA[]]>", "a<b>c</b>", "<!-- <row> -->"]
XML_FIELDS = [
    "<qty>{}</qty>",
    "<qty><![CDATA[{}]]></qty>",
    '<qty unit="{}">{}</qty>',
    "<qty unit='{}'/>",
    '<qty i:nil="true">{}</qty>',
    '<qty i:nil="false"/>',
    "<box>\n <w>{}</w><h/>\n</box>",
    "<box/>",
    '<g:price xml:lang="{}">{}</g:price>',
    "<note> </note>",
    "<id>{}</id>",
]
ODD_FIELDS = [
    "<tags>{}</tags>",
    "<kinds>{}</kinds><kinds>{}</kinds>",
    "<kinds>{}</kinds>",
    "<sku>{}</sku>",
    "<doc><p>{}</p></doc>",
    '<field name="qty">{}</field>',
    '<g:price xmlns:g="urn:other">{}</g:price>',
    "<row><sku>{}</sku></row>",
    "<![CDATA[<row><sku>1</sku></row><row><sku>2</sku></row><row><sku>3</sku></row>]]>",
    "{}",
]
BETWEEN = ["<!-- {0}{0}{0} -->", "<![CDATA[{0}{0}{0}]]>", "<other>{0}{0}{0}</other>", "<next>x</next>", "\r"]


def xml_document(rng, is_bare):
    oddness, gap = rng.choice([0, 0.01, 0.05]), rng.choice(["", "\n", "\r\n  "])
    choices = XML_FIELDS + ODD_FIELDS * (is_bare or rng.random() < 0.3)
    usual = rng.sample([field for field in choices if not (is_bare and "=" in field)], rng.randrange(4))
    start = "<row>" if is_bare else rng.choice(["<row>", '<row id="{}">', "<row\n>"])
    parts = []
    for _ in range(60):
        own = [start, "<sku>{}</sku>", *(field for field in usual if rng.random() < 0.9)]
        own += [rng.choice(XML_FIELDS + ODD_FIELDS)] * (rng.random() < oddness)
        own += ["<f{0}>x</f{0}>".format(rng.randrange(9))] * (rng.random() < oddness * 4)
        texts = [rng.choice(ODD_TEXTS[:6] if rng.random() < oddness else XML_TEXTS) for _ in range(12)]
        own += [f"<odd>{rng.choice(ODD_TEXTS)}</odd>"] * (rng.random() < oddness)
        parts.append(gap.join([*own, "</row>"]).format(*texts))
        parts += [rng.choice(BETWEEN).format("<row><sku>z</sku></row>")] * (rng.random() < oddness)
    if rng.random() < 0.15:
        parts[rng.randrange(60)] = f"<row><sku>{rng.choice(['&nbsp;', '&', ']]>', chr(1)])}</sku></row>"
    encoding = rng.choice(["utf-8"] * 4 + ["iso-8859-1", "utf-16"])
    head = f'<?xml version="1.0" encoding="{encoding}"?>'
    head += '<!DOCTYPE feed [<!ATTLIST sku kind CDATA "usual">]>' * (rng.random() < 0.1)
    spaces = 'xmlns:g="urn:g" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'
    spaces += ' xmlns="urn:feed"' * (rng.random() < 0.3)
    return f"{head}<feed {spaces}><total>60</total>{gap.join(parts)}</feed>".encode(encoding)


@pytest.mark.parametrize("most_shapes", [32, 0])  # without shapes, only bare elements make runs
def test_xml(compare, tmp_path, monkeypatch, most_shapes):
    path, bare, elements = tmp_path / "feed.xml", [], shapes.Run.elements
    monkeypatch.setattr(shapes, "_MAX_SHAPES", most_shapes)
    monkeypatch.setattr(shapes.Run, "elements", lambda run: bare.append(run) or elements(run))
    for seed in range(30):
        rng = random.Random(seed)
        path.write_bytes(xml_document(rng, is_bare=not most_shapes))
        options = ReadOptions(
            records=rng.choice([None, "row", "/feed/row"]), children=rng.choice([(), (), (), ("box",)])
        )
        taken = compare(lambda: open_files([str(path)], options, is_known), seed)  # noqa: B023
    assert (taken["blocks"] if most_shapes else len(bare)) > 20
    assert taken["packed"] > 2


def test_dicts(compare):
    values = [1, 2.5, "a", True, None, b"x", Decimal("1.50"), {"w": 1}, {}, object()]
    for seed in range(10):
        rng = random.Random(seed)
        rows = [
            {"sku": row, f"f{(kind := rng.randrange(20))}": values[kind % 10], "box": rng.choice(values[7:9])}
            | ({"f1": rng.choice(values)} if rng.random() < 0.05 else {})
            for row in range(60)
        ]
        taken = compare(lambda: open_dicts(rows, "rows", is_known), seed)  # noqa: B023
    assert taken["packed"] == 10


def test_a_long_run_keeps_each_line_and_digit(tmp_path):
    path = tmp_path / "feed.json"
    rows = (f'{{"sku": {json.dumps(str(row))},\n"qty": {row}.10}}' for row in range(20_000))
    path.write_text("[" + ",\n".join(rows) + "]")
    with open_files([str(path)], ReadOptions(), is_known) as feed:
        read = drain(feed)
    assert read.rows == [(str(row), f"{row}.10") for row in range(20_000)]
    assert read["_inlade_line"] == list(range(1, 40_000, 2))
