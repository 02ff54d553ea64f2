"""Makes the files in this folder: what Inlade 8c7c5ca stored of an import that has pruned the rows B and C
by marking them, and whose row W waits for its brand.

    python tests/ingest/format_1/make.py OLD/.venv/bin/python
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from inlade.lake.versions import _folder

HERE = Path(__file__).parent
BEFORE_RUNS = (
    """
    create table brand (id integer primary key, code text not null unique);
    create table item (
        id integer primary key, sku text not null unique, brand_id references brand,
        active boolean not null default true
    );
    create table sent (sku text primary key, brand text, at integer);
    insert into sent values ('W', 'new', 1), ('B', null, 2), ('C', null, 3), ('A', null, 4)
    """,
    "delete from sent where sku in ('B', 'C')",
)


def main(python):
    with tempfile.TemporaryDirectory() as name, closing(sqlite3.connect(f"{name}/shop.db")) as shop:
        shutil.copy(HERE / "inlade.yaml", name)
        environment = os.environ | {"INLADE_HOME": f"{name}/home"}
        for script in BEFORE_RUNS:
            shop.executescript(script)
            run = subprocess.run(
                [python, "-m", "inlade", "run", "items", "--load", "full"],
                cwd=name,
                env=environment,
                check=False,
            )
            assert run.returncode == 3
        (HERE / "shop.sql").write_text("\n".join(shop.iterdump()).replace(name, "FOLDER") + "\n")
        shutil.rmtree(HERE / "lake", ignore_errors=True)
        shutil.copytree(f"{name}/home/lake", HERE / "lake")
        for path in HERE.glob("lake/**/*.json"):
            path.write_text(path.read_text().replace(name, "FOLDER"))
        for path in list(HERE.glob("lake/waiting*/000001/manifest.json")):
            path.parent.parent.rename(HERE / "lake" / _folder(json.loads(path.read_text())["name"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
