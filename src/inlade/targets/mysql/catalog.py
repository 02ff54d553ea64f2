"""Describes a table from information_schema, and maps MySQL's types to Inlade's kinds."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from inlade.model.frozen import frozen
from inlade.model.tables import (
    Check,
    Column,
    ColumnType,
    Equality,
    ForeignKey,
    Kind,
    Table,
    TableName,
    UniqueKey,
)
from inlade.targets.ddl import CREATED_BY_INLADE, WITH_STATED_KEY
from inlade.targets.mysql.session import FORBIDDEN, DatabaseError, Session

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_TEMPORAL = {"date": Kind.DATE, "time": Kind.TIME, "datetime": Kind.TIMESTAMP, "timestamp": Kind.TIMESTAMPTZ}
_SHAPES = ("geom", "point", "linestring", "polygon")
_LABEL = re.compile(r"'((?:[^']|'')*)'")
_ESCAPES = {"0": "\0", "n": "\n", "r": "\r", "Z": "\x1a"}

# For new columns. A timestamp ends in 2038, so times with a zone are kept as text.
NEW_TYPES = {
    Kind.INTEGER: "bigint",
    Kind.DECIMAL: "decimal(65,30)",
    Kind.FLOAT: "double",
    Kind.BOOLEAN: "tinyint(1)",
    Kind.DATE: "date",
    Kind.TIME: "time(6)",
    Kind.TIMESTAMP: "datetime(6)",
    Kind.BYTES: "longblob",
}

_OF_TABLE = "table_schema = %s and table_name = %s"
_TABLE = f"""
    select table_name, engine, table_comment from information_schema.tables
    where {_OF_TABLE} and table_type not like '%%VIEW' and table_type <> 'SEQUENCE'
"""
_COLUMNS = f"""
    select column_name, column_type, character_set_name, collation_name, is_nullable = 'YES', column_default,
           lower(extra), coalesce(generation_expression, '') <> ''
    from information_schema.columns where {_OF_TABLE} order by ordinal_position
"""
_INDEXES = f"""
    select index_name, non_unique, index_type, column_name from information_schema.statistics
    where {_OF_TABLE} order by index_name = 'PRIMARY' desc, index_name, seq_in_index
"""
_FOREIGN_KEYS = """
    select table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name,
           column_name, referenced_column_name
    from information_schema.key_column_usage
    where {0}table_schema = %s and {0}table_name = %s and referenced_table_name is not null
      and table_schema not in ('information_schema', 'mysql', 'performance_schema', 'sys')
    order by 1, 2, 3, ordinal_position
"""
_RULES = """
    select lower(delete_rule), lower(update_rule) from information_schema.referential_constraints
    where constraint_schema = %s and table_name = %s and constraint_name = %s
"""
_TRIGGERS = """
    select action_timing = 'BEFORE' and event_manipulation = 'INSERT' from information_schema.triggers
    where event_object_schema = %s and event_object_table = %s
