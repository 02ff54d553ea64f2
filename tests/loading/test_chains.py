"""Deep trees, whose levels are written by one statement unless something goes wrong."""

import pytest
from support.loads import LINKS, TREE, counts, lines, rejected_lines

import inlade
from inlade.loading.write.send_batch import _TargetWriter

DEPTH = 40
CHAIN = [(f"n{level:02}", f"n{level - 1:02}" if level else None) for level in range(DEPTH)]
FEED = lines("code,parent", (f"{code},{parent or ''}" for code, parent in reversed(CHAIN)))


@pytest.fixture
def writes(monkeypatch):
    """The number of rows in each write."""
    sizes, write = [], _TargetWriter.write

    def counting(self, batch):
        sizes.append(len(batch.origins))
        return write(self, batch)

    monkeypatch.setattr(_TargetWriter, "write", counting)
    return sizes


@pytest.mark.parametrize("action", ["", "on delete cascade", "on delete set null"])
def test_a_chain_is_loaded_and_undone_in_one_write_each(db, load, writes, action):
    db.execute(TREE.replace("references node", f"references node {action}"))
    assert counts(load("node", FEED, dry_run=True)) == {"inserted": DEPTH}
    assert counts(load("node", FEED)) == {"inserted": DEPTH}
    stored = db.rows("select * from node order by id")
    assert (db.rows(LINKS), [code for _, code, _ in stored]) == (CHAIN, [code for code, _ in CHAIN])
    assert counts(*inlade.undo(2, into=db.url).imports) == {"deleted": DEPTH}
    assert db.rows(LINKS) == []
    assert counts(*inlade.undo(3, into=db.url).imports) == {"inserted": DEPTH}
    assert db.rows("select * from node order by id") == stored
    assert writes == [DEPTH] * 3


def test_a_restricting_key_lets_a_chain_be_undone(db, load):
    db.execute(TREE.replace("references node", "references node on delete restrict"))
    load("node", FEED)
    assert counts(*inlade.undo(1, into=db.url).imports) == {"deleted": DEPTH}
    assert db.rows(LINKS) == []


def test_a_refused_row_costs_only_itself_and_the_rows_below(pg, load_pg):
    pg.execute(TREE + "create index on node ((1 / (code <> 'n30')::int))")
    result = load_pg("node", FEED)
    assert counts(result) == {"inserted": 30, "rejected": 10}
    assert rejected_lines(result) == list(range(2, 12))
    assert pg.rows(LINKS) == CHAIN[:30]


def test_a_chain_can_be_committed_in_parts(db, load, writes):
    db.execute(TREE)
    assert counts(load("node", FEED, commit_every=15)) == {"inserted": DEPTH}
    assert (db.rows(LINKS), writes) == (CHAIN, [15, 15, 10])


def test_triggers_see_each_level_after_the_one_above(pg, load_pg):
    pg.execute(f"""
        {TREE} alter table node add depth int;
        create function deepen() returns trigger language plpgsql as $$ begin
            update node set depth = coalesce((select depth + 1 from node where id = new.parent_id), 0)
            where id = new.id;
            return null;
        end $$;
        create trigger deepen after insert on node for each row execute function deepen()
    """)
    load_pg("node", FEED)
    assert pg.rows("select depth from node order by code") == [(level,) for level in range(DEPTH)]
