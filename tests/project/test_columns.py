"""The rules under `columns`."""

from contextlib import closing

import pytest

from inlade.mapping.binder import bind
from inlade.mapping.binding import Lookup
from inlade.mapping.names import Catalog
from inlade.model.definitions import ColumnRule, Empty, IfUnknown, LookupRule
from inlade.model.feeds import Layout
from inlade.targets.connect import connect

SPELLINGS = [
    "0042",
    "1.10",
    "1e3",
    "0x1F",
    "1_000",
    "+5",
    ".inf",
    "NO",
    "on",
    "2027-01-05",
    "12:30",
    "true",
    "False",
    "=",
]


def header(name, **more):
    return ColumnRule(source=name, **more)


def by(*parts, **outer):
    return ColumnRule(lookup=LookupRule(parts), **outer)


@pytest.mark.parametrize("text", SPELLINGS)
def test_cell_text_keeps_its_spelling(stock, text):
    found = stock(f"""
        from: {{path: a.csv, null: {text}}}
        columns:
          a: {{value: {text}}}
          b: {{default: {text}, values: {{{text}: {text}}}}}
        prune: {{scope: {{a: {text}}}, set: {{c: {text}}}, restore: {{c: {text}}}}}
    """).definition
    assert found.columns == {
        "a": ColumnRule(constant=text),
        "b": ColumnRule(default=text, values={text: text}),
    }
    assert (found.prune.scope, found.prune.set, found.prune.restore) == (
        {"a": text},
        {"c": text},
        {"c": text},
    )
    assert found.read.nulls == (text,)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("no", header("no")),
        ("'false'", header("false")),
        ("2024", header("2024")),
        ("Name, full", header("Name, full")),
        ("{value: null}", ColumnRule(constant="")),
        ("{value: 'null'}", ColumnRule(constant="null")),
        ("{value: !!str null}", ColumnRule(constant="null")),
        ("{value: ''}", ColumnRule(constant="", empty=Empty.BLANK)),
        ("{value: ' a '}", ColumnRule(constant=" a ")),
        ("{empty: null}", ColumnRule(empty=Empty.NULL)),
        (
            "{values: {NULL: ~, 1: a, 01: b, 1.0: c}}",
            ColumnRule(values={"NULL": None, "1": "a", "01": "b", "1.0": "c"}),
        ),
        ("{if_unknown: create}", ColumnRule(if_unknown=IfUnknown.CREATE)),
        ("{lookup: true}", by((None, ColumnRule()))),
        ("{lookup: code}", by(("code", ColumnRule()))),
        ("{from: [a, b], lookup: true}", by((None, header("a")), (None, header("b")))),
        (
            "{from: [a, b], lookup: [x, y], decimal: ','}",
            by(("x", header("a", decimal=",")), ("y", header("b", decimal=","))),
        ),
        ("{on_insert: upper(a), lookup: x}", by(("x", ColumnRule(sql="upper(a)")), insert_only=True)),
        (
            "{from: a, lookup: x, default: D, values: {p: q}, empty: keep, "
            "insert_only: true, if_unknown: skip_value}",
            by(
                ("x", header("a", default="D", values={"p": "q"})),
                empty=Empty.KEEP,
                insert_only=True,
                if_unknown=IfUnknown.SKIP_VALUE,
            ),
        ),
        (
            "{lookup: {by: {x: a, y: {value: 01, lookup: z, if_unknown: create}}}}",
            by(("x", header("a")), ("y", by(("z", ColumnRule(constant="01")), if_unknown=IfUnknown.CREATE))),
        ),
    ],
)
def test_rules(stock, text, rule):
    assert stock(f"columns:\n  c: {text}").definition.columns == {"c": rule}


@pytest.mark.parametrize("empty", ["keep", "blank"])
def test_a_constant_null_is_null_whatever_empty_cells_do(stock, empty):
    found = stock(f"empty: {empty}\ncolumns: {{c: {{value: null}}}}")
    assert found.definition.columns["c"] == ColumnRule(constant="", empty=Empty.NULL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "columns.c has no value."),
        ("true", "columns.c takes a header or a map."),
        ("null", "columns.c cannot be null."),
        ("[a, b]", "columns.c can take several headers only with `lookup`."),
        ("{from: a, sql: b}", "columns.c.sql cannot go with `from`"),
        ("{value: a, default: b}", "columns.c.default means nothing for a constant"),
        ("{sequence: s, lookup: a}", "columns.c.lookup means nothing for a sequence."),
        ("{sequence: s, insert_only: false}", "`sequence` fills new rows only."),
        ("{values: {'': a}}", "Use `default`"),
        (
            "{values: {Y: 1,5}}",
            "columns.c.values has a key without a value. Within braces, text with a comma",
        ),
        ("{sql: coalesce(a, b)}", "text with a comma needs quotes"),
        ("\n    value: >5", "starts with | or >"),
        ("{value:ACME}", "each colon needs a space"),
        ("{value: {a: 1}}", "takes one value, not a map."),
        ("{lookup: false}", "`lookup: id`"),
        ("{lookup: [x, y], from: a}", "names 2 columns, so `from` needs a list of 2 headers."),
        ("{lookup: x, from: [a, b]}", "names one column"),
        ("{lookup: [x, y], from: [a, b], default: d}", "could be for any of the headers"),
        ("{lookup: {by: {x: a}}, from: b}", "columns.c.from belongs in `lookup.by`"),
        ("{lookup: {by: {}}}", "has an empty `by`."),
        ("{lookup: {by: {x: false}}}", "lookup.by.x takes a header or a map."),
        ("{lookup: {by: {x: {sequence: s}}}}", "lookup.by.x.sequence means nothing"),
        (
            "{lookup: {by: {x: {lookup: {tabel: t}}}}}",
            "in imports.stock.columns.c.lookup.by.x.lookup. Did you mean table?",
        ),
    ],
)
def test_a_rule_that_cannot_be_followed_is_a_problem(problem, text, message):
    found = problem(f"columns:\n  c: {text}")
    assert found.startswith(f"inlade.yaml:{5 + len(f'c: {text}'.splitlines())}: ")
    assert message in found


def test_a_nested_look_up_binds_to_real_tables(stock, lite):
    lite.execute("create table catalog (id integer primary key, code text unique)")
    lite.execute(
        "create table version (id integer primary key, catalog_id int references catalog, name text,"
        " unique (catalog_id, name))"
    )
    lite.execute(
        "create table product (id integer primary key, version_id int references version, code text,"
        " unique (version_id, code))"
    )
    lite.execute("create table stock (product_id int unique references product, units int)")
    definition = stock("""
        columns:
          product_id:
            lookup:
              by:
                code: sku
                version_id:
                  lookup:
                    by:
                      catalog_id: {from: catalogue, lookup: true}
                      name: {value: Online}
    """).definition
    headers = ("sku", "catalogue", "units")
    with closing(connect(lite.url, 1)) as target:
        catalog = Catalog(lambda: target)
        binding = bind(definition, catalog.table(definition.table), Layout(headers, headers, True), catalog)

    def outline(value):
        if isinstance(value, Lookup):
            return {f"{value.parent.name}.{part.column.name}": outline(part.value) for part in value.by}
        return value.rule.source or value.rule.constant

    assert binding.warnings == ()
    assert outline(binding.key[0].value) == {
        "product.code": "sku",
        "product.version_id": {"version.catalog_id": {"catalog.code": "catalogue"}, "version.name": "Online"},
    }
