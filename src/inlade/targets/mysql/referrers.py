"""Finds the tables that cascade from a table, and that the user's grants hide in information_schema."""

import re
from collections import defaultdict
from collections.abc import Collection

from inlade.model.tables import TableName
from inlade.targets.mysql.catalog import Relation, foreign_keys, quoted
from inlade.targets.mysql.session import FORBIDDEN, DatabaseError, Session
from inlade.targets.protocol import HiddenReferrer

_NEEDS_PROCESS = 1227
_ON_DELETE, _ON_UPDATE = 1 | 2, 4 | 8  # the bits of innodb_foreign.type for CASCADE and SET NULL
_INNODB_KEYS = """
    select id, for_name, ref_col_name
    from information_schema.innodb_foreign join information_schema.innodb_foreign_cols using (id)
    where ref_name = %s and type & %s order by id, pos
"""
_OPENED = "show session status where variable_name in ('Table_open_cache_hits', 'Table_open_cache_misses')"
_GLOBAL_GRANT = re.compile(r"GRANT [A-Z ,]*\b(?:ALL PRIVILEGES|SELECT|REFERENCES)\b[A-Z ,]* ON \*\.\* TO ")


def hidden_referrers(
    session: Session, relation: Relation, updated: Collection[str] | None
) -> list[HiddenReferrer]:
    """Return the hidden tables that an update of these columns may reach or, for None, that a delete may."""
    if not session.is_mariadb:
        try:
            return _listed_by_innodb(session, relation, updated)
        except DatabaseError as error:
            if error.code != _NEEDS_PROCESS:
                raise
    table = relation.table
    unique = {name for key in table.unique_keys for name in key.columns}
    columns = tuple(name for name in updated or () if name in unique)
    if (updated is not None and not columns) or _sees_every_table(session):
        return []
    if session.is_mariadb and not _opens_hidden_tables(session, relation, columns):
        return []
    remedy = (
        f"To see which tables refer to {table.name}, this user needs GRANT REFERENCES ON *.*, "
        "and SELECT on them. Grant that"
    )
    return [HiddenReferrer("a table that this user cannot see", remedy, columns)]


def _listed_by_innodb(
    session: Session, relation: Relation, updated: Collection[str] | None
) -> list[HiddenReferrer]:
    """Ask InnoDB, whose foreign keys MySQL lists whatever the user's grants on their tables."""
    table = relation.table
    # A foreign key can only refer to columns of an index.
    if updated is not None and {name for index in table.indexes for name in index}.isdisjoint(updated):
        return []
    keys = defaultdict(list)
    parameters = ["/".join(session.place(table.name)), _ON_DELETE if updated is None else _ON_UPDATE]
    for key, child, column in session.run(_INNODB_KEYS, parameters):
        keys[key, child].append(column.lower())
    visible = {
        ("/".join(session.place(key.child)), tuple(map(str.lower, key.parent_columns)))
        for key in table.referenced_by
    }
    hidden = []
    for (_, child), referenced in keys.items():
        columns = tuple(name for name in updated or () if name.lower() in referenced)
        if (child, tuple(referenced)) not in visible and (updated is None or columns):
            name = child.replace("/", ".", 1)
            hidden.append(HiddenReferrer(name, f"Grant this user SELECT on {name}", columns))
    return hidden


def _sees_every_table(session: Session) -> bool:
    """Ask SHOW GRANTS, which covers the active roles, unlike information_schema.user_privileges."""
    grants = session.values("show grants")
    return any(map(_GLOBAL_GRANT.match, grants)) and not any(grant.startswith("REVOKE ") for grant in grants)


def _opens_hidden_tables(session: Session, relation: Relation, columns: tuple[str, ...]) -> bool:
    """Whether a write would open other tables than those of the cascades that the user can see.

    MariaDB has no catalogue of foreign keys that a user with grants on one database may read in full.
    But before a write it opens each table that the write could cascade to, and the session counts
    the tables that it opens. Those that triggers use count too, and cannot be told from hidden children.
    """
    statement = f"explain delete from {relation.sql} where false"
    if columns:
        column = quoted(columns[0])
        statement = f"explain update {relation.sql} set {column} = {column} where false"
    expected = 1 + len(_visible_cascades(session, relation.table.name, is_update=bool(columns)))
    try:
        # The first use of a table also opens the tables of statistics.
        return all(_tables_opened(session, statement) != expected for _ in range(3))
    except DatabaseError as error:
        if error.code in FORBIDDEN:
            return False  # a dry run, or a write that the server is about to refuse
        raise


def _tables_opened(session: Session, statement: str) -> int:
    before = sum(int(count) for _, count in session.run(_OPENED))
    session.run(statement)
    return sum(int(count) for _, count in session.run(_OPENED)) - before


def _visible_cascades(session: Session, name: TableName, is_update: bool) -> set[TableName]:
    """Children, their children and so on. MariaDB follows the rule for the same kind of write throughout."""
    reached: set[TableName] = set()
    parents = [name]
    while parents:
        for key in foreign_keys(session, session.place(parents.pop()), "referenced_"):
            if key.cascades(is_update) and key.child not in reached:
                reached.add(key.child)
                parents.append(key.child)
    return reached
