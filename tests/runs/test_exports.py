"""A project's exports as workbooks, and to URLs."""

from contextlib import closing
from datetime import datetime

import openpyxl
import pytest
from support.file_servers import SftpServer, ftp_server
from support.projects import Workshop

QUERY = "{connection: db, query: 'select code, qty, due from item order by qty'}"
CSV = b'"code","qty","due"\n"007","2","2027-03-04"\n"=1+1",,\n'


@pytest.fixture
def export(pg, write):

    pg.execute("""
        create table item (code text, qty integer, due date);
        insert into item values ('007', 2, '2027-03-04'), ('=1+1', null, null)
    """)

    def export(destination):
        (shop := Workshop(pg, write)).define(f"out: {{from: {QUERY}, into: {destination}}}")
        for _ in range(2):  # the second replaces the first
            shop.project.run("out").raise_for_status()

    return export


def test_a_workbook_has_typed_cells_and_no_formula(export, tmp_path):
    export("{file: out/items.xlsx}")
    sheet = openpyxl.load_workbook(tmp_path / "out/items.xlsx").active
    assert list(sheet.values)[1:] == [("007", 2, datetime(2027, 3, 4)), ("=1+1", None, None)]
    assert sheet["A3"].data_type == "s"


def test_to_s3(export, s3):
    import fsspec

    export(f"{{file: '{s3}/items.csv'}}")
    with fsspec.open(f"{s3}/items.csv") as file:
        assert file.read() == CSV


def test_to_sftp(export, tmp_path):
    (served := tmp_path / "served").mkdir()
    with closing(SftpServer(served, tmp_path / "keys")) as server:
        export(f"{{file: '{server.url}/out/items.csv', known_hosts: keys/known_hosts}}")
    assert {file.name: file.read_bytes() for file in (served / "out").iterdir()} == {"items.csv": CSV}


def test_to_ftp(export, tmp_path):
    (served := tmp_path / "served").mkdir()
    with ftp_server(served) as server:
        export(f"{{file: '{server.url}/items.csv'}}")
    assert {file.name: file.read_bytes() for file in served.iterdir()} == {"items.csv": CSV}
