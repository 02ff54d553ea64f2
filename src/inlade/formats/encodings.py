"""Decodes a text file, and hands it out as UTF-8 in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO

import webencodings

from inlade.errors import FeedError, OptionError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.messages import advice

# What a cell that looks empty may hold. Joined files have byte order marks inside; DOS ends with Ctrl-Z.
BLANKS = " \t\xa0\ufeff\x1a"

_CHUNK_BYTES = 2**18
_SINGLE_BYTE = re.compile(r"cp(?:125\d|437|8[56]\d)|iso8859-\d+|mac-\w+|koi8-\w")
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")
_LINE_END = re.compile(rb"\r\n?|\n")
_NUL_IN_FIRST_LINE = re.compile(r"[\r\n]?[^\r\n\0]*+\0")  # A NUL further down stays in its cell.

# A lone surrogate stands in for a bad byte. Encoding to UTF-8 then fails just there, which gives the line.
_MARK_BAD_BYTES = "inlade.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\udfff", error.end))


class TextReader:
    """The unread part of a text file."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None) -> None:
        self.name = name
        self.line = 1  # the number of the next line
        self._chunks = _decoded(stream, name, _encoding(encoding or "utf-8"))
        self._encoding = encoding
        self._buffer = b""
        self._start = 0

    def peek(self, size: int) -> bytes:
        """The next `size` bytes and the rest of their last line; empty at the end of the file."""
        self._fill(size + 1)
        while True:
            line_end = _next_line_end(self._buffer, self._start + size - 1)
            # A carriage return at the very end may yet be followed by its line feed.
            if line_end and (line_end.end() < len(self._buffer) or line_end[0] != b"\r"):
                return self._buffer[self._start : line_end.end()]
            buffered = len(self._buffer) - self._start
            if buffered > size + MAX_ROW_BYTES:
                lines = count_line_ends(self._buffer[self._start : self._start + size])
                raise row_too_long(self.name, self.line + lines)
            if not self._fill(buffered + max(1, buffered - size)):
                return self._buffer[self._start :]

    def skip(self, size: int, lines: int) -> None:
        """Consume `size` bytes that `peek` returned, which hold `lines` lines."""
        self._start += size
        self.line += lines

    def skip_blank_lines(self, separators: str = "", quote: str | None = None) -> None:
        """Consume the next lines, as far as they have only blanks, separators and empty quoted cells."""
        blanks, size = _blanks(separators, quote), 1
        while block := self.peek(size):
            end = blanks.match(block).end()  # type: ignore[union-attr]
            if end < len(block):
                end = max(block.rfind(b"\n", 0, end), block.rfind(b"\r", 0, end)) + 1
            self.skip(end, count_lines(block[:end]))
            if end < len(block):
                return
            size = min(2 * len(block), _CHUNK_BYTES)

    def lines(self) -> Iterator[tuple[int, str]]:
        """The remaining lines, each with its number and without its line end. Blank ones may be missing."""
        while True:
            self.skip_blank_lines()
            if not (block := self.peek(_CHUNK_BYTES)):
                return
            lines = block.splitlines()
            yield from enumerate(map(bytes.decode, lines), self.line)
            self.skip(len(block), len(lines))

    def chunks(self) -> Iterator[str]:
        """The remaining text in pieces, for formats whose lines may be of any length."""
        while self._fill(1):
            block = self._buffer
            self.skip(len(block), count_line_ends(block))
            yield block.decode()

    def _fill(self, size: int) -> bool:
        """Read until `size` bytes are buffered. Returns whether any were added."""
        buffered = len(self._buffer) - self._start
        if buffered >= size:
            return False
        parts = [self._buffer[self._start :]]
        for chunk in self._chunks:
            try:
                parts.append(chunk.encode())
            except UnicodeEncodeError as error:
                raise self._undecodable(b"".join(parts) + chunk[: error.start].encode()) from None
            buffered += len(parts[-1])
            if buffered >= size:
                break
        self._buffer, self._start = b"".join(parts), 0
        return len(parts) > 1

    def _undecodable(self, before: bytes) -> FeedError:
        return FeedError(
            f"{self.name}, line {self.line + count_line_ends(before)}: this is not valid "
            f"{self._encoding or 'UTF-8'} text. "
            + advice("Name the file's encoding with {encoding} ")
            + "(Excel on Windows often saves cp1252), or save the file in UTF-8."
        )


