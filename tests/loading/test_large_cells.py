"""Cells of many kilobytes, for which the workspace holds stand-ins."""

import hashlib
from contextlib import closing

import pyarrow as pa
import pytest
from support.databases import beyond_mysql
from support.loads import counts, lines, rejects
from support.projects import Workshop

import inlade
from inlade.loading.rejects.open_rejects import describe_rows
from inlade.mapping.large_cells import LARGE_BYTES
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import CELLS, FILE, LINE, ROW
from inlade.model.options import parse_size

PAGES = "select code, body from page order by code"


def large(ending, fill="é"):
    """These differ only in their last characters."""
    return fill * (LARGE_BYTES + 1) + ending


def feed(rows):
    return lines("code,body", (f"{code},{body or ''}" for code, body in rows))


@pytest.fixture
def workspace(tmp_path):
    with closing(Workspace(tmp_path / "work", 256 << 20)) as opened:
        yield opened


def test_sql_sees_short_stand_ins_and_every_result_has_the_cells(workspace):
    cells = [large("a"), None, "x" * LARGE_BYTES, large("b"), large("a"), "", large("", "\U0001f600")]
    workspace.load("cells", [pa.table({"n": range(7), "cell": cells}).slice(0, 3)])
    workspace.append("cells", pa.record_batch({"n": range(7), "cell": cells}).slice(3))
    query = "select cell, [cell] as listed from cells order by n"
    expected = {"cell": cells, "listed": [[cell] for cell in cells]}
    assert workspace.run("select count(distinct cell), max(strlen(cell)) from cells") == [(5, LARGE_BYTES)]
    assert [cell for cell, _ in workspace.run(query)] == cells
    assert workspace.arrow(query).to_pydict() == expected
    assert pa.concat_tables(workspace.batches(query)).to_pydict() == expected


def test_batches_are_cut_by_the_size_of_the_cells(workspace):
    cells = [letter * (megabytes << 20) for letter, megabytes in zip("abcde", (3, 0, 3, 9, 1), strict=True)]
    workspace.load("cells", [pa.table({"n": range(5), "cell": cells})])
    batches = list(workspace.batches("select cell from cells order by n"))
    assert [batch["cell"].to_pylist() for batch in batches] == [cells[:3], cells[3:4], cells[4:]]


def test_large_cells_are_compared_merged_written_and_undone(db, load):
    kind = "longtext" if db.url.startswith("mysql") else "text"
    db.execute(f"create table page (code varchar(9) primary key, body {kind})")
    first = [("a", large("1")), ("b", large("1")), ("c", large("1")), ("d", "short"), ("e", large("1"))]
    second = [("a", large("1")), ("b", large("2")), ("c", None), ("d", large("1")), ("f", large("3"))]
    assert counts(load("page", feed(first))) == {"inserted": 5}
    again = feed([("b", large("0")), *second])
    expected = {"inserted": 1, "updated": 3, "unchanged": 1, "superseded": 1, "pruned": 1}
    assert counts(load("page", again, prune=True, dry_run=True)) == expected
    assert counts(load("page", again, prune=True)) == expected
    assert db.rows(PAGES) == second
    db.execute(f"update page set body = '{large('4')}' where code = 'f'")
    undone = inlade.undo(load.last.run, into=db.url)
    assert counts(*undone.imports) == {"inserted": 1, "updated": 3, "rejected": 1}
    assert db.rows(PAGES) == [*first, ("f", large("4"))]


@pytest.mark.slow
def test_rows_of_many_cells_just_below_that_size_fit_in_the_memory_limit(lite, load_lite):
    names = [f"text_{number}" for number in range(25)]
    lite.execute(f"create table page (code text primary key, {', '.join(f'{name} text' for name in names)})")

    def load(letter):
        rows = (",".join([str(row), *[f"{row:04}".ljust(1900, letter)] * 25]) for row in range(1000))
        return counts(load_lite("page", lines(",".join(["code", *names]), rows), memory_limit="256MB"))

    assert (load("a"), load("b")) == ({"inserted": 1000}, {"updated": 1000})
    assert lite.value("select text_24 from page where code = '7'") == "0007".ljust(1900, "b")


