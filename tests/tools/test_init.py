import json
import shutil

import pytest
from support import airports

import inlade
from inlade.errors import UsageError
from inlade.tools.check.project import check_project
from inlade.tools.init.project import start_project


def test_a_started_project_passes_its_check_and_loads(db, write, cli, tmp_path):
    db.execute("""
        create table warehouse (id integer primary key, code text not null unique);
        create table stock_level (
            id integer primary key, sku text not null, warehouse_id bigint not null references warehouse (id),
            units int, unique (sku, warehouse_id)
        );
        create table note (id integer primary key, body text not null, author text not null)
    """)
    write("feeds/Warehouses.csv", "code\nBER\n")
    write("feeds/stock_level-2027-01-04.csv", "sku,warehouse,units\na,BER,1\n")
    write("feeds/note.csv", "body\nhello\n")
    write("feeds/strange.csv", "a\n1\n")
    environment = {"INLADE_INTO": db.url}

    started = json.loads(cli("init", "--json", env=environment).stdout)
    assert (started["imports"], started["undecided"]) == (["Warehouses", "stock_level"], ["note", "strange"])
    text = (tmp_path / "inlade.yaml").read_text()
    assert "warehouse_id: {from: warehouse, lookup: code}" in text
    assert "author" in text
    assert cli("check", env=environment).stdout == "Checked 2 imports: no errors, no warnings.\n"
    write("feeds/stock_level-2027-01-05.csv", "sku,warehouse,units\na,BER,2\n")
    assert cli("run", "*", env=environment).returncode == 0
    assert db.rows("select sku, units from stock_level") == [("a", 2)]


def test_ourairports_needs_no_edit(lite, shared_data, tmp_path):
    airports.create_schema(lite, shared_data)
    for name in ("countries", "regions"):
        shutil.copy(shared_data / "ourairports" / "2020" / f"{name}.csv.gz", tmp_path)
    started = start_project(tmp_path, None, lite.url)
    assert (started.imports, started.guessed) == (["countries", "regions"], ["regions"])
    countries, regions = inlade.Project.open(tmp_path).run("*").imports
    assert countries.inserted == countries.read > 200
    assert regions.inserted == lite.value("select count(*) from region") > 3000


@pytest.mark.parametrize("name", ["no", "a: b", "${HOME}", "x #y", 'it\'s "so"', "größe", "[1]", "*", "a\\b"])
def test_names_stay_text(name, lite, write, tmp_path):
    quoted = '"' + name.replace('"', '""') + '"'
    lite.execute(f"create table {quoted} ({quoted} text primary key)")
    write(f"feeds/{name}.csv", f"{quoted}\nvalue\n")
    start_project(tmp_path, None, lite.url)
    assert check_project(tmp_path / "inlade.yaml").findings == ()
    inlade.Project.open(tmp_path).run("*").raise_for_status()
    assert lite.rows(f"select * from {quoted}") == [("value",)]


def test_a_password_is_not_written(pg, tmp_path):
    url = pg.url if pg.url.count(":") > 2 else pg.url.replace("@", ":hunter2@")
    started = start_project(tmp_path, None, url)
    assert started.variable == "INLADE_DB_URL"
    assert url.partition("@")[0].rpartition(":")[2] not in started.path.read_text()


def test_a_project_is_never_overwritten(lite, write, tmp_path):
    path = write("inlade.yaml", "mine")
    with pytest.raises(UsageError, match="exists already"):
        start_project(tmp_path, None, lite.url)
    assert path.read_text() == "mine"
