import shutil
from decimal import Decimal
from pathlib import Path

import pytest

import inlade

EXAMPLES = Path(__file__).parent.parent / "examples"
CATALOGUE = """
    select p.code, p.active, c.code from product p
      left join product_category pc on pc.product_id = p.id left join category c on c.id = pc.category_id
     order by 1, 3
"""
PRICES = """
    select p.code, r.currency, r.name, amount from price
      join product p on p.id = product_id join region r on r.id = region_id order by 1, 2, 3
"""
STOCK = """
    select p.code, w.code, available from stock_level
      join product p on p.id = product_id join warehouse w on w.id = warehouse_id order by 1, 2
"""


def set_up(example, db, folder, monkeypatch):
    shutil.copytree(EXAMPLES / example, folder, dirs_exist_ok=True)
    db.execute((folder / "schema.sql").read_text())
    monkeypatch.setenv("SHOP_URL", db.url)
    return folder


@pytest.fixture
def shop(db, tmp_path, monkeypatch):
    return set_up("shop", db, tmp_path, monkeypatch)


@pytest.fixture
def shopify(db, tmp_path, monkeypatch):
    return set_up("shopify", db, tmp_path, monkeypatch)


@pytest.mark.slow
def test_the_shop_passes_its_check_loads_and_then_has_nothing_to_change(shop, db, cli):
    assert cli("check").stdout == "Checked 6 imports: no errors, no warnings.\n"
    first = cli("run", "*")
    assert first.returncode == 0, first.stderr
    assert first.stderr.count("Stale product pages: 0042, 0043, 0107, 0108") == 1
    assert db.rows("select lower(name) from brand order by 1") == [("fennwick",), ("oakmoor",)]
    assert Decimal(str(db.value("select weight_kg from product where code = '0108'"))) == Decimal("0.035")
    assert db.value("select count(*) from category where parent_id is not null") == 2
    assert [(*row[:3], Decimal(str(row[3]))) for row in db.rows(PRICES)[:3]] == [
        ("0042", "CHF", "North", Decimal("64")),
        ("0042", "EUR", "North", Decimal("59.9")),
        ("0042", "EUR", "South", Decimal("61.5")),
    ]
    assert db.rows(STOCK)[:3] == [("0042", "BER", 37), ("0042", "MUC", 12), ("0043", "BER", 0)]
    again = inlade.Project.open(shop).run("*")
    assert [each.unchanged + each.skipped for each in again.imports] == [each.read for each in again.imports]


@pytest.mark.slow
def test_the_shops_next_day_and_its_undo(shop, db, cli, write):
    inlade.Project.open(shop).run("*").raise_for_status()
    before = [db.rows(query) for query in (CATALOGUE, PRICES, STOCK)]
    products = (shop / "feeds/products.csv").read_text()
    write(
        "feeds/products.csv",
        products.replace("kettles|gifts", "kettles").replace("0108,Tea strainer,,35,teaware\n", ""),
    )
    write(
        "feeds/prices.csv",
        "sku;country;region;amount;valid_from\n0042;DE;North;1,00;01.01.2020\n0043;DE;North;26,00;02.12.2026\n",
    )
    stock = (shop / "feeds/stock-2026-12-01.csv").read_text()
    write("feeds/stock-2026-12-02.csv", stock.replace("ber,40", "ber,30").replace("MUC,12", "MUC,?"))

    assert cli("run", "*").returncode == 3
    catalogue = db.rows(CATALOGUE)
    assert [row for row in catalogue if row[0] in ("0042", "0108")] == [
        ("0042", True, "kettles"),
        ("0108", False, "teaware"),
    ]
    assert [Decimal(str(row[3])) for row in db.rows(PRICES)[1:4]] == [Decimal("59.9"), Decimal("61.5"), 26]
    assert db.rows(STOCK)[:2] == [("0042", "BER", 27), ("0042", "MUC", 12)]

    undone = cli("undo", 2)
    assert undone.returncode == 0, undone.stderr
    assert "Stale product pages: 0108" in undone.stderr
    assert [db.rows(query) for query in (CATALOGUE, PRICES, STOCK)] == before


