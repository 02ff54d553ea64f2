"""How the result of documents reads on a terminal."""

import click
from support.orders import Orders, line, order

from inlade.cli.render import results


def test_faults_come_before_the_rows_that_they_hold_back(lite, write):
    shop = Orders(lite, write).set_up()
    run = shop.load(order("1", 10, line(1)), order("2", 20, line(1), line(2), line(3, qty="many")))
    lines = [" ".join(click.unstyle(text).split()) for text in results.summary(run, changes=True)]
    title, _, fault, held, saved = lines[-5:]
    assert title == "Rejects of orders (in 1 document)"
    assert fault.startswith("orders.lines 1 qty orders.jsonl:2 many ")
    assert held == "Held back with them: 1 row of orders, 2 rows of orders.lines"
    assert [text for text in lines if "Saved in" in text] == [saved]
    assert {"Changes to orders", "Changes to orders.lines"} <= set(lines)
    assert " orders partial " in " ".join(click.unstyle(results.listing([run])[1]).split())
