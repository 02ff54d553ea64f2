"""Lines that are run in bulk give what they give one at a time: in a model, and on the database."""

import csv
import random
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from support.impex import SHOP, dump

import inlade
from inlade.impex.interpreter.script import Script
from inlade.runs.ad_hoc import impex

TABLES = ("category", "product", "product_categories", "product_keywords", "product_translation", "unit")
CODES = {"Unit": ["u1", "u2", "u3"], "Category": ["c1", "c2", "c3", "c4"], "Product": ["p1", "p2", "p3"]}
HEADERS = {
    "parent": "parent(code)",
    "unit": "unit(code)",
    "stock": "stock",
    "categories": "categories(code)",
    "keywords": "keywords",
    "summary": "summary[lang=en]",
}
ATTRIBUTES = {"Unit": [], "Category": ["parent"], "Product": list(HEADERS)[1:]}
EMPTY = {"parent": None, "unit": None, "stock": 0, "categories": [], "keywords": [], "summary": None}


@dataclass
class Line:
    mode: str
    type: str
    code: str
    cells: dict

    @property
    def header(self):
        return ";".join([f"{self.mode} {self.type}", "code[unique=true]", *map(HEADERS.get, self.cells)])


def some_lines(dice, count, with_circles):
    lines = []
    while len(lines) < count:
        mode = dice.choices(["INSERT_UPDATE", "UPDATE", "INSERT", "REMOVE"], [6, 2, 1, 2])[0]
        type = dice.choices(list(CODES), [1, 2, 3])[0]
        names = [name for name in ATTRIBUTES[type] if mode != "REMOVE" and dice.random() < 0.6]
        for code in dice.choices(CODES[type], k=dice.randint(1, 3)):
            lines.append(
                Line(mode, type, code, {name: some_cell(dice, name, code, with_circles) for name in names})
            )
    return lines


def some_cell(dice, name, code, with_circles):
    if dice.random() < 0.1:
        return "<ignore>"
    if name in ("categories", "keywords"):
        items = dice.choices(CODES["Category"] if name == "categories" else "abc", k=dice.randint(0, 2))
        return (dice.choice(["", "", "(+)", "(+?)", "(-)"]) if items else "") + ",".join(items)
    parents = [each for each in CODES["Category"] if with_circles or each > code]
    choices = {"parent": ["", *parents], "unit": ["", *CODES["Unit"]], "summary": ["", "x", "y"]}
    return dice.choice(choices.get(name, ["1", "2", "3", "0", "-1"]))


def as_text(lines):
    """Line N of the list is on line 2N + 2."""
    headers = [line.header for line in lines]
    return "".join(
        f"{header if header != before else '#'}\n;{';'.join([line.code, *line.cells.values()])}\n"
        for line, header, before in zip(lines, headers, ["", *headers], strict=False)
    )


class Waits(Exception):
    pass


class Fails(Exception):
    pass


