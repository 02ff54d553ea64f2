"""A paused plan that is renamed stays paused."""

import pytest
from support.sites import eventually

from inlade.project.reader import read_valid_project
from inlade.triggers.timetable import timetable_of

IMPORTS = """
imports:
  a: {from: a.csv, into: db.a}
  copy: {from: {connection: db, table: a, incremental: %s}, into: db.b}
"""


@pytest.fixture
def define(lite_site):
    lite_site.db.execute("create table a (n integer primary key); create table b (n integer primary key)")
    lite_site.write("a.csv", "n\n1\n")

    def define(incremental="false", **plans):
        lines = (f"  {name}: {{imports: {own}, schedule: {{every: 1s}}}}\n" for name, own in plans.items())
        lite_site.define(f"{IMPORTS % incremental}plans:\n{''.join(lines)}")

    return define


def paused(site):
    plans = timetable_of(read_valid_project(site.folder), 1, None).plans
    return [plan.name for plan in plans if plan.pause.is_paused]


def test_check_tells_of_a_paused_plan_that_has_gone(lite_site, define, cli):
    define(old="a")
    cli("schedules", "pause", "old")
    assert "paused" not in cli("check").stdout
    define(new="a")
    assert "new is paused, as it may be the paused old under a new name" in cli("check").stdout
    assert cli("schedules", "resume", "new").returncode == 0
    assert ("paused" in cli("check").stdout, paused(lite_site)) == (False, [])
    cli("schedules", "pause", "new")
    lite_site.define(IMPORTS % "false")
    assert "new is paused, and is no longer in the project" in cli("check").stdout
    assert cli("schedules", "resume", "new").returncode == 0
    assert "paused" not in cli("check").stdout


@pytest.mark.slow
def test_a_worker_keeps_the_pause_through_renames_and_says_so(lite_site, define, cli):
    site = lite_site
    define("no", first="a")
    cli("schedules", "pause", "first")
    define("no", second="a")
    [worker] = site.workers()
    eventually(lambda: "second is paused, as it may be the paused first" in worker.said())
    assert "is `no`, which is read as false" in worker.said()
    site.project.run("second").raise_for_status()
    define(third="a", unlike="copy")
    eventually(lambda: len(site.runs("succeeded")) > 2)
    assert ({run.name for run in site.runs()[1:]}, paused(site)) == ({"unlike"}, ["third"])
    assert "third is paused, as it may be the paused second" in worker.said()
    cli("schedules", "resume", "third")
    eventually(lambda: "third" in {run.name for run in site.runs()})
    assert "paused" not in cli("check").stdout
