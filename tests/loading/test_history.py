"""`history`: a change ends the open row of its key, and inserts a new one."""

import json
import random
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from support.loads import counts, lines, rejects
from support.projects import Workshop

from inlade.errors import InladeError

HISTORY = "history: {from: valid_from, to: valid_to}\n"
PRUNE = "prune: {max: 100%}\n"
DATED = "sku,amount,valid_from"
JAN, FEB, MAR, APR = (f"2020-0{month}-01" for month in range(1, 5))
BY_START = ", unique (sku, valid_from)"


class Prices(Workshop):
    def create(self, options="", more=BY_START, start="date not null", end="date", after=""):
        self.db.execute(f"""
            create table price (
                id integer primary key, sku varchar(20) not null, amount integer check (amount >= 0),
                note varchar(20), valid_from {start}, valid_to {end} {more}
            ); {after}
        """)
        self.one("price", options if "history" in options else HISTORY + options)
        return self

    def load(self, *rows, header=DATED, **options):
        return self.run(lines(header, rows), **options)

    def periods(self, columns="amount"):
        rows = self.db.rows(
            f"select sku, {columns}, valid_from, valid_to from price order by sku, valid_from"
        )
        return [(*row[:-2], str(row[-2]), row[-1] and str(row[-1])) for row in rows]

    def undo(self, run):
        return self.project.undo(run).imports[0]


@pytest.fixture
def prices(db, write):
    return Prices(db, write)


@pytest.fixture
def local(lite, write):
    return Prices(lite, write)


def test_a_change_ends_the_open_row_and_undo_opens_it_again(prices):
    prices.create(PRUNE).load(f"a,1,{JAN}", f"b,2,{JAN}", f"c,3,{JAN}")
    before, feed = prices.periods(), (f"a,5,{FEB}", f"b,2,{FEB}", f"d,4,{FEB}")
    expected = {"inserted": 1, "updated": 1, "unchanged": 1, "pruned": 1}
    assert (counts(prices.load(*feed, dry_run=True)), prices.periods()) == (expected, before)
    verified = prices.project.verify("it").imports[0]
    assert (verified.missing, verified.differing, verified.matching, verified.extra) == (1, 1, 1, 1)
    assert counts(prices.load(*feed)) == expected
    assert prices.periods() == [
        ("a", 1, JAN, FEB),
        ("a", 5, FEB, None),
        ("b", 2, JAN, None),
        ("c", 3, JAN, FEB),
        ("d", 4, FEB, None),
    ]
    assert prices.project.verify("it").imports[0].status == "equal"
    assert (prices.undo(3).rejected, prices.periods()) == (0, before)


@pytest.mark.slow
def test_without_a_date_the_period_starts_on_the_day_of_the_load(prices):
    prices.create(more=BY_START + ", check (valid_to > valid_from)")
    zone = "Pacific/Kiritimati"
    prices.define(f"it:\n  from: {{path: feed.csv, timezone: {zone}}}\n  into: db.price\n  {HISTORY}")
    prices.db.execute(f"insert into price (sku, amount, valid_from) values ('a', 1, '{JAN}')")
    days = {str(datetime.now(ZoneInfo(zone)).date())}
    assert counts(prices.load("a,2", header="sku,amount")) == {"updated": 1}
    days.add(str(datetime.now(ZoneInfo(zone)).date()))
    today = prices.periods()[-1][2]
    assert today in days
    assert prices.periods() == [("a", 1, JAN, today), ("a", 2, today, None)]


@pytest.mark.slow
def test_one_time_serves_the_whole_load(prices):
    prices.create(PRUNE, start="timestamp(6) not null", end="timestamp(6) null")
    prices.load("a,1", "b,2", header="sku,amount")
    began = datetime.now(UTC).replace(tzinfo=None)
    prices.load("a,2", "c,3", header="sku,amount")
    first, second, pruned, added = prices.periods()
    assert first[3] == second[2] == pruned[3] == added[2]
    assert datetime.fromisoformat(added[2]) >= began
    assert counts(prices.load("a,2", "b,2", "c,3", header="sku,amount")) == {"inserted": 1, "unchanged": 2}


