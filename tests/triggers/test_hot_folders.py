"""Files that arrive in a folder which real workers watch."""

import json
import os
import random
import threading
import time
from types import SimpleNamespace

import openpyxl
import pytest
from support.sites import eventually

from inlade.model.plans import Watch
from inlade.project.reader import read_valid_project
from inlade.state.store import History
from inlade.triggers.hot_folders.folders import FileStat, HotFolder
from inlade.triggers.hot_folders.growing_files import GrowthWatch, ending_of, sightings
from inlade.triggers.hot_folders.ready_files import Sighting, Sorter
from inlade.workers.job_store import transaction

LOG = "create table log (id integer primary key, n integer not null, name text);"
APPEND = """
imports:
  log: {from: 'in/log-*.csv', into: db.log, mode: append, columns: {name: {file: name}}, %s}
plans: {p: {imports: log, schedule: {watch: in, %s}}}
"""
GATE = "def held(context):\n    gate('log')"


def names(site, folder):
    found = site.folder / "in" / folder
    return sorted(each.name for each in found.iterdir() if each.is_file()) if found.exists() else []


def archived(site, count, seconds=60):
    eventually(lambda: sum(each.endswith(".csv") for each in names(site, "archive")) >= count, seconds)


@pytest.mark.slow
def test_200_files_some_written_slowly_load_once_and_in_order_though_a_worker_is_killed(site):
    site.db.execute(LOG)
    site.define(APPEND % ("", "complete: renamed"), shared=True)
    (folder := site.folder / "in").mkdir()
    workers, chance = site.workers(2), random.Random(6)

    def finish(file, number):
        with file:
            time.sleep(chance.uniform(0.5, 1.5) if number % 25 == 0 else 0)
            file.write(f"\n{number}\n")
        os.rename(file.name, file.name.removesuffix(".part"))  # noqa: PTH104

    senders = []
    for number in range(1, 201):
        file = (folder / f"log-{number}.csv.part").open("w", buffering=1)
        file.write(f"n\n{number}")
        senders.append(threading.Thread(target=finish, args=(file, number)))
        senders[-1].start()
    for each in senders:
        each.join()
    archived(site, 40, 200)
    workers[0].kill()
    archived(site, 200, 400)
    assert site.db.rows("select n, name from log order by id") == [
        (number, f"log-{number}.csv") for number in range(1, 201) for _ in range(2)
    ]
    assert [names(site, each) for each in (".", "processing", "error")] == [[], [], []]
    assert len(site.runs()) == len(site.runs("succeeded")) == 200


@pytest.mark.slow
def test_a_file_that_still_grows_is_not_taken_and_holds_up_later_ones(lite_site):
    site = lite_site
    site.db.execute(LOG)
    site.define(APPEND % ("", "settle: 2s"))
    site.workers()
    with site.write("in/log-9.csv", "n\n").open("a", buffering=1) as file:
        site.write("in/log-10.csv", "n\n99\n")
        for number in range(40):
            file.write(f"{number}\n")
            time.sleep(0.1)
    archived(site, 2)
    assert site.db.rows("select n from log order by id") == [(each,) for each in (*range(40), 99)]


