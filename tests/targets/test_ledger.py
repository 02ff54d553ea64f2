"""The ledger, on every database."""

from contextlib import closing

import pytest

import inlade
from inlade.errors import TargetError
from inlade.model.tables import TableName
from inlade.targets.connect import connect
from inlade.targets.protocol import Marker

LEDGER = TableName("inlade_ledger")
BEFORE_ALL = Marker("", "", -1)
NEWER = "The ledger inlade_ledger has format 2, and this Inlade knows format 1"


def test_rows_are_written_read_and_deleted_whatever_the_ledgers_name(db):
    ledger, first, second = TableName("odd {0} ? %s $1"), Marker("run", "a", 1), Marker("run", "a", 2)
    with closing(connect(db.url, 5)) as target:
        assert target.prepare_ledger(ledger)
        target.begin(writing=True)
        target.mark(ledger, first)
        target.mark(ledger, second, "state")
        target.commit()
        assert target.ledger_rows(ledger, BEFORE_ALL, 9) == [(first, None), (second, "state")]
        assert target.last_watermark(ledger, "run", "a") == (2, "state")
        target.begin(writing=True)
        target.unmark(ledger, [first])
        target.commit()
        assert [target.is_marked(ledger, marker) for marker in (first, second)] == [False, True]


def test_a_newer_format_is_refused_by_name(db):
    db.execute("create table item (id integer primary key)")
    inlade.load([{"id": 1}], db.url, table="item")
    db.execute("update inlade_ledger set format = 2")
    [marker] = [Marker(*row) for row in db.rows("select run, import_name, part from inlade_ledger")]

    assert NEWER in inlade.load([{"id": 2}], db.url, table="item").imports[0].error
    assert db.rows("select id from item") == [(1,)]
    with closing(connect(db.url, 5)) as target:
        with pytest.raises(TargetError, match=NEWER):
            target.is_marked(LEDGER, marker)
        with pytest.raises(TargetError, match=NEWER):
            target.last_watermark(LEDGER, marker.run, marker.import_name)
        with pytest.raises(TargetError, match=NEWER):
            target.ledger_rows(LEDGER, BEFORE_ALL, 9)
