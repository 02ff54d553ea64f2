"""Real workers that fire schedules, act as identities, and take up edits."""

import json
import signal
from datetime import timedelta
from itertools import pairwise

import pytest
from support.sites import eventually

import inlade

TABLE = "create table a (n integer primary key, who text);"
IMPORT = "imports: {a: {from: a.csv, into: db.a, before: 'hooks:before'}}\n"
HOOKS = """
    def before(context):
        note(context.run, "first")
        gate("a")

    def never(context):
        return False
"""


def define(site, plans, hooks=HOOKS, **options):
    site.write("a.csv", "n\n1\n")
    site.define(IMPORT + plans, hooks, **options)


@pytest.mark.slow
def test_two_workers_fire_each_tick_once_while_one_is_killed_and_restarted(any_site):
    site = any_site
    site.db.execute(TABLE)
    define(site, "plans: {p: {imports: a, schedule: {every: 2s}}}", shared=site.db.kind == "postgresql")
    workers = site.workers(2)
    for victim in list(workers):
        count = len(site.runs("succeeded"))
        eventually(lambda count=count: len(site.runs("succeeded")) > count)
        victim.kill()
        victim.wait()
        workers += site.workers()
    count = len(site.runs("succeeded"))
    eventually(lambda: len(site.runs("succeeded")) > count + 1)
    runs = site.runs()
    assert {later.start.due_at - each.start.due_at for each, later in pairwise(runs)} == {
        timedelta(seconds=2)
    }
    assert {(each.start.trigger, each.start.started_by) for each in runs} == {("schedule", "every 2s")}
    assert site.runs("failed", "cancelled") == []
    assert all("still going on" in each.error for each in site.runs("skipped"))


def test_schedules_that_are_due_together_queue_within_the_slots(lite_site):
    site = lite_site
    site.db.execute(TABLE)
    hooks = """
        def before(context):
            note(1)
            time.sleep(0.2)
            note(-1)
    """
    plans = "".join(f"  p{number}: {{imports: a, schedule: {site.now}}}\n" for number in range(4))
    define(site, f"plans:\n{plans}", hooks)
    site.workers(slots=1)
    eventually(lambda: len(site.runs("succeeded")) == 4)
    assert site.notes == [(1,), (-1,)] * 4


@pytest.mark.slow
def test_children_follow_as_their_schedules_say(lite_site):
    site = lite_site
    site.db.execute(TABLE)
    plans = """plans:
      parent: {imports: a, before: {sql: select * from absent, connection: db}}
      hopeful: {imports: a, schedule: {after: parent}}
      always: {imports: a, schedule: {after: parent, on: always}}
      unwilling: {imports: a, schedule: {after: always, when: 'hooks:never'}}
      paused: {imports: a, schedule: {after: always}}
      off: {imports: a, schedule: {after: always, active: false}}
    """
    define(site, plans)
    assert site.start("schedules", "pause", "paused").wait(60) == 0
    assert {each.name: (each.status, each.start.started_by) for each in site.project.run("parent").tree} == {
        "parent": ("failed", site.result(1).start.started_by),
        "always": ("succeeded", "run 1"),
        "paused": ("skipped", "run 2"),
        "unwilling": ("skipped", "run 2"),
    }


@pytest.mark.slow
def test_a_source_is_extracted_on_its_own_schedule_and_its_plan_follows(lite_site):
    site = lite_site
    site.db.execute(TABLE + "create table origin (n integer primary key); insert into origin values (7)")
    site.define(f"""
        sources: {{erp: {{connection: db, tables: [origin], refresh: scheduled, schedule: {site.now}}}}}
        imports: {{a: {{from: {{source: erp, table: origin}}, into: db.a}}}}
        plans: {{p: {{imports: a, schedule: {{after: 'source:erp'}}}}}}
    """)
    site.workers()
    eventually(site.runs)
    assert [(each.name, each.status) for each in site.ended(1).tree] == [
        ("source:erp", "succeeded"),
        ("p", "succeeded"),
    ]
    assert site.db.rows("select n from a") == [(7,)]


