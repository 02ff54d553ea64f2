"""A throwaway MariaDB server on a free loopback port, and an empty database in it."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pymysql
from pymysql.constants import CLIENT

from .databases import DATABASE, Database
from .postgres import START_SECONDS, free_port

USER = "inlade"
_MODE = "STRICT_ALL_TABLES,ANSI_QUOTES,PIPES_AS_CONCAT"
NOT_DURABLE = {
    "innodb-flush-log-at-trx-commit": 0,
    "innodb-doublewrite": 0,
    "debug-no-sync": 1,
    "local-infile": 0,
}

# From the tests' plain SQL to MariaDB's.
_SPELLINGS = {
    r"\binteger primary key\b": "bigint auto_increment primary key",
    r"\btext (check \(.*?\)+) ((?:not null )?unique)": r"text \2 \1",
    r"\bnote text\b": "note varchar(4000)",
    r"\btext\b": "varchar(255)",
    r"\btimestamptz\b": "timestamp(6)",
    r"\btimestamp\b(?!\()": "datetime(6)",
    r"\bdefault current_timestamp\b(?!\()": "default current_timestamp(6)",
    r"\bnumeric\b(?!\()": "decimal(65, 20)",
    r"(foreign key \((\w+), \w+\) references \w+)\b(?! *\()": r"\1 (\2, id)",
    r"\breferences (\w+)\b(?! *\()": r"references \1 (id)",
}


@dataclass(frozen=True)
class Server:
    port: int
    password: str
    pid: int

    def url(self, database=DATABASE):
        return f"mysql://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=USER,
            password=self.password,
            database=database,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
            init_command=f"set sql_mode = {_MODE!r}, time_zone = '+00:00'",
        )


def find_server():
    """$TEST_MYSQLD may name another, such as MySQL's own."""
    return shutil.which(os.environ.get("TEST_MYSQLD", "mariadbd"), path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running_server(settings=NOT_DURABLE):
    server_binary = find_server()
    is_mariadb = "mariadb" in Path(server_binary).name
    with tempfile.TemporaryDirectory(prefix="inlade-mariadb-") as name:
        folder, password = Path(name), secrets.token_hex(12)
        (folder / "tmp").mkdir()
        shared = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder / 'tmp'}"]
        shared += ["--user=root"] * (os.geteuid() == 0)
        create = ["mariadb-install-db", *shared, "--skip-test-db"]
        subprocess.run(
            create if is_mariadb else [server_binary, *shared, "--initialize"],
            capture_output=True,
            check=True,
        )
        (folder / "init.sql").write_text(
            f"create user if not exists {USER}@'%' identified by '{password}';\n"
            f"grant all on *.* to {USER}@'%' with grant option;\n"
        )
        options = {"bind-address": "127.0.0.1", "socket": folder / "socket", "init-file": folder / "init.sql"}
        options |= {"character-set-server": "utf8mb4", "skip-name-resolve": 1, "loose-mysqlx": 0}
        options |= {f"loose-{name}": value for name, value in settings.items()}
        for _ in range(3):  # another process may take the port between the probe and the server
            port = free_port()
            command = [
                server_binary,
                *shared,
                f"--port={port}",
                *(f"--{name}={value}" for name, value in options.items()),
            ]
            with (folder / "log").open("ab") as log:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                if _is_ready(process, server := Server(port, password, process.pid)):
                    yield server
                    return
            finally:
                process.kill()
                process.wait()
        raise RuntimeError(f"MariaDB did not start:\n{(folder / 'log').read_text()}")


def _is_ready(process, server):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(pymysql.OperationalError):
            server.connect().close()
            return True
        time.sleep(0.03)
    return False


class MysqlDatabase(Database):
    kind = "mysql"

    def __init__(self, server):
        self.server = server
        self.url = server.url()

    def connect(self):
        return self.server.connect(DATABASE)

    @property
    def is_mariadb(self):
        return "MariaDB" in self.value("select version()")

    def execute(self, script):
        def respelt(statement):
            text = statement[0]
            for plain, own in _SPELLINGS.items():
                text = re.sub(plain, own, text, flags=re.I)
            if re.search(r" uuid\b(?!\()", text) and not self.is_mariadb:
                text = re.sub(r" uuid\b(?!\()", " char(36)", text)
            # MySQL itself ignores a reference that is written with its column.
            inline = r"([(,]\s*)(\w+)( [^,()]*(?:\([\d, ]+\))?[^,()]*?) "
            inline += r"(references \w+ *\(\w+\)(?: on delete (?:set )?\w+)?)([^,)]*)"
            return re.sub(inline, r"\1\2\3\5, foreign key (\2) \4", text)

        self.run(re.sub(r"(?i)\b(?:create|alter) table[^;]*", respelt, script))

    def run(self, script):
        """MariaDB's own SQL."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(script.strip())

    def rows(self, query):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())

    def reset(self):
        with closing(self.server.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(
                "select id from information_schema.processlist where id <> connection_id() and db is not null"
            )
            for (session,) in cursor.fetchall():
                with suppress(pymysql.Error):
                    cursor.execute(f"kill {session}")
            for setting in ("time_zone", "sql_mode", "max_allowed_packet", "sql_select_limit"):
                cursor.execute(f"set global {setting} = default")
            cursor.execute(f"select user from mysql.user where host = '%' and user <> '{USER}'")
            for (user,) in cursor.fetchall():
                cursor.execute(f"drop user {user}")
            cursor.execute(
                f"drop database if exists other; drop database if exists {DATABASE}; create database "
                f"{DATABASE}"
            )

    def close(self):
        """It keeps no connection."""