def test_the_stored_digest_of_an_open_reject_is_of_its_whole_cells(workspace):
    rows = {ROW: [0], FILE: ["f.csv"], LINE: [2], CELLS: pa.nulls(1, pa.list_(pa.string()))}
    describe_rows(workspace, "described", [pa.record_batch(rows | {"body": [large("1", "x")]})], ["body"])
    expected = hashlib.md5(f'["body={large("1", "x")}"]'.encode()).hexdigest()
    assert workspace.value("select digest from described") == expected


@beyond_mysql
def test_a_check_sees_the_whole_cell(db, load):
    db.execute("create table page (code text primary key, body text check (body not like '%bad'))")
    result = load("page", feed([("a", large("good")), ("b", large("bad"))]), dry_run=True)
    assert counts(result) == {"inserted": 1, "rejected": 1}
    [(line, _, reason)] = rejects(result)
    assert line == 3
    assert reason.endswith(f": {'é' * 200}...")


def test_a_dry_run_finds_a_large_code_that_an_earlier_import_would_write(lite, load_lite):
    lite.execute("""
        create table page (id integer primary key, body text unique);
        create table link (code text primary key, page_id integer references page)
    """)
    links = lines("code,page", [f"a,{large('1')}", f"b,{large('2')}"])
    results = load_lite.several({"page": lines("body", [large("1")]), "link": links}, dry_run=True)
    assert counts(results["link"]) == {"inserted": 1, "rejected": 1}


def test_large_keys_match_as_their_collation_says(lite, load_lite):
    lite.execute("create table page (code text collate nocase primary key, body text)")
    load_lite("page", feed([(large("a", "x"), "old")]))
    result = load_lite("page", feed([(large("A", "X"), "new"), (large("b", "x"), "other")]))
    assert counts(result) == {"updated": 1, "inserted": 1}
    assert lite.rows(PAGES) == [(large("a", "x"), "new"), (large("b", "x"), "other")]


def test_large_keys_match_as_the_server_says(pg, load_pg):
    pg.execute("create table page (code text, body text); create unique index on page (lower(code))")
    load_pg("page", feed([(large("a", "x"), "old")]))
    assert counts(load_pg("page", feed([(large("A", "X"), "new")]))) == {"updated": 1}


def test_a_query_over_feeds_reads_the_cells_themselves(lite, write):
    lite.execute("create table page (code text primary key, body text)")
    shop = Workshop(lite, write)
    write("f.csv", feed([("a", large("end"))]))
    shop.define(
        'it: {from: {query: "select code, body[-3:] as body from f", feeds: {f: f.csv}}, into: db.page}'
    )
    shop.project.run("it").raise_for_status()
    assert lite.rows(PAGES) == [("a", "end")]


def test_the_sample_of_a_large_change_shows_where_it_differs(lite, load_lite):
    lite.execute("create table page (code text primary key, body text)")
    old, new = ("x" * 200_000 + middle + "y" * 200_000 for middle in ("OLD", "NEW"))
    [inserted] = load_lite("page", feed([("a", old)])).changes
    assert inserted.after == {"code": "a", "body": "x" * 50_000 + "..."}
    [updated] = load_lite("page", feed([("a", new)])).changes
    assert updated.before["body"].replace("OLD", "NEW") == updated.after["body"] != updated.before["body"]
    assert len(updated.after["body"]) == 50_006
    assert lite.rows(PAGES) == [("a", new)]


def test_an_undo_takes_the_memory_limit_of_its_run(lite, load_lite, monkeypatch):
    lite.execute("create table page (code text primary key, body text)")
    load_lite("page", feed([("a", "b")]), memory_limit="3GB")
    limits, close = [], Workspace.close
    monkeypatch.setattr(Workspace, "close", lambda self: (limits.append(self.memory_limit), close(self)))
    for run, stated in enumerate([None, None, "2GB", None], 1):
        inlade.undo(run, into=lite.url, memory_limit=stated).raise_for_status()
    assert limits == list(map(parse_size, ["3GB", "3GB", "2GB", "2GB"]))
