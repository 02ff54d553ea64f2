"""A resumed run comes out as an unbroken one would, or is refused."""

import shutil

import pytest
from support.sites import statuses

import inlade

SCHEMA = """
    create table parent (id integer primary key, code text unique, note text);
    create table child (sku text primary key, parent_id integer references parent);
    create table copy (code text primary key);
    create table log (n integer);
    insert into parent (code) values ('A'), ('B'), ('C');
"""
PRUNING = """
    imports:
      parents: {from: parents.csv, into: db.parent, prune: true}
      children: {from: children.csv, into: db.child, max_rejects: 0}
      copy: {from: {connection: db, query: select code from parent}, into: db.copy, mode: replace}
    plans: {all: {imports: ["*"]}}
"""


@pytest.fixture
def shop(lite_site):
    lite_site.db.execute(SCHEMA)
    lite_site.write("parents.csv", "code\nA\nB\n")
    lite_site.write("children.csv", "sku,parent\nx,nobody\n")
    return lite_site


@pytest.mark.slow
@pytest.mark.parametrize("names", [["all"], ["parents", "children"]], ids=["plan", "one process"])
def test_pruning_that_was_held_back_is_done_unless_a_later_run_has_loaded_the_feed(shop, names):
    shop.define(PRUNING)
    shop.workers()
    older, newer = shop.project.run(*names), shop.project.run(*names)
    assert statuses(newer).get("copy", "blocked") == "blocked"
    shop.write("children.csv", "sku,parent\nx,A\n")
    with pytest.raises(inlade.UsageError, match="Run 2 has loaded parents since"):
        shop.project.resume(older.run)
    resumed = shop.project.resume(newer.run)
    assert (resumed.status, resumed.imports[0].pruned, resumed.imports[0].warnings) == ("succeeded", 1, ())
    assert shop.db.rows("select * from copy order by 1") == [("A",), ("B",)] * (names == ["all"])


@pytest.mark.slow
def test_the_later_import_into_a_table_has_the_last_word_and_a_first_pass_reads_again(shop):
    shop.db.execute("""
        create table team (id integer primary key, code text unique, lead_id integer references person);
        create table person (id integer primary key, code text unique, team_id int not null references team)
    """)
    shop.define("""
        imports:
          base: {from: base.csv, into: db.parent}
          override: {from: override.csv, into: db.parent}
          teams: {from: teams.csv, into: db.team}
          people: {from: people.csv, into: db.person}
        plans: {all: {imports: ["*"]}}
    """)
    shop.write("override.csv", "code,note\nA,override\n")
    shop.write("teams.csv", "code,lead\nred,\n")
    shop.write("people.csv", "code,team\np,blue\n")
    shop.workers()
    failed = shop.project.run("all")
    assert list(statuses(failed).values()) == ["failed", "succeeded", "blocked", "failed"]
    shop.write("base.csv", "code,note\nA,base\n")
    shop.write("teams.csv", "code,lead\nred,\nblue,p\n")
    assert shop.project.resume(failed.run).status == "succeeded"
    assert shop.db.value("select note from parent where code = 'A'") == "override"
    assert shop.db.rows("select code, lead_id from team order by 1") == [("blue", 1), ("red", None)]


@pytest.mark.slow
def test_files_are_not_appended_again_from_another_folder_or_under_another_name(shop, tmp_path_factory):
    project = """
        imports: {NAME: {from: {path: "in/*.csv", pick: each}, into: db.log, mode: append}}
        plans: {all: {imports: ["*"]}}
    """
    shop.define(project.replace("NAME", "log"))
    shop.write("in/a.csv", "n\n1\n")
    shop.write("in/b.csv", "wrong\n2\n")
    assert shop.project.run("all").status == "failed"
    shop.write("in/b.csv", "n\n2\n")
    moved = shutil.copytree(shop.folder, tmp_path_factory.mktemp("moved") / "project")
    shop.define(project.replace("NAME", "renamed"))
    with pytest.raises(inlade.UsageError, match="log has left the plan and renamed has come"):
        shop.project.resume(1)
    assert inlade.Project.open(moved).resume(1).status == "succeeded"
    assert shop.db.rows("select * from log") == [(1,), (2,)]


def test_an_alias_reads_its_own_export_and_a_dry_run_allows_for_a_table_to_be_created(shop):
    shop.define(
        """
        imports:
          out: {from: {connection: db, table: parent}, into: {file: out.csv}}
          back: {from: out.csv, into: db.fresh, create: true, key: code}
          copy: {from: {connection: db, query: select code from fresh}, into: db.copy}
        plans: {all: {imports: ["*"]}}
        """,
        connection=f"aliases: {{test: '{shop.db.url}'}}",
    )
    shop.write("out.csv", "code\nfrom production\n")
    assert statuses(shop.project.run("all", dry_run=True)) == {
        "out": "succeeded",
        "back": "succeeded",
        "copy": "skipped",
    }
    assert shop.project.run("all", alias="test").status == "succeeded"
    assert shop.db.rows("select * from copy order by 1") == [("A",), ("B",), ("C",)]
