"""Lists that a staged version keeps in one cell become rows."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from formats.documents import CHILDREN, KNOWN, by_record, knowing
from formats.reading import Read
from formats.test_children import ORDERS, ROWS

from inlade.errors import UsageError
from inlade.formats.frames import open_frame
from inlade.lake.versions import Lake
from inlade.loading.documents.lists import OWNER, unnest_lists
from inlade.model.feeds import ABSENT, CELLS, FAULT, LINE, ROW, CellTypes, ReadOptions
from inlade.sources.files import open_files


@pytest.fixture
def unnest(tmp_path):
    def unnest(source, children=CHILDREN):
        lake, knows = Lake(tmp_path / "lake"), knowing(*KNOWN, *children)
        is_file = isinstance(source, str)
        with (
            open_files([source], ReadOptions(), knows) if is_file else open_frame(source, None, knows) as feed
        ):
            sent = lake.stage("orders", feed)
        rows = unnest_lists(sent, children, knows, lake)
        return Read(rows.layout, pa.Table.from_batches(rows.batches()).drop_columns(ROW).cast(rows.schema))

    return unnest


def as_json_cells(orders):
    return pa.Table.from_pylist([{**order, "lines": json.dumps(order.get("lines"))} for order in orders])


@pytest.mark.parametrize("source_of", [list, pa.Table.from_pylist, as_json_cells])
def test_children_have_the_line_of_their_parent(unnest, source_of):
    feed = unnest(source_of(ORDERS))
    assert [(key, {name: str(cell) for name, cell in row.items()}) for key, row in by_record(feed)] == ROWS
    assert feed[LINE] == [1, 1, 1, 1, 2, 3]
    assert feed[OWNER] == [0, 0, 0, 0, 1, 2]


def test_arrow_lists_keep_their_types_and_metadata(unnest):
    item = pa.struct([pa.field("qty", pa.decimal128(5, 2), nullable=False, metadata={"unit": "kg"})])
    lines = pa.array([[{"qty": Decimal("1.50")}] * 11, None], pa.large_list(item))
    feed = unnest(pa.table({"Lines": lines}), ("lines",))
    assert feed["_record"] == ["#1", *(f"#1/lines[{place}]" for place in range(1, 12)), "#2"]
    assert feed["lines/qty"][1] == Decimal("1.50")
    assert feed.table.schema.field("lines/qty").metadata[b"unit"] == b"kg"


@pytest.mark.parametrize("source_of", [list, pa.Table.from_pylist])
def test_plain_items_single_objects_dotted_names_and_null_items(unnest, source_of):
    children = ("tags", "details.items")
    feed = unnest(source_of([{"tags": ["a", None], "details": {"items": {"sku": "A"}}}]), children)
    assert by_record(feed, children)[1:] == [
        ("#1/tags[1]", {"tags": "a"}),
        ("#1/tags[2]", {}),
        ("#1/details.items[1]", {"sku": "A"}),
    ]
    assert feed[FAULT] == [None, None, "an item of tags is null, which is not a record", None]


def test_the_values_of_nested_dicts_lose_nothing(unnest):
    line = {"sku": None, "qty": Decimal("1.230"), "on": date(2026, 1, 2), "share": 0.1, "odd": float("nan")}
    feed = unnest([{"number": 1, "lines": [line, {"qty": 2**70}]}, {"note": "x"}])
    cells = {"qty": "1.230", "on": "2026-01-02", "share": "0.1", "odd": "NaN"}
    assert [row for _, row in by_record(feed)[1:]] == [cells, {"qty": str(2**70)}, {"note": "x"}]
    assert feed[ABSENT] == [["note"], None, ["lines/sku", "lines/on", "lines/share", "lines/odd"], ["number"]]
    assert feed.layout.cell_types("lines/qty") == CellTypes.NUMBER


def test_a_cell_that_is_no_list_is_a_fault_and_is_not_lost(unnest, write):
    feed = unnest(str(write("o.csv", 'number,lines\n1,"[{""sku"": ""A""}]"\n2,[oops\n3,\n4,[],spare\n')))
    assert [key for key, _ in by_record(feed)] == ["#1", "#1/lines[1]", "#2", "#3", "#4"]
    assert feed[CELLS][2:] == [["#2", "2", "", "", "", "[oops"], None, ["#4", "4", "", "", "", "[]", "spare"]]


def test_a_missing_header_is_an_absent_list_only_in_a_sparse_feed(unnest):
    assert by_record(unnest([{"number": "1"}])) == [("#1", {"number": "1"})]
    assert by_record(unnest([])) == []
    with pytest.raises(UsageError, match=r"no header 'lines'.*group.by"):
        unnest(pa.table({"number": [1]}))
