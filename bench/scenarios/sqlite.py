"""The stock feed, into SQLite."""

import tempfile
from pathlib import Path

from bench.options import Options
from bench.stock import methods
from bench.stock.report import Comparison, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import SqliteShop

ROWS = 1_000_000

METHODS = (methods.SQLITE_SHELL, methods.INLADE)

COMPARISONS = (Comparison(methods.SQLITE_SHELL, methods.INLADE, ROWS),)


def run(options: Options) -> str:
    with tempfile.TemporaryDirectory(prefix="inlade-bench-") as folder:
        shop = SqliteShop(Path(folder) / "shop.db")
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (ROWS,), options.rounds)
        return report(shop.title(), results, COMPARISONS, options.rounds)