@pytest.mark.slow
def test_a_second_change_with_the_same_start_corrects_the_row(prices):
    prices.create(more=BY_START + ", check (valid_to > valid_from)").load(f"a,1,{JAN}", f"b,1,{JAN}")
    assert counts(prices.load(f"a,2,{JAN}", f"b,2,{JAN}", f"b,3,{FEB}")) == {"updated": 3}
    assert prices.periods() == [("a", 2, JAN, None), ("b", 2, JAN, FEB), ("b", 3, FEB, None)]
    prices.undo(2)
    assert prices.periods() == [("a", 1, JAN, None), ("b", 1, JAN, None)]


def test_dated_records_give_a_chain_and_can_be_sent_again(prices):
    feed = f"a,3,{APR}", f"a,1,{JAN}", f"a,1,{FEB}", f"a,2,{MAR}"
    assert counts(prices.create().load(*feed)) == {"inserted": 1, "updated": 2, "unchanged": 1}
    chain = [("a", 1, JAN, MAR), ("a", 2, MAR, APR), ("a", 3, APR, None)]
    assert (counts(prices.load(*feed)), prices.periods()) == ({"unchanged": 4}, chain)


@pytest.mark.slow
def test_a_record_that_would_rewrite_the_past_is_rejected_or_with_newer_skipped(local):
    local.create().load(f"a,1,{FEB}", f"a,2,{APR}")
    before, feed = local.periods(), (f"a,1,{JAN}", f"a,9,{MAR}", f"a,2,{APR}")
    reason = "is before the key's last change in price, and the history differs"
    assert rejects(local.load(*feed)) == [
        (2, "valid_from", f"{reason}: {JAN}"),
        (3, "valid_from", f"{reason}: {MAR}"),
    ]
    local.one("price", HISTORY + "newer: valid_from")
    assert (counts(local.load(*feed)), local.periods()) == ({"skipped": 2, "unchanged": 1}, before)


@pytest.mark.slow
@pytest.mark.parametrize("bad", [f"a,x,{FEB}", f"a,-1,{FEB}", "a,2,", "a,2,soon"])
def test_records_after_a_rejected_one_wait_for_it(local, bad):
    local.create().load(f"a,1,{JAN}")
    result = local.load(bad, f"a,3,{MAR}", f"b,1,{MAR}")
    assert counts(result) == {"inserted": 1, "rejected": 2}
    assert "held back" in rejects(result)[1][2]
    assert local.periods() == [("a", 1, JAN, None), ("b", 1, MAR, None)]


@pytest.mark.slow
def test_a_rejected_last_record_leaves_the_one_before_it_open(local):
    assert counts(local.create().load(f"a,1,{JAN}", f"a,-1,{FEB}")) == {"inserted": 1, "rejected": 1}
    assert local.periods() == [("a", 1, JAN, None)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("end", "options"),
    [
        ("date not null default '9999-12-31'", ""),
        ("date not null", "history: {from: valid_from, to: valid_to, open: 9999-12-31}\n"),
    ],
)
def test_a_far_date_marks_the_open_rows(prices, end, options):
    prices.create(options + PRUNE, more=", unique (sku, valid_to)", end=end).load(f"a,1,{JAN}", f"b,1,{JAN}")
    before = prices.periods()
    assert counts(prices.load(f"a,2,{FEB}")) == {"updated": 1, "pruned": 1}
    assert prices.periods() == [("a", 1, JAN, FEB), ("a", 2, FEB, "9999-12-31"), ("b", 1, JAN, FEB)]
    assert (prices.undo(2).rejected, prices.periods()) == (0, before)


