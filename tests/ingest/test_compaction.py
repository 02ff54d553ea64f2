"""A project whose old increments are compacted loads the same tables as its twin that keeps them all."""

import json
import os
import random
from collections import Counter

import pytest
from support.databases import SqliteDatabase

import inlade
from inlade.lake.versions import Lake
from inlade.state.store import History

SEEDS = range(int(os.environ.get("INLADE_TEST_SEEDS", "1")))
COLUMNS = "code text, qty int, changed int"
TABLE = "{connection: erp, table: item, incremental: {column: changed, lookback: 3%s}}"
FILES = "{path: ../sent/*.csv, incremental: true}"
# Each feed, with the options of its imports. The last is added when the first versions are long merged.
CASES = {
    "keyed": (TABLE % "", ["", "", ""]),
    "pruned": (TABLE % ", keys: code", ["prune: {max: 100%}"] * 3),
    "appended": (TABLE % "", ["mode: append", "mode: append", "", "mode: append"]),
    "keyed files": (FILES, ["", "", ""]),
    "appended files": (FILES, ["mode: append", "mode: append", "", "mode: append"]),
}


class Twin:
    def __init__(self, folder, retention, feed, options, monkeypatch):
        folder.mkdir()
        self.folder, self.retention, self.feed, self.options = folder, retention, feed, options
        self.monkeypatch = monkeypatch
        self.shop = SqliteDatabase(folder / "shop.db")
        for place, own in enumerate(options):
            key = "id integer primary key" if "append" in own else "primary key (code)"
            self.shop.execute(f"create table t{place} ({COLUMNS}, note text, {key})")
        self.define(len(options) - 1)

    def define(self, count):
        imports = "".join(
            f"  t{place}: {{from: {self.feed}, into: shop.t{place}, {own}}}\n"
            for place, own in enumerate(self.options[:count])
        )
        (self.folder / "inlade.yaml").write_text(
            f"version: 1\nretention: {self.retention}\nconnections: {{erp: ../erp.db, shop: shop.db}}\n"
            f"imports:\n{imports}"
        )

    @property
    def project(self):
        self.monkeypatch.setenv("INLADE_HOME", str(self.folder / "home"))
        return inlade.Project.open(self.folder)

    def rows(self, table):
        return Counter(self.shop.rows(f"select code, qty, changed, note from {table}"))

    def stored(self, measure):
        return sum(
            measure(json.loads(path.read_text())) for path in self.folder.glob("home/lake/*/*/manifest.json")
        )


class Sender:
    """Changes a table and sends files: quiet days, equal rows, rows that change back and a new column."""

    def __init__(self, erp, folder, seed, has_equal_rows):
        erp.execute(f"create table item ({COLUMNS}); insert into item values ('z', 0, null)")
        folder.mkdir()
        self.erp, self.folder, self.random, self.has_equal_rows = (
            erp,
            folder,
            random.Random(seed),
            has_equal_rows,
        )
        self.day = 0
        self.has_notes = False

    def change(self):
        self.day += 1
        if self.day == 4:
            self.erp.execute("alter table item add note text")
            self.has_notes = True
        if self.day > 1 and self.random.random() < 0.2:
            return
        rows = [(code, self.random.randrange(2), self.day) for code in self.random.sample("abcdef", 3)]
        for row in rows:
            if not (self.has_equal_rows and self.random.random() < 0.4):
                self.erp.execute(f"delete from item where code = '{row[0]}'")
            for _ in range(self.random.randint(1, 1 + self.has_equal_rows)):
                self.erp.execute(f"insert into item (code, qty, changed) values {row}")
        if self.random.random() < 0.4:
            gone = self.random.choice("abcdef")
            self.erp.execute(f"delete from item where code = '{gone}' and changed < {self.day - 3}")
        self.erp.execute("update item set qty = 1 - qty where changed is null")
        if self.has_notes:
            self.erp.execute(f"update item set note = 'day {self.day}' where changed = {self.day}")
        file = self.folder / f"{self.random.choice('xyz')}.csv"
        known = file.read_text() if file.exists() and self.random.random() < 0.7 else "code,qty,changed\n"
        file.write_text(known + "".join(f"{code},{qty},{day // 3}\n" for code, qty, day in rows))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", CASES)
def test_compaction_changes_no_table(case, seed, erp, tmp_path, wait_days, monkeypatch):
    feed, options = CASES[case]
    sender = Sender(erp, tmp_path / "sent", f"{case} {seed}", has_equal_rows="append" in case)
    twins = [Twin(tmp_path / name, name, feed, options, monkeypatch) for name in ("2d", "999d")]
    cleaned, whole = twins

    def run(table, **options):
        results = [twin.project.run(table, **options) for twin in twins]
        assert [(result.status, result.imports[0].error) for result in results] == [("succeeded", None)] * 2
        assert cleaned.rows(table) == whole.rows(table)
        return results[0].run

    behind_since = sender.random.randint(2, 6)
    for day in range(1, 13):
        wait_days(1)
        sender.change()
        last = run("t0")
        for place in range(1, len(options) - 1) if day in (1, behind_since, 11) else ():
            run(f"t{place}", load="staged" if day == 1 else None)  # a first run would extract in full
        if day == 9:
            assert [twin.project.undo(last).status for twin in twins] == ["succeeded"] * 2
            assert cleaned.rows("t0") == whole.rows("t0")
    for twin in twins:
        twin.shop.execute("delete from t0")
        twin.define(len(options))
    run("t0", load="staged")
    run(f"t{len(options) - 1}", load="staged")
    assert cleaned.stored(bool) <= 7 < whole.stored(bool)  # the last days' versions, and two merged ones
    if "append" not in case:
        merged_rows = cleaned.stored(lambda manifest: manifest["rows"] if manifest["merged"] else 0)
        assert 0 < merged_rows <= 14  # each of seven keys, with and without the new column


@pytest.mark.slow
def test_a_run_in_flight_keeps_the_versions_that_are_merged_meanwhile(lite, write, home, cli, wait_days):
    lite.execute("create table log (id int, note text)")
    sent = home / "sent"
    write(
        "hooks.py",
        f"import json, pathlib\ndef rows(since): return json.loads(pathlib.Path('{sent}').read_text())",
    )
    project = inlade.Project.open(
        write(
            "inlade.yaml",
            f"version: 1\nconnections: {{db: '{lite.url}'}}\nsources: {{api: {{python: 'hooks:rows'}}}}\n"
            "imports: {log: {from: {source: api, incremental: id}, into: db.log, mode: append}}",
        )
    )
    for rows in ([{"id": 1}], [], [], []):
        write(sent, json.dumps(rows))
        assert project.run("log").status == "succeeded"
    wait_days(8)
    lake = Lake(home / "lake")
    listed = lake.chain("api")
    with History(home) as history:
        history.start_run(uuid="in flight", name="log", kind="run", dry_run=False)
        assert "Compacted 3 versions." in cli("clean").stdout
        assert [lake.rows_of(version).rows for version in listed] == [1, 0, 0, 0]
    assert cli("clean").returncode == 0
    assert sorted(path.parent.name for path in home.glob("lake/api*/*/*.parquet")) == [
        "000003",
        "000003",
        "000004",
    ]
    write(sent, json.dumps([{"id": 2, "note": "new"}]))
    lite.execute("delete from log")
    assert [result.error for result in project.ingest("api").imports] == [None]
    assert project.run("log", load="staged").status == "succeeded"
    assert lite.rows("select id, note from log") == [(1, None), (2, "new")]
