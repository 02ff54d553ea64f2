"""Previews, history and undo, and what the database or another session may do meanwhile."""

import json
import threading
import time
from contextlib import closing, contextmanager
from functools import partial

import pytest
from support.impex import SHOP, Runner, dump, outcomes, reasons

import inlade
from inlade.impex.interpreter.script import Script
from inlade.runs.ad_hoc import impex

TABLES = ("category", "product", "product_categories", "product_keywords", "product_translation", "unit")
FIRST = """
INSERT Product;code;unit(code);categories(code);keywords;summary[lang=en]
;saw;pieces;tools;a,b;Cuts
;axe;boxes;tools,toys;c;Chops
"""
SECOND = """
INSERT_UPDATE Product;code[unique=true];unit(code);categories(code);keywords;summary[lang=en]
;saw;litres;saws;b,a;Cuts well
;awl;boxes;sale;d;Pierces
;adze;gone
INSERT Category;code;parent(code)
;saws;blades
;blades;saws
INSERT Unit;code
;litres
REMOVE Product;code[unique=true]
;axe
"""
STOCK = "b2ctelcospastore/sampledata/productCatalogs/telcospaProductCatalog/products-pos-stocklevels.impex"


@contextmanager
def committed_once_waited_for(pg, statement):
    def commit(other):
        deadline = time.monotonic() + 30
        while not pg.value("select count(*) from pg_locks where not granted") and time.monotonic() < deadline:
            time.sleep(0.02)
        other.execute("commit")

    with closing(pg.connect()) as other:
        other.execute(f"begin; {statement}")
        committer = threading.Thread(target=commit, args=[other])
        committer.start()
        yield
        committer.join()


@pytest.mark.slow
def test_a_dry_run_foretells_the_run_and_undo_takes_that_back(shop):
    shop(FIRST)
    before = dump(shop.db, TABLES)

    preview = shop(SECOND, dry_run=True)
    assert dump(shop.db, TABLES) == before
    done = shop(SECOND)
    after = dump(shop.db, TABLES)
    undone = inlade.undo(done.run, into=shop.db.url)

    assert outcomes(preview) == outcomes(done) == {"inserted": 4, "updated": 1, "deleted": 1, "rejected": 1}
    assert reasons(preview) == reasons(done)
    assert {(each.action, each.line) for each in preview.imports[0].changes} >= {("update", 2), ("insert", 3)}
    assert undone.status == "succeeded"
    assert dump(shop.db, TABLES) == before != after
    inlade.undo(undone.run, into=shop.db.url)
    assert dump(shop.db, TABLES) == after


def test_a_second_run_writes_nothing(shop):
    text = FIRST.replace("INSERT Product;code", "INSERT_UPDATE Product;code[unique=true]")
    shop(text)
    markers = shop.db.value("select count(*) from inlade_ledger")

    assert outcomes(shop(text)) == {"unchanged": 2}
    assert shop.db.value("select count(*) from inlade_ledger") == markers


def test_a_trigger_refuses_one_line_and_feeds_a_later_one(lite_shop):
    lite_shop.db.execute("""
        create trigger picky before insert on unit when new.code = 'bad' begin select raise(abort, 'no'); end;
        create trigger feeds after insert on unit begin insert into category (code) values (new.code); end
    """)

    result = lite_shop(
        "INSERT Unit;code\n;a\n;bad\n;b\nINSERT_UPDATE Category;code[unique=true];parent(code)\n;a;b"
    )

    assert outcomes(result) == {"inserted": 2, "updated": 1, "rejected": 1}
    assert [line for line, *_ in reasons(result)] == [3]


@pytest.mark.parametrize(
    "statement",
    ["insert into category (code) values ('new')", "update category set code = 'gone' where code = 'toys'"],
)
def test_another_sessions_write_is_seen(pg, tmp_path, statement):
    pg.execute(SHOP + "insert into category (code) values ('tools'), ('toys')")

    with committed_once_waited_for(pg, statement):
        result = Runner(pg, tmp_path)(
            "INSERT_UPDATE Category;code[unique=true];parent(code)\n;new;tools\n;toys;tools"
        )

    assert outcomes(result) == ({"updated": 2} if "insert" in statement else {"inserted": 2})
    assert sorted(pg.rows("select code from category where parent_id is not null")) == [("new",), ("toys",)]


