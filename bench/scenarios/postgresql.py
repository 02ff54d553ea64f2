"""The stock feed, into PostgreSQL."""

from bench.environments import FOLDER
from bench.options import Options
from bench.stock import methods
from bench.stock.report import Comparison, draw, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import postgres_shop

SMALL, LARGE = 50_000, 1_000_000

METHODS = (
    methods.ROW_BY_ROW,
    methods.PSQL,
    methods.SLING,
    methods.DLT,
    methods.INLADE,
    methods.INLADE_TWO_WRITERS,
    methods.INLADE_BULK_CHECK,
)

COMPARISONS = (
    Comparison(methods.ROW_BY_ROW, methods.INLADE, SMALL),
    Comparison(methods.SLING, methods.INLADE, LARGE),
    Comparison(methods.SLING, methods.INLADE, SMALL),
    Comparison(methods.PSQL, methods.INLADE, LARGE),
    Comparison(methods.PSQL, methods.INLADE_TWO_WRITERS, LARGE),
    Comparison(methods.PSQL, methods.INLADE_BULK_CHECK, LARGE),
    Comparison(methods.DLT, methods.INLADE, LARGE),
    Comparison(methods.DLT, methods.INLADE_TWO_WRITERS, LARGE),
    Comparison(methods.DLT, methods.INLADE_BULK_CHECK, LARGE),
)


def run(options: Options) -> str:
    with postgres_shop() as shop:
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (SMALL, LARGE), options.rounds)
        draw(FOLDER / "performance.svg", results, COMPARISONS)
        return report(shop.title(), results, COMPARISONS, options.rounds)
