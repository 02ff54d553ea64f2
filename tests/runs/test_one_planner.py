"""Imports that are run by name, and `inlade load`, get the jobs that a plan of them would."""

import json
import signal
from contextlib import closing

import pytest
from support.loads import counts
from support.sites import statuses

import inlade

SHOP = """
    create table warehouse (id integer primary key, code text not null unique);
    create table stock (sku text primary key, warehouse_id bigint not null references warehouse);
    create table code_copy (code text primary key);
    insert into warehouse values (1, 'N');
    insert into stock values ('a', 1);
"""
STAFF = """
    create table team (id integer primary key, code text not null unique, lead_id bigint references person);
    create table person (id integer primary key, code text not null unique, team_id bigint references team);
"""
STAFF_IMPORTS = "teams: {from: team.csv, into: db.team}, people: {from: person.csv, into: db.person}"
LINKS = """
    select team.code, person.code from team join person on person.id = lead_id and team.id = team_id
"""
CODES = "{from: {connection: db, query: select code from warehouse}, into: {file: out.csv}}"


def exported(site):
    return (site.folder / "out.csv").read_text().replace('"', "").split()


@pytest.fixture
def shop(lite_site):
    lite_site.db.execute(SHOP)
    return lite_site


@pytest.fixture
def staff(lite_site):
    lite_site.db.execute(STAFF)
    lite_site.write("team.csv", "code,lead\nred,p\n")
    lite_site.write("person.csv", "code,team\np,red\n")
    return lite_site


@pytest.mark.parametrize("stale", [None, "code\nstale\n", "other,headers\n1,2\n"])
def test_an_import_reads_the_file_that_the_run_exports(shop, stale):
    shop.define(f"imports: {{back: {{from: out.csv, into: db.code_copy}}, out: {CODES}}}")
    if stale:
        shop.write("out.csv", stale)
    assert list(statuses(shop.project.run("back", "out")).items()) == [
        ("out", "succeeded"),
        ("back", "succeeded"),
    ]
    assert shop.db.rows("select * from code_copy") == [("N",)]


@pytest.mark.parametrize("way", ["run", "load", "atomic load"])
def test_rows_are_deleted_children_first(shop, way):
    files = [shop.write("warehouse.csv", "code\nN\n"), shop.write("stock.csv", "sku\na\n")]
    shop.define("""
        imports:
          warehouses: {from: warehouse.csv, into: db.warehouse, mode: delete}
          stock: {from: stock.csv, into: db.stock, mode: delete}
    """)
    if way == "run":
        result = shop.project.run("warehouses", "stock")
    else:
        result = inlade.load(files, shop.db.url, mode="delete", atomic=way != "load")
    assert [(own.table, own.deleted) for own in result.imports] == [("stock", 1), ("warehouse", 1)]
    assert shop.db.rows("select code from warehouse union all select sku from stock") == []


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("way", ["run", "load"])
def test_tables_that_refer_to_each_other_load_in_two_passes(staff, way, atomic):
    staff.define(f"imports: {{{STAFF_IMPORTS}}}")
    files = [staff.folder / "team.csv", staff.folder / "person.csv"]
    for dry_run in (True, False):
        options = {"atomic": atomic, "dry_run": dry_run}
        result = (
            staff.project.run("*", **options) if way == "run" else inlade.load(files, staff.db.url, **options)
        )
        assert (result.status, list(map(counts, result.imports))) == ("succeeded", [{"inserted": 1}] * 2)
    assert staff.db.rows(LINKS) == [("red", "p")]


@pytest.mark.parametrize("mode", ["upsert", "insert"])
def test_a_load_needs_no_second_pass_for_a_reference_that_its_feed_lacks(staff, mode):
    files = [staff.folder / "person.csv", staff.write("team.csv", "code\nred\n")]
    result = inlade.load(files, staff.db.url, mode=mode)
    assert [(own.table, counts(own)) for own in result.imports] == [
        ("team", {"inserted": 1}),
        ("person", {"inserted": 1}),
    ]
    assert staff.db.rows("select team_id from person") == [(1,)]


