"""A file that changes while it is read never loads as a part, or as a mix of two versions."""

import gzip
import io
import json
import lzma
import os
import random
import sys
import zipfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.file_servers import SftpServer
from support.workbooks import xlsx

import inlade
from inlade.errors import FeedError, InladeError
from inlade.model.results import Status
from inlade.model.urls import Access, without_secrets
from inlade.runs.ad_hoc import impex
from inlade.sources.remote import Remote
from inlade.sources.remote.sftp import Sftp

STORED = [(1, "stored")]


def rows_of(version):
    """Both versions are equally long, so neither the size nor the syntax gives a mix away."""
    return [(number, f"{version}{number:05}") for number in range(1, 41)]


def as_csv(rows):
    return "".join(f"{n},{name}\n" for n, name in [("n", "name"), *rows]).encode()


def as_parquet(rows):
    table = pa.table(dict(zip(("n", "name"), zip(*rows, strict=True), strict=True)))
    pq.write_table(table, content := io.BytesIO(), row_group_size=10)
    return content.getvalue()


def as_zip(rows):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", as_csv(rows[:20]))
        archive.writestr("b.csv", as_csv(rows[20:]))
    return content.getvalue()


def objects(rows):
    return [json.dumps({"n": n, "name": name}) for n, name in rows]


FORMATS = {
    "csv": as_csv,
    "txt": lambda rows: "".join(f"{n:<3}{name}\n" for n, name in rows).encode(),
    "json": lambda rows: f'{{"items": [{",".join(objects(rows))}]}}'.encode(),
    "jsonl": lambda rows: "\n".join(objects(rows)).encode(),
    "xml": lambda rows: b"<a>%b</a>" % b"".join(f'<i n="{n}" name="{name}"/>'.encode() for n, name in rows),
    "parquet": as_parquet,
    "xlsx": lambda rows: xlsx([("n", "name"), *rows]),
    "csv.gz": lambda rows: gzip.compress(as_csv(rows[:20]), 0) + gzip.compress(as_csv(rows[20:]), 0),
    "csv.xz": lambda rows: lzma.compress(as_csv(rows), preset=0),
    "zip": as_zip,
    "impex": lambda rows: (
        b"INSERT_UPDATE Item;n[unique=true];name\n" + "".join(f";{n};{name}\n" for n, name in rows).encode()
    ),
}


@cache
def content_of(extension, version):
    return FORMATS[extension](rows_of(version))


def cut(path, new, size):
    os.truncate(path, size)


def pad(path, new, size):
    with path.open("ab") as file:
        file.write(b"99,more\n" if size % 2 else bytes(size + 1))


def overwrite(path, new, size):
    path.write_bytes(new)


def overwrite_partly(path, new, size):
    path.write_bytes(new[:size])


def overwrite_keeping_times(path, new, size):
    before = path.stat()
    path.write_bytes(new)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = [cut, pad, overwrite, overwrite_partly, overwrite_keeping_times]


