"""The tables, feeds and plan that every round loads."""

import json

SCHEMA = """
    create table warehouse (id serial primary key, code text not null unique, name text not null);
    create table product (
        id serial primary key, code text not null unique, price numeric(8, 2) not null,
        version integer not null default 1
    );
    create table stock (
        id serial primary key,
        product_id integer not null references product,
        warehouse_id integer not null references warehouse,
        available integer not null check (available >= 0),
        picked integer not null default 0,  -- the application's own
        unique (product_id, warehouse_id)
    );
    create table sale (
        id serial primary key, receipt text not null, product_id integer not null references product,
        quantity integer not null
    );
    create table sales_order (id serial primary key, number text not null unique, units integer not null);
    create table order_line (
        id serial primary key, order_id integer not null references sales_order, line_no integer not null,
        product_id integer not null references product, quantity integer not null,
        unique (order_id, line_no)
    );
    create table journal (what text not null);
"""
START = """
    truncate warehouse, product, stock, sale, sales_order, order_line, journal restart identity;
    insert into warehouse (code, name) select 'W' || n, 'Depot ' || n from generate_series(1, 4) n;
    insert into product (code, price) select 'P' || n, n from generate_series(1, 400) n;
    insert into stock (product_id, warehouse_id, available)
        select p, w, 10 from generate_series(1, 400) p, generate_series(1, 3) w;
    insert into sale (receipt, product_id, quantity) select 'OLD' || n, n, 1 from generate_series(1, 100) n;
    insert into sales_order (number, units) select 'O' || n, 2 from generate_series(1, 100) n;
    insert into order_line (order_id, line_no, product_id, quantity)
        select n, l, n + 300 * (l - 1), 1 from generate_series(1, 100) n, generate_series(1, 2) l;
    analyze warehouse, product, stock, sale, sales_order, order_line
"""
KEPT_PRODUCTS = range(1, 381)
_PRODUCTS = [*KEPT_PRODUCTS, *range(401, 501)]

PROJECT = """
version: 1
connections: {{db: {{url: '{target}', lock_timeout: 20s}}}}
state: '{state}'
lake: '{lake}'
lease: {lease}s
imports:
  warehouses: {{from: warehouses.csv, into: db.warehouse}}
  products: {{from: products.csv, into: db.product, prune: true, version_column: version{flow_parts}}}
  stock:
    from: stock.csv
    into: db.stock
    columns: {{product_id: {{from: product, lookup: code}}, warehouse_id: {{from: warehouse, lookup: code}}}}
    prune: true
    partitions: 2
    {stock_parts}
    after: hooks:count_changes
  sales:
    from: sales.csv
    into: db.sale
    mode: append
    columns: {{product_id: {{from: product, lookup: code}}}}
    partitions: 2
    transform: hooks:tidy
    {parts}
  orders:
    from: orders.jsonl
    into: db.sales_order
    prune: true
    partitions: 2
    {parts}
    children:
      lines:
        into: db.order_line
        columns: {{line_no: {{position: true}}, product_id: {{from: product, lookup: code}}}}
        prune: true
plans:
  nightly:
    imports: ["*"]
    after: {{sql: "insert into journal values ('loaded')", connection: db}}
"""
# What fills the project's gaps, for rounds in one transaction and for those with `commit_every`.
WHOLE = {"parts": "", "flow_parts": "", "stock_parts": "writers: 2"}
IN_PARTS = {
    "parts": "commit_every: 100",
    "flow_parts": ", commit_every: 40",
    "stock_parts": "commit_every: 150",
}
HOOKS = """
def tidy(row):
    return row | {"receipt": row["receipt"].upper()}

def count_changes(context):
    note(context.run, sum(1 for _ in context.changes()))
"""


def _order(number, *lines):
    items = [{"product": product, "quantity": quantity} for product, quantity in lines]
    return json.dumps({"number": f"O{number}", "units": sum(units for _, units in lines), "lines": items})


FEEDS = {
    "warehouses.csv": ["code,name", "W1,Depot 1", "W2,Harbour", "W3,Depot 3", "W4,Depot 4", "W5,Airport"],
    "products.csv": [
        "code,price",
        "P1,0.01",
        *(f"P{n},{n}.{50 if n % 2 else 0}" for n in _PRODUCTS),
        *(f"BAD{n},dear" for n in range(10)),
    ],
    "stock.csv": [
        "product,warehouse,available",
        *(f"P{n},W{w},{10 + n % 4}" for n in _PRODUCTS for w in (1, 2, 3, 4 if n <= 400 else 5)),
        *(f"P{n},NOWHERE,1" for n in range(1, 21)),
    ],
    "sales.csv": [
        "receipt,product,quantity",
        *(f"r{n // 2},P{_PRODUCTS[n // 2]},{1 + n // 2 % 5}" for n in range(600)),  # each line twice
        *(f"r{n},UNKNOWN,1" for n in range(30)),
    ],
    "orders.jsonl": [
        *(_order(n, (f"P{n}", 2 - n % 2), (f"P{300 + n}", 1)) for n in range(1, 81)),
        *(_order(n, (f"P{n}", 2 - n % 2)) for n in range(81, 96)),  # their other product is pruned
        *(_order(n, (f"P{300 + n}", 1), ("P1", 2)) for n in range(101, 151)),
        *(_order(n, ("P1", 1), ("UNKNOWN", 1)) for n in range(151, 156)),
    ],
}

# Worked out from the feeds and the start, not taken from a run.
COUNTS = {
    "warehouses": {"read": 5, "inserted": 1, "updated": 1, "unchanged": 3},
    "products": {"read": 491, "inserted": 100, "updated": 190, "unchanged": 190}
    | {"superseded": 1, "rejected": 10, "pruned": 20},
    "stock": {"read": 1940, "inserted": 780, "updated": 855, "unchanged": 285}
    | {"rejected": 20, "pruned": 60},
    "sales": {"read": 630, "inserted": 600, "rejected": 30},
    "orders": {"read": 150, "inserted": 50, "updated": 48, "unchanged": 47, "rejected": 5, "pruned": 5},
    "orders.lines": {"read": 285, "inserted": 100, "updated": 47, "unchanged": 128}
    | {"rejected": 10, "pruned": 25},
}
