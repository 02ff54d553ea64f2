"""The SQLite target, on real files."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import count

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inlade.errors import TargetError, TransientError, UsageError
from inlade.model.tables import Equality, ForeignKey, Kind, TableName, UniqueKey
from inlade.model.values import FOREIGN, KEEP, PENDING
from inlade.targets.protocol import HANDLE, POSITION, Marker, RowRefusedError
from inlade.targets.sqlite import SqliteTarget

LEDGER = TableName("inlade_ledger")
both_layouts = pytest.mark.parametrize("layout", ["", "without rowid"])


class File:
    """A database with a table `t`, a target on it, and the application's own connection."""

    def __init__(self, path, script, lock_timeout):
        self.path = path
        self.own = sqlite3.connect(path, isolation_level=None)
        self.own.executescript(f"pragma synchronous = off; {script}")
        self.target = SqliteTarget(str(path), lock_timeout)
        self.table = self.target.describe(TableName("t"))

    def query(self, sql, *parameters):
        return self.own.execute(sql, parameters).fetchall()

    def fetch(self, *columns, **among):
        batches = self.target.fetch(self.table, columns, texts(**among) if among else None)
        return pa.Table.from_batches(batches)

    def insert(self, **columns):
        with self.target.savepoint():
            return self.target.insert(self.table, texts(**columns)).drop_columns(HANDLE).to_pydict()

    def update(self, handles, **columns):
        with self.target.savepoint():
            rows = texts(**columns).append_column(HANDLE, pa.array(handles, pa.int64()))
            return self.target.update(self.table, rows).to_pydict()

    def handles(self):
        return self.fetch()[HANDLE].to_pylist()

    def close(self):
        self.target.close()
        self.own.close()


def texts(**columns):
    return pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()})


def numbers(rows):
    return f"with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})"


@pytest.fixture
def make(tmp_path):
    files, names = [], count()

    def make(script, writing=True, lock_timeout=0.1):
        files.append(File(tmp_path / f"{next(names)}.db", script, lock_timeout))
        files[-1].target.begin(writing)
        return files[-1]

    yield make
    for file in files:
        file.close()


