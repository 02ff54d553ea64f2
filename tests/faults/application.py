"""An application that writes to `stock` during a load, and knows what must come of that."""

import time
from collections import Counter
from contextlib import closing, suppress

import psycopg

from faults.shop import KEPT_PRODUCTS

OWN_LEVEL = 77  # no feed has it

_PICK = "update stock set picked = picked + 1 where (product_id, warehouse_id) = (%s, %s)"
# These two take effect only if they come before the load's own write, which must then prevail.
_RECOUNT = f"""
    update stock set available = {OWN_LEVEL}
     where (product_id, warehouse_id) = (%s, %s) and available = 10 and product_id %% 4 > 0
"""
_ADD = f"""
    insert into stock (product_id, warehouse_id, available) values (%s, %s, {OWN_LEVEL})
    on conflict do nothing
"""


class Application:
    def __init__(self):
        self._done = {statement: Counter() for statement in (_PICK, _RECOUNT, _ADD)}

    @property
    def writes(self):
        return sum(each.total() for each in self._done.values())

    def write(self, db, chance, goes_on):
        """In short transactions, which hold their locks for a moment, and give way after a short wait."""
        with closing(db.connect()) as connection:
            connection.execute("set lock_timeout = '100ms'")
            while goes_on():
                with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    for statement, key in self._transact(connection, chance):
                        self._done[statement][key] += 1

    def _transact(self, connection, chance):
        done = []
        with connection.transaction():
            for statement in chance.choices(list(self._done), k=chance.randint(1, 3)):
                product = chance.choice(KEPT_PRODUCTS)
                warehouse = 4 if statement == _ADD else chance.randint(1, 3)
                if connection.execute(statement, (product, warehouse)).rowcount:
                    done.append((statement, (f"P{product}", f"W{warehouse}")))
            time.sleep(chance.uniform(0, 0.03))
        return done

    def counts(self, counts):
        """The load updates the rows that the application has added first."""
        stock, added = counts["stock"], len(self._done[_ADD])
        return counts | {
            "stock": stock | {"inserted": stock["inserted"] - added, "updated": stock["updated"] + added}
        }

    def after_load(self, tables):
        return self._with_picks(tables, recounted=())

    def after_undo(self, tables):
        """All that the application wrote is there, as if there had been no load."""
        tables = self._with_picks(tables, self._done[_RECOUNT])
        tables["stock"].update((*key, OWN_LEVEL, 0, None) for key in self._done[_ADD])
        return tables

    def _with_picks(self, tables, recounted):
        stock = Counter()
        for (product, warehouse, available, picked, own_id), times in tables["stock"].items():
            key = product, warehouse
            level = OWN_LEVEL if key in recounted else available
            stock[*key, level, picked + self._done[_PICK][key], own_id] += times
        return tables | {"stock": stock}
