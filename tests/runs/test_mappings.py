"""What only a project file can ask of an import."""

import os

import pytest
from support.loads import ITEM, SHOP, counts, lines, rejected_lines, rejects

from inlade import UsageError
from inlade.state.store import History

CATALOGUE = """
    create table catalog (id integer primary key, code text not null unique);
    create table edition (id integer primary key, catalog_id bigint not null references catalog,
                          name text not null, label text, unique (catalog_id, name));
    create table product (id integer primary key, code text not null, edition_id bigint references edition,
                          unique (code, edition_id));
    create table price (id integer primary key, product_id bigint not null unique references product,
                        net integer);
"""
NESTED = """
    columns:
      product_id:
        if_unknown: {0}
        lookup:
          by:
            code: sku
            edition_id:
              if_unknown: {0}
              lookup:
                by: {{catalog_id: {{from: catalog, lookup: code, if_unknown: {0}}}, name: {{value: Online}}}}
                {1}
"""
LINKED = """
    create table product (id integer primary key, sku text not null unique, name text);
    create table tag (id integer primary key, code text not null unique);
    create table product_tag (product_id bigint references product, tag_id bigint references tag,
                              primary key (product_id, tag_id));
"""
TAGS = """
    select sku, code from product_tag join product p on p.id = product_id join tag t on t.id = tag_id
    order by 1, 2
"""


def test_every_origin_of_a_value(db, shop):
    if db.kind == "mysql" and not db.is_mariadb:
        pytest.skip("MySQL has no sequences")
    db.execute(
        """
        create table t (k text primary key, origin text, state text, total integer, active boolean, day date,
                        price numeric(6, 2), first_name text, note text, uid uuid,
                        serial_no bigint, secret text)
    """
        + ("; create sequence numbers" if db.kind != "sqlite" else "")
    )
    shop.one(
        "t",
        """
        columns:
          k: Code
          origin: {value: "007"}
          state: {default: new}
          total: {sql: "a::int + b::int"}
          active: {values: {Y: true, N: false}}
          day: {date_format: "%d.%m.%y"}
          price: {decimal: ",", round: true}
          first_name: {from: name, insert_only: true}
          note: {empty: keep}
          uid: {on_insert: "uuid()"}
          serial_no: {sequence: numbers}
          secret: false
        strict: true
    """,
    )
    header = "Code,state,a,b,active,day,price,name,note,secret"
    shop.run(lines(header, ['A,,1,2,Y,03.04.27,"1,005",Ann,hello,x']))
    uid = db.value("select uid from t")
    result = shop.run(lines(header, ['A,old,1,3,N,03.04.27,"1,005",Bea,,x', "B,,0,0,,,,,,"]))
    assert counts(result) == {"inserted": 1, "updated": 1}
    a, b = db.rows("select * from t order by k")
    assert [str(each) for each in a[5:7]] == ["2027-04-03", "1.01"]
    assert (*a[:5], *a[7:]) == ("A", "007", "old", 4, False, "Ann", "hello", uid, 1, None)
    assert (b[2], b[10]) == ("new", 2)


def test_an_expression_that_fails_or_would_round_costs_its_row(db, shop):
    db.execute(ITEM)
    shop.one("item", "columns: {qty: {sql: 'n::int * 2'}}")
    assert rejected_lines(shop.run("sku,n\nA,1\nB,x\nC,2.6\nD,\n")) == [3, 4]
    assert db.rows("select sku, qty from item order by sku") == [("A", 2), ("D", None)]


def test_filters_and_checks(db, shop):
    db.execute(ITEM + "insert into item (sku) values ('TEST'), ('OLD')")
    shop.one("item", "where: \"sku <> 'TEST'\"\nchecks: {sane: 'qty::int < 100'}\nprune: true")
    result = shop.run("sku,qty\nA,1\nTEST,x\nB,100\n,1\n")
    assert counts(result) == {"inserted": 1, "skipped": 2, "rejected": 1, "pruned": 1}
    assert rejects(result) == [(4, "qty", "fails the check sane: 100")]
    assert db.rows("select sku from item order by sku") == [("A",), ("TEST",)]


def test_nested_look_ups(db, shop):
    db.execute(
        CATALOGUE
        + """
        insert into catalog (code) values ('de'), ('fr');
        insert into edition (catalog_id, name) values (1, 'Staged'), (1, 'Online'), (2, 'Online');
        insert into product (code, edition_id) values ('A', 1), ('A', 2), ('A', 3)
    """
    )
    shop.one("price", NESTED.format("reject", ""))
    assert rejects(shop.run("sku,catalog,net\nA,de,1\nA,fr,2\nA,it,3\nB,de,4\n")) == [
        (4, "catalog", "no catalog with this code: it"),
        (5, "sku", "no product with this code, edition_id: B, de, Online"),
    ]
    assert db.rows("select product_id, net from price order by net") == [(2, 1), (3, 2)]


