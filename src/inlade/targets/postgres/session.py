"""Manages one connection to PostgreSQL, and translates its errors into Inlade's."""

import os
import re
import selectors
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from inlade.errors import TargetError, TransientError, UsageError
from inlade.model.urls import has_mask, mask
from inlade.targets.postgres.wire import Packed, PackedDumper
from inlade.targets.protocol import RowRefusedError, lock_timeout_error

# The URL parameters that may be shown and stored. They are listed because libpq adds secrets under new
# names, such as oauth_client_secret and scram_client_key.
_PUBLIC_PARAMETERS = frozenset(
    """
    application_name channel_binding client_encoding connect_timeout dbname fallback_application_name
    gssdelegation gssencmode gsslib host hostaddr keepalives keepalives_count keepalives_idle
    keepalives_interval krbsrvname load_balance_hosts max_protocol_version min_protocol_version
    oauth_client_id oauth_issuer oauth_scope options passfile port replication require_auth requirepeer
    service ssl_max_protocol_version ssl_min_protocol_version sslcert sslcertmode sslcompression sslcrl
    sslcrldir sslkey sslmode sslnegotiation sslrootcert sslsni target_session_attrs tcp_user_timeout user
    """.split()  # noqa: SIM905
)
# A setting with a dot is an application's own. It may be a key for pgcrypto, or say whose rows are seen.
_CUSTOM_SETTING = re.compile(r"((?:^|\s)(?:-c|--)?[\w$-]+(?:\.[\w$-]+)+=)((?:\\.|[^\s\\])+)")
_TENANT = re.compile(r"(?i).*\.(?:current_)?(?:tenant|user|org|organi[sz]ation|account|company)(?:_?id)?=")

# After this long without a statement, the load is taken to hang, and the time-out may end it.
LONGEST_PAUSE = 3600  # seconds

_PINGS_PER_TIMEOUT = 5

_OLDEST_SERVER = 14_00_00  # the first that scans a range of pages

# Without these, a peer that has gone silent is waited for during hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "fallback_application_name": "inlade",
}

# Data, integrity, triggered actions, check options, and a value too large for an index.
_ROW_STATES = ("22", "23", "09", "27", "44", "P0", "54000")
# Connection, rollback, lock time-out, too many clients, and shutdown.
_TRANSIENT_STATES = ("08", "40", "55P03", "53300", "57P")
_COLLISION_STATES = ("23505", "23P01")

_ROLE_OPTION = re.compile(r"(?:-c\s*|--)role=(?!none(?!\S))")


class DatabaseError(TargetError):
    def __init__(self, message: str, state: str = "") -> None:
        super().__init__(message)
        self.state = state


