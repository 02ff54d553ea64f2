"""Cells split into the parts of references, and the elements of collections and maps."""

import pytest

from inlade.impex.parser.cells import CellError, Change, elements, leaf_values, map_sides, pairs
from inlade.impex.parser.headers import read_header

VERSION = "v(catalog(id[default=shop]),version[default=Staged])"
SIGNS = {Change.REPLACE: "", Change.APPEND: "+", Change.REMOVE: "-", Change.MERGE: "?"}


def column(text):
    return read_header(f"UPDATE Item;{text}").columns[0].attribute


@pytest.mark.parametrize(
    ("expression", "cell", "expected"),
    [
        ("a", "", (None,)),
        ("a[default=x]", "", ("x",)),
        ("a(code)", "x:y", ("x:y",)),
        ("v(catalog(id),version)", "shop : Online", ("shop", "Online")),
        ("v(catalog(id),version)", "shop", ("shop", None)),
        (VERSION, "", ("shop", "Staged")),
        (f"p(code,{VERSION})", "x", ("x", "shop", "Staged")),
        (f"p(code,{VERSION})", "x::Online", ("x", "shop", "Online")),
        (f"p(code,{VERSION})", "", (None, None, None)),
        (f"p(code,{VERSION})", r"a\:b", ("a:b", "shop", "Staged")),
        ("p(code,v(catalog(id),version)[default=a:b])[path-delimiter=!]", "x:y", ("x:y", "a", "b")),
    ],
)
def test_leaves(expression, cell, expected):
    assert leaf_values(column(expression), cell) == expected


def test_too_many_parts_are_refused():
    with pytest.raises(CellError, match="has 3 parts, but v takes 2: id:version"):
        leaf_values(column(VERSION), "a:b:c")


@pytest.mark.parametrize(
    ("modifiers", "cell", "expected"),
    [
        ("", "", []),
        ("", "a, b,,c", ["a", "b", "", "c"]),
        ("ignoreNull=true", "a,,c,", ["a", "c"]),
        ("default='a,b'", "", ["a", "b"]),
        ("", r"a\,b,c\d", ["a,b", r"c\d"]),
        ("collection-delimiter=|", "a,b|c", ["a,b", "c"]),
        ("mode=append", "a,(-)b", ["+a", "-b"]),
        ("mode=REMOVE", "a", ["-a"]),
        ("mode=merge", "a", ["?a"]),
        ("", "(+) a,b,(+?)c", ["+a", "+b", "?c"]),
        ("", "(?i)a", ["(?i)a"]),
    ],
)
def test_elements(modifiers, cell, expected):
    assert [SIGNS[change] + text for change, text in elements(column(f"a[{modifiers}]"), cell)] == expected


@pytest.mark.parametrize(
    ("modifiers", "cell", "expected"),
    [
        ("", "a->1, b -> 2", {"a": "1", "b": "2"}),
        ("", "a->1,5;b->x->y;", {"a": "1,5", "b": "x->y"}),
        ("", "a->one, two", {"a": "one, two"}),
        ("", "(+)a->1,(-)b", {"+a": "1", "-b": ""}),
        ("map-delimiter=|,key2value-delimiter=>>", "a>>1,2|b>>", {"a": "1,2", "b": ""}),
    ],
)
def test_pairs(modifiers, cell, expected):
    found = pairs(column(f"a[{modifiers}]"), cell)
    assert {SIGNS[change] + key: value for change, key, value in found} == expected


@pytest.mark.parametrize("cell", ["alone", "->1"])
def test_an_entry_needs_both_sides(cell):
    with pytest.raises(CellError, match="not a map's entry"):
        pairs(column("a"), cell)


def test_the_sides_of_a_map():
    assert map_sides(column("a(key(isocode),value(code))")) == (column("key(isocode)"), column("value(code)"))
    assert map_sides(column("a(code)")) == (column("key"), column("value(code)"))
