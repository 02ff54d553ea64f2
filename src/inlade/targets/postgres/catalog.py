"""Describes a table from PostgreSQL's catalog."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from inlade.errors import UsageError
from inlade.model.frozen import frozen
from inlade.model.tables import (
    Check,
    Column,
    ColumnType,
    Equality,
    Folding,
    ForeignKey,
    Inheritor,
    KeyEquality,
    Kind,
    Table,
    TableName,
)
from inlade.targets.ddl import CREATED_BY_INLADE, WITH_STATED_KEY
from inlade.targets.postgres.indexes import case_folding, read_indexes
from inlade.targets.postgres.session import Session
from inlade.targets.postgres.types import TypeCatalog
from inlade.targets.postgres.wire import Handles, pack_sql, quoted, text_sql, unpack
from inlade.targets.protocol import Location

# A pooler may give a database another name, so the server is asked.
_LOCATION = """
    select datname::text, oid, extract(epoch from pg_postmaster_start_time())::text,
           coalesce(has_function_privilege(to_regprocedure('pg_control_system()'), 'execute'), false)
    from pg_database where datname = current_database()
"""
SCHEMA = """
    select nspname::text from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where pg_class.oid = to_regclass($1)
"""


# A table on the search path goes by its bare name, as users write it.
_NAME = """
    (select array[relname::text, case when not pg_table_is_visible(pg_class.oid) then nspname::text end]
     from pg_class join pg_namespace on pg_namespace.oid = relnamespace where pg_class.oid = {})
"""

_FAMILY = """
    with recursive family (oid) as (
        select $1::oid union select inhrelid from pg_inherits join family on inhparent = family.oid
    )
"""

VISIBLE_TABLES = """
    select relname::text from pg_class
    where relkind in ('r', 'p') and pg_table_is_visible(oid)
      and relnamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
    order by 1
"""

# Extensions such as citext add immutable namesakes of built-in functions. `query_to_xml` runs any query.
FUNCTIONS = """
    select distinct proname::text from pg_proc
    where proname ~ '_to_xml'
       or pronamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
          and not (provolatile = 'i' and oid in (
              select objid from pg_depend where classid = 'pg_proc'::regclass and deptype = 'e'))
"""

RELATIVES = f"""
    select {_NAME.format("found.relid")}
    from (select relid from pg_partition_ancestors(to_regclass($1))
          union select relid from pg_partition_tree(to_regclass($1))) as found
    where found.relid <> to_regclass($1)
"""

DEFERRED_TRIGGERS = """
    select string_agg(distinct format('%s.%I', connamespace::regnamespace, conname), ', ')
    from pg_constraint
    where contype = 't' and condeferred and conrelid = any(string_to_array($1, ',')::oid[])
"""

SIZES = f"""
    {_FAMILY}
    select max(pages)::bigint, count(*),
           sum(case when reltuples > 0 and relpages > 0 then reltuples / relpages * pages
                    else pages * 60 end)::bigint,
           sum(coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0))::bigint
    from family join pg_class using (oid),
         lateral (select pg_relation_size(oid) / current_setting('block_size')::int) as size (pages)
"""

_RELATION = f"""
    {_FAMILY},
    triggers as (select * from pg_trigger join family on tgrelid = family.oid
                 where not tgisinternal and tgenabled <> 'D')
    select {_NAME.format("$1")}, relkind::text,
           relhassubclass or relkind = 'p', relhasrules, relrowsecurity,
           coalesce(obj_description($1, 'pg_class'), ''),
           exists (select from triggers),
           exists (select from triggers where tgtype & 7 = 7),  -- before insert, for each row
           array(select attname::text from triggers
                 join pg_attribute on attrelid = tgrelid and attnum = any(tgattr))
    from pg_class where oid = $1
