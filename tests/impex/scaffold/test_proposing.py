"""What is inferred from a few lines, seen in the tables that the proposal creates."""

import re
import sqlite3
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from inlade.errors import UsageError
from inlade.impex.parser.document import parse_text
from inlade.impex.parser.syntax import ImpexReadOptions
from inlade.impex.scaffold.proposal import propose
from inlade.project.impex_binding import read_binding

VERSION = "$v=catalogVersion(catalog(id[default=shop]),version[default=Staged])[unique=true]\n"


def proposed(*texts, dialect="sqlite"):
    files = [parse_text(text, f"{number}.impex", ImpexReadOptions()) for number, text in enumerate(texts, 1)]
    assert [file.errors for file in files if file.errors] == []
    return propose(files, dialect)


def tables(*texts):
    """Each column with its type, or with the table that it refers to."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(proposed(*texts).schema)
        found = {}
        for (name,) in db.execute("select name from sqlite_master where type = 'table'").fetchall():
            found[name] = dict(db.execute("select name, lower(type) from pragma_table_info(?)", [name]))
            found[name] |= db.execute('select "from", "table" from pragma_foreign_key_list(?)', [name])
        return found


def types(*texts):
    return YAML(typ="safe").load(proposed(*texts).binding).get("types", {})


def test_names_alone_need_no_binding():
    text = """INSERT_UPDATE StockLevel;productCode[unique=true];warehouse(code)[unique=true];status(code);left
        ;7;a;b;3"""
    assert tables(text) == {
        "stock_level": {
            "id": "integer",
            "product_code": "text",
            "warehouse_id": "warehouse",
            "status": "text",
            "left": "integer",
        },
        "warehouse": {"id": "integer", "code": "text"},
    }
    assert proposed(text).binding == "version: 1\n"
    indexes = re.findall(r"index \S+ on (.*);", proposed(text).schema)
    assert indexes == ['"stock_level" ("product_code", "warehouse_id")', '"warehouse" ("code")']


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("a", ["1", "-20", "", "<ignore>"], "integer"),
        ("a", ["1", "0.25", "1,000.5"], "numeric"),
        ("a", ["TRUE", "false"], "boolean"),
        ("a[default=5]", [""], "integer"),
        ("price", ["1"], "numeric"),
        ("a[numberformat=#%]", ["5%"], "numeric"),
        ("a", ["2024-01-02"], "date"),
        ("a", ["2024-01-02", "2024-01-02 10:00"], "timestamp"),
        ("a", ["2024-01-02T10:00Z"], "timestamptz"),
        ("a[dateformat=dd.MM.yyyy]", ["", "30.02.2024"], "date"),
        ("a[dateformat=HH:mm]", ["10:00"], "time"),
        ("a", ["2024-01-02T10:00Z", "2024-01-02 10:00"], "text"),
        ("ean", ["4006381333931"], "text"),
        *[("a", ["1", cell], "text") for cell in ("007", "+49", "12E3", "100,200", "1,4", "true", "1" * 20)],
        ("a", ["01.02.2024"], "text"),
        ("a", [""], "text"),
        ("a[translator=x.Y]", ["1"], "text"),
    ],
)
def test_a_column_loses_nothing(column, cells, expected):
    text = f"INSERT Item;code;{column}\n" + "".join(f";x;{cell}\n" for cell in cells)
    assert [*tables(text)["item"].values()][-1] == expected


def test_numbers_are_read_in_the_locale_of_their_file():
    assert tables("#% impex.setLocale(Locale.GERMAN);\nINSERT Item;a\n;1,4")["item"]["a"] == "numeric"


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("tag(code)", "a,b", ["owner_id", "value", "position"]),
        ("tags(code)", "a", ["owner_id", "value", "position"]),
        ("tag[mode=append]", "a", ["owner_id", "value", "position"]),
        ("tag", "(+)a", ["owner_id", "value", "position"]),
        ("tags(name)[lang=de]", "a", ["owner_id", "language", "value_id", "position"]),
        ("tag", "a->1,b->2", ["owner_id", "key", "value"]),
        ("tag(key(isocode),value(name))", "de->a", ["owner_id", "key_id", "value_id"]),
        ("tag[lang=de]", "a,b", ["owner_id", "language", "tag"]),
    ],
)
def test_what_has_a_table_of_its_own(column, cell, expected):
    found = tables(f"INSERT Item;code;{column}\n;x;{cell}")
    assert [[*columns][1:] for name, columns in found.items() if name.startswith("item_")] == [expected]


def test_a_comma_in_a_name_or_a_text_makes_no_collection():
    found = tables(
        "INSERT Firm;name[unique=true]\n;Smith, Jones\nINSERT Item;maker(name);notes\n;Smith, Jones;a, b"
    )
    assert found["item"] == {"id": "integer", "maker_id": "firm", "notes": "text"}


def test_what_rows_are_found_by_is_in_their_own_table():
    found = tables("INSERT Item;name[lang=en,unique=true];name[lang=de];tags(code)[unique=true]\n;a;b;c,d")
    assert [*found["item"]] == ["id", "name_en", "tags"]
    assert [*found["item_translation"]] == ["id", "owner_id", "language", "name"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("INSERT Item;a(code)\n;x\nINSERT Maker;code[unique=true]\n;x", "maker"),
        ("INSERT Item;a(&m)\n;x\nINSERT Maker;&m\n;x", "maker"),
        ("INSERT Item;a(Maker.code)\n;x", "maker"),
        ("INSERT Item;a(uid)\n;x", "a"),
        ("INSERT Item;a(code)\n;1\nINSERT Maker;code[unique=true]\n;1", "text"),
        ("INSERT Item;a(code)\n;x\n;y\nINSERT Maker;code[unique=true]\n;x", "text"),
        ("INSERT Item;picture(code)\n;x", "media"),
    ],
    ids=["values", "label", "brackets", "undefined", "chance", "enumeration", "platform"],
)
def test_what_a_reference_points_to(text, expected):
    assert [*tables(text)["item"].values()][-1] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("INSERT Item;code\nBook;x", {"Book": "Item"}),
        ("INSERT ClassificationClass;code\n;x", {"ClassificationClass": "Category"}),
        ("INSERT Shoe;code[unique=true]\n;x\nUPDATE Product;code[unique=true]\n;x", {"Shoe": "Product"}),
        (
            VERSION + "INSERT Shoe;code[unique=true];$v\n;x\nINSERT Price;product(code,$v)\n;x",
            {"Shoe": "Product"},
        ),
        (
            "INSERT FlatFee;id\n;x\nINSERT TierFee;id\n;y\nINSERT Plan;fees(id)\n;x,y",
            {"FlatFee": "Fee", "TierFee": "Fee"},
        ),
        ("INSERT Tax;code[unique=true]\n;x\nUPDATE ProductTaxGroup;code[unique=true]\n;x", {}),
    ],
    ids=["first cell", "platform", "updated as", "referred to as", "in one collection", "same code only"],
)
def test_subtypes(text, expected):
    assert {name: own["extends"] for name, own in types(text).items() if "extends" in own} == expected


def test_two_views_of_a_standard_relation_share_its_rows():
    found = types(
        "INSERT Category;code;supercategories(code);categories(code)\n"
        "INSERT CategoryCategoryRelation;source(code);target(code)"
    )
    assert found["Category"]["attributes"]["categories"] == {"type": "Category", "inverse": "supercategories"}
    assert found["CategoryCategoryRelation"] == {
        "table": "category_supercategories",
        "attributes": {"target": "owner_id", "source": "value_id"},
    }


def test_missing_rows_are_listed_once_at_their_first_line():
    first = (
        VERSION
        + "INSERT_UPDATE Product;code[unique=true];$v;supercategories(code,$v)\n;p;;known,lost\n;q;;lost"
    )
    second = (
        VERSION
        + "INSERT_UPDATE Category;code[unique=true];$v\n;known\nUPDATE Product;code[unique=true];$v\n;p\n;r"
    )
    missing = proposed(first, second, "REMOVE Item;unit(code)[unique=true]\n;gone").missing
    version = "catalogVersion.catalog.id=shop, catalogVersion.version=Staged"
    assert list(map(str, missing)) == [
        "1.impex, line 3: Catalog id=shop",
        "1.impex, line 3: CatalogVersion catalog.id=shop, version=Staged",
        f"1.impex, line 3: Category code=lost, {version}",
        f"2.impex, line 6: Product code=r, {version}",
    ]
    assert missing[0].as_json() == {"type": "Catalog", "key": {"id": "shop"}, "path": "1.impex", "line": 3}


def test_a_row_is_not_missing_because_its_parent_is_named_in_another_way():
    text = """INSERT Warehouse;code[unique=true];name
        ;w;West
        INSERT Shelf;code[unique=true];warehouse(code)[unique=true]
        ;s;w
        INSERT Item;shelf(code,warehouse(name))
        ;s:West"""
    assert proposed(text).missing == ()


def test_with_the_seed_only_labels_are_missing():
    text = (
        VERSION
        + 'INSERT Item;product(code,$v);stockLevels(productCode,shelf(id,no));to(&x)\n;a\\:b;"p:c\\:d;:2";y'
    )
    missing = proposed(text, proposed(text).seed).missing
    assert [each.as_json()["key"] for each in missing] == [{"&x": "y"}]


def test_the_binding_names_translators_and_properties(write):
    text = "INSERT Item;a[translator=x.Y];@b[translator=x.MediaDataTranslator]\n;$config-shop.url"
    binding = proposed(text).binding
    assert read_binding(write("b.yaml", binding)).translators == {"Y": "text", "MediaDataTranslator": "text"}
    assert "#   shop.url: ..." in binding


def test_no_files_give_an_empty_proposal():
    proposal = proposed()
    assert (proposal.schema, proposal.missing, proposal.seed) == ("", (), "")


def test_an_unknown_dialect():
    with pytest.raises(UsageError, match="postgresql, sqlite, mysql"):
        proposed(dialect="oracle")