class Session:
    def __init__(self, url: str, connect_timeout: int | None = None, name: str | None = None) -> None:
        settings = _parse(url)
        self.address = _address(settings)
        self.gives_way = False  # set while waits for locks are kept short
        if has_mask(settings.get("options", "")):
            raise TargetError(f"Cannot connect to {self.address}: a value in its options is masked.")
        defaults = dict(_CONNECTION_DEFAULTS)
        if connect_timeout is not None:
            defaults["connect_timeout"] = str(connect_timeout)
        if "PGCONNECT_TIMEOUT" in os.environ:
            del defaults["connect_timeout"]
        arguments: dict[str, Any] = defaults | settings | {"client_encoding": "utf8"}
        if name:
            del arguments["fallback_application_name"]
            arguments["application_name"] = name
        try:
            # Prepared statements would outlive the transaction, which a pooler does not allow.
            self._connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **arguments
            )
        except psycopg.Error as error:
            raise _connection_error(error, self.address) from None
        if self._connection.info.server_version < _OLDEST_SERVER:
            self._connection.close()
            raise UsageError(f"{self.address} is older than PostgreSQL 14, which Inlade needs.")
        info = self._connection.info
        reached = {"host": info.host, "port": str(info.port), "dbname": info.dbname}
        self.resolved_address = _address(reached | {key: value for key, value in settings.items() if value})
        self._connection.adapters.register_dumper(Packed, PackedDumper)
        self._keepalive = _KeepAlive(self._connection)
        self.encoding = self._connection.info.parameter_status("server_encoding") or "UTF8"
        if _ROLE_OPTION.search(settings.get("options", "")):
            self._confirm_role()

    def _confirm_role(self) -> None:
        """Raise if a pooler has dropped the start-up options, which would leave the log-in's rights."""
        try:
            if self.value("select current_setting('role') = 'none'"):
                raise _options_error(self.address, "drops")
        except BaseException:
            self.close()
            raise

    @property
    def is_lost(self) -> bool:
        return self._connection.broken

    @property
    def in_transaction(self) -> bool:
        with self._keepalive.paused():
            return self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def limit_idle_time(self, milliseconds: int) -> None:
        """Have the server end the transaction if this process is stopped, not just busy, for so long."""
        self.script(f"set local idle_in_transaction_session_timeout = {milliseconds}")
        self._keepalive.start(milliseconds / 1000)

    def run(self, sql: str, parameters: Sequence[object] | None = None, writes: bool = False) -> list[Any]:
        """Run one statement. With `writes`, an error that a row caused is a `RowRefusedError`."""
        with self._translated_errors(writes):
            cursor = self._connection.execute(sql.encode(), parameters, binary=True)
            return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, parameters: Sequence[object] | None = None) -> Any:
        return next((row[0] for row in self.run(sql, parameters)), None)

    def script(self, sql: str) -> object:
        """Run several statements, and return the first value of the last one, if it has one."""
        with self._translated_errors():
            cursor = self._connection.execute(sql.encode())
            while cursor.nextset():
                pass
            return next(iter(cursor.fetchone() or ()), None) if cursor.description else None

    def stream(self, sql: str, parameters: Sequence[object] | None = None) -> Iterator[Any]:
        with self._translated_errors():
            yield from self._connection.cursor().stream(sql.encode(), parameters, binary=True)

    def copy(self, sql: str, data: Iterable[bytes | memoryview]) -> int:
        with self._translated_errors(writes=True):
            cursor = self._connection.cursor()
            with cursor.copy(sql.encode()) as copy:
                for piece in data:
                    copy.write(piece)
            return cursor.rowcount

    def describe(self, sql: str) -> list[tuple[str, int, int]]:
        """Run one statement, and give the name, type and type modifier of each column of its result."""
        with self._translated_errors():
            result = self._connection.execute(sql.encode(), binary=True).pgresult
        assert result is not None
        return [
            ((result.fname(at) or b"").decode(), result.ftype(at), result.fmod(at))
            for at in range(result.nfields)
        ]

    def copy_out(
        self, sql: str, size: int, on_count: Callable[[int], None]
    ) -> Generator[bytearray, None, None]:
        """Whole rows of a COPY TO, in blocks of about `size` bytes. `on_count` gets the server's count."""
        # libpq is called directly, as psycopg's own loop takes half as long again.
        libpq = self._connection.pgconn
        with (
            self._translated_errors(),
            self._connection.cursor().copy(sql.encode()),
            selectors.DefaultSelector() as socket,
        ):
            socket.register(libpq.socket, selectors.EVENT_READ)
            next_row, block = libpq.get_copy_data, bytearray()
            while True:
                length, row = next_row(1)
                if length > 0:
                    block += row
                    if len(block) >= size:
                        yield block
                        block = bytearray()
                elif length == 0:
                    socket.select()
                    libpq.consume_input()
                else:
                    break
            results = list(iter(libpq.get_result, None))
            if results[0].status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(results[0])
        on_count(results[0].command_tuples or 0)
        if block:
            yield block

    def commit(self) -> None:
        self._keepalive.stop()
        with self._translated_errors():
            # COMMIT of a failed transaction rolls back without an error.
            if self._connection.execute("commit").statusmessage != "COMMIT":
                raise TargetError(f"{self.address} rolled the transaction back.")

    def rollback(self) -> None:
        self._keepalive.stop()
        with suppress(psycopg.Error):
            self._connection.rollback()

    def interrupt(self) -> None:
        with suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=5)

    def close(self) -> None:
        self._keepalive.stop()
        self._connection.close()

    @contextmanager
    def _translated_errors(self, writes: bool = False) -> Iterator[None]:
        try:
            with self._keepalive.paused():
                yield
        except psycopg.Error as error:
            cause = self._keepalive.error if self._connection.broken else None
            raise self._translate(cause or error, writes) from error

    def _translate(self, error: psycopg.Error, writes: bool) -> TargetError:
        state = error.sqlstate or ""
        message = error.diag.message_primary or " ".join(str(error).split())
        if state == "55P03" or (state == "40P01" and self.gives_way):
            return lock_timeout_error(self.address, self.gives_way)
        if state.startswith(_TRANSIENT_STATES) or self._connection.broken:
            lost = "The connection was lost" if self._connection.broken else "The transaction was ended"
            return TransientError(f"{lost} at {self.address}: {message}")
        raised_for_a_row = error.diag.source_function in ("exec_stmt_raise", "ExecWithCheckOptions")
        if writes and (state.startswith(_ROW_STATES) or raised_for_a_row):
            return RowRefusedError(message, error.diag.column_name, collision=state in _COLLISION_STATES)
        return DatabaseError(f"{self.address} says: {message}", state)


