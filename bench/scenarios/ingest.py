"""From PostgreSQL: the stock feed copied into another database, and a large table extracted to the lake."""

import json
import tempfile
from pathlib import Path

import psycopg
import pyarrow.parquet as pq

from bench.environments import inlade_environment
from bench.measure import measure
from bench.options import BenchmarkError, Options
from bench.stock.feeds import Feed
from bench.stock.methods import Command, Method, sling_binary
from bench.stock.report import Comparison, report
from bench.stock.rounds import run_rounds
from bench.stock.shops import PostgresShop, postgres_shop

ROWS = 1_000_000
EXTRACTED_TIMES = 10
COLUMNS = "product_code text, warehouse_id bigint, available int, overselling int, status text"


def _source(shop: PostgresShop, feed: Feed) -> str:
    """Fill the source's table with the feed, before the clock starts."""
    with psycopg.connect(shop.server.url(), autocommit=True) as connection:
        connection.execute(f"drop table if exists stock; create table stock ({COLUMNS})")
        with connection.cursor().copy("copy stock from stdin csv header") as copy:
            copy.write(feed.with_ids.read_bytes())
        connection.execute("vacuum analyze stock")
    return shop.server.url()


def _inlade(shop: PostgresShop, feed: Feed) -> Command:
    return [
        *(inlade_environment() / "bin" / "inlade", "load", _source(shop, feed), "--from-table", "stock"),
        *("--into", shop.url, "--table", "stock_level"),
        *("--version-column", "version", "--touch-column", "modified_at"),
    ]


def _sling(shop: PostgresShop, feed: Feed) -> Command:
    return [
        *(sling_binary(), "run", "--src-conn", f"{_source(shop, feed)}?sslmode=disable"),
        *("--src-stream", "public.stock"),
        *("--tgt-conn", f"{shop.url}?sslmode=disable", "--tgt-object", "public.stock_level"),
        *("--mode", "incremental", "--primary-key", "product_code,warehouse_id"),
    ]


SLING = Method("sling", "Sling", _sling)
INLADE = Method("inlade", "Inlade", _inlade, keeps_versions=True)
METHODS = (SLING, INLADE)
COMPARISONS = (Comparison(SLING, INLADE, ROWS),)


def _extract(shop: PostgresShop, rows: int) -> str:
    with psycopg.connect(shop.server.url(), autocommit=True) as connection:
        connection.execute(f"""
            create table large as
            select n as id, 'P' || n / 50 as product_code, n % 50 as warehouse_id, md5(n::text) as note,
                   (n % 9973 / 100.0)::numeric(8, 2) as price, now() - n * interval '1 s' as modified_at
              from generate_series(1, {rows}) n
        """)
        connection.execute("vacuum analyze large")
    with tempfile.TemporaryDirectory(prefix="inlade-method-") as name:
        folder, source = Path(name), {"connection": "erp", "tables": ["large"]}
        project = {"version": 1, "connections": {"erp": shop.server.url()}, "sources": {"erp": source}}
        (folder / "inlade.yaml").write_text(json.dumps(project))
        measured = measure([inlade_environment() / "bin" / "inlade", "ingest", "erp"], folder)
        (staged,) = folder.glob(".inlade/lake/*/*/rows.parquet")
        if sum(pq.read_table(staged, columns=["id"])["id"].to_pylist()) != rows * (rows + 1) // 2:
            raise BenchmarkError("The lake does not hold the source's rows.")
    return (
        f"`inlade ingest` extracted {rows:,} rows of six columns in {measured.seconds:.1f} s (one round), "
        f"with a peak of {measured.peak_bytes / 1e6:,.0f} MB."
    )


def run(options: Options) -> str:
    sizes, methods = options.rows or (ROWS,), options.chosen(METHODS)
    with postgres_shop() as shop:
        results = run_rounds(shop, methods, sizes, options.rounds)
        parts = [report("From PostgreSQL to PostgreSQL", results, COMPARISONS, options.rounds)]
        if INLADE in methods:
            parts.append(_extract(shop, max(sizes) * EXTRACTED_TIMES))
    return "\n\n".join(parts)
