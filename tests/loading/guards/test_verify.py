import json
from contextlib import closing

import pytest
from support.databases import SqliteDatabase

import inlade


def verified(shop, feed=None, name="it", **options):
    if feed is not None:
        shop.write("feed.csv", feed)
    (result,) = shop.project.verify(name, **options).imports
    return result


def counts(result):
    """The status, and the counts that are not zero."""
    names = ("matching", "missing", "differing", "extra", "rejected", "spared")
    return result.error or result.status, {name: n for name in names if (n := getattr(result, name))}


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_kind_of_difference_is_counted_and_shown_and_nothing_is_written(shop, feed, home, cli):
    hooks = """
        def never(context):
            raise SystemExit("called")
    """
    shop.one("stock")
    shop.run(feed(4))
    assert counts(verified(shop)) == ("equal", {"matching": 4})
    assert cli("verify", "it").returncode == 0
    shop.one("stock", "before: hooks:never\non_changes: hooks:never\nafter: hooks:never", hooks)
    shop.db.execute("""
        delete from stock where sku = '0'; update stock set qty = 9 where sku = '1';
        insert into stock (sku) values ('own')
    """)

    def everything():
        return (
            shop.db.rows("select * from stock"),
            shop.db.rows("select * from inlade_ledger"),
            files_under(home),
        )

    before = everything()
    done = cli("verify", "it", "--json")
    assert (done.returncode, everything()) == (3, before)
    (result,) = json.loads(done.stdout)["imports"]
    assert [result[name] for name in ("status", "missing", "differing", "extra")] == ["differs", 1, 1, 1]
    assert [(row["action"], row["key"], row["line"]) for row in result["sample"]] == [
        ("missing", {"sku": "0"}, 2),
        ("differing", {"sku": "1"}, 3),
        ("extra", {"sku": "own"}, None),
    ]
    assert (result["sample"][1]["before"], result["sample"][1]["after"]) == ({"qty": "9"}, {"qty": "1"})
    assert "`before` hook was not called" in result["warnings"][0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ("differs", {"matching": 1, "missing": 1, "differing": 1, "extra": 1})),
        ("mode: insert", ("differs", {"matching": 2, "missing": 1, "extra": 1})),
        ("mode: update", ("differs", {"matching": 1, "rejected": 1, "differing": 1, "extra": 1})),
        ("mode: delete", ("differs", {"matching": 1, "differing": 2})),
        ("where: sku = 'a'", ("extra", {"matching": 1, "extra": 1})),
        ("newer: qty\nwhere: sku <> 'd'", ("equal", {"matching": 1, "spared": 1})),
        ("prune: {scope: {price: 1}}\nwhere: sku = 'a'", ("equal", {"matching": 1})),
        ("prune: {within: [price]}\nwhere: sku = 'a'", ("equal", {"matching": 1})),
        ("prune: {set: {price: 2}, restore: {price: 1}}\nwhere: sku = 'a'", ("equal", {"matching": 1})),
        (
            "columns: {qty: {sql: 'epoch(now())::int'}}",
            ("differs", {"matching": 2, "missing": 1, "extra": 1}),
        ),
    ],
)
def test_a_table_is_held_to_what_the_import_means(lite_shop, options, expected):
    lite_shop.db.execute("insert into stock (sku, qty, price) values ('a', 1, 1), ('b', 5, 1), ('c', 9, 2)")
    lite_shop.one("stock", options)
    assert counts(verified(lite_shop, "sku,qty,price\na,1,1\nb,2,1\nd,3,1\n")) == expected


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_rows_without_a_key_are_counted_as_often_as_they_come(shop, mode):
    shop.db.execute("""
        create table line (
            id integer primary key, stock_id bigint, amount numeric(8, 2),
            unit varchar(9) not null default 'kg',
            noted timestamp not null default current_timestamp, foreign key (stock_id) references stock (id)
        );
        insert into stock (sku) values ('a'), ('b')
    """)
    shop.one("line", f"mode: {mode}\ncolumns: {{stock_id: sku}}")
    feed = "sku,amount,unit,noted\na,1.5,,\na,1.50,kg,\nb,,g,\n"
    assert shop.run(feed).inserted == 3
    result = verified(shop)
    assert (counts(result), result.columns) == (("equal", {"matching": 3}), ("stock_id", "amount", "unit"))
    assert counts(verified(shop, feed + "a,1.5,,\n")) == ("differs", {"matching": 3, "missing": 1})
    result = verified(shop, "sku,amount,unit\na,1.5,\nb,,g\nc,1,\n")
    assert counts(result) == ("differs", {"matching": 2, "extra": 1, "rejected": 1})
    assert [(row.action, row.before["unit"]) for row in result.sample] == [("extra", "kg")]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ("prune: true", "sku,qty\n", {"extra": 20}),
        ("prune: true", "sku,qty\n0,0\n,1\n", {"matching": 1, "extra": 19, "rejected": 1}),
        ("max_rejects: 0", "sku,qty\n" + "".join(f"{n},x\n" for n in range(20)), {"rejected": 20}),
        ("strict: true", "sku,qty,cost\n" + "".join(f"{n},,1\n" for n in range(20)), {"differing": 20}),
        ("mode: replace", "sku,qty\n0,0\n", {"matching": 1, "extra": 19}),
        ("", "sku,qty\n0,0\n0,\n", {"differing": 1, "extra": 19}),
    ],
    ids=["empty", "unreadable key", "rejects", "cleared", "shrink", "repeated key"],
)
def test_what_stops_a_load_does_not_stop_it(lite_shop, feed, options, text, expected):
    lite_shop.one("stock", options)
    lite_shop.run(feed(20))
    assert lite_shop.run(text).status == "failed"
    assert counts(verified(lite_shop))[1] == expected


