"""Keys, modes, repeated keys and empty cells, on every target."""

import pytest
from support.databases import beyond_mysql
from support.loads import ITEM, SHOP, counts, lines, rejected_lines, rejects

import inlade
from inlade import UsageError

ITEMS = "select sku, qty, note from item order by sku"


def test_only_differences_are_written_and_ids_stay(db, load):
    db.execute(ITEM)
    assert counts(load("item", "sku,qty\nB,1\nA,2\n")) == {"inserted": 2}
    assert counts(load("item", "sku,qty\nA,3\nB,1\nC,4\n")) == {"inserted": 1, "updated": 1, "unchanged": 1}
    assert db.rows("select id, sku, qty from item order by id") == [(1, "B", 1), (2, "A", 3), (3, "C", 4)]


def test_unmapped_columns_are_not_written(db, load):
    db.execute(ITEM + "insert into item (sku, qty, note) values ('A', 1, 'ours')")
    load("item", "sku,qty\nA,2\n")
    assert db.rows(ITEMS) == [("A", 2, "ours")]


def test_text_keys_keep_their_zeros(db, load):
    db.execute(ITEM)
    assert counts(load("item", 'sku,qty\n"0042",1\n42,2')) == {"inserted": 2}
    assert db.rows(ITEMS) == [("0042", 1, None), ("42", 2, None)]


def test_big_keys_stay_exact(db, load):
    db.execute("create table big (id bigint primary key)")
    feed = "id\n9007199254740993\n9007199254740992"
    assert (counts(load("big", feed)), counts(load("big", feed))) == ({"inserted": 2}, {"unchanged": 2})
    assert db.rows("select id from big order by id") == [(9007199254740992,), (9007199254740993,)]


def test_one_fraction_among_many_integers_is_rejected(db, load):
    db.execute(ITEM)
    result = load("item", lines("sku,qty", [f"S{n},3" for n in range(30_000)] + ["X,2.6"]))
    assert rejects(result) == [(30_002, "qty", "not a whole number: 2.6")]
    assert db.rows("select qty, count(*) from item group by qty") == [(3, 30_000)]


@pytest.mark.parametrize(
    ("mode", "outcome", "rows"),
    [
        ("upsert", {"inserted": 1, "updated": 1}, [("A", 2), ("B", 3)]),
        ("insert", {"inserted": 1, "skipped": 1}, [("A", 1), ("B", 3)]),
        ("update", {"updated": 1, "rejected": 1}, [("A", 2)]),
        ("append", {"inserted": 1, "rejected": 1}, [("A", 1), ("B", 3)]),
        ("delete", {"deleted": 1, "skipped": 1}, []),
        ("replace", {"inserted": 2, "pruned": 1}, [("A", 2), ("B", 3)]),
    ],
)
def test_modes(db, load, mode, outcome, rows):
    db.execute(ITEM + "insert into item (sku, qty) values ('A', 1)")
    assert counts(load("item", "sku,qty\nA,2\nB,3\n", mode=mode, dry_run=True)) == outcome
    assert db.rows("select sku, qty from item") == [("A", 1)]
    assert counts(load("item", "sku,qty\nA,2\nB,3\n", mode=mode)) == outcome
    assert db.rows("select sku, qty from item order by sku") == rows


def test_append_needs_no_key_and_keeps_the_order(db, load):
    db.execute("create table log (id integer primary key, what text)")
    assert counts(load("log", "what\nb\na\nb\n", mode="append")) == {"inserted": 3}
    assert db.rows("select what from log order by id") == [("b",), ("a",), ("b",)]


def test_later_values_win(db, load):
    db.execute(ITEM)
    result = load("item", "sku,qty\nA,1\nB,5\nA,9")
    assert counts(result) == {"inserted": 2, "superseded": 1}
    assert "more than once" in result.warnings[0]
    assert db.rows(ITEMS) == [("A", 9, None), ("B", 5, None)]
    assert load("item", "sku,qty\nA,1\nA,1").warnings == ()


