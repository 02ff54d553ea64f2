"""Reads an import's `from`: which feed it loads, and how."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Self, cast, get_args

from pydantic import ValidationInfo, model_validator

from inlade.formats.registry import FORMATS
from inlade.messages import Interface
from inlade.model.feeds import ReadOptions
from inlade.model.options import FOOTER_ROWS, PERCENT_SCALES, parse_duration
from inlade.model.plugins import plugins
from inlade.model.record_types import RecordTypes, parse_record_types
from inlade.model.sources import (
    Cursor,
    FeedDefinition,
    FileFeed,
    Pick,
    PythonFeed,
    QueryFeed,
    Source,
    SqlFeed,
)
from inlade.model.urls import is_url, split_url
from inlade.project.paths import absolute_pattern, joined_url, may_name_several
from inlade.project.sections.connections import ACCESS_KEYS, AccessShape
from inlade.project.yaml import values
from inlade.project.yaml.base_model import (
    Entry,
    KeyConflictError,
    Map,
    OrShort,
    Shape,
    Validate,
    about,
    short_for,
)
from inlade.project.yaml.document import Tree
from inlade.project.yaml.values import (
    ANY_TEXT,
    STRING,
    Characters,
    DecimalMark,
    Flag,
    GroupMark,
    Hook,
    Names,
    Positive,
    ReadBy,
    Table,
    Text,
    one_of,
    one_or_list,
    within,
)

_FOR_FILES = (
    "pick",
    "format",
    "delimiter",
    "quote",
    "escape",
    "short_rows",
    "footer_rows",
    "record_types",
    "encoding",
    "header_row",
    "column_names",
    "sheet",
    "records",
    "widths",
    "verbatim",
    "keep_totals",
    *ACCESS_KEYS,
)
_ORIGINS = ("source", "connection", "python", "path", "table", "query", "feeds")
_COLUMN_CHOICES = ("select", "exclude")
_PATHS = one_or_list(ANY_TEXT)
_NULL_MARKERS = one_or_list({"type": [*ANY_TEXT["type"], "null"]})


def _paths(value: Tree) -> tuple[str, ...]:
    paths = values.texts(value)
    if "-" in paths:
        raise ValueError("takes files, folders, globs and URLs, not standard input.")
    for url in filter(is_url, paths):
        split_url(url)
    return paths


def _format(value: Tree) -> str:
    if (name := values.text(value).lower()) in plugins("formats"):
        return name
    return values.choice(value, [format.name for format in FORMATS])


def _widths(value: Tree) -> tuple[str, ...]:
    if isinstance(value, dict):
        return tuple(f"{name}:{values.spelling(width)}" for name, width in value.items())
    return tuple(part for item in values.items(value) for part in values.spelling(item).split(","))


def _record_types(value: Tree) -> RecordTypes:
    if not isinstance(value, dict):
        raise ValueError("takes each type's code with its fields, as in {H: [number, day], L: [sku, qty]}.")
    return parse_record_types(
        {
            code: [field for item in values.items(fields) for field in _widths(item) if field]
            for code, fields in value.items()
        }
    )


def _null_markers(value: Tree) -> tuple[str, ...]:
    """Here NULL is the word that the feed writes, not YAML's null."""
    return tuple(map(values.spelling, values.items(value)))


def _lookback(value: Tree) -> timedelta | Decimal:
    what = "a time such as 5m or, for a column of numbers, a number"
    return parse_duration(values.spelling(value)) or Decimal(
        values.matching(value, r"([0-9]{1,30}(?:\.[0-9]{1,30})?)|0 *(?:ms|[smhd])", what)[1] or 0
    )


class IncrementalShape(Shape):
    """Read only what is new. For files, just true."""

    column: Text | None = about("The cursor: a column whose value grows with each change of a row.")
    lookback: Annotated[timedelta | Decimal | None, ReadBy(_lookback, {"type": ["string", "number"]})] = (
        about(
            "How far before the watermark to start, for rows that commit late. "
            "Default: 10m for times, and otherwise 1,000 rows."
        )
    )
    keys: Names = about("Columns to read for all rows, so that `prune` finds deletes.", ())