def test_a_column_that_the_feed_has_lost_is_named(lite_shop, feed):
    lite_shop.one("stock")
    lite_shop.run(feed(2))
    result = verified(lite_shop, feed(2, "sku,qty"))
    assert result.columns == ("sku", "qty")
    assert result.warnings == ("Not compared, as the feed no longer fills them: price.",)
    assert (result.status, result.differing) == ("differs", 0)
    for options in ("columns: {price: false}", "guards: {columns: false}"):
        lite_shop.one("stock", options)
        assert verified(lite_shop).status == "equal"


@pytest.mark.parametrize(
    ("options", "expected"),
    [("prune: true", "extra"), ("mode: replace", "extra"), ("prune: {scope: {qty: 1}}", "unchecked")],
)
def test_an_empty_list_is_not_equal_to_a_table_with_rows(lite_shop, options, expected):
    lite_shop.db.execute("insert into stock (sku, qty) values ('a', 1)")
    lite_shop.define(f"it: {{from: feed.json, into: db.stock, {options}}}")
    lite_shop.write("feed.json", "[]")
    assert verified(lite_shop).status == expected


def test_a_pruned_row_that_is_back_differs_and_one_that_a_person_hid_does_not(lite_shop, feed):
    lite_shop.db.execute("alter table stock add active boolean not null default true")
    lite_shop.one("stock", "prune: {set: {active: false}}")
    lite_shop.run(feed(3))
    lite_shop.run(feed(2))
    lite_shop.db.execute("update stock set active = false where sku = '0'")
    assert counts(verified(lite_shop)) == ("equal", {"matching": 2})
    assert [row.key for row in verified(lite_shop, feed(3)).sample] == [{"sku": "2"}]


def test_no_parent_table_or_column_is_created(lite_shop):
    lite_shop.db.execute("create table bin (code text primary key, stock_id int references stock (id))")
    lite_shop.one("bin", "columns: {stock_id: {from: sku, if_unknown: create}}")
    result = verified(lite_shop, "code,sku\nA1,a\n")
    assert (result.missing, result.sample[0].after["stock_id"]) == (1, "(new)")
    assert lite_shop.db.rows("select * from stock") == []
    lite_shop.one("fresh", "create: true\nkey: code\nnew_columns: add")
    assert verified(lite_shop).status == "failed"
    assert lite_shop.run("code,sku\nA1,a\n").inserted == 1
    assert counts(verified(lite_shop, "code,sku,size\nA1,a,3\n")) == ("differs", {"differing": 1})
    assert lite_shop.db.rows("select * from fresh") == [("A1", "a")]


