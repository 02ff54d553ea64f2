"""Reads an uploaded file until it is clear how to read it, or there is something to ask. Runs in a helper."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc

from inlade.errors import FeedError, InladeError, UsageError
from inlade.formats.rejects.file import cell_texts
from inlade.ingest.feed_names import parsing_options
from inlade.ingest.files import open_picked
from inlade.lake.staged import StagedVersion
from inlade.lake.versions import Lake
from inlade.loading.context import Database
from inlade.loading.feeds import known_to_any
from inlade.mapping.binding import Input, walk
from inlade.mapping.casts import settle
from inlade.mapping.headers import header_test
from inlade.mapping.mapper import is_text, spelling_of
from inlade.mapping.names import Catalog, listed, loose, matches
from inlade.model.child_imports import levels_of
from inlade.model.conventions import with_conventions
from inlade.model.definitions import ImportDefinition
from inlade.model.feeds import Feed
from inlade.model.frozen import frozen
from inlade.model.sources import FileFeed
from inlade.model.tables import Kind
from inlade.sources.files import sheets_of
from inlade.sources.remote import Remote
from inlade.tools.export.headers import expected_binding, fields_of
from inlade.tools.export.table import reading
from inlade.web.services.uploads.expected import described, level_bindings, suggestions
from inlade.web.services.uploads.questions import (
    Answer,
    Question,
    Reading,
    Topic,
    UnknownHeader,
    answer_to,
    with_answers,
)
from inlade.web.services.uploads.samples import (
    MARKS,
    NUMERIC_DAY,
    ORDERS,
    about_spelling,
    as_day,
    as_number,
    cut,
    first_rows,
    is_ambiguous,
    sample_cells,
    telling_rows,
)
from inlade.workers.helper_pool import WorkerConfig

_ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "utf-16-le": "Unicode (UTF-16)",
    "windows-1252": "Western European (Windows)",
    "windows-1250": "Central European (Windows)",
    "windows-1254": "Turkish (Windows)",
    "windows-1251": "Cyrillic (Windows)",
    "mac-roman": "Western European (older Mac)",
    "cp850": "Western European (DOS)",
}
_OF_THE_LAYOUT = (Topic.ENCODING, Topic.SHEET, Topic.HEADER_ROW)
_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_MOST_READINGS, _MOST_HEADERS = 30, 200
_HEADER_ROWS = 6  # that are always offered


@frozen
class Finding:
    answers: list[Answer]  # with those that were remembered
    question: Question | None
    headers: str | None  # a digest of those that the file has, once they are known


def examine(
    name: str, file: Path, given: list[Answer], remembered: Mapping[str, list[Answer]], config: WorkerConfig
) -> Finding:
    """A remembered answer counts only where its question comes up, and for a file with the same headers."""
    entry, answers = config.project.imports[name], list(given)
    with (
        closing(Database(config.project.connection(entry.connection))) as database,
        reading(database) as catalog,
    ):
        sent = _SentFile(entry.definition, file, catalog)
        while True:
            question, headers = sent.question(answers), sent.headers(answers)
            recalled = question and sent.recalled(question, answers, headers, remembered)
            if not recalled:
                return Finding(answers, question, headers)
            answers.append(recalled)


@dataclass
class _SentFile:
    definition: ImportDefinition
    file: Path
    catalog: Catalog

    def headers(self, answers: Iterable[Answer]) -> str | None:
        with (
            suppress(InladeError),
            self._opened([answer for answer in answers if answer.topic in _OF_THE_LAYOUT]) as feed,
        ):
            return hashlib.sha256(repr(sorted(map(loose, feed.layout.columns))).encode()).hexdigest()
        return None

    def recalled(
        self,
        question: Question,
        answers: list[Answer],
        headers: str | None,
        remembered: Mapping[str, list[Answer]],
    ) -> Answer | None:
        if any(answer.topic is question.topic for answer in answers):
            return None
        for known, earlier in remembered.items():
            for answer in (answer for answer in earlier if answer.topic is question.topic):
                if known == (headers or self.headers([*earlier, *answers])):
                    with suppress(UsageError):  # this file or the import no longer offers it
                        return replace(answer_to(question, answer.value, answer.columns), is_remembered=True)
        return None

    def question(self, answers: list[Answer]) -> Question | None:
        """Any other fault is left to the preview, which reports it."""
        try:
            with TemporaryDirectory(dir=self.file.parent.parent) as folder, self._opened(answers) as feed:
                rows = Lake(Path(folder)).stage("upload", feed)
                return self._about_columns(answers, rows) or self._about_cells(answers, rows)
        except (FeedError, UsageError) as error:
            return self._about_layout(answers, error)

    def _opened(self, answers: list[Answer]) -> AbstractContextManager[Feed]:
        definition = with_answers(self.definition, answers)
        tests = [header_test(level, self.catalog.get(level.table)) for level in levels_of(definition)]
        return open_picked(FileFeed((str(self.file),)), parsing_options(definition.read), known_to_any(tests))

    def _about_layout(self, answers: list[Answer], error: InladeError) -> Question | None:
        named = {option.name for option in error.options} - {answer.topic for answer in answers}
        if Topic.ENCODING in named:
            topic, text, labels = Topic.ENCODING, "Which of these shows the text correctly?", _ENCODINGS
        elif Topic.SHEET in named:
            topic, text, labels = Topic.SHEET, "Which sheet has the rows to load?", {}
            with closing(Remote()) as remote, suppress(InladeError):
                sheets = sheets_of(str(self.file), replace(self.definition.read, sheet=None), remote)
                labels = {sheet: f"The sheet {sheet}" for sheet in sheets or ()}
        elif Topic.HEADER_ROW in named:
            topic, text = Topic.HEADER_ROW, "Which row has the names of the columns?"
            hinted = (option.value or "" for option in error.options if option.name == topic)
            last = max([_HEADER_ROWS, *(int(line) for line in hinted if line.isdecimal())])
            labels = {str(line): f"Row {line}" for line in (*range(1, min(last, 10)), last)}
        else:
            return None
        readings: list[Reading] = []
        for value, label in islice(labels.items(), _MOST_READINGS):
            reading = self._reading([*answers, Answer(topic, label, value)])
            shown = [(other.headers, other.rows) for other in readings if topic is Topic.ENCODING]
            if reading and (reading.headers, reading.rows) not in shown:
                readings.append(reading)
        return Question(topic, text, readings) if readings else None

    def _reading(self, answers: list[Answer]) -> Reading | None:
        """Show the file under the last answer. If its header is in doubt, show it from its first row."""
        last = answers[-1]
        try:
            with self._opened(answers) as feed:
                choose = telling_rows if last.topic is Topic.ENCODING else first_rows
                headers, rows = choose(feed.layout, feed.batches)
                return Reading(last.value, last.label, cut(headers), list(map(cut, rows)))
        except InladeError as error:
            if last.topic is Topic.HEADER_ROW or Topic.HEADER_ROW not in (
                option.name for option in error.options
            ):
                return None
            if any(answer.topic is Topic.HEADER_ROW for answer in answers):
                return Reading(last.value, last.label, [], [])
            return self._reading([Answer(Topic.HEADER_ROW, "", "1"), *answers])

    def _about_columns(self, answers: list[Answer], rows: StagedVersion) -> Question | None:
        definition, layout, catalog = self.definition, rows.layout, self.catalog
        bindings = [binding for _, binding in level_bindings(definition, layout, catalog)]
        if not bindings or definition.children or definition.unpivot or layout.is_stamped:
            return None
        expected = expected_binding(definition, bindings[0].table, catalog)
        filled = {
            part.column.name
            for part in bindings[0].assignments
            if any(
                isinstance(value, Input) and value.rule.source in layout.columns for value in walk(part.value)
            )
            and loose(part.column.name) not in map(loose, definition.columns)
        }
        free = [
            field
            for field in fields_of(expected, catalog)
            if field.column not in filled and not matches(field.header, layout.columns)
        ]
        unknown = bindings[0].unknown_headers[:_MOST_HEADERS]
        if not (unknown and free) or any(answer.topic is Topic.COLUMNS for answer in answers):
            return None
        batch = next(rows.batches(unknown))[:1000]
        distinct = {name: cell_texts(batch[name]).unique().to_pylist() for name in unknown}
        samples = {
            name: [cell.strip() for cell in cells if cell.strip()][:20] for name, cells in distinct.items()
        }
        suggested = suggestions(samples, free, expected, catalog)
        headers = [UnknownHeader(name, cut(samples[name][:3]), suggested.get(name)) for name in unknown]
        text = f"What do these columns hold? The import does not know {listed(unknown, 4)}."
        return Question(Topic.COLUMNS, text, headers=headers, columns=list(map(described, free)))

    def _about_cells(self, answers: list[Answer], rows: StagedVersion) -> Question | None:
        definition, layout = with_answers(self.definition, answers), rows.layout
        columns = [
            (
                name,
                value.column.type,
                spelling_of(value.rule, with_conventions(binding.definition.read, layout)),
            )
            for prefix, binding in level_bindings(definition, layout, self.catalog)
            for value in binding.inputs
            if (name := f"{prefix}{value.rule.source}") in layout.columns
            and is_text(rows.schema.field(name).type)
        ]
        as_sent = {column: header for header, column in definition.read.renamed}
        numbers = [column for column in columns if column[1].kind in _NUMBERS]
        for column in (column for column in columns if column not in numbers):
            try:
                settle(rows.batches, [column], layout, rows.schema)
            except FeedError:
                days = sample_cells(
                    rows, column[0], lambda cells: pc.match_substring_regex(cells, NUMERIC_DAY.pattern)
                )
                header = as_sent.get(column[0], column[0])
                text = f"How are the dates in {header} written?"
                return about_spelling(Topic.DATE_ORDER, text, header, days, ORDERS, as_day)
        for (name, column_type, _), spelling in zip(
            numbers, settle(rows.batches, numbers, layout, rows.schema), strict=True
        ):
            if doubtful := sample_cells(rows, name, partial(is_ambiguous, column_type, spelling)):
                header = as_sent.get(name, name)
                text = f"How are the numbers in {header} written?"
                return about_spelling(Topic.DECIMAL_MARK, text, header, doubtful, MARKS, as_number)
        return None
