"""`inlade export`, and what the stamps of its rows do when the file is loaded again."""

import json

import openpyxl
import pytest
from support.databases import SqliteDatabase
from support.exports import edit, read_rows, write_rows
from support.loads import SHOP, counts, rejects
from support.projects import Workshop

import inlade

ROWS = """
    insert into stock (sku, warehouse_id, qty, note)
    values ('0042', 1, 5, 'first'), ('0107', 2, 7, null), ('0560', 1, 9, 'third');
"""
STOCK = "select sku, qty, note from stock order by sku"


@pytest.fixture(params=["xlsx", "csv"])
def sheet(request, db, tmp_path):
    db.execute(SHOP + ROWS)
    inlade.export("stock", db.url, file := tmp_path / f"stock.{request.param}")
    return file


@pytest.fixture
def shop(lite):
    lite.execute(SHOP + ROWS)
    return lite


def load(file, db, **options):
    (result,) = inlade.load(file, db.url, **options).imports
    return result


def test_an_export_has_codes_for_ids_and_loads_as_unchanged(db, sheet):
    rows = read_rows(sheet)
    assert list(rows[0]) == ["sku", "warehouse", "qty", "note", "version", "touched", "_stamp"]
    assert [(row["sku"], row["warehouse"]) for row in rows] == [
        ("0042", "HAM"),
        ("0107", "LYO"),
        ("0560", "HAM"),
    ]
    assert counts(load(sheet, db)) == {"unchanged": 3}


def test_a_stale_sheet_undoes_no_newer_work(db, sheet):
    edit(sheet, {0: {"qty": 50}, 1: {"qty": 70}}, added=[{"sku": "0999", "warehouse": "LYO", "qty": 1}])
    db.execute("update stock set note = 'newer' where sku in ('0107', '0560')")
    result = load(sheet, db)
    assert counts(result) == {"inserted": 1, "updated": 1, "unchanged": 1, "rejected": 1}
    ((line, column, reason),) = rejects(result)
    assert (line, column) == (3, "note")
    assert "has changed in the table since" in reason
    after = [("0042", 50, "first"), ("0107", 7, "newer"), ("0560", 9, "newer"), ("0999", 1, None)]
    assert db.rows(STOCK) == after
    assert counts(load(sheet, db)) == {"unchanged": 3, "rejected": 1}


def test_a_row_that_has_gone_does_not_come_back(db, sheet):
    edit(sheet, {0: {"qty": 50}})
    db.execute("delete from stock where sku <> '0560'")
    result = load(sheet, db)
    assert counts(result) == {"unchanged": 2, "rejected": 1}
    assert "has gone from the table" in rejects(result)[0][2]
    assert db.rows(STOCK) == [("0560", 9, "third")]


def test_a_cleared_cell_is_an_edit_and_it_can_be_undone(db, sheet):
    before = db.rows(STOCK)
    run = inlade.load(edit(sheet, {0: {"note": None}}), db.url)
    assert db.rows(STOCK)[0] == ("0042", 5, None)
    inlade.undo(run.run, into=db.url).raise_for_status()
    assert db.rows(STOCK) == before


def test_a_stamped_feed_never_prunes(db, sheet):
    result = load(write_rows(sheet, read_rows(sheet)[:1]), db, prune=True)
    assert counts(result) == {"unchanged": 1}
    assert any("Nothing was pruned" in warning for warning in result.warnings)


def test_a_copied_row_is_new_unless_its_key_is_taken(shop, tmp_path):
    inlade.export("stock", shop.url, file := tmp_path / "stock.csv")
    first = read_rows(file)[0]
    result = load(write_rows(file, [first | {"sku": "0777"}, first | {"sku": "0560"}]), shop)
    assert counts(result) == {"inserted": 1, "rejected": 1}
    assert shop.rows(STOCK)[2:] == [("0560", 9, "third"), ("0777", 5, "first")]


def test_columns_may_be_moved_and_deleted_and_the_file_renamed(shop, tmp_path):
    inlade.export("stock", shop.url, file := tmp_path / "stock.csv")
    rows = [{name: row[name] for name in ("_stamp", "qty", "warehouse", "sku")} for row in read_rows(file)]
    rows[1]["qty"] = 8
    shop.execute("update stock set qty = 6 where sku = '0042'")
    assert counts(load(write_rows(tmp_path / "Copy of it (2).csv", rows), shop)) == {
        "updated": 1,
        "unchanged": 2,
    }
    assert shop.rows("select qty from stock order by sku") == [(6,), (8,), (9,)]


def test_an_altered_stamp_is_a_reject(shop, tmp_path):
    inlade.export("stock", shop.url, file := tmp_path / "stock.csv")
    result = load(edit(file, {0: {"_stamp": read_rows(file)[0]["_stamp"][:-8], "qty": 1}}), shop)
    assert [(line, column) for line, column, _ in rejects(result)] == [(2, "_stamp")]


def test_elsewhere_the_stamp_is_ignored(shop, tmp_path):
    inlade.export("stock", shop.url, file := tmp_path / "stock.xlsx")
    other = SqliteDatabase(tmp_path / "other.db")
    other.execute(SHOP.replace("('HAM', 'Hamburg'), ('LYO', 'Lyon')", "('LYO', 'Lyon'), ('HAM', 'Hamburg')"))
    assert counts(load(file, other)) == {"inserted": 3}
    assert other.rows("select warehouse_id from stock order by sku") == [(2,), (1,), (2,)]


