"""The console in Chromium."""

import csv

import openpyxl
import pytest
from playwright.sync_api import expect
from support.browsers import choose, log_in, press
from support.consoles import PASSWORD, SCHEMA, define_feed_folder
from support.orders import TABLES, as_flat, line, order, stored

pytestmark = pytest.mark.slow

MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"


def test_a_plan_is_run_and_watched_and_an_upload_confirmed_and_undone(console, page):
    db, status = console.site.db, page.locator("#status")
    page.goto(console.first_link)
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    press(page, "Save and log in")
    press(page, "Log out")
    log_in(page, console)

    console.site.shut("items")
    page.get_by_role("button", name="Run now: nightly").dblclick()
    console.site.reached("items")
    expect(page.locator("#timeline")).to_contain_text("waiting for load items")
    expect(status).to_have_text("running")
    page.evaluate("window.stayed = true")
    page.get_by_role("link", name="nightly").focus()
    console.site.open("items")
    expect(status).to_have_text("partial")
    expect(page.get_by_role("link", name="nightly")).to_be_focused()
    assert (page.evaluate("window.stayed"), len(console.site.runs())) == (True, 1)
    expect(page.locator("#timeline .critical .job")).to_have_count(4)
    requests = []
    page.on("request", requests.append)
    page.wait_for_timeout(2500)
    assert requests == []

    page.get_by_role("link", name="not a whole number").click()
    expect(page.locator("#rows tbody td")).to_have_text(
        ["items.csv:4", "qty", "not a whole number: 2.6", "C", "Mug", "2.6", "BER"]
    )

    choose(page, "items", "count.csv", "code,name,qty,site\nA,Kettle,50,BER\n")
    press(page, "Preview")
    expect(page.locator(".changes tbody td")).to_have_text(
        ["update", "code A", "qty", "1", "50", "count.csv:2"]
    )
    db.execute("update item set qty = 7 where code = 'A'")
    press(page, "Confirm and load")
    expect(page.locator("#notes")).to_contain_text("The table has moved since the preview")
    press(page, "Preview again")
    expect(page.locator(".changes .old")).to_have_text("7")
    press(page, "Confirm and load")
    expect(page.get_by_role("button", name="Undo…")).to_be_visible()
    assert db.value("select qty from item where code = 'A'") == 50

    press(page, "Undo…")
    expect(page.locator("#notes")).to_contain_text("Nothing has been undone yet")
    assert db.value("select qty from item where code = 'A'") == 50
    press(page, "Undo run 5")
    expect(page.get_by_role("heading", level=1)).to_have_text("Run 7 undo of run 5 succeeded")
    assert db.value("select qty from item where code = 'A'") == 7

    page.keyboard.press("/")
    page.get_by_label("Key").fill("A")
    page.keyboard.press("Enter")
    expect(page.locator("h2 a")).to_have_text(["Run 7", "Run 5", "Run 1"])


def test_markup_and_formulas_stay_text_on_each_page_and_in_the_download(lite_site, serve, page):
    lite_site.db.execute(f'{SCHEMA} create table "<img src=x>" (code text primary key, "<img src=y>" text)')
    lite_site.define(
        """
        imports:
          items: {from: "<img src=x>.csv", into: db.item, before: "hooks:say"}
          odd: {from: odd.csv, into: 'db."<img src=x>"', needs: [items]}
        plans: {nightly: {imports: [items, odd], after: "hooks:fail"}}
        """,
        f"def say(context): print({MARKUP!r})\ndef fail(context): raise ValueError({MARKUP!r})",
    )
    feed = f"code,name,qty,{MARKUP}\n{MARKUP},=1+1,1,\n=1+1,{MARKUP},2,\nC,=1+1,{MARKUP},\nD,{MARKUP},=1+1,\n"
    lite_site.write("<img src=x>.csv", feed)
    lite_site.write("odd.csv", "code,<img src=y>\nA,B\n")
    console = serve(lite_site)
    api = console.api()
    api.run("/plans/nightly/runs")
    api.post("/users/admin/tokens", label=MARKUP)
    api.upload("items", feed.replace(",1,", ",3,"), "<img src=x>.csv")
    log_in(page, console)
    for path, texts in {
        "/runs/1": [MARKUP, "<img src=x>.csv:4"],
        "/runs/2": [MARKUP, "<img src=x>.csv"],
        "/runs/1/changes": [MARKUP, "=1+1", "<img src=y>"],
        "/runs/1/imports/0/rejects": [MARKUP, "=1+1"],
        f"/search?key={MARKUP}&table=item": [MARKUP, "=1+1"],
        f'/search?key==1%2B1&table=">{MARKUP}': [],
        f'/runs?name=">{MARKUP}': [],
        "/plans/nightly": [],
        "/plans/<img src=x>": ["<img src=x>"],
        "/tables": ["db.<img src=x>", "<img src=x>.csv"],
        "/tables/db.<img src=x>": ["db.<img src=x>"],
        "/uploads": ["db.<img src=x>"],
        "/account": [MARKUP],
        "/audit": ["<img src=x>.csv for items"],
    }.items():
        page.goto(console.url + path)
        assert page.locator("main script, main img").count() == 0, path
        assert [each for each in texts if each not in page.locator("main").text_content()] == [], path

    page.goto(console.url + "/runs/1/imports/0/rejects")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "run-1-items.rejects.csv"
    with download.value.path().open(newline="") as file:
        assert [row[4:7] for row in csv.reader(file)][1:] == [["C", "'=1+1", MARKUP], ["D", MARKUP, "'=1+1"]]


