"""Opens a data frame, an iterable of dicts, or a plug-in's format as a feed."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from inlade.errors import FeedError, UsageError
from inlade.formats.arrow import typed_feed
from inlade.formats.dicts import open_dicts
from inlade.formats.registry import HeaderTest, OpenFile, extension_of
from inlade.formats.rejects.reader import restored_if_rejects
from inlade.model.feeds import Feed, ReadOptions
from inlade.model.plugins import load_plugin


@contextmanager
def open_frame(source: object, name: str | None = None, is_known: HeaderTest | None = None) -> Iterator[Feed]:
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__"):
        name = name or f"<{type(source).__name__}>"
        with _reading(name):
            reader, rows = _reader(source)
        with reader:
            yield restored_if_rejects(typed_feed(reader.schema, _batches(reader, name), name, is_known, rows))
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping):
        with open_dicts(source, name or "<dicts>", is_known) as feed:
            yield restored_if_rejects(feed)
    else:
        raise UsageError(
            f"A value of type {type(source).__name__} cannot be loaded. "
            "Give a path, a data frame, or an iterable of dicts, one for each row."
        )


def read_with_plugin(file: OpenFile, options: ReadOptions, is_known: HeaderTest) -> Feed:
    read = load_plugin("formats", (options.format or extension_of(file.name)[1:]).lower())
    return file.resources.enter_context(
        open_frame(call_plugin(read, file.seekable(), file.name), file.name, is_known)
    )


def call_plugin(function: Callable[[Any], object], argument: object, name: str) -> object:
    """Call a plug-in for its data frame or dicts, and turn its failure into a FeedError."""
    try:
        return function(argument)
    except Exception as error:
        raise FeedError(f"{name} cannot be read: {type(error).__name__}: {error}") from error


def _reader(source: Any) -> tuple[pa.RecordBatchReader, int | None]:
    """A reader of the source's batches, and its number of rows if that is known without reading."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        # A named index is data, though Arrow would keep one that is a range as metadata only.
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(level=named) if named else source
        return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False).to_reader(), len(source)
    if not hasattr(source, "__arrow_c_stream__"):
        source = pa.record_batch(source)
    rows = next(
        (getattr(source, size) for size in ("num_rows", "height") if hasattr(type(source), size)), None
    )
    return pa.RecordBatchReader.from_stream(source), rows if isinstance(rows, int) else None


def _batches(reader: pa.RecordBatchReader, name: str) -> Iterator[pa.RecordBatch]:
    with _reading(name):
        yield from reader


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The source is the user's own code, and may raise anything.
        raise FeedError(
            f"{name} cannot be read as a table: {type(error).__name__}: {error}. "
            "Give each column one name and one type, or pass the rows as dicts."
        ) from error
