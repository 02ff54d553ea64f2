"""A plan's run from start to end, with real workers."""

import json

import pytest
from support.sites import statuses

import inlade

SHOP = """
    create table warehouse (id integer primary key, code text not null unique);
    create table stock (sku text primary key, warehouse_id bigint references warehouse, units integer);
    create view stocked as select warehouse_id, units from stock;
    create table total (warehouse_id integer, units integer);
    create table log (what text);
"""
IMPORTS = """
    imports:
      total:
        from: {connection: db, query: "select warehouse_id, sum(units) as units from stocked group by 1"}
        into: db.total
        mode: replace
      stock: &pruned {from: stock.csv, into: db.stock, prune: true, tags: [inventory], after: "hooks:changed"}
      warehouses: {<<: *pruned, from: warehouses.csv, into: db.warehouse, key: id}
      report: {from: {connection: db, table: total}, into: {file: out/total.csv}}
"""
HOOKS = """
    def changed(context):
        note("changed", context.name, sorted(list(key.values())[0] for key in context.changed_keys()))
    def told(context):
        note("event", context.event.kind, context.event.name, context.event.status)
    def called(context):
        note("called", context.name, context.group, [each.name for each in context.results if each.read])
    def is_open(context):
        return not (HERE / "closed").exists()
"""


def counts(result):
    return {each.name: (each.inserted, each.updated, each.unchanged, each.pruned) for each in result.imports}


def stock_shop(site, plans, hooks=HOOKS):
    site.db.execute(SHOP)
    site.define(IMPORTS + plans, hooks)
    site.write("warehouses.csv", "id,code\n1,N\n2,S\n")
    site.write("stock.csv", "sku,warehouse,units\na,N,1\nb,S,2\nc,S,3\n")


@pytest.mark.slow
def test_a_plan_finds_its_order_prunes_last_and_can_be_rehearsed(any_site, cli):
    site = any_site
    stock_shop(
        site, '\n    plans: {nightly: {imports: [report, total, "tag:inventory"], on_event: "hooks:told"}}'
    )
    rehearsed = site.project.run("nightly", dry_run=True)
    assert (rehearsed.status, counts(rehearsed)["stock"]) == ("succeeded", (3, 0, 0, 0))
    assert "lacks what stock would write" in rehearsed.imports[1].warnings[0]
    assert (site.db.rows("select * from warehouse"), site.notes) == ([], [])

    done = cli("run", "nightly", "--json")
    assert (done.returncode, done.stderr, json.loads(done.stdout)["status"]) == (0, "", "succeeded")
    assert (site.folder / "out/total.csv").read_text().count("\n") == 3
    events = [note[1:] for note in site.notes if note[0] == "event"]
    assert events[-2:] == [("group", "1", "succeeded"), ("run", "nightly", "succeeded")]
    assert sorted(name for _, name, _ in events[:-2]) == ["report", "stock", "total", "warehouses"]

    # The warehouse can go only once its stock has moved or gone.
    site.write("warehouses.csv", "id,code\n1,N\n3,E\n")
    site.write("stock.csv", "sku,warehouse,units\na,N,1\nb,E,2\n")
    rehearsed, result = site.project.run("nightly", dry_run=True), site.project.run("nightly")
    for each in (rehearsed, result):
        assert (counts(each)["warehouses"], counts(each)["stock"]) == ((1, 0, 1, 1), (0, 1, 1, 1))
    assert site.db.rows("select * from total order by 1") == [(1, 1), (3, 2)]
    assert [note for note in site.notes if note[:2] == ("changed", "warehouses")][1:] == [
        ("changed", "warehouses", ["2", "3"])
    ]
    site.write("stock.csv", "not read")
    site.db.execute(
        "update stock set units = 0; drop view stocked; "
        "create view stocked as select 7 warehouse_id, units from stock"
    )
    assert site.project.run("nightly", load="staged").status == "succeeded"
    assert site.db.rows("select * from total") == [(7, 3)]