def test_a_child_that_another_session_adds_is_not_lost_to_a_cascade(pg, tmp_path):
    pg.execute("""
        create table unit (id integer primary key, code text);
        create table price (unit_id bigint references unit on delete cascade, amount integer);
        insert into unit (code) values ('pieces'), ('boxes')
    """)

    with committed_once_waited_for(pg, "insert into price values (1, 5)"):
        result = Runner(pg, tmp_path)("REMOVE Unit;code[unique=true]\n;pieces\n;boxes")

    assert outcomes(result) == {"deleted": 1, "rejected": 1}
    assert pg.rows("select * from price") == [(1, 5)]


def test_a_label_does_not_pass_to_a_row_that_gets_the_same_id(lite_shop, monkeypatch):
    monkeypatch.setattr(impex, "Script", partial(Script, window_lines=1))

    result = lite_shop("""
INSERT Unit;&u;code
;old;litres
REMOVE Unit;code[unique=true]
;litres
INSERT Unit;code
;metres
INSERT Product;code;unit(&u)
;saw;old
""")

    assert reasons(result) == [(8, "unit", "no row has this &u", "old")]


def test_the_lines_of_a_removed_row_do_not_pass_to_one_that_gets_its_id(lite_shop, monkeypatch):
    monkeypatch.setattr(impex, "Script", partial(Script, window_lines=1))

    lite_shop("""
INSERT_UPDATE Product;code[unique=true];unit(code);stock
;saw;litres;<ignore>
;axe;;9
REMOVE Product;code[unique=true]
;axe
INSERT Product;code
;saw
INSERT Unit;code
;litres
""")

    assert lite_shop.rows("select code, stock from product") == [("saw", 0)]


def test_a_file_or_database_that_cannot_be_read_is_a_failed_run(lite_shop, cli, write):
    write("a.impex", "INSERT Unit;code\n;Stück".encode("cp1252"))
    write("empty.impex", "# nothing yet")

    failed = cli("impex", "a.impex", "--into", lite_shop.db.url, "--json")
    checked = cli("impex", "--check", "a.impex", "--json")
    named = cli("impex", "a.impex", "--into", lite_shop.db.url, "--encoding", "cp1252")
    empty = cli("impex", "empty.impex", "--into", lite_shop.db.url)

    assert (failed.returncode, json.loads(failed.stdout)["status"]) == (1, "failed")
    assert "a.impex, line 2" in failed.stderr
    assert [each["line"] for each in json.loads(checked.stdout)["files"][0]["errors"]] == [2]
    assert (named.returncode, empty.returncode) == (0, 0)
    assert "no rows" in empty.stderr


def test_it_runs_through_a_pooler(pooled, tmp_path):
    pooled.execute(SHOP)

    assert outcomes(Runner(pooled, tmp_path)("INSERT Category;code;parent(code)\n;a;b\n;b")) == {
        "inserted": 2
    }


def test_the_telco_stores_stock_levels(run, shared_data):
    [path] = (shared_data / "impex-samples").glob(f"**/{STOCK}")
    default = "`default`" if run.db.kind == "mysql" else '"default"'
    run.db.execute(f"""
        create table vendor (id integer primary key, code varchar(40) unique);
        create table warehouse (
            id integer primary key, code varchar(80) unique, vendor_id bigint references vendor (id),
            {default} boolean
        );
        create table stock_level (
            id integer primary key, product_code varchar(80), warehouse_id bigint references warehouse (id),
            available integer, in_stock_status varchar(20), over_selling integer, pre_order integer,
            reserved integer
        );
        insert into vendor (code) values ('telcospa')
    """)

    first, second = run.files(path), run.files(path)

    assert [(each.table.split(".")[-1], each.read, each.inserted) for each in first.imports] == [
        ("warehouse", 5, 5),
        ("stock_level", 156, 156),
    ]
    assert outcomes(second) == {"unchanged": 161}
    assert run.db.value("select count(*) from stock_level where in_stock_status is not null") == 156


