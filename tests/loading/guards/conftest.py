import pytest
from support.projects import Workshop

TABLES = """
    create table stock (id integer primary key, sku text not null unique, qty int, price int);
    create table log (id integer primary key, sku text, qty int, price int)
"""


@pytest.fixture
def shop(db, write):
    db.execute(TABLES)
    return Workshop(db, write)


@pytest.fixture
def lite_shop(lite, write):
    lite.execute(TABLES)
    return Workshop(lite, write)


@pytest.fixture
def feed():
    """A CSV of `count` rows. A cell is `{n}`, the row's number, unless a keyword gives another pattern."""

    def feed(count, headers="sku,qty,price", start=0, **cells):
        line = ",".join(cells.get(name, "{n}") for name in headers.split(","))
        return "\n".join([headers, *(line.format(n=n) for n in range(start, start + count))]) + "\n"

    return feed
