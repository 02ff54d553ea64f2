"""`inlade init` proposes children and groups that load as they stand."""

import pytest
from support.orders import LAYOUTS, TABLES, as_json_lines, line, order, stored

import inlade
from inlade.tools.check.project import check_project
from inlade.tools.init.project import start_project


def started(db, folder):
    """Return the lines that the new project does not have as comments, once it has loaded cleanly."""
    project = start_project(folder, None, db.url)
    text = project.path.read_text()
    assert project.undecided == [], text
    assert check_project(project.path).findings == (), text
    run = inlade.Project.open(folder).run("*")
    run.raise_for_status()
    assert [warning for result in run.imports for warning in result.warnings] == [], text
    assert "Ignored" not in text
    settings = "\n".join(row.partition("#")[0] for row in text.splitlines())
    assert "prune" not in settings
    return settings


@pytest.mark.parametrize("layout", ["json", "json lines", "xml", "parquet"])
def test_lists_become_children_to_any_depth(layout, lite, write, tmp_path):
    lite.execute(TABLES)
    file, text_of, *_ = LAYOUTS[layout]
    taxes = [{"code": "VAT", "rate": 19}, {"code": "ECO", "rate": 1}]
    lines = [{"sku": "B", "qty": 2, "taxes": taxes}, {"sku": "A", "qty": 1, "taxes": []}]
    write(f"feeds/{file}", text_of([order("1", 30, *lines), order("2", 0)]))
    assert "line_no: {position: true}" in started(lite, tmp_path)
    assert stored(lite) == {"1": (30, {1: ("B", 2, {"VAT": 19, "ECO": 1}), 2: ("A", 1)}), "2": (0, {})}


def test_a_list_is_matched_by_its_fields(db, write, tmp_path, monkeypatch):
    db.execute(TABLES)
    monkeypatch.setenv("INLADE_DB_URL", db.url)
    record = {"number": "1", "total": 3, "basket": {"goods": [line(7, serial="x")]}}
    write("feeds/sales_order.jsonl", as_json_lines([{"number": "0"}, record]))
    assert "position" not in started(db, tmp_path)
    assert stored(db) == {"0": (None, {}), "1": (3, {7: ("A", 1)})}


@pytest.mark.parametrize("layout", ["repeated", "first only"])
def test_a_flat_file_is_grouped(layout, lite, write, tmp_path):
    lite.execute(TABLES + "alter table order_line add total int")
    write("feeds/sales_orders.csv", LAYOUTS[layout][1]([order("1", 30, line(1), line(2, "B"))]))
    assert "group_by: [number]" in started(lite, tmp_path)
    assert stored(lite) == {"1": (30, {1: ("A", 1), 2: ("B", 1)})}
    assert lite.rows("select distinct total from order_line") == [(None,)]


def test_groups_nest(lite, write, tmp_path):
    lite.execute(TABLES)
    write("feeds/sales_order.csv", "number,line_no,sku,qty,code,rate\n1,1,A,2,VAT,19\n1,1,A,2,ECO,1\n")
    assert "group_by: [line_no]" in started(lite, tmp_path)
    assert stored(lite) == {"1": (None, {1: ("A", 2, {"VAT": 19, "ECO": 1})})}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("sales_order.csv", "number,qty,remark\n1,2,x\n"),
        ("sales_order.jsonl", '{"number": "1", "links": [{"href": "x", "rel": "y", "qty": 1}]}'),
    ],
)
def test_a_chance_likeness_makes_no_child(file, text, lite, write, tmp_path):
    lite.execute(TABLES)
    write(f"feeds/{file}", text)
    project = start_project(tmp_path, None, lite.url)
    assert project.imports == ["sales_order"]
    assert "children" not in project.path.read_text()


def test_children_that_cannot_be_told_apart_are_left_to_decide(lite, write, tmp_path):
    lite.execute(TABLES + "create table note (order_id int references sales_order, body text)")
    write("feeds/sales_order.jsonl", '{"number": "1", "notes": [{"body": "x"}]}')
    project = start_project(tmp_path, None, lite.url)
    assert project.undecided == ["sales_order"]
    assert "cannot be told apart" in " ".join(project.path.read_text().replace("#", "").split())
