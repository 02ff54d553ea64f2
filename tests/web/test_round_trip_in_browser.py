"""What a clerk does in Chromium: download, edit, upload, answer, mend and search."""

import re

import pytest
from playwright.sync_api import expect
from support.browsers import choose, log_in, press
from support.exports import edit
from support.sites import eventually
from support.stock_shop import GERMAN, HEADERS, SCHEMA, STOCK, define_stock, workbook

pytestmark = pytest.mark.slow

on_both = pytest.mark.parametrize("any_site", ["sqlite", "postgresql"], indirect=True)


def open_console(site, serve, page, role="operator"):
    (console := serve(site)).add_user(role)
    log_in(page, console, role)
    return console


def confirm(page):
    press(page, "Confirm and load")
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(r"(succeeded|partial)\s*$"))


def answer(page, question, label):
    expect(page.locator("legend")).to_contain_text(question)
    page.get_by_label(label).check()
    press(page, "Continue")


def assert_plain(page):
    assert not re.search(r"--[a-z]|`", page.locator("main").inner_text())


@on_both
def test_a_table_is_downloaded_edited_and_uploaded_without_undoing_newer_work(
    any_site, serve, page, tmp_path
):
    define_stock(any_site)
    any_site.project.run("nightly")
    open_console(any_site, serve, page)
    page.get_by_role("link", name="Tables").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download: stock").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    edit(file, {0: {"available": 6}, 1: {"available": 31}})
    any_site.db.execute("update stock_level set available = 29 where product_code = '0107'")

    choose(page, "stock", file.name, file.read_bytes())
    expect(page.locator("#expects")).to_contain_text("a code from warehouse")
    press(page, "Preview")
    expect(page.locator(".changes tbody")).to_contain_text(re.compile(r"product_code 0042\s+warehouse BER"))
    expect(page.locator("#rejects-0")).to_contain_text("has changed in the table since")
    confirm(page)
    assert any_site.db.rows(STOCK) == [("0042", "BER", 6), ("0107", "LIS", 29)]


@on_both
def test_a_german_file_is_asked_about_once(any_site, serve, page):
    define_stock(any_site)
    any_site.project.run("nightly")
    open_console(any_site, serve, page)
    choose(page, "stock", "Bestand.csv", GERMAN.replace("04.03.", "04/03/").encode("cp1252"))
    press(page, "Preview")
    expect(page.locator(".reading").first).to_contain_text("Größe")
    assert_plain(page)
    answer(page, "shows the text correctly", "Western European (Windows)")

    expect(page.get_by_label("Artikel")).to_have_value("product_code")
    expect(page.get_by_label("Lager")).to_have_value("warehouse")
    page.get_by_label("Bestand", exact=True).select_option("price")
    page.get_by_label("Preis").select_option("price")
    page.get_by_label("Gezählt am").select_option("counted_on")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("Two headers are matched with price")
    page.get_by_label("Bestand", exact=True).select_option("available")
    press(page, "Continue")

    expect(page.locator(".reading")).to_contain_text(["4 March 2027", "3 April 2027"])
    answer(page, "dates in Gezählt am", "The day comes first")
    answer(page, "numbers in Preis", "The comma is the decimal mark")
    assert_plain(page)
    confirm(page)
    query = "select available, price = 1200, cast(counted_on as text), note from stock_level where id = 1"
    assert any_site.db.rows(query) == [(7, True, "2027-03-04", "Größe")]

    choose(page, "stock", "Bestand 2.csv", GERMAN.replace("04.03.", "05/03/").encode("cp1252"))
    press(page, "Preview")
    expect(page.locator(".changes .new")).to_have_text("2027-03-05")
    expect(page.locator("#answers")).to_contain_text("as for the last such file")
    page.get_by_role("button", name="Change").click()
    expect(page.locator("legend")).to_contain_text("shows the text correctly")


@on_both
def test_a_workbook_is_asked_for_its_sheet(any_site, serve, page):
    define_stock(any_site)
    open_console(any_site, serve, page)
    headers = HEADERS.split(",")
    sent = workbook(March=[headers, ["0042", "BER", 1]], April=[headers, ["0042", "BER", 2]])
    choose(page, "stock", "counts.xlsx", sent)
    press(page, "Preview")
    answer(page, "Which sheet", "The sheet April")
    confirm(page)
    assert any_site.db.rows(STOCK) == [("0042", "BER", 2)]


