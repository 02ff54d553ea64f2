"""Casts in their surroundings: options, the process, and real feeds."""

import csv
import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from inlade.errors import UsageError
from inlade.mapping.casts import Spelling, cast, check_spelling
from inlade.model.tables import ColumnType, Kind

INTEGER, DOUBLE = ColumnType(Kind.INTEGER, "bigint"), ColumnType(Kind.FLOAT, "double precision")


@pytest.mark.parametrize(
    ("option", "spelling"),
    [
        *(
            ("--timezone", Spelling(timezone=zone))
            for zone in ("Mars/Base", "Europe", "", "../x", "localtime", "+25")
        ),
        *(
            ("--date-format", Spelling(date_format=given))
            for given in (
                "",
                "british",
                "%d/%m",
                "%d/%d/%Y",
                "%d/%M/%Y",
                "%F %Q",
                "%F %",
                "%F %I:%M",
                "%F %z%z",
            )
        ),
        ("--decimal", Spelling(decimal="5")),
        ("--thousands", Spelling(thousands="x")),
        ("--decimal and --thousands", Spelling(decimal=",", thousands=",")),
    ],
)
def test_a_bad_option_is_named(option, spelling):
    with pytest.raises(UsageError, match=option):
        check_spelling(spelling)


def test_the_processs_zone_does_not_matter():
    script = """if True:
        import pyarrow as pa
        from inlade.mapping.casts import Spelling, as_text, cast, settle
        from inlade.model.arrays import integers, strings
        from inlade.model.feeds import Layout
        from inlade.model.tables import ColumnType, Kind

        cells = strings(["2027-05-01", "13/05/2027", "1.5", "-0", "1,234", "9" * 19, "{1}", None])
        batch, layout = pa.RecordBatch.from_arrays([cells], ["c"]), Layout(("c",), ("c",), True)
        ticks = integers([1, 2**63 - 1, None])
        typed = [ticks.view(t) for t in (pa.timestamp("us", "UTC"), pa.duration("ns"), pa.float64())]
        for kind in Kind:
            type = ColumnType(kind, "", bits=32, length=5, precision=9, scale=2)
            [spelling] = settle(lambda names: [batch] * 2, [("c", type, Spelling(timezone="UTC"))], layout)
            for values in (cells, cells.cast(pa.binary()), *typed):
                cast(values, type, spelling)
        for kind in (Kind.DATE, Kind.TIMESTAMPTZ):
            print(cast(cells, ColumnType(kind, ""), Spelling(timezone="UTC"))[0][0])
    """
    for zone in ("Pacific/Auckland", "America/Denver"):
        printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"TZ": zone})
        assert printed.decode().splitlines() == ["2027-05-01", "2027-05-01 00:00:00+00"]


@pytest.mark.parametrize("year", ["2020", "2022"])
def test_every_number_of_ourairports_fits(shared_data, year):
    for name in ("airports", "runways"):
        with gzip.open(shared_data / "ourairports" / year / f"{name}.csv.gz", "rt", encoding="utf-8") as file:
            headers, *rows = csv.reader(file)
        for place, header in enumerate(headers):
            if header == "id" or header.endswith(("_deg", "_degT", "_ft")):
                cells = [row[place] for row in rows if row[place]]
                texts, reasons = cast(pa.array(cells), DOUBLE if "_deg" in header else INTEGER, Spelling())
                assert reasons is None
                assert list(map(float, texts.to_pylist())) == list(map(float, cells))