@pytest.mark.slow
def test_groups_hooks_and_child_plans(site, cli):
    stock_shop(
        site,
        """
    plans:
      nightly:
        groups: [{imports: [stock, warehouses], atomic: true, name: base}, [total]]
        when: "hooks:is_open"
        before: {sql: "insert into log values ('before; it'); insert into log values ('twice')",
                 connection: db}
        after_group: "hooks:called"
        after: "hooks:called"
      second: {imports: [report], schedule: {after: nightly}, before: "hooks:called"}
      third: {imports: [report], schedule: {after: nightly}, before: "hooks:called",
              when: {sql: select false, connection: db}}
      fourth: {imports: [total], schedule: {after: nightly}, before: "hooks:called"}
      grandchild: {imports: [total], schedule: {after: second}, before: "hooks:called"}
      never: {imports: [total], schedule: {after: third}, before: "hooks:called"}
    """,
    )
    site.write("stock.csv", "sku,warehouse,units\n" + "".join(f"s{n},N,1\n" for n in range(200)))
    site.workers(slots=4)
    result = site.project.run("nightly")
    assert [(each.name, each.status) for each in result.tree] == [
        ("nightly", "succeeded"),
        ("second", "succeeded"),
        ("grandchild", "succeeded"),
        ("third", "skipped"),
        ("fourth", "succeeded"),
    ]
    assert [note[1:] for note in site.notes if note[0] == "called"] == [
        ("nightly", "base", ["stock", "warehouses"]),
        ("nightly", "2", ["total"]),
        ("nightly", None, ["stock", "warehouses", "total"]),
        *((name, None, []) for name in ("second", "grandchild", "fourth")),
    ]
    assert site.db.rows("select * from log") == [("before; it",), ("twice",)]
    analyzed = "select relname from pg_class where reltuples >= 0 and relname in ('stock', 'warehouse')"
    assert site.db.rows(analyzed) == [("stock",)]
    shown = json.loads(cli("show", result.run, "--json").stdout)
    assert [child["name"] for child in shown["children"]] == ["second", "third", "fourth"]
    assert {site.report(each.run).context for each in result.tree} == {result.run}
    assert "grandchild, after run" in cli("show", result.run).stdout

    site.write("closed", "")
    skipped = site.project.run("nightly")
    assert (skipped.status, set(statuses(skipped).values()), skipped.children) == ("skipped", {"skipped"}, ())
    assert site.db.value("select count(*) from log") == 2


def test_an_atomic_group_writes_all_or_nothing(lite_site):
    site = lite_site
    stock_shop(site, "\n    plans: {both: {imports: [stock, warehouses], atomic: true}}")
    site.write("stock.csv", "sku,warehouse,units\na,N,x\n")
    assert statuses(site.project.run("both")) == {"stock": "failed", "warehouses": "blocked"}
    assert site.db.rows("select * from warehouse") == []


@pytest.mark.slow
def test_a_failure_blocks_its_dependants_and_resume_repeats_nothing(site):
    site.db.execute(SHOP)
    site.define(
        """
        imports:
          warehouses: {from: warehouses.csv, into: db.warehouse, key: id, prune: true}
          stock: {from: stock.csv, into: db.stock}
          total: {from: {connection: db, query: select 1 as units from stocked}, into: db.total, mode: append}
          log: {from: {path: "logs/*.csv", pick: each}, into: db.log, mode: append}
        plans:
          nightly: {imports: ["*"], after: {sql: "insert into log values ('after')", connection: db}}
          child: {imports: [warehouses], schedule: {after: nightly}}
        """
    )
    site.db.execute("insert into warehouse values (9, 'old')")
    site.write("warehouses.csv", "id,code\n1,N\n")
    for name, text in (("a", "what\none\n"), ("b", 'what\n"two\n'), ("c", "what\nthree\n")):
        site.write(f"logs/{name}.csv", text)
    site.workers()
    failed = site.project.run("nightly")
    assert [(each.name, each.status) for each in failed.imports] == [
        ("warehouses", "partial"),
        ("stock", "failed"),
        ("total", "blocked"),
        ("log", "succeeded"),
        ("log", "failed"),
        ("log", "blocked"),
    ]
    assert (failed.status, failed.children, site.db.rows("select * from log")) == ("failed", (), [("one",)])

    site.write("stock.csv", "sku,warehouse\na,N\n")
    site.write("logs/b.csv", "what\ntwo\n")
    resumed = site.project.resume(failed.run)
    assert (resumed.run, resumed.status, len(resumed.imports), len(resumed.children)) == (
        failed.run,
        "succeeded",
        6,
        1,
    )
    assert counts(resumed)["warehouses"] == (1, 0, 0, 1)
    assert site.db.rows("select * from log") == [("one",), ("two",), ("three",), ("after",)]
    with pytest.raises(inlade.UsageError, match="only a failed or cancelled one"):
        site.project.resume(failed.run)


