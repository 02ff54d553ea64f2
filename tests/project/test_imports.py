"""The keys of an import."""

from pathlib import Path

import pytest

from inlade.model.definitions import (
    ColumnRule,
    Duplicates,
    Empty,
    FillDown,
    Filtered,
    Hooks,
    IfUnknown,
    ImportDefinition,
    Limit,
    LookupRule,
    Mode,
    NewColumns,
    NodePart,
    Overwrite,
    Partitions,
    PathRule,
    Prune,
    Split,
    Unpivot,
)
from inlade.model.feeds import ReadOptions
from inlade.model.guards import Guard
from inlade.model.sources import FileFeed
from inlade.model.tables import TableName
from inlade.project.definitions import Place
from inlade.project.hooks import HookReference
from inlade.project.reader import read_project
from inlade.sources.paths import find_files

EVERY_KEY = Path(__file__).with_name("every_key.yaml").resolve()


def test_every_key_reaches_the_definition():
    found, folder = read_project(EVERY_KEY), EVERY_KEY.parent
    assert found.problems == ()
    stock = found.imports["stock"]
    site = ColumnRule(source="site")
    assert stock.definition == ImportDefinition(
        name="stock",
        table=TableName("stock_level", "sales"),
        read=ReadOptions(
            format="csv",
            delimiter=";",
            encoding="windows-1252",
            header_row=3,
            quote="none",
            column_names=("sku", "qty"),
            sheet="2",
            records="data.items",
            widths=("sku:10", "qty:11-15"),
            nulls=("NULL", "N/A"),
            decimal=",",
            thousands=".",
            percent="fraction",
            currency="EUR",
            date_format="DD.MM.YYYY",
            timezone="Europe/Berlin",
            verbatim=True,
            keep_totals=True,
            escape="\\",
            short_rows="pad",
            footer_rows=2,
            record_types=(("H", ("number:8", "day:10")), ("T", ())),
        ),
        mode=Mode.INSERT,
        key=("product_id", "warehouse_id"),
        key_ignores_case=True,
        key_nulls_match=True,
        columns={
            "note": ColumnRule(source="Größe"),
            "internal": ColumnRule(ignored=True),
            "supplier_id": ColumnRule(lookup=LookupRule((("code", ColumnRule(constant="ACME")),))),
            "uid": ColumnRule(sql="uuid()", insert_only=True),
            "number": ColumnRule(sequence="stock_numbers", insert_only=True),
            "available": ColumnRule(sql="on_hand::int - reserved::int"),
            "active": ColumnRule(
                source="flag",
                default="true",
                values={"Y": "true", "N": "false", "?": None},
                empty=Empty.KEEP,
                overwrite=Overwrite.ALWAYS,
            ),
            "price": ColumnRule(
                decimal=".",
                thousands=",",
                percent="fraction",
                currency="USD",
                rounding=True,
                insert_only=True,
            ),
            "counted_at": ColumnRule(date_format="%m/%d/%Y", timezone="UTC"),
            "category_id": ColumnRule(
                lookup=LookupRule(
                    (("name", ColumnRule(source="category")),),
                    path=PathRule(" > ", "name", "up", "0", {"url": NodePart.SLUG}),
                )
            ),
            "warehouse_id": ColumnRule(
                lookup=LookupRule(
                    (("code", site),), TableName("warehouse", "sales"), "id", True, {"name": site}
                ),
                if_unknown=IfUnknown.CREATE,
            ),
        },
        duplicates=Duplicates.REJECT,
        empty=Empty.BLANK,
        new_columns=NewColumns.FAIL,
        create=True,
        where="sku <> 'TEST'",
        checks={"positive": "on_hand::int >= 0"},
        split=Split("site", "|"),
        newer="counted_at",
        prune=Prune(
            scope={"supplier_id": "ACME"},
            within=("product_id",),
            limit=Limit(10, percent=True),
            max_shrink=Limit(500),
            allow_empty=True,
            filtered=Filtered.ABSENT,
            set={"state": "gone"},
            restore={"state": "listed"},
        ),
        cascade=True,
        version_column="version",
        touch_column="updated_at",
        max_rejects=Limit(2.5, percent=True),
        max_refusals=50,
        rejects_file=folder / "out" / "rejects.csv",
        partitions=Partitions(4),
        writers=2,
        bulk_fk_check=True,
        renamed_from="old_stock",
        guards_off=frozenset({Guard.COLUMNS}),
        hooks=Hooks(
            *(
                HookReference(folder, f"hooks:{name}")
                for name in ("row", "batch", "before", "changes", "after")
            ),
            HookReference(folder, "app.hooks:reject"),
        ),
    )
    assert stock.definition.mode is Mode.INSERT
    assert stock.source == FileFeed((f"{folder}/feeds/stock-*.csv", f"{folder}/late.csv"), "newest")
    assert (stock.connection, stock.tags) == ("erp", ("inventory", "nightly"))
    assert (stock.order, stock.memory_limit) == (-5, "512MB")


