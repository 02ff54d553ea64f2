"""The demo's shop: its tables, and three days of feeds."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from inlade.errors import StorageError, UsageError

MARKER = ".inlade-demo"

SCHEMA = """
create table warehouse (
    id   integer primary key,
    code text not null unique,
    name text not null
);
create table product (
    id    integer primary key,
    code  text not null unique,
    name  text not null,
    price numeric(8, 2) not null
);
create table stock_level (
    id           integer primary key,
    product_code text not null references product (code),
    warehouse_id integer not null references warehouse (id),
    available    integer not null check (available >= 0),
    unique (product_code, warehouse_id)
);
"""

FEEDS = {
    "monday/warehouse.csv": """\
code,name
BER,Berlin
LIS,Lisbon
""",
    "monday/product.csv": """\
code,name,price
0042,Kettle,39.90
0107,Teapot,24.50
0311,"Mug, blue",7.95
0560,Tea strainer,4.20
""",
    "monday/stock_level.csv": """\
product_code,warehouse,available
0042,BER,12
0042,LIS,5
0107,BER,30
0107,LIS,8
0311,BER,140
0311,LIS,75
""",
    "tuesday/stock_level.csv": """\
product_code,warehouse,available
0042,BER,9
0042,LIS,5
0107,BER,30
0107,LIS,2.6
0311,BER,140
0311,LIS,60
0560,BER,200
0560,OSL,50
""",
    "wednesday/stock_level.csv": """\
product_code,warehouse,available
0042,BER,9
0042,LIS,0
0107,BER,30
0107,LIS,26
0311,BER,140
0311,LIS,60
0560,BER,200
0560,LIS,50
""",
}


def build_shop(folder: Path) -> None:
    """Write an empty shop and its feeds. Only files that the demo made earlier are replaced."""
    with building(folder):
        for name, text in FEEDS.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for suffix in ("", "-journal", "-wal", "-shm"):
            (folder / f"shop.db{suffix}").unlink(missing_ok=True)
        with closing(sqlite3.connect(folder / "shop.db")) as connection:
            connection.executescript(SCHEMA)


@contextmanager
def building(folder: Path) -> Iterator[None]:
    """Claim the folder for the demo, and turn a failure to write in it into a `StorageError`."""
    try:
        _claim(folder)
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StorageError(
            f"Cannot build the demo in {folder}: {error}.\nRun it in a folder that you can write to."
        ) from error


def _claim(folder: Path) -> None:
    if (folder / MARKER).is_file():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} is here already, and the demo did not make it.\n"
            "Move it away, or run the demo in another folder."
        )
    folder.mkdir(exist_ok=True)
    (folder / MARKER).write_text("`inlade demo` made this folder, and may write its files again.\n")