"""

# OFFSET 0 has the sequence looked up once for each column, and not at each use of it.
_COLUMNS = """
    select attnum, attname::text, atttypid, atttypmod, attnotnull, attgenerated <> '',
           pg_get_expr(adbin, adrelid), sequence::text,
           coalesce(has_sequence_privilege(sequence, 'usage, update'), false)
               and has_column_privilege(attrelid, attnum, 'insert'),
           attidentity <> '',
           nullif(nullif(attcollation, 0), 100)::regcollation::text, coalesce(collisdeterministic, true),
           (select seqmax from pg_sequence where seqrelid = sequence and seqincrement > 0)
    from pg_attribute
    left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    left join pg_collation on pg_collation.oid = attcollation,
    lateral (select coalesce(
        (select refobjid from pg_depend join pg_sequence on seqrelid = refobjid
         where classid = 'pg_attrdef'::regclass and objid = pg_attrdef.oid limit 1),
        (select objid from pg_depend join pg_sequence on seqrelid = objid
         where refclassid = 'pg_class'::regclass and classid = refclassid
           and (refobjid, refobjsubid, deptype) = (attrelid, attnum, 'i') limit 1)
    )::regclass offset 0) as owned (sequence)
    where attrelid = $1 and attnum > 0 and not attisdropped
    order by attnum
"""

COLUMN_NAMES = """
    array(select attname::text from unnest({numbers}) with ordinality as listed (number, place)
          join pg_attribute on (attrelid, attnum) = ({table}, number) order by place)
"""

# Servers before 18 lack these two columns.
_ENFORCED = "coalesce((to_jsonb(own) ->> 'conenforced')::boolean, true)"
HAS_PERIOD = "coalesce((to_jsonb(own) ->> 'conperiod')::boolean, false)"

# A key to a partitioned table has a copy for each partition, which is left out. A key to one partition,
# or to a table that inherits from this one, comes with the tables whose rows it refers to.
_FOREIGN_KEYS = f"""
    {_FAMILY}
    select conrelid = $1, confrelid in (select oid from family),
           array(select confrelid where confrelid <> $1
                 union select relid from pg_partition_tree(confrelid) where confrelid <> $1 order by 1),
           confdeltype::text, confupdtype::text, {_ENFORCED}, {HAS_PERIOD},
           {_NAME.format("conrelid")}, {COLUMN_NAMES.format(numbers="conkey", table="conrelid")},
           {_NAME.format("confrelid")}, {COLUMN_NAMES.format(numbers="confkey", table="confrelid")}
    from pg_constraint as own
    where contype = 'f' and (conrelid = $1 or confrelid in (select oid from family))
      and not exists (select from pg_constraint as original where original.oid = own.conparentid
                      and (original.conrelid = $1 or original.confrelid in (select oid from family)))
    order by oid
"""

_INHERITORS = f"""
    {_FAMILY}
    select {_NAME.format("family.oid")}, oid from family join pg_class as member using (oid)
    where oid <> $1 and not member.relispartition order by oid
"""

# The columns of a partition key, those in its expressions too, depend on their table.
_PARTITION_COLUMNS = f"""
    {_FAMILY}
    select distinct attname::text
    from family join pg_depend on (classid, objid, refobjid) = ('pg_class'::regclass, family.oid, family.oid)
    join pg_attribute on (attrelid, attnum) = (objid, objsubid)
    where deptype = 'i' and refobjsubid = 0 order by 1
"""

# Policies that only limit writes hide nothing: one for reading says `true`, and none restricts it.
_ROW_SECURITY = """
    with reading as (
        select polpermissive, pg_get_expr(polqual, polrelid) = 'true' as shows_all from pg_policy
        where polrelid = $1 and polcmd in ('r', '*')
          and exists (select from unnest(polroles) as role
                      where case when role = 0 then true else pg_has_role(role, 'usage') end)
    )
    select row_security_active($1::oid),
           exists (select from reading where polpermissive and shows_all)
           and not exists (select from reading where not polpermissive and not shows_all)
"""

CHANGED_ROWS = f"""
    {_FAMILY}
    select coalesce(sum(n_tup_upd + n_tup_del), 0)::bigint from pg_stat_xact_all_tables
    where relid = any(array(select oid from family))
"""

_CHECKS = f"""
    select conname::text, pg_get_expr(conbin, conrelid),
           {COLUMN_NAMES.format(numbers="conkey", table="conrelid")}
    from pg_constraint as own where contype = 'c' and conrelid = $1 and 0 < all(conkey) and {_ENFORCED}
    order by conname