def test_a_series_of_files_is_compared_as_it_loads(lite_shop, write):
    lite_shop.db.execute("create table title (sku text, file text, title text, unique (sku, file))")
    lite_shop.define("""
        it: {from: {path: 'in/*.csv', incremental: true}, into: db.stock}
        titles:
          from: {path: 'titles/*.csv', pick: each}
          into: db.title
          columns: {file: {file: name}}
    """)
    for day, rows in (("thu", "a,1\nb,many\n"), ("fri", "a,2\nb,3\n")):
        file = write(f"in/{day}.csv", f"sku,qty\n{rows}")
        lite_shop.project.run("it")
    assert counts(verified(lite_shop)) == ("equal", {"matching": 2})
    write("in/thu.csv", "sku,qty\na,5\n")
    assert counts(verified(lite_shop)) == ("differs", {"matching": 1, "differing": 1})
    for path in file.parent.iterdir():
        path.rename(path.parent.parent / path.name)
    assert verified(lite_shop).status == "unchecked"
    assert counts(verified(lite_shop, files=[file.parent.parent / "fri.csv"])) == ("equal", {"matching": 2})
    for name, title in (("de", "Krug"), ("en", "Jug")):
        write(f"titles/{name}.csv", f"sku,title\na,{title}\n")
    assert counts(verified(lite_shop, name="titles")) == ("differs", {"missing": 2})
    lite_shop.project.run("titles").raise_for_status()
    assert counts(verified(lite_shop, name="titles")) == ("equal", {"matching": 2})


@pytest.mark.parametrize("refresh", ["on_demand", "scheduled"])
def test_the_source_is_read_whole_and_the_next_increment_is_as_it_was(lite, write, tmp_path, home, refresh):
    erp = SqliteDatabase(tmp_path / "erp.db")
    erp.execute(
        "create table item (sku text, qty int, at int); insert into item values ('a', 1, 1), ('b', 1, 90000)"
    )
    lite.execute("create table item (sku text primary key, qty int, at int)")
    path = write(
        "inlade.yaml",
        f"""
        version: 1
        connections: {{erp: erp.db, db: '{lite.url}'}}
        sources: {{erp: {{connection: erp, refresh: {refresh}}}}}
        imports:
          it: {{from: {{source: erp, table: item, incremental: {{column: at, lookback: 0}}}}, into: db.item}}
        """,
    )
    project = inlade.Project.open(path)
    project.ingest("erp")
    project.run("it")
    erp.execute("update item set qty = 2 where sku = 'a'; insert into item values ('c', 1, 90001)")
    (result,) = project.verify("it").imports
    assert counts(result) == ("differs", {"matching": 1, "missing": 1, "differing": 1})
    project.ingest("erp")
    assert project.run("it").imports[0].inserted == 1
    assert counts(project.verify("it").imports[0]) == ("differs", {"matching": 2, "differing": 1})
    erp.execute("drop table item")
    before = files_under(home)
    assert (project.verify("it").status, files_under(home)) == ("failed", before)


def test_a_plan_is_held_against_the_tables_as_they_are(lite_shop, feed, cli):
    lite_shop.db.execute("create table bin (code text primary key, stock_id int references stock (id))")
    lite_shop.define(
        """
        stock: {from: feed.csv, into: db.stock}
        bins: {from: bins.csv, into: db.bin, columns: {stock_id: sku}}
        copy: {from: {connection: db, query: 'select sku, qty from stock'}, into: db.log, mode: replace}
        list: {from: {connection: db, table: stock}, into: {file: list.csv}}
        lost: {from: lost.csv, into: db.stock}
        script: {from: a.impex, into: db, impex: true}
        """,
        rest="plans: {nightly: {imports: [stock, bins, copy, list]}}",
    )
    lite_shop.write("feed.csv", feed(2))
    lite_shop.write("bins.csv", "code,sku\nA1,0\n")
    unchecked = ("It is an export, which fills no table.", {})
    assert list(map(counts, lite_shop.project.verify("nightly").imports)) == [
        ("differs", {"missing": 2}),
        ("differs", {"rejected": 1}),
        ("equal", {}),
        unchecked,
    ]
    lite_shop.project.run("stock", "bins", "copy")
    done = cli("verify", "nightly")
    assert (done.returncode, done.stdout.count(" equal "), "Not checked: list" in done.stdout) == (0, 3, True)
    assert cli("verify", "list", "script").returncode == 1
    assert [result.status for result in lite_shop.project.verify("lost", "stock").imports] == [
        "equal",
        "failed",
    ]


