"""What the reader of every format must do. Each format's tests inherit this."""

import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile

import pyarrow as pa
import pytest
from formats.reading import is_known, read

from inlade.errors import FeedError
from inlade.formats.batches import BATCH_BYTES, MAX_COLUMNS
from inlade.model.feeds import ABSENT, CELLS, FAULT, FILE, LINE, ReadOptions
from inlade.sources.files import open_files
from inlade.sources.paths import find_files

HEADERS = ["sku", "name"]
ROWS = [("0042", ' a, "b"\r\n\tc '), ("NA", "é\0😀"), ("9007199254740993", "")]


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


PACKINGS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


class ReaderContract:
    format: str
    extension: str
    rows = ROWS  # less what the format cannot hold
    odd_headers = (" sku ", "SKU", "", FILE, "a.b")
    odd_columns = ("sku", "SKU #2", "column #3", f"{FILE} #4", "a.b")
    has_header = True
    sheet = ""

    def read(self, path, **options):
        return read(path, **self.options(), **options)

    def options(self):
        return {}

    def encode(self, headers, rows):
        """The bytes of a file that holds these rows of text."""
        raise NotImplementedError

    @pytest.fixture
    def sample(self, write):
        return write("feed" + self.extension, self.encode(HEADERS, self.rows))

    def test_cells_arrive_exactly(self, sample):
        assert self.read(sample).rows == self.rows

    def test_each_row_has_its_origin(self, sample):
        feed = self.read(sample)
        assert feed[FILE] == [f"{sample}{self.sheet}"] * 3
        assert feed[LINE] == sorted(set(feed[LINE]))
        assert feed[FAULT] == feed[CELLS] == feed[ABSENT] == [None] * 3

    def test_no_rows_still_give_a_batch(self, write):
        feed = self.read(write("feed" + self.extension, self.encode(HEADERS, [])))
        assert (feed.layout.columns, feed.rows) == (("sku", "name") * self.has_header, [])

    def test_column_names_are_made_unique(self, write):
        headers = self.odd_headers
        feed = self.read(write("feed" + self.extension, self.encode(headers, [tuple("12345")])))
        assert feed.layout.headers == tuple(headers)
        assert feed.layout.columns == self.odd_columns
        assert feed.rows == [tuple("12345")]

    def test_a_folder_finds_it(self, sample):
        assert find_files([sample.parent]) == [str(sample)]

    def test_the_format_can_be_stated(self, write):
        assert (
            self.read(write("feed.json", self.encode(HEADERS, self.rows)), format=self.format).rows
            == self.rows
        )

    @pytest.mark.parametrize("packing", PACKINGS)
    def test_packed(self, write, packing):
        assert (
            self.read(
                write(f"feed{self.extension}.{packing}", PACKINGS[packing](self.encode(HEADERS, self.rows)))
            ).rows
            == self.rows
        )

    def test_zipped(self, write):
        archive = write("feeds.zip", zipped({f"out/feed{self.extension}": self.encode(HEADERS, self.rows)}))
        assert self.read(*find_files([archive])).rows == self.rows

    @pytest.mark.parametrize("packing", PACKINGS)
    def test_packed_and_truncated(self, write, packing):
        packed = PACKINGS[packing](self.encode(HEADERS, [(str(n), "x") for n in range(500)]))
        with pytest.raises(FeedError, match="truncated"):
            self.read(write(f"feed{self.extension}.{packing}", packed[:-20]))

    def test_named_pipe(self, tmp_path):
        pipe = tmp_path / "pipe"
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[self.encode(HEADERS, self.rows)], daemon=True).start()
        assert self.read(pipe).rows == self.rows

    def test_an_empty_file_is_an_error(self, write):
        with pytest.raises(FeedError, match="feed"):
            self.read(write("feed" + self.extension, b""))

    def test_too_many_columns(self, write):
        path = write(
            "feed" + self.extension,
            self.encode([f"c{n}" for n in range(MAX_COLUMNS + 1)], [("1",) * (MAX_COLUMNS + 1)]),
        )
        with pytest.raises(FeedError, match="4,001 columns"):
            self.read(path)

    def test_batches_are_bounded(self, write):
        rows = [(str(n), "x" * 4000) for n in range(3000)]
        path = write("feed" + self.extension, self.encode(HEADERS, rows))
        with open_files([str(path)], ReadOptions(**self.options()), is_known) as feed:
            assert feed.estimated_rows == pytest.approx(3000, rel=0.1)
            sizes = [batch.nbytes for batch in feed.batches]
            assert feed.counted() == 3000
        assert max(sizes) < 1.2 * BATCH_BYTES
