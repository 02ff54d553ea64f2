"""The fast paths agree with the parsers, and the parsers with PostgreSQL."""

import struct
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inlade.errors import CastError
from inlade.mapping.casts import Spelling, cast
from inlade.mapping.casts.rules import parse
from inlade.model.tables import ColumnType, Kind


def column(kind, name=None, **details):
    return ColumnType(Kind(kind), name or kind, **details)


def digits(random, *lengths):
    return "".join(random.choices(random.choice(["0123456789", "09", "0", "19"]), k=random.choice(lengths)))


def number(random):
    if random.random() < 0.1:
        return str(random.choice([1, -1]) * 2 ** random.choice([15, 24, 31, 53, 63]) + random.randint(-2, 2))
    sign = random.choice(["", "", "", "-", "-", "+"])
    group = random.choice(["", "", "", ",", ".", " ", "'"])
    whole = digits(random, 1, 1, 2, 3, 7, 10, 15, 19, 39)
    whole += "".join(group + digits(random, 3, 3, 3, 2) for _ in range(random.randint(0, 2) if group else 0))
    fraction = random.choice(["", ".", ".", ","])
    fraction += digits(random, 0, 1, 1, 2, 3, 3, 6, 8, 17, 36, 50) if fraction else ""
    return sign + whole + fraction + random.choice([""] * 12 + ["e3", "E+09", "e-7", "e-99", "e17", "e400"])


def clock(random):
    text = f"{random.choice([0, 0, 1, 2, 13, 23, 24]):02}:{random.choice([0, 0, 30, 59, 60]):02}"
    seconds = random.choice(["", ":00", ":00", ":59", ":60"])
    return text + seconds + (random.choice(["", "." + digits(random, 1, 3, 6, 7, 9)]) if seconds else "")


def moment(random):
    year = random.choice([1, 1000, 1893, 1900, 1969, 2000, 2011, 2027, 2027, 2028, 2127, 2999, 9999])
    month, day = random.choice([1, 2, 3, 4, 10, 12, 13]), random.choice([0, 1, 4, 27, 28, 29, 30, 31])
    iso = f"{year:04}-{month:02}-{day:02}"
    text = random.choice([iso, iso, iso, f"{day:02}/{month:02}/{year:04}", f"{month:02}.{day:02}.{year:04}"])
    if random.random() < 0.2:
        return text
    offset = random.choice(["", "", "", "", "Z", "+00", "-0330", "+15:59", "+16", "+02:60"])
    return text + random.choice("T  ") + clock(random) + offset


def word(random):
    uuid = "-".join("".join(random.choices("09aF", k=length)) for length in (8, 4, 4, 4, 12))
    return random.choice(
        [uuid, uuid.replace("-", ""), r"\x" + digits(random, 0, 1, 4), "a\u00e4 ", "abcd", ""]
    )


def interval(random):
    units = ["years", "mons", "weeks", "days", "hours", "minutes", "seconds"]
    fields = [f"{random.randint(-40, 40):+} {unit}" for unit in units if random.random() < 0.4]
    return " ".join(fields) or random.choice(["", "-", "1 day ", "-1 days +", "1"]) + clock(random)


def array(random):
    items = ["a", "a b", '"a,b"', '""', "null", '"NULL"', r"\"", r'"\\"', " x ", "\u00a0", "{a}", "{b,c}"]
    return "{" + ",".join(random.choices(items, k=random.randint(0, 3))) + "}"


def document(random):
    return random.choice(['{"a": [1, -2.5e3, null]}', r'["\u00e4\n", true]', r'"\ud83d\ude00"', "0"])


def cells_of(make, random, count=150):
    """Cells in the family's spellings. Some have a slip in them, and some are null."""
    cells = []
    for _ in range(count):
        cell = make(random)
        if random.random() < 0.15:
            place = random.randint(0, len(cell))
            slip = random.choice(["", *"0-.,e x\n\0\u0663\u2212"])
            cell = cell[:place] + slip + cell[place + random.randint(0, 1) :]
        cells.append(None if random.random() < 0.03 else cell)
    return cells


def parsed(cell, type, spelling):
    try:
        return None if cell is None else parse(cell, type, spelling), None
    except CastError as misfit:
        return None, str(misfit)


def comparable(text, type):
    """A float has many texts, so its bits are compared."""
    if text is None or type.kind is not Kind.FLOAT:
        return text
    return struct.pack("f" if type.bits == 32 else "d", float(text))


def columns(*kinds, **details):
    choices = {name: st.sampled_from(values) for name, values in details.items()}
    return st.builds(column, st.sampled_from(kinds), **choices)


def spellings(**options):
    choices = {name: st.sampled_from(values) for name, values in options.items()}
    return st.builds(Spelling, rounding=st.booleans(), **choices)


