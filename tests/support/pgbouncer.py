"""A throwaway PgBouncer in transaction mode, on a free loopback port, before the tests' PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psycopg

from support.databases import DATABASE, PostgresDatabase
from support.postgres import ROLE, START_SECONDS, _account, free_port

# Whatever a transaction leaves in its session is discarded, so nothing can rely on it by luck.
SETTINGS = {
    "listen_addr": "127.0.0.1",
    "unix_socket_dir": "",
    "pool_mode": "transaction",
    "server_reset_query": "discard all",
    "server_reset_query_always": 1,
    "server_round_robin": 1,
    "server_login_retry": 0,
    "auth_type": "scram-sha-256",
    "auth_file": "users",
    "auth_user": ROLE,
    "admin_users": ROLE,
}


def find_binary():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def running_pooler(server, **settings):
    """Gives `server` as it is reached through the pooler."""
    with tempfile.TemporaryDirectory(prefix="inlade-pgbouncer-") as name:
        folder, account = Path(name), _account()
        if account:
            os.chown(folder, account["user"], account["group"])
        (folder / "users").write_text(f'"{ROLE}" "{server.password}"\n')
        for _ in range(3):  # another process may take the port between the probe and the pooler
            pooler = replace(server, port=free_port())
            lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
            lines += [f"{key} = {value}" for key, value in (SETTINGS | settings).items()]
            (folder / "ini").write_text("\n".join([*lines, f"listen_port = {pooler.port}\n"]))
            with (folder / "log").open("ab") as log:
                process = subprocess.Popen(
                    [find_binary(), "ini"], cwd=folder, stdin=subprocess.DEVNULL, stderr=log, **account
                )
            try:
                if _is_ready(process, pooler):
                    yield pooler
                    return
            finally:
                process.kill()
                process.wait()
        raise RuntimeError(f"PgBouncer did not start:\n{(folder / 'log').read_text()}")


def _is_ready(process, pooler):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            _command(pooler, "show version")
        except psycopg.OperationalError:
            time.sleep(0.03)
        else:
            return True
    return False


def _command(pooler, *commands):
    with psycopg.connect(pooler.url("pgbouncer"), autocommit=True, connect_timeout=5) as console:
        for command in commands:
            console.execute(command)


class PooledDatabase(PostgresDatabase):
    """`url` and `server` lead through the pooler. The test's own statements go straight to the database."""

    def __init__(self, direct, pooler):
        self.direct = direct
        self.server = pooler
        self.url = pooler.url(DATABASE)
        psycopg.connect(self.url).close()  # the pooler takes commands only for a database that it has met

    def connect(self):
        return self.direct.connect()

    def reset(self):
        # Or the pooler might hand out a connection that the reset has just ended.
        _command(self.server, f"kill {DATABASE}", f"resume {DATABASE}")
        self.direct.reset()

    def close(self):
        pass

    def _session(self):
        return self.direct._session()
