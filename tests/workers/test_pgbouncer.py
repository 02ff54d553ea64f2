"""Plans whose database is reached through PgBouncer in transaction mode."""

from contextlib import closing

import psycopg
import pytest
from support import pgbouncer
from support.sites import Site, eventually

import inlade

PROJECT = """
    imports:
      parents: {from: parents.csv, into: db.parent}
      sales: {from: sales.csv, into: db.sale, mode: append}
    plans:
      nightly:
        imports: [sales, parents]
        after: {sql: "insert into log values (current_user)", connection: db}
    identities: {writer: {db: {role: writer}}}
"""


@pytest.fixture
def site(pooled, tmp_path, write):
    pooled.execute("""
        create table parent (id serial primary key, code text not null unique);
        create table sale (n integer, parent_id integer not null references parent);
        create table log (who text);
        create function wait() returns trigger language plpgsql as $$
        begin perform pg_advisory_xact_lock_shared(1); return null; end $$;
        create trigger wait after insert on sale for each statement execute function wait();
        create role writer
    """)
    write("parents.csv", "code\na\n")
    write("sales.csv", "n,parent\n1,a\n2,a\n")
    with closing(Site(pooled, tmp_path, write)) as made:
        made.define(PROJECT)
        yield made


def test_the_pooler_keeps_no_session(pooled):
    with psycopg.connect(pooled.url, autocommit=True) as connection:
        connection.execute("set work_mem = '77MB'")
        assert connection.execute("show work_mem").fetchone() != ("77MB",)


def test_a_plan_runs(site):
    assert site.project.run("nightly").status == "succeeded"
    assert site.db.rows("select n, who from sale, log order by 1") == [(1, "inlade"), (2, "inlade")]


def test_a_job_is_taken_over_after_its_worker_is_killed(site):
    def waiting():
        query = "select pid from pg_locks where (classid, objid) = (0, 1) and not granted"
        return {pid for (pid,) in site.db.rows(query)}

    site.write("inlade.yaml", (site.folder / "inlade.yaml").read_text() + "lease: 2s\n")
    site.project = inlade.Project.open(site.folder / "inlade.yaml")
    (worker,) = site.workers()
    with closing(site.db.connect()) as holder:
        holder.execute("select pg_advisory_lock(1)")
        number = site.project.run("nightly", detach=True).run
        first = eventually(waiting)
        worker.kill()
        worker.wait()
        site.workers()
        eventually(lambda: (now := waiting()) and now.isdisjoint(first))
    assert site.ended(number).status == "succeeded"
    assert site.db.rows("select n, who from sale, log order by 1") == [(1, "inlade"), (2, "inlade")]


def test_an_identity_s_role_is_refused(site):
    result = site.project.run("nightly", run_as="writer")
    assert result.status == "failed"
    assert "Give the identity a `user`" in str(result)
    assert site.db.rows("select * from parent") == []


def test_a_role_that_the_pooler_drops_is_refused_too(pg):
    pg.execute("create role writer; create table t (k text primary key)")
    with pgbouncer.running_pooler(pg.server, ignore_startup_parameters="options") as pooler:
        url = pooler.url("shop") + "?options=-c%20role%3Dwriter"
        assert "drops start-up options" in inlade.load([{"k": "a"}], url, table="t").imports[0].error


def test_a_pool_of_one_connection_serves_a_load(pg):
    pg.execute("create table t (k text primary key)")
    with pgbouncer.running_pooler(pg.server, default_pool_size=1, query_wait_timeout=20) as pooler:
        assert inlade.load([{"k": "a"}], pooler.url("shop"), table="t").status == "succeeded"
