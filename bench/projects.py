"""A scratch project whose plan `all` has every import, and workers for it."""

import json
import subprocess
import tempfile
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
    shop: PostgresShop, schema: str, imports: dict, hooks: str = "", **settings: str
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
    """Each has one slot, and a home of its own, as on another machine."""
    homes = [{"INLADE_HOME": str(folder / f"home-{number}")} for number in range(count)]
    command = [inlade_environment() / "bin" / "inlade", "worker", "--slots", "1"]
    started = [
        subprocess.Popen(command, cwd=folder, env=home, stderr=subprocess.PIPE, text=True) for home in homes
    ]
    try:
        for each in started:
            if "is ready" not in (said := each.stderr.readline()):
                raise BenchmarkError(f"A worker did not start: {said}")
        yield started
    finally:
        for each in started:
            each.terminate()
            each.communicate()
