"""Workers that are killed or paused at each step of a run."""

import time
from contextlib import closing
from itertools import count

import psutil
import pytest
from support.loads import counts, lines
from support.proxy import cutting_proxy, relaying
from support.sites import eventually, is_alive

pytestmark = pytest.mark.slow

SCHEMA = """
    create table parent (id serial primary key, code text not null unique);
    create table sale (n integer, parent_id integer not null references parent);
    create table log (what text);
    insert into parent (code) values ('old');

    -- These wait, in the middle of a statement, for as long as the test holds an advisory lock.
    create function wait() returns trigger language plpgsql as $$
    begin perform pg_advisory_xact_lock_shared(tg_argv[0]::int); return null; end $$;
    create trigger wait after insert on sale for each statement execute function wait(1);
    create trigger wait after insert on log for each statement execute function wait(2);
"""
PROJECT = """
    sources: {erp: {python: "hooks:parents"}}
    imports:
      parents: {from: {source: erp}, into: db.parent, prune: true, on_changes: "hooks:pruning"}
      sales:
        from: sales.csv
        into: db.sale
        mode: append
        partitions: 2
        transform: hooks:mapping
        on_changes: hooks:written
        after: hooks:committed
    plans:
      nightly:
        imports: [parents, sales]
        before: hooks:before
        after_group: hooks:post_load
        after: {sql: "insert into log values ('after')", connection: db}
"""
HOOKS = """
    def before(context): gate("before")
    def parents():
        yield {"code": "a"}
        gate("extracting")
        yield {"code": "b"}
    def mapping(row):
        gate("mapping")
        return row
    def written(context): gate("written")
    def committed(context):
        gate("committed")
        note(len(list(context.changes())))
    def pruning(context):
        if context.result.pruned:
            gate("pruning")
    def post_load(context): gate("post_load")
"""
GATES = ("before", "extracting", "mapping", "written", "committed", "pruning", "post_load")
STATE_LOCK = "1229868115, 0"


