"""Expands macros and `$config-` properties, with limits on their depth and size."""

import re
from collections.abc import Callable, Mapping

from inlade.impex.parser.syntax import Malformed

MAX_DEPTH = 50
MAX_NAME = 200
MAX_GROWTH = 2**20  # characters that macros may put into one cell, header or script
_FILE_ALLOWANCE = 2**24  # characters for a whole file, and so many more for each of its own:
_FILE_FACTOR = 100

NAME = rf"[\w.-]{{1,{MAX_NAME}}}"
PROPERTY = "config-"
_USE = re.compile(rf"\$({NAME})")
_WORD_END = re.compile(r"(?<=\w)\b")


class Macros:
    def __init__(self, properties: Mapping[str, str], size: int, on_missing: Callable[[str], None]) -> None:
        """`size` is the file's length. `on_missing` is called for each used property that has no value."""
        self._properties = properties
        self._on_missing = on_missing
        self._allowance = _FILE_ALLOWANCE + _FILE_FACTOR * size
        self._bodies: dict[str, str] = {}
        self._lengths: list[int] = []  # of the names, the longest first
        self._expanded: dict[str, str] = {}

    def define(self, name: str, body: str) -> None:
        self._bodies[name] = body
        self._expanded.clear()
        if len(name) not in self._lengths:
            self._lengths = sorted([*self._lengths, len(name)], reverse=True)

    def expand(self, text: str, within: tuple[str, ...] = ()) -> str:
        """`within` names the macros whose bodies led to this text."""
        if "$" not in text:
            return text
        if text[0] == "$" and (whole := self._expanded.get(text[1:])) is not None:  # The commonest use.
            self._spend(len(whole))
            return whole
        growth = 0

        def substitute(use: re.Match[str]) -> str:
            nonlocal growth
            value, length = self._value(use[1], within)
            growth += len(value)
            self._spend(len(value))
            if growth > MAX_GROWTH:
                raise Malformed(f"${use[1][:length]} takes this text past {MAX_GROWTH:,} characters.")
            return value + use[1][length:]

        return _USE.sub(substitute, text)

    def _value(self, word: str, within: tuple[str, ...]) -> tuple[str, int]:
        """Return the value of the macro or property that starts the word, and the length of its name."""
        name = next((word[:length] for length in self._lengths if word[:length] in self._bodies), "")
        if word.startswith(PROPERTY) and len(name) <= len(PROPERTY):
            return self._property(word[len(PROPERTY) :])
        if not name:
            return "$", 0
        if name not in self._expanded:
            if name in within:
                path = " -> ".join(f"${step}" for step in (*within[within.index(name) :], name))
                raise Malformed(f"The macro ${name} is defined by itself: {path}.")
            if len(within) >= MAX_DEPTH:
                raise Malformed(f"The macro ${within[0]} nests more than {MAX_DEPTH} macros deep.")
            # Reading a body is work even if it comes to nothing, and a use costs as much as many characters.
            body = self._bodies[name]
            self._spend(len(body) + 20 * body.count("$"))
            self._expanded[name] = self.expand(body, (*within, name))
        return self._expanded[name], len(name)

    def _property(self, word: str) -> tuple[str, int]:
        names = [word[: end.start()] for end in _WORD_END.finditer(word)]
        for name in reversed(names):
            if name in self._properties:
                return self._properties[name], len(PROPERTY) + len(name)
        if names:
            self._on_missing(names[-1])
        return "$", 0

    def _spend(self, characters: int) -> None:
        self._allowance -= characters
        if self._allowance < 0:
            raise Malformed(f"Macros make this file more than {_FILE_FACTOR} times as long as it is written.")