"""
_CHECKS = {
    True: """
        select constraint_name, check_clause from information_schema.check_constraints
        where constraint_schema = %s and table_name = %s
    """,
    False: f"""
        select constraint_name, check_clause
        from information_schema.table_constraints join information_schema.check_constraints
             using (constraint_schema, constraint_name)
        where {_OF_TABLE} and enforced = 'YES'
    """,
}
_RULE = re.compile(r"on (delete|update) (cascade|restrict|no action|set null|set default)")
_COLUMN_LINE = re.compile(r"  `((?:[^`]|``)+)` ")
_TRIGGER_GRANT = re.compile(r"GRANT [A-Z ,]*\b(?:ALL PRIVILEGES|TRIGGER)\b.*? ON (.+?) TO ")
_LOCAL_TIMES = (Kind.DATE, Kind.TIME, Kind.TIMESTAMP)
_NUMBER = re.compile(r"-?[0-9.]+(?:e-?[0-9]+)?")


@frozen
class Relation:
    table: Table
    sql: str
    engine: str
    identity: tuple[str, ...]  # the key by which a row is found again; empty if no unique key will do
    searchable: frozenset[str]  # the first column of each index that can be searched
    auto_id: str | None
    defaults: dict[str, str]  # the SQL of those that are not constant
    reads_clock: bool  # the server may write the time, in its own zone, into a column that has none
    may_have_triggers: bool  # also unseen ones, if they could write such a column


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def qualified(name: TableName) -> str:
    return f"{quoted(name.schema)}.{quoted(name.name)}" if name.schema else quoted(name.name)


def read_relation(session: Session, name: TableName) -> Relation | None:
    schema = name.schema or session.database
    if not name.name.isprintable() or not (rows := session.run(_TABLE, [schema, name.name])):
        return None
    [(spelt, engine, comment), *_] = rows
    location = [schema, spelt]
    described = [_texts(row) for row in session.run(_COLUMNS, location)]
    checks = _checks(session, location, [row[0] for row in described])
    columns, auto_id, reads_clock = {}, None, False
    defaults: dict[str, str] = {}
    for row in described:
        column, default_sql = _column(row, session.is_mariadb, checks)
        columns[column.name] = column
        defaults |= {column.name: default_sql} if default_sql else {}
        auto_id = column.name if "auto_increment" in row[6] else auto_id
        is_live = default_sql or column.follows_updates or column.computed
        reads_clock |= bool(is_live) and column.type.kind is not Kind.TIMESTAMPTZ
    indexes: dict[tuple[str, bool, bool], list[str]] = defaultdict(list)
    for index, is_plain, kind, column_name in session.run(_INDEXES, location):
        indexes[index, not is_plain, kind == "BTREE"].append(column_name)
    whole = {index: tuple(names) for index, names in indexes.items() if set(names) <= columns.keys()}
    keys = [
        UniqueKey(names, tuple(columns[part].equality for part in names), primary=index == "PRIMARY")
        for (index, is_unique, _), names in whole.items()
        if is_unique
    ]
    for part in keys[0].columns if keys and keys[0].primary else ():
        columns[part] = replace(columns[part], generated_id=part == auto_id or part in defaults)
    identities = (
        names
        for (_, is_unique, is_tree), names in whole.items()
        if is_unique
        and is_tree
        and not any(columns[part].nullable or columns[part].computed for part in names)
    )
    triggers = session.run(_TRIGGERS, location)
    table = Table(
        name=_named(session, *location),
        columns=tuple(columns.values()),
        unique_keys=tuple(keys),
        foreign_keys=foreign_keys(session, location, ""),
        referenced_by=foreign_keys(session, location, "referenced_"),
        checks=checks,
        indexes=tuple(whole.values()),
        has_triggers=bool(triggers),
        triggers_fill_rows=any(fills for (fills,) in triggers),
        created_by_inlade=comment in (CREATED_BY_INLADE, WITH_STATED_KEY),
        has_stated_key=comment == WITH_STATED_KEY,
        hidden_columns=_hidden_columns(session, location, columns.keys()),
    )
    has_local_times = any(column.type.kind in _LOCAL_TIMES for column in columns.values())
    may_have_triggers = bool(triggers) or (has_local_times and not _sees_triggers(session, location))
    return Relation(
        table=table,
        sql=qualified(TableName(spelt, schema)),
        engine=engine,
        identity=next(identities, ()),
        searchable=frozenset(names[0] for (*_, is_tree), names in indexes.items() if is_tree),
        auto_id=auto_id,
        defaults=defaults,
        reads_clock=reads_clock or may_have_triggers,
        may_have_triggers=may_have_triggers,
    )


def foreign_keys(session: Session, location: list[str], side: str) -> tuple[ForeignKey, ...]:
    pairs = defaultdict(list)
    for *key, referring, referenced in session.run(_FOREIGN_KEYS.format(side), location):
        pairs[tuple(key)].append((referring, referenced))
    keys = []
    for (schema, child, name, *parent), columns in pairs.items():
        referring, referenced = zip(*columns, strict=True)
        rules = _rules(session, schema, child, name)
        keys.append(
            ForeignKey(
                _named(session, schema, child), referring, _named(session, *parent), referenced, *rules
            )
        )
    return tuple(keys)


def base_of(name: str) -> str:
    return re.split(r"[( ]", name)[0]


def column_type(name: str, charset: str | None = "utf8mb4") -> ColumnType:
    """Map a type as information_schema spells it. One that MySQL would silently alter is `respelled`."""
    base, plain = base_of(name), ColumnType(Kind.OTHER, name, has_nan=False)
    sizes = [] if base in ("enum", "set") else [int(size) for size in re.findall(r"\d+", name)]
    if name == "bit(1)":
        return replace(plain, kind=Kind.BOOLEAN)
    if name in ("tinyint(1)", "tinyint(1) unsigned"):
        return replace(plain, kind=Kind.BOOLEAN, bits=8, unsigned="unsigned" in name, takes_integers=True)
    if base in _INTEGER_BITS:
        return replace(plain, kind=Kind.INTEGER, bits=_INTEGER_BITS[base], unsigned="unsigned" in name)
    if base == "bit":
        return replace(plain, kind=Kind.INTEGER, bits=sizes[0], unsigned=True)
    if base == "year":
        return replace(plain, kind=Kind.INTEGER, bits=16, respelled=True)
    if base == "decimal":
        return replace(
            plain, kind=Kind.DECIMAL, precision=sizes[0], scale=sizes[1], respelled="unsigned" in name
        )
    if base in ("float", "double"):
        return replace(plain, kind=Kind.FLOAT, bits=32 if base == "float" else 64, respelled=name != base)
    if base in _TEMPORAL:
        return replace(plain, kind=_TEMPORAL[base], scale=sum(sizes[:1]), respelled=base == "timestamp")
    if base.endswith(("char", "text")):
        is_narrow = charset != "utf8mb4" or base == "tinytext"
        length = sizes[0] if base.endswith("char") else None
        return replace(plain, kind=Kind.TEXT, length=length, padded=base == "char", respelled=is_narrow)
    if base.endswith(("binary", "blob")) or any(shape in base for shape in _SHAPES):
        return replace(plain, kind=Kind.BYTES, respelled=base.endswith("binary"))
    if base == "enum":
        return replace(plain, kind=Kind.ENUM, labels=tuple(map(_unquoted, _LABEL.findall(name))))
    if base == "uuid":
        return replace(plain, kind=Kind.UUID)
    return replace(plain, kind=Kind.JSON if base == "json" else Kind.OTHER, respelled=True)


def equality_of(type: ColumnType, collation: str | None) -> Equality:
    if type.kind is not Kind.TEXT or collation is None:
        return Equality.EXACT
    if not collation.endswith("_bin"):
        return Equality.COLLATION
    return Equality.TRAILING_SPACES if is_padding(collation) else Equality.EXACT


def is_padding(collation: str) -> bool:
    """Whether trailing spaces make no difference."""
    return "_nopad" not in collation and "_0900_" not in collation


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)|'(')", lambda match: match[2] or _ESCAPES.get(match[1], match[1]), text, flags=re.S)


def _sees_triggers(session: Session, location: list[str]) -> bool:
    """Whether the user sees the table's triggers, for which MySQL needs the TRIGGER grant.

    SHOW GRANTS is used because it covers the active roles too.
    """
    if session.is_mariadb:
        return True
    schema, table = map(quoted, location)
    scopes = {"*.*", f"{schema}.*", f"{schema}.{table}"}
    grants = filter(None, map(_TRIGGER_GRANT.match, session.values("show grants")))
    return any(grant[1].replace("\\", "") in scopes for grant in grants)


def _texts(row: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.decode(errors="replace") if isinstance(value, bytes) else value for value in row)


def _named(session: Session, schema: str, name: str) -> TableName:
    return TableName(name, None if schema == session.database else schema)


def _column(row: tuple[Any, ...], is_mariadb: bool, checks: tuple[Check, ...]) -> tuple[Column, str | None]:
    """Return the column, and the SQL of its default unless that is constant."""
    name, type_name, charset, collation, nullable, default, extra, is_computed = row
    type = column_type(type_name.partition(" /*")[0], charset)
    if any(check.sql == f"json_valid({quoted(name)})" for check in checks):  # how MariaDB keeps a json column
        type = replace(type, kind=Kind.JSON)
    default = None if is_mariadb and default == "NULL" else default
    constant = None if default is None else _constant(default, is_mariadb, "default_generated" in extra)
    if type.kind in (Kind.BYTES, Kind.TIMESTAMPTZ) and constant is not None:
        constant, default = None, f"'{constant}'"  # its text depends on the session
    elif constant is not None and type.kind is Kind.BOOLEAN:
        constant = {"0": "false", "1": "true"}.get(constant, constant)
    column = Column(
        name,
        type,
        bool(nullable),
        has_default=default is not None or "auto_increment" in extra,
        constant_default=constant,
        generated_id="auto_increment" in extra,
        computed=bool(is_computed),
        follows_updates="on update" in extra,
        equality=equality_of(type, collation) if base_of(type_name) != "json" else Equality.EXACT,
        collation=collation,
    )
    if default is None or constant is not None:
        return column, None
    return column, default if is_mariadb else default.replace("\\'", "'")


def _constant(default: str, is_mariadb: bool, is_generated: bool) -> str | None:
    """Return a default's value if it is constant. MariaDB reports SQL, and MySQL usually the value."""
    if bits := re.fullmatch(r"b'([01]+)'", default):
        return str(int(bits[1], 2))
    if not is_mariadb:
        return None if is_generated else default
    if text := re.fullmatch(r"'((?:[^'\\]|''|\\.)*)'", default, re.S):
        return _unquoted(text[1])
    return default if _NUMBER.fullmatch(default) else None