@pytest.mark.slow
def test_a_run_in_one_process_can_be_cancelled_and_resumed(lite_site, cli):
    site = lite_site
    site.db.execute(SHOP)
    site.define(
        """
        imports:
          log: {from: log.csv, into: db.log, mode: append}
          warehouses: {from: warehouses.csv, into: db.warehouse, key: id, on_changes: "hooks:wait"}
        """,
        "def wait(context): gate('writing')",
    )
    site.write("log.csv", "what\none\n")
    site.write("warehouses.csv", "id,code\n1,N\n")
    site.shut("writing")
    running = site.start("run", "*", "--json")
    assert site.reached("writing").pid == running.pid
    assert statuses(site.project.cancel(1)) == {"log": "succeeded", "warehouses": "cancelled"}
    assert running.result()[0] == 1
    assert cli("resume", 1).returncode == 0
    assert (site.db.rows("select * from log"), site.db.rows("select * from warehouse")) == (
        [("one",)],
        [(1, "N")],
    )


@pytest.mark.slow
@pytest.mark.parametrize("atomic", [False, True])
def test_tables_that_refer_to_each_other_load_in_two_passes(site, atomic):
    site.db.execute("""
        create table team (id serial primary key, code text not null unique, lead_id integer, name text);
        create table person (id serial primary key, code text not null unique,
                             team_id integer not null references team);
        alter table team add foreign key (lead_id) references person;
        insert into team (code, name) values ('old', 'x'), ('same', 'x');
    """)
    site.define(f"""
        imports:
          people: {{from: people.csv, into: db.person}}
          teams: {{from: teams.csv, into: db.team, strict: true}}
        plans: {{staff: {{imports: [people, teams], atomic: {atomic}}}}}
    """)
    site.write("people.csv", "code,team\np,red\nq,old\n")
    site.write("teams.csv", "code,lead,name\nred,p,x\nblue,,x\nold,q,y\nsame,,x\ngrey,nobody,x\n")
    for dry_run in (True, False):
        people, teams = (result := site.project.run("staff", dry_run=dry_run)).imports
        assert (
            people.inserted,
            teams.read,
            teams.inserted,
            teams.updated,
            teams.unchanged,
            teams.rejected,
        ) == (2, 5, 2, 1, 1, 1)
        assert "1 of the rejected rows had been inserted" in teams.warnings[-1]
    leads = "select team.code, person.code from team join person on person.id = lead_id order by 1"
    assert site.db.rows(leads) == [("old", "q"), ("red", "p")]
    assert site.project.undo(result.run).status == "succeeded"
    assert site.db.rows("select code, name, lead_id from team order by 1") == [
        ("old", "x", None),
        ("same", "x", None),
    ]


@pytest.mark.slow
def test_a_source_is_extracted_once_and_each_import_has_its_load_type(site):
    site.db.execute("""
        create table origin (code text, stamp integer); insert into origin values ('a', 1), ('b', 2);
        create table other as table origin;
        create table one (code text primary key, stamp integer);
        create table two (like one including all); create table three (like one including all);
    """)
    site.define("""
        sources: {erp: {connection: db}}
        imports:
          one: {from: {source: erp, table: origin, incremental: {column: stamp}}, into: db.one}
          two: {from: {source: erp, table: other, incremental: {column: stamp}}, into: db.two}
          three: {from: {source: erp, table: missing}, into: db.three}
        plans: {sync: {imports: [one, {import: two, load: full}, three]}}
    """)
    site.workers()
    first, second = site.project.run("sync"), site.project.run("sync")
    assert statuses(first) == {"one": "succeeded", "two": "succeeded", "three": "failed"}
    assert "missing" in first.imports[2].error
    assert [each.read for each in second.imports] == [1, 2, 0]
    assert [name for name in site.jobs(first.run) if "extract" in name] == ["extract erp"]


@pytest.mark.slow
def test_a_cycle_is_wrong_usage_and_nothing_is_written(lite_site, cli):
    site = lite_site
    site.db.execute(SHOP)
    site.define("""
        imports:
          warehouses: {from: warehouses.csv, into: db.warehouse, needs: stock}
          stock: {from: stock.csv, into: db.stock}
        plans: {nightly: {imports: ["*"], before: {sql: "insert into log values (1)", connection: db}}}
    """)
    done = cli("run", "nightly")
    assert (done.returncode, site.db.rows("select * from log")) == (2, [])
    assert (
        "stock depends on warehouses: the foreign key stock(warehouse_id) refers to warehouse" in done.stderr
    )
    assert "warehouses depends on stock: `needs` says so" in done.stderr
