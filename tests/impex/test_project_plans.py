"""ImpEx imports in plans, hot folders and the console, with real workers."""

import json
from contextlib import closing

import pytest
from support.consoles import Console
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
from support.sites import eventually, statuses

from inlade.tools.explain import explanation_of

IMPORTS = """
imports:
  totals:
    from: {connection: db, query: select count(*) as body from stock_level}
    into: db.note
    mode: replace
  stock: {from: stock.impex, into: db, impex: true}
  products: {from: products.csv, into: db.product, prune: true}
  warehouses: {from: warehouses.impex, into: db, impex: true}
"""
PLAN = IMPORTS + "plans: {all: {imports: ['*']}}"


def stocked(site):
    site.db.execute(SCHEMA)
    site.write("stock.impex", STOCK)
    site.write("warehouses.impex", WAREHOUSES)
    site.write("products.csv", "code\nA\nB\n")
    return site


@pytest.fixture
def shop(lite_site):
    return stocked(lite_site)


def follows(site):
    jobs = explanation_of(site.folder / "inlade.yaml", ("all",), None).jobs
    loads = (job for job in jobs if job.kind in ("load", "prune"))
    return {
        job.name: {edge.job: edge.reason for edge in job.after if edge.job != "post-load 1"} for job in loads
    }


@pytest.mark.slow
def test_a_plan_is_ordered_by_the_tables_that_the_files_name(any_site):
    site = stocked(any_site)
    site.define(PLAN)
    found = follows(site)
    assert found["load stock"] == {
        "load products": "its lines refer to product",
        "load warehouses": "its lines refer to warehouse",
    }
    assert list(found["load totals"]) == ["load stock"]
    assert "load stock" in found["prune products"]
    dry = site.project.run("all", dry_run=True)
    assert [counts(each) for each in dry.imports if each.name == "stock"] == [{"read": 2, "inserted": 2}]
    result = site.project.run("all")
    assert (result.status, levels(site.db)) == ("succeeded", LEVELS)
    assert site.db.rows("select body from note") == [("2",)]
    assert site.project.undo(result.run).status == "succeeded"
    assert site.db.rows("select * from warehouse") == []


@pytest.mark.parametrize(
    ("plan", "needs", "first", "second"),
    [
        ("imports: [a, b]", "", "a", "b"),
        ("imports: [b, a]", "", "b", "a"),
        ("imports: [a, b]", ", needs: b", "b", "a"),
    ],
)
def test_files_that_refer_to_each_other_go_as_stated(shop, plan, needs, first, second):
    shop.db.execute("create table offer (code text, warehouse_id integer references warehouse (id))")
    shop.write("a.impex", PRODUCTS + "INSERT Offer;warehouse(code)\n;BER\n")
    shop.write("b.impex", WAREHOUSES + STOCK)
    shop.define(f"""
        imports:
          a: {{from: a.impex, into: db, impex: true{needs}}}
          b: {{from: b.impex, into: db, impex: true}}
        plans: {{all: {{{plan}}}}}
    """)
    found = {name: list(after) for name, after in follows(shop).items()}
    assert found == {f"load {first}": [], f"load {second}": [f"load {first}"]}


def test_planning_takes_a_stored_header_without_files_and_runs_no_code(shop):
    shop.write("cells.py", "raise SystemExit('imported')")
    shop.write("binding.yaml", "translators: {Loud: 'cells:loud'}")
    options = f"{{binding: binding.yaml, header: '{STOCK_HEADER}[translator=Loud]'}}"
    shop.define(PLAN.replace("stock.impex, into: db, impex: true", f"later.csv, into: db, impex: {options}"))
    assert set(follows(shop)["load stock"]) == {"load products", "load warehouses"}


@pytest.mark.slow
@pytest.mark.parametrize("atomic", [False, True])
def test_a_resumed_run_repeats_no_line_that_has_committed(shop, atomic):
    shop.write("notes.impex", "INSERT Note;body\n;once\n")
    shop.write("stock.impex", f"{STOCK_HEADER}\n;C;BER;1\n")
    shop.define(
        IMPORTS
        + "  notes: {from: notes.impex, into: db, impex: true}\n"
        + f"plans: {{all: {{imports: [notes, stock, products, warehouses], atomic: {atomic}}}}}"
    )
    shop.workers()
    failed = shop.project.run("all")
    assert (statuses(failed)["stock"], len(shop.db.rows("select * from note"))) == ("failed", int(not atomic))
    shop.write("stock.impex", STOCK + PRODUCTS)
    resumed = shop.project.resume(failed.run)
    assert resumed.status == "succeeded"
    assert [(own.table, counts(own)) for own in resumed.imports if own.name == "stock"] == [
        ("stock_level", {"read": 2, "inserted": 2}),
        ("product", {"read": 2, "unchanged": 2}),
    ]
    assert (levels(shop.db), shop.db.rows("select body from note")) == (LEVELS, [("once",)])


