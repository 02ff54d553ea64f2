"""Runs expat over a document, with entities refused and nothing fetched."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NoReturn, cast
from xml.parsers import expat

import pyarrow as pa

from inlade.errors import FeedError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.encodings import TextReader
from inlade.formats.sparse_records import MAX_DEPTH
from inlade.formats.xml.shapes import Run, RunReader, Shapes
from inlade.messages import advice

_CHUNK_BYTES = 2**19
_PIECE_BYTES = 2**16
_SHORTEST_RUN = 32  # elements
_MOST_SHORT_RUNS = 8  # in a chunk; the rest of it is then read as events
_START_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*""")
_CUSTOM_ENTITY = re.compile(rb"&(?!#|(?:lt|gt|amp|quot|apos);)([^;\s]+);")
_LONE_RETURN = re.compile(rb"\r(?!\n)")

Start = Callable[[str, dict[str, str]], None]
OnText = Callable[[str], Any]  # takes an end tag's name, or character data


class XmlEvents:
    """A streaming parser. Names come as `URI local prefix`, without the parts that they lack."""

    def __init__(self, stream: IO[bytes], name: str, encoding: str | None = None) -> None:
        self.name = name
        self._chunks = _chunks(stream, name, encoding)
        self._parser = parser = expat.ParserCreate("utf-8" if encoding else None, " ")
        parser.namespace_prefixes = parser.buffer_text = True
        parser.EntityDeclHandler = lambda entity, *_: self._refuse_entity(entity)
        parser.SkippedEntityHandler = lambda entity, _: self._refuse_entity(entity)
        parser.StartDoctypeDeclHandler = lambda *_: self._watch_attributes()
        parser.XmlDeclHandler = lambda _, declared, __: self._declare(declared)
        parser.StartNamespaceDeclHandler = lambda prefix, uri: self._spaces[prefix or ""].append(uri or "")
        parser.EndNamespaceDeclHandler = lambda prefix: self._spaces[prefix or ""].pop()
        self._may_have_entities = self._has_doctype = False
        self._is_recoded, self._is_utf8 = bool(encoding), True
        self._spaces: dict[str, list[str]] = defaultdict(list, xml=["http://www.w3.org/XML/1998/namespace"])
        self._shapes = Shapes()
        self._before, self._unparsed, self._fed = b"", 0, 0

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def run(
        self,
        start: Start,
        end: OnText | None = None,
        text: OnText | None = None,
        runs: RunReader | None = None,
    ) -> Iterator[None]:
        """Parse the document, calling the handlers. Yields after each piece of input."""
        parser = self._parser
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = text
        try:
            for chunk in self._chunks:
                self._parse(chunk[self._parse_runs(chunk, runs) :] if runs else chunk)
                yield
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            cause = expat.errors.messages[error.code]
            raise FeedError(
                f"{self.name}, line {error.lineno}: this is not valid XML: {cause}. "
                + advice("Check that it was written in full, that & and < are escaped, and its {encoding}.")
            ) from None
        except (ValueError, LookupError) as error:
            raise self.error(
                f"its declared encoding cannot be used ({error}). " + advice("Give {encoding}")
            ) from None
        finally:  # the handlers and the parser hold each other
            parser.StartElementHandler = parser.EndElementHandler = parser.CharacterDataHandler = None
        yield

    def error(self, cause: str) -> FeedError:
        return FeedError(advice("{}, line {}: {}.", self.name, self.line, cause))

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"this is nested deeper than the limit of {MAX_DEPTH} levels")

    def _parse(self, data: bytes) -> None:
        parser = self._parser
        for start in range(0, len(data), _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            self._may_have_entities = self._unparsed > 0 or bool(_CUSTOM_ENTITY.search(self._before + piece))
            at = parser.CurrentByteIndex
            parser.Parse(piece)
            self._before, self._fed = piece, self._fed + len(piece)
            self._unparsed = self._unparsed + len(piece) if parser.CurrentByteIndex == at else 0
            if self._unparsed > MAX_ROW_BYTES // 8:  # expat reads an unfinished tag anew with each piece
                raise self.error(f"a tag is longer than the limit of {MAX_ROW_BYTES // 2**23} MB")

    def _parse_runs(self, chunk: bytes, reader: RunReader) -> int:
        """Parse the start of a chunk, and hand the reader the runs in it. Returns how much was parsed."""
        done = misses = 0
        while not reader.repeated_name() and done < len(chunk):
            self._parse(chunk[done : (done := done + _PIECE_BYTES)])
        name = reader.repeated_name()
        if not name or self._has_doctype or not (self._is_utf8 or chunk.isascii()):
            return done
        tag, at = ":".join(name.split(" ")[:0:-1] or [name]).encode(), done
        start_tag = re.compile(rb"<%b[\s/>]" % re.escape(tag))
        while misses < _MOST_SHORT_RUNS and (found := start_tag.search(chunk, at)):
            start = found.start()
            if not (run := self._shapes.run_after(chunk, start, tag, _SHORTEST_RUN)):
                at, misses = found.end(), misses + 1
                continue
            self._parse(chunk[done:start])
            done, at = run.matches[0].start(), run.end
            line = self._parse_element(chunk[start:done])
            if line and self._is_taken(run, reader, tag.decode(), partial(run.lines, start, line), start):
                done = at
        return done

    def _parse_element(self, element: bytes) -> int | None:
        """Returns its line, or None if it was no element after all, such as text in a comment."""
        parser, start, starts = self._parser, cast(Start, self._parser.StartElementHandler), {}

        def noted(name: str, attributes: dict[str, str]) -> None:
            starts[parser.CurrentByteIndex] = self.line
            start(name, attributes)

        parser.StartElementHandler = noted
        self._parse(element)
        parser.StartElementHandler = start
        return starts.get(self._fed - len(element)) if parser.CurrentByteIndex == self._fed else None

    def _is_taken(
        self, run: Run, reader: RunReader, tag: str, lines: Callable[[], pa.Array], counted_from: int
    ) -> bool:
        """Parse a run's text without handlers, if the reader takes it."""
        if b"\r" in run.data and _LONE_RETURN.search(run.data, counted_from, run.end):
            return False
        spaces = {prefix: uris[-1] for prefix, uris in self._spaces.items() if uris}
        if run.places:
            is_taken = all(reader.accepts(shape, list(shape.resolved(spaces))) for shape in run.places)
        else:
            name, elements = f"{spaces.get('', '')} {tag}".lstrip(" "), run.elements()
            is_taken = elements is not None and reader.take_bare(name, elements, lines)
        if not is_taken:
            return False
        parser, text = self._parser, run.data[run.matches[0].start() : run.end]
        handlers = parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler
        parser.StartElementHandler = parser.EndElementHandler = parser.CharacterDataHandler = None
        parser.Parse(text)
        self._fed += len(text)
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = handlers
        if run.places:
            reader.take(run, lines)
        return True

    def _declare(self, encoding: str | None) -> None:
        self._is_utf8 = self._is_recoded or (encoding or "utf-8").lower() == "utf-8"

    def _watch_attributes(self) -> None:
        """Check attributes for entities, which expat drops silently in a document with a DTD."""
        start, self._has_doctype = cast(Start, self._parser.StartElementHandler), True

        def checked(name: str, attributes: dict[str, str]) -> None:
            if attributes and self._may_have_entities:
                tag = _START_TAG.match(self._parser.GetInputContext() or b"")
                if tag and (entity := _CUSTOM_ENTITY.search(tag[0])):
                    self._refuse_entity(entity[1].decode(errors="replace"))
            start(name, attributes)

        self._parser.StartElementHandler = checked

    def _refuse_entity(self, entity: str) -> NoReturn:
        raise self.error(f"Inlade expands no entities, such as &{entity};. Have the sender write their text")


def local_name(name: str) -> str:
    parts = name.split(" ")
    return parts[min(1, len(parts) - 1)]


def _chunks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    if encoding:
        return (chunk.encode() for chunk in TextReader(stream, name, encoding).chunks())
    return iter(lambda: stream.read(_CHUNK_BYTES), b"")