def test_an_export_is_written_beside_a_failed_import_that_it_does_not_read(shop):
    query = "select code as stock from warehouse"
    shop.define(f"""
        imports:
          stock: {{from: stock.csv, into: db.stock}}
          out: {{from: {{connection: db, query: {query}}}, into: {{file: out.csv}}}}
          skus: {{from: {{connection: db, table: stock}}, into: {{file: skus.csv}}}}
    """)
    shop.write("stock.csv", "sku,warehouse\nb,nowhere\n")
    assert statuses(shop.project.run("*")) == {"stock": "failed", "out": "succeeded", "skus": "blocked"}
    assert exported(shop) == ["stock", "N"]


def test_an_export_follows_an_atomic_run(shop):
    shop.define(f"imports: {{out: {CODES}, warehouses: {{from: w.csv, into: db.warehouse}}}}")
    shop.write("w.csv", "code\nS\n")
    assert shop.project.run("*", atomic=True).status == "succeeded"
    assert sorted(exported(shop)) == ["N", "S", "code"]


@pytest.mark.parametrize("origin", ["connection: db", "source: own"])
def test_a_query_that_calls_a_function_sees_all_that_the_run_loads_and_prunes(site, origin):
    site.db.execute(
        SHOP + "create function codes() returns setof text language sql as 'select code from warehouse'"
    )
    site.define(f"""
        sources: {{own: {{connection: db}}}}
        imports:
          copied: {{from: {{{origin}, query: select codes() as code}}, into: db.code_copy}}
          warehouses: {{from: w.csv, into: db.warehouse, key: id, prune: true}}
          stock: {{from: stock.csv, into: db.stock}}
    """)
    site.write("w.csv", "id,code\n2,S\n")
    site.write("stock.csv", "sku,warehouse\na,S\n")
    assert site.project.run("*").status == "succeeded"
    assert site.db.rows("select * from code_copy") == [("S",)]


def test_an_atomic_group_refuses_a_function_that_would_not_see_its_rows(site):
    site.db.execute(
        SHOP + "create function codes() returns setof text language sql as 'select code from warehouse'"
    )
    site.define("""
        imports:
          copied: {from: {connection: db, query: select codes() as code}, into: db.code_copy}
          warehouses: {from: w.csv, into: db.warehouse, key: id}
        plans: {p: {groups: [{imports: ["*"], atomic: true}]}}
    """)
    site.write("w.csv", "id,code\n2,S\n")
    with pytest.raises(inlade.UsageError, match="a function in its query may read warehouse"):
        site.project.run("p")
    assert site.db.rows("select * from code_copy") == []


def test_only_the_functions_of_an_application_order_a_query_after_other_imports(any_site, cli):
    site = any_site
    built_in, own = {
        "sqlite": ("sqlite_version()", None),
        "postgresql": ("pg_backend_pid()", "create function Mine() returns int language sql as 'select 1'"),
    }.get(site.db.kind, ("connection_id()", "create function Mine() returns int reads sql data return 1"))
    site.db.execute("create table a (n integer primary key); create table b (n integer primary key)")
    site.write("a.csv", "n\n1\n")
    if own:
        site.db.execute(own)
    for call in (built_in, "MINE ()") if own else (built_in,):
        site.define(f"""
            imports:
              a: {{from: a.csv, into: db.a}}
              b: {{from: {{connection: db, query: "select {call} as n, 1 as mine"}}, into: db.b}}
        """)
        assert ("a function in its query" in cli("explain", "a", "b").stdout) == (call != built_in)


