"""Quotes names, and parses stored CREATE statements for what no pragma reports."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field

from inlade.model.frozen import frozen

_TOKEN = re.compile(
    r"""
      (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<blob> [xX]'[0-9a-fA-F]*' )
    | (?P<string> '(?:[^']|'')*' )
    | (?P<quoted> "(?:[^"]|"")*" | `(?:[^`]|``)*` | \[[^\]]*\] )
    | (?P<number> 0[xX][0-9a-fA-F_]+ | (?:\d[\d_]*\.?[\d_]*|\.\d+)(?:[eE][+-]?\d+)? )
    | (?P<word> (?:[\w$]|[^\x00-\x7f])+ )
    | (?P<symbol> \S )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TABLE_CONSTRAINTS = {"constraint", "primary", "unique", "check", "foreign"}
_CLOCKS = {"current_date", "current_time", "current_timestamp"}


def quote(name: str) -> str:
    # Not double quotes: SQLite reads those as a string where no column has the name.
    return "`" + name.replace("`", "``") + "`"


def fold(name: str) -> str:
    """Lower-case a name as SQLite compares it, which is for ASCII letters only."""
    return name.translate(_ASCII_LOWER)


@frozen
class _Token:
    kind: str
    text: str
    start: int

    @property
    def keyword(self) -> str:
        return fold(self.text) if self.kind in ("word", "symbol") else ""

    @property
    def name(self) -> str:
        if self.kind not in ("quoted", "string"):
            return self.text
        mark, inner = self.text[0], self.text[1:-1]
        return inner if mark == "[" else inner.replace(mark * 2, mark)


@frozen
class CheckClause:
    name: str | None
    sql: str
    mentions: frozenset[str]  # folded names, of which some are columns


@dataclass
class TableClauses:
    collations: dict[str, str] = field(default_factory=dict)  # by folded column name
    checks: list[CheckClause] = field(default_factory=list)
    conflict_policies: set[str] = field(default_factory=set)
    autoincrement: bool = False
    strict: bool = False
    without_rowid: bool = False


def table_clauses(sql: str) -> TableClauses:
    """Parse a CREATE TABLE statement."""
    tokens = _tokens(sql)
    opening, closing = _first_brackets(tokens)
    options = {token.keyword for token in tokens[closing:]}
    clauses = TableClauses(
        autoincrement=any(token.keyword == "autoincrement" for token in tokens),
        strict="strict" in options,
        without_rowid="without" in options,
    )
    for item in _items(tokens[opening + 1 : closing]):
        for at in _outermost(item):
            keyword = item[at].keyword
            if keyword == "collate" and item[0].keyword not in _TABLE_CONSTRAINTS:
                clauses.collations[fold(item[0].name)] = item[at + 1].name
            elif keyword == "on" and item[at + 1].keyword == "conflict":
                clauses.conflict_policies.add(item[at + 2].keyword)
            elif keyword == "check":
                named = at >= 2 and item[at - 2].keyword == "constraint"
                body = item[at + 2 : at + _first_brackets(item[at:])[1]]
                text = sql[body[0].start : body[-1].start + len(body[-1].text)]
                clauses.checks.append(CheckClause(item[at - 1].name if named else None, text, _names(body)))
    return clauses


def case_folding_term(sql: str, position: int) -> tuple[str, str] | None:
    """The function and column name, if this term of a CREATE INDEX is `lower(name)` or `upper(name)`."""
    tokens = _tokens(sql)
    opening, closing = _first_brackets(tokens)
    term = _items(tokens[opening + 1 : closing])[position]
    if term[-1].keyword in ("asc", "desc"):
        term = term[:-1]
    if len(term) > 2 and term[-2].keyword == "collate":
        term = term[:-2]
    term = _unbracketed(term)
    argument = _unbracketed(term[1:])
    function = fold(term[0].name)
    if function in ("lower", "upper") and len(argument) == 1 and argument[0].kind in ("word", "quoted"):
        return function, argument[0].name
    return None


def index_condition(sql: str) -> CheckClause:
    """The WHERE clause of a partial CREATE INDEX."""
    tokens = _tokens(sql)
    body = [token for token in tokens[_first_brackets(tokens)[1] + 2 :] if token.keyword != ";"]
    return CheckClause(None, sql[body[0].start : body[-1].start + len(body[-1].text)], _names(body))


def default_expression(text: str) -> tuple[str, bool]:
    """A column's DEFAULT as an expression that stands alone, and whether it is a plain literal."""
    tokens = _unbracketed(_tokens(text))
    first, last = tokens[0], tokens[-1]
    expression = f"({text[first.start : last.start + len(last.text)]})"
    if len(tokens) > 1:
        return expression, len(tokens) == 2 and first.keyword in ("+", "-") and last.kind == "number"
    if first.keyword in _CLOCKS:
        return expression, False
    if first.kind in ("word", "quoted") and first.keyword not in ("null", "true", "false"):
        return "'" + first.name.replace("'", "''") + "'", True  # after DEFAULT, a name is a string
    return expression, True


def _tokens(sql: str) -> list[_Token]:
    tokens = (_Token(str(match.lastgroup), match.group(), match.start()) for match in _TOKEN.finditer(sql))
    return [token for token in tokens if token.kind != "comment"]


def _outermost(tokens: list[_Token]) -> Iterator[int]:
    """The positions of the tokens that no brackets enclose, the outer brackets included."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token.keyword == ")"
        if depth == 0:
            yield at
        depth += token.keyword == "("


def _first_brackets(tokens: list[_Token]) -> tuple[int, int]:
    brackets = (at for at in _outermost(tokens) if tokens[at].keyword in ("(", ")"))
    return next(brackets), next(brackets)


def _unbracketed(tokens: list[_Token]) -> list[_Token]:
    while tokens and tokens[0].keyword == "(" and _first_brackets(tokens)[1] == len(tokens) - 1:
        tokens = tokens[1:-1]
    return tokens


def _items(tokens: list[_Token]) -> list[list[_Token]]:
    commas = [at for at in _outermost(tokens) if tokens[at].keyword == ","]
    return [tokens[start + 1 : end] for start, end in zip([-1, *commas], [*commas, None], strict=True)]


def _names(tokens: list[_Token]) -> frozenset[str]:
    """The names in an expression, other than those of functions, tables, types and collations."""
    keywords = ["", *(token.keyword for token in tokens), ""]
    return frozenset(
        fold(token.name)
        for before, token, after in zip(keywords, tokens, keywords[2:], strict=False)
        if token.kind in ("word", "quoted") and before not in ("as", "collate") and after not in ("(", ".")
    )
