"""The stock feed, into PostgreSQL."""

from bench.environments import FOLDER
from bench.options import Options
from bench.stock import methods
from bench.stock.report import Bar, draw, report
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

BARS = (
    Bar(methods.ROW_BY_ROW, methods.INLADE, SMALL, first=(8, 8, 8), second=(12, 15, 12)),
    Bar(methods.SLING, methods.INLADE, LARGE, first=(1.4, 8, 1.7), second=(1.6, 12, 2)),
    Bar(methods.SLING, methods.INLADE, SMALL, second=(1, 1.5, 1)),
    Bar(methods.PSQL, methods.INLADE, LARGE, first=(0.9, 0.7, 0.9), second=(1.1, 1, 1.2)),
    Bar(methods.PSQL, methods.INLADE_TWO_WRITERS, LARGE, first=(1.3, 0.7, 1.3), second=(1.5, 1, 1.6)),
    Bar(methods.PSQL, methods.INLADE_BULK_CHECK, LARGE, second=(3, 0, 0)),  # only create has a bar
    Bar(methods.DLT, methods.INLADE, LARGE),
    Bar(methods.DLT, methods.INLADE_TWO_WRITERS, LARGE),
    Bar(methods.DLT, methods.INLADE_BULK_CHECK, LARGE, second=(1.5, 5, 1.1)),
)


def run(options: Options) -> str:
    with postgres_shop() as shop:
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (SMALL, LARGE), options.rounds)
        draw(FOLDER / "performance.svg", results, BARS)
        return report(shop.title(), results, BARS, options.rounds)
