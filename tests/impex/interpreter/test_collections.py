import json

import pytest
from support.impex import Runner, outcomes, reasons

CATEGORIES = "select code from product_categories join category on id = category_id"
KEYWORDS = "select value from product_keywords order by position"


@pytest.mark.parametrize(
    ("modifiers", "cell", "expected"),
    [
        ("", "sale, toys, sale,", ["sale", "toys"]),
        ("", "", []),
        ("", "<ignore>", ["tools", "toys"]),
        ("[default=sale]", "", ["sale"]),
        ("[mode=append]", "toys,sale", ["sale", "tools", "toys"]),
        ("[mode=append]", "", ["tools", "toys"]),
        ("[mode=remove]", "toys,sale", ["tools"]),
        ("", "(+)sale,(-)tools", ["sale", "toys"]),
        ("[collection-delimiter=|,ignoreNull=true]", "sale||tools", ["sale", "tools"]),
    ],
)
def test_modes_of_a_set_of_references(lite_shop, modifiers, cell, expected):
    lite_shop("INSERT Product;code;categories(code)\n;saw;tools,toys")
    text = f"UPDATE Product;code[unique=true];categories(code){modifiers}\n;saw;{cell}"

    assert "rejected" not in outcomes(lite_shop(text))
    assert [code for (code,) in lite_shop.rows(CATEGORIES)] == expected
    assert outcomes(lite_shop(text)) == {"unchanged": 1}


def test_a_list_keeps_its_order_and_its_repeats(shop):
    def keywords(cell):
        shop(f"INSERT_UPDATE Product;code[unique=true];keywords\n;saw;{cell}")
        return ",".join(value for (value,) in shop.db.rows(KEYWORDS))

    assert keywords("b,a,b") == "b,a,b"
    assert keywords("a,b,c") == "a,b,c"
    assert keywords("(+)a") == "a,b,c,a"
    assert keywords("(+?)b,d") == "a,b,c,a,d"
    assert keywords("(-)a") == "b,c,d"


def test_unique_positions_can_be_swapped(shop):
    shop.db.execute("create unique index in_order on product_keywords (product_id, position)")
    shop("INSERT Product;code;keywords\n;saw;a,b,c")

    assert outcomes(shop("UPDATE Product;code[unique=true];keywords\n;saw;c,b,a")) == {"updated": 1}
    assert shop.db.rows(KEYWORDS) == [("c",), ("b",), ("a",)]


def test_a_line_is_written_whole_or_not_at_all(shop):
    result = shop(
        "INSERT Product;code;keywords;categories(code)\n;saw;a;tools,gone\n;axe;b;tools,,toys\n;awl;c"
    )

    assert reasons(result) == [
        (2, "categories", "no category with this code", "gone"),
        (3, "categories", "has an empty element, which ignoreNull=true would drop", None),
    ]
    assert shop.rows("select code from product") == [("awl",)]
    assert shop.db.rows(KEYWORDS) == [("c",)]


def test_links_that_one_line_drops_and_the_next_adds_are_not_written(shop):
    text = """
INSERT_UPDATE Product;code[unique=true];keywords
;saw;a
UPDATE Product;code[unique=true];keywords[mode=append]
;saw;b
"""
    shop(text)
    before = shop.rows("select * from product_keywords")

    assert outcomes(shop(text)) == {"unchanged": 2}
    assert shop.rows("select * from product_keywords") == before


def test_translations_leave_other_languages_alone(shop):
    shop(
        "INSERT Product;code;summary[lang=en];summary[lang=de];remarks[lang=de];summary[lang=fr]\n"
        ";saw;Cuts;Sägt;Neu;"
    )

    shop("UPDATE Product;code[unique=true];summary[lang=de];remarks\n;saw;;Sharp")

    assert shop.rows("select language, summary, remarks from product_translation") == [
        ("de", None, "Neu"),
        ("en", "Cuts", "Sharp"),
    ]


def test_a_map_in_a_link_table(shop):
    shop.db.execute("""
        create table sizes (product bigint references product (id), name varchar(10), amount integer)
    """)
    binding = "types: {Product: {attributes: {sizes: {link: sizes, key: name, column: amount}}}}"

    def sizes(cell):
        shop(f"INSERT_UPDATE Product;code[unique=true];sizes[map-delimiter=|]\n;saw;{cell}", binding=binding)
        return dict(shop.rows("select name, amount from sizes"))

    assert sizes("w->1|h->2") == {"w": 1, "h": 2}
    assert sizes("(+)w->3|d->4") == {"w": 3, "h": 2, "d": 4}
    assert sizes("(+?)w->9|(-)h") == {"w": 3, "d": 4}
    assert sizes("d->5") == {"d": 5}


def test_both_sides_of_a_relation(shop):
    binding = """
types:
  Category:
    attributes:
      products: {type: Product, inverse: categories}
      children: {type: Category, inverse: parent}
"""
    shop("INSERT Product;code;categories(code)\n;saw;toys,sale\n;axe")
    text = "UPDATE Category;code[unique=true];products(code);children(code)\n;toys;axe;{}"
    shop(text.format("tools,sale"), binding=binding)
    shop(text.format("sale"), binding=binding)

    assert shop.rows("""
        select p.code, c.code from product_categories
        join product p on p.id = product_id join category c on c.id = category_id
    """) == [("axe", "toys"), ("saw", "sale")]
    assert shop.rows("select code from category where parent_id is not null") == [("sale",)]


@pytest.mark.slow
def test_json_holds_lists_and_maps(run):
    json_type = "jsonb" if run.db.kind == "postgresql" else "json"
    run.db.execute(f"create table page (id integer primary key, code varchar(10), settings {json_type})")

    def settings(cell):
        text = f"INSERT_UPDATE Page;code[unique=true];settings\n;home;{cell}"
        run(text)
        if not cell.startswith("(+)"):
            assert outcomes(run(text)) == {"unchanged": 1}
        stored = run.db.value("select settings from page")
        return json.loads(stored) if isinstance(stored, str) else stored

    assert settings("a,b") == ["a", "b"]
    assert settings("(+)c") == ["a", "b", "c"]
    assert settings("zz->1,a->2") == {"zz": "1", "a": "2"}
    assert settings("(-)zz") == {"a": "2"}
    assert settings('"{""n"": 1.50}"') == {"n": 1.5}
    assert settings("(+)m->x") == {"n": 1.5, "m": "x"}
    assert settings("") is None


def test_arrays_hold_lists(pg, tmp_path):
    pg.execute("create table page (id integer primary key, code text, sizes integer[], tags text[])")
    run = Runner(pg, tmp_path)
    text = "INSERT_UPDATE Page;code[unique=true];sizes;tags(code)[mode=merge]\n;home;{}"
    run(text.format("1,2;a b"))

    assert outcomes(run(text.format("1,2;a b"))) == {"unchanged": 1}
    assert outcomes(run(text.format("(-)1;NULL,a b\n;other;x"))) == {"updated": 1, "rejected": 1}
    assert pg.rows("select sizes, tags from page") == [([2], ["a b", "NULL"])]
