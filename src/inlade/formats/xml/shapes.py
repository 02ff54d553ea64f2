"""Matches runs of XML elements that differ only in their values, which is far quicker than their events.

The patterns only find the values. Expat still reads every byte, and decides whether the document is valid.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import NamedTuple, Protocol
from xml.etree.ElementTree import Element, ParseError, fromstring

import pyarrow as pa

from inlade.model import arrays

PLACEHOLDER = "\uffff"  # which XML does not allow. With a number after it, it stands for a value
BARE_DEPTH = 3

_MAX_SHAPES = 32
_MAX_TOKENS = 2000
_NAME = rb"[\w.:\x80-\xff-]++"
_ATTRIBUTE = re.compile(rb"""\s++(%b)\s*+=\s*+("[^"<]*+"|'[^'<]*+')""" % _NAME)
_TOKEN = re.compile(
    rb"<(?P<start>%b)(?P<attributes>(?:%b)*+)\s*+(?P<empty>/?)>|</(?P<end>%b)\s*+>|(?P<text>[^<]++)"
    rb"|<!\[CDATA\[(?P<section>(?s:.*?))\]\]>" % (_NAME, _ATTRIBUTE.pattern, _NAME)
)
_GAP = re.compile(rb"[ \t\r\n]*+")
# Expat changes a carriage return, and all white space in an attribute, so no value matches with them.
_TEXT = rb"([^<\r]++)"
_SECTION = rb"<!\[CDATA\[((?:[^\]\r]++|\](?!\]>))++)\]\]>"
_QUOTED = rb"%b([^%b<\t\r\n]*+)%b"
_REFERENCE = re.compile(r"&(?:#x([0-9a-fA-F]+)|#([0-9]+)|(\w+));")
_ENTITIES = {"lt": "<", "gt": ">", "amp": "&", "quot": '"', "apos": "'"}


class StartTag(NamedTuple):
    name: str
    attributes: dict[str, str]


Event = StartTag | str | None  # a start tag, text or an end tag


@dataclass(frozen=True, eq=False)
class Shape:
    """An element with a placeholder for each value. Its pattern's first group is where it starts."""

    pattern: re.Pattern[bytes]
    events: list[Event]  # with names as they are written
    sections: set[str]  # the placeholders of CDATA sections

    def resolved(self, spaces: Mapping[str, str]) -> Iterator[Event]:
        """The events with names as expat gives them. `spaces` has the URI of each prefix."""

        def named(name: str, default: str) -> str:
            prefix, _, local = name.rpartition(":")
            return f"{spaces.get(prefix)} {local} {prefix}" if prefix else f"{default} {local}".lstrip(" ")

        for event in self.events:
            if isinstance(event, StartTag):
                attributes = {named(name, ""): value for name, value in event.attributes.items()}
                yield StartTag(named(event.name, spaces.get("", "")), attributes)
            else:
                yield event


@dataclass(frozen=True)
class Run:
    """Consecutive elements with one parent. Its shapes are in the order of their first elements."""

    data: bytes
    places: dict[Shape, list[int]]  # in `matches`; empty for a run of bare elements
    matches: list[re.Match[bytes]]

    @property
    def end(self) -> int:
        return self.matches[-1].end()

    def elements(self) -> Element | None:
        """The trees of bare elements, under one root. None if they are not valid."""
        try:
            return fromstring(b"<run>%b</run>" % self.data[self.matches[0].start() : self.end])
        except ParseError:
            return None

    def lines(self, start: int, line: int) -> pa.Array:
        """The line of each element, given the line of an earlier position."""
        starts = [start, *map(re.Match.start, self.matches, repeat(1))]
        counts = map(self.data.count, repeat(b"\n"), starts, starts[1:])
        return arrays.integers(list(accumulate(counts, initial=line))[1:])

    def values(self, shape: Shape) -> dict[str, pa.Array]:
        """The values of a shape's elements, by placeholder."""
        rows = map(re.Match.groups, map(self.matches.__getitem__, self.places[shape]))
        columns = {}
        for number, cells in enumerate(list(zip(*rows, strict=True))[1:]):
            texts, placeholder = arrays.strings(cells), f"{PLACEHOLDER}{number}"
            if placeholder not in shape.sections and b"&" in arrays.content(texts):
                texts = arrays.strings([_REFERENCE.sub(_character, cell.decode()) for cell in cells])
            columns[placeholder] = texts
        return columns


class RunReader(Protocol):
    """Takes runs of elements in place of their events."""

    def repeated_name(self) -> str | None:
        """The name of the elements to look for, as expat gives it."""

    def accepts(self, shape: Shape, events: list[Event]) -> bool:
        """Whether it can take such elements within the one that is open."""

    def take(self, run: Run, lines: Callable[[], pa.Array]) -> None:
        """Take a run, all of whose shapes it has just accepted."""

    def take_bare(self, name: str, elements: Element, lines: Callable[[], pa.Array]) -> bool:
        """Take bare elements of this name, as expat gives it, if it can. Their tags are local names."""


