"""Locks rows by their keys, and names the session that is in the way."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

import pyarrow as pa

from inlade.model.frozen import frozen
from inlade.model.tables import Table, TableName
from inlade.targets.blockers import Blocker
from inlade.targets.mysql.catalog import Relation, quoted
from inlade.targets.mysql.session import FORBIDDEN, DatabaseError, Session
from inlade.targets.mysql.temporary_table import STAGE, stage, typed
from inlade.targets.protocol import POSITION
from inlade.targets.row_locks import LockMode

# By whether it is MariaDB: each waiting lock, with the transaction that is in its way.
_WAITS = {
    True: "select requested_lock_id as awaited, blocking_trx_id as holder "
    "from information_schema.innodb_lock_waits",
    False: "select requesting_engine_lock_id as awaited, blocking_engine_transaction_id as holder "
    "from performance_schema.data_lock_waits",
}
# A transaction ahead in the queue is listed too, so those that wait come last.
_BLOCKERS = """
    select distinct other.trx_mysql_thread_id, other.trx_id, timestampdiff(second, other.trx_started, now()),
           other.trx_state = 'LOCK WAIT'
    from information_schema.innodb_trx as own
    join ({waits}) as waits on awaited = own.trx_requested_lock_id
    join information_schema.innodb_trx as other on other.trx_id = holder and other.trx_rows_locked > 0
    where own.trx_mysql_thread_id = %s and other.trx_mysql_thread_id <> own.trx_mysql_thread_id
    order by 4, 3 desc
"""
_USER = "select user from information_schema.processlist where id = %s"
_APPLICATION = """
    select attr_value from performance_schema.session_connect_attrs
    where processlist_id = %s and attr_name = 'program_name'
"""


@frozen
class MysqlLocker:
    session: Session
    relation: Callable[[TableName], Relation | None]

    def lockable(self, name: TableName, mode: LockMode) -> Table | None:
        try:
            relation = self.relation(name)
            if not relation or not relation.identity or relation.identity != relation.table.lock_key:
                return None
            key = ", ".join(map(quoted, relation.identity))
            self.session.run(f"select {key} from {relation.sql} where false {self._locking(mode)}")
        except DatabaseError as error:
            if error.code in FORBIDDEN:
                return None
            raise
        return relation.table

    def rows(self, table: Table, keys: pa.Table, mode: LockMode) -> "_Rows":
        relation = self.relation(table.name)
        assert relation is not None
        stage(self.session, typed(table, keys), is_lenient=True)
        same = " and ".join(f"t.{quoted(name)} = s.{quoted(name)}" for name in keys.column_names)
        index = "force index (primary)" if table.primary_key else ""
        # An outer join must start from the stage, so the rows are reached in the order of its positions.
        missing = f"""
            select s.{POSITION} from {STAGE} as s left join {relation.sql} as t {index} on {same}
            where t.{quoted(keys.column_names[0])} is null
        """
        return _Rows(self.session, missing, self._locking(mode))

    def updates_in_order(self, table: Table, count: int) -> bool:
        return False  # InnoDB keeps the locks when a savepoint is rolled back

    def is_open(self, blocker: Blocker) -> bool:
        query = "select trx_id from information_schema.innodb_trx where trx_mysql_thread_id = %s"
        return str(self.session.value(query, [blocker.session])) == blocker.transaction

    def _locking(self, mode: LockMode) -> str:
        if mode is not LockMode.SHARE:
            return "for update"
        return "lock in share mode" if self.session.is_mariadb else "for share"


@frozen
class _Rows:
    """NOWAIT is avoided, as its error ends the transaction under `innodb_rollback_on_timeout`."""

    session: Session
    missing: str  # a query for the positions whose rows are not found
    locking: str

    def lock_until_busy(self, start: int) -> int | None:
        first = f"{self.missing} and s.{POSITION} >= {start} order by s.{POSITION} limit 1"
        while True:
            position: int | None = self.session.value(f"{first} {self.locking} skip locked")
            if position is None or not self.session.run(self._missing_at(position)):
                return position
            # A row that is not there looks like one that is skipped. There may be many, so all go at once.
            absent = ", ".join(map(str, {position, *self.session.values(self.missing)}))
            self.session.run(f"delete from {STAGE} where {POSITION} in ({absent})")

    def try_lock(self, position: int) -> bool:
        row = self._missing_at(position)
        return not self.session.run(f"{row} {self.locking} skip locked") or bool(self.session.run(row))

    def wait_for(self, position: int) -> None:
        self.session.run(f"{self._missing_at(position)} {self.locking}")

    def _missing_at(self, position: int) -> str:
        return f"{self.missing} and s.{POSITION} = {position}"


@contextmanager
def observer(waiter: Session) -> Iterator[Callable[[], Blocker | None]]:
    with closing(waiter.another()) as session:
        yield partial(_blocker, session, waiter)


def _blocker(session: Session, waiter: Session) -> Blocker | None:
    if name := waiter.awaited_lock:
        holder = session.value("select is_used_lock(%s)", [name])
        return _described(session, holder, None, None) if holder else None
    try:
        rows = session.run(_BLOCKERS.format(waits=_WAITS[session.is_mariadb]), [waiter.id])
    except DatabaseError:
        rights = "PROCESS" if session.is_mariadb else "PROCESS, and SELECT on performance_schema,"
        return Blocker(None, remedy=f"A user with {rights} would see which.")
    # MariaDB gives the id 0 to each transaction that has only read, and then any of them may be meant.
    if not rows or sum(row[1] == rows[0][1] for row in rows) > 1:
        return None
    holder, transaction, seconds, _ = rows[0]
    return _described(session, holder, str(transaction), seconds)


def _described(session: Session, holder: int, transaction: str | None, seconds: int | None) -> Blocker:
    application = None
    with suppress(DatabaseError):
        application = session.value(_APPLICATION, [holder])
    return Blocker(holder, transaction, session.value(_USER, [holder]), application, seconds)