class TestFiles:
    def test_a_missing_file_is_not_created(self, tmp_path):
        with pytest.raises(UsageError, match="no such file"):
            SqliteTarget(str(tmp_path / "shop.db"), 1)
        assert not list(tmp_path.iterdir())

    def test_other_files_and_folders_are_named(self, tmp_path):
        (tmp_path / "a.db").write_text("sku,qty\n" * 100)
        with pytest.raises(UsageError, match="not a SQLite database"):
            SqliteTarget(str(tmp_path / "a.db"), 1)
        with pytest.raises(UsageError, match="folder"):
            SqliteTarget(str(tmp_path), 1)

    def test_odd_relative_path(self, tmp_path, monkeypatch):
        name = "a b?mode=ro#%41é.db"
        File(tmp_path / name, "create table t (a)", 1).close()
        monkeypatch.chdir(tmp_path)
        with closing(SqliteTarget(name, 1)) as target:
            assert target.address == f"sqlite:///{tmp_path / name}"
            assert target.table_names() == [TableName("t")]

    def test_read_only(self, make):
        file = make("create table t (a)", writing=False)
        content = bytearray(file.path.read_bytes())
        content[18] = 3  # a write version from the future, which binds root too
        file.path.write_bytes(content)
        with closing(SqliteTarget(str(file.path), 1)) as target:
            assert not target.prepare_ledger(LEDGER)
            target.begin(True)
            with pytest.raises(TargetError, match="read-only"):
                target.insert(file.table, texts(a=["x"]))

    def test_lock_time_out(self, make):
        file = make("create table t (a)", writing=False)
        file.query("begin immediate")
        with pytest.raises(TransientError, match="locked"):
            file.target.begin(True)

    def test_a_reader_that_blocks_the_commit(self, make):
        file = make("create table t (a)")
        file.insert(a=["x"])
        file.query("begin")
        file.query("select * from t")
        with pytest.raises(TransientError):
            file.target.commit()
        file.query("commit")
        assert file.query("select * from t") == []

    def test_interrupting_a_wait_and_a_statement(self, make):
        def interrupted(work):
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(work)
                while wait([future], 0.05).not_done:
                    file.target.interrupt()
            with pytest.raises(TargetError, match="interrupted"):
                future.result()

        endless = f"select count(*) from ({numbers(10**12)} select i from n)"
        script = f"create table t (a); create trigger slow after insert on t begin {endless}; end"
        file = make(script, writing=False, lock_timeout=600)
        file.query("begin immediate")
        interrupted(lambda: file.target.begin(True))
        file.query("commit")
        file.target.begin(True)
        interrupted(lambda: file.insert(a=["x"]))
        file.target.rollback()
        assert file.query("select * from t") == []

    def test_full_disk(self, make):
        file = make("create table t (a)")
        file.target._connection.run("pragma max_page_count = 5")
        with pytest.raises(TargetError, match="free space") as caught:
            file.insert(a=["x" * 100_000])
        assert not isinstance(caught.value, RowRefusedError)

    @both_layouts
    def test_a_dry_run_changes_no_byte_and_blocks_no_writer(self, make, layout):
        script = f"create table t (a text primary key check (a > '')) {layout}; insert into t values ('x')"
        file = make(script, writing=False)
        before = file.path.read_bytes()
        assert file.fetch("a", a=["x"])["a"].to_pylist() == ["x"]
        assert file.target.violations(file.table, file.table.checks[0], texts(a=[""])) == [0]
        with pytest.raises(TargetError, match="no writing transaction"):
            file.insert(a=["y"])
        file.query("begin exclusive")
        file.query("commit")
        file.target.commit()
        assert file.path.read_bytes() == before

    def test_a_fetch_sees_one_state(self, make):
        script = (
            f"pragma journal_mode = wal; create table t (a); {numbers(3000)} insert into t select 'a' from n"
        )
        file = make(script, writing=False)
        batches = file.target.fetch(file.table, ["a"])
        first = next(batches)
        file.query("delete from t")
        assert first.num_rows < first.num_rows + sum(batch.num_rows for batch in batches) == 3000

    def test_an_abandoned_fetch_holds_no_lock_after_the_rollback(self, make):
        file = make("create table t (a); insert into t values ('x')", writing=False)
        abandoned = file.target.fetch(file.table, ["a"])
        next(abandoned)
        file.target.rollback()
        assert file.handles() == [1]
        file.query("delete from t")
        assert file.handles() == []

    def test_another_thread_may_fetch(self, make):
        file = make("create table t (a); insert into t values ('x')")
        found = []
        thread = threading.Thread(target=lambda: found.extend(file.handles()))
        thread.start()
        thread.join()
        assert found == [1]


