"""A hot folder's files that come again. These runs are in one process, as the baseline decides."""

import pytest

from inlade.errors import GuardError
from inlade.model.plans import Arrival, Request
from inlade.project.reader import read_valid_project
from inlade.runs.home import home_of
from inlade.workers.executor_choice import run
from inlade.workers.partial_loads import undo_partial_load

PLAN = "plans: {p: {imports: it, schedule: {watch: in, complete: renamed, routes: '%s'}}}"
NUMBERED = "stock-{sequence}.csv"


@pytest.fixture
def folder(tmp_path):
    def folder(shop, pattern, options="into: db.stock", header="sku,qty\nA,"):
        shop.define(f"it: {{from: a.csv, {options}}}", rest=PLAN % pattern)

        def send(name, qty, accept=(), **arrival):
            shop.write(path := f"in/processing/{name}", f"{header}{qty}\n")
            request = Request(("it",), arrival=Arrival(path, ("it",), pattern, **arrival), accept=accept)
            [result] = run(tmp_path / "inlade.yaml", request, False, False, None).imports
            is_repeat = any("is a repeat" in warning for warning in result.warnings)
            assert (result.status == "succeeded") == (result.guard is None), result.error
            return result.guard or ("skipped" if is_repeat else "loaded")

        return send

    return folder


def stock(shop):
    return shop.db.rows("select sku, qty from stock")


def test_the_same_bytes_are_a_repeat_and_other_bytes_trip_order(shop, folder):
    send = folder(shop, NUMBERED, "into: db.stock, prune: true")
    assert [send("stock-1.csv", 1), send("stock-2.csv", 2)] == ["loaded", "loaded"]
    assert [send("stock-1.csv", 1), send("stock-1.csv", 3)] == ["skipped", "order"]
    assert stock(shop) == [("A", 2)]


@pytest.mark.parametrize(
    ("pattern", "options", "files", "last", "qty"),
    [
        ("stock-*.csv", "", "1=1 2=2 1=1", "skipped", 2),
        ("stock-*.csv", ", mode: replace", "1=1 2=2 1=1", "skipped", 2),
        ("stock-*.csv", ", guards: {order: false}", "1=1 2=2 1=1", "loaded", 1),
        ("stock-*.csv", "", "now=1 now=2 now=1", "loaded", 1),
        (NUMBERED, "", "1=1 1=2 1=1", "loaded", 1),
        (NUMBERED, "", "1=1 1=1", "loaded", 1),
    ],
)
def test_only_a_file_that_would_do_harm_is_skipped(lite_shop, folder, pattern, options, files, last, qty):
    send = folder(lite_shop, pattern, f"into: db.stock{options}")
    outcomes = [send(f"stock-{name}.csv", own) for name, own in (file.split("=") for file in files.split())]
    assert outcomes == ["loaded"] * (len(outcomes) - 1) + [last]
    assert stock(lite_shop) == [("A", qty)]


def test_the_newer_file_loads_again_after_an_older_one_was_accepted(lite_shop, folder):
    send = folder(lite_shop, NUMBERED)
    assert [send("stock-2.csv", 2), send("stock-1.csv", 1, ("order",)), send("stock-2.csv", 2)] == [
        "loaded"
    ] * 3
    assert stock(lite_shop) == [("A", 2)]


def test_an_append_takes_a_file_again_only_once_its_rows_have_gone(lite_shop, folder):
    send = folder(lite_shop, NUMBERED, "into: db.log, mode: append")
    assert [send(f"stock-{n}.csv", n) for n in (1, 2, 2, 1)] == ["loaded", "loaded", "skipped", "skipped"]
    lite_shop.project.undo(1).raise_for_status()
    assert send("stock-1.csv", 1) == "loaded"
    assert lite_shop.db.rows("select qty from log order by qty") == [(1,), (2,)]
    lite_shop.db.execute("delete from log")
    assert [send(f"stock-{n}.csv", n) for n in (1, 2)] == ["loaded", "loaded"]


def test_a_file_loads_again_after_its_undo_and_after_a_failure(lite_shop, folder):
    send = folder(lite_shop, NUMBERED)
    assert [send(f"stock-{n}.csv", n) for n in (1, 2)] == ["loaded", "loaded"]
    lite_shop.project.undo(2).raise_for_status()
    assert send("stock-2.csv", 2) == "loaded"
    with pytest.raises(AssertionError, match="rejected"):
        send("stock-3.csv", "many")
    assert send("stock-3.csv", 3) == "loaded"
    assert stock(lite_shop) == [("A", 3)]


def test_a_file_that_has_grown_does_not_overwrite_a_later_one(lite_shop, folder):
    send = folder(lite_shop, "stock-*.csv")
    assert [send("stock-1.csv", 1), send("stock-1.csv", 12, grown_from=1)] == ["loaded", "loaded"]
    assert [send("stock-2.csv", 2), send("stock-1.csv", 125, grown_from=2)] == ["loaded", "order"]
    assert stock(lite_shop) == [("A", 2)]


def test_an_append_that_cannot_be_undone_is_not_loaded_again(lite_shop, folder, tmp_path):
    lite_shop.db.execute("create table keyless (sku text, qty int)")
    assert folder(lite_shop, NUMBERED, "into: db.keyless, mode: append")("stock-1.csv", 12) == "loaded"
    project = read_valid_project(path := tmp_path / "inlade.yaml")
    arrival = Arrival("in/processing/stock-1.csv", ("it",), NUMBERED, grown_from=1)
    with home_of(project).history() as history, pytest.raises(GuardError, match="cannot be undone"):
        undo_partial_load(path, project, history, arrival, 2)
    assert lite_shop.db.rows("select * from keyless") == [("A", 12)]


def test_impex_knows_a_repeat_too(lite_shop, folder):
    send = folder(
        lite_shop, "*.impex", "into: db, impex: true", "INSERT_UPDATE stock;sku[unique=true];qty\n;A;"
    )
    assert [send(f"{n}.impex", n) for n in (1, 2, 1)] == ["loaded", "loaded", "skipped"]
    assert stock(lite_shop) == [("A", 2)]
