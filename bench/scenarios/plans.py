"""What a second worker gains, and what a plan costs beyond its imports."""

import sys
from pathlib import Path
from statistics import median

from bench.environments import inlade_environment
from bench.markdown import table
from bench.measure import measure
from bench.options import BenchmarkError, Options
from bench.projects import Trial, plan_project, workers
from bench.stock.shops import PostgresShop, postgres_shop

HOOKED_ROWS, SMALL_TABLES, SMALL_ROWS = 40_000, 100, 100
# Each import waits so many seconds for its source, after those that it needs. The longest path is a, d, g.
WAITS = {
    "a": (4, ""),
    "b": (2, ""),
    "c": (1, ""),
    "d": (3, "a"),
    "e": (3, "b"),
    "f": (2, "c"),
    "g": (3, "de"),
    "h": (4, "f"),
}
CRITICAL_PATH = 10
HOOKS = """
def heavy(row):
    value = int(row["id"])
    for _ in range(5000):
        value = (value * 1103515245 + 12345) % 2147483647
    return row | {"value": value}
"""


METHODS = (Trial("workers"), Trial("tables"), Trial("waiting"))


def run(options: Options) -> str:
    chosen, rounds, rows = {method.name for method in options.chosen(METHODS)}, range(options.rounds), []
    with postgres_shop() as shop:
        if "workers" in chosen:
            one, two = map(median, zip(*((_hooked(shop, 1), _hooked(shop, 2)) for _ in rounds), strict=True))
            title = f"a CPU-heavy row hook, {HOOKED_ROWS:,} rows in 10 sets"
            rows.append([f"{title}, one worker", f"{one:.2f}", ""])
            rows.append(["the same, two workers", f"{two:.2f}", f"{one / two:.2f} times faster"])
        if "tables" in chosen:
            seconds = median(_small_tables(shop) for _ in rounds)
            title = f"{SMALL_TABLES} tables of {SMALL_ROWS} rows"
            rows.append([title, f"{seconds:.2f}", ""])
        if "waiting" in chosen:
            seconds = median(_waiting(shop) for _ in rounds)
            title = f"{len(WAITS)} imports that wait, with a critical path of {CRITICAL_PATH} s"
            rows.append([title, f"{seconds:.2f}", f"{seconds / CRITICAL_PATH:.2f} times that path"])
    return f"## Plans\n\nThe median of {options.rounds} rounds.\n\n" + table(["plan", "s", "ratio"], rows)


def _hooked(shop: PostgresShop, count: int) -> float:
    imports = {
        "items": {"from": "items.csv", "into": "shop.item", "transform": "hooks:heavy", "partitions": 10}
    }
    with plan_project(
        shop, "create table item (id int primary key, value int)", imports, HOOKS, state=shop.url
    ) as folder:
        (folder / "items.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(HOOKED_ROWS)))
        with workers(folder, count):
            return _timed(shop, folder, "select count(distinct value) from item", HOOKED_ROWS)


def _small_tables(shop: PostgresShop) -> float:
    """Time many small tables. Each but the first ten refers to one of those ten."""
    schema, imports = "", {}
    for n in range(SMALL_TABLES):
        schema += f"create table t{n} (id serial primary key, code text unique, "
        schema += f"parent_id int references t{n % 10});"
        imports[f"t{n}"] = {"from": f"t{n}.csv", "into": f"shop.t{n}"}
    with plan_project(shop, schema, imports) as folder:
        for n in range(SMALL_TABLES):
            lines = "".join(f"c{row},{f'c{row}' * (n >= 10)}\n" for row in range(SMALL_ROWS))
            (folder / f"t{n}.csv").write_text(f"code,parent\n{lines}")
        counts = " + ".join(
            f"(select count({'parent_id' if n >= 10 else '*'}) from t{n})" for n in range(SMALL_TABLES)
        )
        return _timed(shop, folder, f"select {counts}", SMALL_TABLES * SMALL_ROWS)


def _waiting(shop: PostgresShop) -> float:
    imports = {
        name: {
            "from": {"connection": "shop", "query": f"select 1 as id from pg_sleep({seconds}) as {name}"},
            "into": f"shop.{name}",
        }
        | {"needs": list(needs)}
        for name, (seconds, needs) in WAITS.items()
    }
    with plan_project(
        shop, "".join(f"create table {name} (id int primary key);" for name in WAITS), imports
    ) as folder:
        return _timed(
            shop,
            folder,
            "select " + " + ".join(f"(select count(*) from {name})" for name in WAITS),
            len(WAITS),
        )


def _timed(shop: PostgresShop, folder: Path, count: str, expected: int) -> float:
    seconds = measure([inlade_environment() / "bin" / "inlade", "run", "all"], folder).seconds
    if shop.rows(count) != [(expected,)]:
        raise BenchmarkError(f"The plan left {shop.rows(count)[0][0]:,} rows, and not {expected:,}.")
    print(f"  {expected:,} rows: {seconds:.2f} s", file=sys.stderr)
    return seconds
