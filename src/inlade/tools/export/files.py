"""Writes exported rows in each format."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from inlade.formats.rejects.file import cell_texts, escape_and_quote
from inlade.formats.sheets.writer import SheetColumn, write_workbook
from inlade.model import arrays
from inlade.model.frozen import frozen
from inlade.model.tables import Kind

Batches = Iterable[Sequence[pa.Array]]

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_ARROW_TYPES = {
    Kind.INTEGER: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.DATE: pa.date32(),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
}


@frozen
class Content:
    title: str
    columns: Sequence[SheetColumn]
    batches: Batches  # an array of text forms for each column
    # The same rows once more, of which the stamps may be left out.
    survey: Callable[[], Batches] = tuple


def _write_workbook(file: IO[bytes], content: Content) -> None:
    write_workbook(file, content.title, content.columns, content.batches)


def _write_csv(file: IO[bytes], content: Content) -> None:
    """The byte order mark tells a spreadsheet the encoding."""
    file.write(codecs.BOM_UTF8)
    headers = [arrays.strings([column.header]) for column in content.columns]
    for batches in ([headers], content.batches):
        for batch in batches:
            cells = (escape_and_quote(cell_texts(texts), ",") for texts in batch)
            file.write(
                "".join(f"{line}\n" for line in pc.binary_join_element_wise(*cells, ",").to_pylist()).encode()
            )


def _write_json_lines(file: IO[bytes], content: Content) -> None:
    names = [json.dumps(column.header, ensure_ascii=False) for column in content.columns]
    for batch in content.batches:
        fields = (
            [f"{name}: {_json_value(text, column.kind)}" for text in texts.to_pylist()]
            for name, column, texts in zip(names, content.columns, batch, strict=True)
        )
        file.write("".join(f"{{{', '.join(row)}}}\n" for row in zip(*fields, strict=True)).encode())


def _json_value(text: str | None, kind: Kind) -> str:
    """Numbers keep every digit. A JSON column is a string, which keeps its null apart from NULL."""
    is_number = kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT) and _JSON_NUMBER.fullmatch(text or "")
    if text and (is_number or (kind is Kind.BOOLEAN and text in ("true", "false"))):
        return text
    return json.dumps(text, ensure_ascii=False)


def _write_parquet(file: IO[bytes], content: Content) -> None:
    """A column is text if its type cannot hold one of its values, such as `infinity` in a date."""
    types = list(map(_arrow_type, content.columns))
    for batch in content.survey():
        for place, texts in enumerate(batch):
            try:
                texts.cast(types[place])
            except pa.ArrowInvalid:
                types[place] = pa.string()
    schema = pa.schema(zip((column.header for column in content.columns), types, strict=True))
    with pq.ParquetWriter(file, schema) as writer:
        for batch in content.batches:
            typed = [texts.cast(arrow_type) for texts, arrow_type in zip(batch, types, strict=True)]
            writer.write_batch(pa.RecordBatch.from_arrays(typed, schema=schema))


def _arrow_type(column: SheetColumn) -> pa.DataType:
    if column.kind is Kind.DECIMAL and column.scale is not None and 0 <= column.scale <= 38:
        return pa.decimal128(38, column.scale)
    return _ARROW_TYPES.get(column.kind, pa.string())


WRITERS: dict[str, Callable[[IO[bytes], Content], None]] = {
    ".xlsx": _write_workbook,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
