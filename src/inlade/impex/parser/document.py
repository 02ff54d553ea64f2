"""Reads ImpEx files, and parses them into blocks of rows. Problems are collected, not raised."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, cast

from inlade.errors import FeedError, UsageError
from inlade.formats.encodings import TextReader
from inlade.impex.parser.headers import OPENING, read_header
from inlade.impex.parser.lines import Lines, PlainRow, SplitRow, simple_cells
from inlade.impex.parser.macros import NAME, Macros
from inlade.impex.parser.scripts import condition_step, read_script
from inlade.impex.parser.syntax import (
    FILE_TRANSLATORS,
    Block,
    Header,
    ImpexFile,
    ImpexReadOptions,
    Logged,
    Malformed,
    Modifiers,
    Need,
    Note,
    Row,
    Unsupported,
    excerpt,
    short_name,
)
from inlade.messages import advice
from inlade.model.urls import without_secrets
from inlade.sources.paths import find_files
from inlade.sources.remote import Remote
from inlade.sources.streams import check_unchanged, open_file

_CLASSES = {"translator": Need.TRANSLATOR, "celldecorator": Need.DECORATOR, "processor": Need.PROCESSOR}
_KNOWN = {
    *("unique", "default", "lang", "dateformat", "numberformat", "virtual", "pos", "mode", "batchmode"),
    *("ignorenull", "ignorekeycase", "path-delimiter", "collection-delimiter", "map-delimiter"),
    *("key2value-delimiter", "allownull", "forcewrite", "cacheunique", "impex.legacy.mode", "sld.enabled"),
}

_DEFINITION = re.compile(rf"\$({NAME})\s*=\s*")
_USER_RIGHTS = re.compile(r'[\s"]*\$(START|END)_USERRIGHTS\b', re.IGNORECASE)
_SUBTYPE = re.compile(r"\w*")
_MISSPELT_HEADER = re.compile(r"\S+\s+\w")
_EXCEL_HINT = re.compile(r"sep=;[\s;]*")
_PADDING = re.compile(r"[\s;]*")


def find_impex(sources: Sequence[str], remote: Remote | None = None) -> list[str]:
    """List the files to read. A folder stands for its .impex files, in the order of their names."""
    patterns = (
        str(Path(glob.escape(source), "*.impex")) if source and Path(source).is_dir() else source
        for source in sources
    )
    return find_files(list(map(without_secrets, patterns)), remote)


def read_files(
    paths: Sequence[str], reading: ImpexReadOptions, header: str | None = None, remote: Remote | None = None
) -> list[ImpexFile]:
    """With a stored `header`, the files hold plain CSV rows."""
    files = []
    with closing(Remote()) as fallback:
        for path in paths:
            with open_file(path, remote or fallback) as file:
                files.append(parse_stream(cast("BinaryIO", file.stream), path, reading, header))
        check_unchanged(paths, remote or fallback)
    return files


def read_for_check(path: str, reading: ImpexReadOptions, remote: Remote) -> ImpexFile:
    """Read a file for a check. If it is not text, that is returned as one of its errors."""
    try:
        return read_files([path], reading, remote=remote)[0]
    except FeedError as error:
        match = re.fullmatch(rf"{re.escape(path)}, line (\d+): (.*)", str(error), re.DOTALL)
        return ImpexFile(path, 0, (), (Note(int(match[1]), match[2]) if match else Note(1, str(error)),))


def parse_stream(
    stream: BinaryIO, path: str, reading: ImpexReadOptions, header: str | None = None
) -> ImpexFile:
    """Bytes that are invalid in the encoding raise `FeedError`, since no line after them can be trusted."""
    return parse_text("".join(TextReader(stream, path, reading.encoding).chunks()), path, reading, header)


def parse_text(text: str, path: str, reading: ImpexReadOptions, header: str | None = None) -> ImpexFile:
    """With a stored `header`, the text holds plain CSV rows, and notes on the header have line 0."""
    parser = _Parser(path, reading, len(text))
    if header is None:
        parser.read_impex(text)
    else:
        parser.read_stored_header(header)
        parser.read_csv(text, reading)
    return parser.result()


class _Parser:
    def __init__(self, path: str, reading: ImpexReadOptions, size: int) -> None:
        self._path = path
        self._locale = reading.locale
        self._macros = Macros(reading.properties, size, self._note_missing)
        self._line = 0
        self._headers = 0
        self._blocks: list[Block] = []
        self._errors: list[Note] = []
        self._unsupported: list[Unsupported] = []
        self._warnings: list[Note] = []
        self._logged: list[Logged] = []
        self._missing: set[str] = set()
        self._conditions: list[int] = []  # the line of each `if:` that is open
        self._block: Block | None = None
        self._rows: list[Row] = []
        # Why a row cannot stand here while there is no block. Only the first such row is reported.
        self._no_block: str | None = "This row has no header above it, such as INSERT_UPDATE Type;code."

    def result(self) -> ImpexFile:
        return ImpexFile(
            path=self._path,
            headers=self._headers,
            blocks=tuple(self._blocks),
            errors=tuple(sorted(self._errors, key=lambda note: note.line)),
            unsupported=tuple(self._unsupported),
            warnings=tuple(self._warnings),
            logged=tuple(self._logged),
        )

    def read_impex(self, text: str) -> None:
        lines = Lines(text)
        for number, written in lines.numbered:
            line = written.strip()
            block = self._block
            is_row = line[:1] == ";" and line[-1] != "\\" and not self._conditions
            if is_row and block and '"' not in line and "$" not in line:
                if line[-1] != ";" or not _PADDING.fullmatch(line):
                    self._rows.append(PlainRow(number, line))
                    if line.count(";") >= block.header.width:
                        self._check_surplus(number, line.split(";")[block.header.width :], block.header)
            elif line:
                self._line = number
                try:
                    if is_row and (cells := simple_cells(line)) and any(cells):
                        self._row(cells)
                    else:  # Files that were joined keep their byte order marks.
                        self._statement(written.lstrip("\ufeff").lstrip(), lines)
                except Malformed as error:
                    self._errors.append(Note(number, str(error)))
        self._errors += [Note(line, "This `if:` has no `#% endif:`.") for line in self._conditions]

    def read_stored_header(self, text: str) -> None:
        self.read_impex(text)
        if not self._errors and (not self._block or any(block.rows for block in self._blocks)):
            self._errors.append(Note(1, "It must end in a header line, and hold no rows."))
        elif len({block.line for block in self._blocks}) > 1:
            self._errors.append(Note(self._blocks[-1].line, "It must hold only one header line."))
        self._blocks = [replace(block, line=0) for block in self._blocks]
        for notes in (self._errors, self._unsupported, self._warnings):
            notes[:] = [
                replace(note, line=0, message=f"Stored header, line {note.line}: {note.message}")  # type: ignore[misc]
                for note in notes
            ]

    def read_csv(self, text: str, reading: ImpexReadOptions) -> None:
        delimiter = reading.delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise UsageError(f"The delimiter {delimiter!r} must be one character, and no quote or line end.")
        if not self._block:
            return
        lines = Lines(text, delimiter, continued=False)
        for number, line in lines.numbered:
            if number <= reading.skip_lines:
                continue
            try:
                cells = lines.cells(line) if '"' in line else [cell.strip() for cell in line.split(delimiter)]
            except Malformed as error:
                self._errors.append(Note(number, str(error)))
                continue
            if any(cells):
                self._rows.append(SplitRow(number, ["", *cells]))
                self._check_surplus(number, cells[self._block.header.width - 1 :], self._block.header)

    def _statement(self, line: str, lines: Lines) -> None:
        if self._line == 1 and _EXCEL_HINT.fullmatch(line):
            return
        if line.startswith("#%"):
            self._script(lines.joined(line)[2:])
        elif line.startswith("#") or _PADDING.fullmatch(line):
            return
        elif rights := _USER_RIGHTS.match(line):
            self._user_rights(rights[1], lines)
        elif definition := _DEFINITION.match(line):
            self._define(definition[1], _body(line[definition.end() :], lines))
        elif OPENING.match(line) and '"' not in line:
            self._header(lines.joined(line))  # Unsplit, so that a quoted `;` keeps the blanks around it.
        else:
            self._record(lines.cells(line), is_quoted=line.startswith('"'))

    def _record(self, cells: list[str], *, is_quoted: bool) -> None:
        """Read a row, or a statement that is in quotes because of a spreadsheet or a `;` within it."""
        first = cells[0].lstrip()
        if first.startswith("#%"):
            self._script(";".join(cells).lstrip()[2:])
        elif first.startswith("#") or (is_quoted and not any(cells)):
            return
        elif definition := _DEFINITION.match(first):
            self._define(definition[1], _unpadded(";".join(cells).lstrip()[definition.end() :]))
        elif OPENING.match(first if self._conditions else self._macros.expand(first)):
            self._header(";".join(cells))
        elif not self._conditions:
            self._row(cells)

    def _define(self, name: str, body: str) -> None:
        if not self._conditions:
            self._macros.define(name, body)

    def _header(self, text: str) -> None:
        self._headers += 1
        self._block = self._no_block = None
        if self._conditions:
            self._no_block = f"This row's header, on line {self._line}, is under an `if:`. Repeat it here."
            return
        header = read_header(self._macros.expand(text))
        if _switches_properties_on(header):
            self._no_block = "A ConfigPropertyImportProcessor header takes no rows."
            return
        self._unsupported += [Unsupported(self._line, *need) for need in _needs_of(header)]
        self._warnings += [Note(self._line, warning) for warning in _warnings_about(header)]
        self._open(header, self._line)

    def _open(self, header: Header, line: int) -> None:
        self._rows = []
        self._block = Block(header, self._path, line, self._locale, self._rows)
        self._blocks.append(self._block)

    def _row(self, cells: list[str]) -> None:
        cells = [self._macros.expand(cell) if "$" in cell else cell for cell in cells]
        if len(cells) == 1 or (cells[0] and not _SUBTYPE.fullmatch(cells[0])):
            if len(cells) > 1 and _MISSPELT_HEADER.match(cells[0]):
                self._block = self._no_block = None  # The rows below are not the previous header's.
            raise Malformed(
                f"{excerpt(cells[0])} opens no statement. A row opens with ; or a subtype and ;, a header "
                "with INSERT, INSERT_UPDATE, UPDATE or REMOVE, and a comment with #."
            )
        if self._block:
            self._rows.append(SplitRow(self._line, cells))
            if len(cells) > self._block.header.width:
                self._check_surplus(self._line, cells[self._block.header.width :], self._block.header)
        elif self._no_block:
            reason, self._no_block = self._no_block, None
            raise Malformed(reason)

    def _check_surplus(self, line: int, surplus: list[str], header: Header) -> None:
        if first := next(filter(None, map(str.strip, surplus)), None):
            message = f"The row has more cells than its {header.type} header: {excerpt(first)} is ignored."
            self._warnings.append(Note(line, message))

    def _script(self, code: str) -> None:
        step = condition_step(code)
        if step > 0:
            self._conditions.append(self._line)
            message = "A condition cannot run here. If scripts are skipped, so is all up to its `endif:`."
            self._unsupported.append(Unsupported(self._line, message, Need.SCRIPT))
        elif step < 0:
            if not self._conditions:
                raise Malformed("This `endif:` has no `#% if:` above it.")
            self._conditions.pop()
        elif not self._conditions:
            self._follow(self._macros.expand(code))
        elif read_script(code).locale:
            raise Malformed(
                "The locale depends on a condition that cannot run here. Move it out of the `if:`."
            )

    def _follow(self, code: str) -> None:
        script = read_script(code)
        self._logged += [Logged(self._line, message, level) for level, message in script.messages]
        if script.rest:
            message = f"A script cannot run here: {excerpt(script.rest)}."
            self._unsupported.append(Unsupported(self._line, message, Need.SCRIPT))
        if script.locale and script.locale != self._locale:
            self._locale = script.locale
            if self._block:
                if not self._rows:
                    self._blocks.pop()
                self._open(self._block.header, self._block.line)

    def _user_rights(self, edge: str, lines: Lines) -> None:
        if edge.upper() == "END":
            raise Malformed("This $END_USERRIGHTS has no $START_USERRIGHTS above it.")
        message = "A user-rights block cannot run here."
        self._unsupported.append(Unsupported(self._line, message, Need.USER_RIGHTS))
        for _, line in lines.numbered:
            if (match := _USER_RIGHTS.match(line)) and match[1].upper() == "END":
                return
        raise Malformed("This $START_USERRIGHTS has no $END_USERRIGHTS.")

    def _note_missing(self, name: str) -> None:
        if name not in self._missing:
            self._missing.add(name)
            message = advice(
                "The property {} has no value. Give it with {property}, or in the binding.", name
            )
            self._unsupported.append(Unsupported(self._line, message, Need.PROPERTY, name))


def _body(written: str, lines: Lines) -> str:
    """Read a macro's body, which may be quoted as a cell is."""
    if not written.startswith('"'):
        return _unpadded(lines.joined(written))
    if written.count('"') % 2 == 0 and not _unpadded(written).endswith('"'):
        return _unpadded(lines.joined(written))  # Its quotes are part of the text, as in `"a" or b`.
    first, *others = lines.cells(written)
    return _unpadded(";".join([first, *others])) if any(others) else first


