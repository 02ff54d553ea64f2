"""The stock feed, into MariaDB."""

from bench.options import Options
from bench.stock import methods
from bench.stock.report import Comparison, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import mariadb_shop

SMALL, LARGE = 50_000, 1_000_000

METHODS = (methods.SLING, methods.INLADE)

COMPARISONS = tuple(Comparison(methods.SLING, methods.INLADE, size) for size in (SMALL, LARGE))


def run(options: Options) -> str:
    with mariadb_shop() as shop:
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (SMALL, LARGE), options.rounds)
        return report(shop.title(), results, COMPARISONS, options.rounds)