def test_the_command_runs_logs_and_reports(lite_shop, cli, write):
    write("in/1.impex", '#% impex.info("Units");\nINSERT Unit;code\n;litres')
    write("in/2.impex", "INSERT Product;code;unit(code)\n;saw;litres\n;=axe;gone")

    done = cli("impex", "in", "--into", lite_shop.db.url, "--json", "--rejects", "left.csv")

    result = json.loads(done.stdout)
    assert done.returncode == 3
    assert [(each["table"], each["inserted"], each["rejected"]) for each in result["imports"]] == [
        ("unit", 1, 0),
        ("product", 1, 1),
    ]
    assert "1.impex, line 1: Units" in done.stderr
    assert "in/2.impex,3,unit,no unit with this code ('gone')" in (lite_shop.folder / "left.csv").read_text()
    assert ";=axe;gone" in (lite_shop.folder / "left.impex").read_text()
    assert "no unit with this code" in cli("show", result["run"]).stdout
    refused = cli("impex", "left.impex", "--into", lite_shop.db.url, "--rejects", "left.csv")
    assert (refused.returncode, "would overwrite" in refused.stderr) == (2, True)


def test_a_script_stops_the_run_unless_it_is_skipped(lite_shop, cli, write):
    write(
        "a.impex",
        "INSERT Unit;code\n;litres\n#% doSomething();\n$START_USERRIGHTS\nType;UID\n$END_USERRIGHTS",
    )

    stopped = cli("impex", "a.impex", "--into", lite_shop.db.url)
    assert len(lite_shop.rows("select * from unit")) == 2
    skipped = cli("impex", "a.impex", "--into", lite_shop.db.url, "--skip-scripts")

    assert (stopped.returncode, skipped.returncode) == (2, 0)
    for done in (stopped, skipped):
        assert "a.impex, line 3: " in done.stderr
        assert "a.impex, line 4: " in done.stderr
    assert len(lite_shop.rows("select * from unit")) == 3


def test_check_needs_no_database(cli, write):
    write("good.impex", "INSERT Unit;code[translator=Mine]\n;litres")
    write("bad.impex", ";row\n")

    good, both = (
        cli("impex", "--check", "good.impex"),
        cli("impex", "--check", "good.impex", "bad.impex", "--json"),
    )

    assert (good.returncode, both.returncode) == (0, 1)
    assert good.stdout.startswith("good.impex: 1 header, 1 row\n  line 1, unsupported: ")
    assert [
        (each["path"], len(each["errors"]), len(each["unsupported"]))
        for each in json.loads(both.stdout)["files"]
    ] == [
        ("good.impex", 0, 1),
        ("bad.impex", 1, 0),
    ]


def test_a_scaffold_is_saved_and_takes_its_files(lite, cli, write, tmp_path):
    write("a.impex", "INSERT_UPDATE Product;code[unique=true];unit(code)\n;saw;pieces")

    printed = cli("impex", "--scaffold", "a.impex")
    saved = cli("impex", "--scaffold", "a.impex", "--into", lite.url, "--out", "shop", "--json")
    lite.execute((tmp_path / "shop" / "schema.sql").read_text())
    done = cli("impex", "shop/missing.impex", "a.impex", "--into", lite.url, "--binding", "shop/binding.yaml")

    assert "a.impex, line 2: Unit code=pieces" in printed.stdout
    assert [each["key"] for each in json.loads(saved.stdout)["missing"]] == [{"code": "pieces"}]
    assert done.returncode == 0
    assert lite.rows("select p.code, u.code from product p join unit u on u.id = unit_id") == [
        ("saw", "pieces")
    ]
    assert cli("impex", "--scaffold", "a.impex", "--out", "shop").returncode == 2
