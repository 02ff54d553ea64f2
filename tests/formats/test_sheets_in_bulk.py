"""The quick ways through a sheet give what going cell by cell gives."""

import random

from inlade.formats.sheets import parts
from inlade.formats.sheets.cells import Fault, Number
from inlade.formats.sheets.columns import column_of, texts_of
from inlade.model.feeds import CellTypes

PLAIN = ["><v>1.5</v></c>", ' s="1" t="s"><v>7</v></c>', ' s="2"/>', "><v>123456789012345</v></c>"]
PLAIN += [' t="inlineStr"><is><t>a</t></is></c>', "><v>0.30000000000000004</v></c>"]
ODD = [' t="e"><v>#N/A</v></c>', "><f>A1</f></c>", "><v>1234567890123456</v></c>", "></c>", "> </c>"]


def some_rows(rng):
    first, width = rng.choice([1, 7, 96, 1095]), rng.choice([1, 3, 28])
    for row in range(first, first + 6):
        yield f'<row r="{row}">'
        for column in range(1, width + 1):
            is_odd = rng.random() < 0.1 / width
            stray = rng.choice([(1, 0), (30, 0), (700, 0), (0, 1), (0, 10), (0, 900)]) if is_odd else (0, 0)
            place = f"{parts._column_letters(column + stray[0])}{row + stray[1]}"
            yield f'<c r="{place}"' + rng.choice(ODD if rng.random() < 0.05 / width else PLAIN)
        yield "</row>"


def test_a_plain_scan_finds_what_a_scan_of_each_cell_finds():
    plain = 0
    for seed in range(300):
        rng = random.Random(seed)
        text = f"<worksheet><cols/><sheetData>{''.join(some_rows(rng))}".encode()
        quick, careful = (parts.SheetScan(width=seed % 2 * 27) for _ in range(2))
        parts._scan_cells(text, 0, False, {}, careful)
        if parts._scan_plain(text, quick):
            plain += 1
            assert quick == careful, text
    assert 50 < plain < 250


def test_numbers_have_the_same_text_in_a_column_as_alone():
    rng = random.Random(0)
    numbers = [0.0, -0.0, 2.0**53, 2.0**53 - 1, 1e-4, 1e9, 1e22, 5e-324, 0.1 + 0.2]
    for _ in range(5000):
        number = rng.uniform(-1, 1) * 10 ** rng.randint(-9, 20)
        numbers += [number, round(number, rng.randrange(6))]
    for cells in (numbers, [*numbers, ""], [7.0, "", -3.0]):
        texts, held = column_of(cells)
        assert (texts.to_pylist(), held) == (texts_of(cells), CellTypes.NUMBER | CellTypes.FLOAT)


def test_only_text_can_look_grouped():
    assert column_of([1.234, "a"])[1] == CellTypes.NUMBER | CellTypes.FLOAT | CellTypes.TEXT
    assert column_of([Number("1.234"), Fault("#N/A"), ""])[1] == CellTypes.NUMBER | CellTypes.FLOAT
    assert column_of([" 1.234 ", ""])[1] == CellTypes.TEXT | CellTypes.GROUPED
