"""The SQL and the Python form of each equality rule must equate the same texts."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import cast

import pytest

from inlade.mapping.equality import comparable, key_function, key_normalizer, value_normalizer
from inlade.mapping.workspace import Workspace, literal
from inlade.model.tables import Column, ColumnType, Epoch, Equality, Kind, TimeStyle, UuidStyle
from inlade.model.values import FOREIGN
from inlade.targets.protocol import Target

TEXT = ColumnType(Kind.TEXT, "text")
UNTYPED = ColumnType(Kind.TEXT, "ANY", holds_numbers=True)
UUID_TEXT = replace(TEXT, style=UuidStyle())
HYPHENS = "123e4567-e89b-12d3-a456-426614174000"
HEX = HYPHENS.replace("-", "")
INTEGER, REAL, BLOB, RAW_TEXT = (FOREIGN + tag for tag in "irbt")

# The texts of one group are equal, and differ from those of every other group.
Groups = Sequence[Sequence[str]]

VALUES: dict[str, tuple[ColumnType, Groups]] = {
    "text": (TEXT, [["a"], ["A"], ["a "], ["1.0"], ["1"]]),
    "untyped": (UNTYPED, [["42", INTEGER + "42"], ["4.5", REAL + "4.5"], [BLOB + "42"], ["042"]]),
    "decimal": (ColumnType(Kind.DECIMAL, "numeric"), [["19.9", "19.90"], ["100", "100.00"], ["1"], ["NaN"]]),
    "double": (
        ColumnType(Kind.FLOAT, "double"),
        [
            ["0", "-0", "0.0"],
            ["1e3", "1000"],
            ["0.1"],
            ["0.10000000149"],
            ["NaN"],
            ["Infinity", "inf"],
            ["x"],
        ],
    ),
    "single": (ColumnType(Kind.FLOAT, "real", bits=32), [["0.1", "0.10000000149"], ["0.2"]]),
    "time": (
        ColumnType(Kind.TIME, "time", style=TimeStyle()),
        [
            ["13:10", "13:10:00", "13:10:00.000"],
            ["13:10:00.25", "13:10:00.250000000"],
            ["13:10:00.2500001"],
            ["1310"],
            ["00:00:00"],
            ["24:00:00"],
        ],
    ),
    "timestamp": (
        ColumnType(Kind.TIMESTAMP, "timestamp"),
        [["2027-05-01 00:00:00", "2027-05-01T00:00", "2027-05-01"], ["2027-05-01 00:00:00.5"], ["infinity"]],
    ),
    "timestamptz": (
        ColumnType(Kind.TIMESTAMPTZ, "timestamptz"),
        [["2027-05-01 11:05:00+00", "2027-05-01T13:05:00+02:00"], ["2027-05-01 13:05:00+00"]],
    ),
    "timestamp in any style": (
        ColumnType(Kind.TIMESTAMP, "DATETIME", style=TimeStyle()),
        [
            [
                "2001-09-09 01:46:40",
                "2001-09-09T01:46:40.0000000Z",
                "2001-09-09 03:46:40 +0200",
                "2001-09-08 20:46:40-05:00",
                INTEGER + "1000000000000",
                RAW_TEXT + "2001-09-09 01:46:40+00",
            ],
            ["2001-09-09 01:46:40.0000001"],
            ["20010909T014640"],
            [INTEGER + "1000000000"],
            ["2001-09-09 01:46:40.001", REAL + "1000000000000.5"],
            [REAL + "inf"],
            ["2001-02-30 00:00"],
        ],
    ),
    "seconds": (
        ColumnType(Kind.TIMESTAMP, "DATETIME", style=TimeStyle(epoch=Epoch.SECONDS)),
        [["1970-01-01 00:01:00", INTEGER + "60", REAL + "60.0"], ["1969-12-31 23:59", INTEGER + "-60"]],
    ),
    "julian days": (
        ColumnType(Kind.TIMESTAMP, "DATETIME", style=TimeStyle(epoch=Epoch.JULIAN_DAYS)),
        [["2000-01-01 12:00", REAL + "2451545.0"], ["2000-01-02", REAL + "2451545.5"]],
    ),
    "date in any style": (
        ColumnType(Kind.DATE, "DATE", style=TimeStyle()),
        [
            ["2027-05-01", "2027-05-01 00:00:00", "2027-05-01T00:00:00+02:00"],
            ["2027-05-01 10:00"],
            ["20270501"],
        ],
    ),
    "uuid": (ColumnType(Kind.UUID, "uuid"), [[HYPHENS, HEX.upper()], ["0" * 32]]),
    "binary uuid": (
        ColumnType(Kind.UUID, "UUID", style=UuidStyle(binary=True)),
        [[HYPHENS, HEX.upper(), BLOB + HEX], [BLOB + "0" * 32]],
    ),
    "uuid in text": (UUID_TEXT, [[HYPHENS, HEX.upper()], ["a-b"], ["ab"], ["AB"]]),
}

KEYS: dict[str, tuple[ColumnType, Equality, Groups]] = {
    **{name: (column_type, Equality.EXACT, groups) for name, (column_type, groups) in VALUES.items()},
    "ascii case": (TEXT, Equality.ASCII_CASE, [["abc", "ABC"], ["é"], ["É"], ["abc "]]),
    "any case": (
        TEXT,
        Equality.ANY_CASE,
        [["é", "É"], ["e"], ["οδος", "ΟΔΟΣ", "οδοσ"], ["izmir", "İZMİR"], ["straße"], ["strasse"]],
    ),
    "trailing spaces": (TEXT, Equality.TRAILING_SPACES, [["a", "a  "], [" a"], ["a\t"], ["A"]]),
    "untyped in any case": (UNTYPED, Equality.ANY_CASE, [["42", INTEGER + "42"], ["a", "A"]]),
    "uuid in caseless text": (
        UUID_TEXT,
        Equality.ASCII_CASE,
        [[HYPHENS, HEX.upper()], ["ab", "AB"], ["a-b"]],
    ),
}


@pytest.fixture
def workspace(tmp_path: Path) -> Iterator[Workspace]:
    workspace = Workspace(tmp_path / "spill", 1 << 30, is_small=True)
    yield workspace
    workspace.close()


def assert_grouped(groups: Groups, normalized: dict[str, Hashable]) -> None:
    numbered = [(number, text) for number, group in enumerate(groups) for text in group]
    for (group, text), (other_group, other) in product(numbered, repeat=2):
        assert (normalized[text] == normalized[other]) == (group == other_group), (text, other)


@pytest.mark.parametrize("form", ["sql", "python"])
@pytest.mark.parametrize("case", VALUES)
def test_equal_values(case: str, form: str, workspace: Workspace) -> None:
    column_type, groups = VALUES[case]

    def normalize(text: str) -> Hashable:
        if form == "python":
            return (value_normalizer(column_type) or str)(text)
        return str(
            workspace.value(f"select {comparable(column_type, 'v')} from (select {literal(text)} as v)")
        )

    assert_grouped(groups, {text: normalize(text) for group in groups for text in group})


@pytest.mark.parametrize("form", ["sql", "python"])
@pytest.mark.parametrize("case", KEYS)
def test_equal_keys(case: str, form: str, workspace: Workspace) -> None:
    column_type, equality, groups = KEYS[case]
    key = key_function(workspace, cast(Target, None), Column("code", column_type), equality, [])

    def normalize(text: str) -> Hashable:
        if form == "python":
            return (key_normalizer(column_type, equality) or str)(text)
        return str(workspace.value(f"select {key('v')} from (select {literal(text)} as v)"))

    assert_grouped(groups, {text: normalize(text) for group in groups for text in group})
