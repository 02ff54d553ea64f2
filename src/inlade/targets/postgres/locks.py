"""Locks rows by their keys, and names the session that is in the way."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial

import pyarrow as pa

from inlade.model.frozen import frozen
from inlade.model.tables import Table, TableName
from inlade.targets.blockers import Blocker
from inlade.targets.postgres.catalog import Relation
from inlade.targets.postgres.reader import typed_sql
from inlade.targets.postgres.session import Session
from inlade.targets.postgres.wire import quoted
from inlade.targets.postgres.writer import binary_array, updates_in_order
from inlade.targets.protocol import GiveWayError
from inlade.targets.row_locks import LockMode

_MODES = {LockMode.SHARE: "key share", LockMode.UPDATE: "no key update", LockMode.EXCLUSIVE: "update"}
_KEYS_AT_ONCE = 10_000  # those after a busy row are sent again

# Whether rows may be locked, whether policies apply, and whether a unique index has an order of its own.
# It goes by the catalog, as resolving a name in a forbidden schema is an error.
_RIGHTS = """
    select has_schema_privilege(relnamespace, 'usage') and has_table_privilege(class.oid, 'select')
           and has_any_column_privilege(class.oid, 'update'),
           row_security_active(class.oid),
           exists (select from pg_index, unnest(indkey::int2[], indcollation::oid[]) as part (number, sorting)
                   left join pg_attribute on attrelid = class.oid and attnum = number
                   where indrelid = class.oid and indisunique and sorting is distinct from attcollation)
    from pg_class as class join pg_namespace on pg_namespace.oid = relnamespace
    where relname = $1::text and coalesce(nspname = $2::text, pg_table_is_visible(class.oid))
"""

# The session ahead in the queue may itself be waiting, so this goes on to one that is not.
_BLOCKER = """
    with recursive blockers (pid) as (
        select unnest(pg_blocking_pids($1::int)) union select unnest(pg_blocking_pids(pid)) from blockers
    )
    select pid, (select min(virtualxid) from pg_locks where pg_locks.pid = blockers.pid and granted),
           usename::text, application_name,
           extract(epoch from clock_timestamp() - xact_start)::float8
    from blockers left join pg_stat_activity using (pid) where pid <> $1::int
    order by cardinality(pg_blocking_pids(pid)), xact_start limit 1
"""

Savepoint = Callable[[], AbstractContextManager[None]]


@frozen
class PostgresLocker:
    session: Session
    relation: Callable[[TableName], Relation]
    savepoint: Savepoint

    def lockable(self, name: TableName, mode: LockMode) -> Table | None:
        rights = self.session.run(_RIGHTS, [name.name, name.schema])
        may_lock, has_policies, has_own_order = rights[0] if rights else (False,) * 3
        # A foreign key's own check passes over the policies, which may hide most of its parents.
        if not may_lock or (has_policies and mode is LockMode.SHARE):
            return None
        table = self.relation(name).table
        is_indexed = table.lock_key and not table.inheritors and (table.primary_key or not has_own_order)
        return table if is_indexed else None

    def rows(self, table: Table, keys: pa.Table, mode: LockMode) -> "_Rows":
        return _Rows(self.session, self.relation(table.name), self.savepoint, keys, f"for {_MODES[mode]}")

    def updates_in_order(self, table: Table, count: int) -> bool:
        return updates_in_order(self.relation(table.name), count)

    def is_open(self, blocker: Blocker) -> bool:
        query = "select exists (select from pg_locks where pid = $1::int and virtualxid = $2::text)"
        return bool(self.session.value(query, [blocker.session, blocker.transaction]))


@frozen
class _Rows:
    session: Session
    relation: Relation
    savepoint: Savepoint
    keys: pa.Table
    locking: str

    def lock_until_busy(self, start: int) -> int | None:
        starts = range(start, len(self.keys), _KEYS_AT_ONCE)
        busy = (self._first_busy(first, _KEYS_AT_ONCE, "skip locked") for first in starts)
        return next((position for position in busy if position is not None), None)

    def try_lock(self, position: int) -> bool:
        if not self.relation.has_policies:
            return self._first_busy(position, 1, "skip locked") is None
        try:  # only an error tells a row that is held from one that the policies keep from being locked
            with self.savepoint():
                self._first_busy(position, 1, "nowait")
        except GiveWayError:
            return False
        return True

    def wait_for(self, position: int) -> None:
        self._first_busy(position, 1, "")

    def _first_busy(self, start: int, count: int, waiting: str) -> int | None:
        """The subqueries run once for each key, in the order of the arrays, whatever the plan."""
        relation, keys = self.relation, self.keys.slice(start, count)
        names = list(enumerate(keys.column_names, 1))
        arrays = "".join(f", unnest(${at}) as k{at}" for at, _ in names)
        same = " and ".join(
            f"stored.{quoted(name)} = {typed_sql(relation, name, f'given.k{at}', root=True)}"
            for at, name in names
        )
        row = f"select from {relation.sql} as stored where {same}"
        position: int | None = self.session.value(
            f"""
            select position
            from (select generate_series({start}, {start + len(keys) - 1}) as position {arrays}) as given
            where case when exists ({row} {self.locking} {waiting}) then false
                       else exists ({row} offset 0) end
            limit 1
            """,
            [binary_array(keys[name], relation.attributes[name].root_type_sql) for _, name in names],
        )
        return position


@contextmanager
def observer(url: str, waiter: Callable[[], int]) -> Iterator[Callable[[], Blocker | None]]:
    """`waiter` gives the process id of the session to watch, which a pooler may change."""
    with closing(Session(url)) as session:
        yield partial(_blocker, session, waiter)


def _blocker(session: Session, waiter: Callable[[], int]) -> Blocker | None:
    for pid, transaction, user, application, seconds in session.run(_BLOCKER, [waiter()]):
        if not pid:
            return Blocker(None, remedy="It is a prepared transaction: see pg_prepared_xacts.")
        is_hidden = transaction and seconds is None
        remedy = "A role with pg_read_all_stats would see for how long." if is_hidden else ""
        return Blocker(pid, transaction, user, application, seconds, remedy)
    return None
