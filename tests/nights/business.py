"""A business that changes from day to day, what it sends each night, and what the tables should then hold.

Nothing here uses Inlade, so it is a second opinion on every table.
"""

import copy
import csv
import json
import os
import random
import sqlite3
from collections import Counter, deque
from contextlib import closing
from datetime import timedelta

BAD = "n/a"  # in a column of numbers, which rejects its row
SITES = ("BER", "HAM", "MUC")
_DAYS_OF_STOCK_FILES = 5


class Business:
    def __init__(self, seed, now):
        self.random = random.Random(seed)
        self.now = now
        self.serial = 0
        self.products, self.customers, self.orders, self.suppliers = {}, {}, {}, {}
        self.stock, self.rates, self.attributes = {}, {}, {}
        self.last_order = 0
        self.new_prices, self.new_payments = {}, []
        self.backups = deque(maxlen=4)  # of the ERP, oldest first
        self._unmended = []
        self.tables = {name: {} for name in ("product", "customer", "sale", "price", "attribute", "supplier")}
        self.payments = []
        self.tick(60)

    def next_day(self):
        """One day in seven is quiet: the same full feeds come again, and nothing else."""
        self.now += timedelta(days=1)
        self.new_prices, self.new_payments = {}, []
        self.backups.append(copy.deepcopy((self.customers, self.orders, self.last_order)))
        if self.random.random() >= 1 / 7:
            self.tick(self.random.randint(1, 3))

    def tick(self, growth):
        chance = self.random.random
        self._mend()
        for _ in range(growth):
            self.products[self._name("P")] = (self._name("Item "), self.number())
            self.put_customer(self._name("C"))
            self.suppliers[self._name("S")] = self.number()
            self.rates[self._name("R")] = self.number()
            self.stock[self._name("K"), self.random.choice(SITES)] = self.number()
            self.new_prices[self._name("L")] = self.number()
            self.attributes[self._name("A")] = {"weight": self.number(), "colour": self._name("tint ")}
        for rows in (self.products, self.stock, self.rates):
            for key in self._some(rows, 2):
                del rows[key]
        for code in self._some(self.products, 5):
            self.products[code] = (self.products[code][0], self.number())
        for rows in (self.stock, self.rates, self.suppliers):
            rows.update({key: self.number() for key in self._some(rows, 8)})
        self.new_prices.update({code: self.number() for code in self._some(self.tables["price"], 5)})
        for code in self._some(self.customers, 2):
            del self.customers[code]
        for code in self._some(self.customers, 4):
            self.put_customer(code)
        for _ in range(growth * 2):
            self.add_order()
            # Two customers may well pay the same amount, on one day or on two.
            self.new_payments.append((self.now.date().isoformat(), self.random.choice((10, 20, 50))))
        # Each record has only some fields, and on some nights no record has a colour.
        fields = ["weight"] + ["colour"] * (chance() < 0.5)
        for code in self._some(self.attributes, 6) if growth < 10 else ():
            self.attributes[code] = {name: self.number() for name in fields if chance() < 0.7}
        if "colour" not in fields and growth < 10:
            for record in self.attributes.values():
                record.pop("colour", None)
        if chance() < 0.2 and growth < 10:
            self._spoil()

    def lose_newest_rows(self):
        """They were loaded last night, so the highest cursor values fall."""
        del self.customers[max(self.customers, key=lambda code: self.customers[code][1])]
        del self.orders[max(self.orders)]

    def put_customer(self, code, credit=None, at=None):
        at = at or self.now - timedelta(seconds=self.random.randint(3600, 20 * 3600))
        self.customers[code] = (credit or self.number(), f"{at:%Y-%m-%d %H:%M:%S}")

    def add_order(self):
        self.last_order += 1
        self.orders[self.last_order] = (self.random.choice(SITES), self.number())

    def number(self):
        return self.random.randint(1, 9999)

    def send(self, folder):
        """Write tonight's feeds and databases, and note what a right load makes of them."""
        day, feeds = self.now.date(), folder / "feeds"
        products = [(code, *row) for code, row in self.products.items()]
        self.write_csv(feeds / "products.csv", "code,name,price", products)
        self.write_csv(feeds / "rates.csv", "code,rate", self.rates.items())
        stock = [(*key, quantity) for key, quantity in self.stock.items()]
        self.write_csv(feeds / f"stock/stock-{day}.csv", "sku,site,quantity", stock)
        for old in sorted(feeds.glob("stock/*"))[:-_DAYS_OF_STOCK_FILES]:
            old.unlink()
        if self.new_prices:
            self.write_csv(feeds / f"prices/prices-{day}.csv", "code,amount", self.new_prices.items())
        if self.new_payments:
            self.write_csv(feeds / f"payments/payments-{day}.csv", "paid_on,amount", self.new_payments)
        records = [{"code": code} | record for code, record in self.attributes.items()]
        (feeds / "attributes.json").write_text(json.dumps(records))
        customers = [(code, *row) for code, row in self.customers.items()]
        orders = [(number, *row) for number, row in self.orders.items()]
        _refill(
            folder / "erp.db", "customer", "code text primary key, credit int, changed_at text", customers
        )
        _refill(folder / "erp.db", "sale", "id integer primary key, site text, amount int", orders)
        _refill(
            folder / "crm.db", "supplier", "code text primary key, rank int", list(self.suppliers.items())
        )
        self._note_loads()

    def write_csv(self, path, header, rows):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        os.utime(path, (self.now.timestamp(),) * 2)

    def expected(self):
        """The rows of each import's table."""
        tables, totals = self.tables, Counter()
        for site, amount in tables["sale"].values():
            totals[site] += amount
        return {
            "products": [(code, *row) for code, row in tables["product"].items()],
            "customers": [(code, *row) for code, row in tables["customer"].items()],
            "sales": [(number, *row) for number, row in tables["sale"].items()],
            "stock": [(*key, quantity) for key, quantity in self.stock.items()],
            "prices": [(code, *row) for code, row in tables["price"].items()],
            "payments": self.payments,
            "attributes": [
                (c, own.get("weight"), own.get("colour")) for c, own in tables["attribute"].items()
            ],
            "rates": list(self.rates.items()),
            "suppliers": list(self.suppliers.items()),
            "totals": list(totals.items()),
            "report": [(site, str(amount)) for site, amount in totals.items()],
        }

    def unloadable(self):
        """How many keys of each import's source have a bad row as their last."""
        prices = sum(name == "prices" for name, _ in self._unmended)
        return Counter(
            products=sum(BAD in row for row in self.products.values()),
            customers=sum(BAD in row for row in self.customers.values()),
            prices=prices,
        )

    def _note_loads(self):
        tables = self.tables
        for table, source in (("product", self.products), ("customer", self.customers)):
            tables[table] = {key: row for key, row in tables[table].items() if key in source}
            tables[table] |= {key: row for key, row in source.items() if BAD not in row}
        tables["sale"] = self.orders | tables["sale"]
        tables["price"] |= {code: (amount,) for code, amount in self.new_prices.items() if amount != BAD}
        for code, record in self.attributes.items():
            typed = {name: str(value) if name == "colour" else value for name, value in record.items()}
            tables["attribute"].setdefault(code, {}).update(typed)
        self.payments += self.new_payments
        self.new_payments = []

    def _spoil(self):
        """A few bad rows, which the next working day mends."""
        for code in self._some(self.products, 3):
            self.products[code] = (self.products[code][0], BAD)
            self._unmended.append(("products", code))
        for code in self._some(self.customers, 2):
            self.put_customer(code, BAD)
            self._unmended.append(("customers", code))
        self.new_prices[code := self._name("L")] = BAD
        self._unmended.append(("prices", code))

    def _mend(self):
        while self._unmended:
            name, code = self._unmended.pop()
            if name == "prices":
                self.new_prices[code] = self.number()
            elif name == "products":
                self.products[code] = (self.products[code][0], self.number())
            elif code in self.customers:
                self.put_customer(code)

    def _some(self, rows, most):
        return self.random.sample(list(rows), min(len(rows), self.random.randint(0, most)))

    def _name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"


def _refill(path, table, columns, rows):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("pragma synchronous = off")
        database.execute(f"create table if not exists {table} ({columns})")
        database.execute(f"delete from {table}")
        database.executemany(f"insert into {table} values ({', '.join('?' * len(rows[0]))})", rows)