def _unpadded(text: str) -> str:
    padding = _PADDING.match(text[::-1])
    return text[: len(text) - (padding.end() if padding else 0)]


def _switches_properties_on(header: Header) -> bool:
    return short_name(header.modifiers.get("processor") or "") == "ConfigPropertyImportProcessor"


@lru_cache(maxsize=512)
def _needs_of(header: Header) -> tuple[tuple[str, Need, str], ...]:
    """List the header's Java classes and special columns, each once, as (message, need, name)."""
    messages: dict[tuple[Need, str], str] = {}
    for _, modifiers in _modified(header):
        for modifier, need in _CLASSES.items():
            name = modifiers.get(modifier)
            if not name or (need is Need.TRANSLATOR and short_name(name) in FILE_TRANSLATORS):
                continue
            if need is not Need.PROCESSOR:
                messages[need, name] = f"The {need} {name} is a Java class. Bind it under `translators`."
            elif not _switches_properties_on(header):
                messages[need, name] = f"The processor {name} is a Java class, which cannot run here."
    for column in header.columns:
        attribute = column.attribute
        if attribute.sigil == "@" and not attribute.modifiers.get("translator"):
            messages[Need.SPECIAL_COLUMN, attribute.name] = (
                f"The special column @{attribute.name} names no translator to read it."
            )
    return tuple((message, need, name) for (need, name), message in messages.items())


@lru_cache(maxsize=512)
def _warnings_about(header: Header) -> tuple[str, ...]:
    """Return warnings about modifiers that are probably mistakes."""
    warnings = []
    for owner, modifiers in _modified(header):
        has_class = any(map(modifiers.get, _CLASSES))  # A class may take modifiers of its own.
        for name, value in modifiers.pairs:
            if not (has_class or name in _KNOWN or name.startswith("disable.")):
                warnings.append(f"The modifier {name} of {owner} is not known, and has no effect.")
            elif value[:1] == "$" and value[1:2].isalpha() and not value.startswith("$config-"):
                warnings.append(f"The {name} of {owner} is {value}, but no such macro is defined above it.")
    return tuple(dict.fromkeys(warnings))


def _modified(header: Header) -> Iterator[tuple[str, Modifiers]]:
    yield header.type, header.modifiers
    for column in header.columns:
        for attribute in (column.attribute, *column.attribute.nested):
            yield attribute.name, attribute.modifiers
