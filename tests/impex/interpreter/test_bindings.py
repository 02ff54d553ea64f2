import pytest
from support.impex import outcomes, reasons

from inlade import UsageError

ITEMS = """
create table languages (id integer primary key, isocode varchar(5) unique);
create table items (
    id integer primary key, kind varchar(10) not null, sku varchar(20) unique, colour varchar(20),
    base bigint references items (id)
);
create table item_texts (
    item bigint references items (id), lang bigint references languages (id), title varchar(40)
);
insert into languages (isocode) values ('de')
"""
BINDING = """
types:
  Product:
    table: items
    discriminator: kind
    translations: {table: item_texts, language: lang}
    attributes:
      code: sku
      name: title
      ean: {ignore: true}
  Variant: {extends: Product, value: V, attributes: {color: colour, baseProduct: base}}
  Shoe: {extends: Variant}
"""
MEDIA = (
    "INSERT Media;code;@media[translator=de.shop.MediaDataTranslator];"
    "body[translator=FileLoaderValueTranslator]\n"
)


def test_names_subtypes_and_translations(run):
    run.db.execute(ITEMS)

    result = run(
        """
INSERT_UPDATE Product;code[unique=true];name[lang=de];ean
;shirt;Hemd;123
Variant;red
Shoe;boot
Shoe;shirt
Hat;cap
UPDATE Variant;code[unique=true];color;baseProduct(code)
;red;Red;shirt
;boot;Black
;shirt;Blue
UPDATE Product;code[unique=true];name[lang=fr]
;shirt;Chemise
""",
        binding=BINDING,
    )

    assert [(line, reason[:31]) for line, _, reason, _ in reasons(result)] == [
        (5, "the stored row is no Shoe, and "),
        (6, "The type Hat has no table hat. "),
        (10, "no Variant has this key, and UP"),
        (12, "no languages with this isocode"),
    ]
    assert run.rows("select sku, kind, colour from items") == [
        ("boot", "Shoe", "Black"),
        ("red", "V", "Red"),
        ("shirt", "Product", None),
    ]
    assert run.rows("select title from item_texts") == [("Hemd",)]
    assert outcomes(run("REMOVE Product;code[unique=true]\n;shirt\n;red", binding=BINDING)) == {"deleted": 2}
    assert run.rows("select * from item_texts") == []


def test_properties_come_from_the_binding_or_the_options(lite_shop):
    text = "INSERT Unit;code\n;$config-a\n;$config-b"

    lite_shop(text, binding="properties: {a: one, b: two}", properties={"b": "three"})

    assert lite_shop.rows("select code from unit where id > 2") == [("one",), ("three",)]


def test_files_are_read_only_from_the_named_folder(run, write, tmp_path):
    blob = {"postgresql": "bytea"}.get(run.db.kind, "blob")
    run.db.execute(f"create table media (id integer primary key, code varchar(10), media {blob}, body text)")
    write("files/images/a.png", b"\x89PNG\x00")
    write("files/a.txt", "\ufeffGrüße\r\n")
    secret = write("secret.txt", "secret")
    (tmp_path / "files" / "link.txt").symlink_to(secret)
    lines = [
        ";good;jar:de.shop.Setup&/images/a.png;file:a.txt",
        ";up;../secret.txt",
        ";link;link.txt",
        f";absolute;file:{secret}",
        ";binary;;images/a.png",
    ]

    result = run(MEDIA + "\n".join(lines), files=tmp_path / "files")

    assert outcomes(result) == {"inserted": 1, "rejected": 4}
    assert [(bytes(data), text) for data, text in run.rows("select media, body from media")] == [
        (b"\x89PNG\x00", "Grüße\r\n")
    ]
    with pytest.raises(UsageError, match="--files"):
        run(MEDIA + lines[0])


def test_python_functions_stand_for_translators_and_decorators(lite_shop, write):
    write(
        "steps.py",
        """
from decimal import Decimal
import inlade

def upper(cell, modifiers):
    return cell.upper() + modifiers.get("suffix", "")

def cents(cell, modifiers):
    if cell == "free":
        raise inlade.Reject("nothing is free")
    return Decimal(int(cell)) / 100
""",
    )
    binding = """
locale: de
translators: {Upper: "steps:upper", com.shop.Cents: "steps:cents", Plain: text, Unwanted: ignore}
"""
    header = (
        "INSERT Product;code[cellDecorator=com.shop.Upper,suffix=!];price[translator=com.shop.Cents];"
        "status[translator=Plain];other[translator=Unwanted]\n"
    )

    result = lite_shop(header + ";saw;1990;new;x\n;axe;free", binding=binding)
    failed = lite_shop(header + ";awl;1\n;adze;much", binding=binding)

    assert reasons(result) == [(3, "price", "nothing is free", "free")]
    assert "The function for Cents raised ValueError on 'much'" in failed.imports[0].error
    assert lite_shop.rows("select code, price, status from product") == [("SAW!", 19.9, "new")]
