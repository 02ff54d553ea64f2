"""Globs, folders and archives pass over the names that hot folders do."""

import os
import zipfile
from contextlib import closing

import pytest
from support.file_servers import SftpServer

import inlade
from inlade.errors import UsageError
from inlade.model.urls import Access, file_name, without_secrets
from inlade.sources.paths import find_files
from inlade.sources.remote import Remote

UPLOADS = [f"stock-2.csv.{end}" for end in ("crdownload", "filepart", "part", "partial", "temp", "TMP")]
OTHERS = [".stock-2.csv", "stock-2.csv~", "~$stock-2.csv", "#stock-2.csv#"]


@pytest.fixture(params=["folder", "zip", "sftp"])
def place(request, write, tmp_path):
    """The address of one whole file among unfinished ones, and the way to reach it."""
    paths = [write(f"in/{name}", "k\n1\n") for name in ("stock-1.csv", *UPLOADS, *OTHERS)]
    if request.param == "sftp":
        with closing(SftpServer(tmp_path / "in", tmp_path / "keys")) as server:
            with closing(Remote(Access((server.url,), known_hosts=str(server.known_hosts)))) as remote:
                yield without_secrets(server.url), remote
            return
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.name)
    yield str(tmp_path / ("in.zip" if request.param == "zip" else "in")), None


def test_unfinished_files_are_passed_over_unless_named_in_full(place):
    address, remote = place
    for pattern in ("", "/*", "/stock-*"):
        passed_over = []
        assert find_files([address + pattern], remote, passed_over) == [f"{address}/stock-1.csv"]
        assert sorted(map(file_name, passed_over)) == sorted(UPLOADS)
    with pytest.raises(UsageError, match="but hidden or unfinished ones"):
        find_files([f"{address}/stock-2*"], remote)
    assert find_files([f"{address}/{UPLOADS[1]}"], remote) == [f"{address}/{UPLOADS[1]}"]


@pytest.mark.parametrize("pick", ["newest", "each", "all"])
def test_half_an_upload_is_not_picked(lite, write, pick):
    lite.execute("create table stock (sku text primary key, qty integer)")
    os.utime(write("stock-1.csv", "sku,qty\nA,100\nB,200\n"), (1_700_000_000,) * 2)
    write("stock-2.csv.filepart", "sku,qty\nA,1")
    text = f"version: 1\nconnections: {{db: '{lite.url}'}}\nimports:\n"
    text += f"  stock: {{into: db.stock, from: {{path: 'stock-*', pick: {pick}}}}}"
    inlade.Project.open(write("inlade.yaml", text)).run("stock").raise_for_status()
    assert lite.rows("select * from stock order by sku") == [("A", 100), ("B", 200)]
