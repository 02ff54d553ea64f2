"""The stock feed as ImpEx: beside the same rows as CSV, and with a header for each row."""

import csv
from functools import partial

from bench.environments import inlade_environment
from bench.options import Options
from bench.stock.feeds import Feed
from bench.stock.methods import Command, Method
from bench.stock.report import Comparison, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import PostgresShop, postgres_shop

ROWS, HEADERS = 50_000, 2000
KEY = "INSERT_UPDATE StockLevel;productCode[unique=true];warehouse(code)[unique=true]"


def _inlade(shop: PostgresShop, *arguments: object) -> Command:
    return [inlade_environment() / "bin" / "inlade", *map(str, arguments), "--into", shop.url]


def _as_csv(shop: PostgresShop, feed: Feed) -> Command:
    return _inlade(shop, "load", feed.with_codes, "--table", "stock_level")


def _as_impex(shop: PostgresShop, feed: Feed, has_own_headers: bool = False) -> Command:
    with feed.with_codes.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    lines = [f"{KEY};available;overselling;status(code)", *(";" + ";".join(row) for row in rows)]
    if has_own_headers:
        # Each has a default of its own, so that no two compile to the same.
        lines = [
            f"{KEY};available[default={number}];overselling;status(code)\n{line}"
            for number, line in enumerate(lines[1:])
        ]
    path = feed.with_codes.with_suffix(".impex")
    path.write_text("\n".join(lines) + "\n")
    return _inlade(shop, "impex", path)


CSV = Method("csv", "the same rows as CSV", _as_csv)
IMPEX = Method("impex", "Inlade `impex`", _as_impex)
ONE_ROW_HEADERS = Method("impex-headers", "a header for each row", partial(_as_impex, has_own_headers=True))
METHODS = (CSV, IMPEX, ONE_ROW_HEADERS)
COMPARISONS = (Comparison(CSV, IMPEX, ROWS),)


def run(options: Options) -> str:
    with postgres_shop() as shop:
        results = run_rounds(shop, options.chosen((CSV, IMPEX)), options.rows or (ROWS,), options.rounds)
        results |= run_rounds(shop, options.chosen((ONE_ROW_HEADERS,)), (HEADERS,), options.rounds)
        return report("ImpEx", results, COMPARISONS, options.rounds)
