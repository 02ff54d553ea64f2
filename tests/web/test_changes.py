"""Paging through changes and rejects, and searching by key."""

import csv
import io

import pytest
from support.consoles import define_shop

import inlade

pytestmark = pytest.mark.slow


def test_pages_of_changes_and_rejects_hold_each_row_once(console):
    def qty(number):
        return "-1" if number % 9000 == 0 else '"a\nb"' if number % 100 == 0 else number

    numbers = range(1, 60_001)
    console.site.write("items.csv", "code,qty\n" + "".join(f"K{each},{qty(each)}\n" for each in numbers))
    api = console.api()
    api.run("/imports/items/runs")
    codes = []
    for offset in range(0, 60_000, 1000):
        found = api.client.get("/api/v1/runs/1/changes", params={"offset": offset, "limit": 1000}).json()
        codes += [each["key"]["code"] for each in found["changes"]]
    assert sorted(codes) == sorted(f"K{each}" for each in numbers if each % 100)
    assert api.get("/runs/1/changes", action="update") == {
        "total": 0,
        "counts": [{"name": "items", "action": "insert", "rows": 59_400}],
        "changes": [],
        "files": ["items.csv"],
    }

    def rejects(**query):
        found, start = [], 0
        while start is not None:
            page = api.get("/runs/1/imports/0/rejects", start=start, **query)
            found, start = found + page["rejects"], page["next"]
        return [each["cells"] for each in found]

    assert rejects(limit=150) == [[f"K{each}", qty(each).strip('"')] for each in numbers if each % 100 == 0]
    assert rejects(reason=1, limit=2) == [[f"K{each}", "-1"] for each in numbers if each % 9000 == 0]
    for start in (*range(1, 120, 7), 10**9):
        assert api.client.get("/api/v1/runs/1/imports/0/rejects", params={"start": start}).status_code in (
            200,
            409,
        )
    api.refusal(404, "GET", "/runs/1/imports/1/rejects")
    api.refusal(404, "GET", "/runs/1/imports/0/rejects", params={"reason": 2})


def test_a_search_tells_which_run_changed_a_row_and_from_which_line(any_site, serve):
    define_shop(any_site)
    any_site.db.execute("create table stock (sku text, bin integer, qty integer, primary key (sku, bin))")

    def load(text, **options):
        inlade.load(
            any_site.write("stock.csv", "sku,bin,qty\n" + text), any_site.db.url, **options
        ).raise_for_status()

    load('0042,1,5\n0042,2,6\n"Mug, blue",1,7\n')
    load("7,1,1\n0042,2,9\n")
    load("0042,2,10\n", dry_run=True)
    load("0042,2,9\n", mode="delete")
    api = serve(any_site).api("viewer")

    def hits(key, **query):
        found = api.get("/search", key=key, **query)
        return [
            (each["run"], each["action"], each["line"]) for run in found["runs"] for each in run["changes"]
        ]

    story = [(4, "delete", 2), (2, "update", 3), (1, "insert", 3)]
    for key in ("0042, 2", "2,0042", " SKU = 0042, bin=2 "):
        assert hits(key) == story, key
    assert hits("0042", table="Stock", before=2) == [(1, "insert", 2), (1, "insert", 3)]
    assert hits("Mug, blue") == hits('"Mug, blue", 1') == hits("sku=Mug, blue") == [(1, "insert", 4)]
    assert hits("7") == [(2, "insert", 2)]
    assert hits("42") == hits("0042", table="item") == hits("' or 1=1 --") == hits('"') == []
    [update] = api.get("/search", key="0042,2")["runs"][1]["changes"]
    assert (update["before"], update["after"]) == ({"qty": "6"}, {"qty": "9"})
    assert update["file"].endswith("stock.csv")


def test_a_rejects_file_that_a_later_run_has_written_is_not_shown_as_this_runs(lite_site, serve):
    lite_site.db.execute("create table t (id integer primary key)")
    lite_site.define("imports: {t: {from: t.csv, into: db.t, rejects: bad.csv}}")
    api = serve(lite_site).api()
    for bad in ("first", "second"):
        lite_site.write("t.csv", f"id\n1\n{bad}\n")
        api.run("/imports/t/runs")
    api.upload("t", "id\n2\nthird\n")
    assert "written anew" in api.refusal(404, "GET", "/runs/1/imports/0/rejects")
    assert [api.get(f"/runs/{each}/imports/0/rejects")["rejects"][0]["cells"] for each in (2, 3)] == [
        ["second"],
        ["third"],
    ]


def test_the_runs_of_another_machine_are_read_from_the_lake(site, serve, s3, tmp_path):
    define_shop(site, f"lake: {s3}", shared=True)
    assert site.project.run("nightly").status == "partial"
    api = serve(site, env={"INLADE_HOME": str(tmp_path / "elsewhere")}).api()
    found = api.get("/runs/1/changes", **{"import": "items"})
    assert [(each["key"], each["is_certain"]) for each in found["changes"]] == [
        ({"code": "A"}, True),
        ({"code": "B"}, True),
    ]
    assert [each["run"] for each in api.get("/search", key="LIS")["runs"]] == [1]
    rows = list(csv.reader(io.StringIO(api.client.get("/api/v1/runs/1/imports/1/rejects.csv").text)))
    assert rows[1][4:] == ["C", "Mug", "2.6", "BER"]