def test_an_alias_names_the_database_to_compare(lite, write, tmp_path, feed):
    other = SqliteDatabase(tmp_path / "test.db")
    for db in (lite, other):
        db.execute("create table stock (sku text primary key, qty int, price int)")
    write("feed.csv", feed(2))
    text = f"""
        version: 1
        connections: {{db: {{url: '{lite.url}', aliases: {{test: test.db}}}}}}
        imports: {{it: {{from: feed.csv, into: db.stock}}}}
    """
    project = inlade.Project.open(write("inlade.yaml", text))
    project.run("it", alias="test")
    assert (project.verify("it", alias="test").status, project.verify("it").status) == ("equal", "differs")


def test_it_neither_waits_for_a_writer_nor_keeps_one_waiting(shop, feed):
    shop.one("stock", "prune: true")
    shop.run(feed(3))
    steps = []
    with closing(shop.db.connect()) as application:
        cursor = application.cursor()
        cursor.execute("begin")
        cursor.execute("update stock set qty = 7")
        assert verified(shop).status == "equal"
        cursor.execute("rollback")

        def write_meanwhile(progress):
            cursor.execute("update stock set id = id")
            steps.append(progress.step)

        assert verified(shop, progress=write_meanwhile).status == "equal"
    assert "comparing" in steps


def test_what_an_append_has_stored_equals_its_feed_in_any_type(shop):
    shop.db.execute("""
        create table sample (
            ratio real, flag boolean, seen timestamp null, day date, doc json, code char(4), note text
        )
    """)
    shop.one("sample", "mode: append")
    rows = '0.1,yes,2027-01-04T09:30,2027-01-04,"{""b"": 1,  ""a"": 2.0}",ab,\n1e3,0,,,,,x\n'
    assert shop.run(f"ratio,flag,seen,day,doc,code,note\n{rows}").inserted == 2
    assert counts(verified(shop)) == ("equal", {"matching": 2})


@pytest.mark.parametrize(
    "options",
    [
        "from: {source: api, incremental: qty}",
        "from: {query: 'select * from own', feeds: {own: feed.csv}}",
        "from: lists.csv, split: {column: sku, separator: '|'}",
        "from: other.csv, transform: 'hooks:renamed', partitions: 2",
    ],
    ids=["function", "query over feeds", "split", "transform"],
)
def test_rows_are_made_as_a_load_makes_them(lite_shop, write, options):
    hooks = """
        def rows(since):
            assert since is None
            return [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 1}]

        def renamed(row):
            return {"sku": row["code"], "qty": 1}
    """
    write("feed.csv", "sku,qty\na,1\nb,1\n")
    write("lists.csv", "sku,qty\na|b,1\n")
    write("other.csv", "code\na\nb\n")
    lite_shop.db.execute("insert into stock (sku, qty) values ('a', 1)")
    lite_shop.define(f"it: {{{options}, into: db.stock}}", hooks, "sources: {api: {python: 'hooks:rows'}}")
    assert counts(verified(lite_shop)) == ("differs", {"matching": 1, "missing": 1})


def test_a_hot_folder_is_compared_with_the_files_that_are_named(lite_shop, write, feed):
    plans = "plans: {incoming: {imports: [it], schedule: {watch: in}}}"
    lite_shop.define("it: {from: 'in/*.csv', into: db.stock}", rest=plans)
    file = write("in/archive/1.csv", feed(2))
    assert verified(lite_shop, name="incoming").status == "unchecked"
    assert counts(verified(lite_shop, files=[file])) == ("differs", {"missing": 2})