def _short_incremental(value: Tree, validate: Validate) -> object:
    if values.spelling(value).lower() in values.FLAGS:
        return validate({}) if values.flag(value) else None
    return validate({"column": value})


class FeedShape(AccessShape):
    """Where rows come from, and how to read them."""

    source: Text | None = about("A source, by its name in `sources`.")
    connection: Text | None = about("A database, by its name in `connections`.")
    python: Hook | None = about("MODULE:FUNCTION that yields dicts, or returns a frame.")
    path: Annotated[tuple[str, ...], ReadBy(_paths, _PATHS)] = about(
        "A file, folder, glob or URL, or a list of them.", ()
    )
    table: Table | None = about("The database's [SCHEMA.]TABLE or view.")
    query: Text | None = about("The database's SQL or, with `feeds`, DuckDB's.")
    select: Names = about("The only columns of the table or query that are extracted.", ())
    exclude: Names = about("Columns that are not extracted, and so never reach the lake.", ())
    feeds: "Map[Feed]" = about("The feeds that `query` reads, each by its name there.", {})
    incremental: Annotated[IncrementalShape | None, OrShort(_short_incremental, ANY_TEXT)] = about(
        "Read only what is new: true for files, or else the cursor column."
    )
    pick: Annotated[Pick, one_of(get_args(Pick))] | None = about(
        "Of several files: all as one feed, only the newest, or each as a feed of its own."
    )
    format: Annotated[str, ReadBy(_format, STRING)] | None = about(
        f"{', '.join(format.name for format in FORMATS)}. Default: by the file."
    )
    delimiter: Characters | None = about("What separates cells: one character, or the word tab.")
    quote: Characters | None = about("What encloses cells: one character, or the word none.")
    escape: Characters | None = about("What makes a quote or a delimiter text, such as a backslash.")
    short_rows: Annotated[str, one_of(("reject", "pad"))] | None = about(
        "Whether a row may lack its last cells, which are then empty. Default: reject."
    )
    encoding: Text | None = about("Such as windows-1252. Default: UTF-8, or what a byte order mark says.")
    header_row: Positive | None = about("The line of the headers, counted from 1.")
    footer_rows: Annotated[int, within(FOOTER_ROWS)] | None = about("The last so many lines are no records.")
    column_names: Names = about("The headers of a delimited file or a sheet that has no header row.", ())
    sheet: Text | None = about("A workbook's sheet, by name or by number from 1; '*' is all.")
    records: Text | None = about("Where the records are in JSON or XML, such as data.items.")
    widths: Annotated[tuple[str, ...], ReadBy(_widths, {"type": ["object", "array", "string"]})] = about(
        "The columns of a fixed-width file, as {sku: 10, qty: 5} or {sku: 1-10}.", ()
    )
    record_types: Annotated[RecordTypes, ReadBy(_record_types, {"type": "object"})] = about(
        "The fields of each type of line, by its code: {H: [number, day]} or, for fixed width, "
        "{H: [number:8, day:10]}. The first type is the parent.",
        (),
    )
    null: Annotated[tuple[str, ...], ReadBy(_null_markers, _NULL_MARKERS)] = about(
        "Text that stands for no value, or a list of such texts.", ()
    )
    decimal: DecimalMark | None = about("The decimal mark in numbers.")
    thousands: GroupMark | None = about("What groups the digits in numbers.")
    percent: Annotated[str, one_of(PERCENT_SCALES)] | None = about("Whether 12.5% is 0.125 or 12.5.")
    currency: Text | None = about("The currency of amounts, such as USD. Default: each column's commonest.")
    date_format: Text | None = about("How dates are written, such as DD/MM/YYYY, epoch, epoch-ms or excel.")
    timezone: Text | None = about("The zone of times that name none, such as Europe/Berlin.")
    verbatim: Flag = about("Keep the spaces around cells.", False)
    keep_totals: Flag = about("Read a last row that looks like totals as a record.", False)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        entry = cast(Entry, info.context)
        for kind in self.stated("source", "connection"):
            entry.require_declared(kind, getattr(self, kind))
        if self.source and self.source not in entry.sources:
            raise KeyConflictError("source", "cannot be used until its definition is mended.")
        source = self._source(entry)
        if source.connection:
            if not (origins := self.stated("table", "query")):
                raise ValueError("needs `table` or `query`.")
            allowed = [self.stated("source", "connection")[0], origins[0], "incremental", *_COLUMN_CHOICES]
        elif source.function:
            allowed = [self.stated("source", "python")[0], "incremental"]
        elif self.query and not self.source:
            if not self.feeds:
                raise KeyConflictError(
                    "query", "needs a `connection` or `source` to run in, or `feeds` to read."
                )
            allowed = ["query", "feeds"]
        elif self.path:
            allowed = ["path", "source", "incremental", *_FOR_FILES]
        else:
            raise ValueError(
                "needs `path`" + ("." if self.source else ", `source`, `connection` or `python`.")
            )
        for key in self.stated(*_ORIGINS, "incremental", *_COLUMN_CHOICES, *_FOR_FILES):
            if key not in allowed:
                raise KeyConflictError(key, f"does not go with this feed's `{allowed[0]}`.")
        if any(feed.incremental or feed.pick == "each" for feed in self.feeds.values()):
            raise KeyConflictError("feeds", "are read whole, so none can be `incremental` or `pick: each`.")
        if self.source and self.pick == "each":
            raise KeyConflictError(
                "pick", "cannot be each for a source's files. `incremental: true` takes each once."
            )
        if self.incremental:
            self._check_incremental(self.incremental, source)
        self.access(entry, self.path, source.access)
        return self

    def _check_incremental(self, cursor: IncrementalShape, source: Source) -> None:
        if self.path and cursor.model_fields_set:
            raise KeyConflictError("incremental", "takes just true for files: those not yet loaded are read.")
        if self.pick == "each":
            raise KeyConflictError(
                "pick", "cannot be each with `incremental`, which takes each file once already."
            )
        if not self.path and not cursor.column:
            raise KeyConflictError(
                "incremental", "needs `column`, whose value grows with each change of a row."
            )
        if cursor.keys and not source.connection:
            raise KeyConflictError("incremental", "can have `keys` only for a database's table or query.")
        select, exclude = (set(map(str.casefold, names)) for names in (self.select, self.exclude))
        for column in filter(None, (cursor.column, *cursor.keys)):
            if column.casefold() in exclude or (select and column.casefold() not in select):
                key = "exclude" if column.casefold() in exclude else "select"
                raise KeyConflictError(key, f"leaves out {column}, which `incremental` reads.")

    def may_be_several(self, entry: Entry) -> bool:
        return len(self.path) > 1 or any(may_name_several(self._folder(entry), path) for path in self.path)

    def definition(self, entry: Entry) -> FeedDefinition:
        source, incremental = self._source(entry), self.incremental
        cursor = (
            Cursor(incremental.column, incremental.lookback, incremental.keys)
            if incremental and incremental.column
            else None
        )
        if source.connection:
            return SqlFeed(source, self.table, self.query, cursor, self.select, self.exclude)
        if source.function:
            return PythonFeed(source, cursor)
        if self.query:
            inputs = ((name, feed.definition(entry), feed.options()) for name, feed in self.feeds.items())
            return QueryFeed(self.query, tuple(inputs))
        paths = tuple(absolute_pattern(self._folder(entry), path) for path in self.path)
        urls = (joined_url(self._folder(entry), path) for path in self.path)
        source = replace(source, access=self.access(entry, urls, source.access))
        return FileFeed(paths, self.pick, incremental is not None, source)

    def _source(self, entry: Entry) -> Source:
        if self.source:
            return entry.sources[self.source]
        return Source(connection=self.connection, function=entry.hook(self.python))

    def _folder(self, entry: Entry) -> Path | str:
        return self._source(entry).folder or entry.document.folder

    def options(self) -> ReadOptions:
        return self.build(
            ReadOptions, nulls=self.null, percent_signs=self.percent == "points", interface=Interface.PROJECT
        )


Feed = Annotated[FeedShape, short_for("path", _PATHS)]
