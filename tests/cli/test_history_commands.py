"""`inlade runs` and `inlade show`."""

import getpass
import json
import socket
from datetime import UTC, datetime

import pytest

from inlade.model.results import Change, ImportResult, Status
from inlade.state.store import History

STOCK = ImportResult(
    "stock",
    "stock",
    Status.FAILED,
    read=2,
    error="The disk is full.\nMake room.",
    started_at=datetime(2027, 1, 4, 2, tzinfo=UTC),
    warnings=("A header \x1b[2J is unknown.",),
    changes=(Change("update", {"sku": "A"}, {"name": "tea"}, {"name": "茶"}),),
    timings={"reading": 0.254},
)


def record_runs(home, count):
    with History(home) as history:
        for number in range(count):
            run = history.start_run(uuid=str(number), name="stock", kind="load", dry_run=False)
            history.record_import(run, 0, STOCK, {})
            history.finish_run(run, Status.FAILED)


def test_no_history_is_no_error_and_creates_nothing(cli, home):
    assert cli("runs").stdout.startswith("No runs")
    assert json.loads(cli("runs", "--json").stdout) == []
    assert not home.exists()


@pytest.mark.slow
def test_runs_lists_a_screenful_and_json_lists_more(cli_process, home):
    record_runs(home, 21)
    _header, first, *rest = cli_process("runs", env={"TZ": "UTC"}).stdout.splitlines()
    *cells, by = first.split()
    assert cells == ["21", "2027-01-04", "02:00:00", "stock", "failed", "2", "0", "0", "0", "0"]
    assert by == f"{getpass.getuser()}@{socket.gethostname()}"
    assert rest[18].split()[0] == "2"
    assert "--limit" in rest[-1]
    assert [run["run"] for run in json.loads(cli_process("runs", "--json").stdout)] == list(range(21, 0, -1))
    assert json.loads(cli_process("runs", "--json", "--limit", "1").stdout) == [
        {
            "run": 21,
            "name": "stock",
            "status": "failed",
            "dry_run": False,
            "trigger": "manual",
            "started_by": by,
            "run_as": None,
            "due_at": None,
            "alias": None,
            "imports": [STOCK.to_dict()],
        }
    ]


def test_show_prints_the_whole_record_in_any_encoding(cli_process, home):
    record_runs(home, 1)
    done = cli_process("show", "1", env={"PYTHONIOENCODING": "latin-1"})
    assert (done.returncode, done.stderr) == (0, "")
    for part in (r"tea  \u8336", r"header \x1b[2J", "  The disk is full.\n  Make room.", "reading 0.25"):
        assert part in done.stdout
    shown = json.loads(cli_process("show", "1", "--json", env={"PYTHONIOENCODING": "ascii"}).stdout)
    assert shown["imports"][0]["changes"][0]["after"] == {"name": "茶"}


def test_runs_names_a_plan_by_its_own_name_and_chosen_imports_by_theirs(cli, home):
    with History(home) as history:
        for name in ("stock_refresh", "prices, stock"):
            run = history.start_run(uuid=name, name=name, kind="run", dry_run=False)
            history.record_import(run, 0, STOCK, {})
            history.finish_run(run, Status.FAILED)
    assert [line.split()[3] for line in cli("runs").stdout.splitlines()[1:]] == ["stock", "stock_refresh"]