def test_each_file_ends_beside_its_result_and_rejects_and_a_stray_one_stays(lite_site, cli):
    site = lite_site
    site.db.execute(LOG)
    site.define(APPEND % ("", "complete: marker, settle: 0.1s"))
    for name, text in (("log-1.csv", "n\n1\nx\n"), ("log-2.csv", "n\ny\n"), ("notes.txt", "")):
        site.write(f"in/{name}", text)
    for marker in ("log-1.csv.done", "log-2.done"):
        site.write(f"in/{marker}", "")
    site.write("in/log-3.csv", "n\n3\n")
    [worker] = site.workers()
    eventually(lambda: "log-2.csv" in names(site, "error"))
    assert names(site, ".") == ["log-3.csv", "notes.txt"]
    assert names(site, "archive") == ["log-1.csv", "log-1.csv.log.rejects.csv", "log-1.csv.result.json"]
    results = [
        json.loads((site.folder / "in" / each).with_suffix(".csv.result.json").read_text())
        for each in ("archive/log-1", "error/log-2")
    ]
    assert [(each["status"], each["trigger"], each["started_by"]) for each in results] == [
        ("partial", "file", "in/log-1.csv"),
        ("failed", "file", "in/log-2.csv"),
    ]
    eventually(lambda: "notes.txt matches no route" in worker.said())
    assert "notes.txt matches no route" in cli("schedules").stdout
    assert "move the file from error/ back" in cli("resume", 2).stderr

    rejects = site.folder / "in/archive/log-1.csv.log.rejects.csv"
    site.write(f"in/{rejects.name}", rejects.read_bytes().replace(b",x", b",2"))
    site.write(f"in/{rejects.name}.done", "")
    eventually(lambda: len(site.runs("succeeded")) == 1)
    site.write("in/log-1.csv", "n\n4\n")
    site.write("in/log-1.done", "")
    eventually(lambda: "log-1.csv" in names(site, "archive/run-4"))
    assert site.db.rows("select n, name from log order by id") == [(n, "log-1.csv") for n in (1, 2, 4)]


@pytest.mark.slow
def test_rejects_that_come_back_as_a_workbook_are_routed_and_prune_nothing(lite_site):
    site = lite_site
    site.db.execute("create table t (code text primary key, n integer)")
    site.define("""
        imports: {t: {from: t.csv, into: db.t, prune: {max: 100%}}}
        plans: {p: {imports: t, schedule: {watch: in, complete: marker, routes: 't-{sequence}.csv'}}}
    """)
    site.write("in/t-1.csv", "code,n\nA,1\nB,x\n")
    site.write("in/t-1.csv.done", "")
    site.workers()
    eventually(lambda: "t-1.csv" in names(site, "archive"))
    book = openpyxl.Workbook()
    for line in (site.folder / "in/archive/t-1.csv.t.rejects.csv").read_text().splitlines():
        book.active.append(["2" if cell == "x" else cell for cell in line.split(",")])
    book.save(site.folder / "in/t-1.csv.t.rejects.xlsx")
    site.write("in/t-1.csv.t.rejects.xlsx.done", "")
    eventually(lambda: "t-1.csv.t.rejects.xlsx" in names(site, "archive"))
    assert site.db.rows("select code, n from t order by code") == [("A", 1), ("B", 2)]


@pytest.mark.slow
def test_the_sequence_guards_against_stale_files_and_the_language_reaches_the_mapping(lite_site):
    site = lite_site
    site.db.execute("create table t (code text, lang text, name text, seq integer, primary key (code, lang))")
    site.define("""
        imports:
          t:
            from: t.csv
            into: db.t
            columns: {lang: {file: language}, seq: {file: sequence}}
            newer: seq
        plans:
          p: {imports: t, schedule: {watch: in, complete: renamed, routes: 'name_{language}-{sequence}.csv'}}
    """)
    site.workers()
    for count, name in enumerate(("de-20270104020000123", "en-7", "de-9"), 1):
        site.write("draft", f"code,name\na,{name}\n").rename(
            site.write("in/.keep", "").parent / f"name_{name}.csv"
        )
        archived(site, count)
    assert site.db.rows("select lang, name, seq from t order by 1") == [
        ("de", "de-20270104020000123", 20270104020000123),
        ("en", "en-7", 7),
    ]


