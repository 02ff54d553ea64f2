"""A binding's YAML file, and what is said of its mistakes."""

from pathlib import Path

import pytest

from inlade.errors import UsageError
from inlade.impex.binding import AttributeBinding, Binding, Translations, Treatment, TypeBinding
from inlade.model.tables import TableName
from inlade.project.impex_binding import read_binding

EVERY_KEY = """\
version: 1
x-note: the user's own
properties: {site.name: Shop, port: 08080, blank: ""}
locale: de-ch
timezone: Europe/Zurich
files: ../media
translators:
  com.shop.PriceTranslator: text
  StockTranslator: Ignore
types:
  Product:
    table: shop.items
    discriminator: kind
    translations: {table: item_texts, owner: item, language: lang}
    attributes:
      Code: sku
      name[lang=DE]: german
      "@media": {ignore: true}
      labels: {link: item_labels, column: label, type: Label, owner: item, key: k, position: at, language: l}
      variants: {type: Variant, inverse: baseProduct}
  Variant: {extends: Product, value: V, translations: variant_texts}
  Unit:
"""


def binding_of(folder: Path, text: str) -> Binding:
    (folder / "binding.yaml").write_text(text)
    return read_binding(folder / "binding.yaml")


def refusal(folder: Path, text: str) -> str:
    with pytest.raises(UsageError) as caught:
        binding_of(folder, text)
    return str(caught.value).replace(f"{folder}/", "")


def test_every_key(tmp_path: Path) -> None:
    labels = AttributeBinding("label", "Label", TableName("item_labels"), "item", "k", "at", "l")
    assert binding_of(tmp_path, EVERY_KEY) == Binding(
        types={
            "product": TypeBinding(
                "Product",
                TableName("items", "shop"),
                discriminator="kind",
                translations=Translations(TableName("item_texts"), "item", "lang"),
                attributes={
                    "code": AttributeBinding("sku"),
                    "name[lang=de]": AttributeBinding("german"),
                    "@media": AttributeBinding(ignored=True),
                    "labels": labels,
                    "variants": AttributeBinding(type="Variant", inverse="baseProduct"),
                },
            ),
            "variant": TypeBinding(
                "Variant", extends="Product", value="V", translations=Translations(TableName("variant_texts"))
            ),
            "unit": TypeBinding("Unit"),
        },
        translators={"com.shop.PriceTranslator": Treatment.TEXT, "StockTranslator": Treatment.IGNORE},
        properties={"site.name": "Shop", "port": "08080", "blank": ""},
        locale="de_CH",
        timezone="Europe/Zurich",
        files=tmp_path.parent / "media",
    )


def test_an_empty_file_binds_nothing(tmp_path: Path) -> None:
    assert binding_of(tmp_path, "# later\n") == Binding()


def test_a_translator_is_found_beside_the_file(tmp_path: Path) -> None:
    (tmp_path / "cells.py").write_text("def loud(cell, modifiers):\n    return cell.upper()\n")
    translator = binding_of(tmp_path, "translators: {Loud: 'cells:loud'}").translator("com.shop.Loud")
    assert callable(translator)
    assert translator("a", {}) == "A"
    assert refusal(tmp_path, "translators:\n  Loud: cells:lout") == (
        "binding.yaml:2: The hook cells:lout cannot be loaded: "
        "cells.py has no function lout. Did you mean loud?"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnew: 1", "1: version is 2, and this Inlade reads version 1. Upgrade Inlade."),
        ("version: one", "1: version takes a whole number from 1, not 'one'."),
        ("- a", "1: The file takes lines of `key: value`."),
        ("types: {A: 'b}", "1: This is not valid YAML. A quote is never closed."),
        ("types:\n  A:\n    tabel: a", "3: Unknown key tabel in types.A. Did you mean table?"),
        ("locale: German", "1: locale takes a locale, such as en or de_CH, not 'German'."),
        ("timezone: Mars", "1: timezone takes a zone, such as Europe/Berlin or +02:00, not 'Mars'."),
        ("properties: {a: '${NO_SUCH_NAME}'}", "1: properties.a needs $NO_SUCH_NAME"),
        ("translators: {A: txt}", "1: translators.A takes text, ignore or MODULE:FUNCTION, not 'txt'. Did"),
        ("types:\n  Unit:\n  UNIT:", "3: types.UNIT is the same as Unit"),
        ("types:\n  A:\n    attributes:\n      b: x\n      B: y", "5: types.A.attributes.B is the same as b"),
        ("types: {A: {extends: a}}", "1: types.A is in a circle: A extends A."),
        (
            "types:\n  C: {extends: A}\n  A: {extends: B}\n  B: {extends: a}",
            "3: types.A is in a circle: A extends B extends A.",
        ),
        ("types: {A: {translations: {owner: a}}}", "1: types.A.translations needs `table`."),
        ("types: {A: {attributes: {b: {owner: a}}}}", "1: types.A.attributes.b.owner names a column of a"),
        ("types: {A: {attributes: {b: {link: l, inverse: a}}}}", "1: types.A.attributes.b.inverse does not"),
        ("types: {A: {attributes: {b: {ignore: true, column: a}}}}", "1: types.A.attributes.b.column does"),
    ],
)
def test_a_mistake_is_named_by_its_line(tmp_path: Path, text: str, message: str) -> None:
    assert refusal(tmp_path, text).startswith(f"binding.yaml:{message}")


def test_all_mistakes_are_listed(tmp_path: Path) -> None:
    assert refusal(tmp_path, "type: {}\nfile: a").splitlines() == [
        "The binding has 2 problems:",
        "  binding.yaml:1: Unknown key type. Did you mean types?",
        "  binding.yaml:2: Unknown key file. Did you mean files?",
    ]


def test_a_missing_file(tmp_path: Path) -> None:
    with pytest.raises(UsageError, match=r"none\.yaml:1: The file cannot be read: No such file"):
        read_binding(tmp_path / "none.yaml")