def test_repeated_keys_fold_column_by_column(db, load):
    db.execute(ITEM)
    load("item", "sku,qty,note\nA,1,first\nA,2,\n", empty="keep")
    assert db.rows(ITEMS) == [("A", 2, "first")]


def test_repeated_keys_can_be_rejected(db, load):
    db.execute(ITEM)
    assert rejected_lines(load("item", "sku,qty\nA,1\nB,5\nA,9", duplicates="reject")) == [2, 4]
    assert db.rows(ITEMS) == [("B", 5, None)]


def test_a_bad_last_row_of_a_key_costs_only_that_row(db, load):
    db.execute(SHOP)
    result = load("stock", "sku,warehouse,qty\nA,HAM,1\nA,HAM,2\nA,HAM,-1\n")
    assert counts(result) == {"inserted": 1, "superseded": 1, "rejected": 1}
    assert db.rows("select qty from stock") == [(2,)]


def test_a_bad_earlier_row_of_a_key_lends_nothing_to_a_later_one(db, load):
    db.execute(SHOP)
    assert rejected_lines(load("stock", "sku,warehouse,qty,note\nA,HAM,-1,a\nA,HAM,,b\n", empty="keep")) == [
        2
    ]
    assert db.rows("select qty, note from stock") == [(None, "b")]


def test_an_empty_key_cell_is_rejected_every_time(db, load):
    db.execute("create table lot (sku text, lot text, qty integer, unique (sku, lot))")
    hint = "to match empty values, give the key `nulls_match: true` in a project file"
    for _ in range(2):
        result = load("lot", "sku,lot,qty\nA,,4")
        assert (result.status, rejects(result)) == (
            "failed",
            [(2, "lot", f"is empty, and is part of the key; {hint}")],
        )
    assert db.rows("select * from lot") == []


def test_a_key_that_matches_several_rows_is_rejected(db, load):
    db.execute("create table t (k text, v text); insert into t values ('A', '1'), ('A', '2')")
    result = load("t", "k,v\nA,3\nB,4\n", key="k")
    assert rejects(result) == [(2, "k", "more than one row of t has this key: A")]
    assert db.rows("select * from t order by k, v") == [("A", "1"), ("A", "2"), ("B", "4")]


@pytest.mark.parametrize(
    ("empty", "row"), [("null", ("A", None, None)), ("keep", ("A", 1, "x")), ("blank", ("A", None, ""))]
)
def test_empty_cells(db, load, empty, row):
    db.execute(ITEM + "insert into item (sku, qty, note) values ('A', 1, 'x')")
    load("item", "sku,qty,note\nA,,\n", empty=empty)
    assert db.rows(ITEMS) == [row]


def test_a_stored_empty_text_stays(db, load):
    db.execute(ITEM + "insert into item (sku, note) values ('A', '')")
    assert counts(load("item", "sku,note\nA,\n")) == {"unchanged": 1}


def test_an_empty_cell_takes_a_mandatory_columns_default(db, load):
    db.execute("create table t (k text primary key, state text not null default 'new', n integer not null)")
    feed = "k,state,n\nA,,1\nB,old,2\nC,old,\n"
    assert rejects(load("t", feed)) == [(4, "n", "is empty, and the column is mandatory")]
    assert counts(load("t", feed)) == {"unchanged": 2, "rejected": 1}
    assert db.rows("select k, state from t order by k") == [("A", "new"), ("B", "old")]


def test_the_senders_id_is_ignored_beside_a_business_key(db, load):
    db.execute(ITEM + "insert into item (sku, qty) values ('A', 1)")
    result = load("item", "id,sku,qty\n7,A,2\n1,B,3\n")
    assert "id is ignored" in result.warnings[0]
    assert db.rows("select id, sku, qty from item order by id") == [(1, "A", 2), (2, "B", 3)]


def test_the_application_inserts_past_explicit_ids(db, load):
    db.execute("create table t (id integer primary key, name text)")
    load("t", "id,name\n1,a\n40,b")
    db.execute("insert into t (name) values ('own')")
    load("t", "id,name\n2,c")
    db.execute("insert into t (name) values ('next')")
    assert db.rows("select id from t order by id") == [(1,), (2,), (40,), (41,), (42,)]


