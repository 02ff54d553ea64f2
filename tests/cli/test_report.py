"""How results read on a terminal."""

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inlade.cli.render import results
from inlade.cli.terminal import format_table
from inlade.model.results import Change, ImportResult, RejectReason, RunResult, Status


def rendered(**fields):
    result = RunResult(3, Status.PARTIAL, True, (ImportResult("stock", "stock", Status.PARTIAL, **fields),))
    return [click.unstyle(line) for line in results.summary(result, changes=True)]


def test_a_summary_in_full():
    lines = rendered(
        read=12_009,
        inserted=1,
        updated=2,
        unchanged=12_000,
        superseded=1,
        rejected=5,
        rejects_file="rejects.csv",
        reject_reasons=(RejectReason("qty", "not an integer", 4, "feeds/stock.csv", 30, "2.6"),),
        changes=(
            Change("update", {"sku": "茶碗"}, {"qty": None, "note": "NULL"}, {"qty": "9", "note": ""}),
            Change("insert", {"sku": "B"}, {}, {"sku": "B", "note": "[red]a\tb "}),
        ),
    )
    assert lines == [
        "Run 3: partial (a dry run: nothing was written)",
        "",
        "  import  status     read  inserted  updated  unchanged  superseded  rejected",
        "  stock   partial  12,009         1        2     12,000           1         5",
        "",
        "Changes to stock (2 of 3)",
        "  action  key       column  old     new",
        "  update  sku=茶碗  qty     NULL    9",
        "                    note    'NULL'  ''",
        r"  insert  sku=B     note            '[red]a\tb '",
        "",
        "Rejects of stock",
        "  rows  column  first at      value  reason",
        "     4  qty     stock.csv:30  2.6    not an integer",
        "  and 1 more, for other reasons",
        "  Saved in rejects.csv",
    ]


@pytest.mark.parametrize("environment", [{}, {"TERM": "dumb"}, {"COLUMNS": "20", "LINES": "2"}])
def test_a_table_is_never_wrapped_cut_or_read_as_markup(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    long = "word " * 100 + "end"
    rows = [
        ["", "", ""],
        ["茶e\u0301", "7", long],
        [click.style("ok", fg="green"), "1,000", ":x: [/b]"],
        [""] * 3,
    ]
    lines = format_table(["[b]", "n", "note"], rows, right=["n"])
    assert list(map(click.unstyle, lines)) == [
        "  [b]      n  note",
        "",
        f"  茶e\u0301      7  {long}",
        "  ok   1,000  :x: [/b]",
        "",
    ]
    assert click.style("ok", fg="green") in lines[3]


def test_long_values_are_cut_around_their_difference():
    old, new = ("x" * 500 + middle + "y" * 500 for middle in ("OLD", "NEW"))
    line = rendered(changes=(Change("update", {"sku": "A"}, {"note": old}, {"note": new}),))[-1]
    assert "xOLDy" in line
    assert "xNEWy" in line
    assert len(line) < 120


@pytest.mark.slow
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("\x1b\r\n\u202e\udce9")))
def test_users_text_never_steers_the_terminal(text):
    lines = rendered(
        rejects_file=text,
        reject_reasons=(RejectReason(text, text, 1, text, 2, text),),
        changes=(Change("update", {text: text}, {f"a{text}": text}, {f"a{text}": None}),),
    )
    assert all(line.isprintable() for line in lines)
