"""Defines what the console asks about an uploaded file, and applies the answers to the import."""

from dataclasses import field, replace
from enum import StrEnum

from inlade.errors import UsageError
from inlade.model.definitions import ImportDefinition
from inlade.model.frozen import frozen


class Topic(StrEnum):
    ENCODING = "encoding"
    SHEET = "sheet"
    HEADER_ROW = "header_row"
    COLUMNS = "columns"
    DATE_ORDER = "date_order"
    DECIMAL_MARK = "decimal_mark"


@frozen
class Reading:
    """One way to read the file, with its own cells as they then come out."""

    value: str
    label: str
    headers: list[str]
    rows: list[list[str]]


@frozen
class ExpectedColumn:
    header: str
    holds: str  # in plain words
    is_key: bool
    is_required: bool
    choices: list[str]


@frozen
class UnknownHeader:
    header: str
    samples: list[str]
    suggestion: str | None  # the header of an expected column


@frozen
class Question:
    topic: Topic
    text: str
    readings: list[Reading] = field(default_factory=list)
    # For the topic `columns`:
    headers: list[UnknownHeader] = field(default_factory=list)
    columns: list[ExpectedColumn] = field(default_factory=list)  # that the file does not fill yet


@frozen
class Answer:
    topic: Topic
    label: str  # in plain words
    value: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # each header, with the expected one or ''
    is_remembered: bool = False  # from an earlier file with these headers


def answer_to(question: Question, value: str | None, columns: dict[str, str] | None) -> Answer:
    """Only what the question offers can be chosen."""
    if question.topic is not Topic.COLUMNS:
        for reading in (reading for reading in question.readings if reading.value == value):
            return Answer(question.topic, reading.label, reading.value)
        raise UsageError(f"Choose one of {', '.join(repr(reading.value) for reading in question.readings)}.")
    chosen = dict.fromkeys((unknown.header for unknown in question.headers), "")
    offered = {"", *(column.header for column in question.columns)}
    if columns is None or columns.keys() - chosen.keys() or set(columns.values()) - offered:
        raise UsageError("Match the file's unknown headers only with the columns that are offered.")
    chosen |= columns
    taken = [column for column in chosen.values() if column]
    if twice := next((column for column in taken if taken.count(column) > 1), None):
        raise UsageError(f"Two headers are matched with {twice}. Choose one of them.")
    label = ", ".join(f"{header} is {column or 'left out'}" for header, column in chosen.items())
    return Answer(Topic.COLUMNS, label, columns=chosen)


def with_answers(definition: ImportDefinition, answers: list[Answer]) -> ImportDefinition:
    given, read = {answer.topic: answer.value for answer in answers}, definition.read
    read = replace(
        read,
        encoding=given.get(Topic.ENCODING, read.encoding),
        sheet=given.get(Topic.SHEET, read.sheet),
        header_row=int(given[Topic.HEADER_ROW]) if Topic.HEADER_ROW in given else read.header_row,
        renamed=tuple(pair for answer in answers for pair in answer.columns.items() if pair[1]),
    )

    def spelt(level: ImportDefinition, is_top: bool = False) -> ImportDefinition:
        own = replace(
            read if is_top else level.read,
            date_format=given.get(Topic.DATE_ORDER, level.read.date_format),
            decimal=given.get(Topic.DECIMAL_MARK, level.read.decimal),
        )
        return replace(level, read=own, children=tuple(map(spelt, level.children)))

    return spelt(definition, is_top=True)
