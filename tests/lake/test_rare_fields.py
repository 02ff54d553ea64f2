"""A staged version packs the fields that few records have, and still gives all that was sent."""

import csv
import json
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from inlade.lake.versions import Lake
from inlade.loading.repeated_rows import DIGESTS, digest_rows
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ABSENT, ROW, ReadOptions
from inlade.sources.files import open_files

FIELDS, ROWS = 200, 1000
RECORDS = [{"sku": f"S{row}", "qty": row, f"f{row % FIELDS}": f"v{row}"} for row in range(ROWS)]


@pytest.fixture
def staged(tmp_path, write):
    feed = write("feed.json", json.dumps(RECORDS))
    with open_files([str(feed)], ReadOptions(), {"sku", "qty"}.__contains__) as opened:
        return Lake(tmp_path / "lake").stage("feed", opened)


def test_the_file_has_only_the_cells_that_were_sent(staged):
    stored = pq.read_table(staged.path)
    assert stored.num_columns < 10
    assert stored["_inlade_rare"][7].as_py()["cells_0"] == [{"name": "f7", "value": "v7"}]
    assert json.loads(staged.path.with_name("manifest.json").read_text())["format_version"] == 3


def test_each_field_is_read_back_as_a_column(staged):
    table = pa.Table.from_batches(staged.batches())
    assert table.schema.names == [*staged.schema.names, ROW]
    for record, row in zip(RECORDS, table.to_pylist(), strict=True):
        sent = {name: row[name] for name in staged.layout.columns}
        assert {name: cell for name, cell in sent.items() if cell} == record | {"qty": str(record["qty"])}
        assert row[ABSENT] == [name for name in staged.layout.columns if name not in record]
    [taken] = staged.take([pa.array([3, 999])])
    assert taken.to_pylist() == table.take([3, 999]).to_pylist()


def test_some_columns_are_read_without_the_others(staged):
    rows = pa.Table.from_batches(staged.batches(["f1", "sku", ABSENT])).to_pylist()
    assert rows[:2] == [
        {"f1": None, "sku": "S0", ABSENT: ["f1"], ROW: 0},
        {"f1": "v1", "sku": "S1", ABSENT: None, ROW: 1},
    ]


def test_a_digest_of_what_rows_lack_covers_the_rare_fields(staged, tmp_path):
    with closing(Workspace(tmp_path / "workspace", 256 << 20)) as workspace:
        digest_rows(workspace, [staged], [ABSENT])
        assert workspace.arrow(f"select distinct digest::text from {DIGESTS}").num_rows == FIELDS


def test_the_rejects_file_has_the_rare_fields_and_loads(lite, cli, write, tmp_path):
    lite.execute("create table item (sku text primary key, qty int)")
    write("item.json", json.dumps([*RECORDS, {"sku": "X", "qty": "many", "f3": "kept"}]))
    assert cli("load", "item.json", "--into", lite.url, "--rejects", "bad.csv").returncode == 3
    rejects = tmp_path / "bad.csv"
    [row] = csv.DictReader(rejects.read_text().splitlines())
    assert row["f3"] == "kept"
    rejects.write_text(rejects.read_text().replace(",many,", ",5,"))
    lite.execute("alter table item add column f3 text; alter table item add column f4 text default 'usual'")
    assert cli("load", "bad.csv", "--table", "item", "--into", lite.url).returncode == 0
    assert lite.rows("select * from item where sku = 'X'") == [("X", 5, "kept", "usual")]
    assert lite.value("select count(*) from item") == ROWS + 1
