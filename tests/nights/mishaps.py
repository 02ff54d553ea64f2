"""What can go wrong between two nights. Each function does it, and may return options for the run."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nights.business import BAD


@dataclass(frozen=True)
class Mishap:
    name: str
    victim: str  # the import
    guard: str | None  # that must stop it; with none, the table must come right by itself
    strike: Callable


MISHAPS = []


def mishap(victim, guard=None):
    def register(strike):
        MISHAPS.append(Mishap(strike.__name__.replace("_", " "), victim, guard, strike))
        return strike

    return register


def problems_of(mishap, shop):
    with shop.branch():
        shop.business.next_day()
        options = mishap.strike(shop) or {}
        before = shop.rows(mishap.victim)
        (result,) = shop.project.run(mishap.victim, **options).imports
        if result.guard != mishap.guard or (result.error and not result.guard):
            return [
                f"the guard is {result.guard}, and should be {mishap.guard}: {result.error or result.status}"
            ]
        if result.guard:
            return ["the table has changed"] * (shop.rows(mishap.victim) != before)
        return [*shop.unlike_model([mishap.victim]), *shop.unlike_source([mishap.victim])]


def _send_products(shop, header, cells):
    shop.send()
    rows = [(code, name, *cells) for code, (name, _) in shop.business.products.items()]
    shop.business.write_csv(shop.folder / "feeds/products.csv", header, rows)


def _load_and_wait_a_day(shop, name):
    shop.send()
    shop.project.run(name).raise_for_status()
    shop.business.next_day()


def _restore(business):
    business.customers, business.orders, business.last_order = business.backups[0]


@mishap("products", "columns")
def column_dropped_from_a_file(shop):
    _send_products(shop, "code,name", [])


@mishap("customers", "columns")
def column_dropped_from_a_table(shop):
    shop.send()
    shop.execute("erp.db", "alter table customer drop credit")


@mishap("products", "cleared")
def column_empty(shop):
    _send_products(shop, "code,name,price", [""])


@mishap("products", "rejects")
def mass_rejects(shop):
    _send_products(shop, "code,name,price", [BAD])
    with (shop.folder / "feeds/products.csv").open("a", newline="") as file:
        file.write("P0,The only good one,1\r\n")


@mishap("rates", "shrink")
def file_cut_short(shop):
    shop.send()
    path = shop.folder / "feeds/rates.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))


@mishap("stock")
def old_full_file_sent_again(shop):
    shop.send()
    later = (shop.business.now + timedelta(minutes=1)).timestamp()
    os.utime(min(shop.folder.glob("feeds/stock/*")), (later, later))


@mishap("prices", "order")
def old_increment_sent_again(shop):
    shop.business.tick(1)
    _load_and_wait_a_day(shop, "prices")
    shop.send()
    with min(shop.folder.glob("feeds/prices/*")).open("a", newline="") as file:
        file.write("L0,1\r\n")


@mishap("payments", "repeat")
def appended_file_under_a_new_name(shop):
    shop.send()
    first = min(shop.folder.glob("feeds/payments/*"))
    shutil.copy(first, first.with_name("payments-again.csv"))


@mishap("sales", "repeat")
def full_load_of_an_append(shop):
    shop.send()
    return {"load": "full"}


@mishap("customers")
def keyed_source_restored(shop):
    business = shop.business
    business.tick(3)
    _load_and_wait_a_day(shop, "customers")
    _restore(business)
    shop.send()


@mishap("customers")
def keyed_source_restored_and_in_use(shop):
    keyed_source_restored(shop)
    shop.business.put_customer("C0")
    shop.send()


@mishap("sales", "cursor")
def appended_source_restored(shop):
    business = shop.business
    business.tick(3)
    _load_and_wait_a_day(shop, "sales")
    lost = business.last_order
    _restore(business)
    while business.last_order <= lost:
        business.add_order()
    shop.send()


@mishap("customers")
def stamp_of_2207(shop):
    shop.business.put_customer("C0", at=datetime(2207, 1, 4, tzinfo=UTC))
    _load_and_wait_a_day(shop, "customers")
    shop.business.put_customer("C00")
    shop.send()


@mishap("customers")
def late_commit_of_a_time(shop):
    business = shop.business
    stamp = business.now - timedelta(seconds=1)
    business.put_customer("C0", at=stamp)
    _load_and_wait_a_day(shop, "customers")
    business.put_customer("C00", at=stamp - timedelta(seconds=1))
    shop.send()


@mishap("sales")
def late_commit_of_an_id(shop):
    business = shop.business
    late = business.last_order = business.last_order + 1
    business.add_order()
    _load_and_wait_a_day(shop, "sales")
    business.orders[late] = ("BER", 1)
    shop.send()


@mishap("customers", "emptied")
def table_truncated(shop):
    shop.send()
    shop.execute("shop.db", "delete from customer")


@mishap("suppliers", "stale")
def scheduled_extract_failed(shop):
    shop.send()
    shop.execute("crm.db", "drop table supplier")
    shop.project.ingest("crm")
