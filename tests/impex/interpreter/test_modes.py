from datetime import date
from decimal import Decimal

import pytest
from support.impex import outcomes, reasons

from inlade import UsageError

PRODUCTS = """
INSERT_UPDATE Product;code[unique=true];name[lang=en];price;status(code)
;saw;Saw;19.90;approved
;axe;Axe;25;check
"""


def test_insert_update_creates_then_changes_only_what_differs(shop):
    assert outcomes(shop(PRODUCTS)) == {"inserted": 2}
    assert outcomes(shop(PRODUCTS)) == {"unchanged": 2}
    assert outcomes(shop(PRODUCTS.replace("19.90", "19.9").replace("Axe", "Big axe"))) == {
        "updated": 1,
        "unchanged": 1,
    }
    assert shop.rows("select code, name_en, status from product") == [
        ("axe", "Big axe", "check"),
        ("saw", "Saw", "approved"),
    ]


def test_insert_rejects_a_match_and_needs_no_key(shop):
    result = shop("INSERT Unit;code[unique=true]\n;pieces\n;litres\n;litres\nINSERT Unit;code\n;metres")

    assert outcomes(result) == {"inserted": 2, "rejected": 2}
    assert reasons(result) == [(2, "code", "a Unit has this key already", "pieces")]


def test_update_creates_nothing(shop):
    shop(PRODUCTS)

    result = shop("UPDATE Product;code[unique=true];stock\n;saw;4\n;drill;5")

    assert outcomes(result) == {"updated": 1, "rejected": 1}
    assert reasons(result) == [(3, "code", "no Product has this key, and UPDATE creates none", "drill")]


def test_several_matches_need_batchmode(shop):
    shop("INSERT Product;code;status\n;a;old\n;b;old\n;c;new\n;d;gone\n;e;gone")
    text = "UPDATE Product{0};status[unique=true];stock\n;old;7\n;new;1\n"
    text += "REMOVE Product{0};status[unique=true]\n;gone"

    assert outcomes(shop(text.format(""))) == {"updated": 1, "rejected": 2}
    assert outcomes(shop(text.format("[batchmode=true]"))) == {"updated": 1, "unchanged": 1, "deleted": 1}
    assert shop.rows("select code, stock from product") == [("a", 7), ("b", 7), ("c", 1)]


def test_remove_without_a_match_is_a_warning(shop):
    result = shop("REMOVE Unit;code[unique=true];unknown\n;boxes;x\n;crates")

    assert outcomes(result) == {"deleted": 1, "skipped": 1}
    assert result.status == "succeeded"
    assert result.imports[0].warnings[0].startswith("1 REMOVE line matched no row")
    assert shop.rows("select code from unit") == [("pieces",)]


def test_remove_takes_links_and_translations_but_leaves_a_row_that_is_in_use(shop):
    shop("""
INSERT Product;code;unit(code);categories(code);keywords;summary[lang=en]
;saw;pieces;tools,sale;sharp;Cuts
;axe;boxes;tools,toys;;Chops
""")

    result = shop("""
REMOVE Unit;code[unique=true]
;pieces
;boxes
REMOVE Product;code[unique=true]
;saw
REMOVE Category;code[unique=true]
;toys
""")

    assert outcomes(result) == {"deleted": 3, "rejected": 1}
    assert reasons(result) == [(3, None, "rows of product still refer to it", None)]
    assert shop.rows("select summary from product_translation") == [("Chops",)]
    assert shop.db.value("select count(*) from product_categories") == 1
    assert shop.rows("select * from product_keywords") == []


def test_remove_never_cascades_to_rows_that_hold_data_of_their_own(shop):
    shop.db.execute("""
        create table unit_price (
            id integer primary key, unit_id bigint references unit (id) on delete cascade, amount integer
        );
        insert into unit_price (unit_id, amount) select id, 5 from unit where code = 'boxes'
    """)

    assert outcomes(shop("REMOVE Unit;code[unique=true]\n;boxes\n;pieces")) == {"deleted": 1, "rejected": 1}
    assert shop.rows("select amount from unit_price") == [(5,)]


def test_empty_cell_default_and_ignore(shop):
    shop(PRODUCTS)

    shop("""
$sold=status(code)[virtual=true,default=sold]
UPDATE Product;code[unique=true];name[lang=en];price[default=1.5];$sold;name[lang=de]
;saw;<ignore>;;Säge
;axe;;<IGNORE>
""")

    rows = shop.rows("select code, name_en, price, status, name_de from product")
    assert rows == [("axe", None, 25, "sold", None), ("saw", "Saw", Decimal("1.5"), "sold", "Säge")]


def test_empty_cell_leaves_a_mandatory_column_at_its_default_but_clears_nothing(shop):
    text = "INSERT_UPDATE Product;code[unique=true];stock\n;saw;\n;axe;3"

    assert outcomes(shop(text)) == {"inserted": 2}
    assert outcomes(shop(text)) == {"unchanged": 2}
    assert reasons(shop(text.replace("axe;3", "axe;"))) == [
        (3, "stock", "has no value, and the column is mandatory", None)
    ]


