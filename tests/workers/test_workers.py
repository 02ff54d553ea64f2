"""Turns, limits, cancelling, and which worker takes a job."""

import json
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from dbos import DBOSClient
from support.sites import eventually, is_alive, statuses

from inlade.runs.home import find_home

BUSY = """
    def busy(context):
        note("start", context.run, context.name)
        gate(context.name)
        time.sleep(0.2)
        note("end", context.run, context.name)
"""


def most_at_once(notes):
    now = most = 0
    for what, *_ in notes:
        now += 1 if what == "start" else -1
        most = max(most, now)
    return most


def busy_imports(site, *names):
    site.write("feed.csv", "n\n1\n")
    site.db.execute("".join(f"create table {name} (n integer primary key);" for name in names))
    return "imports:\n" + "".join(
        f"  {name}: {{from: feed.csv, into: db.{name}, before: 'hooks:busy'}}\n" for name in names
    )


@pytest.mark.slow
def test_two_runs_of_a_plan_never_overlap_and_the_second_says_why(any_site):
    site = any_site
    site.define(
        busy_imports(site, "a") + "plans: {p: {imports: [a]}}", BUSY, shared=site.db.kind == "postgresql"
    )
    site.shut("a")
    with ThreadPoolExecutor() as pool:
        commands = [site.start("run", "p", "--json") for _ in range(2)]
        site.reached("a")
        said = eventually(lambda: [each.said() for each in commands if "waiting" in each.said()])
        assert said == ["Warning: Run 2 is waiting for run 1, of p.\n"]
        called = pool.submit(site.project.run, "p")
        assert (site.result(2).status, site.report(2).waiting_for) == ("pending", 1)
        site.open("a")
        assert (called.result().status, [each.result()[0] for each in commands]) == ("succeeded", [0, 0])
    assert [(what, run) for what, run, _ in site.notes] == [
        (what, run) for run in (1, 2, 3) for what in ("start", "end")
    ]


@pytest.mark.slow
def test_threads_exclusive_and_max_jobs_hold_across_plans_and_workers(site):
    plans = """plans:
      one: {imports: [a], exclusive: shop}
      two: {imports: [b], exclusive: [shop, other]}
      narrow: {imports: [a, b, c, d], threads: 2}
      left: {imports: [a, b, c]}
      right: {imports: [d, e, f]}
    """
    site.define(busy_imports(site, *"abcdef") + plans, BUSY, shared=True, connection="max_jobs: 3")
    site.workers(2, slots=4, apart=True)
    for names, gates, most in (
        (["one", "two"], "", 1),
        (["narrow"], "ab", 2),
        (["left", "right"], "abcdef", 3),
    ):
        for file in (*site.folder.glob("*.reached"), *site.folder.glob("notes")):
            file.unlink()
        site.shut(*gates)
        numbers = [site.project.run(name, detach=True).run for name in names]
        eventually(lambda most=most: len(site.notes) >= most)
        for gate in gates:
            site.open(gate)
        assert {site.ended(number).status for number in numbers} == {"succeeded"}
        assert most_at_once(site.notes) == most


@pytest.mark.slow
def test_threads_hold_while_jobs_wait_in_the_queue_of_a_temporary_worker(lite_site):
    site = lite_site
    site.define(busy_imports(site, *"abcdef") + "plans: {p: {imports: ['*'], threads: 2}}", BUSY)
    site.shut(*"abcdef")
    command = site.start("run", "p", "--json")
    eventually(lambda: len(site.notes) >= 2)
    for gate in "abcdef":
        site.open(gate)
    assert (command.result()[0], len(site.notes), most_at_once(site.notes)) == (0, 12, 2)


@pytest.mark.slow
def test_runs_that_share_exclusive_names_go_in_the_order_of_their_starts(lite_site):
    plans = """plans:
      one: {imports: [a], exclusive: [x, y]}
      two: {imports: [a], exclusive: [y, z]}
      three: {imports: [a], exclusive: [z, x]}
    """
    lite_site.define(busy_imports(lite_site, "a") + plans, BUSY)
    numbers = [lite_site.project.run(plan, detach=True).run for plan in ("one", "two", "three", "one")]
    lite_site.workers()
    assert {lite_site.ended(number).status for number in numbers} == {"succeeded"}
    assert [run for _, run, _ in lite_site.notes] == [1, 1, 2, 2, 3, 3, 4, 4]


