"""A throwaway PostgreSQL server on a free loopback port, started from the machine's own binaries."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg

ROLE = "inlade"
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
NOT_DURABLE = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    """A running server. Its one role is a superuser, who must give the password."""

    port: int
    password: str
    pid: int
    binaries: Path

    def url(self, database="postgres"):
        return f"postgresql://{ROLE}:{self.password}@127.0.0.1:{self.port}/{database}"


def find_binaries():
    """The folder that holds `initdb` and `postgres`, or None. Debian keeps them off the path."""
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: -float(folder.parent.name)
    )
    return next((f for f in folders if (f / "initdb").exists() and (f / "postgres").exists()), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    """A server that can be stopped, and started again on its port."""

    def __init__(self, binaries, folder, password, account, settings):
        self.log = folder / "log"
        self._start = partial(_start, binaries, folder, password, account, settings)
        self._process, self.server = self._start()

    def stop(self, cleanly=False):
        """Unless it is `cleanly`, there is no checkpoint, and the next start recovers as from a crash."""
        self._process.send_signal(signal.SIGINT if cleanly else signal.SIGQUIT)
        self._process.wait()

    def start(self):
        self._process, self.server = self._start(self.server.port)

    def give(self, folder):
        """Make the server the owner of a folder."""
        _give(folder, _account())


@contextmanager
def running_cluster(settings=NOT_DURABLE):
    """Start a server with these settings; afterwards stop it and remove its files."""
    binaries = find_binaries()
    if binaries is None:
        raise FileNotFoundError("PostgreSQL's initdb and postgres are not installed")
    with tempfile.TemporaryDirectory(prefix="inlade-postgres-") as name:
        folder = Path(name)
        account = _account()
        _give(folder, account)
        password = secrets.token_hex(12)
        _create_cluster(binaries, folder, password, account)
        cluster = Cluster(binaries, folder, password, account, settings)
        try:
            yield cluster
        finally:
            cluster.stop()


@contextmanager
def running_server(settings=NOT_DURABLE):
    with running_cluster(settings) as cluster:
        yield cluster.server


def _give(folder, account):
    if account:
        os.chown(folder, account["user"], account["group"])


def _account():
    """Arguments for `subprocess` that leave root, under which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _create_cluster(binaries, folder, password, account):
    password_file = folder / "password"
    password_file.write_text(password)
    password_file.chmod(0o644)  # the folder is private already
    command = [
        binaries / "initdb",
        f"--pgdata={folder / 'data'}",
        f"--username={ROLE}",
        f"--pwfile={password_file}",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        f"--locale={LOCALE}",
        "--no-sync",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, **account)
    if done.returncode:
        raise RuntimeError(f"initdb failed:\n{done.stderr}")


def _start(binaries, folder, password, account, settings, own_port=None):
    log = folder / "log"
    for _ in range(3):  # another process may take the port between the probe and the server
        port = own_port or free_port()
        options = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", **settings}
        command = [binaries / "postgres", "-D", folder / "data"]
        command += [f"--{name}={value}" for name, value in options.items()]
        with log.open("ab") as output:
            process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **account
            )
        server = Server(port, password, process.pid, binaries)
        ready = False
        try:
            ready = _wait_until_ready(process, server)
        finally:
            if not ready:
                _stop(process)
        if ready:
            return process, server
    raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")


def _wait_until_ready(process, server):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            psycopg.connect(server.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            time.sleep(0.03)
        else:
            return True
    return False


def _stop(process):
    process.send_signal(signal.SIGQUIT)  # at once, with no checkpoint: the data is thrown away
    process.wait()
