"""Upserts the feed with dlt, by its quickest path (an Arrow table, CSV files): `with_dlt.py FEED URL`."""

import sys

import dlt
from pyarrow import csv


def main(feed: str, url: str) -> None:
    pipeline = dlt.pipeline("stock", destination=dlt.destinations.postgres(url), dataset_name="dlt")
    pipeline.run(
        csv.read_csv(feed),
        table_name="stock_level",
        primary_key=["product_code", "warehouse_id"],
        write_disposition={"disposition": "merge", "strategy": "upsert"},
        loader_file_format="csv",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
