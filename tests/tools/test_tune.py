"""`inlade tune`: the choice of a count, and trials that run as a worker would and leave nothing behind."""

import json
from collections import Counter

import pytest
from support.sites import eventually, is_alive

from inlade.model.results import ImportResult, Status
from inlade.project.reader import read_valid_project
from inlade.tools.tune import dealt_into, heavy_writers, import_lines, recommended

SCHEMA = """
create table site (id integer primary key, code text not null unique);
create table item (code text primary key, site_id integer not null references site(id), qty integer);
create table note (code text primary key, qty integer);
"""
ITEMS = "code,site,qty\n" + "".join(f"K{n},OSL,{n}\n" for n in range(20))


@pytest.mark.parametrize(
    ("seconds", "wanted", "count"),
    [
        ([40, 21, 8, 5], 1, 10),
        ([40, 21, 20, 22], 1, 2),  # within a tenth
        ([40, 23, 20, 22], 1, 6),
        ([1.2, 0.7, 0.3, 0.3], 1, 1),  # within a second
        ([10, 12, 14, 16], 1, 1),
        ([10, 10, 10, 10], 3, 6),
        ([10, 10, 15, 20], 3, 2),
    ],
)
def test_the_smallest_count_within_noise_of_the_fastest_is_chosen(seconds, wanted, count):
    assert recommended(dict(zip((1, 2, 6, 10), seconds, strict=True)), wanted) == count


def test_only_imports_that_write_much_want_a_thread():
    counts = [{"unchanged": 10**6}, {"inserted": 30_000, "pruned": 30_000}, {"updated": 9}]
    assert heavy_writers(ImportResult("a", "a", Status.SUCCEEDED, **each) for each in counts) == 1


@pytest.mark.parametrize(
    "stated",
    [
        "auto",
        "{by: {size: 5}}",
        "{count: 3, by: {key: [site, 'a: b']}}",
        """{count: 3, by: {sql: 'left("code", 2)'}}""",
        "{count: 3, by: {python: 'hooks:note'}}",
    ],
)
def test_the_printed_lines_give_the_rule_that_was_timed(lite_site, stated):
    def rule_of(line):
        lite_site.define(f"imports:\n  items:\n    from: items.csv\n    into: db.item\n{line}")
        return read_valid_project(lite_site.folder).imports["items"].definition.partitions

    own = rule_of(f"    partitions: {stated}")
    timed = dealt_into(own, 6)
    assert (timed.count, timed.size, timed.key, timed.sql) == (6, None, own.key, own.sql)
    assert timed.function == own.function
    assert rule_of(import_lines("items", timed)[-1]) == timed
    assert import_lines("items", dealt_into(own, 1)) == []


@pytest.fixture
def shop(lite_site, write):
    lite_site.db.execute(SCHEMA)
    write("sites.csv", "code\nOSL\n")
    write("items.csv", ITEMS)
    write("notes.csv", "code,qty\n" + "".join(f"K{n},{n}\n" for n in range(20)) + "X,many\n")
    return lite_site


@pytest.mark.slow
def test_sets_have_processes_of_their_own_and_nothing_is_left(shop, cli, write, home):
    shop.define(
        """
        imports:
          notes:
            {from: notes.csv, into: db.note, transform: "hooks:row", before: "hooks:begin", rejects: bad.csv}
        """,
        """
        def begin(context):
            print("beginning")
            note("trial", context.dry_run)

        def row(row):
            note(os.getpid(), row["code"])
            return row
        """,
    )
    rejects = write("bad.csv", "of the last run")
    done = cli("tune", "notes", "--json", "--slots", 1)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["name"], found["setting"], found["rows"]) == ("notes", "partitions", 21)
    assert [(each["count"], each["slots"]) for each in found["trials"]] == [(n, 1) for n in (1, 2, 6, 10)]
    assert found["recommended"] == recommended({each["count"]: each["seconds"] for each in found["trials"]})
    assert shop.notes.count(("trial", True)) == 5
    codes = {}
    for process, code in (each for each in shop.notes if each[0] != "trial"):
        codes.setdefault(process, []).append(code)
    # With one slot, one process does a trial's sets in turn, so its second row tells how many there were.
    assert [(len(own), own[1]) for own in codes.values()] == [(21, f"K{n}") for n in (10, 1, 2, 6, 10)]
    assert shop.db.rows("select name from sqlite_master where name like 'inlade%'") == []
    assert shop.db.rows("select * from note") == []
    assert rejects.read_text() == "of the last run"
    assert [each.name for each in home.rglob("*") if each.is_file()] == [".gitignore"]


