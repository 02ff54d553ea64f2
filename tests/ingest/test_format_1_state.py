"""Waiting and pruned rows that an earlier release left are taken over. See format_1/make.py."""

import shutil
from pathlib import Path

import pytest
from support.databases import SqliteDatabase

import inlade

STORED = Path(__file__).with_name("format_1")


@pytest.mark.slow
def test_waiting_rows_are_open_and_hidden_rows_count_as_pruned(home, tmp_path):
    shutil.copytree(STORED / "lake", home / "lake")
    shop = SqliteDatabase(tmp_path / "shop.db")
    shop.execute((STORED / "shop.sql").read_text())
    project = inlade.Project.open(shutil.copy(STORED / "inlade.yaml", tmp_path))
    assert [(reject.cells["sku"], reject.waits) for reject in project.open_rejects("items")] == [("W", True)]

    shop.execute("insert into sent values ('B', null, 5)")
    (result,) = project.run("items").imports
    assert (result.updated, result.open_rejects) == (1, 1)
    shop.execute("""
        update item set active = false where sku = 'B';
        update sent set at = 6 where sku = 'B';
        insert into sent values ('C', null, 6);
        insert into brand (code) values ('new')
    """)
    (result,) = project.run("items").imports
    assert (result.status, result.open_rejects) == ("succeeded", 0)
    assert shop.rows("select sku from item where active order by sku") == [("A",), ("C",), ("W",)]


@pytest.mark.slow
def test_old_versions_stay_for_one_period_and_are_then_compacted(home, tmp_path, wait_days):
    shutil.copytree(STORED / "lake", home / "lake")
    shop = SqliteDatabase(tmp_path / "shop.db")
    shop.execute((STORED / "shop.sql").read_text())
    project = inlade.Project.open(shutil.copy(STORED / "inlade.yaml", tmp_path))
    shop.execute("insert into brand (code) values ('new')")
    for at, days, kept in ((5, 100, [1, 2, 3]), (6, 6, [1, 2, 3, 4]), (7, 14, [4, 5]), (8, 8, [5, 6])):
        wait_days(days)
        shop.execute(f"insert into sent values ('{at}', null, {at})")
        assert project.run("items").status == "succeeded"
        assert sorted(int(path.name) for path in home.glob("lake/erp_sent*/0*")) == kept
    shop.execute("delete from item")
    assert project.run("items", load="staged").status == "succeeded"
    assert shop.rows("select sku from item order by sku") == shop.rows("select sku from sent order by sku")
