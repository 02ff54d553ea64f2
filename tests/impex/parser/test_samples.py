"""The public sample stores."""

from collections import Counter

from inlade.impex.parser.cells import CellError
from inlade.impex.parser.document import parse_stream
from inlade.impex.parser.syntax import ImpexReadOptions, blocks_of
from inlade.impex.parser.values import iso_text


def parsed(paths):
    for path in sorted(paths):
        with path.open("rb") as stream:
            yield parse_stream(stream, str(path), ImpexReadOptions())


def test_every_file_parses(shared_data):
    files = list(parsed((shared_data / "impex-samples").rglob("*.impex")))
    assert [(file.path, file.errors) for file in files if file.errors] == []
    assert (len(files), sum(file.headers for file in files), sum(file.rows for file in files)) == (
        296,
        1358,
        9623,
    )


def test_every_date_is_read_except_the_thirtieth_of_february(shared_data):
    written = {
        (cell, pattern)
        for block in blocks_of(list(parsed((shared_data / "impex-samples").rglob("*.impex"))))
        for column in block.header.columns
        if (pattern := column.attribute.modifiers.get("dateformat"))
        for row in block.rows
        if column.cell < len(row.cells) and (cell := row.cells[column.cell])
    }
    refused = set()
    for cell, pattern in written:
        try:
            iso_text(cell, pattern, None)
        except CellError:
            refused.add(cell)
    assert refused == {"30.02.2019", "30.02.2021"}


def test_the_stock_of_the_telco_store(shared_data):
    (file,) = parsed((shared_data / "impex-samples/b2ctelcospastore").rglob("products-pos-stocklevels.impex"))
    counts = Counter(block.header.type for block in file.blocks for _ in block.rows)
    assert (counts["Warehouse"], counts["StockLevel"]) == (5, 156)
