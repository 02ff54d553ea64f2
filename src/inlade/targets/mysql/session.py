"""Manages one connection to MySQL or MariaDB, and translates its errors into Inlade's."""

import hashlib
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from inlade.errors import TargetError, TransientError, UsageError
from inlade.model.plugins import requires_extra
from inlade.model.tables import TableName
from inlade.targets.mysql.urls import connect_arguments, public_address
from inlade.targets.protocol import RowRefusedError, lock_timeout_error

with requires_extra("mysql", "MySQL or MariaDB"):
    import pymysql
    from pymysql.constants import CLIENT
    from pymysql.cursors import SSCursor

_OLDEST = {True: (10, 6), False: (8, 0)}  # by whether it is MariaDB
_MOST_SESSIONS_OF_JOB = 80

# Whatever the server's own mode, a value that does not fit is an error, and an id of 0 is stored as 0.
_MODE = "set sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"

_LOCK_TIMEOUT, _DEADLOCK = 1205, 1213
_LOST = (0, 1053, 1152, 1927, 2006, 2013, 2055, 4031)
_BUSY = (1040, 1203, 1226, 2002, 2003)
_LOG_IN = (1044, 1045, 1049, 1698)
_COLLISIONS = (1062, 1586)
_ALTERED = (1264, 1265, 1292, 1366, 1406)
_BAD_VALUES = (1048, 1118, 1364, 1367, 1416, 1526, 3140)
_VIOLATIONS = (1451, 1452, 1644, 3819, 4025)  # of a foreign key, a trigger's SIGNAL or a check
_ROW_ERRORS = (*_COLLISIONS, *_ALTERED, *_BAD_VALUES, *_VIOLATIONS)
_ROW_STATES = ("22", "23", "45")
FORBIDDEN = (1044, 1142, 1143)


class DatabaseError(TargetError):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Session:
    def __init__(self, url: str, lock_timeout: float = 60, name: str | None = None) -> None:
        self.address, self._url, self._name = public_address(url), url, name
        self._locks: list[str] = []
        self._lock_seconds = _whole_seconds(lock_timeout)
        self._row_wait_limit: int | None = None
        self.awaited_lock: str | None = None
        flags = CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS
        try:
            self._connection = pymysql.connect(**connect_arguments(url), autocommit=True, client_flag=flags)
        except (pymysql.Error, RuntimeError) as error:
            raise translate_error(error, self.address) from None
        try:
            self._set_up(self._lock_seconds)
        except BaseException:
            self.close()
            raise

    def _set_up(self, seconds: int) -> None:
        [(version, self.database, self.most_bytes, self.id)] = self.run(
            "select version(), database(), @@max_allowed_packet, connection_id()"
        )
        self.is_mariadb = "mariadb" in version.lower()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST[self.is_mariadb]:
            raise UsageError(f"{self.address} is older than MySQL 8.0 or MariaDB 10.6, which Inlade needs.")
        if self.database is None:
            raise UsageError(f"{self.address} names no database. Write mysql://USER@HOST/DATABASE.")
        self.run(f"""
            {_MODE}, innodb_lock_wait_timeout = {seconds}, lock_wait_timeout = {seconds},
                net_write_timeout = 3600, foreign_key_checks = 1, unique_checks = 1, sql_safe_updates = 0,
                sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, sql_notes = 1,
                completion_type = 0
        """)
        if self._name:
            any(self.value("select get_lock(%s, 0)", [lock]) for lock in _session_names(self._name))

    @property
    def is_lost(self) -> bool:
        return not self._connection.open

    def run(self, sql: str, parameters: Sequence[object] | None = None) -> list[Any]:
        with self._translated_errors(), self._connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())

    def value(self, sql: str, parameters: Sequence[object] | None = None) -> Any:
        return next((row[0] for row in self.run(sql, parameters)), None)

    def values(self, sql: str) -> list[Any]:
        return [value for (value,) in self.run(sql)]

    def place(self, name: TableName) -> list[str]:
        """Return the table's database and name."""
        return [name.schema or self.database, name.name]

    def write(self, sql: str | bytes, is_lenient: bool = False) -> tuple[int, list[Any]]:
        """Return the number of matched rows, and any returned rows. A warning of lost data raises too."""
        if len(sql) >= self.most_bytes:
            raise RowRefusedError("the row is larger than the server's max_allowed_packet")
        with self._translated_errors(writes=True), self._connection.cursor() as cursor:
            cursor.execute(sql)
            count, rows, warnings = cursor.rowcount, list(cursor.fetchall()), cursor.warning_count
        for _, code, message in self.run("show warnings") if warnings and not is_lenient else ():
            if code in _ALTERED:
                raise _refusal(code, message)
        return count, rows

    def last_ids(self, count: int) -> list[int]:
        """Return the ids of the last insert. A VALUES list without ids draws all of them at once."""
        first = self._connection.insert_id()  # type: ignore[no-untyped-call]
        step = self.value("select @@auto_increment_increment") if count > 1 else 1
        return list(range(first, first + count * step, step))

    def take_lock(self, name: str, seconds: float) -> None:
        if name in self._locks:
            return
        self.awaited_lock = name
        try:
            if not self.value("select get_lock(%s, %s)", [name, min(seconds, 10**7)]):
                raise lock_timeout_error(self.address)
        finally:
            self.awaited_lock = None
        self._locks.append(name)

    def limit_row_waits(self, seconds: float | None) -> None:
        """Make a longer wait for a row raise `GiveWayError`. None restores the lock time-out."""
        limit = None if seconds is None else _whole_seconds(seconds)
        if limit != self._row_wait_limit:
            self.run(f"set innodb_lock_wait_timeout = {limit or self._lock_seconds}")
            self._row_wait_limit = limit

    def release_locks(self) -> None:
        while self._locks:
            self.run("do release_lock(%s)", [self._locks.pop()])

    def script(self, sql: str) -> object:
        """Run a user's statements under the server's own mode. Return the first value of the last one."""
        self.run("set sql_mode = default")
        try:
            with self._translated_errors(), self._connection.cursor() as cursor:
                cursor.execute(sql.strip())
                row = cursor.fetchone()
                while cursor.nextset():
                    row = cursor.fetchone()
            return row[0] if row else None
        finally:
            with suppress(TargetError):
                self.run(_MODE)

    def stream(self, sql: str, size: int) -> Generator[list[Any], None, None]:
        """The one column of a query, in lists of about `size` bytes."""
        with self._translated_errors():
            cursor = self._connection.cursor(SSCursor)
            try:
                cursor.execute(sql)
                values, held = [], 0
                for (value,) in iter(cursor.read_next, None):
                    values.append(value)
                    held += len(value or b"")
                    if held >= size:
                        yield values
                        values, held = [], 0
            except (GeneratorExit, KeyboardInterrupt):
                self.interrupt()  # or closing would read all the rest
                raise
            finally:
                _end_stream(cursor)
        yield values

    def interrupt(self) -> None:
        with suppress(TargetError), closing(self.another()) as other:
            other.run(f"kill query {self.id}")

    def another(self) -> "Session":
        return Session(self._url, name=self._name)

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    @contextmanager
    def _translated_errors(self, writes: bool = False) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self.is_lost:  # PyMySQL has hung up, which the server would notice only at the statement's end
                self.interrupt()
            raise
        except pymysql.Error as error:
            code, message = _parts(error)
            state = getattr(error, "sqlstate", None) or ""
            if writes and (code in _ROW_ERRORS or state.startswith(_ROW_STATES)):
                raise _refusal(code, message) from error
            if code in (_LOCK_TIMEOUT, _DEADLOCK) and self._row_wait_limit:
                raise lock_timeout_error(self.address, gives_way=True) from error
            if code in _LOST:
                self.close()
            raise translate_error(error, self.address) from error