SHOPIFY_TABLES = ("category", "vendor", "product", "product_tag", "image", "variant", "price")
GLOVES = "<p>Soft leather.</p>\n<p>Wash by hand, cold.</p>"
BLADE = '<p>A 6" steel blade.</p>'
GARDEN = "Home > Garden"
FIRST_DAY = {
    "category": [
        "Home",
        GARDEN,
        f"{GARDEN} > Clothing",
        f"{GARDEN} > Tools",
        "Home > Kitchen",
        "Home > Kitchen > Tools",
    ],
    "vendor": ["Fennwick", "Oakmoor"],
    "product": [
        f"garden-gloves|Garden gloves|{GLOVES}|Oakmoor|{GARDEN} > Clothing|Size|Colour|1|active",
        "seed-tray|Seed tray||Oakmoor|Home > Garden|Title||0|draft",
        f"trowel|Trowel|{BLADE}|Fennwick|{GARDEN} > Tools|Title||1|active",
        "whisk|Whisk||Fennwick|Home > Kitchen > Tools|Length||1|active",
    ],
    "product_tag": [
        "garden-gloves|gift",
        "garden-gloves|leather",
        "trowel|gift",
        "trowel|new",
        "trowel|steel",
        "whisk|steel",
    ],
    "image": [
        "garden-gloves|1|https://example.com/gloves.jpg|A pair of gloves",
        "garden-gloves|2|https://example.com/gloves-palm.jpg|",
        "trowel|1|https://example.com/trowel.jpg|A trowel",
        "trowel|2|https://example.com/trowel-side.jpg|From the side",
        "trowel|3|https://example.com/trowel-box.jpg|In its box",
        "whisk|1|https://example.com/whisk.jpg|",
    ],
    "variant": [
        "garden-gloves|1|GLV-S-GR|S|Green|80|12",
        "garden-gloves|2|GLV-M-GR|M|Green|90|7",
        "garden-gloves|3|GLV-M-BR|M|Brown|90|0",
        "seed-tray|1|0107|Default Title||150|0",
        "trowel|1|0042|Default Title||210|30",
        "whisk|1|WSK-25|25 cm||95|18",
        "whisk|2|WSK-30|30 cm||120|4",
    ],
    "price": {
        "0042": "EUR 9.90, GBP 8.50, USD 11.00",
        "0107": "EUR 3.20, GBP 2.80",
        "GLV-M-BR": "EUR 15.50, GBP 13.50",
        "GLV-M-GR": "EUR 14.50, GBP 12.50, USD 16.00",
        "GLV-S-GR": "EUR 14.50, GBP 12.50, USD 16.00",
        "WSK-25": "EUR 6.00",
        "WSK-30": "EUR 7.00",
    },
}
SECOND_DAY = {
    "category": sorted([*FIRST_DAY["category"], f"{GARDEN} > Watering"]),
    "vendor": ["Fennwick", "Larkhill", "Oakmoor"],
    "product": [
        *FIRST_DAY["product"][:2],
        f"trowel|Hand trowel|{BLADE}|Fennwick|{GARDEN} > Tools|Title||1|active",
        f"watering-can|Watering can||Larkhill|{GARDEN} > Watering|Volume||1|active",
    ],
    "product_tag": [
        "garden-gloves|leather",
        "garden-gloves|sale",
        "trowel|gift",
        "trowel|steel",
        "watering-can|new",
    ],
    "image": [
        *FIRST_DAY["image"][:3],
        "trowel|2|https://example.com/trowel-box.jpg|In its box",
        "watering-can|1|https://example.com/can.jpg|",
    ],
    "variant": [
        "garden-gloves|1|GLV-S-GR|S|Green|80|9",
        "garden-gloves|2|GLV-M-GR|M|Green|90|7",
        "garden-gloves|3|GLV-L-GR|L|Green|100|20",
        "seed-tray|1|0107|Default Title||150|0",
        "trowel|1|0042|Default Title||210|30",
        "watering-can|1|CAN-5|5 l||900|10",
    ],
    "price": {
        "0042": "EUR 9.90, GBP 8.50, USD 11.00",
        "0107": "EUR 3.20, GBP 2.80",
        "CAN-5": "EUR 24.00, GBP 21.00, USD 27.00",
        "GLV-L-GR": "EUR 15.50, GBP 13.50, USD 17.00",
        "GLV-M-GR": "EUR 14.50, GBP 12.50",
        "GLV-S-GR": "EUR 12.00, GBP 12.50, USD 16.00",
    },
}