class TestDescribe:
    @pytest.mark.parametrize(
        ("declared", "kind", "details"),
        [
            ("smallint", Kind.INTEGER, {"bits": 64}),
            ("integer unsigned", Kind.INTEGER, {}),
            ("unsigned big int", Kind.INTEGER, {}),
            ("NVARCHAR(40)", Kind.TEXT, {"length": 40, "respelled": False}),
            ("char(2)", Kind.TEXT, {"length": 2, "padded": False}),
            ("NUMERIC(10, 2)", Kind.DECIMAL, {"precision": 10, "scale": 2, "held_as_float": True}),
            ("decimal", Kind.DECIMAL, {"precision": None, "scale": None}),
            ("double precision", Kind.FLOAT, {"has_nan": False}),
            ("bool", Kind.BOOLEAN, {}),
            ("date", Kind.DATE, {}),
            ("time", Kind.TIME, {}),
            ("datetime(6)", Kind.TIMESTAMP, {}),
            ("timestamp with time zone", Kind.TIMESTAMPTZ, {}),
            ("interval", Kind.INTERVAL, {}),
            ("uuid", Kind.UUID, {}),
            ("json", Kind.JSON, {"respelled": True}),
            ("blob", Kind.BYTES, {}),
            ("", Kind.TEXT, {"respelled": False}),
            ("any", Kind.TEXT, {"respelled": True}),
            ("string", Kind.TEXT, {"respelled": True}),
            ("point", Kind.TEXT, {"respelled": True}),
        ],
    )
    def test_types(self, make, declared, kind, details):
        found = make(f"create table t (a {declared})").table.column("a").type
        assert (found.kind, {name: getattr(found, name) for name in details}) == (kind, details)

    @pytest.mark.parametrize(
        ("declaration", "constant"),
        [
            ("int default '7'", "7"),
            ("int default (-7)", "-7"),
            ("bool default true", "true"),
            ("bool default '0'", "false"),
            ("real default 1", "1.0"),
            ("decimal default 1.50", "1.5"),
            ("text default 'it''s'", "it's"),
            ('text default "new"', "new"),
            ("text default 007", "7"),
            ("blob default x'00FF'", "\\x00ff"),
            ("datetime default '2027-01-05 10:00:00.000000'", "2027-01-05 10:00:00"),
            ("timestamptz default '2027-01-05 10:00:00+00:00'", "2027-01-05 10:00:00+00"),
            ("datetime default current_timestamp", None),
            ("int default (1 + 1)", None),
        ],
    )
    def test_defaults(self, make, declaration, constant):
        column = make(f"create table t (a {declaration})").table.column("a")
        assert (column.has_default, column.constant_default) == (True, constant)

    @pytest.mark.parametrize(
        ("definition", "generated"),
        [
            ("(a integer primary key)", True),
            ("(a integer, primary key (a desc))", True),
            ("(a integer primary key desc)", False),
            ("(a int primary key default null)", False),
            ("(a integer primary key) without rowid", False),
            ("(a text primary key default (hex(randomblob(8))))", True),
        ],
    )
    def test_generated_ids(self, make, definition, generated):
        table = make(f"create table t {definition}").table
        column = table.column("a")
        assert (column.generated_id, column.has_default, column.nullable) == (generated, generated, False)
        assert table.primary_key == ("a",)

    def test_names(self, make):
        file = make("create table T (a integer primary key autoincrement); create view v as select 1")
        assert file.target.table_names() == [TableName("T")] == [file.table.name]
        assert file.target.describe(TableName("t", "main")) == file.table
        assert file.target.describe(TableName("t", "other")) is None
        assert file.target.describe(TableName("missing")) is None
        with pytest.raises(UsageError, match="a view"):
            file.target.describe(TableName("V"))

    def test_keys_and_checks(self, make):
        table = make("""
            create table Parent (X, Y, primary key (Y, X));
            create table t ( -- check (nothing), collate nocase
                "a,(" text collate nocase unique, [b] text default 'check (' check (B collate rtrim <> ''),
                c text, length int, twice as (length * 2), /* ) */
                constraint "in order" check (length(c) < t.[b] -- why
                ),
                foreign key (B, C) references PARENT on delete cascade
            );
            create unique index one on t (lower("C") desc, b collate rtrim);
            create unique index two on t (length) where length > 0;
            create unique index three on t (b, length + 1);
            create table child (r references T ("A,("));
            create trigger noted after insert on T begin select 1; end
        """).table
        assert table.unique_keys == (
            UniqueKey(("a,(",), (Equality.ASCII_CASE,)),
            UniqueKey(("c", "b"), (Equality.ASCII_CASE, Equality.TRAILING_SPACES)),
        )
        assert [column.collation for column in table.columns] == ["NOCASE", None, None, None, None]
        assert [column.name for column in table.columns if column.computed] == ["twice"]
        assert [(check.name, check.columns) for check in table.checks] == [
            ("B collate rtrim <> ''", ("b",)),
            ("in order", ("b", "c")),
        ]
        parent, child = TableName("Parent"), TableName("child")
        assert table.foreign_keys == (ForeignKey(table.name, ("b", "c"), parent, ("Y", "X"), "cascade"),)
        assert table.referenced_by == (ForeignKey(child, ("r",), table.name, ("a,(",)),)
        assert table.has_triggers

    def test_chinook(self, shared_data, tmp_path):
        path = tmp_path / "chinook.db"
        path.write_bytes((shared_data / "chinook" / "Chinook_Sqlite.sqlite").read_bytes())
        with closing(SqliteTarget(str(path), 1)) as target:
            track = target.describe(TableName("track"))
            assert {key.parent.name for key in track.foreign_keys} == {"Album", "Genre", "MediaType"}
            prices = pa.Table.from_batches(target.fetch(track, ["UnitPrice"]))["UnitPrice"].to_pylist()
            assert (len(prices), set(prices)) == (target.estimate_rows(track), {"0.99", "1.99"})

    @pytest.mark.parametrize(
        "ids", ["i", "i * 1000", "iif(i = 1, 1e15, i)", "i + i / 20000 * 1e12", "random()"]
    )
    def test_estimates(self, make, ids):
        file = make(
            f"create table t (a integer primary key); {numbers(100_000)} insert into t select {ids} from n"
        )
        assert 70_000 < file.target.estimate_rows(file.table) < 140_000

    def test_estimate_without_rowid(self, make):
        rows = f"{numbers(100_000)} insert into t select i from n"
        file = make(f"create table t (a text primary key) without rowid; {rows}")
        assert 50_000 < file.target.estimate_rows(file.table) < 200_000