def test_empty_key_matches_null(shop):
    text = "INSERT_UPDATE Product;code[unique=true];unit(code)[unique=true];stock\n;saw;;1\n;saw;boxes;2"
    shop(text)

    assert outcomes(shop(text.replace(";;1", ";;5"))) == {"updated": 1, "unchanged": 1}
    assert shop.rows("select stock from product where unit_id is null") == [(5,)]


def test_ignore_key_case_finds_a_row_and_keeps_its_spelling(shop):
    shop(PRODUCTS)

    result = shop("""
INSERT_UPDATE Product;code[unique=true,ignoreKeyCase=true];unit(code)[ignoreKeyCase=true]
;SAW;Boxes
""")

    assert outcomes(result) == {"updated": 1}
    assert shop.rows("select code from product where unit_id is not null") == [("saw",)]


def test_later_lines_win(shop):
    text = "INSERT_UPDATE Product;code[unique=true];stock\n;saw;1\n;saw;2\n"
    text += "UPDATE Product;code[unique=true];stock\n;saw;3"

    assert outcomes(shop(text)) == {"superseded": 1, "inserted": 1, "updated": 1}
    assert outcomes(shop(text)) == {"superseded": 1, "unchanged": 2}
    assert shop.rows("select stock from product") == [(3,)]


def test_a_line_that_breaks_a_constraint_is_rejected_even_if_a_later_one_mends_it(shop):
    result = shop(f"""
INSERT_UPDATE Product;code[unique=true];stock;name[lang=en];price
;saw;-1;Saw
;saw;1;<ignore>
;axe;1;{"x" * 41}
;adze;1;;1.005
;awl;many
""")

    assert outcomes(result) == {"inserted": 1, "rejected": 4}
    assert [(line, column) for line, column, *_ in reasons(result)] == [
        (2, "stock"),
        (4, "name[lang=en]"),
        (5, "price"),
        (6, "stock"),
    ]
    assert shop.rows("select code, name_en from product") == [("saw", None)]


def test_keys_can_be_swapped_through_a_third(shop):
    before = dict(shop.rows("select code, id from unit"))
    shop(f"""
UPDATE Unit;pk[unique=true];code
;{before["pieces"]};spare
;{before["boxes"]};pieces
;{before["pieces"]};boxes
""")

    assert dict(shop.rows("select code, id from unit")) == {
        "pieces": before["boxes"],
        "boxes": before["pieces"],
    }


def test_locale_and_patterns(shop):
    result = shop("""
#% impex.setLocale(Locale.GERMAN);
INSERT Product;code;price;online[dateformat=dd.MM.yyyy]
;saw;1.019,90;31.01.2027
;axe;10.02;01.02.2027
;awl;1;30.02.2027
""")

    assert [(line, column) for line, column, *_ in reasons(result)] == [(4, "price"), (5, "online")]
    [(price, online)] = shop.rows("select price, online from product")
    assert (float(price), str(online)) == (1019.9, str(date(2027, 1, 31)))


def test_an_attribute_that_is_named_twice_must_agree(lite_shop):
    result = lite_shop("""
INSERT_UPDATE Product;code[unique=true];stock;stock;code
;saw;1;1;saw
;axe;1;2;axe
;awl;<ignore>;3;awl
;adze;1;1;other
""")

    assert outcomes(result) == {"inserted": 2, "rejected": 2}
    assert lite_shop.rows("select code, stock from product") == [("awl", 3), ("saw", 1)]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("INSERT Prodcut;code", "The type Prodcut has no table prodcut"),
        ("INSERT Product;code;stok", "Did you mean stock?"),
        ("INSERT Product;code;name[lang=fr]", "has no column name_fr"),
        ("INSERT Product;code;unit(name)", "A unit cannot be found by name"),
        ("INSERT Product;code;unit(Catalog.code)", "refers to unit"),
        ("INSERT Product;code;status[mode=append]", "holds one value"),
        ("INSERT Product;code;online[dateformat=qq]", "qq"),
        ("UPDATE Product;code;stock", "needs a key"),
        ("UPDATE Product;categories(code)[unique=true]", "cannot be a key"),
        ("INSERT Product;code;status[translator=com.shop.Mine]", "give Mine a Python function"),
        ("INSERT Product;code;status[default=$config-state]", "state"),
    ],
)
def test_a_header_that_does_not_fit_stops_the_run_before_any_write(lite_shop, header, message):
    with pytest.raises(UsageError, match=r"a\.impex, line 3: ") as raised:
        lite_shop(f"INSERT Unit;code\n;litres\n{header}\n;saw;1")

    assert message in str(raised.value)
    assert len(lite_shop.rows("select * from unit")) == 2


def test_a_run_of_nothing_but_rejects_fails(lite_shop):
    result = lite_shop("UPDATE Unit;code[unique=true]\n;crates")

    assert result.status == "failed"
    assert "Every line was rejected" in result.imports[0].error


def test_a_warning_goes_with_the_table_of_its_line(lite_shop):
    result = lite_shop("INSERT Unit;code\n;litres\nINSERT Catalog;code\n;mall;surplus")

    assert [len(each.warnings) for each in result.imports] == [0, 1]