def test_rejects_are_downloaded_mended_and_uploaded_as_a_workbook(lite_site, serve, page, tmp_path):
    db = lite_site.db
    db.execute(f"{SCHEMA} alter table item add due date; insert into site (code) values ('BER');")
    lite_site.define(
        """
        imports:
          items: {from: items.csv, into: db.item, prune: {max: 100%}}
          whole: {from: items.csv, into: db.item, mode: replace}
        """
    )
    feed = "\ufeffcode;name;qty;site;due\nA;Hut;5,0;BER;25.03.2027\nGröße;+49 30;1.200;BRE;04.03.2027\n"
    console = serve(lite_site)
    console.api()  # sets the admin's password
    log_in(page, console)
    choose(page, "items", "items.csv", feed)
    press(page, "Preview")
    press(page, "Confirm and load")
    expect(page.get_by_role("button", name="Undo…")).to_be_visible()
    page.get_by_role("link", name="no site with this code").click()
    expect(page.locator("#rows tbody td")).to_have_text(
        [
            "items.csv:3",
            "site",
            "no site with this code: BRE",
            "Größe",
            "+49 30",
            "1.200",
            "BRE",
            "04.03.2027",
        ]
    )
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all").click()
    text = download.value.path().read_text("utf-8")
    assert text.startswith("\ufeff_file;_line;")
    assert "\nitems.csv;3;" in text

    book = openpyxl.Workbook()
    for row in csv.reader(text[1:].splitlines(), delimiter=";"):
        book.active.append(["BER" if cell == "BRE" else cell or None for cell in row])
    book.save(tmp_path / "mended.xlsx")
    choose(page, "items", "mended.xlsx", (tmp_path / "mended.xlsx").read_bytes())
    press(page, "Preview")
    expect(page.locator("main")).to_contain_text("Nothing was pruned")
    press(page, "Confirm and load")
    expect(page.get_by_role("button", name="Undo…")).to_be_visible()
    stored = [("A", "Hut", 5, 1, "2027-03-25"), ("Größe", "+49 30", 1200, 1, "2027-03-04")]
    assert db.rows("select * from item order by code") == stored

    choose(page, "whole", "some.csv", "code\nA\n")
    page.get_by_label("The file has only some of the rows").check()
    press(page, "Preview")
    expect(page.locator("main")).to_contain_text("every other row would be deleted")
    assert db.rows("select * from item order by code") == stored


