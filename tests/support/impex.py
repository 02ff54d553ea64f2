"""A small shop's tables, and running ImpEx text against them."""

from pathlib import Path

from inlade.model.results import OUTCOMES
from inlade.runs.ad_hoc import impex

SHOP = """
create table catalog (id integer primary key, code varchar(40) not null unique);
create table catalog_version (
    id integer primary key,
    catalog_id bigint not null references catalog (id),
    version varchar(40) not null,
    unique (catalog_id, version)
);
create table unit (id integer primary key, code varchar(40) not null unique);
create table category (
    id integer primary key,
    code varchar(40) not null unique,
    parent_id bigint references category (id)
);
create table product (
    id integer primary key,
    code varchar(40) not null,
    catalog_version_id bigint references catalog_version (id),
    unit_id bigint references unit (id),
    name_en varchar(40),
    name_de varchar(40),
    price numeric(10, 2),
    stock integer not null default 0 check (stock >= 0),
    status varchar(20),
    online date,
    unique (code, catalog_version_id)
);
create table product_categories (
    product_id bigint not null references product (id),
    category_id bigint not null references category (id),
    primary key (product_id, category_id)
);
create table product_keywords (
    id integer primary key,
    product_id bigint not null references product (id),
    value varchar(40),
    position integer not null
);
create table product_translation (
    product_id bigint not null references product (id),
    language varchar(10) not null,
    summary varchar(80),
    remarks varchar(80),
    primary key (product_id, language)
);
"""

BASICS = """
INSERT_UPDATE Catalog;code[unique=true]
;shop
INSERT_UPDATE CatalogVersion;catalog(code)[unique=true];version[unique=true]
;shop;Staged
;shop;Online
INSERT_UPDATE Unit;code[unique=true]
;pieces
;boxes
INSERT_UPDATE Category;code[unique=true]
;tools
;toys
;sale
"""


class Runner:
    def __init__(self, db, folder):
        self.db = db
        self.folder = folder

    def __call__(self, *texts, binding=None, **options):
        paths = [self.folder / f"{name}.impex" for name in "abc"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text.lstrip("\n"), encoding="utf-8")
        if binding:
            options["binding"] = self.folder / "binding.yaml"
            options["binding"].write_text(binding, encoding="utf-8")
        return self.files(*paths, **options)

    def files(self, *paths, **options):
        return impex.run(list(map(str, paths)), self.db.url, impex.ImpexOptions(**options))

    def rows(self, query):
        return sorted(self.db.rows(query), key=repr)


def outcomes(result):
    """Of all tables together, without the zeros."""
    assert not any(each.error for each in result.imports), result.imports[0].error
    totals = {name: sum(getattr(each, name) for each in result.imports) for name in OUTCOMES}
    assert sum(totals.values()) == sum(each.read for each in result.imports)
    return {name: count for name, count in totals.items() if count}


def reasons(result):
    found = [reason for each in result.imports for reason in each.reject_reasons]
    return sorted((each.line, each.column, each.reason, each.value) for each in found)


def rejects_of(result):
    return Path(next(each.rejects_file for each in result.imports if each.rejects_file)).with_suffix(".impex")


def dump(db, tables):
    return {table: sorted(db.rows(f"select * from {table}"), key=repr) for table in tables}
