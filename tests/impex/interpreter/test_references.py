from support.impex import outcomes, reasons, rejects_of

VERSIONS = (
    "select p.code, v.version from product p left join catalog_version v on v.id = p.catalog_version_id"
)
PARENTS = "select c.code, p.code from category c join category p on p.id = c.parent_id"


def test_nested_references_take_their_defaults(shop):
    result = shop("""
$cv=catalogVersion(catalog(code[default=shop]),version[default=Staged])[unique=true]
INSERT_UPDATE Product;code[unique=true];$cv
;saw;
;saw;shop:Online
;axe;shop
;awl;mall:Staged
;awl;shop:Draft
""")

    assert shop.rows(VERSIONS) == [("axe", "Staged"), ("saw", "Online"), ("saw", "Staged")]
    assert reasons(result) == [
        (6, "catalogVersion", "no catalog with this code", "mall"),
        (7, "catalogVersion", "no catalog_version with this catalog, version", "shop:Draft"),
    ]


def test_a_reference_without_brackets_is_a_primary_key(shop):
    boxes = shop.db.value("select id from unit where code = 'boxes'")

    result = shop(f"INSERT Product;code;unit\n;saw;{boxes}\n;axe;999")

    assert shop.rows("select code, unit_id from product") == [("saw", boxes)]
    assert reasons(result) == [(3, "unit", "no unit with this id", "999")]


def test_an_ambiguous_reference_is_rejected(shop):
    result = shop("""
INSERT Product;code;catalogVersion(version)
;saw;Staged
INSERT CatalogVersion;catalog(code);version
;mall;Staged
INSERT Catalog;code
;mall
;outlet
INSERT CatalogVersion;catalog(code);version
;outlet;Staged
INSERT Product;code;catalogVersion(version)
;axe;Staged
""")

    assert reasons(result) == [
        (11, "catalogVersion", "more than one catalog_version with this version", "Staged")
    ]
    assert shop.rows(VERSIONS) == [("saw", "Staged")]


def test_lines_wait_for_later_ones_however_deep(shop):
    lines = "".join(f";c{n};c{n + 1}\n" for n in range(60))
    text = f"INSERT_UPDATE Category;code[unique=true];parent(code)\n{lines};c60;"

    assert outcomes(shop(text)) == {"inserted": 61}
    assert shop.rows(PARENTS) == sorted((f"c{n}", f"c{n + 1}") for n in range(60))
    assert outcomes(shop(text)) == {"unchanged": 61}


def test_a_line_that_waited_does_not_win_over_later_ones(shop):
    text = """
INSERT_UPDATE Product;code[unique=true];unit(code);stock;keywords
;saw;litres;1;a,b
INSERT_UPDATE Product;code[unique=true];stock;keywords[mode=merge]
;saw;2;c
INSERT_UPDATE Unit;code[unique=true]
;litres
"""
    shop(text)

    assert shop.rows("select stock from product where unit_id is not null") == [(2,)]
    assert shop.db.rows("select value from product_keywords order by position") == [("a",), ("b",), ("c",)]
    assert outcomes(shop(text)) == {"unchanged": 3}


def test_a_remove_that_waited_spares_a_row_that_a_later_line_names(shop):
    shop("INSERT Product;code;unit(code)\n;saw;boxes")

    result = shop("""
REMOVE Unit;code[unique=true]
;boxes
REMOVE Product;code[unique=true]
;saw
INSERT_UPDATE Unit;code[unique=true]
;boxes
""")

    assert outcomes(result) == {"superseded": 1, "deleted": 1, "unchanged": 1}
    assert len(shop.rows("select * from unit")) == 2


def test_rows_may_refer_to_each_other_and_to_themselves(shop):
    result = shop("""
INSERT Category;code[unique=true];parent(code)
;a;b
;b;a
;self;self
;x;y
;y;nowhere
""")

    assert outcomes(result) == {"inserted": 3, "rejected": 2}
    assert shop.rows(PARENTS) == [("a", "b"), ("b", "a"), ("self", "self")]
    assert shop.rows("select code from category where code in ('x', 'y')") == []


def test_labels_point_forward_and_across_files(shop):
    result = shop(
        """
INSERT Product;code;unit(&u);categories(&c)
;saw;litre;first,second
INSERT_UPDATE Unit;&u;code[unique=true]
;litre;litres
;litre;gallons
INSERT_UPDATE Category;code[unique=true];&c
;tools;first
""",
        "INSERT Category;&c;code;parent(&c)\n;second;saws;first\nINSERT Product;code;unit(&c)\n;axe;first",
    )

    assert reasons(result) == [
        (4, "unit", "labels a row of category, not of unit", "first"),
        (5, "&u", "labels another row of this file already", "litre"),
    ]
    assert shop.rows(PARENTS) == [("saws", "tools")]
    assert shop.db.value("select count(*) from product_categories") == 2


def test_rejects_run_again_once_mended_with_their_labels_and_locale(shop):
    result = shop("""
$unit=unit(code)
#% impex.setLocale(Locale.GERMAN);
INSERT Category;&c;code
;new;saws
INSERT Product;code;$unit;price;categories(&c);name[lang=en]
;saw;pieces;1,5;new
;axe;peices;2,5;new;"A; ""big""
one"
""")
    rejects = rejects_of(result)
    text = rejects.read_text(encoding="utf-8")
    assert "a.impex, line 7: unit: no unit with this code ('peices')" in text
    mended = shop(text.replace(";peices", ";pieces"))

    assert outcomes(mended) == {"inserted": 1, "unchanged": 1}
    assert shop.rows("select name_en, price from product where code = 'axe'") == [('A; "big"\none', 2.5)]
    assert shop.db.value("select count(*) from product_categories") == 2


def test_a_reference_without_a_foreign_key_names_its_type(shop):
    shop.db.execute(
        "create table note (id integer primary key, body varchar(20), owner bigint, unit_id bigint)"
    )

    shop("INSERT Note;body;owner(Category.code);unit(code)\n;hello;toys;boxes")

    assert shop.rows("""
        select c.code, u.code from note join category c on c.id = owner join unit u on u.id = unit_id
    """) == [("toys", "boxes")]


def test_a_few_lines_find_their_rows_in_a_large_table(shop):
    shop("INSERT Category;code\n" + "".join(f";c{n}\n" for n in range(1500)))
    shop.db.execute("analyze table category" if shop.db.kind == "mysql" else "analyze")
    text = "INSERT_UPDATE Category;code[unique=true];parent(code)\n;c1;c2\n;new;c1400\n;c3;new\n;c4;gone"

    assert outcomes(shop(text)) == {"inserted": 1, "updated": 2, "rejected": 1}
    assert shop.rows(PARENTS) == [("c1", "c2"), ("c3", "new"), ("new", "c1400")]
