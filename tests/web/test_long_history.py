"""Looking back through the history, and what `inlade clean` leaves of it."""

import csv
import json

import pytest
import sqlalchemy as sa
from support.consoles import define_shop

from inlade.model.results import ImportResult, Status
from inlade.runs.home import find_home
from inlade.state import schema
from inlade.state.store import History
from inlade.web.services.rejects import without_server_paths


@pytest.mark.slow
def test_each_import_and_status_finds_its_own_latest_runs(lite_site, serve):
    define_shop(lite_site)
    with find_home(lite_site.folder).history() as history:
        for number, (name, status, kind, dry_run) in enumerate(
            [
                ("sites", Status.SUCCEEDED, "run", False),
                ("items", Status.FAILED, "run", False),
                ("items", Status.PARTIAL, "run", False),
                ("items", Status.FAILED, "run", True),
                ("items", Status.SUCCEEDED, "undo", False),
                ("items", Status.RUNNING, "run", False),  # and its process has gone
            ],
            1,
        ):
            history.start_run(uuid=str(number), name=name, kind=kind, dry_run=dry_run)
            ended_at = history.run_info(number).started_at if status.has_ended else None
            for position in range(2):
                history.record_import(
                    number, position, ImportResult(name, "", status, finished_at=ended_at), {}
                )
            if ended_at:
                history.finish_run(number, status)
    api = (console := serve(lite_site)).api()
    assert {each["name"]: each["last"]["run"] for each in api.get("/imports")} == {"sites": 1, "items": 3}
    assert [each["run"] for each in api.get("/runs", status="failed")] == [6, 4, 2]
    assert [each["run"] for each in api.get("/runs", status="failed", limit=2)] == [6, 4]
    assert [each["run"] for each in api.get("/runs", status="failed", before=4)] == [2]
    assert api.get("/runs", status="running") == []
    page = console.session("admin").get("/tables/db.item").text
    assert [number for number in range(1, 7) if f'href="/runs/{number}"' in page] == [2, 3, 5, 6]


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_clean_removes_jobs_and_events_that_nothing_needs(request, serve, cli, shared):
    site = request.getfixturevalue("site" if shared else "lite_site")
    define_shop(site, shared=shared)
    api = serve(site).api()
    (site.folder / "sites.csv").rename(site.folder / "late.csv")
    assert api.run("/plans/nightly/runs")["status"] == "failed"
    (site.folder / "late.csv").rename(site.folder / "sites.csv")
    for _ in range(6):
        api.run("/plans/nightly/runs")

    def runs_with(table):
        with find_home(site.folder).history() as history, history.connect() as connection:
            return set(connection.scalars(sa.select(table.c.run)))

    for options in ([], ["--retention", "0s", "--dry-run"]):
        assert cli("clean", *options).returncode == 0
        assert (
            runs_with(schema.jobs) == runs_with(schema.events) == runs_with(schema.logs) == set(range(1, 8))
        )
    assert cli("clean", "--retention", "0s").returncode == 0
    assert runs_with(schema.jobs) == runs_with(schema.events) == {1, 3, 4, 5, 6, 7}
    assert runs_with(schema.logs) == set()
    assert [each["name"] for each in api.get("/runs/2")["timeline"]] == ["sites", "items"]
    assert [each["inserted"] for each in json.loads(cli("show", 2, "--json").stdout)["imports"]] == [2, 2]
    assert cli("show", 2).returncode == 0


def test_json_lists_a_thousand_runs_and_says_that_there_are_more(cli, home):
    with History(home) as history:
        history.finish_run(history.start_run(uuid="u", name="x", kind="load", dry_run=False), Status.FAILED)
        with history.exclusive_transaction() as connection:
            row = dict(connection.execute(sa.select(schema.runs)).mappings().one())
            connection.execute(schema.runs.insert(), [row | {"number": n, "uuid": n} for n in range(2, 1002)])
    done = cli("runs", "--json")
    assert [each["run"] for each in json.loads(done.stdout)] == list(range(1001, 1, -1))
    assert "--limit" in done.stderr
    assert len(json.loads(cli("runs", "--json", "--limit", 2000).stdout)) == 1001


@pytest.mark.slow
def test_a_download_of_rejects_names_no_folder_of_the_server(console):
    def files_in(run, position):
        text = api.client.get(f"/api/v1/runs/{run['run']}/imports/{position}/rejects.csv").text
        return [row[0] for row in csv.reader(text.splitlines())]

    api = console.api()
    assert files_in(api.run("/plans/nightly/runs"), 1) == ["_file", "items.csv"]
    assert files_in(api.upload("items", "code,qty\nA,1\nB,many\n", "sent.csv"), 0) == ["_file", "sent.csv"]


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ("/shop/in/a.csv,2,qty,bad,/shop/x\n", "in/a.csv,2,qty,bad,/shop/x\n"),
        ("/shop/a.csv;2;qty;bad\n", "a.csv;2;qty;bad\n"),
        ("/shop/a.csv|2|qty|bad|/x|3|y\n", "a.csv|2|qty|bad|/x|3|y\n"),
        ('/shop/a.csv\t2\t\tbad\t"see\n/a\t3\tx"\n', 'a.csv\t2\t\tbad\t"see\n/a\t3\tx"\n'),
        ("/shop/.inlade/work/upload-1/a.csv,2,,bad\n", "a.csv,2,,bad\n"),
        ('"/else,where/a ""b"".csv",2,,bad\n', '"a ""b"".csv",2,,bad\n'),
        ("/shop/=1+1.csv,2,,bad\n", "./=1+1.csv,2,,bad\n"),
        ('sftp://host/a.csv,2,,bad,"a cell of\n/two/lines",3\n', None),
        ('/shop/a.csv,2,,bad,"see\n/docs/a.pdf,3,x\n"\n', 'a.csv,2,,bad,"see\n/docs/a.pdf,3,x\n"\n'),
        ('/shop/a.csv;2;;bad;"see\n/docs/a.pdf;3;x\n"\n', 'a.csv;2;;bad;"see\n/docs/a.pdf;3;x\n"\n'),
        ('/shop/a.csv,2,,bad,"Bolt" 5"\n', 'a.csv,2,,bad,"Bolt" 5"\n'),
    ],
)
def test_only_the_file_of_a_reject_is_shortened(write, tmp_path, stored, given):
    project = tmp_path.parents[-1] / "shop"
    header = stored[stored.index("2") - 1].join(["_file", "_line", "_column", "_reason\n"])
    chunks = without_server_paths(write("rejects.csv", header + stored * 2), project, project / ".inlade")
    assert b"".join(chunks).decode() == header + (given or stored) * 2
