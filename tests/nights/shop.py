"""The project that loads the business's feeds, and the checks of its tables."""

import copy
import csv
import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass

import inlade
from nights.business import SITES

PROJECT = """
version: 1
retention: %s
connections: {shop: shop.db, erp: erp.db, crm: crm.db}
sources:
  erp: {connection: erp}
  crm: {connection: crm, refresh: scheduled, retries: 0}
imports:
  products: {from: feeds/products.csv, into: shop.product, prune: true}
  customers:
    from: {source: erp, table: customer, incremental: {column: changed_at, keys: [code]}}
    into: shop.customer
    prune: true
  sales: {from: {source: erp, table: sale, incremental: id}, into: shop.sale, mode: append}
  stock:
    from: {path: feeds/stock/stock-*.csv, pick: newest}
    into: shop.stock
    columns: {site_id: site}
    prune: true
  prices: {from: {path: feeds/prices/*.csv, incremental: true}, into: shop.price}
  payments: {from: {path: feeds/payments/*.csv, incremental: true}, into: shop.payment, mode: append}
  attributes: {from: feeds/attributes.json, into: shop.attribute}
  rates: {from: feeds/rates.csv, into: shop.rate, mode: replace}
  suppliers: {from: {source: crm, table: supplier}, into: shop.supplier}
  totals:
    from: {connection: shop, query: "select site, sum(amount) as amount from sale group by site"}
    into: shop.total
    mode: replace
  report: {from: {connection: shop, table: total}, into: {file: report.csv}}
"""
# No index keeps an append from doubling its rows.
TABLES = """
    create table site (id integer primary key, code text not null unique);
    create table product (id integer primary key, code text not null unique, name text, price int);
    create table customer (code text primary key, credit int, changed_at timestamp);
    create table sale (id int, site text, amount int);
    create table stock (sku text, site_id int references site (id), quantity int, unique (sku, site_id));
    create table price (code text primary key, amount int);
    create table payment (paid_on date, amount int);
    create table attribute (code text primary key, weight int, colour text);
    create table rate (code text primary key, rate int);
    create table supplier (code text primary key, rank int);
    create table total (site text primary key, amount int)
"""
QUERIES = {
    "products": "select code, name, price from product",
    "customers": "select code, credit, datetime(changed_at) from customer",
    "sales": "select * from sale",
    "stock": "select sku, code, quantity from stock join site on site.id = site_id",
    "prices": "select * from price",
    "payments": "select * from payment",
    "attributes": "select * from attribute",
    "rates": "select * from rate",
    "suppliers": "select * from supplier",
    "totals": "select * from total",
}


@dataclass(frozen=True)
class Usage:
    data: int  # bytes of the sources, which grow by themselves
    history: int  # bytes of the history, which keeps each run's counts
    size: int  # bytes of the rest of $INLADE_HOME
    files: int
    ledger: int  # rows


class Shop:
    def __init__(self, folder, business, clock, retention):
        self.folder, self.business, self._clock = folder, business, clock
        folder.mkdir()
        (folder / "inlade.yaml").write_text(PROJECT % retention)
        self.execute("shop.db", TABLES + "".join(f"; insert into site (code) values ('{s}')" for s in SITES))
        self.project = inlade.Project.open(folder)

    def send(self):
        self._clock.move_to(self.business.now)
        self.business.send(self.folder)

    def execute(self, database, script):
        with closing(sqlite3.connect(self.folder / database)) as connection:
            connection.executescript(script)

    def rows(self, name):
        if name == "report":
            with (self.folder / "report.csv").open(newline="") as file:
                return Counter(map(tuple, list(csv.reader(file))[1:]))
        return Counter(self._query(QUERIES[name]))

    def unlike_model(self, names):
        expected = self.business.expected()
        for name in names:
            stored, right = self.rows(name), Counter(expected[name])
            for verb, rows in (("lacks", right - stored), ("has too many", stored - right)):
                if rows:
                    yield f"by the model, {name} {verb} {rows.total()} rows, such as {next(iter(rows))}"

    def unlike_source(self, names):
        """An append keeps the rows that its source has deleted, and a bad row cannot be in its table."""
        business = self.business
        extra = Counter(sales=len(business.tables["sale"].keys() - business.orders.keys()))
        for result in self.project.verify(*names).imports:
            found = (result.error, result.missing, result.differing, result.extra, result.rejected)
            if found != (None, 0, 0, extra[result.name], business.unloadable()[result.name]):
                yield f"by verify, {result}"

    def usage(self):
        home = self.folder / ".inlade"
        history = [path for path in home.glob("history*") if path.is_file()]
        own = (path.stat() for path in home.rglob("*") if path.is_file() and path not in history)
        sizes = {status.st_ino: status.st_size for status in own}  # equal content is linked
        sources = [*self.folder.glob("feeds/**/*.*"), self.folder / "erp.db", self.folder / "crm.db"]
        [(ledger,)] = self._query("select count(*) from inlade_ledger")
        data, counts = (sum(map(os.path.getsize, paths)) for paths in (sources, history))
        return Usage(data, counts, sum(sizes.values()), len(sizes), ledger)

    @contextmanager
    def branch(self):
        """What the block does is forgotten. The copy takes the project's path, as sources are known by it."""
        business, aside = self.business, self.folder.rename(self.folder.with_name("aside"))
        shutil.copytree(aside, self.folder)
        self.business = copy.deepcopy(business)
        try:
            yield
        finally:
            shutil.rmtree(self.folder)
            aside.rename(self.folder)
            self.business = business

    def _query(self, query):
        with closing(sqlite3.connect(self.folder / "shop.db")) as connection:
            return connection.execute(query).fetchall()
