"""A load that changes every row of a shuffled table, while four clients change rows of it in id order."""

import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg

from bench import markdown
from bench.environments import inlade_environment
from bench.measure import measure
from bench.options import BenchmarkError, Options
from bench.stock.shops import MariadbShop, PostgresShop, mariadb_shop, postgres_shop
from tests.support.clients import clients, shuffled_rows

ROWS = 300_000
SCHEMA = "create table item (id bigint primary key, sku varchar(20) not null unique, qty int, hits int)"


@dataclass(frozen=True)
class Setting:
    name: str
    label: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Round:
    seconds: float
    longest_wait: float
    transactions: int
    failures: int


METHODS = (
    Setting("live", "default"),
    Setting("live-commit-every", "`--commit-every 2000`", ("--commit-every", "2000")),
)
HEADER = ("database", "rows", "setting", "load", "longest wait", "of the load", "transactions", "failed")


def run(options: Options) -> str:
    rows = []
    for opened in (postgres_shop, mariadb_shop):
        with opened() as shop:
            for size in options.rows or (ROWS,):
                rounds: dict[Setting, list[Round]] = {setting: [] for setting in options.chosen(METHODS)}
                for _ in range(options.rounds):
                    for setting, done in rounds.items():
                        done.append(_round(shop, size, setting))
                rows += [[shop.title(), f"{size:,}", *_cells(*pair)] for pair in rounds.items()]
    note = (
        f"Medians of {options.rounds}. The last two columns add up the clients' transactions of all rounds."
    )
    return f"## A live table\n\n{markdown.table(HEADER, rows)}\n\n{note}"


def _cells(setting: Setting, rounds: list[Round]) -> list[str]:
    return [
        setting.label,
        f"{statistics.median(done.seconds for done in rounds):.1f} s",
        f"{statistics.median(done.longest_wait for done in rounds):.2f} s",
        f"{statistics.median(done.longest_wait / done.seconds for done in rounds):.0%}",
        f"{sum(done.transactions for done in rounds):,}",
        f"{sum(done.failures for done in rounds):,}",
    ]


def _round(shop: PostgresShop | MariadbShop, size: int, setting: Setting) -> Round:
    ids = range(1, size + 1)
    shop.start_afresh()
    if isinstance(shop, PostgresShop):
        execute, connect = shop.execute, partial(psycopg.connect, shop.url, autocommit=True)
    else:
        execute, connect = shop.database.run, shop.database.connect
    execute(SCHEMA)
    execute(shuffled_rows(ids))
    shop.settle()
    with tempfile.TemporaryDirectory() as name:
        feed = Path(name, "item.csv")
        feed.write_text("sku,qty\n" + "".join(f"S{code},5\n" for code in range(size)))
        command = [inlade_environment() / "bin" / "inlade", "load", feed, "--into", shop.url, "--key", "sku"]
        with clients(connect, ids) as traffic:
            seconds = measure([*command, "--mode", "update", *setting.flags], Path(name)).seconds
    if shop.rows("select qty, count(*) from item group by qty") != [(5, size)]:
        raise BenchmarkError("The load has left rows as they were.")
    if dict(shop.rows("select id, hits from item where hits > 0")) != traffic.hits:
        raise BenchmarkError("An update of the clients was lost.")
    return Round(seconds, max(traffic.durations), len(traffic.durations), len(traffic.errors))