@pytest.mark.slow
def test_a_crash_leaves_no_file_stranded_or_loaded_twice(any_site):
    site = any_site
    site.db.execute(LOG)
    site.define(APPEND % ("before: 'hooks:held'", "complete: renamed"), GATE)
    site.write("in/processing/log-1.csv", "n\n1\n")  # moved, and no run was stored
    site.write("in/log-2.csv", "n\n2\n")
    site.shut("log")
    [worker] = site.workers()
    site.reached("log")
    worker.kill()
    worker.wait()
    site.workers()
    archived(site, 2)
    assert site.db.rows("select n from log order by id") == [(1,), (2,)]
    assert [each.status for each in site.runs()] == ["succeeded"] * 2


def add_to(site, name, text):
    """As a sender does whose handle the worker cannot see."""
    with (site.folder / "in" / name).open("a") as file:
        file.write(text)


@pytest.mark.slow
def test_a_file_that_grows_during_its_run_is_loaded_again_before_the_next(lite_site):
    site = lite_site
    site.db.execute(LOG)
    site.define(APPEND % ("after: 'hooks:held'", "settle: 0.1s"), GATE)
    site.shut("log")
    site.write("in/log-1.csv", "n\n1\n")
    site.write("in/log-2.csv", "n\n3\n")
    site.workers()
    site.reached("log")
    add_to(site, "processing/log-1.csv", "2\n")
    site.open("log")
    archived(site, 2)
    assert "grew after it was taken" in site.result(1).error
    assert (site.db.rows("select n from log order by id"), names(site, "error")) == ([(1,), (2,), (3,)], [])


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_stalled_sender_is_waited_for_and_its_file_is_loaded_again_if_it_grows(lite_site, mode):
    site = lite_site
    site.db.execute("create table t (id integer primary key, sku text unique, qty integer)")
    site.define(f"""
        imports: {{t: {{from: 'in/t-*.csv', into: db.t, mode: {mode}}}}}
        plans: {{p: {{imports: t, schedule: {{watch: in, settle: 0.05s, wait: 0.5s}}}}}}
    """)
    with site.write("in/t-1.csv", "").open("a") as file:
        print("sku,qty\nA,100\nB,12", end="", file=file, flush=True)
        [worker] = site.workers()
        eventually(lambda: "t-1.csv is still open for writing" in worker.said())
        assert site.runs() == []
    archived(site, 1)
    add_to(site, "archive/t-1.csv", "50\nC,300\n")
    eventually(lambda: len(site.runs("succeeded")) == 3 and "t-1.csv" in names(site, "archive"))
    assert site.db.rows("select sku, qty from t order by sku") == [("A", 100), ("B", 1250), ("C", 300)]
    assert "archive/t-1.csv has grown since run 1 took it" in worker.said()
    assert [run.name for run in site.runs()] == ["p", "p", "undo of run 1"]


@pytest.mark.slow
def test_a_repeat_is_archived_and_a_guard_speaks_in_the_report_until_it_is_accepted(lite_site, cli):
    site = lite_site
    site.db.execute("create table t (sku text primary key, qty integer)")
    site.define("""
        imports: {t: {from: t.csv, into: db.t, prune: true, partitions: {by: {size: 1}}}}
        plans: {p: {imports: t, schedule: {watch: in, complete: renamed, routes: 't-{sequence}.csv'}}}
    """)
    site.workers()

    def send(name, qty, place):
        site.write("draft", f"sku,qty\nA,{qty}\n").rename(site.write("in/.keep", "").parent / name)
        eventually(lambda: name in names(site, place))
        return json.loads((site.folder / "in" / place / f"{name}.result.json").read_text())["imports"][0]

    send("t-1.csv", 1, "archive")
    send("t-2.csv", 2, "archive")
    assert "t-1.csv is a repeat" in send("t-1.csv", 1, "archive/run-3")["warnings"][0]
    stopped = send("t-1.csv", 3, "error")
    assert (stopped["guard"], site.db.rows("select * from t")) == ("order", [("A", 2)])
    assert "t-1.csv is older than t-2.csv" in stopped["error"]
    assert cli("resume", 4, "--accept", "order").returncode == 0
    eventually(lambda: "t-1.csv" in names(site, "archive/run-4"))
    assert (site.db.rows("select * from t"), names(site, "error")) == ([("A", 3)], [])


