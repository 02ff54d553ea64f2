"""Parses a header line into its mode, type and columns."""

import re
from functools import lru_cache

from inlade.impex.parser.cells import header_text
from inlade.impex.parser.syntax import Attribute, Header, HeaderColumn, Malformed, Mode, Modifiers, excerpt

MAX_NESTING = 20
MAX_LENGTH = 2**17
MAX_POSITION = 10_000

OPENING = re.compile(r"\s*((?a:INSERT_UPDATE|INSERT|UPDATE|REMOVE))(?=[\s;]|$)", re.IGNORECASE)
_BLANKS = re.compile(r"\s*")
_TYPE = re.compile(r"\w+")
_NAME = re.compile(r"(?:(\w+)\.)?(\w+)")
_LABEL = re.compile(r"[\w.-]+")
_SPECIAL_NAME = re.compile(r"[^\[\]();\0-\x1f]+")  # Classification attributes have blanks and commas.
_MODIFIER_NAME = re.compile(r"[\w.-]+")
_BARE_VALUE = re.compile(r"[^,\[\]]*")
# A quote closes a value only before a comma or a bracket, so that an apostrophe may come from a macro.
_QUOTED_VALUE = {
    quote: re.compile(rf"{quote}((?:[^{quote}]++|{quote}{quote}|{quote}(?!\s*+[,\]]))*+){quote}")
    for quote in "'\""
}
_MACRO = re.compile(r"\$[\w.-]+")

_SWITCHES = ("unique", "virtual", "batchmode", "ignorenull", "ignorekeycase")
_CHOICES = {"mode": ("append", "remove", "merge", "replace")} | dict.fromkeys(_SWITCHES, ("true", "false"))
_NEVER_EMPTY = ("path-delimiter", "collection-delimiter", "map-delimiter", "key2value-delimiter", "lang")


@lru_cache(maxsize=512)
def read_header(text: str) -> Header:
    """The text must open with a mode, and have its macros expanded."""
    if len(text) > MAX_LENGTH:
        raise Malformed(f"This header is longer than the limit of {MAX_LENGTH:,} characters.")
    return _Reader(text).header()


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def header(self) -> Header:
        mode = Mode(self._read(OPENING, "a mode")[1].upper())
        type_name = self._read(_TYPE, f"a type after {mode}")[0]
        modifiers = self._modifiers(Modifiers())
        columns = []
        place = 0
        while self._peek():
            self._expect(";", "; before the next column (not a comma or a tab)")
            if self._peek() in ("", ";"):
                place += 1
                continue
            attribute = self._attribute(0)
            if attribute.modifiers.is_on("virtual"):
                columns.append(HeaderColumn(attribute, None))
            else:
                place += 1
                columns.append(HeaderColumn(attribute, _position(attribute) or place))
        width = 1 + max([place, *(column.cell or 0 for column in columns)])
        return Header(mode, type_name, modifiers, tuple(columns), width, header_text(self._text))

    def _attribute(self, depth: int) -> Attribute:
        if depth > MAX_NESTING:
            raise Malformed(f"A column nests more than {MAX_NESTING} references deep.")
        type_name, sigil = None, ""
        if self._take("&"):
            sigil, name = "&", self._read(_LABEL, "a name after &")[0]
        elif depth == 0 and self._take("@"):
            sigil, name = "@", self._read(_SPECIAL_NAME, "a name after @")[0].rstrip()
        else:
            type_name, name = self._read(_NAME, "an attribute's name").groups()
        modifiers = self._modifiers(Modifiers())
        parts = []
        if sigil != "&" and self._take("("):
            parts.append(self._attribute(depth + 1))
            while self._take(","):
                parts.append(self._attribute(depth + 1))
            self._expect(")", f"the ) that closes {name}(")
        return Attribute(name, self._modifiers(modifiers), tuple(parts), type_name, sigil)

    def _modifiers(self, earlier: Modifiers) -> Modifiers:
        if self._peek() != "[":
            return earlier
        pairs = dict(earlier.pairs)
        while self._take("["):
            while not self._take("]"):
                if self._take(","):
                    continue
                name = self._read(_MODIFIER_NAME, "a modifier or ]")[0]
                self._expect("=", f"= and a value after {name} (quote a value that holds a comma: 'a,b')")
                pairs[name.lower()] = _checked(name, self._value(name))
        return Modifiers(tuple(pairs.items()))

    def _value(self, name: str) -> str:
        quote = self._peek()
        if quote in _QUOTED_VALUE:
            value = self._read(_QUOTED_VALUE[quote], f"a value of {name} with its closing quote")[1]
            return value.replace(quote * 2, quote)
        value = self._read(_BARE_VALUE, "a value")[0].rstrip()
        if self._peek() not in (",", "]"):
            raise Malformed(f"The [ before {name} is never closed. Add a ], or quote a value that holds a [.")
        if value.startswith(tuple("\u2018\u2019\u201a\u201c\u201d\u201e")):
            raise Malformed(f"The value of {name} is in curly quotes. Use straight ones: '...'.")
        return value

    def _peek(self) -> str:
        """The next character that is not a blank; empty at the end."""
        mark = self._text[self._at : self._at + 1]
        if not mark.isspace():
            return mark
        blanks = _BLANKS.match(self._text, self._at)
        self._at = blanks.end() if blanks else self._at
        return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        is_next = self._peek() == mark
        self._at += is_next
        return is_next

    def _expect(self, mark: str, what: str) -> None:
        if not self._take(mark):
            raise self._expected(what)

    def _read(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        self._peek()
        match = pattern.match(self._text, self._at)
        if not match:
            raise self._expected(what)
        self._at = match.end()
        return match

    def _expected(self, what: str) -> Malformed:
        if macro := _MACRO.match(self._text, self._at):
            return Malformed(f"The header uses {macro[0]}, which is not defined above it.")
        rest = self._text[self._at :]
        return Malformed(f"The header needs {what}, but {f'has {excerpt(rest)}' if rest else 'ends'}.")


def _checked(name: str, value: str) -> str:
    choices = _CHOICES.get(name.lower())
    if choices and value.lower() not in choices:
        raise Malformed(f"{name} is {excerpt(value)}, and must be one of: {', '.join(choices)}.")
    if not value and name.lower() in _NEVER_EMPTY:
        raise Malformed(f"{name} is empty. Give it a value, in quotes if that is a comma or a blank.")
    return value


def _position(attribute: Attribute) -> int | None:
    written = attribute.modifiers.get("pos")
    if written is None:
        return None
    if not re.fullmatch("[0-9]{1,5}", written) or not 1 <= int(written) <= MAX_POSITION:
        raise Malformed(
            f"pos of {attribute.name} is {excerpt(written)}, and must be from 1 to {MAX_POSITION:,}. "
            "The cell after the subtype's is 1."
        )
    return int(written)
