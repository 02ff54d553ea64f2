"""Orders with lines and taxes: their tables, and one set of them written in each layout."""

import csv
import io
import json
from decimal import Decimal
from textwrap import dedent, indent
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.parquet as pq

from support.loads import counts
from support.projects import Workshop

TABLES = """
    create table product (id integer primary key, sku varchar(20) not null unique);
    create table sales_order (
        id integer primary key,
        number varchar(20) not null unique,
        placed_on date,
        total numeric(10, 2)
    );
    create table order_line (
        id integer primary key,
        order_id bigint not null references sales_order,
        line_no integer not null,
        product_id bigint not null references product,
        qty integer not null check (qty > 0),
        serial varchar(20) unique,
        unique (order_id, line_no)
    );
    create table line_tax (
        id integer primary key,
        line_id bigint not null references order_line,
        code varchar(10) not null,
        rate integer,
        unique (line_id, code)
    );
    insert into product (sku) values ('A'), ('B'), ('C');
"""
LINE_RULES = "columns: {product_id: {from: sku, lookup: sku}}"


def order(number, total, *lines, **more):
    return {"number": number, "placed_on": "2027-01-05", "total": total, "lines": list(lines)} | more


def line(number, sku="A", qty=1, **more):
    return {"line_no": number, "sku": sku, "qty": qty} | more


def refuse(db, table, condition):
    """Have the database refuse the rows for which the condition on `new` holds."""
    for action in ("insert", "update"):
        name = f"no_{table}_{action}"
        if db.kind == "sqlite":
            body = f"when {condition} begin select raise(abort, 'unlucky'); end"
            db.execute(f"create trigger {name} before {action} on {table} {body}")
        elif db.kind == "mysql":
            body = f"if {condition} then signal sqlstate '45000' set message_text = 'unlucky'; end if"
            db.run(f"create trigger {name} after {action} on {table} for each row {body}")
        else:
            db.execute(f"""
                create function {name}() returns trigger language plpgsql as
                $$ begin if {condition} then raise 'unlucky'; end if; return new; end $$;
                create trigger {name} after {action} on {table} for each row execute function {name}()
            """)


def stored(db):
    """Each order's total and lines, with each line's product, quantity and taxes."""
    taxes, lines = {}, {}
    for line_id, code, rate in db.rows("select line_id, code, rate from line_tax"):
        taxes.setdefault(line_id, {})[code] = rate
    query = "select l.id, order_id, line_no, sku, qty from order_line l join product p on p.id = product_id"
    for id, order_id, number, sku, qty in db.rows(query):
        lines.setdefault(order_id, {})[number] = (sku, qty, *([taxes[id]] if id in taxes else []))
    return {
        number: (None if total is None else int(Decimal(str(total))), lines.get(id, {}))
        for id, number, total in db.rows("select id, number, total from sales_order")
    }


def whole_tables(db):
    return [
        db.rows(f"select * from {table} order by id") for table in ("sales_order", "order_line", "line_tax")
    ]


def outcomes(run):
    return {result.name: counts(result) for result in run.imports}


def as_json_lines(orders):
    return "".join(json.dumps(record) + "\n" for record in orders)


def as_json(orders):
    return json.dumps({"orders": orders}, indent=1)


def as_xml(orders):
    def element(name, value):
        if isinstance(value, list):
            item = "tax" if name == "taxes" else name.removesuffix("s")
            return f"<{name}>\n{''.join(element(item, inner) for inner in value)}</{name}>\n"
        if isinstance(value, dict):
            return f"<{name}>\n{''.join(element(*pair) for pair in value.items())}</{name}>\n"
        return f"<{name}>{escape(str(value))}</{name}>\n"

    return element("orders", orders)


def as_parquet(orders):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(orders), sink)
    return sink.getvalue().to_pybytes()


def as_flat(orders, repeats=True):
    """The order's columns repeat on each line, or stand on its first only."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["number", "placed_on", "total", "line_no", "sku", "qty"])
    for record in orders:
        for place, item in enumerate(record["lines"] or [{}]):
            head = [record[name] if repeats or not place else "" for name in ("number", "placed_on", "total")]
            writer.writerow([*head, *(item.get(name, "") for name in ("line_no", "sku", "qty"))])
    return text.getvalue()


def as_record_types(orders):
    return "".join(
        f"H,{record['number']},{record['placed_on']},{record['total']}\n"
        + "".join(f"lines,{item['line_no']},{item['sku']},{item['qty']}\n" for item in record["lines"])
        for record in orders
    )


# Each layout's file, how it is written, and what its import says of it.
LAYOUTS = {
    "json": ("orders.json", as_json, "", ""),
    "json lines": ("orders.jsonl", as_json_lines, "", ""),
    "xml": ("orders.xml", as_xml, "", ""),
    "parquet": ("orders.parquet", as_parquet, "", ""),
    "repeated": ("orders.csv", as_flat, "", "group_by: [number]"),
    "first only": ("orders.csv", lambda orders: as_flat(orders, repeats=False), "", "group_by: [number]"),
    "record types": (
        "orders.txt",
        as_record_types,
        ", record_types: {H: [number, placed_on, total], lines: [line_no, sku, qty]}",
        "",
    ),
}


class Orders(Workshop):
    """A project with the import `orders`."""

    def __init__(self, db, write):
        super().__init__(db, write)
        db.execute(TABLES)

    def set_up(self, layout="json lines", top="", lines="prune: true", rules=LINE_RULES, hooks=""):
        self.file, self.text_of, reading, grouping = LAYOUTS[layout]
        self.define(
            f"orders:\n  from: {{path: {self.file}{reading}}}\n  into: db.sales_order\n  {grouping}\n"
            + indent(dedent(top), "  ")
            + f"\n  children:\n    lines:\n      into: db.order_line\n      {rules}\n"
            + indent(dedent(lines), "      "),
            hooks,
        )
        return self

    def load(self, *orders, **options):
        return self.load_text(self.text_of(list(orders)), **options)

    def load_text(self, text, **options):
        self.write(self.file, text)
        return self.project.run("orders", **options)
