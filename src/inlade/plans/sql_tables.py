"""Finds the tables that a query reads."""

import logging
import re
from collections.abc import Iterable

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from inlade.model.tables import TableName

logging.getLogger("sqlglot").setLevel(logging.ERROR)


def tables_in(sql: str, dialect: str) -> list[TableName]:
    """List the tables of a query or CREATE VIEW. If it cannot be parsed, each word counts as a table."""
    try:
        tree = sqlglot.parse_one(sql, dialect=dialect)
        query = tree.expression if isinstance(tree, exp.Create) else tree
        scopes = traverse_scope(normalize_identifiers(query, dialect=dialect))
    except sqlglot.errors.SqlglotError:
        scopes = []
    if not scopes:
        return [TableName(word) for word in dict.fromkeys(re.findall(r"\w+", sql.lower()))]
    tables = (
        source for scope in scopes for source in scope.sources.values() if isinstance(source, exp.Table)
    )
    return list(dict.fromkeys(TableName(table.name, table.db or None) for table in tables if table.name))


def calls_any(sql: str, functions: Iterable[str]) -> bool:
    text = sql.lower()
    names = (name for name in map(str.lower, functions) if name in text)
    return any(re.search(rf"""(?<!\w){re.escape(name)}["`]?\s*(\(|/\*|--)""", text) for name in names)