def _bare_elements(data: bytes, at: int, tag: bytes) -> list[re.Match[bytes]]:
    """The next elements of one tag, for those of too many shapes, such as records with optional fields.

    A bare element has no attributes or prefixes, does not hold its own tag, and is at most three deep.
    """
    name, content = rb"(?!%b[/>])[\w-]++" % re.escape(tag), rb"[^<]*+"
    for _ in range(BARE_DEPTH - 1):
        content = rb"(?:[^<]++|<%b(?:/>|>%b</[\w-]++>))*+" % (name, content)
    element = re.compile(rb"%b()<(%b)>%b</\2>" % (_GAP.pattern, re.escape(tag), content))
    matches = []
    while match := element.match(data, at):
        matches.append(match)
        at = match.end()
    return matches


class Shapes:
    """The shapes that a document has shown so far."""

    def __init__(self) -> None:
        self._shapes: list[Shape] = []

    def run_after(self, data: bytes, at: int, tag: bytes, shortest: int) -> Run | None:
        """The run that follows the element at this position, unless it is short."""
        if (shape := self._shape_at(data, at)) and (first := shape.pattern.match(data, at)):
            run = self._run_at(data, first.end())
            if len(run.matches) >= shortest:
                return run
        matches = _bare_elements(data, at, tag)[1:] if re.fullmatch(rb"[\w-]+", tag) else []
        return Run(data, {}, matches) if len(matches) >= shortest else None

    def _run_at(self, data: bytes, at: int) -> Run:
        """The elements that follow each other from this position, as far as they have shapes."""
        places: dict[Shape, list[int]] = {}
        matches: list[re.Match[bytes]] = []
        while shape := self._shape_at(data, at):
            first, match_at = len(matches), shape.pattern.match
            while match := match_at(data, at):
                matches.append(match)
                at = match.end()
            places.setdefault(shape, []).extend(range(first, len(matches)))
        return Run(data, places, matches)

    def _shape_at(self, data: bytes, at: int) -> Shape | None:
        for shape in self._shapes:
            if shape.pattern.match(data, at):
                return shape
        if len(self._shapes) >= _MAX_SHAPES:
            return None
        try:
            new = _ShapeBuilder().build(data, _GAP.match(data, at).end())  # type: ignore[union-attr]
        except UnicodeDecodeError:
            return None
        if not new or not new.pattern.match(data, at):
            return None
        self._shapes.append(new)
        return new


class _ShapeBuilder:
    def __init__(self) -> None:
        self._pattern = [_GAP.pattern, b"()"]
        self._events: list[Event] = []
        self._sections: set[str] = set()
        self._count = 0

    def build(self, data: bytes, at: int) -> Shape | None:
        """None if the element is cut off, or has comments, namespace declarations or mixed content."""
        contents: list[set[str]] = []  # what each open element has
        for _ in range(_MAX_TOKENS):
            if not (token := _TOKEN.match(data, at)) or not (contents or token["start"]):
                return None
            at = token.end()
            if token["start"]:
                if not self._start(token):
                    return None
                if contents:
                    contents[-1].add("elements")
                contents.append(set())
            elif token["end"]:
                self._pattern.append(re.escape(token[0]))
            elif self._text(token):
                contents[-1].add("values")
            if token["end"] or token["empty"]:
                self._events.append(None)
                if len(contents.pop()) > 1:
                    return None
                if not contents:
                    return Shape(re.compile(b"".join(self._pattern)), self._events, self._sections)
        return None

    def _start(self, token: re.Match[bytes]) -> bool:
        data, done, attributes = token.string, token.start(), {}
        for attribute in _ATTRIBUTE.finditer(data, *token.span("attributes")):
            name, quoted = attribute[1].decode(), attribute[2]
            if name.startswith("xmlns"):
                return False
            if name.endswith(":nil"):  # its value changes what the element means
                attributes[name] = quoted[1:-1].decode()
                if not attributes[name].isalnum():
                    return False
            else:
                self._pattern.append(re.escape(data[done : attribute.start(2)]))
                attributes[name], done = self._value(_QUOTED % ((quoted[:1],) * 3)), attribute.end()
        self._pattern.append(re.escape(data[done : token.end()]))
        self._events.append(StartTag(token["start"].decode(), attributes))
        return True

    def _text(self, token: re.Match[bytes]) -> bool:
        """Returns whether the text is a value. White space, and an empty section, are part of the shape."""
        if token["section"]:
            self._events.append(placeholder := self._value(_SECTION))
            self._sections.add(placeholder)
        elif (text := token["text"] or b"").strip():
            self._events.append(self._value(_TEXT))
        else:
            self._pattern.append(re.escape(token[0]))
            self._events += [text.decode().replace("\r\n", "\n")] if text else []
            return False
        return True

    def _value(self, pattern: bytes) -> str:
        self._pattern.append(pattern)
        self._count += 1
        return f"{PLACEHOLDER}{self._count - 1}"


def _character(reference: re.Match[str]) -> str:
    if reference[3]:
        return _ENTITIES[reference[3]]
    return chr(int(reference[1], 16) if reference[1] else int(reference[2].lstrip("0")))
