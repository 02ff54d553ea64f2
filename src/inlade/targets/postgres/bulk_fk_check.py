"""Checks the foreign keys of many new rows at once, in place of PostgreSQL's trigger for each row."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.arrays import is_kept, whole
from inlade.model.frozen import frozen
from inlade.model.values import KEEP
from inlade.targets.postgres import writer
from inlade.targets.postgres.catalog import COLUMN_NAMES, HAS_PERIOD, Relation
from inlade.targets.postgres.reader import typed_sql
from inlade.targets.postgres.session import Session
from inlade.targets.postgres.wire import quoted
from inlade.targets.postgres.writer import binary_array
from inlade.targets.row_locks import distinct

# The one switch that a transaction has for those triggers. It silences all others too, and rules.
_SWITCH = "session_replication_role"
_TRY_SWITCH = f"select set_config('{_SWITCH}', current_setting('{_SWITCH}'), true)"
_FIRST_WITH_PARAMETER_RIGHTS = 15_00_00

WORTH_CHECKING = 2000  # rows in one write; for fewer, the questions to the catalog cost more than is saved

# A function that a default or a check calls may write to other tables, whose triggers would be off too.
_CALLS_A_FUNCTION = """
    with recursive types (oid) as (
        select atttypid from pg_attribute where attrelid = $1 and attnum > 0
        union select inner_type from types join pg_type using (oid),
                     unnest(array[typbasetype, typelem]) as inner_type
        where inner_type <> 0
    ), callers (classid, objid) as (
        select tableoid, oid from pg_attrdef where adrelid = $1
        union all select tableoid, oid from pg_constraint where conrelid = $1
        union all select tableoid, oid from pg_constraint where contypid in (select oid from types)
        union all select 'pg_type'::regclass::oid, oid from types
    )
    select from callers join pg_depend using (classid, objid)
    join pg_proc on refclassid = 'pg_proc'::regclass and pg_proc.oid = refobjid
    join pg_language on pg_language.oid = prolang
    where provolatile <> 'i' and lanname not in ('c', 'internal')
"""

# A deferrable foreign key is no obstacle: a parent that is locked now is still there at COMMIT, unless this
# transaction deletes it, which the parent's own trigger checks.
_OBSTACLES = f"""
    with keys as (select * from pg_constraint where contype = 'f' and conrelid = $1)
    select case
        when relkind = 'p' or relispartition or relhassubclass then 'is partitioned'
        when exists (select from pg_trigger where tgrelid = $1 and not tgisinternal and tgenabled <> 'D')
            then 'has triggers'
        when relhasrules or relrowsecurity then 'has rules or row security'
        when exists (select from pg_constraint where conrelid = $1 and condeferrable and contype <> 'f')
            then 'has a deferrable constraint'
        when exists (select from keys where confmatchtype = 'f' and cardinality(conkey) > 1)
            then 'has a foreign key with MATCH FULL'
        when exists (select from keys as own where {HAS_PERIOD}) then 'has a foreign key with PERIOD'
        when exists (select from keys join pg_attribute on attrelid = $1 and attnum = any(conkey)
                     where attgenerated <> '')
            then 'has a foreign key on a generated column'
        when exists ({_CALLS_A_FUNCTION}) then 'has a default or a check whose function may write'
        when exists (select from keys where row_security_active(confrelid))
            then 'has a parent with row security'
        when exists (select from keys join pg_class as parent on parent.oid = confrelid
                     where not (has_schema_privilege(parent.relnamespace, 'usage')
                                and has_table_privilege(confrelid, 'select')
                                and has_any_column_privilege(confrelid, 'update')))
            then 'has a parent whose rows this role cannot lock, which takes SELECT and UPDATE'
    end
    from pg_class where oid = $1
"""

# As in PostgreSQL's own check, the rows of tables that inherit from the parent do not count.
_KEYS = f"""
    select case when relkind = 'p' then '' else 'only ' end || confrelid::regclass::text,
           {COLUMN_NAMES.format(numbers="conkey", table="conrelid")},
           {COLUMN_NAMES.format(numbers="confkey", table="confrelid")},
           array(select format('operator(%s.%s)', oprnamespace::regnamespace, oprname)
                 from unnest(conpfeqop) with ordinality as listed (number, place)
                 join pg_operator on pg_operator.oid = number order by place)
    from pg_constraint join pg_class on pg_class.oid = confrelid
    where contype = 'f' and conrelid = $1 and conparentid = 0
    order by pg_constraint.oid