@contextmanager
def interrupted(path, action, at):
    """Calls `action` between two of the file's reads, which are made short. Yields the list of reads."""
    reads, real_open = [], Path.open

    class SlowFile(io.FileIO):
        def readinto(self, buffer):
            reads.append(self.tell())
            if len(reads) == at:
                action()
            return super().readinto(memoryview(buffer)[:64])

    def slow_open(self, mode="r", *args, **options):
        if mode == "rb" and self.absolute() == path:
            return io.BufferedReader(SlowFile(self), 64)
        return real_open(self, mode, *args, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", slow_open)
        yield reads


@pytest.fixture
def item(lite):
    lite.execute(
        "create table item (n integer primary key, name text); insert into item values (1, 'stored')"
    )
    return lambda: lite.rows("select n, name from item order by n")


def load(path, db, **options):
    """The error, or None if the run succeeded."""
    try:
        if path.suffix == ".impex":
            result = impex.run([str(path)], db.url, impex.ImpexOptions())
        else:
            options |= {"widths": "n:3,name:8"} if path.suffix == ".txt" else {}
            result = inlade.load(path, db.url, table="item", prune=True, **options)
    except InladeError as error:
        return str(error)
    return None if result.status is Status.SUCCEEDED else str(result.error or result.imports[0].error)


@pytest.mark.parametrize("extension", FORMATS)
def test_a_feed_that_is_cut_padded_or_overwritten_loads_one_whole_version_or_nothing(
    lite, item, write, extension
):
    old, new, seeded = content_of(extension, "old"), content_of(extension, "new"), random.Random(extension)
    path = write(f"item.{extension}", old)
    with interrupted(path, None, at=0) as reads:
        assert (load(path, lite), item()) == (None, rows_of("old"))
    errors = []
    for change in CHANGES * 2:
        lite.execute("delete from item; insert into item values (1, 'stored')")
        path.write_bytes(old)
        at, size = seeded.randint(2, len(reads)), seeded.randrange(len(old))
        with interrupted(path, lambda: change(path, new, size), at) as seen:  # noqa: B023
            error = load(path, lite)
        case = change.__name__, at, size, error
        assert len(seen) >= at, case
        assert item() in ([STORED] if error else [rows_of("old"), rows_of("new")]), case
        errors.append(error)
    assert [error for error in errors if error and "changed while it was being read" not in error] == []


@pytest.mark.parametrize("options", [{}, {"partitions": 2}, {"dry_run": True}])
def test_a_cut_file_prunes_nothing(db, write, options):
    db.execute("create table item (n integer primary key, name text); insert into item values (40, 'stored')")
    path = write("item.csv", content := content_of("csv", "old"))
    with interrupted(path, lambda: os.truncate(path, len(content) - 15), at=3):
        assert "item.csv changed while it was being read" in load(path, db, **options)
    assert db.rows("select n, name from item") == [(40, "stored")]


@pytest.mark.parametrize("action", ["rename over", "move", "delete", "chmod", "link"])
def test_a_file_whose_bytes_stay_loads_whole(lite, item, write, action):
    path, other = write("item.csv", content_of("csv", "old")), write("new.tmp", content_of("csv", "new"))
    actions = {
        "rename over": lambda: other.replace(path),
        "move": lambda: path.replace(other),
        "delete": path.unlink,
        "chmod": lambda: path.chmod(0o400),
        "link": lambda: path.with_name("backup").hardlink_to(path),
    }
    with interrupted(path, actions[action], at=3):
        assert (load(path, lite), item()) == (None, rows_of("old"))


@pytest.mark.parametrize("changed", ["a.csv", "c.csv"])
def test_one_of_several_files_changes_before_or_after_its_turn(lite, item, write, tmp_path, changed):
    paths = [write(f"in/{name}.csv", as_csv([(n, "x")])) for n, name in enumerate("abc")]
    with interrupted(paths[1], None, at=0) as reads:
        assert load(tmp_path / "in", lite, dry_run=True) is None
    with interrupted(paths[1], lambda: write(f"in/{changed}", "n,name\n"), at=len(reads)):
        assert f"{changed} changed while it was being read" in load(tmp_path / "in", lite)
    assert item() == STORED


def test_a_file_on_standard_input_is_watched_too(lite, item, write, monkeypatch):
    path = write("item.csv", content_of("csv", "old"))
    with interrupted(path, lambda: os.truncate(path, 300), at=3), path.open("rb") as stream:
        monkeypatch.setattr(sys, "stdin", type("Input", (), {"buffer": stream}))
        assert "changed while it was being read" in load(Path("-"), lite)
    assert item() == STORED


@pytest.mark.parametrize("incremental", ["true", "false"])
def test_a_changing_file_is_not_staged(lite, item, write, home, incremental):
    path = write("in/item.csv", content_of("csv", "old"))
    text = f"version: 1\nconnections: {{db: '{lite.url}'}}\nsources: {{drop: {{path: in}}}}\nimports:\n"
    text += f"  items: {{into: db.item, from: {{source: drop, path: item.csv, incremental: {incremental}}}}}"
    project = inlade.Project.open(write("inlade.yaml", text))
    with interrupted(path, lambda: os.truncate(path, 300), at=3):
        (result,) = project.ingest("drop").imports
    assert "changed while it was being read" in result.error
    assert list(home.rglob("rows.parquet")) == []


def test_a_remote_file_that_is_overwritten_within_its_second_is_an_error(write, monkeypatch):
    path, not_past, get_file = write("served/a.csv", "n\n1\n"), (4_000_000_000,) * 2, Sftp.get_file
    os.utime(path, not_past)

    def get_and_overwrite(*arguments):
        get_file(*arguments)
        path.write_text("n\n2\n")
        os.utime(path, not_past)

    monkeypatch.setattr(Sftp, "get_file", get_and_overwrite)
    with closing(SftpServer(path.parent, path.parent.with_name("keys"))) as server:
        url = f"{server.url}/a.csv"
        remote = Remote(Access((url,), known_hosts=str(server.known_hosts)))
        with closing(remote), pytest.raises(FeedError, match="changed while it was being downloaded"):
            remote.local(without_secrets(url))
