"""Makes the feed of each phase. Row n is product n // 50 in warehouse n % 50."""

import csv
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

WAREHOUSES = 50
STATUSES = ("in_stock", "low_stock", "out_of_stock")
PHASES = ("create", "daily", "update")
# `_restocked` in SQL, so that the server can make a phase's changes with no feed.
RESTOCKING = f"""
    available = available + 1 + (available + overselling) % 99,
    status = (array{list(STATUSES)})[1 + (available + warehouse_id) % {len(STATUSES)}]
"""

Row = tuple[str, int, int, int, str]  # product_code, warehouse_id, available, overselling, status


@dataclass(frozen=True)
class Feed:
    phase: str
    rows: list[Row]  # in order of key, as the table must hold them afterwards
    with_codes: Path
    with_ids: Path  # for the peers that cannot look a code up


def warehouse_code(warehouse_id: int) -> str:
    return f"WH{warehouse_id:02}"


def write_feeds(size: int, folder: Path) -> list[Feed]:
    chance = random.Random(size)
    feeds = []
    for phase, rows in zip(PHASES, _states(size, chance), strict=True):
        feed = Feed(phase, rows, folder / f"{phase}.csv", folder / f"{phase}_ids.csv")
        shuffled = chance.sample(rows, size)
        coded = ((product, warehouse_code(warehouse), *rest) for product, warehouse, *rest in shuffled)
        _write(feed.with_codes, "warehouse", coded)
        _write(feed.with_ids, "warehouse_id", shuffled)
        feeds.append(feed)
    return feeds


def _restocked(row: Row) -> Row:
    product, warehouse, available, overselling, _ = row
    status = STATUSES[(available + warehouse) % len(STATUSES)]
    return product, warehouse, available + 1 + (available + overselling) % 99, overselling, status


def _states(size: int, chance: random.Random) -> Iterator[list[Row]]:
    keys = ((f"P{n // WAREHOUSES:08}", n % WAREHOUSES + 1) for n in range(size))
    rows = [(*key, chance.randrange(1000), chance.randrange(10), chance.choice(STATUSES)) for key in keys]
    yield rows
    changed = set(chance.sample(range(size), size // 100))
    rows = [_restocked(row) if n in changed else row for n, row in enumerate(rows)]
    yield rows
    yield [_restocked(row) for row in rows]


def _write(path: Path, warehouse_header: str, rows) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["product_code", warehouse_header, "available", "overselling", "status"])
        writer.writerows(rows)