TYPES = ["int", "text", "real", "decimal", "bool", "date", "timestamptz", "json", "string", "blob", ""]
ODD_BYTES = st.lists(st.sampled_from([b"\xff", b"\x1f", b"\x01", b"\0", b"a", b"1", b"\xc3\xa9"]), max_size=3)
NUMBER_LIKE = st.text("019.eE+- \t\v\nx", max_size=6)
STORED = st.one_of(
    st.tuples(
        st.just("?"),
        st.none()
        | st.integers(-(2**63), 2**63 - 1)
        | st.integers(0, 2)
        | st.floats(allow_nan=False)
        | st.text(max_size=4)
        | NUMBER_LIKE
        | st.sampled_from(["true", "\\x00", "2027-01-05 10:00:00+00", "2027-01-05T10:00:00.000000", KEEP])
        | ODD_BYTES.map(b"".join),
    ),
    st.tuples(st.just("cast(? as text)"), ODD_BYTES.map(b"".join)),
)


class TestValues:
    @pytest.mark.slow
    def test_any_stored_value_is_written_back_exactly(self, make):
        names = [f"c{at}" for at in range(len(TYPES))]
        file = make(f"create table t ({', '.join(map(' '.join, zip(names, TYPES, strict=True)))})", False)
        file.own.text_factory = bytes
        exactly = f"select {', '.join(f'typeof({name}), {name}' for name in names)} from t order by rowid"

        @settings(max_examples=250)
        @given(st.lists(STORED, min_size=1, max_size=4))
        def check(stored):
            file.query("delete from t")
            for sql, value in stored:
                file.query(f"insert into t values ({', '.join([sql] * len(names))})", *[value] * len(names))
            before = file.query(exactly)
            file.target.begin(True)
            fetched = file.fetch(*names).drop_columns(HANDLE).to_pydict()
            assert file.insert(**fetched) == fetched
            file.target.commit()
            assert file.query(exactly) == before * 2

        check()

    def test_affinity_never_alters_a_text(self, make):
        file = make("create table t (a string)", writing=False)

        @settings(max_examples=200)
        @given(NUMBER_LIKE)
        def check(text):
            file.query("replace into t (rowid, a) values (1, ?)", text)
            kept = file.fetch("a")["a"].to_pylist() == [text]
            spelt, reasons = file.target.respell(file.table, file.table.column("a"), pa.array([text]))
            assert (spelt[0].as_py(), reasons[0].is_valid) == (text if kept else None, not kept)

        check()

    @pytest.mark.parametrize(
        ("declared", "text", "stored", "fetched"),
        [
            ("text", "0042", "0042", "0042"),
            ("text", "", "", ""),
            ("", "0042", "0042", "0042"),
            ("string", "42", 42, "42"),
            ("json", "1.50", 1.5, "1.5"),
            ("bool", "true", 1, "true"),
            ("bigint", "9007199254740993", 9007199254740993, "9007199254740993"),
            ("decimal", "9007199254740993.00", 9007199254740993, "9007199254740993"),
            ("decimal", "0.00000731", 7.31e-6, "0.00000731"),
            ("decimal", "19.90", 19.9, "19.9"),
            ("real", "0.30000000000000004", 0.1 + 0.2, "0.30000000000000004"),
            ("real", "-Infinity", float("-inf"), "-Infinity"),
            ("blob", "\\x00ff", b"\0\xff", "\\x00ff"),
            ("timestamptz", "2027-05-01 11:05:00+00", *["2027-05-01 11:05:00+00:00"] * 2),
            ("datetime", *["2027-01-05T10:00:00.000000"] * 3),
            ("", FOREIGN + "i42", 42, FOREIGN + "i42"),
        ],
    )
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16le"])
    def test_spellings(self, make, encoding, declared, text, stored, fetched):
        file = make(f"pragma encoding = '{encoding}'; create table t (a {declared})")
        assert file.insert(a=[text, None]) == {"a": [fetched, None]}
        assert file.fetch("a")["a"].to_pylist() == [fetched, None]
        file.target.commit()
        assert file.query("select a from t") == [(stored,), (None,)]

    @pytest.mark.parametrize(
        ("declared", "text"),
        [
            ("string", "0042"),
            ("json", "12345678901234567890123"),
            ("uuid", "12345678123456781234567812345678"),
            ("real", "NaN"),
            ("decimal", "NaN"),
            ("decimal", "12345678901234.567891"),
            ("int", "9223372036854775808"),
            ("text", PENDING + "1"),
        ],
    )
    def test_what_would_be_altered_is_refused(self, make, declared, text):
        with pytest.raises(RowRefusedError) as caught:
            make(f"create table t (a {declared})").insert(a=[text])
        assert caught.value.column == "a"

    def test_strict_any_keeps_text(self, make):
        assert make("create table t (a any) strict").insert(a=["0042"]) == {"a": ["0042"]}

    def test_equivalents(self, make):
        file = make("create table t (a text collate nocase)")
        found = file.target.equivalents(file.table.column("a"), pa.array(["Ab", "aB", None, "é", "É"]))
        assert found.to_pylist() == ["Ab", "Ab", None, "é", "É"]

    def test_checks_use_affinity_and_collation(self, make):
        file = make("""create table t (
            a int check (a < '10'), b text collate nocase check (t.b in ("new", 'old')),
            c text check (json_extract(c, '$.n') > 0))""")
        a, b, c = file.table.checks
        assert file.target.violations(file.table, a, texts(a=["9", "10", None, KEEP, "11"])) == [1, 4]
        assert file.target.violations(file.table, b, texts(b=["NEW", "newer"])) == [1]
        assert file.target.violations(file.table, c, texts(c=['{"n":1}', "{", '{"n":0}', "{}"])) == [1, 2]


