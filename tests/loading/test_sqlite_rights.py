"""A process with just the rights that docs/reference/sqlite.md lists can do the work, and needs each."""

import os
import subprocess
import sys

import pytest
from support.databases import SqliteDatabase
from support.loads import ITEM

# Without these two capabilities, the modes of files bind root too.
AS_OWNER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture
def allowed(lite, tmp_path):
    """Runs `inlade` while the database's file and its folder have these modes."""

    def allowed(file, folder, *arguments):
        lite.path.chmod(file)
        lite.path.parent.chmod(folder)
        try:
            command = [*AS_OWNER, sys.executable, "-m", "inlade", *arguments]
            return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        finally:
            lite.path.parent.chmod(0o700)
            for each in lite.path.parent.iterdir():
                each.chmod(0o600)

    return allowed


@pytest.mark.slow
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_load_and_its_undo_write_the_file_and_its_folder(lite, write, allowed, journal):
    lite.execute(f"pragma journal_mode = {journal}; {ITEM}")
    load = ["load", write("item.csv", "sku\nA\n"), "--into", lite.url]
    assert allowed(0o600, 0o300, *load).returncode == 0
    assert lite.rows("select sku from item") == [("A",)]
    assert allowed(0o600, 0o300, "undo", "1").returncode == 0
    for file, folder in ((0o600, 0o500), (0o400, 0o700)):
        done = allowed(file, folder, *load)
        assert done.returncode == 1
        assert "must be able to write the file and its folder" in " ".join(
            (done.stdout + done.stderr).split()
        )
    assert lite.rows("select sku from item") == []


@pytest.mark.slow
@pytest.mark.parametrize(("journal", "folder"), [("delete", 0o100), ("wal", 0o300)])
def test_a_source_only_reads_the_file(lite, tmp_path, allowed, journal, folder):
    lite.execute(f"pragma journal_mode = {journal}; {ITEM} insert into item (sku) values ('A')")
    (copy := SqliteDatabase(tmp_path / "copy.db")).execute(ITEM)
    load = ["load", lite.url, "--from-table", "item", "--into", copy.url]
    assert allowed(0o000, folder, *load).returncode != 0
    assert allowed(0o400, folder, *load).returncode == 0
    assert copy.rows("select sku from item") == [("A",)]
