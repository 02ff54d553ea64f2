"""Checks the foreign keys of many new rows at once, in place of PostgreSQL's trigger for each row."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from inlade.model.arrays import is_kept, whole
from inlade.model.values import KEEP
from inlade.targets.postgres import writer
from inlade.targets.postgres.catalog import COLUMN_NAMES, HAS_PERIOD, Relation
from inlade.targets.postgres.reader import typed_sql
from inlade.targets.postgres.session import Session
from inlade.targets.postgres.wire import quoted
from inlade.targets.postgres.writer import binary_array

# The one switch that a transaction has for those triggers. It silences all others too, and rules.
_SWITCH = "session_replication_role"
_MAY_SWITCH = f"select set_config('{_SWITCH}', current_setting('{_SWITCH}'), true)"

_OBSTACLES = f"""
    with keys as (select * from pg_constraint where contype = 'f' and conrelid = $1)
    select case
        when relkind = 'p' or relispartition or relhassubclass then 'is partitioned'
        when exists (select from pg_trigger where tgrelid = $1 and not tgisinternal and tgenabled <> 'D')
            then 'has triggers'
        when relhasrules or relrowsecurity then 'has rules or row security'
        when exists (select from pg_constraint where conrelid = $1 and condeferrable)
            then 'has a deferrable constraint'
        when exists (select from keys where confmatchtype = 'f' and cardinality(conkey) > 1)
            then 'has a foreign key with MATCH FULL'
        when exists (select from keys as own where {HAS_PERIOD}) then 'has a foreign key with PERIOD'
        when exists (select from keys join pg_attribute on attrelid = $1 and attnum = any(conkey)
                     where attgenerated <> '')
            then 'has a foreign key on a generated column'
        when exists (select from keys where not has_table_privilege(confrelid, 'select')
                                         or not has_any_column_privilege(confrelid, 'update'))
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


@dataclass(frozen=True)
class _Key:
    parent_sql: str
    columns: list[str]
    parent_columns: list[str]
    operators: list[str]


def obstacle(session: Session, relation: Relation) -> str | None:
    """Return why the table's keys cannot be checked in bulk, or None. The answer holds while it is locked.

    Raises `DatabaseError` if the role may not switch the triggers off.
    """
    [(reason,)] = session.run(_OBSTACLES, [relation.oid])
    if reason is None:
        session.run(_MAY_SWITCH)
    return reason and f"{relation.table.name} {reason}"


def insert(session: Session, relation: Relation, rows: pa.Table) -> pa.Table:
    """Insert the rows. If a parent is missing, the usual checks stay on and refuse the row."""
    keys = [_Key(*row) for row in session.run(_KEYS, [relation.oid])]
    columns = _with_defaults(session, relation, rows, {name for key in keys for name in key.columns})
    if not all(_lock_parents(session, relation, key, columns) for key in keys):
        return writer.insert(session, relation, pa.table(columns))
    [(usual,)] = session.run(f"select current_setting('{_SWITCH}')")
    session.script(f"set local {_SWITCH} = replica")  # after an error, the rollback puts it back
    stored = writer.insert(session, relation, pa.table(columns))
    session.run(f"select set_config('{_SWITCH}', $1, true)", [usual])
    return stored


def _with_defaults(
    session: Session, relation: Relation, rows: pa.Table, checked: set[str]
) -> dict[str, pa.ChunkedArray]:
    """Evaluate defaults first: a key's must be known, and a function's may write and need triggers on."""
    columns = {name: rows[name] for name in rows.column_names}
    for column in relation.table.stored_columns:
        default = relation.attributes[column.name].default_sql
        is_inert = default is None or column.constant_default is not None or default.startswith("nextval(")
        if column.name in checked or not is_inert:
            cells = whole(columns[column.name]) if column.name in columns else pa.repeat(KEEP, len(rows))
            kept = is_kept(cells)
            if kept.true_count:
                defaults = writer.defaults(session, relation, column, kept.true_count)
                columns[column.name] = pa.chunked_array([pc.replace_with_mask(cells, kept, defaults)])
    return columns


def _lock_parents(
    session: Session, relation: Relation, key: _Key, columns: Mapping[str, pa.ChunkedArray]
) -> bool:
    """Lock the parent rows against deletes and key changes, and return whether they all exist."""
    names = [f"k{number}" for number in range(len(key.columns))]
    wanted = pa.table([columns[name] for name in key.columns], names=names).drop_null()
    wanted = wanted.group_by(names, use_threads=False).aggregate([])
    if not len(wanted):
        return True
    equal = [
        f"parent.{quoted(parent_column)} {operator} {typed_sql(relation, column, f'wanted.{name}')}"
        for name, column, parent_column, operator in zip(
            names, key.columns, key.parent_columns, key.operators, strict=True
        )
    ]
    [(locked,)] = session.run(
        f"""
        select count(*)
        from (select {", ".join(f"unnest(${at}) as {name}" for at, name in enumerate(names, 1))}) as wanted,
             lateral (select from {key.parent_sql} as parent where {" and ".join(equal)}
                      limit 1 for key share) as locked
        """,
        [binary_array(wanted[name], "text") for name in names],
        writes=True,
    )
    return bool(locked == len(wanted))
