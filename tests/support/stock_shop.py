"""A shop whose stock clerks download, edit and upload."""

import io

import openpyxl

SCHEMA = """
create table warehouse (id integer primary key, code text not null unique);
create table stock_level (
    id integer primary key, product_code text not null, warehouse_id bigint not null references warehouse,
    available integer, price numeric(9, 3), counted_on date, note text,
    unique (product_code, warehouse_id)
);
insert into warehouse (code) values ('LIS'), ('OSL'), ('BER');
"""
PROJECT = """
imports:
  stock: {from: stock.csv, into: db.stock_level}
plans:
  nightly: {imports: [stock]}
"""
STOCK = """
    select product_code, code, available from stock_level join warehouse on warehouse.id = warehouse_id
    order by product_code
"""
HEADERS = "product_code,warehouse,available"
# It has the encoding, the headers and the spellings of a German Excel.
GERMAN = "Artikel;Lager;Bestand;Preis;Gezählt am;note\n0042;BER;7;1.200;04.03.2027;Größe\n"


def define_stock(site, feed=f"{HEADERS}\n0042,BER,5\n0107,LIS,30\n"):
    site.db.execute(SCHEMA)
    site.write("stock.csv", feed)
    site.define(PROJECT)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()