@pytest.mark.slow
def test_a_far_date_that_was_not_stated_stops_the_load(local):
    local.create().db.execute(f"insert into price values (1, 'a', 1, null, '{JAN}', '9999-12-31')")
    assert "state it as `open`" in local.load(f"a,2,{FEB}").error


ONE_OPEN = "create unique index one_open on price (sku) where valid_to is null"
NO_OVERLAP = """
    create extension if not exists btree_gist;
    alter table price add exclude using gist (sku with =, daterange(valid_from, valid_to) with &&)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixture", "options", "after"),
    [("lite", "", ONE_OPEN), ("pg", "", ONE_OPEN), ("pg", "key: sku", NO_OVERLAP), ("lite", "key: sku", "")],
    ids=["sqlite-partial", "postgresql-partial", "postgresql-exclusion", "sqlite-none"],
)
def test_the_unique_keys_of_such_tables(request, write, fixture, options, after):
    prices = Prices(request.getfixturevalue(fixture), write).create(options, more="", after=after)
    prices.load(f"a,1,{JAN}")
    assert counts(prices.load(f"a,2,{FEB}", f"a,3,{MAR}")) == {"updated": 2}
    assert prices.periods() == [("a", 1, JAN, FEB), ("a", 2, FEB, MAR), ("a", 3, MAR, None)]
    assert (prices.undo(2).rejected, prices.periods()) == (0, [("a", 1, JAN, None)])


@pytest.mark.slow
def test_a_table_without_any_key_is_pruned_and_undone(prices):
    prices.db.execute("create table price (sku varchar(9), amount integer, valid_from date, valid_to date)")
    prices.one("price", HISTORY + PRUNE + "key: [sku, valid_from]")
    prices.load(f"a,1,{JAN}", f"b,1,{JAN}")
    prices.load(f"a,2,{FEB}", f"b,2,{FEB}")
    before = prices.periods()
    assert counts(prices.load(f"a,3,{MAR}")) == {"updated": 1, "pruned": 1}
    assert prices.periods()[-2:] == [("b", 1, JAN, FEB), ("b", 2, FEB, MAR)]
    assert (prices.undo(3).rejected, prices.periods()) == (0, before)


def test_the_old_row_stays_open_if_the_database_refuses_the_new_one(local):
    trigger = """
        create trigger no_13 before insert on price when new.amount = 13
        begin select raise(abort, 'unlucky'); end
    """
    local.create(after=trigger).load(f"a,1,{JAN}", f"b,1,{JAN}")
    result = local.load(f"a,13,{FEB}", f"b,2,{FEB}", f"a,13,{MAR}")
    assert counts(result) == {"updated": 1, "rejected": 2}
    assert local.periods() == [("a", 1, JAN, None), ("b", 1, JAN, FEB), ("b", 2, FEB, None)]


@pytest.mark.slow
def test_a_row_that_cannot_be_ended_gets_no_successor(local):
    trigger = (
        "create trigger frozen before update on price when old.sku = 'a' begin select raise(ignore); end"
    )
    local.create(after=trigger).load(f"a,1,{JAN}", f"b,1,{JAN}")
    assert counts(local.load(f"a,2,{FEB}", f"b,2,{FEB}")) == {"updated": 1, "rejected": 1}
    assert local.periods() == [("a", 1, JAN, None), ("b", 1, JAN, FEB), ("b", 2, FEB, None)]


@pytest.mark.slow
def test_two_open_rows_of_a_key_are_a_reject(local):
    local.create().db.execute(f"insert into price (sku, valid_from) values ('a', '{JAN}'), ('a', '{FEB}')")
    result = local.load(f"a,1,{MAR}", f"b,1,{MAR}")
    assert rejects(result) == [(2, "sku", "more than one open row of price has this key: a")]


@pytest.mark.slow
def test_other_writers_wait_while_the_history_is_written(pg, write):
    prices = Prices(pg, write).create()
    hooks = """
        import psycopg

        def intrude(context):
            with psycopg.connect(context.connections["db"], options="-c lock_timeout=20") as other:
                try:
                    other.execute("insert into price (sku, valid_from) values ('a', '2021-01-01')")
                except psycopg.errors.LockNotAvailable:
                    other.rollback()
    """
    prices.one("price", HISTORY + "on_changes: hooks:intrude", hooks)
    assert (counts(prices.load(f"a,1,{JAN}")), prices.periods()) == ({"inserted": 1}, [("a", 1, JAN, None)])


@pytest.mark.slow
def test_what_the_feed_does_not_say_carries_over(prices):
    more = """
        , state varchar(9) default 'new', origin varchar(9), version integer, touched timestamp null,
        created timestamp null default current_timestamp, unique (sku, version)
    """
    options = """
        key: sku
        empty: keep
        version_column: version
        touch_column: touched
        columns: {origin: {insert_only: true}}
    """
    prices.create(options.replace("        ", ""), more=more)
    header = DATED + ",note,origin"
    prices.load(f"a,1,{JAN},red,x", header=header)
    prices.db.execute(f"update price set state = 'seen', created = '{JAN}', touched = null")
    feed = f"a,2,{FEB},,y", f"a,,{MAR},blue,y", f"a,,{APR},,z", f"b,1,{JAN},,p", f"b,,{FEB},tan,q"
    assert counts(prices.load(*feed, header=header)) == {"inserted": 1, "updated": 3, "unchanged": 1}
    assert prices.periods("amount, note, state, origin, version") == [
        ("a", 1, "red", "seen", "x", 1, JAN, FEB),
        ("a", 2, "red", "seen", "x", 2, FEB, MAR),
        ("a", 2, "blue", "seen", "x", 3, MAR, None),
        ("b", 1, None, "new", "p", 1, JAN, FEB),
        ("b", 1, "tan", "new", "p", 2, FEB, None),
    ]
    assert prices.db.value(f"select count(*) from price where created < '{FEB}' or touched is null") == 1


@pytest.mark.slow
def test_a_pruned_key_returns_as_a_new_row(local):
    local.create(PRUNE).load(f"a,1,{JAN}", f"b,1,{JAN}")
    local.db.execute("update price set note = 'ours'")
    local.load(f"b,1,{FEB}", f"c,1,{FEB}")
    late = local.load(f"a,1,{JAN}", f"b,1,{JAN}")
    assert counts(late) == {"unchanged": 2}
    assert "stay open" in late.warnings[0]
    assert counts(local.load(f"a,1,{MAR}", f"b,1,{MAR}", f"c,1,{MAR}")) == {"inserted": 1, "unchanged": 2}
    assert local.periods("note")[:2] == [("a", "ours", JAN, FEB), ("a", "ours", MAR, None)]


@pytest.mark.slow
def test_a_key_that_leaves_and_returns_on_its_first_day_keeps_one_row(local):
    local.create(PRUNE).load(f"a,1,{JAN}", f"b,1,{JAN}")
    local.load(f"b,1,{JAN}")
    assert local.periods()[0] == ("a", 1, JAN, JAN)
    local.load(f"a,2,{JAN}", f"b,1,{JAN}")
    assert local.periods() == [("a", 2, JAN, None), ("b", 1, JAN, None)]


@pytest.mark.slow
def test_a_key_that_returns_with_its_old_date_is_open_again(local):
    whole = f"a,1,{JAN}", f"b,1,{FEB}", f"c,1,{MAR}"
    local.create(PRUNE).load(*whole)
    local.load(*whole[1:])
    assert counts(local.load(*whole)) == {"inserted": 1, "unchanged": 2}
    ended, returned = local.periods()[:2]
    assert APR < ended[3] <= returned[2]
    assert (returned[3], counts(local.load(*whole))) == (None, {"unchanged": 3})


@pytest.mark.slow
def test_an_old_list_with_several_dates_neither_prunes_nor_brings_back(local):
    first = f"a,1,{JAN}", f"b,1,{FEB}"
    local.create(PRUNE).load(*first)
    local.load(f"b,2,{MAR}", f"c,1,{APR}")
    before = local.periods()
    assert (counts(local.load(*first)), local.periods()) == ({"unchanged": 2}, before)


@pytest.mark.slow
def test_an_undo_leaves_the_keys_that_have_changed_since(local):
    local.create(PRUNE).load(f"a,1,{JAN}", f"b,1,{JAN}", f"c,1,{JAN}")
    local.load(f"a,2,{FEB}", f"b,2,{FEB}")
    local.load(f"a,3,{MAR}", f"b,2,{MAR}", f"c,3,{MAR}")
    assert local.undo(2).rejected == 3
    assert local.periods() == [
        ("a", 1, JAN, FEB),
        ("a", 2, FEB, MAR),
        ("a", 3, MAR, None),
        ("b", 1, JAN, None),
        ("c", 1, JAN, FEB),
        ("c", 3, MAR, None),
    ]


@pytest.mark.slow
def test_an_undo_opens_no_row_whose_successor_must_stay(local):
    trigger = "create trigger kept before delete on price begin select raise(abort, 'no'); end"
    local.create(after=trigger).load(f"a,1,{JAN}")
    local.load(f"a,2,{FEB}")
    assert (local.undo(2).rejected, local.periods()) == (2, [("a", 1, JAN, FEB), ("a", 2, FEB, None)])


@pytest.mark.slow
def test_text_columns_take_only_dates_that_sort(local):
    result = local.create(start="text", end="text").load(f"a,1,{JAN}", f"a,2,{FEB}", "b,1,01.02.2020")
    assert "is not a date" in rejects(result)[0][2]
    assert local.periods() == [("a", 1, JAN, FEB), ("a", 2, FEB, None)]


@pytest.mark.slow
def test_the_versions_of_an_increment_give_a_chain(local):
    local.create().define(
        f"it:\n  from: {{path: 'in/*.csv', incremental: true}}\n  into: db.price\n  {HISTORY}"
    )
    for number, day in enumerate((JAN, FEB, MAR)):
        local.write(f"in/{number}.csv", lines(DATED, [f"a,{number},{day}"]))
    assert counts(local.project.run("it").imports[0]) == {"inserted": 1, "updated": 2}
    assert local.periods() == [("a", 0, JAN, FEB), ("a", 1, FEB, MAR), ("a", 2, MAR, None)]


@pytest.mark.slow
def test_the_start_can_come_from_the_name_of_the_file(local):
    rules = f"  into: db.price\n  columns: {{valid_from: {{file: date}}}}\n  {HISTORY}"
    local.create().define("it:\n  from: {path: 'in/*.csv', pick: each}\n" + rules)
    local.write("in/list-20200101.csv", "sku,amount\na,1\n")
    local.write("in/list-20200201.csv", "sku,amount\na,2\n")
    local.project.run("it")
    assert local.periods() == [("a", 1, JAN, FEB), ("a", 2, FEB, None)]
    assert local.project.verify("it").imports[0].matching == 2
    with pytest.raises(InladeError, match="needs one date in the name"):
        local.project.run("it", files=[local.write("list.csv", "sku,amount\na,3\n")])


@pytest.mark.slow
def test_check_expects_no_header_for_the_period(local, cli):
    options = "history: {from: valid_from, to: valid_to, open: 9999-12-31}\nkey: sku"
    local.create(options, end="date not null")
    assert "no errors" in cli("check").stdout


@pytest.mark.slow
def test_postgresql_periods_may_run_to_infinity(pg, write):
    prices = Prices(pg, write).create(
        PRUNE, start="timestamptz not null", end="timestamptz default 'infinity'"
    )
    prices.load("a,1", "b,1", header="sku,amount")
    assert counts(prices.load("a,2", header="sku,amount")) == {"updated": 1, "pruned": 1}
    assert pg.rows("select sku, amount from price where valid_to = 'infinity'") == [("a", 2)]
    assert prices.undo(2).rejected == 0
    assert pg.value("select count(*) from price where valid_to = 'infinity' and amount = 1") == 2


@pytest.mark.slow
def test_a_key_may_be_looked_up_and_pruning_may_wait_for_other_tables(prices):
    prices.db.execute("""
        create table product (id integer primary key, code varchar(9) not null unique);
        create table price (
            id integer primary key, product_id bigint not null references product, amount integer,
            valid_from date not null, valid_to date, unique (product_id, valid_from)
        );
        create table quote (id integer primary key, price_id bigint references price)
    """)
    prices.define("""
        it:
          from: feed.csv
          into: db.price
          columns: {product_id: {from: sku, if_unknown: create}}
          history: {from: valid_from, to: valid_to}
          prune: true
        quotes: {from: quotes.csv, into: db.quote}
    """)
    prices.load(f"a,1,{JAN}", f"a,2,{FEB}", f"b,1,{JAN}")
    prices.write("feed.csv", lines(DATED, [f"a,3,{MAR}"]))
    prices.write("quotes.csv", "id,price_id\n1,1\n")
    assert counts(prices.project.run("it", "quotes").imports[0]) == {"updated": 1, "pruned": 1}
    ends = prices.db.rows("select valid_to from price order by product_id, valid_from")
    assert [end and str(end) for (end,) in ends] == [FEB, MAR, None, MAR]


@pytest.mark.slow
def test_a_column_that_every_record_would_clear_trips_the_guard(local):
    skus, header = range(30), DATED + ",note"
    local.create().load(*(f"{sku},1,{JAN},x" for sku in skus), header=header)
    assert local.load(*(f"{sku},1,{FEB}," for sku in skus), header=header).guard == "cleared"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "header", "message"),
    [
        ({"options": "mode: append"}, DATED, "needs the mode upsert or update, not append"),
        ({"options": "prune: {set: {note: gone}}"}, DATED, "cannot go with `prune.set`"),
        ({"more": ", unique (sku)"}, DATED, "allows only one row for each sku"),
        ({"end": "date not null"}, DATED, "open: 9999-12-31"),
        ({"end": "timestamp"}, DATED, "columns of one type"),
        ({"options": "newer: amount"}, DATED, "`newer` cannot name another column"),
        ({}, "sku,amount,valid_to", "valid_to: false"),
    ],
)
def test_what_cannot_keep_a_history_is_refused(local, table, header, message):
    with pytest.raises(InladeError, match=message):
        local.create(**table).load(f"a,1,{JAN}", header=header)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_feeds_in_bulk_equal_a_model_that_takes_one_record_at_a_time(prices, seed):
    chance, model = random.Random(seed), {}
    prices.create("empty: keep")
    for night in range(5):
        records = {
            (f"k{chance.randrange(12)}", f"2020-01-{3 * night + chance.randint(1, 6):02}"): (
                chance.choice([1, 2, None]),
                chance.choice(["x", "y", None]),
            )
            for _ in range(30)
        }
        for (sku, day), given in sorted(records.items()):
            chain = model.setdefault(sku, {})
            last = max(chain, default="")
            before = chain.get(last, (None, None))
            state = tuple(value or kept for value, kept in zip(given, before, strict=True))
            if day >= last and (state != before or not chain):
                chain[day] = state
        rows = [f"{sku},{amount or ''},{day},{note or ''}" for (sku, day), (amount, note) in records.items()]
        rehearsed = counts(prices.load(*rows, header=DATED + ",note", dry_run=True, accept=["rejects"]))
        assert counts(prices.load(*rows, header=DATED + ",note", accept=["rejects"])) == rehearsed
        assert prices.periods("amount, note") == [
            (sku, *chain[start], start, end)
            for sku, chain in sorted(model.items())
            for start, end in pairwise([*chain, None])
        ]


@pytest.mark.slow
def test_a_child_may_keep_a_history(prices):
    prices.db.execute("""
        create table product (id integer primary key, code varchar(9) not null unique);
        create table price (
            id integer primary key, product_id bigint not null references product, sku varchar(9) not null,
            amount integer check (amount >= 0), valid_from date not null, valid_to date,
            unique (product_id, sku, valid_from)
        )
    """)
    prices.define("""
        it:
          from: feed.json
          into: db.product
          children:
            prices:
              into: db.price
              columns: {valid_from: ../day}
              history: {from: valid_from, to: valid_to}
              prune: true
    """)

    def load(day, dry_run=False, **products):
        documents = [
            {"code": code, "day": day, "prices": [{"sku": sku, "amount": n} for sku, n in amounts.items()]}
            for code, amounts in products.items()
        ]
        prices.write("feed.json", json.dumps(documents))
        return counts(prices.project.run("it", dry_run=dry_run).imports[-1])

    load(JAN, p={"a": 1, "b": 1}, q={"c": 1, "d": 1}, r={"e": 1})
    before, changed = prices.periods(), {"p": {"a": 2}, "q": {"c": 2, "d": -1}, "r": {"e": 1}}
    expected = {"updated": 1, "unchanged": 1, "rejected": 2, "pruned": 1}
    assert load(FEB, dry_run=True, **changed) == load(FEB, **changed) == expected
    assert prices.periods() == [("a", 1, JAN, FEB), ("a", 2, FEB, None), ("b", 1, JAN, FEB), *before[2:]]
    prices.project.undo(3)
    assert prices.periods() == before


@pytest.mark.parametrize(
    ("type", "true", "false"), [("boolean", 1, 0), ("integer", 1, 0), ("char(1) default 'T'", "T", "F")]
)
def test_the_current_flag_follows_the_open_row(prices, type, true, false):
    history = "history: {from: valid_from, to: valid_to, current: is_current}\n"
    prices.create(history + PRUNE, more=f", is_current {type} not null{BY_START}")
    prices.load(f"a,1,{JAN}", f"b,1,{JAN}", f"c,1,{JAN}")
    before = prices.periods("is_current")
    assert before == [(sku, true, JAN, None) for sku in "abc"]
    prices.load(f"a,2,{FEB}", f"a,3,{MAR}", f"b,2,{JAN}", f"b,3,{FEB}")
    flags = [(sku, flag, end is None) for sku, flag, _, end in prices.periods("is_current")]
    ended, open = (false, False), (true, True)
    assert flags == [("a", *ended), ("a", *ended), ("a", *open), ("b", *ended), ("b", *open), ("c", *ended)]
    assert (prices.undo(2).rejected, prices.periods("is_current")) == (0, before)


def test_a_unique_index_over_the_current_rows_gives_the_key(local):
    index = "create unique index open_price on price (sku) where is_current"
    history = "history: {from: valid_from, to: valid_to, current: is_current}"
    local.create(history, more=", is_current boolean not null", after=index).load(f"a,1,{JAN}")
    assert counts(local.load(f"a,2,{FEB}")) == {"updated": 1}
    assert local.periods("is_current") == [("a", 0, JAN, FEB), ("a", 1, FEB, None)]
    assert (local.undo(2).rejected, local.periods("is_current")) == (0, [("a", 1, JAN, None)])


@pytest.mark.parametrize("column", ["is_current boolean", "current integer", "Current_Flag char(1)"])
def test_a_flag_that_the_import_says_nothing_of_stops_it(local, column):
    name = column.split()[0]
    local.create(more=f", {column}{BY_START}")
    with pytest.raises(InladeError, match=f"`current: {name}`"):
        local.load(f"a,1,{JAN}")
    local.one("price", HISTORY + f"columns: {{{name}: false}}")
    assert counts(local.load(f"a,1,{JAN}")) == {"inserted": 1}
