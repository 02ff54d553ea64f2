"""The project of `inlade demo --serve`: a larger shop, and the nights that give it a history."""

import csv
import random
import shutil
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from inlade.cli.demo.shop import SCHEMA, building
from inlade.state.schema import runs
from inlade.web.accounts.roles import Actor
from inlade.web.services import actions
from inlade.web.services.context import ConsoleContext

PROJECT = """\
version: 1

connections:
  shop: sqlite:///shop.db
  erp: sqlite:///erp.db

sources:
  erp: {connection: erp}

imports:
  warehouses: {from: feeds/warehouses.csv, into: shop.warehouse}
  products: {from: feeds/products.csv, into: shop.product}
  customers: {from: {source: erp, table: customers}, into: shop.customer}
  orders:
    from: {source: erp, table: orders, incremental: changed_on}
    into: shop.sales_order
  stock:
    from: feeds/stock.csv
    into: shop.stock_level
    partitions: 3
  stock_report:
    from:
      connection: shop
      query: select warehouse_id, sum(available) as units from stock_level group by 1
    into: {file: out/units.csv}

plans:
  nightly:
    imports: [warehouses, products, customers, orders, stock]
    schedule: {daily: "02:30", timezone: Europe/Berlin}
  reports:
    imports: [stock_report]
    schedule: {after: nightly}
  stock_refresh:
    imports: [stock]
    schedule: {cron: "0 8-18/2 * * mon-fri", timezone: Europe/Berlin}
"""

_MORE_OF_THE_SHOP = """
create table customer (id integer primary key, code text not null unique, city text not null);
create table sales_order (
    id           integer primary key,
    number       text not null unique,
    customer_id  integer not null references customer (id),
    product_code text not null references product (code),
    quantity     integer not null,
    changed_on   date not null
);
"""
_ERP = """
create table customers (code text primary key, city text);
create table orders (
    number text primary key, customer text, product_code text, quantity int, changed_on date
);
"""
_CITIES = {
    "BER": "Berlin",
    "LIS": "Lisbon",
    "LYS": "Lyon",
    "MIL": "Milan",
    "POZ": "Poznań",
    "RTM": "Rotterdam",
}
_WARES = ("Kettle", "Teapot", "Mug", "Tea strainer", "Tray", "Caddy", "Jug", "Saucer")
_COLOURS = ("blue", "green", "grey", "red", "white")
_PRODUCTS, _CUSTOMERS, _ORDERS_A_NIGHT, _NIGHTS = 2000, 300, 400, 5


def build_project(demo_folder: Path) -> Path:
    """Write the project afresh, which also removes its earlier history and users."""
    with building(demo_folder):
        shutil.rmtree(folder := demo_folder.absolute() / "shop", ignore_errors=True)
        (folder / "feeds").mkdir(parents=True)
        for name, schema in (("shop.db", SCHEMA + _MORE_OF_THE_SHOP), ("erp.db", _ERP)):
            with closing(sqlite3.connect(folder / name)) as connection:
                connection.executescript(schema)
        counted = [("0042", "BER", 9), ("0107", "LIS", 26), ("0311", "MIL", "lots"), ("0560", "OSL", 50)]
        _write(folder / "stock-count.csv", ("product_code", "warehouse", "available"), counted)
        (folder / "inlade.yaml").write_text(PROJECT, encoding="utf-8")
    return folder / "inlade.yaml"


def make_history(console: ConsoleContext) -> None:
    suppliers = _Suppliers(console.project.folder)
    for night in range(1, _NIGHTS + 1):
        if night == _NIGHTS - 1:
            (console.project.folder / "feeds/stock.csv").unlink()  # so that one run fails
            _run(console, "stock_refresh")
        suppliers.send_stock(has_mistakes=night in (2, _NIGHTS))
        if night == _NIGHTS - 1:
            _run(console, "stock_refresh")
        suppliers.send_the_rest(night)
        _run(console, "nightly")


def _run(console: ConsoleContext, plan: str) -> None:
    actions.start(console, Actor("demo", "console"), plan, None, False)
    while not all(run.status.has_ended for run in console.history.runs(None, runs.c.finished_at.is_(None))):
        time.sleep(0.05)


class _Suppliers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rng = rng = random.Random(0)
        self._codes = [f"{number:04}" for number in range(1, _PRODUCTS + 1)]
        self._names = {code: f"{rng.choice(_WARES)}, {rng.choice(_COLOURS)}" for code in self._codes}
        self._cents = {code: rng.randrange(390, 6000, 10) for code in self._codes}
        self._stock = {(code, site): rng.randrange(200) for code in self._codes for site in _CITIES}

    def send_stock(self, has_mistakes: bool) -> None:
        for key in self._rng.sample(list(self._stock), self._rng.randrange(600, 1500)):
            self._stock[key] = self._rng.randrange(200)
        rows = [[code, site, str(count)] for (code, site), count in self._stock.items()]
        mistakes = [(1, "OSL")] * 7 + [(2, "2.6"), (2, "n/a"), (2, "n/a"), (2, "-3")] if has_mistakes else []
        for row, (place, value) in zip(self._rng.sample(rows, len(mistakes)), mistakes, strict=True):
            row[place] = value
        _write(self._folder / "feeds/stock.csv", ("product_code", "warehouse", "available"), rows)

    def send_the_rest(self, night: int) -> None:
        rng, feeds = self._rng, self._folder / "feeds"
        for code in rng.sample(self._codes, 40):
            self._cents[code] += 50
        _write(feeds / "warehouses.csv", ("code", "name"), _CITIES.items())
        products = [(code, name, f"{self._cents[code] / 100:.2f}") for code, name in self._names.items()]
        _write(feeds / "products.csv", ("code", "name", "price"), products)
        customers = [
            (f"C{number:04}", rng.choice(list(_CITIES.values()))) for number in range(_CUSTOMERS + 9 * night)
        ]
        orders = [
            (
                f"SO-{night}{number:04}",
                rng.choice(customers)[0],
                rng.choice(self._codes),
                rng.randrange(1, 9),
            )
            for number in range(_ORDERS_A_NIGHT)
        ]
        with closing(sqlite3.connect(self._folder / "erp.db")) as erp, erp:
            erp.executemany("insert or ignore into customers values (?, ?)", customers)
            erp.executemany(
                f"insert into orders values (?, ?, ?, ?, date('now', '{night - _NIGHTS} days'))", orders
            )


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
