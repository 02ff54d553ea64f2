"""Parquet under folders such as `site=BER`."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats.reading import read
from support.projects import Workshop

import inlade
from inlade.sources.partition_folders import split_partitions
from inlade.sources.paths import find_files

STOCK = "create table stock (sku text primary key, site text, yr integer)"
ROWS = [("A", "BER", 2026), ("B", "New York/5%", 2027), ("C", None, 2027)]


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def stock(tmp_path):
    table = pa.table(dict(zip(("sku", "site", "yr"), zip(*ROWS, strict=True), strict=True)))
    pq.write_to_dataset(table, folder := tmp_path / "env=prod/stock", partition_cols=["site", "yr"])
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet"])
def test_the_folders_are_columns_and_the_data_set_names_the_table(db, stock, pattern, caplog):
    db.execute(STOCK)
    [result] = inlade.load(f"{stock}{pattern}", db.url).imports
    assert (list(result.warnings), caplog.messages) == ([], [])
    assert db.rows("select * from stock order by 1") == ROWS


def test_a_project_that_is_run_from_within_a_partition(lite, write, stock, monkeypatch):
    lite.execute(STOCK)
    (shop := Workshop(lite, write)).define("it: {from: env=prod/stock, into: db.stock}")
    monkeypatch.chdir(stock / "site=BER")
    shop.project.run("it")
    assert lite.rows("select * from stock order by 1") == ROWS


@pytest.mark.slow
def test_a_data_set_on_a_server(lite, stock, s3):
    import boto3

    for file in stock.rglob("*.parquet"):
        boto3.client("s3").upload_file(str(file), "bucket", f"lake/stock/{file.relative_to(stock)}")
    lite.execute(STOCK)
    inlade.load(f"{s3}/stock", lite.url)
    assert lite.rows("select * from stock order by 1") == ROWS


def test_a_files_own_column_wins(write):
    assert read(write("site=BER/a.parquet", parquet(sku=["A"], Site=["HAM"]))).rows == [("A", "HAM")]


def test_a_projects_own_folder_is_no_partition(write):
    write("env=prod/inlade.yaml", "")
    assert read(write("env=prod/site=BER/a.parquet", parquet(sku=["A"]))).rows == [("A", "BER")]


def test_a_folder_with_files_of_its_own_keeps_its_subfolders_out(write):
    write("feeds/day=1/stock.parquet", parquet(sku=["A"]))
    own = write("feeds/stock.parquet", parquet(sku=["B"]))
    assert find_files([own.parent]) == [str(own)]


def test_a_web_address_is_escaped_once_more():
    address = "https://example.com/stock/site%3DNew%2520York/a.parquet?next=/a=b/c"
    assert split_partitions(address) == ("stock", {"site": "New York"})
