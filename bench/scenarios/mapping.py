"""What look-ups and SQL expressions add to a plain load of the stock feed."""

import json

from bench.environments import inlade_environment
from bench.options import Options
from bench.stock.feeds import Feed
from bench.stock.methods import Command, Method
from bench.stock.report import Comparison, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import PostgresShop, postgres_shop

ROWS = 1_000_000
MAPPING = {
    "columns": {
        "warehouse_id": {"sql": "upper(warehouse)", "lookup": "code"},
        "available": {"sql": "greatest(available::int, 0)"},
        "status": {"sql": "lower(replace(status, ' ', '_'))"},
    },
    "where": "product_code not like 'TEST%'",
    "checks": {"modest": "overselling::int < 100"},
}


def _run(shop: PostgresShop, feed: Feed, mapping: dict) -> Command:
    source = feed.with_codes if mapping else feed.with_ids
    stock = {"from": str(source), "into": "shop.stock_level", **mapping}
    stock |= {"version_column": "version", "touch_column": "modified_at"}
    project = source.with_name("inlade.yaml")
    project.write_text(
        json.dumps({"version": 1, "connections": {"shop": shop.url}, "imports": {"stock": stock}})
    )
    inlade = inlade_environment() / "bin" / "inlade"
    return ["env", "INLADE_HOME=.inlade", inlade, "run", "stock", "-p", project]


PLAIN = Method("plain", "a plain load", lambda shop, feed: _run(shop, feed, {}), keeps_versions=True)
MAPPED = Method(
    "mapped", "Inlade with a mapping", lambda shop, feed: _run(shop, feed, MAPPING), keeps_versions=True
)
METHODS = (PLAIN, MAPPED)
COMPARISONS = (Comparison(PLAIN, MAPPED, ROWS),)


def run(options: Options) -> str:
    with postgres_shop() as shop:
        results = run_rounds(shop, options.chosen(METHODS), options.rows or (ROWS,), options.rounds)
        return report("Look-ups and SQL expressions", results, COMPARISONS, options.rounds)
