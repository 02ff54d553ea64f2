"""Seeded feeds give the same rows, counts, rejects and undo in parts as in one transaction, faults or not."""

import json
from pathlib import Path
from random import Random

import pytest
from support.parts import raising

import inlade
from inlade.errors import TransientError
from inlade.model.results import COUNTS

ANY_SHARE = "{max: 100%}"


def _csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def _values(rows):
    return ", ".join(f"({', '.join('null' if cell is None else repr(cell) for cell in row)})" for row in rows)


def items(chance, modes=("upsert", "upsert", "update", "insert", "delete"), unique="unique"):
    """With repeated keys, bad cells, and unique values that change hands."""
    mode = chance.choice(modes)
    schema = f"""
        create table item (id integer primary key, sku varchar(9) not null {unique},
                           qty integer check (qty < 9), ean integer unique);
        insert into item (sku, qty, ean) values {_values((f"S{n}", n % 3, n) for n in range(14))}
    """
    rows = [
        (f"S{chance.randrange(22)}", chance.choice([0, 1, 2, 3, 4, 9, "x"]), chance.randrange(40))
        for _ in range(24)
    ]
    has_ean = chance.random() < 0.6
    feed = _csv("sku,qty" + ",ean" * has_ean, (row[: 2 + has_ean] for row in rows))
    prune = f", prune: {ANY_SHARE}" if mode == "upsert" else ""
    return schema, feed, f"into: db.item, key: sku, mode: {mode}{prune}", ["select sku, qty, ean from item"]


def unindexed(chance):
    return items(chance, ["upsert"], unique="")


def appended(chance):
    schema = "create table sale (id integer primary key, qty integer); insert into sale (qty) values (1)"
    feed = _csv("qty", ([chance.choice([1, 2, 3, "x"])] for _ in range(20)))
    return schema, feed, "into: db.sale, mode: append", ["select qty from sale"]


def tree(chance):
    schema = f"""
        create table node (id integer primary key, code varchar(9) not null unique, parent_id bigint,
                           foreign key (parent_id) references node (id));
        insert into node (code, parent_id) values {_values((f"N{n}", None) for n in range(8))};
        update node set parent_id = id - 1 where id > 3
    """
    rows = [(f"N{n}", f"N{chance.randrange(4, n)}" if n > 4 else "") for n in range(4, 20)]
    chance.shuffle(rows)
    rules = f"into: db.node, columns: {{parent_id: {{from: parent, lookup: code}}}}, prune: {ANY_SHARE}"
    query = "select node.code, above.code from node left join node above on above.id = node.parent_id"
    return schema, _csv("code,parent", rows), rules, [query]


def hidden(chance):
    schema = f"""
        create table item (id integer primary key, sku varchar(9) not null unique, qty integer,
                           is_gone integer not null default 0);
        insert into item (sku, qty) values {_values((f"S{n}", 1) for n in range(16))}
    """
    feed = _csv("sku,qty", ((f"S{n}", chance.randrange(3)) for n in chance.sample(range(24), 12)))
    rules = "into: db.item, prune: {max: 100%, set: {is_gone: 1}}"
    return schema, feed, rules, ["select sku, qty, is_gone from item"]


def history(chance):
    schema = f"""
        create table price (id integer primary key, sku varchar(9) not null, cents integer,
                            since date not null, till date);
        insert into price (sku, cents, since) values {_values((f"S{n}", 1, "2020-01-01") for n in range(12))}
    """
    rows = ((f"S{n}", chance.randrange(3), "2021-01-01") for n in chance.sample(range(20), 14))
    rules = "into: db.price, key: sku, history: {from: since, to: till}"
    return schema, _csv("sku,cents,since", rows), rules, ["select sku, cents, since, till from price"]


