"""Reports an import's rejects: the commonest reasons, and the file that holds them all and loads again."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import tee
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from inlade.formats.batches import COLUMN, REASON, feed_batch
from inlade.formats.rejects.file import DELIMITERS, cell_texts, write_rejects
from inlade.formats.totals import is_totals_label
from inlade.lake.staged import StagedVersion
from inlade.mapping.binding import Input
from inlade.mapping.casts.numbers import decimal_mark
from inlade.mapping.casts.spelling import Spelling
from inlade.mapping.casts.typed_cells import are_numbers
from inlade.mapping.mapped import MAPPED
from inlade.mapping.mapper import LIVE, is_text, spelling_of
from inlade.mapping.names import listed, matches
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.messages import advice
from inlade.model.conventions import Convention, note_of, parse_note, stated_conventions, with_conventions
from inlade.model.currencies import MIXED
from inlade.model.definitions import Unpivot
from inlade.model.feeds import CELLS, FILE, LINE, ROW, SENT_AS, CellTypes, Layout, ReadOptions, SkippedRow
from inlade.model.frozen import frozen
from inlade.model.hooks import RejectedRow
from inlade.model.results import RejectReason
from inlade.model.tables import Kind

MOST_REASONS = 10

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_THREE_PLACES = r"\.\d{3}(?:\D|$)"
_FORMULA_AFTER_SPLIT = r"""[,;\r\n][\s"]*[=+\-@]"""

Rejected = Callable[[], Iterator[pa.RecordBatch]]


def commonest_reasons(rejects: Rejects, rows: StagedVersion) -> tuple[RejectReason, ...]:
    commonest = rejects.commonest(MOST_REASONS)
    [examples] = rows.take([pa.array(sorted(row for *_, row, _ in commonest), pa.int64())])
    origins = {row[ROW]: (row[FILE], row[LINE]) for row in examples.select([ROW, FILE, LINE]).to_pylist()}
    return tuple(
        RejectReason(label, reason, count, *origins[row], value)
        for label, reason, count, row, value in commonest
    )


def rejected_rows(rejects: Rejects, rows: StagedVersion) -> Iterator[pa.RecordBatch]:
    """Yield the rejected rows as they were sent, each with its column and reason."""
    reasons, again = tee(rejects.in_order())
    for why, sent in zip(reasons, rows.take(batch[ROW] for batch in again), strict=True):
        yield _explained(sent, why)


def as_first_sent(rejects: Rejects, rows: StagedVersion) -> Iterator[pa.RecordBatch]:
    """Like `rejected_rows`, but rows read from a rejects file keep their original file and line."""
    for batch in rejected_rows(rejects, rows):
        if SENT_AS in batch.column_names:
            origins = pc.extract_regex(batch[SENT_AS], r"(?s)^(?P<file>.*):(?P<line>\d{1,18})$")
            for name, first in zip((FILE, LINE), origins.flatten(), strict=True):
                first = pc.coalesce(first, batch[name].cast(pa.string()))
                batch = batch.set_column(batch.column_names.index(name), name, first)
        yield batch


def rejects_for_hook(rejects: Rejects, rows: StagedVersion) -> Iterator[RejectedRow]:
    for batch in rejected_rows(rejects, rows):
        for row in batch.to_pylist():
            cells = {name: row[name] for name in rows.layout.columns}
            yield RejectedRow(row[FILE], row[LINE], row[COLUMN], row[REASON], cells)


def skipped_notes(rows: Sequence[SkippedRow]) -> list[str]:
    notes = []
    if totals := [f"{row.file}:{row.line}" for row in rows if row.kind == "totals"]:
        notes.append(
            f"Skipped as totals: {listed(totals, 5)}. " + advice("{keep_totals} reads such rows as records.")
        )
    if headings := [f"{row.file}:{row.line}" for row in rows if row.kind == "heading"]:
        notes.append(f"Skipped as a heading merged across the table: {listed(headings, 5)}.")
    if codes := dict.fromkeys(row.cells[0] for row in rows if row.kind == "type"):
        notes.append(f"Skipped, as they go into no table: the records of type {listed(codes, 5)}.")
    return notes


def suspected_totals(workspace: Workspace, rows: StagedVersion) -> list[str]:
    """Warn if the last line was loaded although it starts with a word for total, as its sums differ."""
    if not rows.layout.textual or rows.rows < 2:
        return []
    [last] = next(rows.take([pa.array([rows.rows - 1], pa.int64())])).to_pylist()
    label = next(filter(None, ((last[name] or "").strip() for name in rows.layout.columns)), "")
    if not is_totals_label(label) or not workspace.count(f"{MAPPED} where {LIVE} and {ROW} = {last[ROW]}"):
        return []
    return [
        f"Line {last[LINE]} starts with {label!r}, and was read as a record. If it holds totals, remove it, "
        "or leave it out with `where` in a project file."
    ]


def save_left_rows(path: Path, left: Rejects) -> None:
    """List stored rows that were left as they are, each by its key."""

    def batches() -> Iterator[pa.RecordBatch]:
        for reasons in left.in_order(value_in_reason=False):
            lines = pa.nulls(len(reasons), pa.int64())
            batch = feed_batch(["key"], [reasons["value"].combine_chunks()], "", lines)
            yield _explained(batch, reasons)

    write_rejects(path, Layout(("key",), ("key",), textual=True), batches())


def _explained(rows: pa.RecordBatch, reasons: pa.Table) -> pa.RecordBatch:
    labelled = rows.append_column(COLUMN, reasons["label"].combine_chunks())
    return labelled.append_column(REASON, reasons["reason"].combine_chunks())


@frozen
class ColumnSpelling:
    """How a column of the feed writes its dates or numbers, as the whole feed has settled it."""

    column: str
    is_number: bool
    stated: str | None  # the decimal mark, where the import states it
    order: str | None
    decimal: str | None
    doubted: str
    typed: bool
    currency: str | None = None
    has_percent_signs: bool = False


def column_spellings(spellings: Mapping[Input, Spelling], read: ReadOptions) -> list[ColumnSpelling]:
    return [
        ColumnSpelling(
            column,
            value.column.type.kind in _NUMBERS,
            decimal_mark(spelling_of(value.rule, read)),
            spelling.order,
            spelling.decimal,
            spelling.doubted,
            spelling.typed,
            _own_currency(value, spelling),
            spelling.has_percent_signs,
        )
        for value, whole in spellings.items()
        if value.rule.source is not None
        for column, spelling in whole.by_header or [(value.rule.source, whole)]
    ]


def _own_currency(value: Input, spelling: Spelling) -> str | None:
    """A currency that is stated for the whole feed is noted among the feed's options instead."""
    if spelling.currency is None:
        return spelling.found_currency
    return spelling.currency if value.rule.currency else None


def stored_spellings(spellings: Sequence[ColumnSpelling]) -> str:
    return json.dumps([asdict(spelling) for spelling in spellings if spelling.is_number or spelling.order])


def merged_spellings(stored: Iterable[str]) -> list[ColumnSpelling]:
    """Merge the spellings of several feeds for one rejects file. Where they disagree, none is stated."""
    by_column: dict[str, list[ColumnSpelling]] = {}
    for fields in (fields for text in stored for fields in json.loads(text)):
        by_column.setdefault(fields["column"], []).append(ColumnSpelling(**fields))
    merged = []
    for spellings in by_column.values():
        orders = {spelling.order for spelling in spellings if spelling.order}
        marks = {spelling.decimal for spelling in spellings if spelling.decimal}
        doubted = ",." if len(marks) > 1 else "".join(spelling.doubted for spelling in spellings)
        order, decimal = (values.pop() if len(values) == 1 else None for values in (orders, marks))
        currencies = {spelling.currency for spelling in spellings if spelling.currency}
        merged.append(
            replace(
                spellings[-1],
                order=order,
                decimal=decimal,
                doubted=doubted,
                currency=MIXED if len(currencies) > 1 else next(iter(currencies), None),
                has_percent_signs=any(spelling.has_percent_signs for spelling in spellings),
            )
        )
    return merged


def save_rejects(
    path: Path,
    rejected: Rejected,
    layout: Layout,
    read: ReadOptions,
    spellings: Sequence[ColumnSpelling],
    unpivot: Unpivot | None = None,
) -> None:
    """Write the rejects file in the conventions of its feed, so that it loads again with the same values.

    `spellings` is empty if no row was mapped.
    """
    read = with_conventions(read, layout)
    conventions = [*stated_conventions(read), *([] if spellings else parse_note(layout.read_as))]
    with_commas: dict[str, ColumnSpelling] = {}
    with_points: dict[str, ColumnSpelling] = {}
    plain_columns = set(layout.columns) - {unpivot and unpivot.value}
    for spelling in spellings:
        column, stated = spelling.column, spelling.stated
        if spelling.order:
            conventions.append(Convention("order", spelling.order, column))
        if not spelling.is_number:
            continue
        if spelling.currency:
            conventions.append(Convention("currency", spelling.currency, column))
        if spelling.has_percent_signs:
            conventions.append(Convention("percent", "signed", column))
        if (stated or spelling.decimal) == ",":
            with_commas[column] = spelling
        if stated:
            continue
        if spelling.decimal == "," or spelling.doubted or column not in plain_columns:
            conventions += _marks(column, spelling.decimal, spelling.doubted)
        else:
            with_points[column] = spelling
    conventions += _needed_points(rejected, with_points)
    if unpivot and unpivot.value in with_commas:  # its cells stand under their own headers here
        spelling = with_commas.pop(unpivot.value)
        for header, _ in unpivot.columns:
            with_commas |= dict.fromkeys(matches(header, layout.columns), spelling)
    delimiter = layout.delimiter
    if delimiter is None or not _is_safe(delimiter, rejected, layout):
        delimiter = ";" if with_commas else ","  # as a spreadsheet that has such numbers expects
    batches = (_with_commas(batch, with_commas, layout) for batch in rejected())
    has_mark = layout.byte_order_mark or bool(read.encoding)
    write_rejects(path, layout, batches, delimiter, has_mark, note_of(conventions))


def _is_safe(delimiter: str, rejected: Rejected, layout: Layout) -> bool:
    """Whether the delimiter keeps a spreadsheet from reading part of a cell as a formula.

    A spreadsheet splits a .csv at commas or semicolons, and then ignores a quote that follows a tab.
    """
    if delimiter in (",", ";") or delimiter not in DELIMITERS:
        return delimiter in DELIMITERS
    return not re.search(_FORMULA_AFTER_SPLIT, " ".join(layout.headers)) and not any(
        pc.match_substring_regex(cell_texts(cells), _FORMULA_AFTER_SPLIT).true_count
        for batch in rejected()
        for cells in (*batch.select([FILE, REASON, *layout.columns]).columns, batch[CELLS].flatten())
    )


def _marks(column: str, decimal: str | None, doubted: str) -> list[Convention]:
    values = {"decimal": decimal, "ambiguous": "".join(sorted(set(doubted)))}
    return [Convention(name, value, column) for name, value in values.items() if value]


def _needed_points(rejected: Rejected, spellings: Mapping[str, ColumnSpelling]) -> list[Convention]:
    """State the decimal point only for columns that need it. 2.50 is clear alone, but 2.500 is not."""
    needed: dict[str, list[Convention]] = {}
    for batch in rejected() if spellings else ():
        for column, spelling in spellings.items():
            if column not in needed and not pa.types.is_integer(batch[column].type):
                pattern = f",|{_THREE_PLACES}" if spelling.decimal else _THREE_PLACES
                if pc.match_substring_regex(cell_texts(batch[column]), pattern).true_count:
                    needed[column] = _marks(column, ".", "" if spelling.decimal else ",")
    return [convention for column in spellings for convention in needed.get(column, ())]


def _with_commas(
    batch: pa.RecordBatch, spellings: Mapping[str, ColumnSpelling], layout: Layout
) -> pa.RecordBatch:
    """Write typed numbers with a decimal comma, so that they load again like the text of their column."""
    for column, spelling in spellings.items():
        if column not in layout.columns:  # a hook has made it
            continue
        held = layout.cell_types(column)
        if spelling.typed or not is_text(batch[column].type):
            held = CellTypes.NUMBER
        if CellTypes.NUMBER in held:
            cells = cell_texts(batch[column])
            cells = pc.if_else(are_numbers(cells, held), pc.replace_substring(cells, ".", ","), cells)
            batch = batch.set_column(batch.schema.get_field_index(column), column, cells)
    return batch