def test_a_primary_key_is_never_updated(db, load):
    db.execute("create table t (id text primary key, code text unique); insert into t values ('1', 'A')")
    result = load("t", "id,code\n2,A\n3,B\n", key="code")
    assert rejected_lines(result) == [2]
    assert db.rows("select * from t order by id") == [("1", "A"), ("3", "B")]


def test_a_parent_is_updated_in_place(db, load):
    db.execute(SHOP + "insert into stock (sku, warehouse_id) values ('A', 1)")
    load("warehouse", "code,name\nHAM,Altona\n")
    assert db.rows("select w.id, w.name, sku from stock join warehouse w on w.id = warehouse_id") == [
        (1, "Altona", "A")
    ]


def test_reserved_words_and_odd_names(db, load):
    db.execute(
        """create table "Group" ("LineNo" integer unique, "select" text, "Group" text, "a""; --%s" text)"""
    )
    load("Group", 'LineNo,select,Group,"a""; --%s"\n1,a,b,c\n')
    assert counts(load("Group", "LineNo,select,Group\n1,x,y\n2,c,d\n")) == {"inserted": 1, "updated": 1}
    assert db.rows('select * from "Group" order by 1') == [(1, "x", "y", "c"), (2, "c", "d", None)]


def test_awkward_text_arrives_as_it_is(db, load):
    db.execute(ITEM)
    notes = ["\\.", "\\N", 'a"b', "x\r\ny", "NULL", "{,}", "'); drop table item; --", "\U0001f600"]
    for shift in (0, 1):
        rows = [(f"S{n}", notes[n - shift]) for n in range(len(notes))]
        load(
            "item", lines("sku,note", [f'{sku},"{note.replace(chr(34), chr(34) * 2)}"' for sku, note in rows])
        )
        assert db.rows("select sku, note from item order by sku") == rows


def test_a_nul_byte_costs_its_row(db, load):
    db.execute(ITEM)
    assert [each[:2] for each in rejects(load("item", "sku,note\nA,a\nB,b\0c\n"))] == [(3, "note")]


def test_a_version_that_outgrows_its_type_costs_its_row(pg, write):
    pg.execute("""
        create table item (sku text primary key, qty smallint, version smallint);
        insert into item values ('A', 1, 32767), ('B', 1, 5), ('C', 1, null)
    """)
    feed = write("item.csv", "sku,qty\nA,2\nB,-32768\nC,\n")
    [result] = inlade.load(feed, pg.url, version_column="version").imports
    assert (result.updated, result.rejected) == (2, 1)
    assert pg.rows("select * from item order by 1") == [("A", 1, 32767), ("B", -32768, 6), ("C", None, 1)]


def test_version_and_touch_columns_move_only_with_a_change(db, load):
    db.execute(SHOP)
    options = {"version_column": "version", "touch_column": "touched"}
    load("stock", "sku,warehouse,qty\nA,HAM,1\nB,HAM,1\n", **options)
    first = db.value("select distinct touched from stock")
    load("stock", "sku,warehouse,qty\nA,HAM,2\nB,HAM,1\n", **options)
    (a, b) = db.rows("select version, touched from stock order by sku")
    assert (a[0], a[1] > first, b) == (2, True, (1, first))


def test_on_insert_values_are_for_new_rows_only(db, load):
    db.execute("create table t (id uuid primary key, k text unique, made timestamp not null, v text)")
    on_insert = {"id": "uuid()", "made": "now()"}
    load("t", "k,v\nA,1\nB,1\n", on_insert=on_insert)
    first = db.rows("select id, made from t order by k")
    assert counts(load("t", "k,v\nA,2\nB,1\n", on_insert=on_insert)) == {"updated": 1, "unchanged": 1}
    assert db.rows("select id, made from t order by k") == first


def test_unique_values_pass_from_row_to_row(db, load):
    db.execute(
        "create table t (k text primary key, seat integer unique); insert into t values ('A', 1), ('B', 2)"
    )
    result = load("t", "k,seat\nC,1\nA,2\nB,3\nD,3\n", key="k")
    assert rejects(result) == [(5, "seat", "an earlier row of the feed has this seat: 3")]
    assert db.rows("select * from t order by k") == [("A", 2), ("B", 3), ("C", 1)]


