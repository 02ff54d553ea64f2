"""Recognises a report's rows of totals and subtotals, and leaves them out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from inlade.errors import FeedError
from inlade.formats.batches import Spool
from inlade.formats.registry import OpenFile
from inlade.messages import advice
from inlade.model import arrays
from inlade.model.feeds import ERROR_CELL, FAULT, FILE, LINE, Feed, SkippedRow

_WORDS = frozenset(
    """
    total totals subtotal subtotals sum totaux somme totale totali subtotale somma totales totais suma soma
    summe gesamt gesamtsumme gesamtbetrag gesamtergebnis ergebnis insgesamt endsumme zwischensumme
    teilergebnis totaal eindtotaal subtotaal summa totalt totalsumma delsumma totalsum hovedtotal ialt
    yhteensä razem ogółem łącznie celkem součet spolu súčet összesen végösszeg ukupno skupaj kokku kopā viso
    toplam σύνολο итого итог всего разом всього підсумок общо jumlah tổng المجموع الإجمالي 合計 総計 小計
    總計 合计 总计 小计 합계 총계 소계
    """.split()  # noqa: SIM905
)
# What may stand beside such a word, as in `Grand total` and `Total général`.
_QUALIFIERS = frozenset(
    """
    grand sub net gross overall all sous général general geral generale complessivo final netto brutto
    celkový końcowa kaikki genel общий загальний γενικό cộng iš
    """.split()  # noqa: SIM905
)
_WORD = re.compile(r"\w+")
_REMARK = re.compile(r"\(.*\)")
_LONGEST_LABEL = 200

# An Arrow pattern for a cell with such a word anywhere, as in `Hardware Total`.
_HAS_TOTAL_WORD = rf"(?i)(?:^|\PL)(?:{'|'.join(sorted(_WORDS))})(?:\PL|$)"

_DECIMAL_MARKS = ".,"
_UNIT = r"[\p{Sc}%]|[A-Z]{3}|kr\.?|zł|Kč"
_FILLER = re.compile(r"[-–—=*]*")  # noqa: RUF001

Reopen = Callable[[], AbstractContextManager[Feed]]
Reading = tuple[int, str]  # a column, and the decimal mark with which it is read


def without_totals(feed: Feed, file: OpenFile, reopen: Reopen | None) -> Feed:
    """Drop the feed's rows of totals. `reopen` opens the feed again, and is None for a pipe.

    Nothing is added up unless the last record has a label such as `Total`.
    """
    skipped: list[SkippedRow] = []
    names = feed.layout.columns

    def batches() -> Iterator[pa.RecordBatch]:
        spool: Spool[pa.RecordBatch] = Spool(f"the rows of {file.name}", file.resources)
        yielded, last = 0, next(feed.batches)
        for batch in filter(len, feed.batches):
            if reopen is None:
                spool.add(last)
            yielded += len(last)
            yield last
            last = batch
        end = _last_record(last)
        if end is not None and any(is_totals_label(last[name][end].as_py() or "") for name in names):
            earlier = _first_rows(reopen, yielded) if reopen and yielded else spool
            rows = _totals_rows(chain(earlier, [last]), names)
            name, lines = last[FILE][0].as_py(), last[LINE].to_pylist()
            if lines[end] in rows:
                if min(rows) < lines[0]:
                    raise FeedError(
                        f"{name}, line {min(rows)} holds a subtotal, too far above the last row of totals "
                        "to be skipped with it. "
                        + advice("Remove the subtotals, or read every row with {keep_totals}.")
                    )
                skipped.extend(SkippedRow(name, line, "totals", cells) for line, cells in rows.items())
                last = last.filter(pa.array([line not in rows for line in lines], pa.bool_()))
        yield last

    return replace(
        feed,
        batches=batches(),
        counted=lambda: feed.counted() - len(skipped),
        skipped=lambda: (*feed.skipped(), *skipped),
    )


def is_totals_label(cell: str) -> bool:
    """`Total:` and `Summe (EUR)` are labels; `Total Recall` and `SUM-3` are not."""
    words = set(_WORD.findall(_REMARK.sub("", cell).lower())) if len(cell) <= _LONGEST_LABEL else set()
    return bool(words & _WORDS) and words <= _WORDS | _QUALIFIERS


@dataclass
class _Sums:
    """The column sums of some rows, under both decimal marks, as the file's mark is not yet known."""

    rows: int = 0
    numbers: dict[Reading, float] = field(default_factory=dict)
    counts: Counter[Reading] = field(default_factory=Counter)
    texts: dict[int, set[str]] = field(default_factory=dict)  # up to two different cells of each column

    def add(self, columns: Sequence[pa.Array], numbers: dict[Reading, pa.Array], piece: slice) -> None:
        self.rows += len(columns[0][piece])
        for key, values in numbers.items():
            self.numbers[key] = self.numbers.get(key, 0) + (pc.sum(values[piece]).as_py() or 0)
            self.counts[key] += pc.count(values[piece]).as_py()
        for at, cells in enumerate(columns):
            if len(texts := self.texts.setdefault(at, set())) < 2:
                texts.update(pc.unique(cells[piece])[:2].to_pylist())

    def match_row(self, cells: Sequence[str], label: int, numbers: dict[Reading, float | None]) -> bool:
        """Whether the cells beside the label are these sums, or other things that totals rows hold."""
        label_is_first = not any(cells[:label])
        verdicts = Counter(
            self._verdict(at, cell, numbers, label_is_first)
            for at, cell in enumerate(cells)
            if at != label and not _FILLER.fullmatch(cell)
        )
        if verdicts["text"]:
            return False
        # A totals row may have a ratio among several sums, but `3,Total,7` may be a record.
        if verdicts["other number"]:
            return label_is_first and verdicts["sum"] > verdicts["other number"]
        # Zeros and formulas with no result prove little, and so need a label that says only `Total`.
        is_unproven = verdicts["formula"] or (verdicts["zero"] and not verdicts["mean or count"])
        return bool(verdicts["sum"] or (is_unproven and is_totals_label(cells[label])))

    def _verdict(self, at: int, cell: str, numbers: dict[Reading, float | None], label_is_first: bool) -> str:
        if cell.endswith(ERROR_CELL) and "never calculated" in cell:
            return "formula" if label_is_first else "text"
        readings = {mark: value for mark in _DECIMAL_MARKS if (value := numbers.get((at, mark))) is not None}
        if not readings:
            return "constant" if self.texts.get(at) == {cell} else "text"
        for mark, value in readings.items():
            total, count = self.numbers.get((at, mark), 0), self.counts[at, mark]
            # Where the total shows decimals, each number above may have been rounded on its own.
            decimals = re.search(rf"[{mark}]([0-9]+)", cell)
            rounding = 0.5 * 10 ** -len(decimals[1]) if decimals else 0
            if abs(value - total) <= rounding * count + abs(total) * 1e-12:
                return "sum" if value else "zero"
            is_mean = count and abs(value - total / count) <= rounding + 1e-9
            if label_is_first and (is_mean or value == self.rows):
                return "mean or count"
        return "other number"