def end_sessions(url: str, names: Sequence[str]) -> None:
    """End the sessions that have these application names, and wait until they have gone."""
    with closing(Session(url)) as session:
        session.script("begin; set local role none")  # it is the user who logged in that owns them
        session.run(
            """
            select pg_terminate_backend(pid, 5000) from pg_stat_activity
            where application_name = any(string_to_array($1, ',')) and pid <> pg_backend_pid()
            """,
            [",".join(names)],
        )
        session.commit()


def public_address(url: str) -> str:
    return _address(_parse(url))


class _KeepAlive:
    """Pings between statements, to hold off the server's idle time-out while this process runs.

    A stopped process sends no pings, and so loses its locks.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.error: psycopg.Error | None = None  # set if a ping finds that the session has ended
        self._connection = connection
        self._lock = threading.Lock()
        self._statements = 0
        self._last_used = time.monotonic()
        self._stopped = threading.Event()

    def start(self, timeout: float) -> None:
        self.stop()
        self._stopped = threading.Event()
        arguments = (timeout / _PINGS_PER_TIMEOUT, self._stopped)
        threading.Thread(target=self._run, args=arguments, name="keepalive", daemon=True).start()

    def stop(self) -> None:
        """Stop pinging. No ping is under way once this returns."""
        with self._lock:
            self._stopped.set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Send no pings while the block uses the connection."""
        with self._lock:
            self._statements += 1
        try:
            yield
        finally:
            with self._lock:
                self._statements -= 1
                self._last_used = time.monotonic()

    def _run(self, interval: float, stopped: threading.Event) -> None:
        while not stopped.wait(interval):
            with self._lock:
                if stopped.is_set() or self._statements or time.monotonic() - self._last_used > LONGEST_PAUSE:
                    continue
                try:
                    self._connection.execute(b"")  # unlike any statement, it works in a failed transaction
                except psycopg.Error as error:
                    self.error = error
                    return


def _shown_setting(match: re.Match[str]) -> str:
    return match[0] if _TENANT.fullmatch(match[1].strip()) else match[1] + mask(match[2])


def _parse(url: str) -> dict[str, str]:
    try:
        settings = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except psycopg.Error:
        settings = None
    # An unescaped @ or / in a password spills it into the parts that messages show.
    if settings is None or re.search(r"[^\d,]", settings.get("port", "")) or _spilled(settings):
        raise UsageError(
            "The PostgreSQL URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
            "characters such as @, / and % in the password percent-encoded, or put it in PGPASSWORD."
        )
    return settings


def _spilled(settings: dict[str, str]) -> bool:
    return "@" in settings.get("host", "")[1:] or "@" in settings.get("dbname", "")


def _address(settings: dict[str, str]) -> str:
    rest = {name: value for name, value in settings.items() if name in _PUBLIC_PARAMETERS}
    if "options" in rest:
        rest["options"] = _CUSTOM_SETTING.sub(_shown_setting, rest["options"])
    user = quote(rest.pop("user"), safe="") + "@" if "user" in rest else ""
    place = ""
    if re.fullmatch(r"[\w.-]+", rest.get("host", "")):
        place = rest.pop("host") + (":" + rest.pop("port") if "port" in rest else "")
    database = quote(rest.pop("dbname", ""), safe="")
    return f"postgresql://{user}{place}/{database}" + ("?" + urlencode(rest, quote_via=quote) if rest else "")


def _options_error(address: str, verb: str) -> TargetError:
    return TargetError(
        f"The pooler at {address} {verb} start-up options, by which an identity's `role` is set. Give the "
        "identity a `user` of its own, set other options with ALTER ROLE, or connect to PostgreSQL directly."
    )


def _connection_error(error: psycopg.Error, address: str) -> TargetError:
    # Errors before a session exists carry no SQLSTATE, only libpq's text.
    cause = str(error).strip().splitlines()[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
    if "unsupported startup parameter" in cause:
        return _options_error(address, "refuses")
    if "password" in cause or "authentication failed" in cause:
        return TargetError(
            f"Cannot log in to {address}: {cause}. Check the password in the URL, PGPASSWORD or ~/.pgpass."
        )
    if re.search("does not exist|pg_hba|permission denied|no such (?:database|user)", cause):
        return TargetError(f"Cannot connect to {address}: {cause}. Check the user and the database's name.")
    return TransientError(
        f"Cannot connect to {address}: {cause}. Check the host and the port, and that the server is running."
    )