@pytest.mark.slow
def test_nested_parents_are_created_and_undone(db, shop):
    db.execute(CATALOGUE)
    shop.one("price", NESTED.format("create", "on_create: {label: {value: made}}"))
    feed = "sku,catalog,net\nA,de,1\nB,de,2\nA,fr,3\n"
    assert counts(shop.run(feed, dry_run=True)) == counts(shop.run(feed)) == {"inserted": 3}
    assert counts(shop.run(feed)) == {"unchanged": 3}
    assert db.rows("select name, label from edition") == [("Online", "made")] * 2
    assert counts(*shop.project.undo(2).imports) == {"deleted": 3 + 3 + 2 + 2}


def test_a_look_up_without_a_foreign_key_that_ignores_case(db, shop):
    db.execute(SHOP + ITEM)
    shop.one(
        "item",
        "columns: {note: {from: wh, lookup: {table: warehouse, by: code, returns: name, ignore_case: true}}}",
    )
    shop.run("sku,wh\nA,lyo\n")
    assert db.rows("select note from item") == [("Lyon",)]


def test_keys_that_ignore_case_and_match_null(db, shop):
    db.execute("create table t (sku text, lot text, qty integer); insert into t values ('Ä', null, 1)")
    shop.one("t", "key: {columns: [sku, lot], ignore_case: true, nulls_match: true}")
    assert counts(shop.run("sku,lot,qty\nä,,2\nä,1,3\n")) == {"inserted": 1, "updated": 1}
    assert db.rows("select * from t order by qty") == [("Ä", None, 2), ("ä", "1", 3)]


def test_a_late_old_file_overwrites_and_prunes_nothing_newer(db, shop):
    db.execute(ITEM)
    shop.one("item", "newer: qty\nprune: true")
    shop.run("sku,qty,note\nA,10,new\nB,9,x\nC,10,x\nD,1,x\n")
    result = shop.run("sku,qty,note\nA,9,old\nB,9,same time\nB,2,older\n")
    assert counts(result) == {"updated": 1, "superseded": 1, "skipped": 1, "pruned": 1}
    assert db.rows("select sku, note from item order by sku") == [
        ("A", "new"),
        ("B", "same time"),
        ("C", "x"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prune", "left"), [("prune: {within: [product_id]}", []), ("", [("A", "x"), ("B", "x")])]
)
def test_one_feed_fills_several_tables_and_is_staged_once(db, shop, home, prune, left):
    db.execute(LINKED)
    shop.define(f"""
        links:
          from: feed.csv
          into: db.product_tag
          split: tags
          columns: {{product_id: sku, tag_id: {{from: tags, lookup: code, if_unknown: create}}}}
          {prune}
        products: {{from: feed.csv, into: db.product}}
    """)
    shop.write("feed.csv", 'sku,name,tags\nA,a,"x, y"\nB,b,x\nC,c,"x,,x"\n')
    assert [each.name for each in shop.project.run("*").imports] == ["products", "links"]
    assert len(list(home.glob("lake/*/*"))) == 1
    shop.write("feed.csv", 'sku,name,tags\nA,a,"y,z"\nB,b,\n')
    assert shop.project.run("*").status == "succeeded"
    assert db.rows(TAGS) == sorted([("A", "y"), ("A", "z"), ("C", "x"), *left])


def test_order_settles_imports_that_need_nothing_of_each_other(lite, lite_shop):
    lite.execute(ITEM)
    lite_shop.define("""
        last: {from: feed.csv, into: db.item, order: 2, tags: [t], columns: {note: {value: last}}}
        first: {from: feed.csv, into: db.item, order: 1, tags: [t], columns: {note: {value: first}}}
    """)
    lite_shop.write("feed.csv", "sku\nA\n")
    lite_shop.project.run("tag:t")
    assert lite.value("select note from item") == "last"
    with pytest.raises(UsageError, match="Did you mean first"):
        lite_shop.project.run("frist")


def test_pruning_keeps_to_its_scope(db, shop):
    db.execute(SHOP + "insert into stock (sku, warehouse_id) values ('A', 1), ('A', 2), ('B', 2)")
    scope = "columns: {warehouse_id: {value: LYO, lookup: code}}\nprune: {scope: {warehouse_id: LYO}%s}"
    shop.one("stock", scope % "")
    assert counts(shop.run("sku\nB\n")) == {"unchanged": 1, "pruned": 1}
    shop.one("stock", scope % ", allow_empty: true")
    assert counts(shop.run("sku\n")) == {"pruned": 1}
    assert db.rows("select sku, warehouse_id from stock") == [("A", 1)]


def test_a_row_that_moves_to_another_scope_in_the_same_run_keeps_its_id(db, shop):
    db.execute(ITEM + "insert into item (sku, note) values ('A', 'one'), ('B', 'one'), ('C', 'one')")
    shop.define(
        "\n".join(
            f"{n}: {{from: {n}.csv, into: db.item, prune: {{scope: {{note: {n}}}}}}}" for n in ("one", "two")
        )
    )
    shop.write("one.csv", "sku\nA\n")
    shop.write("two.csv", "sku\nB\n")
    shop.project.run("*")
    assert db.rows("select id, note from item order by id") == [(1, "one"), (2, "two")]


@pytest.mark.parametrize(("new", "allowed"), [(18, True), (17, False)])
def test_the_limit_on_shrinkage_counts_new_rows(db, shop, new, allowed):
    db.execute(ITEM)
    shop.one("item", "prune: {max_shrink: 10%}")
    shop.run(lines("sku", [f"A{n}" for n in range(20)]))
    result = shop.run(lines("sku", [f"B{n}" for n in range(new)]))
    assert (result.status == "succeeded", db.value("select count(*) from item")) == (
        allowed,
        new if allowed else 20,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "is_gone"), [("active: false", "not active"), ("gone: now()", "gone is not null")]
)
def test_soft_deletion_is_cleared_when_the_row_returns(db, shop, setting, is_gone):
    db.execute(
        "create table t (k text primary key, active boolean not null default true, "
        "gone timestamptz, v integer)"
    )
    shop.one("t", f"version_column: v\nprune: {{set: {{{setting}}}}}")
    gone = f"select k, v from t where {is_gone}"
    shop.run("k\nA\nB\n")
    assert (counts(shop.run("k\nA\n")), db.rows(gone)) == ({"unchanged": 1, "pruned": 1}, [("B", 2)])
    assert counts(shop.run("k\nA\n")) == {"unchanged": 1}
    assert (counts(shop.run("k\nA\nB\n")), db.rows(gone)) == ({"unchanged": 1, "updated": 1}, [])
    shop.project.undo(4)
    assert db.rows(gone) == [("B", 4)]
    shop.project.undo(2)
    assert db.rows(gone) == []


