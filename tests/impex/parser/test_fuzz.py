"""Seeded damage to ImpEx text, which may only ever give errors with lines. FUZZ_ROUNDS makes a longer run."""

import os
import random
import re
from contextlib import suppress
from datetime import datetime, time

from inlade.impex.parser.cells import CellError, elements, leaf_values, locale_line, pairs, row_text
from inlade.impex.parser.document import parse_text
from inlade.impex.parser.lines import Lines, simple_cells
from inlade.impex.parser.syntax import ImpexReadOptions
from inlade.impex.parser.values import iso_text, number_text

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1500"))
READING = ImpexReadOptions(properties={"a.b": "$v;x"})
SOUND = '''$c=shop
$v=version(catalog(id[default=$c]),version[default='Staged'])[unique=true,default=$c:Staged]
"#% impex.setLocale(Locale.GERMAN); impex.info(""go"");"
INSERT_UPDATE Item[batchmode=true];code[unique=true];$v;name[lang=de];tags(code,$v)[mode=append];&id
;a;;"two
lines; ""quoted""";(+)x:shop,y;one
Special;b;$c:Online;$config-a.b;\\
k->v;two
#% if: x
#% endif:
$START_USERRIGHTS
$END_USERRIGHTS
REMOVE Item;owner(Item.code)[path-delimiter=!];@media[translator=x.Y];n[pos=3][virtual=false]
;1;2;3
'''
PIECES = [
    *';;""\'\\$#%&@()[],:=.-> \t\n\n\r\0\x1a\ufeff\u00a0\u0130\u017f\u00b2\U0001f600a1',
    *(
        "$c",
        "$v",
        "$c=",
        "$config-",
        "$inlade.dollar",
        "#%",
        "(+)",
        "(-)",
        "->",
        "UPDATE ",
        "[default=",
        "\\\n",
    ),
]


def damaged(text, rng, pieces=PIECES):
    for _ in range(rng.randint(1, 5)):
        at, other = rng.randint(0, len(text)), rng.randint(0, len(text))
        added = rng.choice(["", rng.choice(pieces), rng.choice(pieces) * 3, text[other : other + 30]])
        text = text[:at] + added + text[at + rng.choice([0, 0, 1, 8]) :]
    return text


def test_damaged_files_give_errors_by_line_and_headers_that_parse_back():
    rng = random.Random(1)
    assert parse_text(SOUND, "a", READING).errors == ()
    for _ in range(ROUNDS):
        text = damaged(SOUND, rng)
        file = parse_text(text, "a", READING)
        last = len(re.split(r"\r\n?|\n", text))
        assert all(1 <= note.line <= last for note in file.errors + file.unsupported + file.warnings), text
        for block in file.blocks:
            again = parse_text(f"{locale_line(block.locale)}\n{block.header.text}", "a", ImpexReadOptions())
            assert [(each.header, each.locale) for each in again.blocks] == [(block.header, block.locale)], (
                text
            )
            for split in (leaf_values, elements, pairs):
                for column, row in zip(block.header.columns * 2, list(block.rows) * 6, strict=False):
                    with suppress(CellError):
                        split(column.attribute, rng.choice(row.cells))


def test_any_row_that_is_written_parses_back():
    rng = random.Random(2)
    for _ in range(ROUNDS):
        cells = ["", *("".join(rng.choices(PIECES, k=rng.randint(0, 4))).replace("\r", "") for _ in range(2))]
        file = parse_text(f"UPDATE Item;a;b\n{row_text(cells)}\n", "a", READING)
        assert [row.cells for row in file.blocks[0].rows] == [cells]


def test_the_quick_split_agrees_with_the_full_one():
    rng = random.Random(4)
    for _ in range(ROUNDS):
        line = ";" + "".join(rng.choices([";", '"', " ", "a", '"a"', ';" b";'], k=rng.randint(0, 6)))
        assert simple_cells(line) is None or simple_cells(line) == Lines("").cells(line)


def test_damaged_numbers_and_dates_are_refused_or_give_plain_text():
    rng = random.Random(3)
    pieces = [*"0123456789.,:-+'% #;EyMdHhmsSazZ\u0130\u017f\u0663", "May", "PM", "CET"]
    dates = [
        ("Fri 3 May 2019 1:02:03.456 PM +0100", "EEE d MMM yyyy h:mm:ss.SSS a Z"),
        ("2019123 10", "yyyyDDD HH"),
        ("2019-05-03T10:00:00+01:00", ""),
    ]
    for _ in range(ROUNDS):
        locale = rng.choice(["en", "de", "fr", "ja", "tr"])
        with suppress(CellError):
            pattern = rng.choice([None, damaged("#,##0.0;(#)", rng, pieces)])
            text = number_text(damaged("-1,234.5", rng, pieces), pattern, locale)
            assert re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text)
        with suppress(CellError):
            cell, pattern = (rng.choice([each, damaged(each, rng, pieces)]) for each in rng.choice(dates))
            text = iso_text(cell, pattern, locale)
            assert (time if text[2] == ":" else datetime).fromisoformat(text).isoformat().startswith(text)
