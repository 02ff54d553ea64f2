"""The guards that hold for ImpEx: `rejects` and `order`."""

import json

import pytest

DAILY = "it: {from: {path: 'in/*.impex', pick: %s}, into: db, impex: true%s}"


def lines(good, bad=0, qty=1, header="INSERT_UPDATE stock;sku[unique=true];qty"):
    return "\n".join([header, *(f";{n};{qty if n < good else 'many'}" for n in range(good + bad))]) + "\n"


def test_the_command_stops_at_mostly_rejected_lines(lite_shop, cli, write):
    def run(*options):
        done = cli("impex", "feed.impex", "--into", lite_shop.db.url, "--json", *options)
        return done.returncode, json.loads(done.stdout)["imports"][0]["guard"], done.stderr

    write("feed.impex", lines(10, bad=11))
    status, guard, said = run()
    assert (status, guard, lite_shop.db.value("select count(*) from stock")) == (1, "rejects", 0)
    assert "11 of 21 rows were rejected" in said
    assert run("--dry-run")[:2] == (1, "rejects")
    assert "The guard `rejects` was accepted" in run("--accept", "rejects")[2]
    assert lite_shop.db.value("select count(*) from stock") == 10
    write("feed.impex", lines(11, bad=11))
    assert run()[1] is None


@pytest.mark.parametrize(
    ("options", "accept", "guard"),
    [
        ("", (), "rejects"),
        ("", "rejects", None),
        (", guards: {rejects: false}", (), None),
        (", max_rejects: 60%", (), None),
    ],
)
def test_an_import_stops_at_mostly_rejected_lines(lite_shop, write, options, accept, guard):
    write("in/a.impex", lines(10, bad=11))
    lite_shop.define(DAILY % ("newest", options))
    [result] = lite_shop.project.run("it", accept=accept).imports
    assert (result.guard, lite_shop.db.value("select count(*) from stock")) == (guard, 0 if guard else 10)


def test_an_older_file_is_stopped_until_the_newer_is_undone(shop, write):
    shop.define(DAILY % ("newest", ""))
    newer = write("in/stock-2027-01-05.impex", lines(1, qty=5))
    first = shop.project.run("it")
    newer.unlink()
    write("in/stock-2027-01-04.impex", lines(1, qty=4))
    for dry_run in (True, False):
        [result] = shop.project.run("it", dry_run=dry_run).imports
        assert (result.guard, shop.db.value("select qty from stock")) == ("order", 5)
        assert "stock-2027-01-04.impex is older than stock-2027-01-05.impex" in result.error
    shop.project.undo(first.run).raise_for_status()
    assert shop.project.run("it").status == "succeeded"
    assert shop.db.value("select qty from stock") == 4


def test_files_in_their_order_and_older_inserts_are_no_alarm(lite_shop, write):
    lite_shop.define(DAILY % ("each", ""))
    files = [write(f"in/stock-2027-01-0{day}.impex", lines(1, qty=day)) for day in (4, 5)]
    assert [lite_shop.project.run("it").status for _ in range(2)] == ["succeeded"] * 2
    files[1].unlink()
    assert lite_shop.project.run("it").imports[0].guard == "order"
    files[0].write_text(lines(1, header="INSERT log;sku;qty"))
    assert lite_shop.project.run("it").status == "succeeded"