def test_a_table_with_no_business_key_goes_by_its_ids(db, tmp_path):
    db.execute("create table memo (id integer primary key, body text); insert into memo (body) values ('a')")
    inlade.export("memo", db.url, file := tmp_path / "memo.xlsx")
    edit(file, {0: {"body": "b"}}, added=[{"body": "c"}, {"body": "d"}])
    assert counts(load(file, db)) == {"inserted": 2, "updated": 1}
    assert db.rows("select body from memo order by id") == [("b",), ("c",), ("d",)]


def test_where_and_columns_choose_and_the_key_comes_along(db, tmp_path):
    db.execute(SHOP + ROWS)
    result = inlade.export(
        "stock", db.url, file := tmp_path / "stock.csv", where="note like '%ir%'", columns="qty"
    )
    assert (result.rows, result.columns) == (2, ("sku", "warehouse", "qty", "_stamp"))
    assert counts(load(edit(file, {1: {"qty": 0}}), db)) == {"updated": 1, "unchanged": 1}
    assert db.rows(STOCK)[2] == ("0560", 0, "third")


def test_the_workbook_is_made_for_people(lite, tmp_path):
    lite.execute("""
        create table site (id integer primary key, code text unique);
        create table item (
            code text primary key, site_id integer references site, price numeric(8, 2), due date,
            state text check (state in ('new', 'sold')), note text
        );
        insert into site (code) values ('LIS'), ('BER');
        insert into item values ('007', 1, 19.9, '2027-03-04', 'new', '=1+1');
    """)
    inlade.export("item", lite.url, file := tmp_path / "item.xlsx")
    book = openpyxl.load_workbook(file)
    sheet = book["item"]
    cells = [(cell.data_type, cell.number_format) for cell in sheet[2][:6]]
    assert cells == [("s", "@"), ("s", "@"), ("n", "0.00"), ("d", "yyyy-mm-dd"), ("s", "@"), ("s", "@")]
    assert (sheet["A2"].value, sheet["F2"].value, sheet.freeze_panes) == ("007", "=1+1", "A2")
    assert [str(rule.sqref)[:2] for rule in sheet.data_validations.dataValidation] == ["B2", "E2"]
    assert list(book["Lists"].values) == [("BER", "LIS"), ("new", "sold")]


def test_csv_escapes_formulas_reversibly(lite, tmp_path):
    notes = ["=1+1", "+49 30", "-x", "@a", "'=quoted", "'plain"]
    lite.execute(
        "create table a (k integer primary key, note text); create table b (k integer primary key, note text)"
    )
    inlade.load([{"k": k, "note": note} for k, note in enumerate(notes)], lite.url, table="a")
    inlade.export("a", lite.url, file := tmp_path / "a.csv")
    assert not [row for row in read_rows(file) if row["note"][0] in "=+-@"]
    load(file, lite, table="b")
    assert [note for (note,) in lite.rows("select note from b order by k")] == notes


def test_a_template_has_the_headers_and_loads_once_it_is_filled_in(shop, tmp_path):
    inlade.export("stock", shop.url, file := tmp_path / "stock.xlsx", template=True)
    book = openpyxl.load_workbook(file)
    assert list(book["stock"].values) == [("sku", "warehouse", "qty", "note", "version", "touched")]
    book["stock"].append(["0001", "LYO", 3])
    book.save(file)
    assert counts(load(file, shop)) == {"inserted": 1}


def test_an_import_takes_the_export_of_its_table_without_converting_it_again(lite, write, tmp_path):
    lite.execute(SHOP)
    shop = Workshop(lite, write)
    shop.one("stock", "columns: {qty: {sql: 'boxes::integer * 12'}}")
    shop.run("sku,warehouse,boxes\nA,HAM,2\nB,HAM,3\n")
    inlade.export("stock", lite.url, file := tmp_path / "stock.csv")
    (result,) = shop.project.run("it", files=[edit(file, {0: {"qty": 25}})]).imports
    assert counts(result) == {"updated": 1, "unchanged": 1}
    assert lite.rows("select qty from stock order by sku") == [(25,), (36,)]


@pytest.mark.slow
def test_stamps_hold_where_the_rows_are_mapped_in_sets(shop, write, tmp_path):
    (project := Workshop(shop, write)).one("stock", "partitions: 2")
    inlade.export("stock", shop.url, file := tmp_path / "feed.csv")
    edit(file, {0: {"qty": 50}, 1: {"qty": 70}})
    shop.execute("update stock set qty = 8 where sku <> '0042'")
    assert counts(project.project.run("it").imports[0]) == {"updated": 1, "unchanged": 1, "rejected": 1}


def test_the_command(shop, cli, tmp_path):
    done = cli("export", "stock", "--from", shop.url, "-o", "out.jsonl", "--columns", "qty", "--json")
    assert (done.returncode, json.loads(done.stdout)["rows"]) == (0, 3)
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert (first["sku"], first["warehouse"], first["qty"]) == ("0042", "HAM", 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["stok", "-o", "out.csv"], "stock"),
        (["stock", "-o", "out.pdf"], ".xlsx"),
        (["stock", "-o", "out.csv", "--columns", "qtty"], "qty"),
        (["stock", "-o", "out.csv", "--where", "nonsense > 1"], "nonsense"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_file_as_it_was(shop, cli, write, arguments, message):
    file = write("out.csv", "old")
    done = cli("export", *arguments, "--from", shop.url)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert file.read_text() == "old"
