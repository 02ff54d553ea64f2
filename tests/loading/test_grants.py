"""A role with just the grants in docs/reference/postgresql.md can do the work, and needs each."""

import pytest
from support.loads import ITEM, LINKS, SHOP, TREE, counts

import inlade
from inlade.errors import InladeError

LEDGER = "select, insert on inlade_ledger"
STOCK = "sku,warehouse,qty\n"


@pytest.fixture(params=["pg", "pooled"])
def server(request):
    return request.getfixturevalue(request.param)


class Clerk:
    """A role that has no rights but those granted here, not even those that everyone has by default."""

    def __init__(self, db, write):
        self.db, self.write = db, write
        self.url = db.url.replace(f"inlade:{db.server.password}@", "clerk:dummy@")
        db.execute("""
            create role clerk login password 'dummy';
            revoke all on database shop from public; grant connect on database shop to clerk;
            revoke all on schema public from public; grant usage on schema public to clerk;
            create table first (k text primary key)
        """)
        inlade.load([{"k": "a"}], db.url, table="first")  # the owner's load makes the ledger

    def may(self, *grants):
        self.db.execute(";".join(f"grant {grant} to clerk" for grant in grants))

    def needs(self, grants, work):
        """Without any one of the grants the work fails, and says why. Gives its result with all."""
        self.may(*grants)
        for grant in grants:
            self.db.execute(f"revoke {grant} from clerk")
            try:
                error = " ".join(str(each.error) for each in work().imports)
            except InladeError as failure:
                error = str(failure)
            assert "permission denied" in error, grant
            self.may(grant)
        (result,) = work().imports
        assert "ledger" not in str(result.warnings)
        return counts(result)

    def load(self, table, text, **options):
        self.last = inlade.load(self.write("feed.csv", text), self.url, table=table, **options)
        return self.last


@pytest.fixture
def clerk(server, write):
    made = Clerk(server, write)
    made.may(LEDGER)
    yield made
    server.execute("grant connect, temporary on database shop to public")


@pytest.mark.slow
def test_a_load_with_look_ups_pruning_and_undo(server, clerk):
    server.execute(SHOP + "insert into stock (sku, warehouse_id, qty) values ('A', 1, 1), ('B', 1, 1)")
    before = server.rows("select * from stock order by id")
    feed = STOCK + "A,HAM,2\nC,LYO,3\n"
    reading = ["select on stock", "select on warehouse"]
    outcome = {"inserted": 1, "updated": 1, "pruned": 1}
    assert clerk.needs(reading, lambda: clerk.load("stock", feed, prune=True, dry_run=True)) == outcome
    writing = ["insert on stock", "update on stock", "delete on stock"]
    assert clerk.needs(writing, lambda: clerk.load("stock", feed, prune=True)) == outcome
    clerk.needs(["select on stock_id_seq"], lambda: inlade.undo(clerk.last.run, into=clerk.url))
    assert server.rows("select * from stock order by id") == before


def test_new_rows_need_no_update_and_changed_rows_no_insert(server, clerk):
    server.execute(ITEM)
    grants = ["select on item", "insert on item"]
    assert clerk.needs(grants, lambda: clerk.load("item", "sku,qty\nA,1\n")) == {"inserted": 1}
    server.execute("revoke insert on item from clerk")
    assert clerk.needs(["update on item"], lambda: clerk.load("item", "sku,qty\nA,2\n")) == {"updated": 1}


@pytest.mark.slow
def test_a_key_without_a_unique_index_needs_update_for_its_lock(server, clerk):
    server.execute("create table t (k text)")
    grants = ["select on t", "insert on t", "update on t"]
    assert clerk.needs(grants, lambda: clerk.load("t", "k\nA\n", key="k")) == {"inserted": 1}


@pytest.mark.slow
def test_deleting_reads_the_tables_that_refer_to_this_one(server, clerk):
    server.execute(SHOP)
    grants = ["select on warehouse", "update on warehouse", "delete on warehouse", "select on stock"]
    outcome = clerk.needs(grants, lambda: clerk.load("warehouse", "code\nHAM\n", prune=True))
    assert outcome == {"unchanged": 1, "pruned": 1}


def test_replacing(server, clerk):
    server.execute("create table t (k text); insert into t values ('old')")
    grants = ["select on t", "insert on t", "delete on t"]
    outcome = clerk.needs(grants, lambda: clerk.load("t", "k\nA\n", mode="replace"))
    assert outcome == {"inserted": 1, "pruned": 1}


@pytest.mark.slow
def test_sequences(server, clerk):
    server.execute("create table t (id serial primary key, k text unique);" + TREE)
    clerk.may("select, insert on t", "select, insert, update on node")
    assert clerk.needs(["usage on t_id_seq"], lambda: clerk.load("t", "k\nA\n")) == {"inserted": 1}
    server.execute("revoke usage on t_id_seq from clerk")
    grants = ["select on t_id_seq", "update on t_id_seq"]
    assert clerk.needs(grants, lambda: clerk.load("t", "id,k\n9000,B\n", key="id")) == {"inserted": 1}
    circle = "code,parent\na,b\nb,a\n"
    assert clerk.needs(["usage on node_id_seq"], lambda: clerk.load("node", circle)) == {"inserted": 2}
    assert server.rows(LINKS) == [("a", "b"), ("b", "a")]


def test_creating_a_table(clerk):
    grants = ["create on schema public"]
    assert clerk.needs(grants, lambda: clerk.load("t", "k\nA\n", create=True)) == {"inserted": 1}


def test_without_the_ledger_a_load_warns(server, clerk):
    server.execute(f"revoke {LEDGER} from clerk; grant select, insert on first to clerk")
    (result,) = clerk.load("first", "k\nb\n").imports
    assert counts(result) == {"inserted": 1}
    assert "ledger" in result.warnings[0]


def test_a_source_needs_only_select(server, clerk, lite):
    server.execute(f"revoke {LEDGER} from clerk")
    lite.execute("create table first (k text primary key)")
    outcome = clerk.needs(["select on first"], lambda: inlade.load(clerk.url, lite.url, from_table="first"))
    assert outcome == {"inserted": 1}


def test_a_deep_tree_needs_no_right_to_its_sequence(server, clerk):
    server.execute(TREE)
    clerk.may("select, insert on node")
    chain = [("n00", None), *((f"n{level + 1:02}", f"n{level:02}") for level in range(30))]
    run = clerk.load("node", "code,parent\n" + "".join(f"{code},{parent or ''}\n" for code, parent in chain))
    assert counts(*run.imports) == {"inserted": 31}
    assert server.rows(LINKS) == chain
