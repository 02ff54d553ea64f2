"""Flags, a project file and Python take and refuse the same values."""

import json

import pytest
import yaml
from support.loads import ITEM

import inlade

OF_FEED = (
    *("header_row", "column_names", "format", "delimiter", "quote", "encoding"),
    *("decimal", "thousands", "date_format", "timezone"),
)
OF_CONNECTION = ("lock_timeout", "ledger")

# The first option is the one at fault. Where the choices are listed, each way words that in its own way.
WRONG = [
    ({"partitions": 257}, "takes at most 256."),
    ({"partitions": 0}, "takes a whole number from 1, or auto, not 0."),
    ({"partitions": "many"}, "takes a whole number from 1, or auto, not 'many'."),
    ({"writers": 65}, "takes at most 64."),
    ({"writers": 500}, "takes at most 64."),
    ({"writers": 0}, "takes a whole number from 1, not 0."),
    ({"writers": 1.5}, "takes a whole number from 1, not '1.5'."),
    ({"header_row": 0}, "takes a whole number from 1, not 0."),
    ({"max_rejects": "101%"}, "takes a number of rows or a share"),
    ({"max_rejects": -1}, "takes a number of rows or a share"),
    ({"max_rejects": "postgresql://me:secret@host/db"}, "not <a URL>."),
    ({"memory_limit": "255MB"}, "takes a size from 256MB"),
    ({"memory_limit": "much"}, "takes a size from 256MB"),
    ({"lock_timeout": 0}, "takes a time above zero"),
    ({"lock_timeout": "inf"}, "takes a time above zero"),
    ({"ledger": "a.b.c"}, "takes [SCHEMA.]TABLE"),
    ({"key": "sku,sku"}, "names 'sku' twice."),
    ({"key": "sku,,qty"}, "has an empty name."),
    ({"key": "sku", "mode": "append"}, "does not go with the mode append"),
    ({"key": "sku", "mode": "replace"}, "does not go with the mode replace"),
    ({"prune": True, "mode": "append"}, "needs the mode upsert, insert or update, not append."),
    ({"prune": True, "mode": "delete"}, "needs the mode upsert, insert or update, not delete."),
    ({"strict": True, "new_columns": "add"}, "contradicts"),
    ({"column_names": "a,a"}, "names 'a' twice."),
    ({"decimal": ";"}, "takes '.' or ',', not ';'."),
    ({"thousands": "x"}, "must be ',', '.', a space or an apostrophe"),
    ({"date_format": "%Q"}, "cannot be used"),
    ({"timezone": "Mars/Olympus"}, "is no known zone."),
    ({"delimiter": "ab"}, "must be one character"),
    ({"quote": "ab"}, "must be the word none"),
    ({"encoding": "klingon"}, "is not a known encoding."),
    ({"format": "doc"}, "parquet"),
    ({"mode": "nothing"}, "upsert"),
    ({"duplicates": "nothing"}, "reject"),
    ({"empty": "nothing"}, "blank"),
    ({"new_columns": "nothing"}, "ignore"),
]
RIGHT = [
    {"partitions": 100, "writers": 64, "max_rejects": "100%", "memory_limit": "256MB", "lock_timeout": 0.5},
    {
        "partitions": 256,
        "writers": 1,
        "max_rejects": 0,
        "lock_timeout": "5m",
        "header_row": 1,
        "decimal": ",",
    },
    {
        "partitions": "auto",
        "prune": True,
        "mode": "insert",
        "key": "sku",
        "strict": True,
        "new_columns": "fail",
    },
]


@pytest.fixture
def ways(lite, write, cli):
    lite.execute(ITEM)
    feed = write("item.csv", "sku,qty\nA,1\n")

    class Ways:
        def flags(self, options):
            flags = (
                f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
                for name, value in options.items()
            )
            return cli("load", feed, "--into", lite.url, *flags)

        def python(self, options):
            return inlade.load(feed, lite.url, **options)

        def project(self, options):
            """What `check` finds, each with the text of its line."""
            source, connection = {"path": "item.csv"}, {"url": lite.url}
            entry = {"from": source, "into": "db.item"}
            for name, value in options.items():
                (source if name in OF_FEED else connection if name in OF_CONNECTION else entry)[name] = value
            text = yaml.safe_dump({"version": 1, "connections": {"db": connection}, "imports": {"it": entry}})
            write("inlade.yaml", text)
            problems = json.loads(cli("check", "--json").stdout)["problems"]
            return [(text.splitlines()[found["line"] - 1].strip(), found["message"]) for found in problems]

    return Ways()


@pytest.mark.parametrize(("options", "fault"), WRONG, ids=str)
def test_a_wrong_value_is_refused_in_every_way(ways, lite, options, fault):
    name = next(iter(options))
    done = ways.flags(options)
    assert done.returncode == 2
    assert f"--{name.replace('_', '-')}" in done.stderr
    assert fault in done.stderr

    with pytest.raises(inlade.UsageError) as raised:
        ways.python(options)
    assert raised.value.options[0].name == name
    assert fault in str(raised.value)

    [(line, message)] = ways.project(options)
    assert line.startswith(f"{name}:")
    assert fault in message
    assert "--" not in message
    assert lite.rows("select * from item") == []


@pytest.mark.parametrize("options", RIGHT, ids=str)
def test_a_right_value_is_taken_in_every_way(ways, lite, options):
    assert ways.project(options) == []
    assert ways.flags(options).returncode == 0
    assert ways.python(options).imports[0].inserted == 0
    assert lite.rows("select sku, qty from item") == [("A", 1)]


def test_a_switch_takes_no_text(ways):
    with pytest.raises(inlade.UsageError, match="--prune takes True or False, not 'false'"):
        ways.python({"prune": "false"})
