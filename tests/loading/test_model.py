"""The bulk path gives what loading one row after another would."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.loads import counts, lines

SCHEMA = """
    create table site (id integer primary key, code text unique);
    create table stock (sku text, site_id bigint references site, qty integer check (qty < 9), note text,
                        unique (sku, site_id));
    insert into site (code) values ('N'), ('S');
"""
SITES = {"N": 1, "S": 2}

cells = st.tuples(
    *map(st.sampled_from, (["A", "B", "a", ""], "NNSX", ["1", "02", "9", "x", ""], ["p", "q", ""]))
)
loads = st.tuples(
    st.lists(cells, min_size=1, max_size=12), st.sampled_from(["upsert", "update"]), st.booleans()
)


def row_by_row(table, feed, mode, keep):
    before, outcomes, seen = dict(table), Counter(), set()
    for sku, site, qty, note in feed:
        key = sku, SITES.get(site)
        if not all(key) or qty in ("x", "9") or (mode == "update" and key not in table):
            outcomes["rejected"] += 1
            continue
        old = table.get(key, (None, None))
        given = (int(qty) if qty else None, note or None)
        table[key] = tuple(was if keep and now is None else now for was, now in zip(old, given, strict=True))
        outcomes["superseded"] += key in seen
        seen.add(key)
    for key in seen:
        outcomes[
            "inserted" if key not in before else "unchanged" if before[key] == table[key] else "updated"
        ] += 1
    return dict(+outcomes)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(loads, min_size=1, max_size=3))
def test_tables_and_counts_equal_the_model(db, load, sequence):
    db.reset()
    db.execute(SCHEMA)
    if db.kind == "mysql":  # whose default collation takes A and a for one key
        db.run("alter table stock modify sku varchar(255) collate utf8mb4_bin")
    table = {}
    for feed, mode, keep in sequence:
        expected = row_by_row(table, feed, mode, keep)
        text = lines("sku,site,qty,note", map(",".join, feed))
        options = {"mode": mode, "empty": "keep" if keep else "null", "duplicates": "last"}
        result = load("stock", text, accept="rejects", **options)  # a random feed may be mostly bad
        assert {(sku, site): (qty, note) for sku, site, qty, note in db.rows("select * from stock")} == table
        if expected == {"rejected": len(feed)}:
            assert (result.status, result.rejected) == ("failed", len(feed))
        else:
            assert counts(result) == expected
