"""Runs under an alias are named so, and say nothing of how their plan is doing."""

import json
import shutil
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.consoles import Console
from support.sites import eventually

from inlade.model.plans import Request
from inlade.project.reader import read_valid_project
from inlade.runs.home import find_home
from inlade.workers.job_history import earlier_seconds
from inlade.workers.job_store import transaction
from inlade.workers.notices.alerts import FAILING, LATE, all_alerts, raise_alert
from inlade.workers.run_spec import spec_for

PROJECT = """
imports: {a: {from: a.csv, into: db.a}}
plans:
  p: {imports: a, schedule: {cron: '0 2 29 2 *'}, late_after: 1d}
"""
FOLLOWERS = """
  trial: {imports: a, schedule: {daily: '02:00', alias: test}}
  after_trial: {imports: a, schedule: {after: trial}}
  child: {imports: a, schedule: {after: p}}
  publish: {imports: a, schedule: {after: p, alias: live}}
"""


@pytest.fixture
def site(lite_site):
    lite_site.db.execute("create table a (n integer primary key)")
    lite_site.write("a.csv", "n\n1\n")
    return lite_site


def define(site, text):
    shutil.copy(site.db.url.removeprefix("sqlite:///"), site.folder / "test.db")
    site.define(text, connection="aliases: {test: test.db, live: test.db}")


def test_the_result_and_the_history_name_the_alias(site, cli):
    define(site, PROJECT)
    assert json.loads(cli("run", "a", "--alias", "test", "--json").stdout)["alias"] == "test"
    assert "succeeded (alias test)" in cli("undo", 1).stdout
    assert site.project.run("a").start.alias is None
    assert [run["alias"] for run in json.loads(cli("runs", "--json").stdout)] == [None, "test", "test"]
    assert cli("runs").stdout.count("(alias test)") == 2
    assert "(alias test)" in cli("show", 1).stdout


def test_a_trial_starts_no_plan_under_another_alias(site):
    define(site, PROJECT + FOLLOWERS)
    project = read_valid_project(path := site.folder / "inlade.yaml")

    def tree(plan, alias):
        order = spec_for(path, project, Request((plan,), alias))
        return [(own.name, own.request.alias, own.is_aside) for own in (order, *order.children)]

    assert tree("p", None) == [("p", None, False), ("child", None, False), ("publish", "live", False)]
    assert tree("p", "test") == [("p", "test", True), ("child", "test", True)]
    assert tree("trial", "test") == [("trial", "test", False), ("after_trial", "test", False)]


@pytest.mark.slow
def test_a_trial_moves_no_figure_of_its_plan(site, cli):
    define(site, PROJECT)
    with closing(Console(site)) as console, find_home(site.folder).history() as history:
        api = console.api()
        with transaction(history) as store:
            for topic in (FAILING, LATE):
                raise_alert(store, topic, "p", "")

        def figures():
            families = text_string_to_metric_families(api.client.get("/metrics").text)
            names = {sample.name for family in families for sample in family.samples}
            with transaction(history) as store:
                alerts = all_alerts(store)
            return [
                {"inlade_runs_total", "inlade_rows_total", "inlade_plan_last_success_timestamp_seconds"}
                <= names,
                "inlade_plan_last_run_failed" in names,
                bool(api.get("/overview")["plans"][0]["trend"]),
                bool(api.get("/imports")[0]["last"]),
                "succeeded" in cli("schedules").stdout,
                bool(earlier_seconds(history, "p", None)),
                *(all(alert.topic != topic for alert in alerts) for topic in (FAILING, LATE)),
            ]

        site.project.run("p", alias="test").raise_for_status()
        assert figures() == [False] * 8
        assert [api.get("/runs/1")["alias"], api.get("/runs")[0]["alias"]] == ["test", "test"]
        assert "alias test" in console.session("admin").get("/runs").text
        site.project.run("p").raise_for_status()
        eventually(lambda: figures() == [True] * 8)