def test_keys_left_out_take_the_defaults_of_the_model(stock, tmp_path):
    found = stock("")
    assert found.definition == ImportDefinition("stock", TableName("stock"))
    assert found.source == FileFeed((str(tmp_path / "stock.csv"),), None)
    assert (found.tags, found.order, found.memory_limit) == ((), 0, None)


@pytest.mark.parametrize(
    ("keys", "field", "value"),
    [
        ("key: sku", "key", ("sku",)),
        ("key: sku, site", "key", ("sku", "site")),
        ("key: ['a,b', 2024]", "key", ("a,b", "2024")),
        ("key: {ignore_case: yes}", "key_ignores_case", True),
        ("empty: null", "empty", Empty.NULL),
        ("empty: ~", "empty", Empty.NULL),
        ("empty: 'null'", "empty", Empty.NULL),
        ("mode: Append", "mode", Mode.APPEND),
        ("strict: true", "new_columns", NewColumns.FAIL),
        ("new_columns: add", "new_columns", NewColumns.ADD),
        ("partitions: 3", "partitions", Partitions(3)),
        ("partitions: auto", "partitions", Partitions()),
        ("partitions: {max: 3, by: {key: [a, b]}}", "partitions", Partitions(None, 3, ("a", "b"))),
        ("partitions: {by: {size: 5}}", "partitions", Partitions(size=5)),
        ("fill_down: [a, b]", "fill_down", FillDown(("a", "b"))),
        ("fill_down: {columns: a, within: b}", "fill_down", FillDown(("a",), ("b",))),
        ("unpivot: {columns: [a], name: n, value: v}", "unpivot", Unpivot((("a", "a"),), "n", "v")),
        ("unpivot: {columns: {a: 01}, name: n, value: v}", "unpivot", Unpivot((("a", "01"),), "n", "v")),
        ("split: tags", "split", Split("tags", ",")),
        ("split: {column: tags, separator: ' '}", "split", Split("tags", " ")),
        ("prune: true", "prune", Prune()),
        ("prune: false", "prune", None),
        ("prune: {cascade: true}", "cascade", True),
        ("prune: {set: {gone_at: now(), note: ~}}", "prune", Prune(set={"gone_at": "now()", "note": None})),
        ("max_rejects: 0", "max_rejects", Limit(0)),
        ("columns:\n  # a: b", "columns", {}),
        ("where: |\n  a = 1\n  and b = 2", "where", "a = 1\nand b = 2"),
        ('into: shop."a.b"', "table", TableName("a.b")),
        ('into: shop."s.t"."say ""x"""', "table", TableName('say "x"', "s.t")),
        ("into: shop.Order Lines", "table", TableName("Order Lines")),
        ("from: {path: a.csv, null: NULL}", "read", ReadOptions(nulls=("NULL",))),
        (
            "from: {path: a.csv, null: [null, 00, '', \\N]}",
            "read",
            ReadOptions(nulls=("null", "00", "", "\\N")),
        ),
        (
            'from: {path: a.csv, delimiter: "\\t", thousands: ""}',
            "read",
            ReadOptions(delimiter="\t", thousands=""),
        ),
    ],
)
def test_short_forms(stock, keys, field, value):
    assert getattr(stock(keys).definition, field) == value


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ("colums: {}", 5, "Unknown key colums in imports.stock. Did you mean columns?"),
        ("max-rejects: 1", 5, "Did you mean max_rejects?"),
        ("delimiter: ;", 5, "It belongs under `from`"),
        ("from:\n  path: a\n  sheet_name: b", 7, "Choose from source, connection, python, path"),
        ("from:\n  pick: all", 5, "imports.stock.from needs `path`, `source`"),
        ("from: []", 5, "imports.stock.from is an empty list."),
        ("from: sftp://me:a/b@example.com/a.csv", 5, "Percent-encode"),
        ("from:\n  path: a.csv\n  ssh_key: b", 7, "is for files at a URL"),
        ("from:\n  path: a\n  delimiter: |\n  pick: all", 7, "starts with | or >"),
        ("from: {path: a, format: cvs}", 5, "cannot be 'cvs'. Choose from csv"),
        ("from: {path: a, decimal: ;}", 5, "takes '.' or ','"),
        ("from: {path: a, header_row: 0}", 5, "a whole number from 1, not 0."),
        ("mode: upsrt", 5, "imports.stock.mode cannot be 'upsrt'. Did you mean upsert?"),
        ("mode: [insert]", 5, "takes one value, not a list."),
        ("empty:", 5, "imports.stock.empty has no value."),
        ("where: null", 5, "cannot be null"),
        ("where: ' '", 5, "is empty."),
        ("create: maybe", 5, "takes true or false, not 'maybe'."),
        ("into: stock", 5, "takes CONNECTION.[SCHEMA.]TABLE, not 'stock'."),
        ("into: shop..stock", 5, "takes CONNECTION."),
        ("into: shop.a.b.c", 5, "A name with a dot needs double quotes."),
        ("into: shpo.stock", 5, "the connection shpo, which is not defined. Did you mean shop?"),
        ("key: a,,b", 5, "an empty name"),
        ("key: [a, a]", 5, "imports.stock.key names 'a' twice."),
        ("columns:\n  - a: b", 5, "Check for a dash"),
        ("max_rejects: 101%", 5, "such as 100 or 5%, not '101%'."),
        ("writers: 1.5", 5, "a whole number from 1, not '1.5'."),
        ("partitions: many", 5, ", or auto, not 'many'."),
        ("partitions: {count: 2, by: size}", 5, "or {size: ROWS}, not 'size'."),
        ("partitions: {by: {size: 2, key: a}}", 5, "cannot go with `key`. Keep one of them."),
        ("partitions: 257", 5, "write by: {size: ROWS}."),
        ("memory_limit: 512", 5, "a size from 256MB"),
        ("transform: hooks.clean", 5, "takes MODULE:FUNCTION"),
        ("transform: hooks.py:clean", 5, "takes MODULE:FUNCTION"),
        ("new_columns: add\nstrict: true", 6, "contradicts `new_columns: add`."),
        ("cascade: true\nprune:\n  cascade: false", 7, "prune.cascade contradicts"),
        ("prune: true\nmode: append", 5, "needs the mode upsert, insert or update, not append."),
        ("prune: true\nmode: delete", 5, "not delete."),
        ("prune: true\nfrom: a*.csv", 5, "pick: all"),
        ("prune: true\nfrom: [a.csv, b.csv]", 5, "pick: all"),
        ("prune: true\nfrom: .", 5, "pick: all"),
        ("prune: true\nfrom: not-yet/", 5, "pick: all"),
        ("prune: true\nfrom: {path: a*, pick: each}", 5, "cannot go with `pick: each`"),
        ("mode: replace\nfrom: {path: a*, pick: each}", 5, "cannot be replace with `pick: each`"),
        ("prune:", 5, "has no value"),
        ("prune:\n  scope:\n  max: 5", 6, "imports.stock.prune.scope names no column."),
        ("prune:\n  set: {}", 6, "names no column."),
        ("prune:\n  scope:\n    supplier:", 7, "scope.supplier has no value."),
        ("prune:\n  restore: {a: 1}", 6, "names a, which `set` does not."),
    ],
)
def test_a_mistake_is_named_with_its_line(problem, keys, line, message):
    found = problem(keys)
    assert found.startswith(f"inlade.yaml:{line}: ")
    assert message in found


