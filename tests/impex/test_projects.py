"""ImpEx as an import of a project, run in this process."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.file_servers import web_server
from support.impex_shop import (
    LEVELS,
    PRODUCTS,
    SCHEMA,
    STOCK,
    STOCK_HEADER,
    WAREHOUSES,
    counts,
    levels,
    tables_of,
)
from support.sites import Site, statuses

import inlade
from inlade.tools.check.project import check_project

WHOLE = "imports: {shop: {from: shop.impex, into: db, impex: true}}"
MIXED = """
    imports:
      stock: {from: stock.impex, into: db, impex: true}
      products: {from: products.csv, into: db.product}
      warehouses: {from: warehouses.impex, into: db, impex: true}
"""


@pytest.fixture
def shop(lite_site, monkeypatch):
    monkeypatch.chdir(lite_site.folder)
    lite_site.db.execute(SCHEMA)
    lite_site.write("shop.impex", STOCK + WAREHOUSES + PRODUCTS)
    lite_site.write("stock.impex", STOCK)
    lite_site.write("warehouses.impex", WAREHOUSES)
    lite_site.write("products.csv", "code\nA\nB\n")
    return lite_site


def findings(site):
    report = check_project(site.folder / "inlade.yaml")
    return [(each.severity, each.place.line, each.message) for each in report.findings]


@pytest.mark.slow
def test_a_dry_run_a_run_a_second_run_and_an_undo(db, tmp_path, write):
    db.execute(SCHEMA)
    write("shop.impex", STOCK + WAREHOUSES + PRODUCTS)
    with closing(Site(db, tmp_path, write)) as site:
        site.define(WHOLE)
        assert findings(site) == []
        dry = site.project.run("shop", dry_run=True).imports
        assert list(map(counts, dry)) == [{"read": rows, "inserted": rows} for rows in (2, 1, 2)]
        assert db.rows("select * from product") == []
        first = site.project.run("shop")
        assert (list(map(counts, first.imports)), levels(db)) == (list(map(counts, dry)), LEVELS)
        assert [own.table for own in first.imports] == ["stock_level", "warehouse", "product"]
        again = site.project.run("shop").imports
        assert list(map(counts, again)) == [{"read": rows, "unchanged": rows} for rows in (2, 1, 2)]
        assert site.project.undo(first.run).status == "succeeded"
        assert [db.rows(f"select * from {name}") for name in ("stock_level", "product")] == [[], []]


@pytest.mark.parametrize("command", [("run", "shop"), ("impex", "shop.impex")], ids=" ".join)
def test_both_commands_count_by_table_and_so_do_the_history_and_an_undo(shop, cli, command):
    shop.write(
        "shop.impex", STOCK + ";C;BER;3\n" + WAREHOUSES + PRODUCTS + "UPDATE Product;code[unique=true]\n;D"
    )
    shop.define(WHOLE)
    into = ("--into", shop.db.url) * (command[0] == "impex")
    wanted = {
        "stock_level": ("partial", {"read": 3, "inserted": 2, "rejected": 1}),
        "warehouse": ("succeeded", {"read": 1, "inserted": 1}),
        "product": ("partial", {"read": 3, "inserted": 2, "rejected": 1}),
    }

    dry, done = (json.loads(cli(*command, *into, "--json", *how).stdout) for how in (["--dry-run"], []))
    shown = json.loads(cli("show", done["run"], "--json").stdout)
    listed = json.loads(cli("runs", "--json").stdout)[0]
    assert [tables_of(run["imports"]) for run in (dry, done, shown, listed)] == [wanted] * 4
    assert [own["name"] for own in done["imports"]] == (list(wanted) if into else ["shop"] * 3)
    assert [[reason["line"] for reason in own["reject_reasons"]] for own in shown["imports"]] == [
        [4],
        [],
        [11],
    ]
    assert ["To mend" in str(own["warnings"]) for own in shown["imports"]] == [True, False, False]
    assert "stock_level" in cli("show", done["run"]).stdout

    assert tables_of(json.loads(cli("undo", done["run"], *into, "--json").stdout)["imports"]) == {
        table: ("succeeded", {"read": own["inserted"], "deleted": own["inserted"]})
        for table, (_, own) in wanted.items()
    }


def test_the_guard_of_rejects_counts_all_tables_together_and_fails_each(shop):
    missing = "".join(f";{number}\n" for number in range(6))
    headers = (f"UPDATE {name};code[unique=true]\n" for name in ("Warehouse", "Product"))
    shop.write("shop.impex", WAREHOUSES + "".join(header + missing for header in headers))
    shop.define(WHOLE)
    stopped = shop.project.run("shop").imports
    assert [(own.status, own.guard, counts(own)) for own in stopped] == [
        ("failed", "rejects", {"read": 7, "rejected": 6}),
        ("failed", "rejects", {"read": 6, "rejected": 6}),
    ]
    assert ["12 of 13 rows" in (own.error or "") for own in stopped] == [True, False]
    assert shop.db.rows("select * from warehouse") == []


@pytest.mark.parametrize("how", [{}, {"atomic": True}, {"dry_run": True}], ids=str)
def test_it_runs_after_the_imports_whose_rows_it_refers_to(shop, how):
    shop.define(MIXED)
    result = shop.project.run("*", **how)
    assert [(each.name, each.inserted) for each in result.imports] == [
        ("products", 2),
        ("warehouses", 1),
        ("stock", 2),
    ]
    assert levels(shop.db) == ([] if how.get("dry_run") else LEVELS)


def test_an_import_of_one_table_follows_it_and_is_blocked_by_its_failure(shop):
    shop.write("levels.csv", "product,warehouse,available\nA,BER,1\nB,BER,2\n")
    shop.write("parents.impex", WAREHOUSES + PRODUCTS + "UPDATE Product;code[unique=true]\n;C\n")
    text = """
        imports:
          levels: {from: levels.csv, into: db.stock_level}
          parents: {from: parents.impex, into: db, impex: true, max_rejects: %d}
    """
    shop.define(text % 0)
    failed = shop.project.run("*")
    assert statuses(failed) == {"parents": "failed", "levels": "blocked"}
    assert failed.imports[0].error == "1 of 4 rows was rejected, and `max_rejects` is 0. Nothing was written."
    assert shop.db.rows("select * from product") == []
    shop.define(text % 1)
    assert statuses(shop.project.run("*")) == {"parents": "partial", "levels": "succeeded"}
    assert levels(shop.db) == LEVELS


def test_an_atomic_run_is_taken_back_as_a_whole(shop):
    shop.write("stock.impex", f"{STOCK_HEADER}\n;C;BER;1\n")
    shop.define(MIXED)
    result = shop.project.run("*", atomic=True)
    assert statuses(result) == {"products": "blocked", "warehouses": "blocked", "stock": "failed"}
    assert [shop.db.rows(f"select * from {name}") for name in ("warehouse", "product")] == [[], []]


def test_rejects_under_a_stored_header_are_mended_as_impex_and_given_with_from(shop, cli):
    shop.write("rows.csv", "sku,qty\nA,1\nÄ,2\n".encode("latin-1"))
    shop.define("""
        imports:
          parents: {from: shop.impex, into: db, impex: true}
          rows:
            from: {path: rows.csv, delimiter: comma, encoding: latin-1}
            into: db
            impex:
              skip_lines: 1
              properties: {site: BER}
              header: |
                $site=warehouse(code)[unique=true,default=$config-site]
                INSERT_UPDATE StockLevel;product(code)[unique=true];available;$site
    """)
    result = shop.project.run("*").imports[-1]
    assert counts(result) == {"read": 2, "unchanged": 1, "rejected": 1}
    assert [(each.file, each.line) for each in result.reject_reasons] == [("rows.csv", 3)]
    with pytest.raises(inlade.UsageError, match="only lists rejected lines"):
        shop.project.run("rows", files=[result.rejects_file])
    shop.db.execute("insert into product (code) values ('Ä')")
    assert cli("run", "rows", "--from", Path(result.rejects_file).with_suffix(".impex")).returncode == 0
    assert levels(shop.db) == [*LEVELS, ("Ä", "BER", 2)]


def test_the_binding_is_used_and_the_entry_wins_over_it(shop):
    shop.write("rules/cells.py", "def loud(cell, modifiers):\n    return cell.upper()\n")
    shop.write(
        "rules/binding.yaml",
        "locale: en\nproperties: {a: x, b: y}\ntranslators: {Loud: 'cells:loud'}\n"
        "types: {Article: {table: product}, Memo: {table: note}}",
    )
    shop.write("media/memo.txt", "Hello")
    shop.write(
        "shop.impex",
        "#% other.call();\n"
        "INSERT_UPDATE Article;code[unique=true,cellDecorator=Loud];price\n;$config-a;1,50\n;$config-b;2\n"
        "INSERT Memo;body[translator=FileLoaderValueTranslator]\n;memo.txt\n",
    )
    options = "{binding: rules/binding.yaml, locale: de, properties: {b: z}, files: media, skip_scripts: yes}"
    shop.define(WHOLE.replace("true", options))
    assert shop.project.run("shop").status == "succeeded"
    assert shop.db.rows("select code, price from product order by 1") == [("X", 1.5), ("Z", 2)]
    assert shop.db.rows("select body from note") == [("Hello",)]


def test_each_file_of_a_folder_is_a_script_of_its_own_and_they_keep_their_order(shop):
    shop.db.execute("insert into product (code) values ('A'); insert into warehouse (code) values ('BER')")
    shop.write("in/2.impex", STOCK)
    shop.write("in/10.impex", PRODUCTS)
    shop.write("in/picture.csv", "no ImpEx")
    shop.define("imports: {shop: {from: {path: in, pick: each}, into: db, impex: true}}")
    assert list(map(counts, shop.project.run("shop").imports)) == [
        {"read": 2, "inserted": 1, "rejected": 1},
        {"read": 2, "inserted": 1, "unchanged": 1},
    ]


def test_a_file_on_a_server(shop):
    with web_server(shop.folder) as server:
        shop.define(WHOLE.replace("shop.impex", f"'{server.url}/shop.impex'"))
        assert findings(shop) == []
        assert shop.project.run("shop").status == "succeeded"
    assert levels(shop.db) == LEVELS


def test_a_hook_may_fetch_the_files_and_another_sees_the_changes(shop):
    shop.define(
        "imports: {shop: {from: new.impex, into: db, impex: true, before: 'hooks:get', after: 'hooks:tell'}}",
        """
        def get(context):
            (HERE / "warehouses.impex").rename(HERE / "new.impex")

        def tell(context):
            note(context.table, context.undo, [each.action for each in context.changes()])
        """,
    )
    shop.project.undo(shop.project.run("shop").run)
    assert shop.notes == [("warehouse", False, ["insert"]), ("warehouse", True, ["delete"])]


def test_a_script_stops_the_run_before_any_import_writes(shop, cli):
    shop.write("stock.impex", STOCK + "#% other.call();\n")
    shop.define(MIXED)
    done = cli("run", "*")
    assert done.returncode == 2
    assert "stock: stock.impex, line 4: " in done.stderr
    assert "set `skip_scripts`" in done.stderr
    assert shop.db.rows("select * from product") == []


def test_a_fault_of_the_stored_header_is_named_by_its_own_line(shop):
    shop.define(
        WHOLE.replace("shop.impex", "products.csv").replace("true", "{header: 'INSERT Product;kode'}")
    )
    with pytest.raises(inlade.UsageError, match=r"^impex\.header\b.*Product\.kode"):
        shop.project.run("shop")


def test_there_is_no_staged_load(shop):
    shop.define(WHOLE)
    with pytest.raises(inlade.UsageError, match="shop is ImpEx, which the lake does not hold"):
        shop.project.run("shop", load="staged")


def test_a_check_names_what_is_wrong_at_its_key(shop):
    shop.write("binding.yaml", "typs: {}")
    shop.write("wrong.impex", "\nINSERT_UPDATE Product;code[unique=true];colour\n;A;red\n")
    shop.define("""\
        imports:
          bound: {from: shop.impex, into: db, impex: {binding: binding.yaml}}
          wrong: {from: wrong.impex, into: db, impex: true}
          absent: {from: absent.impex, into: db, impex: true, after: "hooks:none"}
          stored:
            from: absent.csv
            into: db
            impex: {header: "INSERT Prodcut;code"}
    """)
    expected = [
        ("error", 4, "binding.yaml:1: Unknown key typs."),
        ("error", 5, "wrong.impex, line 2: "),
        ("warning", 6, "The files are not checked."),
        ("error", 6, "The hook hooks:none cannot be loaded"),
        ("error", 10, "impex.header"),
    ]
    found = findings(shop)
    assert len(found) == len(expected)
    assert [
        (*one[:2], one[2][: len(start)]) for one, (*_, start) in zip(found, expected, strict=True)
    ] == expected


@pytest.mark.slow
def test_other_imports_do_without_the_impex_package(shop):
    shop.define(MIXED)
    code = (
        "import inlade, sys; inlade.Project.open('.').run('products'); print('inlade.impex' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "False\n"
    )