@pytest.mark.slow
def test_a_run_acts_as_its_identity_and_history_says_so(site):
    site.db.execute("""
        create table a (n int primary key, who text default session_user || ' as ' || current_user);
        create role "the writer"; create role loader login password 'p@ss/word' in role "the writer";
        create role other; grant all on a to "the writer", other;
        grant create on database shop to "the writer"
    """)
    identities = """identities:
      writer: {db: {user: loader, password: p@ss/word, role: the writer}}
      impostor: {db: {user: loader, password: p@ss/word, role: other}}
    """
    define(site, f"plans: {{p: {{imports: a, schedule: {site.now[:-1]}, run_as: writer}}}}}}\n{identities}")
    refused = site.project.run("p", run_as="impostor")
    assert (refused.status, site.db.rows("select * from a")) == ("failed", [])
    assert "permission denied to set role" in refused.imports[0].error
    [worker] = site.workers()
    [run] = eventually(lambda: site.runs("succeeded"))
    assert (run.start.run_as, site.db.value("select who from a")) == ("writer", "loader as the writer")
    assert "p@ss" not in worker.said() + json.dumps(run.to_dict(details=True))
    with pytest.raises(inlade.UsageError, match="no identity"):
        site.project.run("p", run_as="nobody")


@pytest.mark.slow
def test_an_edit_is_taken_up_and_a_broken_one_leaves_the_last_good_one_running(lite_site, cli):
    site, plans = lite_site, "plans: {p: {imports: a, schedule: {every: 1s}}}"
    site.db.execute(TABLE)
    define(site, plans)
    site.shut("a")
    [worker] = site.workers()
    site.reached("a")
    define(site, plans, HOOKS.replace("first", "second"))
    eventually(lambda: "taken up the edited project" in worker.said())
    site.open("a")
    eventually(lambda: site.notes[-1][1] == "second")
    assert site.result(1).status == "succeeded"

    good = {name: (site.folder / name).read_text() for name in ("inlade.yaml", "hooks.py")}
    for name, broken, cause in (
        ("inlade.yaml", "jobs: 1", "Unknown key jobs"),
        ("hooks.py", "1/0", "by zero"),
    ):
        site.write(name, f"{good[name]}\n{broken}\n")
        eventually(lambda cause=cause: cause in worker.said())
        count = len(site.runs("succeeded"))
        eventually(lambda count=count: len(site.runs("succeeded")) > count + 1)
        shown = cli("schedules")
        assert cause in shown.stdout + shown.stderr
        site.write(name, good[name])
    eventually(lambda: "sound again" in worker.said())
    assert site.runs("failed") == []


@pytest.mark.slow
def test_a_scheduled_run_goes_on_after_a_crash_and_an_edit(lite_site):
    site = lite_site
    site.db.execute(TABLE)
    plans = f"plans: {{p: {{imports: a, schedule: {site.now}}}}}"
    define(site, plans)
    site.shut("a")
    [worker] = site.workers()
    site.reached("a")
    worker.kill()
    worker.wait()
    define(site, plans, HOOKS.replace("first", "second"))
    site.workers()
    assert site.ended(1).status == "succeeded"
    assert site.notes == [(1, "first"), (1, "second")]


@pytest.mark.slow
def test_every_line_of_a_json_log_is_an_object_with_its_run_and_job(lite_site):
    site = lite_site
    site.db.execute(TABLE)
    hooks = "def before(context):\n    print('hello\\x1b[2J')"
    define(site, f"plans: {{p: {{imports: a, schedule: {site.now}}}}}", hooks)
    worker = site.start("worker", "--log-format", "json")
    eventually(lambda: "p has ended" in worker.said())
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 0
    lines = [json.loads(line) for line in worker.said().splitlines()]
    assert all({"time", "level", "message", "worker"} <= each.keys() for each in lines)
    assert "is ready" in lines[0]["message"]
    assert [each["message"] for each in lines if (each.get("run"), each.get("job")) == (1, "load a")] == [
        "The job has started.",
        "hello\x1b[2J",
        "The job has ended: succeeded.",
    ]
