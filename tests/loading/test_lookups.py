"""Codes that are resolved to foreign keys, on every target."""

import pytest
from support.loads import LINKS, SHOP, TREE, counts, lines, rejected_lines, rejects

STOCK = "select sku, warehouse_id from stock order by sku"
TENANTS = """
    create table tenant (id integer primary key, code text unique);
    create table site (tenant_id bigint references tenant, id bigint, code text,
                       primary key (tenant_id, id), unique (tenant_id, code));
    create table bin (tenant_id bigint not null references tenant, site_id bigint, code text unique,
                      foreign key (tenant_id, site_id) references site);
    insert into tenant (code) values ('one'), ('two');
    insert into site values (1, 10, 'N'), (2, 20, 'N');
"""


@pytest.mark.parametrize(
    ("feed", "mapping"),
    [
        ("sku,warehouse\nA,LYO", {}),
        ("sku,warehouse(name)\nA,Lyon", {}),
        ("sku,Warehouse Code\nA,LYO", {}),
        ("sku,warehouse_id\nA,2", {}),
        ("sku,wh\nA,LYO", {"warehouse_id": "wh"}),
        ("sku,wh\nA,Lyon", {"warehouse_id(name)": "wh"}),
        ("sku,wh\nA,2", {"warehouse_id(id)": "wh"}),
    ],
)
def test_each_way_to_name_a_parent(db, load, feed, mapping):
    db.execute(SHOP)
    assert counts(load("stock", feed, map=mapping, strict=True)) == {"inserted": 1}
    assert db.rows(STOCK) == [("A", 2)]


def test_unknown_and_ambiguous_parents_are_rejected(db, load):
    db.execute(SHOP + "insert into warehouse (code, name) values ('LY2', 'Lyon')")
    assert rejects(load("stock", "sku,warehouse(name)\nA,Hamburg\nB,Oslo\nC,Lyon\n")) == [
        (3, "warehouse(name)", "no warehouse with this name: Oslo"),
        (4, "warehouse(name)", "more than one warehouse with this name: Lyon"),
    ]
    assert rejects(load("stock", "sku,warehouse_id\nA,1\nB,99\n")) == [
        (3, "warehouse_id", "no warehouse with this id: 99")
    ]


def test_a_look_up_by_two_columns(db, load):
    db.execute("""
        create table lot (id integer primary key, sku text, batch integer, unique (sku, batch));
        create table pick (code text primary key, lot_id bigint references lot);
        insert into lot (sku, batch) values ('A', 1), ('A', 2)
    """)
    result = load("pick", "code,s,b\nP,A,02\nQ,A,3\nR,,\n", map={"lot_id(sku,batch)": "s,b"})
    assert rejected_lines(result) == [3]
    assert db.rows("select * from pick order by 1") == [("P", 2), ("R", None)]


def test_a_composite_foreign_key_is_narrowed_by_its_other_column(db, load):
    db.execute(TENANTS)
    assert rejected_lines(load("bin", "code,tenant,site\nX,one,N\nY,two,N\nZ,two,S\n")) == [4]
    assert rejected_lines(load("bin", "code,tenant_id,site_id\nV,1,10\nW,1,20\n")) == [3]
    assert db.rows("select * from bin order by code") == [(1, 10, "V"), (1, 10, "X"), (2, 20, "Y")]


def test_children_may_come_before_their_parents(db, load):
    db.execute(TREE)
    feed = "code,parent\nBIN,AISLE\nAISLE,SITE\nSITE,"
    assert counts(load("node", feed, dry_run=True)) == counts(load("node", feed)) == {"inserted": 3}
    assert db.rows(LINKS) == [("AISLE", "SITE"), ("BIN", "AISLE"), ("SITE", None)]
    assert counts(load("node", feed)) == {"unchanged": 3}
    assert counts(load("node", "code,parent\nSITE,LAND\nLAND,")) == {"inserted": 1, "updated": 1}
    assert ("SITE", "LAND") in db.rows(LINKS)


def test_rows_may_refer_to_themselves_and_each_other(db, load):
    db.execute(TREE.replace("parent_id bigint", "parent_id bigint not null"))
    assert counts(load("node", "code,parent\nLEAF,A\nA,B\nB,A\nROOT,ROOT\n")) == {"inserted": 4}
    assert db.rows(LINKS) == [("A", "B"), ("B", "A"), ("LEAF", "A"), ("ROOT", "ROOT")]


def test_self_references_by_the_feeds_own_ids(db, load):
    db.execute(TREE)
    assert counts(load("node", "id,code,parent_id\n3,C,2\n2,B,1\n1,A,\n", key="id")) == {"inserted": 3}
    assert db.rows(LINKS) == [("A", None), ("B", "A"), ("C", "B")]


def test_a_rejected_parent_takes_its_descendants_along(db, load):
    db.execute(TREE.replace("code text", "code text check (code <> 'BAD')"))
    result = load("node", "code,parent\nC,B\nB,BAD\nBAD,\nOK,\nD,NONE\nE,D\n")
    assert rejected_lines(result) == [2, 3, 4, 6, 7]
    assert db.rows(LINKS) == [("OK", None)]


def test_a_deep_chain(db, load):
    db.execute(TREE)
    load("node", lines("code,parent", [f"N{n:03},N{n + 1:03}" for n in range(200)] + ["N200,"]))
    assert db.rows(LINKS) == [(f"N{n:03}", f"N{n + 1:03}" if n < 200 else None) for n in range(201)]


def test_unknown_parents_can_be_created(db, load):
    db.execute(SHOP)
    feed = "sku,warehouse,qty\nA,OSL,1\nB,OSL,1\nC,HAM,1\nD,ROM,-1\n"
    options = {"if_unknown": {"warehouse_id": "create"}}
    assert counts(load("stock", feed, dry_run=True, **options)) == {"inserted": 3, "rejected": 1}
    result = load("stock", feed, **options)
    assert result.warnings == ("1 row of warehouse was created for unknown look-up values.",)
    assert db.rows("select id, code from warehouse order by id") == [(1, "HAM"), (2, "LYO"), (3, "OSL")]
    assert db.rows(STOCK) == [("A", 3), ("B", 3), ("C", 1)]


def test_a_parent_that_cannot_be_created_costs_its_children(db, load):
    db.execute(SHOP.replace("code text not null", "code text check (length(code) = 3)"))
    result = load("stock", "sku,warehouse\nA,OSLO\nB,OSL\nC,OSLO\n", if_unknown={"warehouse_id": "create"})
    assert rejected_lines(result) == [2, 4]
    assert "its warehouse cannot be created" in rejects(result)[0][2]


def test_an_unknown_value_can_be_skipped(db, load):
    db.execute(TREE)
    load("node", "code,parent\nA,\nB,A\n")
    result = load("node", "code,parent\nB,NONE\nC,NONE\n", if_unknown={"parent_id": "skip_value"})
    assert counts(result) == {"inserted": 1, "unchanged": 1}
    assert "2 values skipped" in result.warnings[0]
    assert db.rows(LINKS) == [("A", None), ("B", "A"), ("C", None)]


def test_a_code_is_never_taken_for_the_generated_id_of_its_parent(db, load):
    db.execute("""
        create table product (id integer primary key, code text not null unique);
        create table price (k text primary key, product_code text references product (code));
        insert into product (code) values ('2'), ('1')
    """)
    assert counts(load("price", "k,sku\na,1\n", map={"product_code": "sku"})) == {"inserted": 1}
    assert db.rows("select * from price") == [("a", "1")]
