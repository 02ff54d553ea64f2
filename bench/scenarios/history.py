"""How soon commands and the console answer once the history is long."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from sqlite3 import connect
from statistics import median

import psycopg

from bench.environments import inlade_environment
from bench.markdown import table
from bench.options import BenchmarkError, Options
from bench.projects import Trial
from bench.scenarios.console import PASSWORD, serving
from bench.stock.shops import postgres_shop

RUNS = 100_000
METHODS = (Trial("history"), Trial("shared-history"))
TABLES = ("site", "item", "price", "stock", "booking", "manual")
PLANS = {"nightly": TABLES[:4], "hourly": TABLES[2:4], "bookings": TABLES[4:5]}
# The first runs are real, and the others are copies of them, so many in every twenty.
ORIGINALS = {"nightly": 4, "hourly": 8, "bookings": 7, "stock": 1}
FIRST_COPIED = 2  # the run before it is the only one of its import, which is the worst case for a look back


def run(options: Options) -> str:
    size = options.rows[0] if options.rows else RUNS
    parts = []
    for method in options.chosen(METHODS):
        with tempfile.TemporaryDirectory() as name, _state(method.name != "history") as state:
            rows = _measured(Path(name), state, size, options.rounds)
        header = ["what", "first time, s", "later, s"]
        title = f"## A history of {size:,} runs, in {'PostgreSQL' if state else 'SQLite'}"
        changes = table(["command", "in a new history, s", "in the long one, s"], rows[1])
        parts += [title, table(header, rows[0]), changes]
    return "\n\n".join(parts)


@contextmanager
def _state(is_shared: bool) -> Iterator[str | None]:
    if is_shared:
        with postgres_shop() as shop:
            shop.start_afresh()
            yield shop.superuser_url  # to copy runs with no check of their foreign keys
    else:
        yield None


def _measured(folder: Path, state: str | None, size: int, rounds: int) -> tuple[list, list]:
    inlade = partial(_seconds_of, folder)
    _write_project(folder, state)
    for name in ("manual", *ORIGINALS):
        inlade(["run", name], "Run ")
    writing = {
        "load": (["load", "manual.csv", "--into", "shop.db"], "succeeded"),
        "run": (["run", "bookings"], "succeeded"),
    }
    new = {name: inlade(*case) for name, case in writing.items()}
    inlade(["users", "add", "bench", "--role", "admin", "--password-stdin"], "bench", PASSWORD)
    token = _printed(folder, ["users", "token", "bench"]).strip()
    _fill(folder, state, size)

    def timed(seconds_of: Callable, cases: dict) -> dict[str, list[float]]:
        return {name: [seconds_of(*case) for _ in range(1 + rounds)] for name, case in cases.items()}

    commands = {
        "runs": str(size),
        "runs --limit 1000": str(size - 999),
        "runs --json": f'"run": {size},',
        f"show {size // 2}": f"Run {size // 2}",
    }
    times = timed(inlade, {f"`inlade {line}`": (line.split(), wanted) for line, wanted in commands.items()})
    with serving(folder, token) as seconds_for:
        times |= timed(seconds_for, {f"`{path}`": (path, wanted) for path, wanted in _pages(size).items()})
    answers = [[name, f"{first:.2f}", f"{median(later):.2f}"] for name, (first, *later) in times.items()]
    return answers, [
        [f"`inlade {name}`", f"{new[name]:.2f}", f"{inlade(*case):.2f}"] for name, case in writing.items()
    ]


def _pages(size: int) -> dict[str, str]:
    """Return the path of each page, with a text that the page must hold."""
    middle, latest = size // 2, f"/runs/{size}"
    pages = {
        "/": latest,
        "/runs": latest,
        f"/runs?before={middle}": f"/runs/{middle - 1}",
        "/runs?name=manual": '/runs/1"',
        "/runs?status=failed": "/runs/",
        "/runs?status=cancelled": "cancelled",
        "/runs?name=hourly&status=cancelled": "cancelled",
        f"/runs/{middle}": f"Run {middle}",
        "/runs/2/changes": "K1<",
        "/runs/2/imports/3/rejects": "many",
        "/plans/nightly": "stock",
        "/tables": latest,
        "/tables/shop.stock": "/runs/",
        "/tables/shop.manual": '/runs/1"',
        "/search?key=K1": "Run ",
        "/search?key=none": "older",
        "/uploads": "manual",
        "/audit": "bench",
        "/metrics": 'inlade_rows_total{import="stock",outcome="read"}',
        "/healthz": "ok",
    }
    api = {
        "overview": "nightly",
        "plans": "nightly",
        "plans/nightly": "load stock",
        "imports": "manual",
        "tables": "shop.manual",
        "workers": "slots",
        "runs": str(size),
        "runs?limit=1000": str(size - 999),
        "runs?status=running": "[]",
        f"runs/{middle}": "timeline",
        "runs/2/logs": "nightly",
        "search?key=none": "before",
        "audit": "bench",
    }
    return pages | {f"/api/v1/{path}": wanted for path, wanted in api.items()}


def _write_project(folder: Path, state: str | None) -> None:
    with closing(connect(folder / "shop.db")) as shop:
        for name in TABLES:
            shop.execute(f"create table {name} (code text primary key, qty integer)")
            lines = "".join(f"K{n},{n}\n" for n in range(3))
            (folder / f"{name}.csv").write_text("code,qty\n" + lines + "X,many\n" * (name == "stock"))
    project = {
        "version": 1,
        "connections": {"shop": "sqlite:///shop.db"},
        "imports": {name: {"from": f"{name}.csv", "into": f"shop.{name}"} for name in TABLES},
        "plans": {name: {"imports": imports} for name, imports in PLANS.items()},
    }
    shared = {"state": state, "lake": "lake"} if state else {}
    (folder / "inlade.yaml").write_text(json.dumps(project | shared))


def _fill(folder: Path, state: str | None, size: int) -> None:
    """Copy the recorded runs, with their rows and folders, as if `inlade clean` had never been used."""
    print(f"Recording {size:,} runs", file=sys.stderr)
    shares = [number for number, share in enumerate(ORIGINALS.values(), FIRST_COPIED) for _ in range(share)]
    history = psycopg.connect(state) if state else connect(folder / ".inlade" / "history.db")
    with closing(history):
        if state:  # copies need no check of their foreign keys
            history.execute("set search_path = inlade; set session_replication_role = replica")
        first = history.execute("select max(number) + 1 from runs").fetchone()[0]
        history.execute("create temporary table copies (n integer primary key, original integer)")
        copies = [(n, shares[(size - n) % len(shares)]) for n in range(first, size + 1)]
        history.execute(f"insert into copies values {', '.join(map(str, copies))}")
        replaced = dict.fromkeys(("number", "run", "context"), "n") | {"uuid": "'copy-' || n"}
        for name in ("runs", "imports", "plan_runs", "jobs", "events", "logs"):
            description = history.execute(f"select * from {name} limit 0").description
            columns = [column[0] for column in description if column[0] != "id"]
            history.execute(
                f"insert into {name} ({', '.join(columns)}) "
                f"select {', '.join(replaced.get(column, column) for column in columns)} from copies "
                f"cross join {name} where original = {'number' if name == 'runs' else 'run'} order by n"
            )
        history.execute(f"update runs set status = 'failed' where number >= {first} and number % 53 = 0")
        if state:
            history.execute(f"select setval('runs_number_seq', {size}); analyze")
        history.commit()
    run_files = folder / ("lake" if state else ".inlade") / "runs"
    for number, original in copies:
        (run_files / str(number)).symlink_to(str(original))


def _printed(folder: Path, arguments: list[str], sent: str = "") -> str:
    command = [inlade_environment() / "bin" / "inlade", *arguments]
    done = subprocess.run(
        command, cwd=folder, env={}, input=sent, text=True, capture_output=True, check=False
    )
    if done.returncode not in (0, 3):
        raise BenchmarkError(f"`inlade {' '.join(arguments)}` failed: {done.stderr}")
    return done.stdout


def _seconds_of(folder: Path, arguments: list[str], wanted: str, sent: str = "") -> float:
    inlade_environment()
    start = time.perf_counter()
    if wanted not in _printed(folder, arguments, sent):
        raise BenchmarkError(f"What `inlade {' '.join(arguments)}` prints lacks {wanted}.")
    return time.perf_counter() - start