def _checks(session: Session, location: list[str], columns: list[str]) -> tuple[Check, ...]:
    checks = []
    for name, clause in map(_texts, session.run(_CHECKS[session.is_mariadb], location)):
        sql = clause if session.is_mariadb else re.sub(r"\\(['\\])", r"\1", clause)
        checks.append(Check(name, sql, tuple(column for column in columns if quoted(column) in sql)))
    return tuple(checks)


def _rules(session: Session, schema: str, child: str, name: str) -> tuple[str, str]:
    """Return the ON DELETE and ON UPDATE rules. If they cannot be read, assume that they cascade."""
    if rows := session.run(_RULES, [schema, child, name]):
        return rows[0][0], rows[0][1]
    # MariaDB's information_schema keeps them from a user with only SELECT on the child.
    for line in _definition(session, [schema, child]):
        if line.startswith(f"  CONSTRAINT {quoted(name)} FOREIGN KEY "):
            rules = dict(_RULE.findall(line.rpartition(")")[2].lower()))
            return rules.get("delete", "restrict"), rules.get("update", "restrict")
    return "cascade", "cascade"


def _hidden_columns(session: Session, location: list[str], visible: Collection[str]) -> tuple[str, ...]:
    """Return the columns that information_schema leaves out because the user has no grant on them."""
    declared = (_COLUMN_LINE.match(line) for line in _definition(session, location))
    names = (match[1].replace("``", "`") for match in declared if match)
    return tuple(name for name in names if name not in visible)


def _definition(session: Session, location: list[str]) -> list[str]:
    """The lines of SHOW CREATE TABLE. Any grant on the whole table shows them, such as DELETE."""
    session.run("set sql_quote_show_create = 1")
    try:
        [row] = session.run(f"show create table {qualified(TableName(location[1], location[0]))}")
    except DatabaseError as error:
        if error.code in FORBIDDEN:
            return []
        raise
    return str(_texts(row)[1]).split("\n")