@pytest.mark.parametrize(("pick", "outcomes", "qty"), [("all", 1, 10), ("newest", 1, 9), ("each", 2, 10)])
def test_picking_among_files(lite, lite_shop, pick, outcomes, qty):
    lite.execute(ITEM)
    lite_shop.define(f"it: {{from: {{path: 'in/*.csv', pick: {pick}}}, into: db.item}}")
    os.utime(lite_shop.write("in/day-10.csv", "sku,qty\nA,10\n"), (1, 1))
    lite_shop.write("in/day-9.csv", "sku,qty\nA,9\n")
    assert (len(lite_shop.project.run("it").imports), lite.value("select qty from item")) == (outcomes, qty)


@pytest.mark.slow
def test_the_history_lies_beside_the_project(lite, lite_shop, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("INLADE_HOME")
    lite.execute(ITEM)
    lite_shop.write("p/feed.csv", "sku,qty\nA,1\nB,x\n")
    lite_shop.write(
        "p/inlade.yaml",
        f"""
        version: 1
        connections: {{db: {{url: nowhere.db, aliases: {{test: '{lite.url}'}}}}}}
        imports: {{it: {{from: feed.csv, into: db.item, prune: true, rejects: bad.csv}}}}
    """,
    )
    run = ["run", "it", "-p", "p", "--alias", "test"]
    assert cli(*run).returncode == 3
    lite_shop.write("mended.csv", (tmp_path / "p/bad.csv").read_text().replace(",x", ",2"))
    assert cli(*run, "--from", "mended.csv").returncode == 0
    assert cli("undo", 1, "-p", "p").returncode == 0
    assert lite.rows("select sku from item") == [("B",)]
    with History(tmp_path / "p/.inlade") as history:
        assert len(history.runs()) == 3


@pytest.mark.parametrize(("options", "warnings"), [("", 1), ("where: code <> 'Total'", 0)])
def test_a_last_line_that_is_named_total_but_is_no_sum_is_pointed_out(lite_shop, options, warnings):
    lite_shop.db.execute("create table sales (code text primary key, qty int)")
    lite_shop.one("sales", options)
    result = lite_shop.run("code,qty\nA,1\nB,2\nTotal,4\n")
    assert (result.inserted, sum("Line 4" in each for each in result.warnings)) == (2 + warnings, warnings)