MARKS = spellings(
    decimal=[None, ".", ","],
    thousands=[None, None, None, "", ".", ",", " ", "'"],
    doubted=["", "", ".", ",."],
).filter(lambda spelling: spelling.decimal is None or spelling.decimal != spelling.thousands)
CALENDARS = spellings(
    date_format=[None, None, None, "mdy", "ymd", "%d/%m/%Y", "%Y-%d-%m", "%d%m%y", "%FT%TZ", "%H%M"],
    timezone=[None, "-03:30", "Europe/Berlin", "Pacific/Apia"],
    order=[None, "dmy", "mdy"],
)
SCALES = [None, None, 0, 2, 6, 8, 40, -2]
FAMILIES = {
    "integers": (number, columns("integer", bits=[16, 32, 64]), MARKS),
    "decimals": (
        number,
        columns("decimal", precision=[None, 5, 20, 60], scale=SCALES, held_as_float=[False, True]),
        MARKS,
    ),
    "floats": (number, columns("float", bits=[32, 64]), MARKS),
    "moments": (moment, columns("date", "timestamp", "timestamptz", scale=[None, 0, 3, 9]), CALENDARS),
    "clocks": (clock, columns("time", "interval", scale=[None, 0, 3]), CALENDARS),
    "words": (word, columns("text", "uuid", "bytes", length=[None, 2, 3], padded=[False, True]), spellings()),
}


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=120)
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_the_fast_path_equals_the_parser(family, data, random):
    make, types, spellings = FAMILIES[family]
    type, spelling, cells = data.draw(types), data.draw(spellings), cells_of(make, random)
    expected = [parsed(cell, type, spelling) for cell in cells]
    values = pa.array(cells, pa.string())
    # Single cells too, since some short cuts are taken only when a whole array allows them.
    for start, stop in [(0, len(cells)), *((place, place + 1) for place in range(8))]:
        texts, reasons = cast(values[start:stop], type, spelling)
        reasons = reasons.to_pylist() if reasons else [None] * len(texts)
        found = zip(cells[start:stop], texts.to_pylist(), reasons, expected[start:stop], strict=True)
        for cell, text, reason, (right_text, right_reason) in found:
            assert (cell, comparable(text, type), reason) == (
                cell,
                comparable(right_text, type),
                right_reason,
            )


@settings(max_examples=60)
@given(cells=st.lists(st.text() | st.text('0129 .,:-+/eEPTZ{}[]"\\'), max_size=20))
def test_no_text_makes_a_cast_fail(cells):
    for kind in Kind:
        texts, _ = cast(pa.array(cells, pa.string()), column(kind), Spelling())
        texts.validate(full=True)
        assert not any("\0" in text for text in texts.drop_null().to_pylist())


@given(cells=st.lists(st.text("019 .,-+eExXnNaAiIfFtyP%$()_", min_size=1, max_size=6) | st.just("-InFinity")))
def test_words_in_a_column_of_numbers_get_the_parsers_own_reasons(cells):
    for type in (column("integer"), column("decimal"), column("float")):
        expected = []
        for cell in cells:
            try:
                parse(cell, type, Spelling())
                expected.append(None)
            except CastError as misfit:
                expected.append(str(misfit))
        _, reasons = cast(pa.array(cells, pa.string()), type, Spelling())
        assert (reasons.to_pylist() if reasons else [None] * len(cells)) == expected


@given(doubles=st.lists(st.floats(allow_nan=False)), reals=st.lists(st.floats(allow_nan=False, width=32)))
def test_a_float_fits_a_column_of_its_own_width(doubles, reals):
    for floats, type in ((doubles, pa.float64()), (reals, pa.float32())):
        texts, reasons = cast(pa.array(floats, type), column("float", bits=type.bit_width), Spelling())
        assert reasons is None
        assert texts.cast(type).to_pylist() == floats


def test_days_across_400_years_are_written_as_python_writes_them():
    days = [datetime(1700, 1, 1) + timedelta(days) for days in range(0, 146_097, 13)]
    texts, _ = cast(
        pa.array([f"{day.year}/{day.month}/{day.day}" for day in days]), column("date"), Spelling()
    )
    assert texts.to_pylist() == [day.date().isoformat() for day in days]


@pytest.mark.parametrize(
    ("make", "type"),
    [
        (number, column("decimal", "numeric")),
        (number, column("decimal", "numeric(20,8)", precision=20, scale=8)),
        (number, column("decimal", "numeric(9,-2)", precision=9, scale=-2)),
        (moment, column("date")),
        (moment, column("timestamp")),
        (moment, column("timestamptz")),
        (clock, column("time")),
        (interval, column("interval")),
        (document, column("json")),
        (array, column("array", "text[]", element=column("text"))),
    ],
    ids=lambda part: getattr(part, "name", ""),
)
@settings(max_examples=5)
@given(random=st.randoms(use_true_random=True))
def test_postgresql_reads_a_cell_the_same_way_and_prints_the_same_text(pg, make, type, random):
    # Slips can make spellings that only Inlade reads, so they are kept to the kinds with one grammar.
    cells = cells_of(make, random, 400) if make in (array, document) else [make(random) for _ in range(400)]
    cells = [
        cell for cell in cells if cell and cell == cell.strip() and (make is not moment or cell[4] == "-")
    ]
    cells = [cell for cell in cells if make is not number or not set(cell) & set(", '")]
    texts, _ = cast(pa.array(cells), type, Spelling(decimal=".", thousands=""))
    fitting = {cell: text for cell, text in zip(cells, texts.to_pylist(), strict=True) if text}
    assert fitting
    with pg.connect() as connection:
        connection.execute("set timezone = 'UTC'")
        query = f"select cell, cell::{type.name}::text from unnest(%s::text[]) as cell"
        assert dict(connection.execute(query, [list(fitting)])) == fitting
