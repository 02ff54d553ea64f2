"""Streams through JSON of any size. Python's `json` parses each value; the scanner steps between them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, repeat
from json import JSONDecodeError
from typing import IO, NamedTuple

from inlade.errors import FeedError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.encodings import TextReader
from inlade.formats.json.records import too_deep
from inlade.formats.json.values import DECODER
from inlade.formats.sparse_records import MAX_DEPTH
from inlade.messages import advice

_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_AHEAD = 2**16  # characters
RUN_LENGTH = 2**18  # the characters of values that are handled together
_LONGEST_TOKEN = 32  # a value that ends or fails this near the buffer's end may just be cut off


class Run(NamedTuple):
    """Consecutive values. Each one's text lies in `text`, from its start to the next, or to `end`."""

    lines: list[int]
    values: list[object]
    text: str
    starts: list[int]
    end: int

    def texts(self) -> Iterator[str]:
        """Each value's text, and the comma after it."""
        return map(self.text.__getitem__, map(slice, self.starts, [*self.starts[1:], self.end]))


class Scanner:
    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        self._name = name
        self._chunks = TextReader(stream, name, encoding).chunks()
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0
        self._depth = self._value_start = 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """The next character that is not white space, or '' at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read(_AHEAD):
                return self._text[self._at : self._at + 1]

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (is_cut and self._read_more()):
                    self._at = error.pos
                    raise self._invalid(error.msg.removesuffix(" at")) from None
            except RecursionError:
                raise too_deep(self._name, self.line) from None
            else:
                if end <= len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    self._value_start, self._at = self._at, end
                    return value

    def run(self, in_list: bool) -> Run:
        """The next value and, in a list, the items that follow it in the buffer."""
        self.peek()
        line, values = self.line, [self.value()]
        text, starts, end = self._text, [self._value_start], self._at
        limit = min(len(text) - _LONGEST_TOKEN, starts[0] + RUN_LENGTH) if in_list else 0
        with suppress(JSONDecodeError, RecursionError):  # `value` meets it again
            while end < limit and (comma := _COMMA.match(text, end)):
                value, stop = DECODER.raw_decode(text, start := comma.end())
                if stop > limit:
                    break
                values.append(value)
                starts.append(start)
                end = stop
        self._at = end
        lines = accumulate(map(text.count, repeat("\n"), starts, starts[1:]), initial=line)
        return Run(list(lines), values, text, starts, end)

    def items(self) -> Iterator[None]:
        """Step through a list. The caller must consume each item, or a run of them."""
        return self._parts("]")

    def members(self) -> Iterator[str]:
        """Step through an object's keys. The caller must consume each value."""
        for _ in self._parts("}"):
            if self.peek() != '"':
                raise self._invalid("Expecting a key in double quotes")
            key = str(self.value())
            self._expect(":")
            yield key

    def skip(self) -> None:
        """Skip a value piece by piece, so that only list items need fit the size limit of a record."""
        if self.peek() == "{":
            for _ in self.members():
                self.skip()
        elif self.peek() == "[":
            for _ in self.items():
                self.run(in_list=True)
        else:
            self.value()

    def _parts(self, closing: str) -> Iterator[None]:
        self._at += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(self._name, self.line)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1
        self._depth -= 1

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(f"Expecting '{mark}'")
        self._at += 1

    def _read_more(self) -> bool:
        buffered = len(self._text) - self._at
        if buffered > MAX_ROW_BYTES:
            raise FeedError(
                f"{self._name}, line {self.line}: the record is longer than the limit of "
                f"{MAX_ROW_BYTES // 2**20} MB. "
                + advice("If it holds the records, give their path with {records}.")
            )
        return self._read(max(buffered, _AHEAD))

    def _read(self, size: int) -> bool:
        """Buffer `size` more characters and drop the consumed ones. False at the end of the file."""
        added: list[str] = []
        while size > 0 and (chunk := next(self._chunks, None)) is not None:
            added.append(chunk)
            size -= len(chunk)
        if not any(added):
            return False
        self._line = self.line
        self._text, self._at, self._counted = self._text[self._at :] + "".join(added), 0, 0
        return True

    def _invalid(self, cause: str) -> FeedError:
        if not self.peek() or cause.startswith("Unterminated"):
            cause = "it ends early, so check that it was written in full"
        return FeedError(f"{self._name}, line {self.line}: this is not valid JSON: {cause}.")
