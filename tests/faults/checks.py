"""What must hold once a run has recovered, and again once it is undone."""

import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psycopg

from inlade.model.results import OUTCOMES

# A transaction that rolls back uses ids up, so only the rows of the start are held to theirs.
_ROWS = {
    "warehouse": "select code, name, case when id <= 4 then id end from warehouse",
    "product": "select code, price, case when id <= 400 then id end, {version} from product",
    "stock": """
        select p.code, w.code, available, picked, case when stock.id <= 1200 then stock.id end
          from stock join product p on p.id = product_id join warehouse w on w.id = warehouse_id
    """,
    "sale": """
        select receipt, code, quantity, case when sale.id <= 100 then sale.id end
          from sale join product on product.id = product_id
    """,
    "sales_order": "select number, units, case when id <= 100 then id end from sales_order",
    "order_line": """
        select number, line_no, code, quantity, case when l.id <= 200 then l.id end
          from order_line l join sales_order o on o.id = order_id join product p on p.id = product_id
    """,
    "journal": "table journal",
}
_HALF_ORDERS = """
    select number from sales_order o
     where units is distinct from (select sum(quantity) from order_line where order_id = o.id)
"""


@contextmanager
def watching_documents(db, problems):
    """Keep reading the orders, as an application would, and add a problem if one is ever not whole."""
    stop, halves, looks = threading.Event(), set(), []

    def watch():
        while not stop.wait(0.05):
            # A fault may strike this connection too.
            with suppress(psycopg.OperationalError), closing(db.connect()) as connection:
                while not stop.wait(0.05):
                    halves.update(number for (number,) in connection.execute(_HALF_ORDERS))
                    looks.append(True)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
    if halves:
        problems.append(f"{len(halves)} orders were seen without their right lines, such as {min(halves)}")
    if not looks:
        problems.append("the orders could never be read")


def tables(db, with_versions=True):
    """Each table's rows, with how often each is there. Undo moves versions forward."""
    version = "version" if with_versions else "null"
    return {name: Counter(db.rows(query.format(version=version))) for name, query in _ROWS.items()}


def table_problems(found, expected, when):
    for name in expected:
        for word, rows in (("lacks", expected[name] - found[name]), ("has", found[name] - expected[name])):
            if rows:
                extra = " too many" if word == "has" else ""
                yield f"{when}, {name} {word} {rows.total()} rows{extra}, such as {next(iter(rows))}"


def count_problems(result, expected):
    if (names := sorted(each.name for each in result.imports)) != sorted(expected):
        yield f"the run lists the imports {names}"
        return
    for each in result.imports:
        counts = {name: count for name in ("read", *OUTCOMES, "pruned") if (count := getattr(each, name))}
        if each.read != sum(getattr(each, name) for name in OUTCOMES):
            yield f"the counts of {each.name} do not add up: {counts}"
        if counts != expected[each.name]:
            yield f"{each.name} counts {counts}, not {expected[each.name]}"
        listed = len(Path(each.rejects_file).read_text().splitlines()) - 1 if each.rejects_file else 0
        # The file of the top level has the rows of all.
        rejected = sum(level.rejected for level in result.imports if level.name.split(".")[0] == each.name)
        if listed != rejected:
            yield f"{each.name} lists {listed} of its {rejected} rejects"


def hook_problems(told, counts):
    """`told` has the number of changes that each call of an `after` hook was given."""
    changes = counts["inserted"] + counts["updated"] + counts["pruned"]
    if changes not in told:
        yield f"the `after` hook was told of {told} changes, and never of all {changes}"


def undo_problems(result):
    if result.status != "succeeded":
        reasons = [each.error or each.reject_reasons for each in result.imports]
        yield f"undo is {result.status}: {[each for each in reasons if each]}"
