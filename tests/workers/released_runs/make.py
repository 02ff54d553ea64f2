"""Makes the folders `sqlite` and `postgresql`: what Inlade 8c7c5ca stored of four unfinished runs.

1. `failed`, for want of a feed, with one import done.
2. `committed`: killed after an append had committed, and before its job had ended.
3. `written`: killed after an append in import sets had written its rows, and before it had committed.
4. `detached`, and still pending.

From the repository's root, with a Python in which that commit is installed:

    PYTHONPATH=tests .venv/bin/python -m engine.released_runs.make OLD/.venv/bin/python

The database's address, the folder, the user, the machine and the fingerprint become names in capitals.
"""

import getpass
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
from support import postgres
from support.databases import PostgresDatabase, SqliteDatabase
from support.sites import Site
from workers.released_runs import PLANS, STORED, write_project

TABLES = """
    create table {plan}_order (id integer primary key, code text not null);
    create table {plan}_line (
        id integer primary key, order_id integer not null references {plan}_order, quantity integer not null
    );
"""


def leave_runs(python, folder, db):
    db.execute("create table journal (plan text); create table visit (code text)")
    for plan in PLANS:
        db.execute(TABLES.format(plan=plan))
    write_project(folder, db)
    site, environment = Site(db, folder, None), {"INLADE_HOME": str(folder / "home"), "SHOP": db.url}

    def run(*arguments):
        command = [python, "-m", "inlade", "run", *arguments]
        return psutil.Popen(command, cwd=folder, env=os.environ | environment)

    assert run("failed").wait() == 1
    processes = []
    for plan in ("committed", "written"):
        (folder / f"{plan}.shut").touch()
        processes.append(run(plan))
        site.reached(plan)
    processes += [child for process in processes for child in process.children(recursive=True)]
    site.pause(processes)  # or one worker might notice the death of the other
    site.close()
    psutil.wait_procs(processes, 5)
    assert run("detached", "--detach").wait() == 0


def dump_file(path):
    with closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def dump_server(db):
    command = [db.server.binaries / "pg_dump", "--inserts", "--no-owner", db.url]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.sub(r"(?m)^(--.*|\\.*|SELECT pg_catalog.set_config.*|)\n", "", dump)


def store(folder, db):
    if db.kind == "sqlite":
        files = {"shop": db.path, "history": folder / "home/history.db", "queues": folder / "home/queues.db"}
        dumps, address = {name: dump_file(path) for name, path in files.items()}, db.url
        with closing(sqlite3.connect(files["history"])) as history:
            (fingerprint,) = history.execute("select fingerprint from plan_runs").fetchone()
    else:
        dumps, address = {"shop": dump_server(db)}, f"127.0.0.1:{db.server.port}"
        fingerprint = db.value("select distinct fingerprint from inlade.plan_runs")
    shutil.rmtree(stored := STORED / db.kind, ignore_errors=True)
    ignored = shutil.ignore_patterns("*.db", "*.db-*", "history.lock", ".gitignore")
    for part in ("home", "lake"):
        if (folder / part).exists():
            shutil.copytree(folder / part, stored / part, ignore=ignored)
    for name, dump in dumps.items():
        (stored / f"{name}.sql").write_text(dump)
    host = socket.gethostname()
    for path in [*stored.glob("*.sql"), *stored.glob("**/*.json")]:
        text = path.read_text().replace(address, "ADDRESS").replace(fingerprint, "FINGERPRINT")
        text = text.replace(str(folder), "FOLDER").replace(f"{getpass.getuser()}@{host}", "USER@HOST")
        path.write_text(re.sub(rf"\b{re.escape(host)}\b", "HOST", text))
    for path in list(stored.glob(f"**/{host}-*")):
        path.rename(path.with_name(path.name.replace(host, "HOST")))


def main(python):
    with tempfile.TemporaryDirectory() as name:
        leave_runs(python, Path(name), db := SqliteDatabase(Path(name) / "shop.db"))
        store(Path(name), db)
    with (
        tempfile.TemporaryDirectory() as name,
        postgres.running_server() as server,
        closing(PostgresDatabase(server)) as db,
    ):
        leave_runs(python, Path(name), db)
        store(Path(name), db)


if __name__ == "__main__":
    main(*sys.argv[1:])
