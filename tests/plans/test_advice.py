"""What `inlade advise` suggests, and what it leaves alone."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from inlade.model.definitions import Mode
from inlade.model.plans import Group, Member, PlanDefinition
from inlade.model.tables import TableName
from inlade.plans.graph import Node
from inlade.runs.home import find_home
from inlade.state.schema import jobs
from inlade.tools.advise import Outline, advice_for, advice_on

SCHEMA = """
    create table region (id integer primary key);
    create table shop (id integer primary key, region_id integer references region);
    create table other (id integer primary key)
"""
IMPORTS = """
imports:
  regions: {from: feed.csv, into: db.region}
  shops: {from: shops.csv, into: db.shop}
  others: {from: others.csv, into: db.other}
"""
RELATED = "shops in q depends on regions in p: the foreign key shop(region_id) refers to region."


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("regions", "shops", RELATED),
        ("regions", "shops, schedule: {after: p}", None),
        ("regions", "[regions, shops]", None),
        ("regions", "others", None),
        (
            "regions, schedule: {daily: '02:00'}",
            "others, schedule: {cron: '3 2 * * *'}",
            "They are due together",
        ),
        ("regions, schedule: {daily: '02:00'}", "others, schedule: {every: 1h}", None),
        ("regions, schedule: {every: 1m}", "others, schedule: {every: 5m}", None),
    ],
)
def test_plans_to_merge(lite_site, first, second, reason):
    lite_site.db.execute(SCHEMA)
    lite_site.define(f"{IMPORTS}plans: {{p: {{imports: {first}}}, q: {{imports: {second}}}}}")
    found = advice_on(lite_site.project.path, None)
    assert [(each.kind, each.plans) for each in found] == [("merge", ("p", "q"))] * bool(reason)
    assert all(each.reasons[0].startswith(reason) for each in found)


def outline(groups, needs=(), overruns=0, **keys):
    """Each import's name has its seconds. `needs` are those of the last."""
    nodes = [
        Node(name, at, ("db", TableName(name)), Mode.UPSERT, "db")
        for at, names in enumerate(groups)
        for name in names
    ]
    nodes[-1] = replace(nodes[-1], needs=needs)
    plan = PlanDefinition(
        "p", tuple(Group(tuple(map(Member, e)), str(at)) for at, e in enumerate(groups)), **keys
    )
    return Outline(
        plan, nodes, {f"load {each.name}": float(each.name[1:]) for each in nodes}, overruns=overruns
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (outline([["a60"], ["b50"]]), [("ungroup", 50, "Pool the groups of p")]),
        (outline([["a60"], ["b50"]], after_group=print), []),
        (outline([["a60"], ["b50"]], threads=1), []),
        (outline([["a60"], ["b1"]], needs=("a60",)), []),
        (outline([["a60"], ["b1"]]), [("held_up", None, "Move them to an earlier group")]),
        (outline([["a60", "b1"]], threads=1), [("held_up", None, "Raise `threads`")]),
        (outline([["a60", "b1"]]), []),
        (outline([["a60", "b1"]], overruns=3), [("held_up", None, "a plan of their own")]),
    ],
)
def test_groups_that_cost_time_and_imports_that_are_held_up(given, expected):
    found = advice_for([given], {})
    assert [(each.kind, each.seconds) for each in found] == [each[:2] for each in expected]
    assert all(words in each.text for each, (*_, words) in zip(found, expected, strict=True))


@pytest.mark.slow
def test_the_command_goes_by_the_runs_in_history(lite_site, cli):
    site = lite_site
    site.db.execute(SCHEMA)
    site.define(IMPORTS + "plans: {p: {groups: [others, regions]}}")
    for name in ("feed.csv", "others.csv"):
        site.write(name, "id\n1\n")
    assert site.project.run("p").status == "succeeded"
    start = site.jobs(1)["load others"].finished_at - timedelta(minutes=10)
    with find_home(site.folder).history() as history, history.exclusive_transaction() as connection:
        connection.execute(jobs.update().where(jobs.c.name == "load others").values(started_at=start))
    [advice] = json.loads(cli("advise", "--json").stdout)["advice"]
    assert (advice["kind"], advice["plans"]) == ("held_up", ["p"])
    assert cli("advise").stdout.startswith("In p, fast imports wait for `load others` (10 min)")