"""


@frozen
class _Key:
    parent_sql: str
    columns: list[str]
    parent_columns: list[str]
    operators: list[str]


def obstacle(session: Session, relation: Relation) -> str | None:
    """Return why the table's keys cannot be checked in bulk, or None. The answer holds while it is locked.

    Raises `DatabaseError` if the role may not switch the triggers off.
    """
    reason = session.value(_OBSTACLES, [relation.oid])
    if reason is None:
        session.run(_TRY_SWITCH)
    return reason and f"{relation.table.name} {reason}"


def insert(session: Session, relation: Relation, rows: pa.Table, is_asked: bool) -> pa.Table:
    """Insert the rows. If a parent is missing, the usual checks stay on and refuse the row.

    Unless the bulk check `is_asked` for, they also stay on where it would not pay.
    """
    if not (
        _may_check(session, relation, len(rows), is_asked) and _lock_all_parents(session, relation, rows)
    ):
        return writer.insert(session, relation, rows)
    usual = session.value(f"select current_setting('{_SWITCH}')")
    session.script(f"set local {_SWITCH} = replica")  # after an error, the rollback puts it back
    stored = writer.insert(session, relation, rows)
    session.run(f"select set_config('{_SWITCH}', $1, true)", [usual])
    return stored


def _may_check(session: Session, relation: Relation, count: int, is_asked: bool) -> bool:
    if not is_asked and (count < WORTH_CHECKING or not _has_right(session)):
        return False
    # Asked for each write, as a trigger may be added between the commits of one import. The lock keeps
    # that off until this transaction ends, and the insert would take it anyway.
    session.script(f"lock table only {relation.sql} in row exclusive mode")
    return session.value(_OBSTACLES, [relation.oid]) is None


def _has_right(session: Session) -> bool:
    """Ask the catalog, as a try that fails would leave an error in the server's log."""
    if session.value("select current_setting('server_version_num')::int") < _FIRST_WITH_PARAMETER_RIGHTS:
        return bool(session.value("select current_setting('is_superuser')::boolean"))
    return bool(session.value(f"select has_parameter_privilege('{_SWITCH}', 'set')"))


def _lock_all_parents(session: Session, relation: Relation, rows: pa.Table) -> bool:
    for key in (_Key(*row) for row in session.run(_KEYS, [relation.oid])):
        values = [_as_stored(session, relation, rows, name) for name in key.columns]
        if any(cells is None for cells in values) or not _lock_parents(session, relation, key, values):
            return False
    return True


def _as_stored(session: Session, relation: Relation, rows: pa.Table, name: str) -> pa.Array | None:
    """Return the values that a column will get, or None if that is known only once the rows are written."""
    column = relation.table.column(name)
    cells = whole(rows[name]) if name in rows.column_names else pa.repeat(KEEP, len(rows))
    kept = is_kept(cells)
    if not kept.true_count:
        return cells
    if column.has_default and column.constant_default is None:
        return None
    return pc.if_else(kept, writer.defaults(session, relation, column, 1)[0], cells)


def _lock_parents(session: Session, relation: Relation, key: _Key, values: Sequence[pa.Array]) -> bool:
    """Lock the parent rows against deletes and key changes, and return whether they all exist."""
    names = [f"k{number}" for number in range(len(key.columns))]
    wanted = distinct(pa.table(values, names=names).drop_null())
    if not len(wanted):
        return True
    typed = [
        f"{typed_sql(relation, column, f'unnest(${at})')} as {name}"
        for at, (name, column) in enumerate(zip(names, key.columns, strict=True), 1)
    ]
    equal = [
        f"parent.{quoted(parent_column)} {operator} wanted.{name}"
        for name, parent_column, operator in zip(names, key.parent_columns, key.operators, strict=True)
    ]
    # In the key's order, which is how an application would lock them.
    [(locked,)] = session.run(
        f"""
        select count(*)
        from (select {", ".join(typed)} order by {", ".join(names)}) as wanted,
             lateral (select from {key.parent_sql} as parent where {" and ".join(equal)}
                      limit 1 for key share) as locked
        """,
        [binary_array(wanted[name], "text") for name in names],
        writes=True,
    )
    return bool(locked == len(wanted))
