"""Checks the whole table after a phase, so that no figure stands for a wrong result."""

from itertools import zip_longest

from bench.options import BenchmarkError
from bench.stock.feeds import Feed
from bench.stock.methods import Method
from bench.stock.shops import Shop


def check_table(shop: Shop, method: Method, feed: Feed, before: list[tuple]) -> list[tuple]:
    """Compare the table with the feed. Returns its rows, to be given as `before` for the next phase."""
    columns = "product_code, warehouse_id, available, overselling, status"
    if method.keeps_versions:
        columns += ", id, version, cast(modified_at as text)"
    after = shop.rows(f"select {columns} from {method.table} order by product_code, warehouse_id")
    for wanted, now, earlier in zip_longest(feed.rows, after, before):
        if now is None or now[:5] != wanted:
            raise BenchmarkError(f"{method.label}, {feed.phase}: the table has {now} for {wanted}.")
        if method.keeps_versions and not _versioned_rightly(earlier, now):
            raise BenchmarkError(
                f"{method.label}, {feed.phase}: wrong id, version or time: {earlier}, {now}."
            )
    return after


def _versioned_rightly(earlier: tuple | None, now: tuple) -> bool:
    if earlier is None:
        return None not in now
    if earlier[:5] == now[:5]:
        return earlier == now
    row_id, version, modified_at = earlier[5:]
    return now[5:7] == (row_id, version + 1) and now[7] not in (None, modified_at)
