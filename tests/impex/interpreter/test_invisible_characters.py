from support.impex import outcomes


def test_invisible_characters_around_a_key_or_a_reference_are_trimmed(shop):
    header = "INSERT_UPDATE Product;code[unique=true];name[lang=en];unit(code)"
    shop(f"{header}\n;saw;Saw;boxes")

    assert outcomes(shop(f"{header}\n;saw\u200b;Saw\u200f;\u202apieces\u202c")) == {"updated": 1}
    assert shop.rows("select p.code, name_en, u.code from product p join unit u on u.id = unit_id") == [
        ("saw", "Saw\u200f", "pieces")
    ]
