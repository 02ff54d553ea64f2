"""Stored children that a feed does not load: those of empty lists, and those that rejected documents name."""

import pytest
from support.orders import as_json_lines
from support.projects import Workshop

TEAMS = "create table team (id integer primary key, name varchar(9) not null unique, size integer);"
MEMBERS = """
    create table member (team_id bigint not null references team, code varchar(9), role varchar(9),
                         gone boolean not null default false, unique (team_id, code));
"""
PEOPLE = """
    create table member (id integer primary key, team_id bigint not null references team,
                         code varchar(9) not null unique, note varchar(9));
    create table badge (id integer primary key, member_id bigint not null references member,
                        serial varchar(9) not null unique);
"""


def team(name, *members, size=1):
    members = [{"code": member} if isinstance(member, str) else member for member in members]
    return {"name": name, "size": size, "members": members}


class Teams(Workshop):
    def __init__(self, db, write, tables, members, top=""):
        super().__init__(db, write)
        db.execute(TEAMS + tables)
        child = f"{{members: {{into: db.member, {members}}}}}"
        self.define(f"teams: {{from: feed.jsonl, into: db.team, children: {child}, {top}}}")

    def load(self, *teams, **options):
        self.write("feed.jsonl", as_json_lines(teams))
        return self.project.run("teams", **options)

    def members(self):
        return dict(self.db.rows("select code, name from member join team on team.id = team_id"))


@pytest.mark.parametrize("key", ["", "key: [code]"])
def test_a_child_hidden_by_a_feed_of_empty_lists_returns(db, write, key):
    teams = Teams(db, write, MEMBERS, f"prune: {{set: {{gone: true}}}}, {key}")
    teams.load(team("a", "x", "y"))
    teams.load(team("a"))
    assert db.rows("select code from member where not gone") == []

    teams.load(team("a", "y")).raise_for_status()

    assert db.rows("select code from member where not gone") == [("y",)]


def test_hiding_needs_a_key_where_no_row_shows_which_of_several_it_is(lite, write):
    tables = MEMBERS + "create unique index roles on member (team_id, role)"
    teams = Teams(lite, write, tables, "prune: {set: {gone: true}}")
    teams.load(team("a", "x"))

    run = teams.load(team("a"))

    assert "it is unknown which key of member it has" in run.imports[0].error
    assert lite.rows("select code from member where not gone") == [("x",)]


def test_a_feed_of_empty_lists_leaves_the_rows_that_have_no_key(lite, write):
    teams = Teams(lite, write, MEMBERS, "prune: true")
    teams.load(team("a", "x"))
    lite.execute("insert into member (team_id) select id from team")

    teams.load(team("a")).raise_for_status()

    assert teams.members() == {None: "a"}


def test_a_feed_of_empty_lists_names_nothing_to_prune_within(lite, write):
    teams = Teams(lite, write, MEMBERS, "prune: {within: [role]}")
    teams.load(team("a", {"code": "x", "role": "lead"}))

    teams.load(team("a")).raise_for_status()

    assert teams.members() == {"x": "a"}


def test_a_child_that_moves_to_a_rejected_document_is_not_pruned(db, write):
    teams = Teams(db, write, PEOPLE, "prune: true", top="prune: true")
    teams.load(team("a", "t", "x", "y"), team("b", "z"), team("c", "w"), team("d", "v"))
    db.execute("update member set note = 'ours'")
    feed = team("a", "x"), team("b", "z", "y", "w", size="many")

    runs = [teams.load(*feed, dry_run=True), teams.load(*feed)]

    assert [[result.pruned for result in run.imports] for run in runs] == [[1, 2], [1, 2]]
    assert teams.members() == {"x": "a", "y": "a", "z": "b", "w": "c"}
    teams.load(team("a", "x"), team("b", "z", "y", "w")).raise_for_status()
    assert teams.members() == {"x": "a", "y": "b", "z": "b", "w": "b"}
    assert db.rows("select distinct note from member") == [("ours",)]


def test_nor_are_the_rows_above_a_grandchild_that_does(lite, write):
    members = "prune: true, children: {badges: {into: db.badge, prune: true}}"
    teams = Teams(lite, write, PEOPLE, members, top="prune: true")

    def member(code, *serials):
        return {"code": code, "badges": [{"serial": serial} for serial in serials]}

    teams.load(team("a", member("x", "1")), team("b", member("y", "2")), team("c", member("z", "3")))

    run = teams.load(team("b"), team("d", member("w", "1", "2"), size="many"))

    assert run.status == "partial"
    assert teams.members() == {"x": "a", "y": "b"}
    assert lite.rows("select serial from badge order by 1") == [("1",), ("2",)]
