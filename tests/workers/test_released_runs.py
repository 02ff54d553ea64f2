"""Runs that 8c7c5ca left open or failed are finished, and nothing is doubled. See released_runs/make.py."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support.loads import counts
from workers.released_runs import LINES, PLANS, STORED, write_project

from inlade.project.fingerprint import fingerprint
from inlade.project.reader import read_valid_project

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("any_site", ["sqlite", "postgresql"], indirect=True)]


def restore(site, home, is_same_project=True):
    """Another version of Inlade, or an edit, gives the project another fingerprint."""
    db, folder, stored = site.db, site.folder, STORED / site.db.kind
    write_project(folder, db)
    own = fingerprint(read_valid_project(folder / "inlade.yaml"))
    values = {
        "FOLDER/home": str(home),
        "FOLDER": str(folder),
        "ADDRESS": db.url if db.kind == "sqlite" else f"127.0.0.1:{db.server.port}",
        "FINGERPRINT": own if is_same_project else "0" * len(own),
    }

    def filled(path):
        text = path.read_text()
        for name, value in values.items():
            text = text.replace(name, value)
        return text

    shutil.copytree(stored / "home", home)
    if db.kind == "sqlite":
        for name, file in {
            "shop": db.path,
            "history": home / "history.db",
            "queues": home / "queues.db",
        }.items():
            with closing(sqlite3.connect(file)) as connection:
                connection.executescript(f"pragma journal_mode = wal; {filled(stored / f'{name}.sql')}")
    else:
        shutil.copytree(stored / "lake", folder / "lake")
        with closing(db.connect()) as connection:
            connection.execute(filled(stored / "shop.sql"))
    for path in [*home.glob("**/*.json"), *folder.glob("lake/**/*.json")]:
        path.write_text(filled(path))
    assert [db.value(f"select count(*) from {plan}_order") for plan in PLANS] == [2, 2, 2, 0]
    assert [db.value(f"select count(*) from {plan}_line") for plan in PLANS] == [0, 4, 0, 0]


@pytest.fixture(autouse=True)
def _shop(any_site, monkeypatch):
    monkeypatch.setenv("SHOP", any_site.db.url)


def assert_finished(site, *numbers):
    for number in numbers:
        result, plan = site.ended(number), PLANS[number - 1]
        assert (result.name, result.status) == (plan, "succeeded"), result
        assert [counts(one) for one in result.imports] == [{"inserted": 2}, {"inserted": 4}]
        assert site.db.rows(f"select code from {plan}_order order by 1") == [("A",), ("B",)]
        lines = f"select code, quantity from {plan}_line join {plan}_order o on o.id = order_id order by 1, 2"
        assert site.db.rows(lines) == [("A", 5), ("A", 5), ("B", 7), ("B", 8)]
        assert site.db.value(f"select count(*) from journal where plan = '{plan}'") == 1


def test_the_next_run_finishes_the_open_runs_which_can_then_be_undone(any_site, home, cli):
    restore(any_site, home)
    assert cli("run", "other").returncode == 0
    assert [run.status for run in any_site.runs()] == ["failed", *["succeeded"] * 4]
    assert_finished(any_site, 2, 3, 4)
    for number in (2, 3):
        assert cli("undo", number).returncode == 0
        assert any_site.db.rows(f"select * from {PLANS[number - 1]}_order") == []


def test_a_worker_finishes_the_open_runs_and_the_failed_one_is_resumed(any_site, home, cli):
    restore(any_site, home)
    any_site.workers()
    assert_finished(any_site, 2, 3, 4)
    any_site.write("late.csv", LINES)
    assert cli("resume", 1).returncode == 0
    assert_finished(any_site, 1)


def test_each_run_is_resumed_though_the_project_has_changed(any_site, home, cli):
    restore(any_site, home, is_same_project=False)
    any_site.write("late.csv", LINES)
    assert cli("resume", 2).returncode == 0
    assert [run.status for run in any_site.runs()] == ["failed", "succeeded", "running", "pending"]
    for number in (1, 3, 4):
        assert cli("resume", number, "--detach").returncode == 0
    any_site.workers()
    assert_finished(any_site, 1, 2, 3, 4)
