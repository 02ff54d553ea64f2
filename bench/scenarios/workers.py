"""Where an import's time goes on workers, how soon a job stops or moves, and what idling costs."""

import json
import subprocess
import time
from pathlib import Path

import psutil

from bench.environments import inlade_environment
from bench.markdown import table
from bench.options import BenchmarkError, Options
from bench.projects import Trial, plan_project, workers
from bench.stock.feeds import write_feeds
from bench.stock.shops import PostgresShop, postgres_shop

ROWS = 1_000_000
STEPS = ("reading", "transforming", "mapping", "comparing", "writing")
SLEEPERS = "select pid from pg_stat_activity where wait_event = 'PgSleep'"
METHODS = (Trial("costs"), Trial("recovery"), Trial("idle"))
IDLE_SECONDS, IDLE_BAR = 60, 3  # per cent of a core


def run(options: Options) -> str:
    chosen, parts = {each.name for each in options.chosen(METHODS)}, ["## Workers", "One round."]
    with postgres_shop() as shop:
        if "costs" in chosen:
            parts.append(table(["phase", *STEPS], _costs(shop, options.rows[0] if options.rows else ROWS)))
        if "recovery" in chosen:
            parts.append(table(["from", "until", "s"], _recovery(shop)))
        if "idle" in chosen:
            rows = [_idle(shop, "SQLite"), _idle(shop, "PostgreSQL", state=shop.url)]
            parts.append(table(["an idle worker, with its state in", "% of a core", "bar"], rows))
    return "\n\n".join(parts)


def _idle(shop: PostgresShop, name: str, **settings: str) -> list[str]:
    """With 20 schedules, a hot folder and a notice, and the helper that one run has left."""
    imports = {"t": {"from": "t.csv", "into": "shop.t"}}
    plans = {f"p{day}": {"imports": "t", "schedule": {"cron": f"0 2 {day} 2 *"}} for day in range(1, 21)}
    plans["all"] = {"imports": "t", "schedule": {"watch": "in"}, "late_after": "1d"}
    notices = {"hook": {"webhook": "http://127.0.0.1:9/", "on": "late"}}
    schema = "create table t (id int primary key)"
    with (
        plan_project(shop, schema, imports, plans=plans, notices=notices, **settings) as folder,
        workers(folder, 1) as [worker],
    ):
        (folder / "in").mkdir(exist_ok=True)
        (folder / "in" / "t.csv").write_text("id\n1\n")
        _seconds_until((folder / "in" / "archive" / "t.csv").exists)
        time.sleep(5)
        family = [own := psutil.Process(worker.pid), *own.children(recursive=True)]
        before = sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(IDLE_SECONDS)
        share = (sum(sum(each.cpu_times()[:2]) for each in family) - before) / IDLE_SECONDS * 100
    return [name, f"{share:.1f}", f"under {IDLE_BAR}: {'met' if share < IDLE_BAR else 'missed'}"]


def _costs(shop: PostgresShop, size: int) -> list[list[str]]:
    stock = {"from": "feed.csv", "into": "shop.stock_level", "transform": "hooks:same", "partitions": 4}
    stock |= {"version_column": "version", "touch_column": "modified_at"}
    rows = []
    with plan_project(shop, "", {"stock": stock}, "def same(row): return row", state=shop.url) as folder:
        feeds = write_feeds(size, folder)
        with workers(folder, 2):
            for feed in feeds:
                feed.with_codes.replace(folder / "feed.csv")
                shop.settle()
                [result] = _inlade(folder, "show", _inlade(folder, "run", "all")["run"])["imports"]
                if result["inserted"] + result["updated"] + result["unchanged"] != size:
                    raise BenchmarkError(f"The phase {feed.phase} did not load all its rows.")
                rows.append([feed.phase, *(f"{result['timings'][step]:.2f}" for step in STEPS)])
    return rows


def _recovery(shop: PostgresShop) -> list[list[str]]:
    imports = {
        "slow": {
            "from": {"connection": "shop", "query": "select 1 as id from pg_sleep(600)"},
            "into": "shop.t",
        }
    }
    with (
        plan_project(shop, "create table t (id int primary key)", imports, state=shop.url) as folder,
        workers(folder, 2) as started,
    ):
        number = _inlade(folder, "run", "all", "--detach")["run"]
        _seconds_until(lambda: shop.rows(SLEEPERS))
        first = shop.rows(SLEEPERS)
        [(name,)] = shop.rows("select worker from inlade.jobs where status = 'running'")
        next(each for each in started if f"-{each.pid}-" in name).kill()
        moving = _seconds_until(lambda: shop.rows(SLEEPERS) not in ([], first))
        command = [inlade_environment() / "bin" / "inlade", "cancel", str(number)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL):
            stopping = _seconds_until(lambda: not shop.rows(SLEEPERS))
    return [
        ["`kill -9` of a worker, as on another machine", "its job runs on the other", f"{moving:.1f}"],
        ["the start of `inlade cancel`", "the job's statement has ended", f"{stopping:.1f}"],
    ]


def _seconds_until(is_so) -> float:
    start = time.monotonic()
    while not is_so():
        if time.monotonic() - start > 60:
            raise BenchmarkError("The workers did not act within a minute.")
        time.sleep(0.05)
    return time.monotonic() - start


def _inlade(folder: Path, *arguments: object) -> dict:
    command = [inlade_environment() / "bin" / "inlade", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, cwd=folder, env={}, stdout=subprocess.PIPE, check=True).stdout)