class Model:
    """The language's rules, spelt out plainly."""

    def __init__(self):
        self.rows = {type: {} for type in CODES}

    def run(self, lines):
        """Returns the numbers of the rejected lines."""
        for row in (row for own in self.rows.values() for row in own.values()):
            row["lines"] = []
        waiting, failed = list(enumerate(lines)), set()
        while True:
            left = []
            for number, line in waiting:
                before = deepcopy(self.rows)
                try:
                    self.run_line(number, line, lines)
                except Waits:
                    self.rows = before
                    left.append((number, line))
                except Fails:
                    self.rows = before
                    failed.add(number)
            if len(left) == len(waiting):
                return failed | {number for number, _ in left}
            waiting = left

    def run_line(self, number, line, lines):
        row = self.rows[line.type].get(line.code)
        later = [each for each in row["lines"] if each > number] if row else []
        if line.mode == "REMOVE":
            if row and not later:
                self.remove(line)
            return
        if row and line.mode == "INSERT":
            raise Fails
        if not row and line.mode == "UPDATE":
            raise Waits
        row = row or {name: deepcopy(EMPTY[name]) for name in ATTRIBUTES[line.type]} | {"lines": []}
        self.assign(row, line, "(+)")
        for each in sorted(later):
            self.assign(row, lines[each], "(+?)")
        if row.get("stock", 0) < 0:
            raise Fails
        row["lines"].append(number)
        self.rows[line.type][line.code] = row

    def remove(self, line):
        del self.rows[line.type][line.code]
        if any(
            line.code in (row.get("unit"), row.get("parent"))
            for o in self.rows.values()
            for row in o.values()
        ):
            raise Waits
        for row in self.rows["Product"].values():
            row["categories"] = [each for each in row["categories"] if each != line.code]

    def assign(self, row, line, append):
        for name, cell in line.cells.items():
            if cell == "<ignore>":
                continue
            if name in ("categories", "keywords"):
                row[name] = self.collection(name, row[name], cell.replace("(+)", append))
            elif (
                cell and name in ("parent", "unit") and cell not in self.rows["Category"] | self.rows["Unit"]
            ):
                raise Waits
            else:
                row[name] = int(cell) if name == "stock" else cell or None

    def collection(self, name, stored, cell):
        prefix, _, text = cell.rpartition(")")
        items = text.split(",") if text else []
        if name == "categories" and not all(each in self.rows["Category"] for each in items):
            raise Waits
        if prefix == "(-":
            return [each for each in stored if each not in items]
        found = list(stored) if prefix else []
        for each in items:
            if each not in found or (name == "keywords" and prefix != "(+?"):
                found.append(each)
        return sorted(found) if name == "categories" else found

    def state(self):
        return {
            code: {name: value for name, value in row.items() if name != "lines"}
            for own in self.rows.values()
            for code, row in own.items()
        }


def stored_state(db):
    state = {code: {} for (code,) in db.rows("select code from unit")}
    for code, parent in db.rows(
        "select c.code, p.code from category c left join category p on p.id = c.parent_id"
    ):
        state[code] = {"parent": parent}
    for id, code, unit, stock, summary in db.rows("""
        select p.id, p.code, u.code, stock, summary from product p
        left join unit u on u.id = unit_id left join product_translation t on t.product_id = p.id
    """):
        linked = (
            f"select code from product_categories join category on id = category_id where product_id = {id}"
        )
        keywords = f"select value from product_keywords where product_id = {id} order by position"
        assert code not in state
        state[code] = {
            "unit": unit,
            "stock": stock,
            "summary": summary,
            "categories": sorted(each for (each,) in db.rows(linked)),
            "keywords": [each for (each,) in db.rows(keywords)],
        }
    return state


def rejected_numbers(result):
    numbers = set()
    for each in result.imports:
        if each.rejects_file:
            rows = csv.DictReader(Path(each.rejects_file).read_text(encoding="utf-8").splitlines())
            numbers |= {int(row["_line"]) // 2 - 1 for row in rows}
    return numbers


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_bulk_runs_match_a_model_that_runs_one_line_at_a_time(run, seed):
    dice, model = random.Random(f"{run.db.kind} {seed}"), Model()
    run.db.execute(SHOP)
    for _ in range(5):
        lines = some_lines(dice, 40, with_circles=False)

        result = run(as_text(lines), accept=["rejects"])  # random lines may be mostly bad

        assert rejected_numbers(result) == model.run(lines), as_text(lines)
        assert stored_state(run.db) == model.state(), as_text(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_a_window_changes_nothing(run, seed, monkeypatch):
    dice = random.Random(f"{run.db.kind} {seed}")
    first, second = (as_text(some_lines(dice, 30, with_circles=True)) for _ in range(2))
    run.db.execute(SHOP)
    run(first)
    start, found = dump(run.db, TABLES), []
    for size in (1000, 7, 1):
        monkeypatch.setattr(impex, "Script", partial(Script, window_lines=size))

        preview, result = run(second, dry_run=True), run(second)

        found.append((stored_state(run.db), rejected_numbers(result)))
        assert rejected_numbers(preview) == rejected_numbers(result), second
        assert inlade.undo(result.run, into=run.db.url).status == "succeeded", second
        assert dump(run.db, TABLES) == start, second
    assert found[0] == found[1] == found[2], second