def test_nested_keys_have_their_lines(stock):
    found = stock("""
        into: shop.stock
        columns:
          a: b
          warehouse_id:
            lookup: code
        checks:
          positive: a > 0
        key:
          - a
          - b
    """)
    assert found.place == Place("inlade.yaml", 4)
    assert {keys: place.line for keys, place in found.places.items()} == {
        ("into",): 5,
        ("columns",): 6,
        ("columns", "a"): 7,
        ("columns", "warehouse_id"): 8,
        ("columns", "warehouse_id", "lookup"): 9,
        ("checks",): 10,
        ("checks", "positive"): 11,
        ("key",): 12,
        ("key", "0"): 13,
        ("key", "1"): 14,
        ("from",): 15,
    }
    assert str(found.place_of("columns", "other")) == "inlade.yaml:6"
    assert found.place_of("where") == found.place


@pytest.mark.parametrize("path", ["a*.csv", "a[1].csv", ".", "../shop*/a?1?.csv"])
def test_brackets_in_real_names_are_no_wildcards(write, path):
    feed = write("shop [old]/a[1].csv", "")
    text = f"version: 1\nconnections: {{a: a.db}}\nimports: {{b: {{into: a.b, from: '{path}'}}}}"
    paths = read_project(write("shop [old]/inlade.yaml", text)).imports["b"].source.paths
    assert find_files(paths) == [str(feed)]
