"""Updates and deletes are sent in the order in which the database sorts the primary key."""

import random
import uuid

import pytest
from support.loads import counts, lines

from inlade.loading.write import apply, key_order, send_batch
from inlade.mapping.workspace import Workspace

WORDS = ["a", "B", "c_1", "C2", "é", "Z", "_x", "10", "9", "ab", "a c"]
KEYS = {
    "integer": ("k bigint", [str(number) for number in (-100, -9, -10, 0, 9, 10, 100, 2**53, 2**53 + 1)]),
    "text": ("k varchar(20) {collation}", [f"'{word}'" for word in WORDS]),
    "uuid": (
        "k uuid",
        [f"'{uuid.UUID(int=random.Random(n).getrandbits(128), version=4)}'" for n in range(9)],
    ),
    "composite": (
        "k varchar(20) {collation}, n int",
        [f"'{word}', {n}" for word in WORDS[:4] for n in (10, 9)],
    ),
}
COLLATIONS = {"postgresql": 'collate "und-x-icu"', "pooled": 'collate "und-x-icu"'}


@pytest.fixture
def sent(monkeypatch):
    """The codes of the stored rows that were written, in chunks of four."""
    codes, write = [], send_batch._TargetWriter.write

    def noting(self, batch):
        codes.extend(batch.old["code"].to_pylist())
        return write(self, batch)

    monkeypatch.setattr(send_batch._TargetWriter, "write", noting)
    monkeypatch.setattr(apply, "_CHUNK_ROWS", 4)
    return codes


def fill(db, kind, constraint="primary key"):
    """Return the rows' codes in the key's order. The rows are stored in another."""
    columns, keys = KEYS[kind]
    names = "k, n" if kind == "composite" else "k"
    if db.kind == "mysql" and "MariaDB" not in db.value("select version()"):
        columns = columns.replace("uuid", "char(36)")
    columns = columns.format(collation=COLLATIONS.get(db.kind, "")).replace(",", " not null,")
    rows = [f"({key}, 'c{at}', 0)" for at, key in enumerate(random.Random(1).sample(keys, len(keys)))]
    db.execute(f"""
        create table item ({columns} not null, code varchar(9) unique, qty int, {constraint} ({names}));
        insert into item values {", ".join(rows)}
    """)
    return [code for (code,) in db.rows(f"select code from item order by {names}")]


def update_all(load, codes):
    result = load(
        "item", lines("code,qty", [f"{code},1" for code in sorted(codes)]), key="code", mode="update"
    )
    assert counts(result) == {"updated": len(codes)}


@pytest.mark.parametrize("kind", KEYS)
def test_updates_follow_the_key(db, load, sent, kind):
    codes = fill(db, kind)
    update_all(load, codes)
    assert sent == codes


def test_deletes_follow_the_key(db, load, sent):
    codes = fill(db, "text")
    result = load("item", lines("code", sorted(codes)), key="code", mode="delete")
    assert counts(result) == {"deleted": len(codes)}
    assert sent == codes


def test_a_unique_key_stands_in_for_a_primary_one(db, load, sent):
    codes = fill(db, "integer", "unique")
    update_all(load, codes)
    assert sent == codes


def test_many_wide_rows_follow_the_key(db, load, sent, monkeypatch):
    monkeypatch.setattr(key_order, "MOST_KEYS_SENT", 3)
    monkeypatch.setattr(Workspace, "most_rows_at_once", lambda _: 5)
    codes = fill(db, "text")
    update_all(load, codes[1:])
    assert sent == codes[1:]
