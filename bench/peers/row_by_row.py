"""Locates, loads and writes each row in turn, on 16 threads: `row_by_row.py FEED URL`."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

THREADS = 16

LOCATE = "select id from stock_level where product_code = %s and warehouse_id = %s"
LOAD = "select version, available, overselling, status, modified_at from stock_level where id = %s"
INSERT = """
    insert into stock_level (product_code, warehouse_id, available, overselling, status, version, modified_at)
    values (%s, %s, %s, %s, %s, 0, now())
"""
UPDATE = """
    update stock_level
       set available = %s, overselling = %s, status = %s, version = version + 1, modified_at = now()
     where id = %s and version = %s
"""


def load(rows: list[list[str]], url: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        # The table starts empty, and a plan prepared then would go on scanning it as it grows.
        connection.execute("set enable_seqscan = off")
        warehouses = dict(connection.execute("select code, id from warehouse"))
        for product, warehouse, available, overselling, status in rows:
            key = (product, warehouses[warehouse])
            values = (int(available), int(overselling), status)
            if found := connection.execute(LOCATE, key).fetchone():
                version, *_ = connection.execute(LOAD, found).fetchone()
                connection.execute(UPDATE, (*values, *found, version))
            else:
                connection.execute(INSERT, (*key, *values))


def main(feed: str, url: str) -> None:
    with Path(feed).open(newline="") as file:
        _, *rows = csv.reader(file)
    with ThreadPoolExecutor(THREADS) as pool:
        for job in [pool.submit(load, rows[n::THREADS], url) for n in range(THREADS)]:
            job.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