@on_both
def test_the_rejects_of_a_scheduled_run_are_mended_in_the_page(any_site, serve, page):
    feed = f"{HEADERS}\n0042,BER,5\n0107,LSI,30\n0311,LSI,4\n0560,OSL,2.6\n"
    define_stock(any_site, feed)
    any_site.project.run("nightly")
    console = open_console(any_site, serve, page)
    expect(page.locator("#attention")).to_contain_text("stock has rejected 3 rows")
    page.get_by_role("link", name="See run 1").click()
    page.get_by_role("link", name="Mend them").click()
    page.locator("#values .code").first.click()
    expect(page.get_by_label("Replace LSI with")).to_have_value("LIS")
    page.get_by_label("available, line 5").fill("two")
    press(page, "Preview again")

    expect(page.locator(".decision")).to_contain_text("Confirming changes 2 rows")
    page.get_by_role("link", name="Mend them").click()
    page.locator("[aria-invalid]").fill("26")
    press(page, "Preview again")
    expect(page.locator(".decision")).to_contain_text("Confirming changes 3 rows")
    confirm(page)
    stored = [("0042", "BER", 5), ("0107", "LIS", 30), ("0311", "LIS", 4), ("0560", "OSL", 26)]
    assert any_site.db.rows(STOCK) == stored
    assert (any_site.folder / "stock.csv").read_text() == feed
    page.goto(console.url)
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")
    mends = [
        (deed["actor"], deed["subject"]) for deed in console.api().get("/audit") if deed["action"] == "mend"
    ]
    assert ("operator", "stock, all rows: warehouse from 'LSI' to 'LIS'") in mends
    assert len(mends) == 3


@on_both
def test_a_row_is_found_by_its_codes_and_a_plan_shows_its_volumes(any_site, serve, page):
    define_stock(any_site)
    any_site.project.run("nightly")
    any_site.write("stock.csv", f"{HEADERS}\n0107,LIS,30\n0042,BER,8\n0042,OSL,1\n")
    any_site.project.run("nightly")
    console = open_console(any_site, serve, page, "viewer")
    page.get_by_role("link", name="Search").click()
    page.get_by_label("Key").fill("0042, BER")
    page.get_by_label("Table").fill("db.stock_level")
    press(page, "Search")
    expect(page.locator("h2 a")).to_have_text(["Run 2", "Run 1"])
    page.get_by_role("link", name="product_code 0042 warehouse BER").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("0042, BER")
    latest, first = (page.locator(".history tbody").nth(place) for place in (0, 1))
    expect(latest.locator("td").nth(0)).to_contain_text("Run 2")
    expect(latest.locator("td:nth-child(n + 3)")).to_have_text(
        ["update", "available", "5", "8", "stock.csv:3"]
    )
    expect(first).to_contain_text("stock.csv:2")
    page.goto(f"{console.url}/plans/nightly")
    expect(page.locator("#volumes a title")).to_contain_text(["2 read, 2 written", "3 read, 2 written"])
    page.goto(f"{console.url}/runs?name=stock")
    expect(page.locator("tbody tr")).to_have_count(2)


@on_both
def test_a_failed_file_needs_attention_after_good_ones_until_it_is_dismissed(any_site, serve, page):
    any_site.db.execute(SCHEMA)
    any_site.write("in/stock-1.csv", "nothing,known\n1,2\n")
    any_site.define("""
        imports: {stock: {from: 'in/stock-*.csv', into: db.stock_level}}
        plans: {arrivals: {imports: stock, schedule: {watch: in, settle: 0.1s}}}
    """)
    open_console(any_site, serve, page)
    eventually(lambda: list(any_site.folder.glob("in/error/*.csv")))
    any_site.write("in/stock-2.csv", f"{HEADERS}\n0042,BER,5\n")
    expect(page.locator("#plans .badge")).to_have_text("succeeded")
    expect(page.locator("#attention li")).to_contain_text(["stock-1.csv has failed, and is in in/error"])
    expect(page.get_by_role("button", name="Run now")).to_have_count(0)
    assert_plain(page)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#attention")).to_contain_text("Nothing needs attention")


def test_a_live_page_says_that_a_selection_pauses_it(console, page):
    console.add_user("viewer")
    log_in(page, console, "viewer")
    page.locator("h1").select_text()
    expect(page.locator("#paused")).to_be_visible()
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("#paused")).to_be_hidden()


def test_a_phone_shows_the_time_and_the_rejects_of_a_run(console, page):
    console.api().run("/plans/nightly/runs")
    page.set_viewport_size({"width": 360, "height": 700})
    log_in(page, console)
    page.goto(f"{console.url}/runs")
    for part in ("time", "td.rejected"):
        expect(page.locator(f"#run-1 {part}")).to_be_in_viewport(ratio=1)
