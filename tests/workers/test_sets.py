"""Import sets: how rows are dealt, who does them, and that they change no result."""

import json
import os
import random
from contextlib import suppress

import pytest
from support.sites import eventually

from inlade.model.results import OUTCOMES

ROWS = 400
HOOKS = """
    def region(row):
        return row["site"][:1] if row["site"] else None

    def clean(row):
        if row["units"] == "13":
            raise Reject("unlucky")
        return None if row["units"] == "7" else row | {"note": row["note"] and row["note"].upper()}
"""
WAYS = {
    "robin": lambda count: f"{count}",
    "key": lambda count: f"{{count: {count}, by: {{key: site}}}}",
    "sql": lambda count: f"{{count: {count}, by: {{sql: 'right(sku, 1)'}}}}",
    "python": lambda count: f"{{count: {count}, by: {{python: 'hooks:region'}}}}",
    "size": lambda count: f"{{by: {{size: {ROWS // count}}}}}",
}


def messy_feed():
    """Keys repeat far apart and at different sites. Only its last row says that the day comes first."""
    chance, lines = random.Random(5), ["sku,site,units,note,day"]
    for _ in range(ROWS - 2):
        cells = chance.choice([*map(str, range(20)), "x", ""]), chance.choice(["a", "b", ""])
        lines.append(f"s{chance.randrange(120)},{chance.choice('ABCDEFGHIJ')}1,{','.join(cells)},03/04/2027")
    return "\n".join([*lines, "too,many,1,cells,03/04/2027,here", "s1,A1,1,z,25/12/2027", ""])


@pytest.mark.slow
@pytest.mark.parametrize("transform", ["", "transform: 'hooks:clean',"], ids=["casts", "hooks"])
def test_every_way_and_number_of_sets_gives_the_same_rows_and_counts(site, transform):
    cases = {"plain": ""} | {
        f"{name}_{count}": f"partitions: {way(count)}" for name, way in WAYS.items() for count in (1, 4, 10)
    }
    imports = ""
    for name, partitions in cases.items():
        site.db.execute(f"""
            create table {name} (id serial, sku text unique, site text, units int, note text, day date);
            insert into {name} (sku, units) values ('s1', 0), ('s2', 0), ('gone', 0);
        """)
        site.write(f"{name}.csv", messy_feed())
        options = f"empty: keep, prune: false, where: \"sku <> 's3'\", {transform} {partitions}"
        imports += f"  {name}: {{from: {name}.csv, into: db.{name}, {options}}}\n"
    site.define(f"plans: {{all: {{imports: ['*']}}}}\nimports:\n{imports}", HOOKS, shared=True)
    site.workers(2, apart=True)
    plain, *others = site.project.run("all").imports

    def outcome(result):
        with open(result.rejects_file) as rejects:  # noqa: PTH123
            reasons = [line.partition(",")[2] for line in rejects]
        rows = site.db.rows(f"select * from {result.name} order by sku")
        return result.status, [getattr(result, name) for name in OUTCOMES], reasons, rows

    assert min(plain.inserted, plain.updated, plain.superseded, plain.skipped, plain.rejected) > 0
    for each in others:
        assert outcome(each) == outcome(plain), each.name
        assert [(own.number, own.status) for own in each.sets] == [
            (number + 1, "succeeded") for number in range(int(each.name.partition("_")[2]))
        ], each.name
        assert sum(own.rows for own in each.sets) == ROWS
    assert len({own.worker for each in others for own in each.sets}) == 2


@pytest.mark.slow
def test_rows_are_dealt_as_stated_and_each_set_is_done_once(site, cli):
    site.db.execute("create table item (n integer primary key, site text)")
    site.define(
        """
        x-item: &item {from: items.csv, into: db.item, transform_batch: "hooks:see"}
        imports:
          robin: {<<: *item, partitions: 4}
          keyed: {<<: *item, partitions: {count: 4, by: {key: site}}}
          auto: {<<: *item, partitions: auto}
          capped: {<<: *item, partitions: {count: auto, max: 2}}
        plans: {all: {imports: ["*"], on_event: "hooks:told"}}
        """,
        """
        def see(batch, context):
            note(context.name, [int(n) for n in batch["n"].to_pylist()])
            gate(context.name)
            return batch
        def told(context):
            note("event", context.event.name)
        """,
    )
    site.write("items.csv", "n,site\n" + "".join(f"{n},{'AAB C'[n % 5] or 'B'}\n" for n in range(1, 21)))
    site.shut("robin")
    site.workers(slots=1)
    number = site.project.run("all", detach=True).run
    site.reached("robin")
    eventually(
        lambda: [each.status for each in site.result(number).imports[0].sets] == ["running", *["pending"] * 3]
    )
    site.workers(slots=2)
    site.open("robin")
    result = site.ended(number)

    def sets_of(name):
        return sorted(rows for own, rows in site.notes if own == name)

    assert sets_of("robin") == [list(range(first, 21, 4)) for first in (1, 2, 3, 4)]
    assert sets_of("keyed") == [[1, 5, 6, 10, 11, 15, 16, 20], [2, 7, 12, 17], [3, 8, 13, 18], [4, 9, 14, 19]]
    assert [len(each.sets) for each in result.imports[2:]] == [3, 2]
    assert {"set 1 of robin", "set 4 of keyed"} < set(sets_of("event"))
    first = json.loads(cli("show", number, "--json").stdout)["imports"][0]["sets"][0]
    assert (first["rows"], first["status"], bool(first["worker"])) == (5, "succeeded", True)


@pytest.mark.slow
def test_sets_by_size_start_while_the_feed_is_read(site):
    """The feed is a pipe, whose last row is sent only once a set has begun."""
    site.db.execute("create table item (n integer primary key, text text)")
    site.define(
        'imports: {items: {from: items.csv, into: db.item, transform_batch: "hooks:see", '
        "partitions: {by: {size: 500}}}}",
        """
        def see(batch):
            note("begun")
            return batch
        """,
    )
    os.mkfifo(feed := site.folder / "items.csv")
    site.workers()
    number = site.project.run("items", detach=True).run

    def opened():
        with suppress(OSError):  # until a worker reads it
            return os.open(feed, os.O_WRONLY | os.O_NONBLOCK)
        return None

    os.set_blocking(descriptor := eventually(opened), True)
    with os.fdopen(descriptor, "w") as pipe:
        pipe.writelines(["n,text\n", *(f"{n},{'x' * 1000}\n" for n in range(1, 40_000))])
        pipe.flush()
        eventually(lambda: site.notes)
        pipe.write("0,last\n")
    [result] = site.ended(number).imports
    assert (result.inserted, len(result.sets)) == (40_000, 80)


def test_a_failing_set_fails_its_import_and_resume_does_only_the_rest(site):
    site.db.execute("create table item (n integer)")
    site.define(
        'imports: {items: {from: items.csv, into: db.item, mode: append, transform: "hooks:see", '
        "partitions: 3}}",
        """
        def see(row):
            if row["n"] == "3" and not (HERE / "mended").exists():
                raise ValueError("not yet")
            note(row["n"])
            return row
        """,
    )
    site.write("items.csv", "n\n1\n2\n3\n")
    site.workers(slots=1)
    failed = site.project.run("items")
    assert "raised ValueError on line 4 of items.csv: not yet" in failed.imports[0].error
    assert ([each.status for each in failed.imports[0].sets], site.db.rows("table item")) == (
        ["succeeded", "succeeded", "failed"],
        [],
    )
    site.write("mended", "")
    assert site.project.resume(failed.run).imports[0].inserted == 3
    assert site.notes == [("1",), ("2",), ("3",)]
