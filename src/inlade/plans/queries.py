"""The tables that a query reads."""

import logging
import re

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from inlade.model.tables import TableName

logging.getLogger("sqlglot").setLevel(logging.ERROR)


def tables_in(sql: str, dialect: str) -> list[TableName]:
    """Of a query or a CREATE VIEW. If it cannot be parsed, any of its words may name a table."""
    try:
        tree = sqlglot.parse_one(sql, dialect=dialect)
        query = tree.expression if isinstance(tree, exp.Create) else tree
        scopes = traverse_scope(normalize_identifiers(query, dialect=dialect))
    except sqlglot.errors.SqlglotError:
        scopes = []
    if not scopes:
        return [TableName(word) for word in dict.fromkeys(re.findall(r"\w+", sql.lower()))]
    tables = (each for scope in scopes for each in scope.sources.values() if isinstance(each, exp.Table))
    return list(dict.fromkeys(TableName(each.name, each.db or None) for each in tables if each.name))


def calls_function(sql: str, dialect: str) -> bool:
    """Whether it calls a function that is not known to be built in, and so may read any table."""
    try:
        return sqlglot.parse_one(sql, dialect=dialect).find(exp.Anonymous) is not None
    except sqlglot.errors.SqlglotError:
        return True