class TestFetch:
    def test_an_empty_table_gives_one_batch(self, make):
        file = make("create table t (a)")
        assert file.fetch("a").to_pydict() == file.fetch("a", a=[]).to_pydict() == {HANDLE: [], "a": []}

    @both_layouts
    def test_many_batches_with_gaps(self, make, layout):
        file = make(f"""
            create table t (id integer primary key, a text, b real) {layout}; create index by_a on t (a);
            {numbers(9000)} insert into t select i + i / 6000, nullif(-i, -7), i / 7.0 from n;
            insert into t values (-9223372036854775808, '', 0), (9223372036854775807, 'z', 1)
        """)
        found = file.fetch("id", "a", "b").drop_columns(HANDLE).to_pylist()
        expected = file.query("select * from t order by id")
        assert [(int(row["id"]), row["a"], float(row["b"])) for row in found] == expected

    @pytest.mark.parametrize("declared", ["blob", "real"])
    def test_large_values_come_in_small_batches(self, make, monkeypatch, declared):
        monkeypatch.setattr("inlade.targets.sqlite.reader._MOST_BYTES", 100_000)
        rows = f"{numbers(100)} insert into t select randomblob(iif(i = 50, 200000, 10000)) from n"
        file = make(f"create table t (a {declared}); {rows}")
        batches = list(file.target.fetch(file.table, ["a"]))
        assert sum(batch.num_rows for batch in batches) == 100
        assert all(batch.num_rows == 1 or batch.nbytes < 250_000 for batch in batches)

    @pytest.mark.slow
    def test_a_wide_table(self, make):
        row = {f"c{at}": [str(at)] for at in range(1500)}
        file = make(f"create table t ({', '.join(row)})")
        assert file.insert(**row) == row == file.fetch(*row).drop_columns(HANDLE).to_pydict()

    @pytest.mark.parametrize(
        ("definition", "wanted", "expected"),
        [
            ("(a text, b int, unique (b, a))", ["k7", "K8"], ["k7"]),
            ("(a text collate nocase, b int, unique (a, b))", ["K7", "k7"], ["k7"]),
            ("(a text, b int, unique (a collate nocase, b))", ["K7"], ["k7"]),
            ("(a text collate rtrim unique, b int)", ["k7  "], ["k7"]),
            ("(a text, b int); create unique index i on t (lower(a), b)", ["K7"], ["k7"]),
            ("(a text, b int, primary key (b, a collate nocase)) without rowid", ["K7"], ["k7"]),
            ("(a text, b integer primary key)", ["k7"], ["k7"]),
            ("(a, b, unique (a, b))", ["k7"], ["k7"]),
            ("(a string unique, b decimal)", ["k7", "0042"], ["k7"]),
        ],
    )
    def test_among_uses_an_index(self, make, definition, wanted, expected):
        file = make(f"create table t {definition}; {numbers(5000)} insert into t select 'k' || i, i from n")
        file.fetch("a", a=["x"], b=["1"])  # so that the table is described already
        steps = []
        file.target._connection._driver.set_progress_handler(lambda: steps.append(1), 100)
        assert file.fetch("a", a=wanted, b=["7"] * len(wanted))["a"].to_pylist() == expected
        assert len(steps) < 50

    def test_among_without_an_index(self, make):
        file = make("""
            create table t (a, b text collate nocase, day datetime);
            insert into t values (42, 'x', '2027-01-05T10:00'), ('42', 'X', null), (1.5, 'y', null)
        """)
        assert file.fetch("a", a=["42"], b=["x"])["a"].to_pylist() == [FOREIGN + "i42", "42"]
        assert file.fetch("a", a=["1.5"])["a"].to_pylist() == [FOREIGN + "r1.5"]
        assert 1 in file.fetch(day=["2027-01-05 10:00:00"])[HANDLE].to_pylist()