def test_a_file_is_dropped_and_a_console_that_has_gone_is_noticed(lite_site, serve, page):
    lite_site.db.execute(SCHEMA)
    lite_site.define("imports: {items: {from: items.csv, into: db.item}}")
    console = serve(lite_site, "--max-upload", 1)
    console.add_user("operator")
    log_in(page, console, "operator")
    choose(page, "items", "large.csv", "x" * 1_000_001)
    assert page.evaluate("document.forms[1].file.validationMessage") == "The file is larger than 1 MB."
    dragged = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['code\\nA\\n'], 'a.csv')); return d }"
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dragged})
    press(page, "Preview")
    expect(page.locator(".decision")).to_contain_text("Confirming changes 1 row,")
    page.goto(console.url)
    console.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_demo_has_a_history_and_its_pages_fit_a_phone_in_both_themes(lite_site, serve, page):
    console = serve(lite_site, "demo", "--serve")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(console.first_link)
    for label in ("New password", "The same again"):
        page.get_by_label(label).fill(PASSWORD)
    press(page, "Save and log in")
    expect(page.locator("#plan-nightly .trend rect")).to_have_count(5)
    assert set(page.locator("#recent .badge").all_text_contents()) == {"succeeded", "partial", "failed"}
    paths = "/ /runs /runs/11 /runs/11/changes /runs/11/imports/4/rejects /plans/nightly /tables"
    for path in f"{paths} /tables/shop.product /search?key=0042 /uploads /users /audit /account".split():
        assert page.goto(console.url + path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    def ground():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = ground()
    page.emulate_media(color_scheme="dark")
    assert ground() != light
    press(page, "Switch between light and dark")
    page.reload()
    assert ground() == light


def test_an_operator_accepts_what_guards_have_stopped(lite_site, serve, page):
    site, status, guards = lite_site, page.locator("#status"), page.locator(".guard")

    def send(name, headers, cells):
        return site.write(name, headers + "".join(f"\n{n},{cells}" for n in range(12)) + "\n")

    for name in "ab":
        site.db.execute(f"create table {name} (sku integer primary key, qty int, price int)")
        send(f"{name}.csv", "sku,qty,price", "1,9")
    site.define("""
        imports: {a: {from: a.csv, into: db.a}, b: {from: b.csv, into: db.b}}
        plans: {nightly: {imports: [a, b]}}
    """)
    site.project.run("a", "b").raise_for_status()
    console = serve(site)
    for role in ("viewer", "operator"):
        console.add_user(role)
    send("a.csv", f"sku,qty,{MARKUP}", "2,9")
    send("b.csv", "sku,qty,price", "2,")
    run = site.project.run("nightly")

    log_in(page, console, "viewer")
    page.goto(f"{console.url.rstrip('/')}/runs/{run.run}")
    expect(guards.first).to_contain_text(run.imports[0].error.replace("pass `--accept columns`", "accept it"))
    expect(page.locator("#notes").locator("button, input[type=checkbox], script, img")).to_have_count(0)
    press(page, "Log out")
    log_in(page, console, "operator")
    page.goto(f"{console.url.rstrip('/')}/runs/{run.run}")
    page.get_by_label("Accept cleared for b").uncheck()
    press(page, "Accept and resume")
    expect(guards).to_contain_text(["b was stopped by the guard cleared"])
    expect(page.locator("#notes")).to_contain_text("The guard `columns` was accepted")
    expect(status).to_have_text("failed")
    assert site.db.rows("select max(a.qty), max(b.qty) from a, b") == [(2, 1)]
    press(page, "Accept and resume")
    expect(status).to_have_text("succeeded")

    choose(page, "b", "count.csv", send("count.csv", "sku,qty", "").read_bytes())
    press(page, "Preview")
    expect(guards).to_contain_text(["by the guard columns", "by the guard cleared"])
    expect(page.locator("#notes")).to_contain_text("Accepting changes 12 rows")
    expect(page.locator("main")).not_to_contain_text("--accept")
    press(page, "Accept and load")
    expect(status).to_have_text("succeeded")
    assert site.db.value("select count(qty) from b") == 0


def test_an_operator_dismisses_open_rejects(page, lite_site, serve):
    define_feed_folder(lite_site, f"A,1\nB,x\nC,y\nD,{MARKUP}\n")
    lite_site.project.run("items")
    console = serve(lite_site)
    console.add_user("operator")
    log_in(page, console, "operator")
    page.get_by_role("link", name="Tables").click()
    page.get_by_role("link", name="3 open rejects").click()
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
    page.get_by_label("1-2").check()
    press(page, "Dismiss chosen")
    page.get_by_role("link", name="2 open rejects").click()
    lite_site.write("in/2.csv", "code,qty\nE,1\nF,x\n")
    lite_site.project.run("items")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Dismiss all 2")
    page.get_by_role("link", name="1 open reject").click()
    expect(page.get_by_label("3-1")).to_be_visible()
    deeds = console.api().get("/audit")
    dismissed = [(deed["actor"], deed["subject"]) for deed in deeds if deed["action"] == "dismiss rejects"]
    assert dismissed == [("operator", "items: all"), ("operator", "items: 1-2")]


def test_a_few_whole_orders_are_uploaded_and_their_faults_stand_out(lite_site, serve, page):
    lite_site.db.execute(TABLES)
    lite_site.write("orders.csv", as_flat([order("1", 10, line(1), line(2)), order("2", 20, line(1))]))
    lite_site.define("""
        imports:
          orders:
            from: orders.csv
            into: db.sales_order
            group_by: [number]
            prune: true
            children:
              lines: {into: db.order_line, columns: {product_id: {from: sku, lookup: sku}}, prune: true}
    """)
    lite_site.project.run("orders")
    (console := serve(lite_site)).add_user("admin")
    log_in(page, console)
    feed = [order("1", 10, line(1)), order("3", 30, line(1), line(2, qty="many")), order("4", 40, line(1))]
    choose(page, "orders", "some.csv", as_flat(feed))
    page.get_by_label("The file has only some of the rows").check()
    press(page, "Preview")
    expect(page.locator(".decision")).to_contain_text("It removes 1.")
    expect(page.get_by_role("heading", name="Changes to order_line")).to_be_visible()
    expect(page.locator("#rejects-0 tbody tr").first).to_contain_text("many")
    press(page, "Confirm and load")
    expect(page.get_by_role("button", name="Undo…")).to_be_visible()
    one_line = {1: ("A", 1)}
    assert stored(lite_site.db) == {"1": (10, one_line), "2": (20, one_line), "4": (40, one_line)}

    page.get_by_role("row", name="orders.lines").locator(".rejected a").click()
    expect(page.locator("#rows .at-fault")).to_contain_text("many")
    expect(page.locator("#rows tr.soft")).to_contain_text("held back")
    page.goto(f"{console.url}/tables/db.sales_order")
    page.get_by_role("link", name="db.order_line").click()
    expect(page.get_by_role("row", name="orders.lines")).to_contain_text("prunes")
