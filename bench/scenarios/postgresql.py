"""The stock feed, into PostgreSQL."""

from bench.environments import FOLDER
from bench.options import Options
from bench.stock import methods
from bench.stock.report import Comparison, draw, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import postgres_shop

SMALL, LARGE = 50_000, 1_000_000

METHODS = (
    methods.LIMIT,
    methods.ROW_BY_ROW,
    methods.PSQL,
    methods.SLING,
    methods.DLT,
    methods.INLADE,
    methods.INLADE_TWO_WRITERS,
    methods.INLADE_SUPERUSER,
    methods.INLADE_SPARING_EDITS,
    methods.INLADE_BESIDE_DLT,
)

COMPARISONS = (
    Comparison(methods.PSQL, methods.INLADE, LARGE),
    Comparison(methods.PSQL, methods.INLADE_SUPERUSER, LARGE),
    Comparison(methods.PSQL, methods.INLADE_TWO_WRITERS, LARGE),
    Comparison(methods.PSQL, methods.INLADE_SPARING_EDITS, LARGE),
    Comparison(methods.LIMIT, methods.INLADE, LARGE),
    Comparison(methods.DLT, methods.INLADE_BESIDE_DLT, LARGE),
    Comparison(methods.SLING, methods.INLADE, LARGE),
    Comparison(methods.SLING, methods.INLADE, SMALL),
    Comparison(methods.ROW_BY_ROW, methods.INLADE, SMALL),
)


def run(options: Options) -> str:
    with postgres_shop() as shop:
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (SMALL, LARGE), options.rounds)
        draw(FOLDER / "performance.svg", results, COMPARISONS)
        return report(shop.title(), results, COMPARISONS, options.rounds)