class TestWrites:
    @both_layouts
    @pytest.mark.parametrize("trigger", ["", "create trigger g after update on t begin select 1; end"])
    def test_insert_update_delete(self, make, layout, trigger):
        file = make(f"""
            create table t ("k`" text, rowid int, s text default 'new', t int, twice as (t * 2),
                            primary key ("k`", rowid)) {layout}; {trigger}
        """)
        keys = {"k`": ["b", "a", "c"], "rowid": ["1", "1", "2"]}
        inserted = file.target.insert(file.table, texts(**keys, s=[KEEP, None, "x"]))
        assert inserted.drop_columns(HANDLE).to_pydict() == {**keys, "s": ["new", None, "x"], "t": [None] * 3}
        b, a, c = inserted[HANDLE].to_pylist()
        assert sorted(file.handles()) == sorted([a, b, c])
        updated = file.update([c, 99, b], s=[KEEP, "y", "z"], t=["1", "2", "3"])
        assert updated == {POSITION: [0, 2], "s": ["x", "z"], "t": ["1", "3"]}
        assert file.update([a], s=[KEEP]) == {POSITION: [0], "s": [None]}
        deleted = file.target.delete(file.table, pa.array([99, c])).to_pylist()
        assert deleted == [{POSITION: 1, "k`": "c", "rowid": "2", "s": "x", "t": "1"}]
        file.target.commit()
        assert file.query("select * from t order by 1") == [("a", 1, None, None, None), ("b", 1, "z", 3, 6)]

    @both_layouts
    def test_writes_of_no_rows(self, make, layout):
        file = make(f"create table t (a text primary key) {layout}")
        assert file.insert(a=[]) == {"a": []}
        assert file.update([], a=[]) == {POSITION: [], "a": []}
        assert file.target.delete(file.table, pa.array([], pa.int64())).num_rows == 0

    def test_a_key_stricter_than_its_column(self, make):
        file = make("""
            create table t (a text collate nocase, b, primary key (a collate binary)) without rowid;
            insert into t values ('A', '1'), ('a', '2')
        """)
        upper, lower = file.handles()
        file.update([upper], b=["3"])
        assert file.fetch("b")["b"].to_pylist() == ["3", "2"]
        file.target.delete(file.table, pa.array([lower]))
        assert file.fetch("a")["a"].to_pylist() == ["A"]

    @both_layouts
    def test_each_row_gets_a_fresh_default(self, make, layout):
        file = make(f"create table t (a text primary key default (random()), b default 'x') {layout}")
        mixed = file.insert(a=[KEEP, "given", KEEP], b=["1", "2", "3"])
        assert (len(set(mixed["a"])), mixed["a"][1], mixed["b"]) == (3, "given", ["1", "2", "3"])
        bare = file.target.insert(file.table, texts(a=["", ""]).select([]))
        assert (len(set(bare["a"].to_pylist())), bare["b"].to_pylist()) == (2, ["x", "x"])

    @pytest.mark.parametrize("counter", ["", "autoincrement"])
    def test_ids(self, make, counter):
        file = make(f"create table t (id integer primary key {counter}, a text)")
        assert file.insert(id=[KEEP, "2", "1"], a=list("abc")) == {"id": ["3", "2", "1"], "a": list("abc")}
        assert file.insert(a=["d", "e"])["id"] == ["4", "5"]
        file.target.advance_sequence(file.table, file.table.column("id"), 40)
        file.target.advance_sequence(file.table, file.table.column("id"), 7)
        assert file.insert(a=["f", "g"])["id"] == ["41", "42"]

    def test_ids_after_the_highest(self, make):
        file = make(
            "create table t (id integer primary key, a); insert into t values (9223372036854775807, 0)"
        )
        stored = file.insert(a=list("abcdef"))
        file.target.commit()
        assert [file.query("select a from t where id = ?", id)[0][0] for id in stored["id"]] == list("abcdef")

    def test_children_may_come_before_their_parents(self, make):
        file = make("create table t (id integer primary key, parent int references t on delete cascade)")
        file.insert(id=["2", "1"], parent=["1", None])
        assert file.target.delete(file.table, pa.array([1, 2]))["id"].to_pylist() == ["1", "2"]

    @both_layouts
    def test_triggers(self, make, layout):
        file = make(f"""
            create table t (id integer primary key, a text, b text) {layout};
            create table log (id unique);
            create trigger shout after insert on t begin update t set a = upper(a) where id = new.id; end;
            create trigger skip before insert on t when new.a = 'skip' begin select raise(ignore); end;
            create trigger undo after insert on t when new.id = 9 begin delete from t where id = 9; end;
            create trigger hold before update on t when new.a = 'hold' begin select raise(ignore); end;
            create trigger stay before delete on t when old.id = 1 begin select raise(ignore); end;
            create trigger note after update of b on t begin insert or ignore into log values (new.id); end;
        """)
        assert file.insert(id=["3", "1", "2"], a=["c", "a", "b"])["a"] == ["C", "A", "B"]
        for row in ({"id": ["4", "5"], "a": ["d", "skip"]}, {"id": ["9"]}):
            with pytest.raises(RowRefusedError, match="trigger dropped"):
                file.insert(**row)
        by_id = file.fetch("id").sort_by("id")[HANDLE]
        for _ in range(2):
            updated = file.update(by_id.to_pylist(), a=["hold", "x", KEEP], b=["1", KEEP, "3"])
            assert updated == {POSITION: [1, 2], "a": ["x", "C"], "b": [None, "3"]}
        assert file.target.delete(file.table, by_id)["id"].to_pylist() == ["2", "3"]
        file.target.commit()
        assert (file.query("select * from log"), file.query("select * from t")) == ([(3,)], [(1, "A", None)])

    @pytest.mark.parametrize(
        ("definition", "value", "column", "collision"),
        [
            ("(a text unique)", "1", "a", True),
            ("(a integer primary key)", "1", "a", True),
            ("(a text unique on conflict replace)", "1", "a", True),
            ("(a text, unique (a) on conflict ignore)", "1", "a", True),
            ("(a text unique on conflict rollback)", "1", "a", True),
            ("(a text, b default 0, unique (a, b))", "1", None, True),
            ("(a text); create unique index i on t (lower(a))", "1", "a", True),
            ("(a text not null on conflict replace default 'x')", None, "a", False),
            ("(a int check (a < 5))", "5", "a", False),
            ("(a int) strict", FOREIGN + "tabc", "a", False),
            ("(a text, b as (json_extract(a, '$.n')) stored)", "{", None, False),
            (
                "(a int references p); create table p (id int primary key); insert into p values (1), (2)",
                "3",
                None,
                False,
            ),
        ],
    )
    def test_refusals(self, make, definition, value, column, collision):
        file = make(f"create table t {definition}; insert into t (a) values ('1'), ('2')")
        for write in (lambda: file.insert(a=[value]), lambda: file.update([2], a=[value])):
            with pytest.raises(RowRefusedError) as caught:
                write()
            assert (caught.value.column, caught.value.collision) == (column, collision)
        file.target.commit()
        assert file.query("select cast(a as text) from t order by 1") == [("1",), ("2",)]

    def test_a_broken_schema_is_not_a_bad_row(self, make):
        file = make("create table t (a); create trigger g after insert on t begin select nowhere(1); end")
        with pytest.raises(TargetError, match="nowhere") as caught:
            file.insert(a=["x"])
        assert not isinstance(caught.value, RowRefusedError)

    def test_nothing_is_written_after_a_trigger_rolls_back(self, make):
        file = make("""
            create table t (a);
            create trigger g before insert on t when new.a = 'bad' begin select raise(rollback, 'no way'); end
        """)
        file.insert(a=["first"])
        for step in (lambda: file.insert(a=["bad"]), lambda: file.insert(a=["later"]), file.target.commit):
            with pytest.raises(TargetError, match="no way") as caught:
                step()
            assert not isinstance(caught.value, RowRefusedError)
        assert file.query("select * from t") == []

    def test_a_deferred_foreign_key_fails_the_commit(self, make):
        file = make("""
            create table shelf (id integer primary key);
            create table t (a int references shelf deferrable initially deferred)
        """)
        file.insert(a=[None, "7"])
        with pytest.raises(TargetError, match="a row of t refers to a row that shelf does not have"):
            file.target.commit()
        assert file.query("select * from t") == []


class TestLedger:
    def test_a_marker_commits_once(self, make):
        target, marker = make("create table t (a)", writing=False).target, Marker("run", "stock", 0)
        assert not target.is_marked(LEDGER, marker)
        assert target.prepare_ledger(LEDGER)
        for end, marked in ((target.rollback, False), (target.commit, True)):
            target.begin(True)
            target.mark(LEDGER, marker)
            end()
            assert target.is_marked(LEDGER, marker) is marked
        target.begin(True)
        with pytest.raises(TargetError, match="committed already"):
            target.mark(LEDGER, marker)

    def test_another_table_is_refused(self, make):
        file = make("create table t (a)", writing=False)
        with pytest.raises(UsageError, match="no ledger"):
            file.target.prepare_ledger(TableName("t"))
