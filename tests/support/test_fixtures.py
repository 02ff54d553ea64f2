"""The fixtures keep what the other tests rely on."""

import psycopg
import pytest


def test_a_database_generates_ids_and_can_be_emptied(db):
    script = "create table t (id integer primary key, v text); insert into t (v) values ('5%'), ('é')"
    for _ in range(2):
        db.execute(script)
        assert db.rows("select id, v from t order by id") == [(1, "5%"), (2, "é")]
        db.reset()


def test_reset_clears_what_a_test_left_behind(pg):
    script = (
        "create schema s; create table s.t (v int); create role reader; grant usage on schema s to reader"
    )
    pg.execute(script)
    left_open = pg.connect()
    left_open.execute("begin; lock table s.t")
    pg.reset()
    left_open.close()
    pg.execute(script)
    assert pg.value("select upper('é')") == "É"


def test_the_server_asks_for_its_password(pg):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(pg.url, password="wrong")
