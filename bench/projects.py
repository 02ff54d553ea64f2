"""Sets up a scratch project, whose plan `all` has every import, and workers for it."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from bench.environments import inlade_environment
from bench.options import BenchmarkError
from bench.stock.shops import PostgresShop


@dataclass(frozen=True)
class Trial:
    """What `--methods` can name in a scenario that has no peers."""

    name: str


@contextmanager
def plan_project(
    shop: PostgresShop, schema: str, imports: dict, hooks: str = "", **settings: object
) -> Iterator[Path]:
    shop.start_afresh()
    with psycopg.connect(shop.url) as connection:
        connection.execute(schema)
    project = {
        "version": 1,
        "lake": "lake",
        "connections": {"shop": shop.url},
        "imports": imports,
        "plans": {"all": {"imports": ["*"]}},
    }
    with tempfile.TemporaryDirectory() as name:
        Path(name, "inlade.yaml").write_text(json.dumps(project | settings))
        Path(name, "hooks.py").write_text(hooks)
        yield Path(name)


@contextmanager
def workers(folder: Path, count: int) -> Iterator[list[subprocess.Popen]]:
    """Start workers that each have one slot and a home of their own, as on separate machines."""
    logs = [folder / f"worker-{number}.log" for number in range(count)]
    command, started = [inlade_environment() / "bin" / "inlade", "worker", "--slots", "1"], []
    try:
        for log in logs:
            with log.open("w") as file:
                home = {"INLADE_HOME": str(log.with_suffix(""))}
                started.append(subprocess.Popen(command, cwd=folder, env=home, stderr=file))
        for worker, log in zip(started, logs, strict=True):
            while "is ready" not in log.read_text():
                if worker.poll() is not None:
                    raise BenchmarkError(f"A worker did not start: {log.read_text()}")
                time.sleep(0.05)
        yield started
    finally:
        for worker in started:
            worker.terminate()
            worker.wait()
