"""Settings that a DBA gives a role or a database."""

import time
from contextlib import closing
from datetime import date, timedelta

import pyarrow as pa
import pytest
from support.loads import ITEM, Loader, counts

from inlade.errors import TransientError
from inlade.model.tables import TableName
from inlade.targets.connect import connect
from inlade.targets.postgres import session

NOTE_THE_LIMIT = """
    create function note_limit() returns trigger language plpgsql as $$
    begin
        if new.qty < 0 then raise 'negative'; end if;
        new.note := current_setting('idle_in_transaction_session_timeout');
        return new;
    end $$;
    create trigger note_limit before insert on item for each row execute function note_limit();
"""


@pytest.mark.slow
@pytest.mark.parametrize("style", ["intervalstyle = sql_standard", "datestyle = 'SQL, DMY'"])
def test_defaults_and_checks_hold_under_the_styles_of_a_role(load_pg, pg, style):
    pg.execute(f"""
        create domain grace as interval default '-2 days -03:00';
        create table t (
            k text primary key,
            lead interval not null default '-1 day -02:00' check (lead <= '-1 day -02:00'),
            since date not null default '2027-04-03',
            grace grace
        );
        alter role current_user set {style}
    """)
    feed = "k,lead,since\na,,\nb,-1 day,\n"

    assert counts(load_pg("t", feed, dry_run=True)) == {"inserted": 1, "rejected": 1}
    assert counts(load_pg("t", feed)) == {"inserted": 1, "rejected": 1}
    assert counts(load_pg("t", feed)) == {"unchanged": 1, "rejected": 1}
    assert pg.rows("select * from t") == [("a", timedelta(hours=-26), date(2027, 4, 3), timedelta(hours=-51))]


@pytest.mark.parametrize("has_ledger", [False, True])
def test_a_read_only_default_is_honoured(load_pg, pg, has_ledger):
    pg.execute(ITEM)
    if has_ledger:
        load_pg("item", "sku,qty\nA,1\n")
    before = pg.rows("select * from item")
    pg.execute("alter role current_user set default_transaction_read_only = on")

    assert counts(load_pg("item", "sku,qty\nB,2\n", dry_run=True)) == {"inserted": 1}
    assert "default_transaction_read_only is on" in load_pg("item", "sku,qty\nB,2\n").error
    assert pg.rows("select * from item") == before
    assert pg.value("select to_regclass('inlade_ledger') is not null") == has_ledger


def test_a_read_only_default_is_honoured_by_mysql(my, write):
    my.execute(ITEM)
    load = Loader(my, write)
    load("item", "sku,qty\nA,1\n")
    [(setting, _), *_] = my.rows(
        "show variables where variable_name in ('tx_read_only', 'transaction_read_only')"
    )
    my.execute(f"set global {setting} = on")
    try:
        result = load("item", "sku,qty\nA,2\nB,2\n")
    finally:
        my.execute(f"set global {setting} = off")

    assert "READ ONLY" in result.error
    assert my.rows("select sku, qty from item") == [("A", 1)]


@pytest.mark.parametrize(("setting", "limit"), [("0", "2min"), ("45s", "45s")])
def test_the_idle_time_out_is_finite_while_rows_are_locked(load_pg, pg, setting, limit):
    pg.execute(ITEM + NOTE_THE_LIMIT)
    pg.execute(f"alter role current_user set idle_in_transaction_session_timeout = '{setting}'")

    assert counts(load_pg("item", "sku,qty\nA,-1\nB,2\n")) == {"inserted": 1, "rejected": 1}
    assert pg.rows("select sku, note from item") == [("B", limit)]


def _begin_and_insert(target):
    table = target.describe(TableName("item"))
    target.begin(writing=True)
    target.insert(table, pa.table({"sku": ["A"]}))


@pytest.mark.slow
def test_a_busy_client_keeps_its_transaction(pg):
    pg.execute(ITEM + "alter role current_user set idle_in_transaction_session_timeout = '1500ms'")
    with closing(connect(pg.url, 5)) as target:
        _begin_and_insert(target)
        time.sleep(2.5)
        target.commit()

    assert pg.rows("select sku from item") == [("A",)]


def test_a_client_that_hangs_loses_its_locks(pg, monkeypatch):
    monkeypatch.setattr(session, "LONGEST_PAUSE", 0)
    pg.execute(ITEM + "alter role current_user set idle_in_transaction_session_timeout = '500ms'")
    with closing(connect(pg.url, 5)) as target:
        _begin_and_insert(target)
        pg.execute("set lock_timeout = '30s'; insert into item (sku, qty) values ('A', 7)")
        with pytest.raises(TransientError, match="connection was lost"):
            target.commit()

    assert pg.rows("select sku, qty from item") == [("A", 7)]
