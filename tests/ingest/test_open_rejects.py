"""An increment's rejected row stays listed until it is settled."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from inlade import InladeError, UsageError
from inlade.runs.retention.clean import clean

FILES = "it: {from: {path: in/, incremental: true}, into: shop.%s}"


def outcome(result):
    return result.status, result.rejected, result.open_rejects


def listed(flow, name="products", column="code"):
    return [reject.cells[column] for reject in flow.project.open_rejects(name)]


def mended(flow, tmp_path, name, *replacements):
    path = tmp_path / "mend.csv"
    assert flow.project.save_rejects(name, path)
    text = path.read_text(encoding="utf-8-sig")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


@pytest.fixture
def faulty(lite_flow):
    """Run 1 has loaded `a`, and rejected `b` and `c`."""
    lite_flow.products()
    for changed, (code, qty) in enumerate({"a": 1, "b": "'x'", "c": "'y'"}.items()):
        lite_flow.put(code, qty, changed)
    assert outcome(lite_flow.run()) == ("partial", 2, 2)
    return lite_flow


@pytest.fixture
def log(lite_flow):
    lite_flow.shop.execute(
        "create table log (id integer primary key, code text, qty int, brand_id int references brand)"
    )
    lite_flow.define(FILES % "log, mode: append")
    return lite_flow


@pytest.mark.slow
@pytest.mark.parametrize("ledger", ["", "ledger: off"])
def test_a_reject_stays_open_until_a_later_row_of_its_key_loads(flow, ledger):
    flow.products(shop=ledger)
    flow.put("a", 1, 1)
    flow.put("b", "'x'", 2)
    assert outcome(flow.run()) == ("partial", 1, 1)
    flow.put("c", 1, 10**6)
    assert [outcome(flow.run()) for _ in range(2)] == [("partial", 1, 1), ("succeeded", 0, 1)]
    (reject,) = flow.project.open_rejects("products")
    assert (reject.id, reject.run, reject.column, reject.cells["qty"]) == ("1-1", 1, "qty", "x")
    flow.put("b", "'still'", 10**6 + 1)
    assert outcome(flow.run()) == ("partial", 1, 1)
    flow.put("b", 2, 10**6 + 2)
    assert (outcome(flow.run()), flow.stock()) == (("succeeded", 0, 0), {"a": 1, "b": 2, "c": 1})
    assert flow.project.undo(5).imports[0].open_rejects == 1
    assert [reject.id for reject in flow.project.open_rejects("products")] == ["4-1"]


@pytest.mark.slow
def test_old_rejects_trip_no_limit_and_are_not_written_again(lite_flow, write, home):
    lite_flow.products("guards: {rejects: false}")
    lite_flow.put("fine", 1, 1)
    for number in range(12):
        lite_flow.put(f"waits{number}", 1, 0, brand="new")
        lite_flow.put(f"unfit{number}", "'x'", 1)
    assert outcome(lite_flow.run()) == ("partial", 24, 24)
    for options, load in (("", None), ("max_rejects: 0", None), ("max_rejects: 0", "full")):
        lite_flow.products(options)
        result = lite_flow.run(load=load)
        assert (outcome(result), result.warnings) == (("partial", 24, 24), ())
    assert len(list(home.glob("lake/waiting*/0*"))) == 1


@pytest.mark.slow
def test_a_full_load_settles_what_now_loads_and_what_the_source_has_lost(faulty):
    faulty.erp.execute("delete from item where code = 'b'; update item set qty = 3 where code = 'c'")
    assert (outcome(faulty.run(load="full")), faulty.stock()) == (("succeeded", 0, 0), {"a": 1, "c": 3})


@pytest.mark.slow
def test_a_list_of_keys_settles_what_the_source_has_lost(lite_flow):
    lite_flow.products("prune: true", incremental="{column: changed, keys: [code]}")
    for code, qty, changed in (("b", "'x'", 1), ("c", "'x'", 1), ("a", 1, 10**6)):
        lite_flow.put(code, qty, changed)
    lite_flow.put("w", 1, 2, brand="new")
    lite_flow.run()
    lite_flow.erp.execute("delete from item where code = 'b'")
    assert (outcome(lite_flow.run()), listed(lite_flow)) == (("partial", 1, 2), ["c", "w"])
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    assert (outcome(lite_flow.run()), lite_flow.stock()) == (("succeeded", 0, 1), {"a": 1, "w": 1})


@pytest.mark.slow
def test_a_mended_file_settles_the_rows_that_load(faulty, tmp_path):
    result = faulty.run(files=[mended(faulty, tmp_path, "products", (",y,", ",3,"))])
    assert (outcome(result), listed(faulty)) == (("partial", 1, 1), ["b"])
    # The source still gives the faulty row, at its watermark.
    assert (outcome(faulty.run()), faulty.stock()) == (("succeeded", 0, 1), {"a": 1, "c": 3})
    faulty.project.undo(2)
    assert (sorted(listed(faulty)), faulty.stock()) == (["b", "c"], {"a": 1})


@pytest.mark.slow
def test_a_dismissed_row_stays_so_until_the_source_changes_it(faulty):
    with pytest.raises(UsageError, match="no open reject 1-7"):
        faulty.project.dismiss_rejects("products", "1-1", "1-7")
    assert faulty.project.dismiss_rejects("products", "1-2").imports[0].open_rejects == 1
    assert [outcome(faulty.run(load=load)) for load in (None, "full")] == [
        ("succeeded", 0, 1),
        ("partial", 1, 1),
    ]
    faulty.project.undo(2)
    assert sorted(listed(faulty)) == ["b", "c"]
    assert faulty.project.dismiss_rejects("products", everything=True).imports[0].open_rejects == 0
    faulty.put("c", "'z'", 9)
    faulty.put("d", 1, 9)
    assert (outcome(faulty.run()), listed(faulty)) == (("partial", 1, 1), ["c"])


@pytest.mark.slow
def test_the_list_commits_with_the_rows_and_outlives_retention(faulty, write):
    write("hooks.py", "def refuse(context):\n    raise RuntimeError('no')\n")
    faulty.products("on_changes: hooks:refuse")
    faulty.put("b", 2, 9)
    assert outcome(faulty.run()) == ("failed", 1, None)
    assert outcome(faulty.run(dry_run=True))[0] == "failed"
    clean(faulty.project.path, timedelta(0), dry_run=False)
    assert listed(faulty) == ["b", "c"]
    faulty.products()
    assert (outcome(faulty.run()), listed(faulty)) == (("partial", 1, 1), ["c"])


@pytest.mark.slow
def test_a_lost_lake_is_named_and_the_next_run_lists_them_anew(faulty, home):
    shutil.rmtree(home / "lake")
    with pytest.raises(InladeError, match="no longer has the open rejects"):
        listed(faulty)
    assert (outcome(faulty.run()), listed(faulty)) == (("partial", 2, 2), ["b", "c"])


@pytest.mark.slow
def test_files_keep_their_rejects_though_they_differ_and_are_moved_away(lite_flow, write, tmp_path):
    lite_flow.shop.execute(
        "create table price (code text primary key, day date, amount numeric(8, 2), qty int)"
    )
    lite_flow.define(FILES % "price")
    first = write(
        "in/1.csv", "code;day;amount;qty\na;31/01/2027;1,50;1\nb;02/03/2027;1,250;x\n;02/03/2027;2,00;1\n"
    )
    lite_flow.run()
    first.unlink()
    write("in/2.jsonl", '{"code": "c", "qty": 1}\n{"code": "d", "qty": "y"}\n')
    assert outcome(lite_flow.run(accept="columns")) == ("partial", 1, 3)
    assert outcome(lite_flow.run()) == ("succeeded", 0, 3)
    assert outcome(lite_flow.run(load="full")) == ("partial", 1, 3)
    path = mended(lite_flow, tmp_path, "it", (";x\n", ";2\n"), (";y\n", ";4\n"), (";;02/03", ";e;02/03"))
    assert outcome(lite_flow.run(files=[path])) == ("succeeded", 0, 0)
    assert lite_flow.shop.rows("select * from price where code in ('b', 'd', 'e') order by code") == [
        ("b", "2027-03-02", 1.25, 2),
        ("d", None, None, 4),
        ("e", "2027-03-02", 2, 1),
    ]


@pytest.mark.slow
def test_an_append_lists_equal_rows_apart_and_settles_them_by_their_lines(log, write, tmp_path):
    for name in ("1", "2"):
        write(f"in/{name}.csv", f"code,qty,brand\nok{name},1,old\nb,x,old\nw,1,new\n")
        result = log.run()
    assert (outcome(result), listed(log, "it")) == (("partial", 3, 4), ["b", "w", "b", "w"])
    own = tmp_path / "own.csv"
    header, _, unfit, _ = Path(result.rejects_file).read_text().splitlines()
    own.write_text(f"{header}\n{unfit.replace(',x,', ',y,')}\n")
    again = log.run(files=[own])
    own.write_text(Path(again.rejects_file).read_text().replace(",y,", ",5,"))
    assert outcome(log.run(files=[own])) == ("succeeded", 0, 3)
    assert [reject.id for reject in log.project.open_rejects("it")] == ["1-1", "1-2", "2-2"]
    log.shop.execute("insert into brand (code) values ('new')")
    assert outcome(log.run()) == ("succeeded", 0, 1)
    assert sorted(code for (code,) in log.shop.rows("select code from log")) == ["b", "ok1", "ok2", "w", "w"]


@pytest.mark.slow
def test_a_dismissal_does_not_keep_an_append_from_being_undone(log, write):
    write("in/1.csv", "code,qty\na,1\n")
    log.run()
    write("in/2.csv", "code,qty\nb,1\nc,x\n")
    log.run()
    log.project.dismiss_rejects("it", "2-1")
    log.project.undo(2)
    assert (outcome(log.run()), log.shop.rows("select code from log")) == (
        ("partial", 1, 1),
        [("a",), ("b",)],
    )


@pytest.mark.slow
def test_a_split_row_is_listed_once(log, write):
    log.define(FILES % "log, key: [code, brand_id], split: brand")
    write("in/1.csv", 'code,brand\na,"old,new,typo"\n')
    assert [outcome(log.run()) for _ in range(2)] == [("partial", 2, 1)] * 2
    write("in/2.csv", "code,brand\na,old\n")
    assert (outcome(log.run()), log.shop.rows("select brand_id from log")) == (("succeeded", 0, 0), [(1,)])


@pytest.mark.slow
def test_a_source_row_that_is_mended_settles_an_appended_one(log):
    log.define("it: {from: {source: erp, table: item, incremental: changed}, into: shop.log, mode: append}")
    log.put("a", 1, 1)
    log.put("b", "'x'", 2)
    log.run()
    log.put("b", 2, 3)
    assert outcome(log.run()) == ("succeeded", 0, 0)


@pytest.mark.slow
def test_a_late_row_settles_no_newer_reject(lite_flow, write):
    lite_flow.shop.execute("create table level (code text primary key, qty int, at int)")
    lite_flow.define(FILES % "level, newer: at")
    for number, (rows, is_open) in enumerate({"a,1,1\nb,x,10": 1, "b,1,9": 1, "b,2,11": 0}.items()):
        write(f"in/{number}.csv", f"code,qty,at\n{rows}\n")
        assert lite_flow.run().open_rejects == is_open


@pytest.mark.slow
def test_the_command_counts_lists_saves_and_dismisses(faulty, cli, tmp_path):
    assert "2 open rejects" in cli("run", "products").stdout
    assert json.loads(cli("rejects", "--json").stdout) == [{"name": "products", "open": 2}]
    listing = cli("rejects", "products", "--rows", 1).stdout
    assert ("1-1" in listing, "1-2" in listing, "and 1 more" in listing) == (True, False, True)
    assert "Saved 2 open rejects" in cli("rejects", "products", "--save", tmp_path / "open.csv").stdout
    assert cli("rejects", "products", "--dismiss", "1-1", "--dismiss-all").returncode == 2
    assert "leaves 1 open" in cli("rejects", "products", "--dismiss", "1-1").stdout
    assert "leaves 0 open" in cli("rejects", "products", "--dismiss-all").stdout
    assert "no open rejects" in cli("rejects", "products").stdout
    assert json.loads(cli("show", 2, "--json").stdout)["imports"][0]["open_rejects"] == 2
