"""An application that goes on changing rows of `item` during a load, each transaction in key order."""

import random
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import psycopg
import pymysql


@dataclass
class Traffic:
    hits: Counter = field(default_factory=Counter)  # what the committed transactions added, by id
    errors: list = field(default_factory=list)
    durations: list = field(default_factory=list)  # of each transaction, in seconds


@contextmanager
def clients(connect, ids, count=4, pause=0.002, locks_first=False):
    """`connect` gives a connection in autocommit mode. Each client has committed before the block starts."""
    traffic, stopping, mutex = Traffic(), threading.Event(), threading.Lock()
    started = threading.Barrier(count + 1, timeout=60)

    def transact(cursor, chosen):
        began = time.monotonic()
        try:
            cursor.execute("begin")
            for row in chosen:
                if locks_first:
                    cursor.execute("select hits from item where id = %s for update", [row])
                cursor.execute("update item set hits = hits + 1 where id = %s", [row])
                time.sleep(pause)
            cursor.execute("commit")
        except (psycopg.Error, pymysql.Error) as error:
            traffic.errors.append(error)
            cursor.execute("rollback")
        else:
            with mutex:
                traffic.hits.update(chosen)
        traffic.durations.append(time.monotonic() - began)

    def client(seed):
        chance = random.Random(seed)
        with closing(connect()) as connection:
            cursor = connection.cursor()
            transact(cursor, [ids[0]])
            started.wait()
            while not stopping.is_set():
                transact(cursor, [ids[place] for place in sorted(chance.sample(range(len(ids)), 3))])

    threads = [threading.Thread(target=client, args=[seed]) for seed in range(count)]
    for thread in threads:
        thread.start()
    try:
        started.wait()
        yield traffic
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def shuffled_rows(ids):
    """Return the statement that fills `item`, in the order of neither the ids nor the codes."""
    chance = random.Random(1)
    rows = [
        f"({row!r}, 'S{code}', 0, 0)"
        for row, code in zip(ids, chance.sample(range(len(ids)), len(ids)), strict=True)
    ]
    chance.shuffle(rows)
    return f"insert into item (id, sku, qty, hits) values {', '.join(rows)}"