@pytest.mark.slow
def test_the_longest_path_of_earlier_runs_starts_first(lite_site, cli):
    site = lite_site
    # However long the quick one has taken, on a busy machine, the slow one takes longer.
    hooks = """
        def busy(context):
            note(context.name)
            if (context.run, context.name) == (1, "slow"):
                time.sleep(time.time() - float((HERE / "began").read_text()))
    """
    site.define(busy_imports(site, "quick", "slow") + "plans: {p: {imports: ['*'], threads: 1}}", hooks)
    site.workers()
    site.write("began", str(time.time()))
    for _ in range(2):
        site.project.run("p")
    assert site.notes == [("quick",), ("slow",), ("slow",), ("quick",)]
    assert json.loads(cli("explain", "p", "--json").stdout)["critical_path"] == ["load slow", "post-load 1"]


@pytest.mark.slow
def test_only_a_worker_with_the_same_files_takes_a_job_and_sigterm_drains(site, tmp_path_factory):
    text = (
        busy_imports(site, "a", "b")
        + f"plans: {{p: {{imports: [a, b], threads: 1}}}}\nlake: {site.folder}/lake"
    )
    site.define(text, "import shared\n" + BUSY.replace("\n    ", "\n"), shared=True)
    site.write("shared.py", "FACTOR = 1")
    same, other = (shutil.copytree(site.folder, tmp_path_factory.mktemp("copy") / "p") for _ in range(2))
    (other / "shared.py").write_text("FACTOR = 2")
    site.workers(folder=other, apart=True)
    site.shut("a")
    number = site.project.run("p", detach=True).run
    [draining] = site.workers(apart=True)
    site.reached("a")
    draining.send_signal(signal.SIGTERM)
    eventually(lambda: site.db.value("select bool_or(is_draining) from inlade.workers"))
    site.open("a")
    assert draining.wait(30) == 0
    assert (statuses(site.result(number)), site.report(number).lacks_worker) == (
        {"a": "succeeded", "b": "pending"},
        True,
    )
    site.workers(folder=same, apart=True)
    assert site.ended(number).status == "succeeded"
    assert ((same / "notes").exists(), (other / "notes").exists(), site.jobs(number)["load a"].attempts) == (
        True,
        False,
        1,
    )


@pytest.mark.slow
def test_cancel_stops_the_helper_and_its_statement_and_ctrl_c_does_the_same(site):
    site.db.execute(
        "create table a (n integer); create table b (n integer); create table pause as select 600 as seconds"
    )
    site.define("""
        imports:
          a: {from: feed.csv, into: db.a, mode: append}
          b: {from: {connection: db, query: "select 1 as n from pause, pg_sleep(seconds)"},
              into: db.b, mode: append, needs: a}
        plans: {p: {imports: [a, b]}}
    """)
    site.write("feed.csv", "n\n1\n")

    def sleepers():
        return site.db.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")

    for command in ("run p", "resume 1"):
        running = site.start(*command.split(), "--json")
        eventually(sleepers)
        if command == "run p":
            assert (site.project.cancel(1).status, sleepers()) == ("cancelled", 0)
        else:
            running.send_signal(signal.SIGINT)
        status, result = running.result()
        assert (status, result["status"], sleepers()) == (1, "cancelled", 0)
        assert statuses(site.result(1)) == {"a": "succeeded", "b": "cancelled"}
    site.db.execute("update pause set seconds = 0")
    assert site.project.resume(1).status == "succeeded"
    assert (site.db.rows("table a"), site.db.rows("table b")) == ([(1,)], [(1,)])


def test_cancel_stops_an_event_hook_and_tells_it_of_the_end(lite_site):
    site = lite_site
    hooks = (
        "def told(context):\n    gate('told')\n    note(context.event.kind, context.event.status)\nbusy = str"
    )
    site.define(busy_imports(site, "a") + "plans: {p: {imports: [a], on_event: 'hooks:told'}}", hooks)
    site.shut("told")
    site.workers()
    number = site.project.run("p", detach=True).run
    helper = site.reached("told")
    assert (site.project.cancel(number).status, site.notes[-1]) == ("cancelled", ("run", "cancelled"))
    eventually(lambda: not is_alive(helper))


@pytest.mark.slow
def test_time_outs_memory_limits_and_retries(site):
    site.write("feed.csv", "n\n1\n")
    names = ("slow", "greedy", "flaky", "dying", "wrong")
    site.db.execute("".join(f"create table {name} (n integer primary key);" for name in names))
    options = {"slow": "timeout: 1s", "greedy": "memory_limit: 256MB"}
    site.define(
        "plans: {p: {imports: ['*'], retries: 1, threads: 5}, "
        "hasty: {imports: [wrong], timeout: 1s, before: 'hooks:slow'}}\nimports:\n"
        + "".join(
            f"  {n}: {{from: feed.csv, into: db.{n}, before: 'hooks:{n}', {options.get(n, '')}}}\n"
            for n in names
        ),
        """
        import subprocess
        def slow(context):
            (HERE / "child.pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        def greedy(context):
            held = b"x" * 600_000_000
            time.sleep(600)
        def flaky(context):
            if not (HERE / "tried").exists():
                (HERE / "tried").touch()
                raise ConnectionResetError("try later")
        def dying(context): os._exit(9)
        def wrong(context): raise ValueError("never right")
        """,
    )
    site.workers(slots=5)
    result = site.project.run("p")
    errors = {each.name: each.error for each in result.imports}
    assert errors.pop("flaky") is None
    for name, words in zip(
        errors,
        ("`timeout` of 1 s", "`memory_limit` of 256MB", "helper process died", "never right"),
        strict=True,
    ):
        assert words in errors[name]
    assert [site.jobs(result.run)[f"load {name}"].attempts for name in names] == [1, 1, 2, 2, 1]
    hasty = site.project.run("hasty")
    assert (hasty.status, hasty.error) == ("failed", "The run took more than its `timeout` of 1 s.")