@pytest.mark.slow
def test_a_plan_runs_as_many_jobs_at_once_as_it_has_threads(shop, cli):
    shop.define(
        """
        imports:
          sites: {from: sites.csv, into: db.site, before: "hooks:begin"}
          items: {from: items.csv, into: db.item, max_rejects: 0}
          notes: {from: notes.csv, into: db.note, before: "hooks:begin"}
          report: {from: {connection: db, query: "select code, qty from item"}, into: db.note, mode: replace}
        plans:
          nightly: {imports: ["*"], when: "hooks:never", before: "hooks:count"}
        """,
        """
        def never(context):
            raise AssertionError

        def count(context):
            note("trial")

        def begin(context):
            "Where there is a second thread, each waits for the other to begin."
            seen = lambda: (HERE / "notes").read_text()
            trial = seen().count("trial")
            note(trial, os.getpid())
            while trial != 2 and seen().count(f"[{trial},") < 2:
                time.sleep(0.01)
        """,
    )
    done = cli("tune", "nightly")
    assert done.returncode == 0, done.stderr
    assert "Dry runs of nightly: 42 rows" in done.stdout
    assert "plans:\n  nightly:\n    threads: " in done.stdout
    assert "Warning: The job load report fails without what the plan would write" in done.stderr
    processes = Counter(each[0] for each in set(shop.notes) if each != ("trial",))
    assert processes == {1: 2, 2: 1, 3: 2, 4: 2, 5: 2}
    assert shop.db.rows("select * from site") == []


def test_no_watermark_moves(shop, cli):
    shop.db.execute("create table old (code text primary key, qty integer); insert into old values ('A', 1)")
    shop.define(
        """
        sources: {erp: {connection: db}}
        imports: {notes: {from: {source: erp, table: old, incremental: {column: qty}}, into: db.note}}
        """
    )
    assert cli("run", "notes").returncode == 0
    shop.db.execute("insert into old values ('B', 2)")
    before = [cli(command, "--json").stdout for command in ("lake", "runs")]
    assert json.loads(cli("tune", "notes", "--json", "--load", "full").stdout)["rows"] == 2
    assert [cli(command, "--json").stdout for command in ("lake", "runs")] == before
    assert shop.project.run("notes").imports[0].inserted == 1


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("ntoes", 2, "The project has no import 'ntoes'. Did you mean notes?"),
        ("n*", 2, "Name one plan or one import, such as notes."),
        ("out", 2, "out is an export, which has no `partitions`."),
        ("empty", 2, "The dry run read no rows"),
        ("faulty", 1, "The dry run failed at load faulty. The hook hooks:fail raised ValueError"),
        ("fatal", 1, "helper process died."),
    ],
)
def test_what_cannot_be_timed_is_told(shop, cli, write, home, name, status, message):
    write("empty.csv", "code,qty\n")
    shop.define(
        """
        imports:
          notes: {from: notes.csv, into: db.note}
          empty: {from: empty.csv, into: db.note}
          out: {from: {connection: db, table: note}, into: {file: out.csv}}
          faulty: {from: notes.csv, into: db.note, transform: "hooks:fail"}
          fatal: {from: notes.csv, into: db.note, transform: "hooks:die"}
        """,
        """
        def fail(row):
            raise ValueError

        def die(row):
            os._exit(1)
        """,
    )
    done = cli("tune", name)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(home.glob("work/*"))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["terminate", "kill"])
def test_its_processes_end_with_it(shop, way):
    hooks = "def row(row):\n    gate('row')\n    return row"
    shop.define("imports: {notes: {from: notes.csv, into: db.note, transform: 'hooks:row'}}", hooks)
    shop.shut("row")
    command = shop.start("tune", "notes")
    helper = shop.reached("row")
    getattr(command, way)()
    command.wait(30)
    eventually(lambda: not is_alive(helper))
    assert "Traceback" not in command.said()