def test_only_a_file_that_was_added_to_has_grown(write, tmp_path, home):
    folder = HotFolder(str(tmp_path))
    with History(home) as history:
        watch = GrowthWatch(history, folder, "in")
        for run, later in enumerate(["n\n1", "n\n12\n", "n\n2\n3\n", "n"], 1):
            write(place := f"error/{run}.csv", "n\n1")
            with transaction(history) as store:
                watch.add(store, SimpleNamespace(run=run, size=3), place, ending_of(folder, place, 3))
            write(place, later)
        watch.poll()
    assert [(grown.run, grown.was_cut_in_line, grown.file.is_cut_in_line) for grown in watch.grown] == [
        (2, True, False)
    ]


@pytest.mark.parametrize(
    ("name", "content", "seconds"),
    [
        ("a.csv", b"n\n1", 60),
        ("a.txt", b"", 60),
        ("a.csv", b"n\n1\r\n", 5),
        ("a.csv", "n\n1\n".encode("utf-16"), 5),
        ("a.csv.gz", b"n\n1", 5),
        ("a.json", b"[]", 5),
    ],
)
def test_a_file_without_a_last_line_end_settles_later(write, tmp_path, name, content, seconds):
    write(f"in/{name}", content)
    folder = HotFolder(str(tmp_path / "in"))
    file = sightings(folder, folder.waiting(), {}, 0, (), [name])[name]
    assert [file.has_settled(Watch("in", ()), now) for now in (seconds - 1, seconds)] == [False, True]


@pytest.fixture
def sort(write):
    def sort(keys, ages):
        text = """
version: 1
connections: {db: shop.db}
imports: {a: {from: a.csv, into: db.a}, b: {from: b.csv, into: db.b}}
plans:
  p:
    imports: [a, b]
    schedule:
      watch: in
      routes: [{files: 'a-{sequence}.csv', import: a}, {files: 'b*.csv', import: b, priority: 1}]
      """
        sorter = Sorter(read_valid_project(write("inlade.yaml", text + keys)).schedules)
        files = {name: Sighting(FileStat(1, 1, "link" not in name), -age) for name, age in ages.items()}
        found = sorter.sort(files, 0, {"p": False})
        return [each.name for each in found.ready], list(found.troubles)

    return sort


@pytest.mark.parametrize(
    ("keys", "ages", "ready", "troubles"),
    [
        (
            "",
            dict.fromkeys([f"a-{'9' * 30}.csv", "a-010.csv", "A-9.CSV", "b11.csv", "b2.csv"], 9),
            ["b2.csv", "b11.csv", "A-9.CSV", "a-010.csv", f"a-{'9' * 30}.csv"],
            [],
        ),
        ("", {"a-1.csv": 9, "a-2.csv": 1, "a-3.csv": 9}, ["a-1.csv"], []),
        ("", {".DS_Store": 9, "~$b.csv": 9, "b.csv.tmp": 9, "c.csv": 9, "d.csv": 1}, [], ["c.csv"]),
        ("", {"b-link.csv": 9, "b\n.csv": 9}, [], ["b-link.csv", "b\\n.csv"]),
        ("complete: marker", {"a-1.csv": 9, "a-2.csv": 9, "a-2.done": 9}, [], []),
        ("complete: marker", {"a-1.csv": 601, "a-2.csv": 9, "a-2.done": 9}, ["a-2.csv"], ["a-1.csv"]),
        ("complete: renamed", {"a-1.csv": 1, "a-2.csv.filepart": 9, "a-3.csv": 9}, ["a-1.csv"], []),
    ],
)
def test_which_files_are_next_and_which_need_a_look(sort, keys, ages, ready, troubles):
    assert sort(keys, ages) == (ready, troubles)