def _next_line_end(text: bytes, start: int) -> re.Match[bytes] | None:
    if near := _LINE_END.search(text, start, start + 256):
        return _LINE_END.match(text, near.start())
    # In a long line, `find` is many times as quick as a pattern.
    ends = [at for at in (text.find(b"\n", start), text.find(b"\r", start)) if at >= 0]
    return _LINE_END.match(text, min(ends)) if ends else None


@cache
def _blanks(separators: str, quote: str | None) -> re.Pattern[bytes]:
    marks = [re.escape(mark.encode()) for mark in BLANKS + separators if not mark.isascii()]
    narrow = re.escape("".join(filter(str.isascii, BLANKS + separators)).encode())
    if quote and separators.isascii():
        edge, q = rb"[^%b\r\n]" % re.escape(separators.encode()), re.escape(quote.encode())
        marks.append(rb"(?<!%b)%b *+%b(?!%b)" % (edge, q, q, edge))
    return re.compile(rb"(?:[%b\r\n]++|%b)*+" % (narrow, b"|".join(marks)))


def count_line_ends(block: bytes) -> int:
    feeds = block.count(b"\n")
    return feeds + block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else feeds


def count_lines(block: bytes) -> int:
    return count_line_ends(block) + (block[-1:] not in b"\r\n")


def estimate_lines(text: "TextReader", size: int | None) -> int | None:
    """Estimate the lines that are left. `size` is that of the whole file, in bytes."""
    sample = text.peek(2**16)
    if len(sample) < 2**16:
        return count_lines(sample)
    return round(size * count_lines(sample) / len(sample)) if size else None


def row_too_long(name: str, line: int) -> FeedError:
    return FeedError(
        f"{name}, line {line}: the row is longer than the limit of {MAX_ROW_BYTES // 2**20} MB for a row or "
        "a cell. Look there for a quote that is never closed, or shorten the cell."
    )


def _encoding(label: str) -> webencodings.Encoding:
    try:
        "a".encode(label)  # Also refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError):
        raise OptionError(
            "encoding", f"{label} is not a known encoding. Try utf-8, cp1252, latin-1 or utf-16-le."
        ) from None
    return webencodings.Encoding(label, codecs.lookup(label))


def _unless_utf8(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """Such an encoding takes any bytes, and would garble the accents of UTF-8 without an error."""
    for block in blocks:
        if not block.isascii() and not block.startswith(codecs.BOM_UTF8):
            with suppress(UnicodeDecodeError):
                if word := _ACCENTED_WORD.search(codecs.getincrementaldecoder("utf-8")().decode(block)):
                    raise FeedError(
                        f"{name} is UTF-8, and read as {encoding} it would be garbled: {word[0]} would be "
                        f"{word[0].encode().decode(encoding, 'replace')}. "
                        + advice("Leave {encoding} out, or have the file sent as before.")
                    )
        yield block
        if not block.isascii():
            yield from blocks


def _decoded(stream: IO[bytes], name: str, encoding: webencodings.Encoding) -> Iterator[str]:
    try:
        blocks = iter(lambda: stream.read(_CHUNK_BYTES), b"")
        if _SINGLE_BYTE.fullmatch(encoding.codec_info.name):
            blocks = _unless_utf8(blocks, name, encoding.name)
        chunks, _ = webencodings.iter_decode(blocks, encoding, errors=_MARK_BAD_BYTES)
        first = next(chunks, "")
        if _NUL_IN_FIRST_LINE.match(first):
            raise FeedError(
                f"{name}, line 1: this is not text. It is a binary file, or UTF-16 without a byte order "
                + advice("mark, which needs {encoding:utf-16-le} or utf-16-be.")
            )
        yield first
        yield from chunks
    except UnicodeError as error:
        raise FeedError(
            f"{name}, line 1: this cannot be read as {encoding.name} ({error}). "
            + advice("Give the byte order too, as in {encoding:utf-16-le}.")
        ) from None
