"""The ways of loading the feed, each as the command that is timed."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from bench.environments import PEERS, inlade_environment, peers_environment
from bench.options import BenchmarkError
from bench.stock.feeds import RESTOCKING, Feed
from bench.stock.shops import MariadbShop, PostgresShop, Shop, SqliteShop

Command = list[str | Path]


@dataclass(frozen=True)
class Method:
    name: str  # for --methods
    label: str
    command: Callable[[Shop, Feed], Command]
    table: str = "stock_level"
    keeps_versions: bool = False  # sets version and modified_at on the rows that changed, and on no others
    most_rows: int | None = None


def _inlade(shop: Shop, feed: Feed, options: tuple[str, ...] = (), url: str | None = None) -> Command:
    return [
        *(inlade_environment() / "bin" / "inlade", "load", feed.with_codes),
        *("--into", url or shop.url, "--table", "stock_level"),
        *("--version-column", "version", "--touch-column", "modified_at"),
        *options,
    ]


def _inlade_as_superuser(shop: PostgresShop, feed: Feed) -> Command:
    return _inlade(shop, feed, url=shop.superuser_url)


def _inlade_sparing_edits(shop: Shop, feed: Feed) -> Command:
    """`overwrite` takes a project, whose home is still the folder in which the command runs."""
    stock = {
        "from": str(feed.with_codes),
        "into": "shop.stock_level",
        "version_column": "version",
        "touch_column": "modified_at",
        "overwrite": "when_feed_changed",
    }
    project = feed.with_codes.with_name("inlade.yaml")
    project.write_text(
        json.dumps({"version": 1, "connections": {"shop": shop.url}, "imports": {"stock": stock}})
    )
    inlade = inlade_environment() / "bin" / "inlade"
    return ["env", "INLADE_HOME=.inlade", inlade, "run", "stock", "--project", project]


def _inlade_beside_dlt(shop: PostgresShop, feed: Feed) -> Command:
    """Load the ids that dlt is given into a table like the one that it makes."""
    shop.execute("""
        create table if not exists plain_stock (
            product_code varchar not null, warehouse_id bigint not null,
            available bigint, overselling bigint, status varchar
        )
    """)
    return [
        *(inlade_environment() / "bin" / "inlade", "load", feed.with_ids),
        *("--into", shop.url, "--table", "plain_stock", "--key", "product_code,warehouse_id"),
    ]


def _limit(shop: PostgresShop, feed: Feed) -> Command:
    """Only the server's own work: what differs is found here, before the clock starts."""
    script = feed.with_ids.with_name("limit.sql")
    if feed.phase == "create":
        rows, now = feed.with_ids.with_name("limit.csv"), datetime.now(UTC)
        with rows.open("w", newline="") as file:
            csv.writer(file).writerows((*row, 1, now) for row in feed.rows)
        columns = "product_code, warehouse_id, available, overselling, status, version, modified_at"
        script.write_text(rf"\copy stock_level ({columns}) from '{rows}' csv")
    else:
        stored = shop.rows("select id, available from stock_level order by product_code, warehouse_id")
        ids = [str(id) for (id, available), row in zip(stored, feed.rows, strict=True) if available != row[2]]
        changed = "true" if len(ids) == len(stored) else f"id = any('{{{','.join(ids)}}}')"
        script.write_text(
            f"update stock_level set {RESTOCKING}, version = version + 1, modified_at = now() where {changed}"
        )
    return [shop.server.binaries / "psql", shop.url, "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", script]


def _row_by_row(shop: PostgresShop, feed: Feed) -> Command:
    return [peers_environment() / "bin" / "python", PEERS / "row_by_row.py", feed.with_codes, shop.url]


def _psql(shop: PostgresShop, feed: Feed) -> Command:
    return [
        *(shop.server.binaries / "psql", shop.url, "--no-psqlrc", "--set=ON_ERROR_STOP=1"),
        *("--single-transaction", "--file", PEERS / "postgresql_prepare.sql"),
        *("--command", rf"\copy feed from '{feed.with_codes}' csv header"),
        *("--file", PEERS / "postgresql_merge.sql"),
    ]


def _sqlite_shell(shop: SqliteShop, feed: Feed) -> Command:
    return [
        *("sqlite3", "-bail", shop.path),
        f".read '{PEERS / 'sqlite_prepare.sql'}'",
        f".import --csv --skip 1 --schema temp '{feed.with_codes}' feed",
        f".read '{PEERS / 'sqlite_merge.sql'}'",
    ]


def sling_binary() -> Path:
    binary = next(peers_environment().glob("lib/*/site-packages/sling_*/bin/sling-*"), None)
    if binary is None:
        raise BenchmarkError("Sling is set up for x86-64 Linux only. Leave it out with --methods.")
    return binary


def _sling(shop: Shop, feed: Feed) -> Command:
    url, schema, options = f"{shop.url}?sslmode=disable", "public", []
    if isinstance(shop, MariadbShop):
        url, schema = shop.url.replace("mysql:", "mariadb:"), "shop"
        # Without a key on its staging table, Sling's DELETE scans that table once for each stored row.
        options = ["--columns", '{"product_code": "string(255)"}']
        options += ["--tgt-options", '{"table_keys": {"primary": ["product_code", "warehouse_id"]}}']
    return [
        *(sling_binary(), "run", "--src-stream", f"file://{feed.with_ids}"),
        *("--tgt-conn", url, "--tgt-object", f"{schema}.stock_level"),
        *("--mode", "incremental", "--primary-key", "product_code,warehouse_id"),
        *options,
    ]


def _dlt(shop: PostgresShop, feed: Feed) -> Command:
    return [peers_environment() / "bin" / "python", PEERS / "with_dlt.py", feed.with_ids, shop.url]


INLADE = Method("inlade", "Inlade", _inlade, keeps_versions=True)
INLADE_TWO_WRITERS = Method(
    "inlade-writers-2",
    "Inlade `--writers 2`",
    partial(_inlade, options=("--writers", "2")),
    keeps_versions=True,
)
INLADE_SUPERUSER = Method(
    "inlade-superuser", "Inlade as a superuser", _inlade_as_superuser, keeps_versions=True
)
INLADE_SPARING_EDITS = Method(
    "inlade-when-feed-changed",
    "Inlade `overwrite: when_feed_changed`",
    _inlade_sparing_edits,
    keeps_versions=True,
)
INLADE_BESIDE_DLT = Method(
    "inlade-dlt-table", "Inlade into dlt's kind of table", _inlade_beside_dlt, table="plain_stock"
)
LIMIT = Method("limit", "the limit", _limit, keeps_versions=True)
ROW_BY_ROW = Method("row-by-row", "row by row", _row_by_row, most_rows=50_000)
PSQL = Method("sql", "hand-written SQL", _psql, keeps_versions=True)
SQLITE_SHELL = Method("sqlite3", "the `sqlite3` shell", _sqlite_shell, keeps_versions=True)
SLING = Method("sling", "Sling", _sling)
DLT = Method("dlt", "dlt", _dlt, table="dlt.stock_level")