def _totals_rows(batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> dict[int, tuple[str, ...]]:
    """By line, the labelled rows that add up all records above, or those since the last such row."""
    totals = {}
    overall, section = _Sums(), _Sums()
    for batch in batches:
        columns = [pc.utf8_trim_whitespace(batch[name].fill_null(arrays.string(""))) for name in names]
        numbers = {
            (at, mark): _numbers(cells, mark) for at, cells in enumerate(columns) for mark in _DECIMAL_MARKS
        }
        labels: dict[int, int] = {}
        for at, cells in enumerate(columns):
            for row in pc.indices_nonzero(pc.match_substring_regex(cells, _HAS_TOTAL_WORD)).to_pylist():
                labels.setdefault(row, at)
        start = 0
        for row, label in sorted(labels.items()):
            for sums in (overall, section):
                sums.add(columns, numbers, slice(start, row))
            cells = tuple(column[row].as_py() for column in columns)
            row_numbers = {key: values[row].as_py() for key, values in numbers.items()}
            start = row
            if overall.match_row(cells, label, row_numbers) or (
                section.rows and section.match_row(cells, label, row_numbers)
            ):
                totals[batch[LINE][row].as_py()] = cells
                section, start = _Sums(), row + 1
        for sums in (overall, section):
            sums.add(columns, numbers, slice(start, None))
    return totals


def _numbers(cells: pa.Array, mark: str) -> pa.Array:
    """Parse cells as numbers with this decimal mark. Other cells become null."""
    group = rf"[{_DECIMAL_MARKS.replace(mark, '')}'’\pZ]"  # noqa: RUF001
    digits = rf"(?:[0-9]+(?:{group}[0-9]{{2,3}})*(?:[{mark}][0-9]+)?|[{mark}][0-9]+)"
    pattern = rf"^[-+(]?(?:(?:{_UNIT})\pZ?)?-?{digits}(?:\pZ?(?:{_UNIT}))?[-)]?$"
    is_number = pc.match_substring_regex(cells, pattern)
    if not is_number.true_count:
        return pa.nulls(len(cells), pa.float64())
    cells = arrays.keep_where(is_number, cells)
    bare = pc.replace_substring_regex(cells, rf"kr\.|[^0-9{mark}]", "")
    values = pc.replace_substring(bare, mark, ".").cast(pa.float64())
    return pc.if_else(pc.match_substring_regex(cells, "[-(]"), pc.negate(values), values)


def _last_record(batch: pa.RecordBatch) -> int | None:
    """The last row with no fault. A footnote may follow the totals, and has too few cells."""
    faults = batch[FAULT]
    return next((row for row in reversed(range(len(batch))) if not faults[row].is_valid), None)


def _first_rows(reopen: Reopen, count: int) -> Iterator[pa.RecordBatch]:
    with reopen() as feed:
        for batch in feed.batches:
            yield batch.slice(0, count)
            if (count := count - len(batch)) <= 0:
                return