def documents(chance, child=None):
    """Lines with a key of their own move between orders, and some orders come twice."""
    child = child or chance.choice(["key: code", "key: [orders_id, code]"])
    unique = "code" if child == "key: code" else "orders_id, code"
    schema = f"""
        create table orders (id integer primary key, number varchar(9) not null unique, note integer unique);
        create table line (id integer primary key, orders_id bigint not null, code varchar(9) not null,
                           qty integer check (qty < 9), unique ({unique}),
                           foreign key (orders_id) references orders (id));
        insert into orders (number, note) values {_values((f"O{n}", n) for n in range(10))};
        insert into line (orders_id, code, qty) values {_values((n // 2 + 1, f"L{n}", 1) for n in range(20))}
    """

    def order(n):
        codes = {2 * n + chance.choice([0, 0, 1, 1, 1, 40, 41, 2]) for _ in range(chance.randint(1, 3))}
        lines = [{"code": f"L{code}", "qty": chance.choice([1, 2, 3] * 5 + [9])} for code in sorted(codes)]
        return json.dumps({"number": f"O{n}", "note": chance.choice([n] * 6 + [n + 1]), "lines": lines})

    numbers = [*chance.sample(range(16), 12), chance.randrange(16)]
    child += f", prune: {ANY_SHARE}" if "key" in child else ""
    unit = chance.choice(["document", "document", "row"]) if "key" in child else "document"
    rules = f"into: db.orders, key: number, prune: {ANY_SHARE}, reject_unit: {unit}, "
    rules += f"children: {{lines: {{into: db.line, {child}}}}}"
    # The id alone does not tell a stored line, as SQLite gives a freed one to a new row.
    was_stored = "line.id <= 20 and cast(substr(code, 2) as decimal) + 1 = line.id"
    kept_id = f"case when {was_stored} then line.id end" if "key" in child else "0"
    lines = f"select number, code, qty, {kept_id} from line join orders on orders.id = orders_id"
    return schema, "\n".join(map(order, numbers)) + "\n", rules, ["select number, note from orders", lines]


def replaced_children(chance):
    return documents(chance, "mode: replace")


SHAPES = [items, unindexed, appended, tree, hidden, history, documents, replaced_children]


def _compare(db, write, commits, shape, seed):
    chance = Random(seed)
    schema, feed, rules, queries = shape(chance)
    name = write("feed.jsonl" if feed.startswith("{") else "feed.csv", feed).name
    size = chance.choice([1, 2, 3, 5]) + 4 * ("children" in rules)

    def tables():
        return [sorted(db.rows(query), key=repr) for query in queries]

    def outcome(setting, strikes=None):
        db.reset()
        db.execute(schema)
        start = tables()
        entry = f"{{from: {name}, {rules}, guards: {{rejects: off}}{setting}}}"
        file = write(
            "inlade.yaml", f"version: 1\nconnections: {{db: '{db.url}'}}\nimports: {{feed: {entry}}}"
        )
        commits.reset()
        if strikes:
            getattr(commits, strikes)[chance.randint(1, 3)] = raising(TransientError("lost"))
        project = inlade.Project.open(file.parent)
        result = project.run("feed")
        assert result.status != "failed", [level.error for level in result.imports]
        sizes, loaded, rejects = commits.sizes, tables(), result.imports[0].rejects_file
        commits.reset()
        assert project.undo(result.run).status == "succeeded"
        assert tables() == start
        counts = [{name: getattr(level, name) for name in COUNTS} for level in result.imports]
        return (loaded, counts, rejects and Path(rejects).read_text()), sizes

    whole, [written] = outcome("")
    in_parts, sizes = outcome(f", commit_every: {size}")
    assert in_parts == whole
    assert sum(sizes) == written
    assert len(sizes) > 1 or written <= size
    if "children" not in rules and "ean" not in feed:  # else some rows are bound together
        assert max(sizes) <= max(size, 2 if shape is history else 1)
    interrupted, _ = outcome(f", commit_every: {size}", chance.choice(["before", "after"]))
    assert interrupted[0] == whole[0]
    if "mode: insert" in rules:  # a faulty row whose key is there by now is not checked again
        for [counts] in (interrupted[1], whole[1]):
            counts["superseded"] += counts.pop("rejected")
    assert interrupted[1] == whole[1]


@pytest.mark.parametrize("shape", [*SHAPES[:-1], pytest.param(replaced_children, marks=pytest.mark.slow)])
def test_parts_equal_one_transaction(lite, write, commits, shape):
    _compare(lite, write, commits, shape, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize("shape", SHAPES)
def test_parts_equal_one_transaction_on_every_database(db, write, commits, shape, seed):
    _compare(db, write, commits, shape, seed)
