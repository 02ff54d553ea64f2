"""Checks that a user's query is one SELECT, and trims it so that it can be used as a subquery."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from inlade.errors import UsageError


@dataclass(frozen=True)
class Quoting:
    """A dialect's patterns for strings, quoted names and comments, in which a semicolon is only text."""

    quoted: str
    line_comment: str = r"--[^\n]*"
    nested_comments: bool = False
    first_words: tuple[str, ...] = ("select", "with", "values", "table", "(")


_PLAIN = r"'[^']*'" + r'|"[^"]*"'  # a doubled quote reads as two strings in a row
_ESCAPED = r"'(?:[^'\\]|\\.|'')*+'"
STANDARD = Quoting(_PLAIN)
BRACKETS = Quoting(rf"{_PLAIN}|`[^`]*`|\[[^\]]*\]")
POSTGRES = Quoting(rf"[eE]{_ESCAPED}|{_PLAIN}|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)", nested_comments=True)
DUCKDB = replace(POSTGRES, first_words=(*POSTGRES.first_words, "from"))
MYSQL = Quoting(rf'{_ESCAPED}|"(?:[^"\\]|\\.)*+"|`[^`]*`', line_comment=r"(?:#|--(?!\S))[^\n]*")


def single_query(text: str, quoting: Quoting) -> str:
    """The query without its trailing semicolons and comments. Raises unless it is one SELECT."""
    text = text.removeprefix("\ufeff")
    if re.search("[\0\ud800-\udfff]", text):
        raise UsageError("The query holds a NUL, or bytes that are not UTF-8. Save it as UTF-8.")
    tokens = list(_tokens(text, quoting))
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    if not tokens:
        raise UsageError("The query is empty. Give one SELECT.")
    if any(token[0] == ";" for token in tokens):
        raise UsageError("The query has more than one statement. Give one SELECT.")
    if tokens[0][0].lower() not in quoting.first_words:
        raise UsageError(f"The query starts with {tokens[0][0]!r}, and a source only reads. Give one SELECT.")
    depth = 0
    for token in tokens:
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0:
            break
    if depth:
        raise UsageError("The query has a bracket without its partner. Check its brackets and quotes.")
    return text[: tokens[-1].end()]


def unbracketed(query: str, quoting: Quoting) -> str:
    """The query without any brackets that enclose all of it."""
    while outer_words(query, quoting) == {")"}:
        first, *_, last = _tokens(query, quoting)
        query = query[first.end() : last.start()]
    return query


def outer_words(query: str, quoting: Quoting) -> set[str]:
    """The words that stand in no brackets, in lower case."""
    words, depth, previous = set(), 0, ""
    for token in _tokens(query, quoting):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth and previous not in (".", "@"):  # after those, a keyword is a name
            words.add(token[0].lower())
        previous = token[0]
    return words


def _tokens(text: str, quoting: Quoting) -> Iterator[re.Match[str]]:
    pattern = re.compile(rf"(?P<comment>{quoting.line_comment})|{quoting.quoted}|/\*|\w[\w$]*|\S", re.DOTALL)
    place = 0
    while token := pattern.search(text, place):
        place = token.end()
        if token[0] == "/*":
            place = _comment_end(text, place, quoting.nested_comments)
        elif not token["comment"]:
            yield token


def _comment_end(text: str, place: int, nested: bool) -> int:
    depth = 1
    for mark in re.compile(r"\*/|/\*" if nested else r"\*/").finditer(text, place):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise UsageError("The query has a comment that is never closed. End it with */.")