@pytest.mark.slow
def test_machines_share_sets_rejects_and_change_sets_through_a_remote_lake(site, s3, cli):
    site.db.execute("""
        create table parent (id serial primary key, code text unique);
        insert into parent (code) values ('old');
        create table child (n integer primary key, parent_id integer references parent)
    """)
    site.define(
        f"""
        lake: {s3}
        imports:
          parents: {{from: parents.csv, into: db.parent, prune: true}}
          children: {{from: children.csv, into: db.child, partitions: 4}}
        plans: {{p: {{imports: ["*"]}}}}
        """,
        shared=True,
    )
    site.write("parents.csv", "code\na\n")
    site.write("children.csv", "n,parent\n1,a\n2,a\n3,a\n4,b\n")
    site.workers(2, slots=1, apart=True)
    parents, children = (result := site.project.run("p")).imports
    assert (parents.pruned, children.inserted, children.rejected) == (1, 3, 1)
    with fsspec.open(children.rejects_file, "rt", skip_instance_cache=True) as rejects:
        assert "no parent with this code" in rejects.read()
    assert site.project.undo(result.run).status == "succeeded"
    assert (site.db.rows("select code from parent"), site.db.rows("table child")) == ([("old",)], [])
    assert json.loads(cli("clean", "--retention", "0s", "--json").stdout)["runs"] == [1, 2]


def workflows_of(site):
    """As DBOS's own client lists them."""
    if site.db.kind == "postgresql":
        url, schema = site.db.url, "inlade_dbos"
    else:
        url, schema = f"sqlite:///{find_home(site.folder).folder / 'queues.db'}", None
    client = DBOSClient(system_database_url=url, dbos_system_schema=schema, application_name="inlade")
    try:
        return client.list_workflows(load_output=False)
    finally:
        client.destroy()


@pytest.mark.slow
def test_a_run_is_a_workflow_whose_children_each_worker_takes_up_to_its_own_slots(any_site):
    site, names = any_site, "abcdef"
    plans = "plans: {p: {imports: ['*'], threads: 6}}"
    site.define(busy_imports(site, *names) + plans, BUSY, shared=site.db.kind == "postgresql")
    site.shut(*names)
    site.workers(slots=1)
    site.workers(slots=3)
    number = site.project.run("p", detach=True).run
    eventually(lambda: len(site.notes) == 4)
    busy = Counter(job.worker for job in site.jobs(number).values() if job.status == "running")
    assert sorted(busy.values()) == [1, 3]
    for name in names:
        site.open(name)
    assert (site.ended(number).status, most_at_once(site.notes)) == ("succeeded", 4)
    [run] = eventually(lambda: [w for w in workflows_of(site) if (w.name, w.status) == ("run", "SUCCESS")])
    jobs = [workflow for workflow in workflows_of(site) if workflow.name == "job"]
    assert {(job.parent_workflow_id, job.status) for job in jobs} == {(run.workflow_id, "SUCCESS")}
    assert {job.input["args"][1] for job in jobs} == set(site.jobs(number))


@pytest.mark.slow
def test_a_job_names_its_sessions_for_sources_writers_and_hooks(site):
    site.db.execute("""
        create table item (
            n integer primary key,
            reader text,
            writer text default current_setting('application_name'),
            pid integer default pg_backend_pid()
        );
        create table log (who text default current_setting('application_name'))
    """)
    site.define("""
        imports:
          items:
            from:
              connection: db
              query: select n, current_setting('application_name') as reader from generate_series(1, 60000) n
            into: db.item
            writers: 2
        plans: {p: {imports: [items], after: {sql: insert into log default values, connection: db}}}
    """)
    assert site.project.run("p").status == "succeeded"
    assert site.db.value("select count(distinct pid) from item") == 2
    names = site.db.rows("select reader from item union select writer from item union select who from log")
    assert {name.rpartition(" ")[0] for (name,) in names} == {"inlade job"}
