from datetime import UTC, datetime, timedelta
from textwrap import dedent, indent

import pytest
import time_machine
from support.databases import SqliteDatabase

import inlade

ITEMS = "create table item (code text primary key, brand text, qty int, changed int)"
PRODUCTS = """
    create table brand (id integer primary key, code text not null unique);
    create table product (
        id integer primary key, code text not null unique, brand_id bigint references brand (id), qty int
    );
    insert into brand (code) values ('old')
"""


class Pipeline:
    """A project with the connections `erp` and `shop`, and the source `erp`."""

    def __init__(self, erp, shop, write):
        self.erp, self.shop, self.write = erp, shop, write

    def define(self, imports, source="", rest="", shop=""):
        text = (
            f"version: 1\nconnections:\n  erp: '{self.erp.url}'\n  shop: {{url: '{self.shop.url}', {shop}}}\n"
            f"sources:\n  erp: {{connection: erp, {source}}}\n{rest}\n"
            f"imports:\n{indent(dedent(imports), '  ')}"
        )
        self.project = inlade.Project.open(self.write("inlade.yaml", text))

    def products(self, options="", incremental="changed", **more):
        head = f"from: {{source: erp, table: item, incremental: {incremental}}}\ninto: shop.product\n"
        self.define("products:\n" + indent(f"{head}new_columns: ignore\n{dedent(options)}", "  "), **more)

    def put(self, code, qty, changed, brand="old"):
        self.erp.execute(f"""
            insert into item values ('{code}', '{brand}', {qty}, {changed})
            on conflict (code) do update
            set brand = excluded.brand, qty = excluded.qty, changed = excluded.changed
        """)

    def run(self, name="*", **options):
        (result,) = self.project.run(name, **options).imports
        return result

    def stock(self):
        return dict(self.shop.rows("select code, qty from product"))


@pytest.fixture
def pipeline_of(write):
    def pipeline_of(erp, shop):
        erp.execute(ITEMS)
        shop.execute(PRODUCTS)
        return Pipeline(erp, shop, write)

    return pipeline_of


@pytest.fixture
def erp(tmp_path):
    return SqliteDatabase(tmp_path / "erp.db")


@pytest.fixture
def flow(erp, db, pipeline_of):
    """From SQLite into each kind of target."""
    return pipeline_of(erp, db)


@pytest.fixture
def lite_flow(erp, lite, pipeline_of):
    return pipeline_of(erp, lite)


@pytest.fixture
def pg_flow(pg, lite, pipeline_of):
    """From PostgreSQL."""
    return pipeline_of(pg, lite)


@pytest.fixture
def wait_days(monkeypatch):
    """Moves this process's clock on. Retention gets all the time that it needs, however busy the machine."""
    monkeypatch.setattr("inlade.runs.retention.automatic._LEAST_SECONDS", 3600)
    with time_machine.travel(datetime.now(UTC)) as clock:
        yield lambda days: clock.shift(timedelta(days=days))