def test_the_tables_of_one_connection_are_read_before_any_is_loaded(shop):
    with closing(shop.db.connect()) as connection:
        connection.execute("vacuum into ?", [str(shop.folder / "erp.db")])
    shop.write(
        "hooks.py",
        "import sqlite3\ndef sell(context):\n"
        f"    sqlite3.connect({str(shop.folder / 'erp.db')!r}).executescript('delete from stock')",
    )
    file = shop.write(
        "inlade.yaml",
        f"""
        version: 1
        connections: {{db: '{shop.db.url}', erp: 'sqlite:///erp.db'}}
        imports:
          warehouses: {{from: {{connection: erp, table: warehouse}}, into: db.warehouse, after: "hooks:sell"}}
          stock: {{from: {{connection: erp, table: stock}}, into: db.stock}}
        """,
    )
    assert [counts(own) for own in inlade.Project.open(file).run("*").imports] == [{"unchanged": 1}] * 2


@pytest.mark.parametrize("timeout", ["", pytest.param(", timeout: 1h", marks=pytest.mark.slow)])
def test_wrong_usage_in_one_import_stops_all_whichever_executor_runs_them(shop, timeout):
    shop.define(f"""
        imports:
          warehouses: {{from: w.csv, into: db.warehouse{timeout}}}
          stock: {{from: stock.csv, into: db.stock, columns: {{sku: article}}}}
    """)
    shop.write("w.csv", "code\nS\n")
    shop.write("stock.csv", "sku,warehouse\nb,S\n")
    with pytest.raises(inlade.UsageError, match=r"^stock: .*article"):
        shop.project.run("*")
    assert shop.db.rows("select code from warehouse") == [("N",)]


@pytest.mark.slow
def test_a_failed_group_blocks_the_later_ones_until_it_is_resumed(shop, cli):
    shop.define(
        f"""
        imports:
          warehouses: {{from: w.csv, into: db.warehouse, key: id, prune: true}}
          copied: {{from: c.csv, into: db.code_copy}}
          stock: {{from: stock.csv, into: db.stock}}
          out: {CODES}
        plans: {{p: {{groups: [[warehouses, copied], [stock], [out]], after_group: "hooks:ended"}}}}
        """,
        "def ended(context): note(context.group)",
    )
    shop.write("w.csv", "id,code\n2,S\n")
    shop.write("stock.csv", "sku,warehouse\na,S\n")
    shop.write("c.csv", 'code\n"cut off\n')
    shop.workers()
    for dry_run in (True, False):
        failed = shop.project.run("p", dry_run=dry_run)
        assert list(statuses(failed).values()) == ["blocked", "failed", "blocked", "blocked"]
        assert failed.imports[0].error.startswith("The rows were loaded, but none was pruned.")
        assert failed.imports[2].error == "Not loaded, as group 1 did not succeed."
    assert (shop.notes, (shop.folder / "out.csv").exists()) == ([("1",)], False)

    shop.write("c.csv", "code,unused\nx,\n,rejected\n")
    resumed = shop.project.resume(failed.run)
    assert list(statuses(resumed).values()) == ["succeeded", "partial", "succeeded", "succeeded"]
    assert shop.notes == [("1",), ("1",), ("2",), ("3",)]
    assert exported(shop) == ["code", "S"]
    assert "blocks the later groups" in cli("explain", "p").stdout


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_inline_run_that_is_stopped_between_two_passes_says_so_and_can_be_resumed(staff, cli, stop):
    staff.db.execute("drop table person;" + STAFF.splitlines()[2].replace("bigint", "bigint not null"))
    imports = STAFF_IMPORTS.replace("db.person", 'db.person, on_changes: "hooks:wait"')
    staff.define(f"imports: {{{imports}}}", "def wait(context): gate('people')")
    staff.shut("people")
    running = staff.start("run", "*")
    staff.reached("people").send_signal(stop)
    running.wait(60)
    teams, _ = json.loads(cli("show", 1, "--json").stdout)["imports"]
    assert (teams["inserted"], "after its first pass" in teams["error"]) == (1, True)
    assert cli("resume", 1).returncode == 0
    assert staff.db.rows(LINKS) == [("red", "p")]