def translate_error(error: Exception, address: str) -> TargetError:
    code, message = _parts(error)
    if code == _LOCK_TIMEOUT:
        return lock_timeout_error(address)
    if code == _DEADLOCK:
        return TransientError(f"The transaction was ended at {address}: {message}")
    if code in _LOG_IN and "denied for user" in message and "to database" not in message:
        return TargetError(
            f"Cannot log in to {address}: {message}. Check the password in the URL, MYSQL_PWD or ~/.my.cnf."
        )
    if code in _BUSY and "CERTIFICATE" not in message:
        return TransientError(
            f"Cannot connect to {address}: {message}. Check the host and the port, and that the server is "
            "running."
        )
    if code in _LOST and isinstance(error, pymysql.Error):
        return TransientError(f"The connection was lost at {address}: {message or 'it is closed'}")
    return DatabaseError(f"{address} says: {message}", code)


def lock_name(*parts: str) -> str:
    """Hash the parts, as a lock's name is at most 64 characters long and holds for the whole server."""
    return "inlade " + hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


def end_sessions(url: str, names: Sequence[str]) -> None:
    """End the sessions of these jobs, each of which holds a lock that names it."""
    with closing(Session(url)) as session:
        for name in (lock for job in names for lock in _session_names(job)):
            if holder := session.value("select nullif(is_used_lock(%s), connection_id())", [name]):
                with suppress(DatabaseError):  # it has just ended
                    session.run(f"kill {holder:d}")


def _whole_seconds(seconds: float) -> int:
    return max(1, min(round(seconds), 10**7))


def _session_names(job: str) -> list[str]:
    return [lock_name(job, str(number)) for number in range(_MOST_SESSIONS_OF_JOB)]


def _parts(error: Exception) -> tuple[int, str]:
    return (error.args[0], str(error.args[1])) if len(error.args) > 1 else (0, str(error))


def _refusal(code: int, message: str) -> RowRefusedError:
    column = re.search(r"(?:[Cc]olumn|Field) (?:'([^']+)'|(?:`[^`]*`\.)*`([^`]+)`)", message)
    reason = re.sub(r" at row \d+$", "", message)
    return RowRefusedError(reason, column and (column[1] or column[2]), collision=code in _COLLISIONS)


def _end_stream(cursor: SSCursor) -> None:
    """Close a streaming cursor. After an error, PyMySQL would go on waiting for the rest of the rows."""
    result = cursor._result  # type: ignore[attr-defined]
    with suppress(pymysql.Error, AttributeError):
        if cursor.connection.open:
            cursor.close()
    if result is not None:
        result.unbuffered_active = False
    cursor.connection = None  # type: ignore[assignment]
