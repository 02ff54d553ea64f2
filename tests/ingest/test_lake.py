"""Looking into the lake, cleaning it, and keeping it elsewhere."""

import json
import os
import time

import pyarrow.parquet as pq
import pytest

from inlade import UsageError


@pytest.fixture
def json_of(cli):
    def json_of(*arguments):
        done = cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return json_of


def test_versions_are_listed_and_are_plain_parquet(lite_flow, cli, json_of):
    lite_flow.products()
    assert cli("lake").stdout == "The lake is empty.\n"
    for number, code in enumerate("ab"):
        lite_flow.put(code, "null", number)
        assert json_of("ingest", "erp")["imports"][0]["read"] == number + 1
    newest, first = json_of("lake", "products")
    assert json_of("lake", "erp") == json_of("lake", "erp:item") == [newest, first]
    assert [(entry["version"], entry["kind"], entry["watermark"]) for entry in (first, newest)] == [
        (1, "full", "0"),
        (2, "increment", "1"),
    ]
    assert pq.read_table(newest["path"])["code"].to_pylist() == ["a", "b"]
    assert json_of("lake", "products", "--version=1") == [
        {"code": "a", "brand": "old", "qty": None, "changed": "0"}
    ]
    assert cli("lake", "products", "--rows=1").stdout.split()[4:] == ["a", "old", "NULL", "0"]
    assert "Did you mean erp:item" in cli("lake", "erp:iten").stderr
    assert lite_flow.stock() == {}
    with pytest.raises(UsageError, match="nothing to undo"):
        lite_flow.project.undo(1)


def test_clean_keeps_what_is_needed(lite_flow, json_of, home):
    def clean(*options):
        return [entry["version"] for entry in json_of("clean", *options)["versions"]]

    lite_flow.products()
    lite_flow.put("a", 1, 1)
    lite_flow.run()
    lite_flow.run()
    assert clean() == clean("--retention=0") == []
    with pytest.raises(UsageError, match="no longer"):
        lite_flow.project.undo(1)
    time.sleep(0.01)
    lite_flow.put("b", 1, 2)
    run = lite_flow.project.run("products", load="full").run
    lite_flow.project.ingest("erp")
    # All versions become old, and the last load stays recent.
    for manifest in home.glob("lake/*/*/manifest.json"):
        manifest.write_text(
            json.dumps(json.loads(manifest.read_text()) | {"created_at": "2020-01-01T00:00Z"})
        )
    abandoned = home / "lake" / ".draft-0"
    abandoned.mkdir()
    os.utime(abandoned, (0, 0))
    assert clean("--dry-run") == clean() == [1]
    assert not abandoned.exists()
    lite_flow.project.undo(run)
    assert lite_flow.run().inserted == 1
    assert clean("--retention=0") == [2]
    assert [(entry["version"], entry["kind"]) for entry in json_of("lake")] == [(5, "increment"), (4, "full")]


@pytest.mark.slow
def test_clean_spares_a_run_in_flight(lite_flow, write):
    write(
        "hooks.py",
        "import subprocess, sys\n"
        "def clean(context):\n"
        "    for command in ('ingest erp --load full', 'clean --retention 0'):\n"
        "        subprocess.run([sys.executable, '-m', 'inlade', *command.split()], cwd=HERE, check=True)\n"
        "    assert len(list(context.changes())) == 1\n"
        "HERE = __file__.removesuffix('hooks.py')\n",
    )
    lite_flow.products("on_changes: hooks:clean", source="refresh: scheduled")
    lite_flow.put("a", 1, 1)
    lite_flow.project.ingest("erp")
    assert lite_flow.run().error is None
    lite_flow.products(source="refresh: scheduled")
    assert lite_flow.run(version=1).unchanged == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["s3", "file"])
def test_a_lake_at_a_url(lite_flow, json_of, request, tmp_path, home, kind):
    import fsspec

    url = request.getfixturevalue("s3") if kind == "s3" else f"file://{tmp_path}/far"
    lite_flow.products("prune: true", incremental="{column: changed, keys: code}", rest=f"lake: {url}")
    lite_flow.put("a", 1, 1, brand="new")
    lite_flow.put("b", 1, 2)
    json_of("ingest", "erp")
    (version,) = json_of("lake")
    files, path = fsspec.core.url_to_fs(version["path"], skip_instance_cache=True)
    with files.open(path) as file:
        assert pq.read_table(file).num_rows == 2
    unfinished = path.replace("000001", "000002")
    files.makedirs(unfinished.rpartition("/")[0], exist_ok=True)
    files.pipe_file(unfinished, b"half")
    files.pipe_file(unfinished.replace("rows.parquet", ".claimed"), b"2020-01-01T00:00:00+00:00")
    assert lite_flow.run(load="staged").rejected == 1
    lite_flow.shop.execute("insert into brand (code) values ('new')")
    lite_flow.erp.execute("delete from item where code = 'b'")
    assert (lite_flow.run().error, lite_flow.stock()) == (None, {"a": 1})
    lite_flow.run(load="full")
    assert [entry["version"] for entry in json_of("clean", "--retention=0")["versions"]] == [1, 3]
    files.invalidate_cache()
    assert not files.exists(unfinished)
    assert not (home / "lake").exists()
    assert not list((home / "work").iterdir())


def test_a_lake_that_cannot_be_used_shows_no_password(lite_flow, cli):
    lite_flow.products(rest="lake: nosuch://me:hunter2@127.0.0.1/lake")
    done = cli("run", "products")
    assert (done.returncode, "nosuch" in done.stderr, "hunter2" in done.stderr) == (2, True, False)
