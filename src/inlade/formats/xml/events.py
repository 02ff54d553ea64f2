"""Runs expat over a document, with entities refused and nothing fetched."""

import re
from collections.abc import Callable, Iterator
from typing import IO, Any, NoReturn, cast
from xml.parsers import expat

from inlade.errors import FeedError
from inlade.formats.batches import MAX_ROW_BYTES
from inlade.formats.encodings import TextReader
from inlade.formats.sparse_records import MAX_DEPTH
from inlade.messages import advice

_CHUNK_BYTES = 2**16
_START_TAG = re.compile(rb"""(?:[^>"']|"[^"]*"|'[^']*')*""")
_CUSTOM_ENTITY = re.compile(rb"&(?!#|(?:lt|gt|amp|quot|apos);)([^;\s]+);")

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
        self._may_have_entities = False

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber

    def run(self, start: Start, end: OnText | None = None, text: OnText | None = None) -> Iterator[None]:
        """Parse the document, calling the handlers. Yields after each piece of input."""
        parser, before, unparsed = self._parser, b"", 0
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = text
        try:
            for chunk in self._chunks:
                self._may_have_entities = unparsed > 0 or bool(_CUSTOM_ENTITY.search(before + chunk))
                at = parser.CurrentByteIndex
                parser.Parse(chunk)
                before, unparsed = chunk, unparsed + len(chunk) if parser.CurrentByteIndex == at else 0
                if unparsed > MAX_ROW_BYTES // 8:  # expat reads an unfinished tag anew with each piece
                    raise self.error(f"a tag is longer than the limit of {MAX_ROW_BYTES // 2**23} MB")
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

    def _watch_attributes(self) -> None:
        """Check attributes for entities, which expat drops silently in a document with a DTD."""
        start = cast(Start, self._parser.StartElementHandler)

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