def catalogue_of(db):
    """Every row of the Shopify example's tables, with names in place of ids."""

    def lines(rows):
        return sorted("|".join("" if cell is None else str(cell) for cell in row) for row in rows)

    def of_products(table, columns):
        return lines(
            db.rows(f"select handle, {columns} from {table} left join product p on p.id = product_id")
        )

    def path(id):
        name, parent = categories[id]
        return name if parent is None else f"{path(parent)} > {name}"

    categories = {id: rest for id, *rest in db.rows("select id, name, parent_id from category")}
    products = db.rows("""
        select handle, title, description, v.name, category_id, option1_name, option2_name,
               case when published then 1 else 0 end, status
          from product left join vendor v on v.id = vendor_id
    """)
    prices = {}
    query = "select sku, currency, amount from price left join variant v on v.id = variant_id order by 2"
    for sku, currency, amount in db.rows(query):
        prices.setdefault(sku, []).append(f"{currency} {amount:.2f}")
    return {
        "category": sorted(map(path, categories)),
        "vendor": lines(db.rows("select name from vendor")),
        "product": lines((*row[:4], path(row[4]), *row[5:]) for row in products),
        "product_tag": of_products("product_tag", "tag"),
        "image": of_products("image", "position, src, alt"),
        "variant": of_products("variant", "position, sku, option1_value, option2_value, grams, stock"),
        "price": {sku: ", ".join(amounts) for sku, amounts in prices.items()},
    }


def rows_with_ids(db):
    return {table: db.rows(f"select * from {table} order by 1, 2") for table in SHOPIFY_TABLES}


def test_a_shopify_product_file_fills_the_catalogue(shopify, db, cli):
    assert cli("check").stdout == "Checked 1 import: no errors, no warnings.\n"
    first = cli("run", "products")
    assert first.returncode == 0, first.stderr
    assert catalogue_of(db) == FIRST_DAY


@pytest.mark.slow
def test_the_next_shopify_file_changes_every_level_and_is_undone(shopify, db, cli):
    inlade.Project.open(shopify).run("products").raise_for_status()
    before = rows_with_ids(db)
    next_day = ("run", "products", "--from", "tomorrow/products.csv")
    assert cli(*next_day, "--dry-run").returncode == 0
    assert rows_with_ids(db) == before

    assert cli(*next_day).returncode == 0
    assert catalogue_of(db) == SECOND_DAY
    undone = cli("undo", 3)
    assert undone.returncode == 0, undone.stderr
    assert rows_with_ids(db) == before

    again = inlade.Project.open(shopify).run("products")
    assert [level.unchanged for level in again.imports] == [4, 6, 6, 7, 15]
    assert rows_with_ids(db) == before


@pytest.mark.slow
def test_a_bad_price_holds_back_its_shopify_product_until_it_is_mended(shopify, db, cli, write):
    inlade.Project.open(shopify).run("products").raise_for_status()
    write("feeds/products.csv", (shopify / "tomorrow/products.csv").read_text().replace("17.00", "call us"))
    [products, *_] = inlade.Project.open(shopify).run("products").imports
    held = catalogue_of(db)
    assert held["variant"] == FIRST_DAY["variant"][:3] + SECOND_DAY["variant"][3:]
    assert held["product_tag"] == FIRST_DAY["product_tag"][:2] + SECOND_DAY["product_tag"][2:]

    write("mended.csv", Path(products.rejects_file).read_text().replace(",call us,", ",17.00,"))
    mended = cli("run", "products", "--from", "mended.csv")
    assert mended.returncode == 0, mended.stderr
    assert catalogue_of(db) == SECOND_DAY
