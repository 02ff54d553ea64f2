"""What a run tells people: codes for ids, all rejects at once, and progress."""

import pytest
from support.loads import SHOP, lines, rejected_lines

import inlade


def test_the_command_line_shows_codes_and_not_ids(lite, cli, write):
    lite.execute(SHOP)
    write("stock.csv", "sku,warehouse,qty\n0042,LYO,1\n")
    preview = cli("load", "stock.csv", "--into", lite.url, "--dry-run").stdout
    assert "warehouse=LYO" in preview
    assert "warehouse_id" not in preview


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_change_keeps_its_ids_and_has_their_codes(db, write, dry_run):
    db.execute(SHOP)
    (result,) = inlade.load(write("stock.csv", "sku,warehouse\n0042,LYO\n"), db.url, dry_run=dry_run).imports
    assert result.changes[0].key == {"sku": "0042", "warehouse_id": "2"}
    assert result.changes[0].in_codes().key == {"sku": "0042", "warehouse": "LYO"}


def test_a_load_that_max_rejects_stops_lists_every_kind_of_reject(shop):
    shop.db.execute(SHOP)
    shop.one("stock", "max_rejects: 1")
    result = shop.run("sku,warehouse,qty\nA,HAM,x\nB,HAM,2.6\nC,OSL,1\nD,HAM,1\n")
    assert (result.status, rejected_lines(result)) == ("failed", [2, 3, 4])


@pytest.mark.parametrize(("encoding", "is_stopped"), [("utf-8", True), ("cp1252", False)])
def test_utf8_is_not_garbled_by_a_stated_encoding(lite, write, encoding, is_stopped):
    lite.execute("create table item (code text primary key)")
    file = write("item.csv", "code\nGröße\n".encode(encoding))
    (result,) = inlade.load(file, lite.url, encoding="windows-1252").imports
    assert ("is UTF-8" in (result.error or "")) == is_stopped
    assert lite.rows("select code from item") == ([] if is_stopped else [("Größe",)])


def test_progress_moves_under_a_slow_row_hook(lite_shop):
    lite_shop.db.execute("create table item (code integer primary key)")
    lite_shop.one(
        "item", "transform: hooks:slow", "import time\ndef slow(row):\n    time.sleep(0.05)\n    return row"
    )
    seen = []
    lite_shop.run(lines("code", map(str, range(30))), progress=seen.append)
    assert [each for each in seen if 0 < each.done < 30]
