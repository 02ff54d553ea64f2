"""An operator accepts what a guard has shown, and nothing else."""

import pytest
from support.sites import eventually, statuses

pytestmark = pytest.mark.slow

TABLES = ("a", "b", "stock")
PROJECT = """
imports:
  a: {from: a.csv, into: db.a}
  b: {from: b.csv, into: db.b, needs: a}
  stock: {from: 'in/stock-*.csv', into: db.stock}
plans:
  nightly: {imports: [a, b]}
  arriving: {imports: stock, schedule: {watch: in, complete: renamed}}
"""


def feed(qty, headers="sku,qty,price", price=9):
    cells = {"sku": "{}", "qty": str(qty), "price": str(price)}
    line = ",".join(cells[header] for header in headers.split(","))
    return "\n".join([headers, *map(line.format, range(12))]) + "\n"


def stops(run):
    trips = ((result["name"], trip) for result in run["imports"] for trip in result["trips"])
    return [(name, trip["guard"]) for name, trip in trips if not trip["is_accepted"]]


def acceptances(admin):
    deeds = reversed(admin.get("/audit"))
    return [
        (deed["actor"], deed["subject"].partition(":")[0], deed["run"])
        for deed in deeds
        if deed["action"] == "accept"
    ]


@pytest.fixture
def console(lite_site, serve):
    for table in TABLES:
        lite_site.db.execute(f"create table {table} (sku integer primary key, qty int, price int)")
        lite_site.write(f"{table}.csv", feed(1))
    lite_site.define(PROJECT)
    lite_site.project.run("a", "b").raise_for_status()
    return serve(lite_site)


def quantities(site):
    return [site.db.value(f"select max(qty) from {table}") for table in TABLES]


def test_an_acceptance_is_for_one_import_and_one_file(console):
    site, api = console.site, console.api("operator")
    site.write("a.csv", feed(2, "sku,qty"))
    site.write("b.csv", feed(2, "sku,qty"))
    run = api.run("/plans/nightly/runs")
    resume = f"/runs/{run['run']}/resume"
    assert (run["imports"][0]["guard"], stops(run)) == ("columns", [("a", "columns")])
    for role in ("viewer", "scheduler"):
        console.api(role).refusal(403, "POST", resume, json={"accept": ["columns"]})
    assert "is not what has stopped" in api.refusal(409, "POST", resume, json={"accept": ["cleared"]})

    shown = run["imports"][0]["trips"][0]["id"]
    site.write("a.csv", feed(3, "sku,qty"))
    assert stops(api.run(resume, accept=[shown])) == [("a", "columns")]
    api.refusal(409, "POST", resume, json={"accept": [shown]})  # as from a page that was left open
    assert quantities(site) == [1, 1, None]
    assert stops(api.run(resume, accept=["columns"])) == [("b", "columns")]
    assert quantities(site) == [3, 1, None]
    assert stops(api.run(resume)) == [("b", "columns")]
    assert api.run(resume, accept=["columns"])["status"] == "succeeded"
    assert quantities(site) == [3, 2, None]
    assert acceptances(console.api()) == [("operator", f"`columns` for {name}", 2) for name in "aab"]


def test_guards_that_trip_one_after_another_are_all_got_through(console):
    site, api = console.site, console.api("operator")
    site.write("a.csv", feed("", "sku,qty"))
    api.refusal(409, "POST", "/imports/a/runs", json={"accept": ["columns"]})
    assert stops(api.run("/imports/a/runs", dry_run=True)) == [("a", "columns")]
    assert stops(api.run("/imports/a/runs", dry_run=True, accept=["columns"])) == [("a", "cleared")]
    assert api.run("/imports/a/runs", accept=["columns", "cleared"])["status"] == "succeeded"
    api.refusal(409, "POST", "/imports/a/runs", json={"accept": ["columns"]})

    site.write("b.csv", feed("", "sku,qty"))
    resume = f"/runs/{site.project.run('b').run}/resume"
    assert stops(api.run(resume, accept=["columns"])) == [("b", "cleared")]
    [result] = api.run(resume, accept=["cleared"])["imports"]
    assert [warning.partition(":")[0] for warning in result["warnings"]] == [
        "The guard `columns` was accepted",
        "The guard `cleared` was accepted",
    ]
    assert quantities(site) == [None, None, None]


def test_an_upload_shows_all_its_guards_with_its_changes(console):
    site, api = console.site, console.api("operator")
    preview = api.upload("a", feed("", "sku,qty"))
    [result], confirm = preview["imports"], f"/runs/{preview['run']}/confirm"
    assert (result["status"], result["guard"], result["updated"]) == ("failed", "columns", 12)
    assert stops(preview) == [("a", "columns"), ("a", "cleared")]
    assert (result["error"].count(", or accept it."), result["error"].count("--")) == (2, 0)
    assert "`columns` has stopped" in api.refusal(409, "POST", confirm)
    assert "`cleared` has stopped" in api.refusal(409, "POST", confirm, json={"accept": ["columns"]})
    assert quantities(site) == [1, 1, None]
    loaded = api.run(confirm, accept=["columns", "cleared"])
    assert (loaded["status"], quantities(site)) == ("succeeded", [None, 1, None])
    assert acceptances(console.api()) == [
        ("operator", f"`{guard}` for a", loaded["run"]) for guard in ("columns", "cleared")
    ]
    # Nothing would be loaded, so there is nothing to accept.
    hopeless = api.upload("b", feed("many"))
    assert (hopeless["upload"]["can_confirm"], stops(hopeless)) == (False, [])


def test_a_hot_folder_s_file_is_taken_back_loaded_and_archived(console):
    site, api = console.site, console.api("operator")

    def send(day, qty, place):
        name = f"stock-2027-01-0{day}.csv"
        site.write("draft", feed(qty)).rename(site.folder / "in" / name)
        eventually(lambda: list(site.folder.glob(f"in/{place}/**/{name}.result.json")))
        eventually(lambda: not list(site.folder.glob("in/*.csv")) + list(site.folder.glob("in/processing/*")))
        return site.runs()[-1]

    def accept(run):
        return api.client.post(f"/api/v1/runs/{run.run}/resume", json={"accept": ["order"]})

    (site.folder / "in").mkdir(exist_ok=True)
    send(5, 5, "archive")
    first, other, again = send(3, 3, "error"), send(4, 4, "error"), send(3, 33, "error")
    assert [run.imports[0].guard for run in (first, other, again)] == ["order"] * 3
    assert f"Look at run {again.run}" in accept(first).json()["error"]
    assert accept(again).status_code == 202
    assert (statuses(site.ended(again.run)), quantities(site)) == ({"stock": "succeeded"}, [1, 1, 33])
    eventually((site.folder / "in/archive/stock-2027-01-03.csv").exists)
    assert list(site.folder.glob("in/error/run-*/*")) == []
    assert send(2, 2, "error").imports[0].guard == "order"
    (site.folder / "in/error/stock-2027-01-04.csv").unlink()
    assert "no longer in in/error" in accept(other).json()["error"]

    # No guard knows the order of these names, so the older must not follow the newer unseen.
    stopped = send("a", "", "error")
    send("b", 7, "archive")
    refusal = api.refusal(409, "POST", f"/runs/{stopped.run}/resume", json={"accept": ["cleared"]})
    assert ("has loaded stock since" in refusal, quantities(site)) == (True, [1, 1, 7])
