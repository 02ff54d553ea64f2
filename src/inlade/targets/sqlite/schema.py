"""Describes a table from SQLite's pragmas and its stored CREATE statements."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby, takewhile

from inlade.errors import UsageError
from inlade.messages import advice
from inlade.model.frozen import frozen
from inlade.model.tables import (
    Check,
    Column,
    ColumnType,
    Equality,
    ForeignKey,
    Kind,
    PartialKey,
    Table,
    TableName,
    UniqueKey,
)
from inlade.model.values import FOREIGN
from inlade.targets.ddl import CREATED_BY_INLADE, WITH_STATED_KEY
from inlade.targets.sqlite import syntax, values
from inlade.targets.sqlite.connection import Connection
from inlade.targets.sqlite.syntax import fold, quote
from inlade.targets.sqlite.values import Affinity

_EQUALITIES = {"binary": Equality.EXACT, "nocase": Equality.ASCII_CASE, "rtrim": Equality.TRAILING_SPACES}
_ROWID_NAMES = ("rowid", "_rowid_", "oid")

# A default that is spelt in another way is left for SQLite to fill in.
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(?:\.\d*[1-9])?"
_DEFAULT_SPELLINGS = {
    Kind.DATE: f"({_DAY})",
    Kind.TIME: rf"({_CLOCK})\.?0*",
    Kind.TIMESTAMP: rf"({_DAY} {_CLOCK})\.?0*",
    Kind.TIMESTAMPTZ: rf"({_DAY} {_CLOCK}\+00):00",
    Kind.INTERVAL: f"({_CLOCK})",
    Kind.UUID: r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
}


@frozen
class Term:
    """A column as an index holds it."""

    column: str
    collation: str = "BINARY"
    function: str = ""  # lower or upper

    @property
    def equality(self) -> Equality:
        by_collation = _equality(self.collation)
        if not self.function:
            return by_collation
        return Equality.COLLATION if by_collation is Equality.TRAILING_SPACES else Equality.ASCII_CASE

    def of(self, operand: str) -> str:
        return f"{self.function}({operand}) COLLATE {quote(self.collation)}"


@frozen
class Index:
    name: str | None  # None for the rowid
    terms: tuple[Term, ...]  # up to the first expression that is not understood
    unique: bool  # on these terms alone, over all rows
    primary: bool = False
    partial: bool = False
    unique_where: syntax.CheckClause | None = None  # the condition of a partial unique index on these terms


@frozen
class Relation:
    """A table, with the details beyond its public description that reading and writing it need."""

    table: Table
    affinities: Mapping[str, Affinity]
    defaults: Mapping[str, str]  # SQL
    indexes: tuple[Index, ...]
    rowid: str | None  # a name of the rowid, as SQL, if there is one
    rowid_column: str | None  # the INTEGER PRIMARY KEY
    autoincrement: bool
    hides_conflicts: bool  # an ON CONFLICT clause would replace or drop rows, or end the transaction

    @property
    def sql_name(self) -> str:
        return f"main.{quote(self.table.name.name)}"

    @property
    def key_terms(self) -> tuple[Term, ...]:
        return next(index.terms for index in self.indexes if index.primary)


def in_main(name: TableName) -> bool:
    return fold(name.schema or "main") == "main"


def read_relation(connection: Connection, wanted: TableName) -> Relation | None:
    rows = connection.run(
        """
        SELECT name, type, rootpage, sql FROM main.sqlite_master
        WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE
        """,
        [wanted.name],
    )
    if not rows or not in_main(wanted):
        return None
    name, sort, root_page, sql = rows[0]
    if not root_page:
        what = "a view" if sort == "view" else "a virtual table"
        raise UsageError(
            f"{name} in {connection.path} is {what}. " + advice("Name an ordinary table with {table}.")
        )

    clauses = syntax.table_clauses(sql)
    declared = connection.run(
        "SELECT name, type, `notnull`, dflt_value, pk, hidden FROM pragma_table_xinfo(?, 'main')", [name]
    )
    column_names = {fold(row[0]): row[0] for row in declared}
    indexes = list(_indexes(connection, name, column_names))
    key = [row[0] for row in declared if row[4]]
    # Only a primary key that is the rowid has no index.
    rowid_column = key[0] if key and not any(index.primary for index in indexes) else None
    if rowid_column is not None:
        indexes.insert(0, Index(None, (Term(rowid_column),), unique=True, primary=True))

    columns, affinities, defaults = [], {}, {}
    for column_name, type_name, not_null, default, in_key, hidden in declared:
        collation = clauses.collations.get(fold(column_name), "BINARY")
        affinities[column_name] = affinity = values.affinity(type_name, clauses.strict)
        column = Column(
            column_name,
            values.column_type(type_name, clauses.strict),
            nullable=not (not_null or in_key),
            computed=bool(hidden),
            equality=_equality(collation),
            collation=None if fold(collation) == "binary" else _collation_sql(collation),
        )
        expression, is_literal = syntax.default_expression(default or "NULL")
        if column_name == rowid_column:
            column = replace(column, has_default=True, generated_id=True)
        elif fold(expression) != "(null)":
            defaults[column_name] = expression
            constant = _constant(connection, expression, column.type, affinity) if is_literal else None
            generated = key == [column_name] and not is_literal
            column = replace(column, has_default=True, constant_default=constant, generated_id=generated)
        columns.append(column)

    links = list(_foreign_keys(connection, name))
    triggers = "SELECT 1 FROM main.sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"
    table = Table(
        TableName(name),
        tuple(columns),
        unique_keys=tuple(_unique_keys(indexes)),
        foreign_keys=tuple(link for link in links if link.child.name == name),
        referenced_by=tuple(link for link in links if link.parent.name == name),
        partial_keys=tuple(_partial_keys(indexes, column_names)),
        checks=tuple(_checks(clauses.checks, column_names)),
        indexes=tuple(tuple(term.column for term in index.terms) for index in indexes if index.terms),
        has_triggers=bool(connection.run(triggers, [name])),
        created_by_inlade=f"/* {CREATED_BY_INLADE}" in sql,
        has_stated_key=f"/* {WITH_STATED_KEY} */" in sql,
    )
    return Relation(
        table,
        affinities,
        defaults,
        tuple(indexes),
        rowid=None if clauses.without_rowid else _rowid(name, column_names, rowid_column),
        rowid_column=rowid_column,
        autoincrement=clauses.autoincrement,
        hides_conflicts=bool(clauses.conflict_policies & {"replace", "ignore", "rollback"}),
    )


def _equality(collation: str) -> Equality:
    return _EQUALITIES.get(fold(collation), Equality.COLLATION)


def _collation_sql(collation: str) -> str:
    return collation.upper() if fold(collation) in _EQUALITIES else quote(collation)


def _rowid(table: str, column_names: Mapping[str, str], rowid_column: str | None) -> str:
    if rowid_column is not None:
        return quote(rowid_column)
    for name in _ROWID_NAMES:
        if name not in column_names:
            return name
    raise UsageError(
        f"The rows of {table} cannot be told apart: its columns rowid, _rowid_ and oid hide every name "
        "of SQLite's row id. Rename one of them."
    )


def _constant(
    connection: Connection, literal: str, column_type: ColumnType, affinity: Affinity
) -> str | None:
    value = connection.value(f"SELECT {literal}")
    if affinity is Affinity.TEXT and not isinstance(value, bytes):
        value = connection.value(f"SELECT CAST({literal} AS TEXT)")
    elif affinity is not Affinity.BLOB and (number := values.as_number(str(value))) is not None:
        value = float(number) if affinity is Affinity.REAL else number
    text = values.spell(value, column_type)
    if text is None or text.startswith(FOREIGN):
        return None
    if column_type.kind not in _DEFAULT_SPELLINGS:
        return text
    usual = re.fullmatch(_DEFAULT_SPELLINGS[column_type.kind], text)
    return usual[1] if usual else None


def _indexes(connection: Connection, table: str, column_names: Mapping[str, str]) -> Iterator[Index]:
    listed = connection.run(
        """
        SELECT list.name, list.`unique`, list.origin = 'pk', list.partial, master.sql
        FROM pragma_index_list(?, 'main') AS list
        LEFT JOIN main.sqlite_master AS master ON master.type = 'index' AND master.name = list.name
        ORDER BY list.origin <> 'pk', list.seq DESC
        """,
        [table],
    )
    for name, unique, primary, partial, sql in listed:
        terms: list[Term | None] = []
        for position, column, collation in connection.run(
            "SELECT seqno, name, coll FROM pragma_index_xinfo(?, 'main') WHERE key ORDER BY seqno", [name]
        ):
            if column is not None:
                terms.append(Term(column, collation))
            elif (call := syntax.case_folding_term(sql, position)) and fold(call[1]) in column_names:
                terms.append(Term(column_names[fold(call[1])], collation, function=call[0]))
            else:
                terms.append(None)
        known = tuple(term for term in takewhile(bool, terms) if term)
        is_key = bool(unique) and len(known) == len(terms)
        condition = syntax.index_condition(sql) if is_key and partial else None
        yield Index(name, known, is_key and not partial, bool(primary), bool(partial), condition)


def _unique_keys(indexes: list[Index]) -> Iterator[UniqueKey]:
    seen = set()
    for index in indexes:
        terms = tuple((term.column, term.equality) for term in index.terms)
        if index.unique and frozenset(terms) not in seen:
            seen.add(frozenset(terms))
            columns, equalities = zip(*terms, strict=True)
            yield UniqueKey(columns, equalities, primary=index.primary)


def _partial_keys(indexes: list[Index], column_names: Mapping[str, str]) -> Iterator[PartialKey]:
    for index in indexes:
        for condition in _checks([index.unique_where] if index.unique_where else [], column_names):
            columns, equalities = zip(*((term.column, term.equality) for term in index.terms), strict=True)
            yield PartialKey(UniqueKey(columns, equalities), condition)


def _checks(clauses: list[syntax.CheckClause], column_names: Mapping[str, str]) -> Iterator[Check]:
    for clause in clauses:
        columns = tuple(name for folded, name in column_names.items() if folded in clause.mentions)
        needs_rowid = any(name in clause.mentions and name not in column_names for name in _ROWID_NAMES)
        if columns and not needs_rowid:  # only the write itself can judge the others
            yield Check(clause.name or clause.sql, clause.sql, columns)


def _foreign_keys(connection: Connection, table: str) -> Iterator[ForeignKey]:
    """Yield the keys from and to the table. One whose parent is missing is left for the write to report."""
    rows = connection.run(
        """
        SELECT child.name, link.id, parent.name, lower(link.on_delete), lower(link.on_update), link.`from`,
               (SELECT name FROM pragma_table_xinfo(parent.name, 'main')
                WHERE iif(link.`to` IS NULL, pk = link.seq + 1, name = link.`to` COLLATE NOCASE))
        FROM main.sqlite_master AS child
        JOIN pragma_foreign_key_list(child.name, 'main') AS link
        JOIN main.sqlite_master AS parent ON parent.name = link.`table` COLLATE NOCASE
        WHERE child.type = 'table' AND parent.type = 'table' AND ? IN (child.name, parent.name)
        ORDER BY child.name, link.id DESC, link.seq
        """,
        [table],
    )
    for (child, _, parent, *rules), pairs in groupby(rows, key=lambda row: row[:5]):
        columns, parent_columns = zip(*(pair[5:] for pair in pairs), strict=True)
        if None not in parent_columns:
            yield ForeignKey(TableName(child), columns, TableName(parent), parent_columns, *rules)