@pytest.mark.slow
def test_a_job_that_is_cut_off_after_its_commit_is_not_repeated(site):
    site.db.execute(SCHEMA)
    site.write("notes.impex", "INSERT Note;body\n;once\n" + PRODUCTS)
    site.define(
        """
        imports: {notes: {from: notes.impex, into: db, impex: true, after: "hooks:held"}}
        plans: {all: {imports: [notes]}}
        """,
        """
        def held(context):
            gate("notes")
            note(len(list(context.changes())), context.result.inserted)
        """,
    )
    site.shut("notes")
    site.workers()
    run = site.project.run("all", detach=True).run
    site.reached("notes").kill()
    assert tables_of(site.ended(run).to_dict()["imports"]) == {
        "note": ("succeeded", {"read": 1, "inserted": 1}),
        "product": ("succeeded", {"read": 2, "inserted": 2}),
    }
    assert (site.db.rows("select body from note"), site.notes) == ([("once",)], [(3, 3)])


@pytest.mark.slow
def test_a_hot_folder_takes_impex_and_rows_under_a_stored_header_and_mended_rejects(any_site):
    site = stocked(any_site)
    site.define(f"""
        imports:
          scripts: {{from: in, into: db, impex: true}}
          rows: {{from: "in/stock-*.csv", into: db, impex: {{header: "{STOCK_HEADER}"}}}}
        plans: {{incoming: {{imports: ["*"], schedule: {{watch: in, complete: renamed}}}}}}
    """)
    site.workers()
    folder = site.folder / "in"

    def send(name, text, run_files="archive"):
        folder.mkdir(exist_ok=True)
        site.write("draft", text).rename(folder / name)
        eventually((folder / run_files / name).exists)
        return json.loads((folder / run_files / f"{name}.result.json").read_text())["imports"]

    assert [
        (own["name"], own["table"], own["inserted"]) for own in send("1.impex", WAREHOUSES + PRODUCTS)
    ] == [
        ("scripts", "warehouse", 1),
        ("scripts", "product", 2),
    ]
    [broken] = send("2.impex", "INSERT_UPDATE Nothing;code[unique=true]\n;x\n", "error")
    assert "2.impex, line 1" in broken["error"]
    [rows] = send("stock-1.csv", "A;BER;1\nB;BRE;2\n")
    assert (rows["name"], rows["inserted"], rows["rejected"]) == ("rows", 1, 1)
    rejects = folder / "archive" / "stock-1.csv.rows.rejects.impex"
    assert rows["rejects_file"] == str(rejects)
    mended = rejects.read_text().replace("BRE", "BER")
    rejects.unlink()
    assert [(each["name"], each["inserted"]) for each in send(rejects.name, mended)] == [("rows", 1)]
    assert levels(site.db) == LEVELS


@pytest.mark.slow
def test_a_file_whose_lines_are_all_rejected_goes_to_error_with_them_on_several_machines(site):
    stocked(site).define(
        """
        imports: {stock: {from: in/, into: db, impex: true}}
        plans: {incoming: {imports: [stock], schedule: {watch: in, complete: renamed}}}
        """,
        shared=True,
    )
    site.write("in/stock.impex", STOCK)
    site.workers(2, apart=True)
    eventually((site.folder / "in/error/stock.impex").exists)
    assert ";B;BER;2" in (site.folder / "in/error/stock.impex.stock.rejects.impex").read_text()


@pytest.mark.slow
def test_the_console_shows_runs_and_undoes_it_and_takes_no_upload(shop):
    shop.write("stock.impex", STOCK + ";C;BER;3\n" + PRODUCTS)
    shop.define(PLAN)
    with closing(Console(shop)) as console:
        api = console.api()
        run = api.run("/plans/all/runs")
        number, at = run["run"], [each["name"] for each in run["imports"]].index("stock")
        assert list(tables_of(run["imports"][at : at + 2])) == ["stock_level", "product"]
        [stock] = [each for each in api.get("/imports") if each["name"] == "stock"]
        assert (stock["into"], stock["mode"], stock["last"]["status"]) == ("db", "impex", "partial")
        assert [each["line"] for each in api.get(f"/runs/{number}/imports/{at}/rejects")["rejects"]] == [4]
        session = console.session("admin")
        of_run = (f"/runs/{number}{end}" for end in ("", "/changes", f"/imports/{at}/rejects"))
        for path in ("/", "/tables", "/plans/all", "/runs", "/search?key=BER", "/uploads", *of_run):
            assert session.get(path).status_code == 200, path
        assert "<h2>ImpEx</h2>" in session.get("/tables").text
        assert 'value="stock"' not in session.get("/uploads").text
        sent = {"file": ("a.impex", STOCK)}
        assert "takes no upload" in api.refusal(409, "POST", "/imports/stock/uploads", files=sent)
        assert api.run(f"/runs/{number}/undo")["status"] == "succeeded"
    assert levels(shop.db) == []
