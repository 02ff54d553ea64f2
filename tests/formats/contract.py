"""What the reader of every format must do. Each format's tests inherit this."""

import gzip
import os
import threading

import pytest
from formats.reading import is_known, read

from inlade.errors import FeedError
from inlade.formats.batches import BATCH_BYTES, MAX_COLUMNS
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, LINE, ReadOptions
from inlade.sources.files import find_files, open_files

HEADERS = ["sku", "name"]
ROWS = [("0042", ' a, "b"\r\n\tc '), ("NA", "é\0😀"), ("9007199254740993", "")]


class ReaderContract:
    format: str
    extension: str

    def encode(self, headers, rows):
        """The bytes of a file that holds these rows of text."""
        raise NotImplementedError

    @pytest.fixture
    def sample(self, write):
        return write("feed" + self.extension, self.encode(HEADERS, ROWS))

    def test_cells_arrive_exactly(self, sample):
        assert read(sample).rows == ROWS

    def test_each_row_has_its_origin(self, sample):
        feed = read(sample)
        assert feed[FILE] == [str(sample)] * 3
        assert feed[LINE] == sorted(set(feed[LINE]))
        assert feed[FAULT] == feed[CELLS] == feed[ABSENT] == [None] * 3

    def test_no_rows_still_give_a_batch(self, write):
        feed = read(write("feed" + self.extension, self.encode(HEADERS, [])))
        assert (feed.layout.columns, feed.rows) == (("sku", "name"), [])

    def test_column_names_are_made_unique(self, write):
        headers = [" sku ", "SKU", "", FILE, "a.b"]
        feed = read(write("feed" + self.extension, self.encode(headers, [tuple("12345")])))
        assert feed.layout.headers == tuple(headers)
        assert feed.layout.columns == ("sku", "SKU #2", "column #3", f"{FILE} #4", "a.b")
        assert feed.rows == [tuple("12345")]

    def test_a_folder_finds_it(self, sample):
        assert find_files([sample.parent]) == [str(sample)]

    def test_the_format_can_be_stated(self, write):
        assert read(write("feed.json", self.encode(HEADERS, ROWS)), format=self.format).rows == ROWS

    def test_gzipped(self, write):
        assert read(write(f"feed{self.extension}.gz", gzip.compress(self.encode(HEADERS, ROWS)))).rows == ROWS

    def test_truncated_gzip(self, write):
        packed = gzip.compress(self.encode(HEADERS, [(str(n), "x") for n in range(500)]))
        with pytest.raises(FeedError, match="truncated"):
            read(write(f"feed{self.extension}.gz", packed[:-20]))

    def test_named_pipe(self, tmp_path):
        pipe = tmp_path / "pipe"
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[self.encode(HEADERS, ROWS)], daemon=True).start()
        assert read(pipe).rows == ROWS

    def test_an_empty_file_is_an_error(self, write):
        with pytest.raises(FeedError, match="feed"):
            read(write("feed" + self.extension, b""))

    def test_too_many_columns(self, write):
        path = write("feed" + self.extension, self.encode([f"c{n}" for n in range(MAX_COLUMNS + 1)], []))
        with pytest.raises(FeedError, match="4,001 columns"):
            read(path)

    def test_batches_are_bounded(self, write):
        rows = [(str(n), "x" * 4000) for n in range(3000)]
        path = write("feed" + self.extension, self.encode(HEADERS, rows))
        with open_files([str(path)], ReadOptions(), is_known) as feed:
            assert feed.estimated_rows == pytest.approx(3000, rel=0.1)
            sizes = [batch.nbytes for batch in feed.batches]
            assert feed.counted() == 3000
        assert max(sizes) < 1.2 * BATCH_BYTES