def test_a_swap_of_unique_values_is_rejected_whole(db, load):
    db.execute(
        "create table t (k text primary key, seat integer unique); insert into t values ('A', 1), ('B', 2)"
    )
    assert rejected_lines(load("t", "k,seat\nA,2\nB,1\nC,3\n", key="k")) == [2, 3]
    assert db.rows("select * from t order by k") == [("A", 1), ("B", 2), ("C", 3)]


@beyond_mysql
def test_keys_match_as_an_index_on_lower_does(db, load):
    db.execute("create table t (mail text, v text); create unique index folded on t (lower(mail))")
    load("t", "mail,v\nA@x,1\n")
    assert counts(load("t", "mail,v\na@X,2\n")) == {"updated": 1}
    assert db.rows("select * from t") == [("A@x", "2")]


def test_a_small_feed_finds_its_rows_in_a_large_table(db, load):
    db.execute(ITEM)
    load("item", lines("sku,qty", [f"S{n},1" for n in range(5000)]))
    assert counts(load("item", "sku,qty\nS7,2\nS8,1\nT,1\n")) == {"inserted": 1, "updated": 1, "unchanged": 1}
    assert db.value("select sum(qty) from item") == 5002


@pytest.mark.parametrize(
    ("table", "feed", "options", "message"),
    [
        ("itme", "sku\nA", {}, "no table 'itme'.*Did you mean item"),
        ("item", "sku\nA", {"key": "skuu"}, "no column 'skuu'.*Did you mean sku"),
        ("item", "qty\n1", {}, "supplies no unique key"),
        ("item", "sku,qty\nA,1", {"key": "note"}, "does not supply the key column note"),
        ("item", "SKU,Sku\nA,B", {}, "all fill sku"),
        ("item", "sku,qyt\nA,1", {"strict": True}, "qyt"),
        ("item", "sku\nA", {"map": {"qty": "amount"}}, "no header 'amount'"),
        ("item", "sku\nA", {"on_insert": {"qty": "nope("}}, "cannot be read"),
        ("item", "sku\nA", {"mode": "merge"}, "--mode takes upsert"),
        ("item", "sku\nA", {"dryrun": True}, "Did you mean dry_run"),
        ("item", "sku\nA", {"partitions": 0}, "--partitions"),
        ("item", "sku\nA", {"memory_limit": "lots"}, "--memory-limit"),
        ("item", "sku\nA", {"version_column": "note"}, "cannot serve as --version-column"),
        ("stock", "sku,qty\nA,1", {"key": "sku"}, "mandatory column warehouse_id"),
        ("stock", "sku,WarehouseID\nA,1", {}, r"(?s)warehouse_id\(id\)=WarehouseID.*warehouse_id\(code\)="),
    ],
)
def test_wrong_usage_is_refused_before_a_run_begins(db, load, home, table, feed, options, message):
    db.execute(ITEM + SHOP)
    with pytest.raises(UsageError, match=message):
        load(table, feed, **options)
    assert not home.exists()


def test_unknown_headers_give_one_warning(db, load):
    db.execute(ITEM)
    (warning,) = load("item", "SKU,notes,colour\nA,x,red\n").warnings
    assert "notes (did you mean note?), colour" in warning


@pytest.mark.slow
def test_a_long_feed_keeps_its_order_and_its_lines(lite, load_lite):
    lite.execute(ITEM)
    rows = (f"K{n % 100_000},{'many' if n % 50_000 == 7 else n},{'.' * 60}\n" for n in range(150_000))
    result = load_lite("item", "sku,qty,note\n" + "".join(rows))
    assert counts(result) == {"inserted": 99_998, "superseded": 49_999, "rejected": 3}
    assert lite.rows("select qty from item where sku in ('K8', 'K99999') order by sku") == [
        (100_008,),
        (99_999,),
    ]
    assert rejected_lines(result) == [9, 50_009, 100_009]
