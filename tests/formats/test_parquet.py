import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.contract import ReaderContract
from formats.reading import read

from inlade.errors import FeedError
from inlade.model.feeds import LINE


class TestParquet(ReaderContract):
    format, extension = "parquet", ".parquet"

    def encode(self, headers, rows):
        columns = [pa.array([row[at] for row in rows], pa.string()) for at in range(len(headers))]
        pq.write_table(pa.table(columns, names=headers), sink := io.BytesIO())
        return sink.getvalue()

    def test_a_truncated_file(self, write, sample):
        with pytest.raises(FeedError, match="cannot be read as Parquet"):
            read(write("cut.parquet", sample.read_bytes()[:-30]))


def test_types_are_kept_and_rows_numbered_across_row_groups(tmp_path):
    table = pa.table({"price": [Decimal("1.10"), None, Decimal("3.00")], "tags": [["a"], [], None]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2)
    feed = read(tmp_path / "a.parquet")
    assert feed.table.select(["price", "tags"]).equals(table)
    assert (feed[LINE], feed.layout.textual) == ([1, 2, 3], False)


def test_an_unnamed_pandas_index_is_no_column(tmp_path):
    pd.DataFrame({"qty": [1, 2, 3]}, index=[7, 2, 9]).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").layout.columns == ("qty",)