"""

_RULES = {"a": "no action", "r": "restrict", "c": "cascade", "n": "set null", "d": "set default"}
_LITERAL = re.compile(r"(?:'(?P<text>(?:[^']|'')*)'|(?P<bare>-?[\d.]+|true|false))(?:::[\w .\"\[\](),]+)?")


@frozen
class Attribute:
    """The details beyond `Column` that writing a column needs."""

    type_sql: str  # with no length: an explicit cast to varchar(3) would cut, where assignment refuses
    root_type_sql: str  # the same, below any domains
    default_sql: str | None
    sequence: str | None
    may_draw_ids: bool


@frozen
class Relation:
    table: Table
    oid: int
    sql: str
    attributes: Mapping[str, Attribute]
    handles: Handles
    copyable: bool  # COPY stores exactly what it is sent
    watched_columns: frozenset[str]  # named by an UPDATE OF trigger
    has_policies: bool  # row security applies to this role
    has_rules: bool


def qualified(name: TableName) -> str:
    return f"{quoted(name.schema)}.{quoted(name.name)}" if name.schema else quoted(name.name)


def read_relation(session: Session, types: TypeCatalog, name: TableName) -> Relation | None:
    [(oid,)] = session.run("select to_regclass($1)::oid", [qualified(name)])
    if oid is None:
        return None
    [row] = session.run(_RELATION, [oid])
    table_name, kind, partitioned, has_rules, secured, comment, triggered, filled, watched = row
    if kind not in ("r", "p"):
        raise UsageError(f"{name} is not a table. Name the table that holds its rows.")
    columns, attributes = _read_columns(session, types, oid)
    indexes = read_indexes(session, oid, columns)
    primary_key = next((key.columns for key in indexes.unique_keys if key.primary), ())
    foreign_keys, referenced_by = _read_foreign_keys(session, oid, TableName(*table_name), attributes.keys())
    inheritors = session.run(_INHERITORS, [oid]) if partitioned else []
    partition_columns = session.run(_PARTITION_COLUMNS, [oid]) if partitioned else []
    has_policies, hides = row_security(session, oid) if secured else (False, False)
    table = Table(
        name=TableName(*table_name),
        columns=tuple(
            replace(column, generated_id=True)
            if (column.name,) == primary_key and column.has_default and column.constant_default is None
            else column
            for column in columns.values()
        ),
        unique_keys=tuple(indexes.unique_keys),
        partial_keys=tuple(indexes.partial_keys),
        foreign_keys=foreign_keys,
        referenced_by=referenced_by,
        checks=tuple(Check(title, sql, tuple(names)) for title, sql, names in session.run(_CHECKS, [oid])),
        indexes=tuple(indexes.columns),
        has_triggers=triggered,
        triggers_fill_rows=filled,
        created_by_inlade=comment.startswith(CREATED_BY_INLADE),
        has_stated_key=comment.startswith(WITH_STATED_KEY),
        inheritors=tuple(
            Inheritor(TableName(*name), _handle_prefix(child_oid)) for name, child_oid in inheritors
        ),
        partition_columns=tuple(name for (name,) in partition_columns),
        hides_rows=hides,
        encoding=None if session.encoding in ("UTF8", "SQL_ASCII") else session.encoding,
    )
    return Relation(
        table=table,
        oid=oid,
        sql=qualified(table.name),
        attributes=attributes,
        handles=Handles(partitioned),
        copyable=not (triggered or has_rules or secured),
        watched_columns=frozenset(watched),
        has_rules=has_rules,
        has_policies=has_policies,
    )


def row_security(session: Session, oid: int) -> tuple[bool, bool]:
    """Whether the table's policies apply to this role, and whether they may keep rows from its reads."""
    [(applies, shows_all)] = session.run(_ROW_SECURITY, [oid])
    return applies, applies and not shows_all