def waiting_at(db, lock):
    query = f"select pid from pg_locks where (classid, objid) = (0, {lock}) and not granted"
    return {pid for (pid,) in db.rows(query)}


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_no_row_is_lost_or_doubled_whichever_step_a_worker_fails_at(site, fault):
    db = site.db
    db.execute(SCHEMA)
    site.define(PROJECT, HOOKS, shared=True)
    site.write("sales.csv", "n,parent\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(100)))
    site.shut(*GATES)
    workers, paused = site.workers(3, apart=True), []

    def strike(job):
        name = db.value(
            f"select worker from inlade.jobs where name like '{job}' and status = 'running' limit 1"
        )
        victim = psutil.Process(int(name.split("-")[-2]))
        family = [victim, *victim.children(recursive=True)]
        if fault == "kill":
            victim.kill()
            eventually(lambda: not any(map(is_alive, family)), 10)
            workers.extend(site.workers(apart=True, wait=False))
        else:
            site.pause(family)
            # The one before wakes now, and finds that its job has moved.
            for each in filter(is_alive, paused):
                each.resume()
            paused[:] = family

    def at_gate(gate, job):
        site.reached(gate)
        strike(job)
        site.open(gate)

    def in_statement(lock, job):
        first = eventually(lambda: waiting_at(db, lock))
        strike(job)
        eventually(lambda: (now := waiting_at(db, lock)) and now.isdisjoint(first))

    with closing(db.connect()) as holder:
        holder.execute("select pg_advisory_lock(1), pg_advisory_lock(2)")
        number = site.project.run("nightly", detach=True).run
        at_gate("before", "before")
        at_gate("extracting", "extract erp")
        site.reached("mapping")
        eventually(
            lambda: db.value("select count(*) from inlade.jobs where kind = 'set' and status = 'succeeded'")
        )
        at_gate("mapping", "set %")
        in_statement(1, "load sales")
        holder.execute("select pg_advisory_unlock(1)")
        at_gate("written", "load sales")
        at_gate("committed", "load sales")
        at_gate("pruning", "prune parents")
        at_gate("post_load", "post-load 1")
        in_statement(2, "after")
        # The hook commits, and its worker fails before it can say so.
        holder.execute(f"select pg_advisory_lock({STATE_LOCK}), pg_advisory_unlock(2)")
        eventually(lambda: db.rows("table log"))
        strike("after")
    result = site.ended(number)
    for each in filter(is_alive, paused):
        each.resume()
    time.sleep(1)

    parents, sales = result.imports
    assert (result.status, parents.inserted, parents.pruned, sales.inserted) == ("succeeded", 2, 1, 100)
    assert db.rows("select n, code from sale join parent on id = parent_id order by 1") == [
        (n, "ab"[n % 2]) for n in range(100)
    ]
    assert (db.rows("table log"), set(site.notes), site.jobs(number)["after"].attempts) == (
        [("after",)],
        {(100,)},
        3,
    )


def test_the_next_run_on_the_machine_recovers_a_killed_one(lite_site, cli):
    site = lite_site
    site.db.execute("create table log (what text); create table other (what text)")
    site.define(
        """
        imports:
          log: {from: log.csv, into: db.log, mode: append, after: "hooks:committed"}
          more: {from: log.csv, into: db.log, mode: append}
          other: {from: log.csv, into: db.other, mode: append}
        plans: {nightly: {imports: [log, more]}, hourly: {imports: [other]}}
        """,
        "def committed(context): gate('committed')",
    )
    site.write("log.csv", "what\none\n")
    site.shut("committed")
    running = site.start("run", "nightly")
    helper = site.reached("committed")
    running.kill()
    eventually(lambda: not is_alive(helper), 10)
    assert "No worker has its project" in cli("show", 1).stdout
    assert cli("run", "hourly").returncode == 0
    assert [(each.status, each.inserted) for each in site.result(1).imports] == [("succeeded", 1)] * 2
    assert site.db.value("select count(*) from log") == 2


def test_a_killed_run_of_an_edited_project_gives_up_its_turn(lite_site):
    site = lite_site
    site.db.execute("create table log (what text primary key)")
    project = """
        imports: {log: {from: log.csv, into: db.log, before: 'hooks:wait'}}
        plans: {nightly: {imports: [log]}}
    """
    site.define(project, "def wait(context): gate('waiting')")
    site.write("log.csv", "what\none\n")
    site.shut("waiting")
    running = site.start("run", "nightly")
    site.reached("waiting")
    running.kill()
    site.define(project, "def wait(context): pass")
    assert site.project.run("nightly").status == "succeeded"
    assert (site.result(1).status, "the project version that started" in site.result(1).error) == (
        "failed",
        True,
    )


def test_an_append_in_doubt_is_not_repeated_without_a_ledger(site):
    site.db.execute("create table log (what text)")
    site.define(
        "imports: {log: {from: log.csv, into: db.log, mode: append, after: 'hooks:die'}}\n"
        "plans: {p: {imports: [log]}}",
        "def die(context): os._exit(1)",
        connection="ledger: off",
    )
    site.write("log.csv", "what\none\n")
    result = site.project.run("p")
    assert (result.status, site.db.rows("table log")) == ("failed", [("one",)])
    assert "unknown whether it took effect" in site.jobs(result.run)["load log"].error


def test_a_command_replaces_its_own_worker_if_that_is_paused(lite_site):
    site = lite_site
    site.db.execute("create table log (what text)")
    site.define(
        """
        lease: 2s
        imports: {log: {from: log.csv, into: db.log, mode: append, on_changes: "hooks:wait"}}
        plans: {p: {imports: [log]}}
        """,
        "def wait(context): gate('written')",
    )
    site.write("log.csv", "what\none\n")
    site.shut("written")
    running = site.start("run", "p", "--json")
    site.reached("written")
    site.pause(psutil.Process(running.pid).children())
    assert (running.result()[0], site.db.rows("select * from log")) == (0, [("one",)])


def test_a_job_whose_ticket_is_mislaid_gets_another(site):
    site.db.execute("create table log (what text)")
    site.define("imports: {log: {from: log.csv, into: db.log, mode: append}}", shared=True)
    site.write("log.csv", "what\none\n")
    number = site.project.run("log", detach=True).run
    site.db.execute(
        "update inlade.jobs set ticket = 'lost', "
        "queue = (select 'jobs-' || fingerprint from inlade.plan_runs)"
    )
    site.workers()
    assert site.ended(number).imports[0].inserted == 1


def test_workers_outlast_lost_connections_to_the_state(site):
    site.db.execute("create table log (what text)")
    site.define(
        "imports: {log: {from: log.csv, into: db.log, mode: append, on_changes: 'hooks:wait'}}",
        "def wait(context): gate('written')",
        shared=True,
    )
    site.write("log.csv", "what\none\n")
    site.shut("written")
    running = site.start("run", "log", "--json")
    site.reached("written")
    for _ in range(10):
        site.db.execute(
            "select pg_terminate_backend(pid) from pg_stat_activity where application_name like 'inlade%'"
        )
        time.sleep(0.05)
    site.open("written")
    assert (running.result()[0], site.db.rows("table log")) == (0, [("one",)])


@pytest.mark.parametrize(
    "moment",
    [b"CREATE TABLE inlade.jobs", b"dbos_migrations", b"workflow_status", b"INSERT INTO inlade.workers"],
    ids=bytes.decode,
)
def test_a_starting_worker_outlasts_a_lost_connection_to_the_state(site, moment):
    site.db.execute("create table log (what text)")
    site.write("log.csv", "what\none\n")
    with cutting_proxy(site.db, moment) as proxy:
        site.define("imports: {log: {from: log.csv, into: db.log, mode: append}}", shared=True, url=proxy.url)
        site.workers()
        assert proxy.has_cut
        assert site.ended(site.project.run("log", detach=True).run).imports[0].inserted == 1


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("upsert", {"inserted": 30_000, "updated": 29_000, "unchanged": 1000}),
        ("insert", {"inserted": 30_000, "skipped": 30_000}),
        ("delete", {"deleted": 30_000, "skipped": 30_000}),
    ],
)
def test_what_some_writers_had_committed_is_counted_and_told_to_the_hook(site, mode, expected):
    site.db.execute("""
        create table item (n integer primary key, v integer);
        insert into item select n, (n <= 2000)::int from generate_series(2, 60000, 2) n
    """)
    start, commits = site.db.rows("table item order by 1"), count(1)
    site.write("items.csv", lines("n,v", [f"{n},1" for n in range(1, 60_001)]))

    def cuts(link, data, is_request):
        """In two attempts in a row, only the first of the two writers commits."""
        return is_request and link.has_marked and data.endswith(b"commit\0") and next(commits) in (2, 4)

    with relaying(site.db, cuts) as relay:
        site.define(
            f"""
            imports:
              items: {{from: items.csv, into: db.item, mode: {mode}, writers: 2, after: "hooks:told"}}
            plans: {{p: {{imports: [items]}}}}
            """,
            "def told(context): note(sum(1 for _ in context.changes()))",
            url=relay.url,
        )
        result = site.project.run("p")
        assert (counts(result.imports[0]), site.jobs(result.run)["load items"].attempts) == (expected, 3)
        assert site.notes == [(60_000 - expected.get("unchanged", 30_000),)]
        assert site.project.undo(result.run).status == "succeeded"
    assert site.db.rows("table item order by 1") == start


@pytest.mark.parametrize(
    "moment",
    [b"runs.finished_at IS NOT NULL", b"SELECT inlade.plan_runs.is_wrong_usage"],
    ids=["planning", "reporting"],
)
def test_a_run_outlasts_a_lost_connection_to_the_state(site, moment):
    site.db.execute("create table log (what text)")
    site.write("log.csv", "what\none\n")
    with cutting_proxy(site.db, moment) as proxy:
        site.define("imports: {log: {from: log.csv, into: db.log, mode: append}}", shared=True, url=proxy.url)
        assert (site.project.run("log").status, proxy.has_cut) == ("succeeded", True)
