"""Lines that only fill their row give the same, whether they are run together or one by one."""

import random
from pathlib import Path

import pytest
from support.impex import BASICS, SHOP, dump, outcomes, reasons

import inlade
from inlade.impex.interpreter import window
from inlade.impex.working_set import tables

TABLES = ("category", "product", "unit")
VERSIONS = ["shop:Staged"] * 4 + ["shop:Online", "shop:Gone", ""]
CELLS = {
    "unit(code)": ["pieces", "boxes", "new", "missing", ""],
    "stock": ["1", "2", "2", "0", "", "-1", "many"],
    "price": ["1.5", "1.50", "2", ""],
    "status": ["a", " a ", '"b"', ""],
}


def some_blocks(dice):
    for _ in range(5):
        mode = dice.choices(["INSERT_UPDATE", "UPDATE", "INSERT", "REMOVE"], [8, 2, 2, 1])[0]
        names = dice.sample(list(CELLS), dice.randrange(4))
        yield ";".join(
            [f"{mode} Product;code[unique=true];catalogVersion(catalog(code),version)[unique=true]", *names]
        )
        for _ in range(12):
            cells = ["<ignore>" if dice.random() < 0.05 else dice.choice(CELLS[name]) for name in names]
            yield ";".join(["", f"p{dice.randrange(6)}", dice.choice(VERSIONS), *cells])
        yield dice.choice(
            [
                "INSERT_UPDATE Unit;code[unique=true]\n;new\n;boxes",
                "INSERT Unit;code\n;other\n;other\n;pieces",
                "INSERT_UPDATE Category;code[unique=true];parent(code)\n;a;b\n;b;tools\n;c;b",
            ]
        )


def rejected_lines(result):
    files = (Path(each.rejects_file) for each in result.imports if each.rejects_file)
    return [file.read_text(encoding="utf-8") for file in files]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_running_them_together_changes_nothing(run, seed, monkeypatch):
    dice = random.Random(f"{run.db.kind} {seed}")
    first, second = ("\n".join(some_blocks(dice)) for _ in range(2))
    run.db.execute(SHOP)
    run(BASICS + first, accept=["rejects"])
    start, found = dump(run.db, TABLES), []
    products = "select p.code, catalog_version_id, u.code, stock, price, status from product p"
    for many_lines, small_table in ((1000, 300), (1, 300), (1, -1000)):  # the last fetches rows by key
        monkeypatch.setattr(window, "_MANY_LINES", many_lines)
        monkeypatch.setattr(tables, "_SMALL_TABLE", small_table)

        preview, result = (run(second, accept=["rejects"], dry_run=is_dry) for is_dry in (True, False))

        rows = run.db.rows(f"{products} left join unit u on u.id = unit_id order by p.id")
        found.append((rows, outcomes(result), reasons(result), rejected_lines(result), outcomes(preview)))
        assert inlade.undo(result.run, into=run.db.url).status == "succeeded", second
        assert dump(run.db, TABLES) == start, second
    assert found[0] == found[1] == found[2], second


def test_the_lines_of_a_large_table_run_once(lite_shop, monkeypatch):
    text = "INSERT_UPDATE Category;code[unique=true]\n;tools\n;toys\n;new"
    runs, run_window = [], window.Window.run
    monkeypatch.setattr(window, "_MANY_LINES", 1)
    monkeypatch.setattr(tables, "_SMALL_TABLE", -1000)
    monkeypatch.setattr(window.Window, "run", lambda *arguments: runs.append(run_window(*arguments)))
    assert outcomes(lite_shop(text)) == {"inserted": 1, "unchanged": 2}
    assert len(runs) == 1