def initial_value(session: Session, relation: Relation, column: Column) -> str | None:
    """Return the value that ADD COLUMN gave the existing rows.

    PostgreSQL keeps it in `attmissingval` until the table is rewritten, even if the default is dropped.
    """
    value = f"((attmissingval::text::text[])[1]::{relation.attributes[column.name].root_type_sql})"
    [(packed,)] = session.run(
        f"""
        select {pack_sql(column, text_sql(column, value))} from pg_attribute
        where attrelid = $1 and attname = $2 and atthasmissing
        """,
        [relation.oid, column.name],
    )
    return next(iter(unpack(column, packed).to_pylist()), None)


def locate(session: Session) -> Location:
    [(database, oid, started, may_ask)] = session.run(_LOCATION)
    cluster = session.value("select system_identifier::text from pg_control_system()") if may_ask else None
    server = cluster and f"{cluster}/{oid}"  # a database that is dropped and made again is another
    return Location(session.resolved_address, database, server, instance=f"{cluster}/{oid} {started}")


def _foreign_key(row: Sequence[Any]) -> ForeignKey:
    on_delete, on_update, enforced, has_period, child, columns, parent, parent_columns = row
    if has_period:  # the last column need only lie within the parents' periods, which the write checks
        columns, parent_columns = columns[:-1], parent_columns[:-1]
    return ForeignKey(
        child=TableName(*child),
        columns=tuple(columns),
        parent=TableName(*parent),
        parent_columns=tuple(parent_columns),
        on_delete=_RULES[on_delete],
        on_update=_RULES[on_update],
        exact=enforced and not has_period,
    )


def _read_foreign_keys(
    session: Session, oid: int, name: TableName, columns: Collection[str]
) -> tuple[tuple[ForeignKey, ...], tuple[ForeignKey, ...]]:
    """Return the keys from the table, and those to any of its rows."""
    outgoing, incoming = [], []
    for is_child, is_parent, parts, *row in session.run(_FOREIGN_KEYS, [oid]):
        key = _foreign_key(row)
        if is_child:
            outgoing.append(key)
        # An inheritor's own columns are not updated through this table, and its deletes are guarded anyway.
        if is_parent and key.exact and set(key.parent_columns) <= set(columns):
            incoming.append(replace(key, parent=name, handle_prefixes=tuple(map(_handle_prefix, parts))))
    return tuple(outgoing), tuple(incoming)


def _handle_prefix(oid: int) -> str:
    return f"{oid:08X}"


def _read_columns(
    session: Session, types: TypeCatalog, oid: int
) -> tuple[dict[int, Column], dict[str, Attribute]]:
    columns, attributes = {}, {}
    for row in session.run(_COLUMNS, [oid]):
        number, name, type_oid, modifier, required, computed, default, sequence, may_draw, identity = row[:10]
        collation, deterministic, sequence_max = row[10:]
        resolved = types.resolve(type_oid, modifier)
        default = f"nextval({_literal(sequence)})" if identity else default or resolved.default_sql
        if default is not None and default.startswith("NULL::"):
            default = None
        equality: KeyEquality = Equality.EXACT if deterministic else Equality.COLLATION
        if resolved.ignores_case:  # citext goes by the database's collation, whatever its column's
            equality = case_folding(session, Folding("lower"))
        columns[number] = Column(
            name=name,
            type=resolved.type,
            nullable=not (required or resolved.required),
            has_default=default is not None,
            constant_default=_constant(default, resolved.type),
            generated_id=sequence is not None,
            sequence_max=sequence_max if _ends_before(resolved.type, sequence_max) else None,
            computed=computed,
            equality=equality,
            collation=collation,
        )
        attributes[name] = Attribute(resolved.sql, resolved.root_sql, default, sequence, may_draw)
    return columns, attributes


def _ends_before(column_type: ColumnType, sequence_max: int | None) -> bool:
    is_integer = column_type.kind is Kind.INTEGER
    return is_integer and sequence_max is not None and sequence_max < 2 ** (column_type.bits - 1) - 1


def _constant(default: str | None, column_type: ColumnType) -> str | None:
    match = _LITERAL.fullmatch(default or "")
    if match is None or (match["text"] == "now" and column_type.kind is not Kind.TEXT):
        return None
    return match["bare"] or match["text"].replace("''", "'")


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
