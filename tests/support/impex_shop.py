"""Tables and ImpEx texts for the tests of ImpEx in projects."""

from types import SimpleNamespace

SCHEMA = """
    create table warehouse (id integer primary key, code text not null unique, name text);
    create table product (id integer primary key, code text not null unique, price numeric(8, 2));
    create table stock_level (
        id integer primary key,
        product_id bigint not null references product (id),
        warehouse_id bigint not null references warehouse (id),
        available integer,
        unique (product_id, warehouse_id)
    );
    create table note (id integer primary key, body text);
"""
WAREHOUSES = "INSERT_UPDATE Warehouse;code[unique=true];name\n;BER;Berlin\n"
PRODUCTS = "INSERT_UPDATE Product;code[unique=true]\n;A\n;B\n"
STOCK_HEADER = "INSERT_UPDATE StockLevel;product(code)[unique=true];warehouse(code)[unique=true];available"
STOCK = f"{STOCK_HEADER}\n;A;BER;1\n;B;BER;2\n"
LEVELS = [("A", "BER", 1), ("B", "BER", 2)]


def levels(db):
    return db.rows(
        "select p.code, w.code, available from stock_level s join product p on p.id = product_id "
        "join warehouse w on w.id = warehouse_id order by 1, 2"
    )


def counts(result):
    names = ("read", "inserted", "updated", "deleted", "unchanged", "rejected")
    return {name: count for name in names if (count := getattr(result, name))}


def tables_of(results):
    """From results as `--json` gives them."""
    return {own["table"]: (own["status"], counts(SimpleNamespace(**own))) for own in results}
