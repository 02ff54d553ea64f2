"""What holds for every command: quick help, short errors, and streams that cannot crash it."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from inlade.cli.errors import explain
from inlade.cli.program import program

HEAVY = {"alembic", "duckdb", "filelock", "numpy", "pandas", "psycopg", "pyarrow", "rich", "sqlalchemy"}
WEB = {"argon2", "fastapi", "jinja2", "prometheus_client", "starlette", "uvicorn"}
UNUSED_PARTS = {
    *("formats.json", "formats.sheets", "formats.xml", "impex", "ingest", "loading.documents"),
    *("loading.incremental", "loading.partitions", "loading.transforms", "project.definitions"),
    *("sources.sql", "targets.mysql", "targets.postgres", "tools", "triggers", "workers"),
}
MOST_MODULES = 250
LOAD_AND_LIST = """
import dataclasses, json, sys
compiled, dataclass = [], dataclasses.dataclass

def noting(cls=None, **options):
    def declare(cls):
        if options.get("frozen") and cls.__module__.startswith("inlade"):
            compiled.append(cls.__name__)
        return dataclass(cls, **options)
    return declare(cls) if cls else declare

dataclasses.dataclass = noting
from inlade.cli.program import run_command
status = run_command(sys.argv[1:])
print(json.dumps([list(sys.modules), compiled]))
sys.exit(status)
"""


@pytest.mark.parametrize("command", [[], *([name] for name in program.commands)], ids=str)
def test_help_imports_nothing_heavy(cli_process, command):
    done = cli_process(*command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert done.stdout.startswith("Usage: inlade")
    assert "click" in imported
    assert not imported & (HEAVY | WEB)


def test_the_list_of_commands_cuts_no_summary_off(cli):
    listed = " ".join(cli("--help").stdout.partition("Commands:")[2].split())
    assert "..." not in listed
    assert "and the runs of its child plans." in listed


def test_a_small_load_imports_only_what_it_needs(write, lite):
    lite.execute("create table t (id integer primary key)")
    command = [sys.executable, "-c", LOAD_AND_LIST, "load", write("t.csv", "id\n1\n"), "--into", lite.url]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported, compiled = json.loads(done.stdout.splitlines()[-1])
    unwanted = {*WEB, "dbos", "psycopg", "pydantic", "pymysql", "rich", "ruamel", "sqlalchemy", "sqlglot"}
    assert "duckdb" in imported
    assert not {*imported} & {*unwanted, *(f"inlade.{name}" for name in UNUSED_PARTS)}
    assert sum(name.startswith("inlade") for name in imported) <= MOST_MODULES
    assert compiled == ["Project"], "declare these with `frozen`, which is quicker to import"


def test_version(cli):
    assert cli("--version").stdout == f"inlade {version('inlade')}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Commands:"),
        (["lode"], "No such command"),
        (["load"], "Missing argument"),
        (["load", "a.csv", "--map", "qty"], "TARGET=SOURCE"),
        (["load", "a.csv", "--map", "qty=a", "--map", "qty=b"], "'qty' is given twice"),
        (["load", "a.csv", "--table", "a", "--table", "b"], "FILE=NAME"),
        (["load", "a.csv", "--key", "a,,b"], "empty"),
        (["runs", "--limit", "0"], "--limit"),
        (["show", "postgresql://me:secret@127.0.0.1/shop"], "me:***@"),
    ],
)
def test_wrong_usage_exits_with_2_and_does_nothing(cli, home, arguments, message):
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not home.exists()


def test_a_traceback_needs_debug_on_either_side_of_the_command(cli):
    plain = cli("show", "7")
    assert plain.returncode == 2
    assert plain.stderr.startswith("Error: There is no run 7")
    for arguments in (["--debug", "show", "7"], ["show", "7", "--debug"]):
        done = cli(*arguments)
        assert done.returncode == 2
        assert done.stderr.startswith("Traceback")
        assert done.stderr.endswith(plain.stderr)


@pytest.mark.parametrize("debug", [False, True])
def test_an_unexpected_error_is_short_and_holds_no_password(capsys, debug):
    error = KeyError("postgresql://me:se@cret@127.0.0.1/shop?password=secret")
    assert explain(error, debug=debug) == 1
    printed = capsys.readouterr().err
    assert "Unexpected KeyError: 'postgresql://me:***@127.0.0.1/shop?password=***'" in printed
    assert "cret" not in printed
    assert ("--debug" in printed) != debug


def runs_into(stdout):
    command = [sys.executable, "-m", "inlade", "runs"]
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True, check=False
    )


def test_a_closed_pipe_changes_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    done = runs_into(writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = runs_into(full)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot write to standard output: No space left")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["users", "add", "ann", "--role", "viewer"], {"name": "ann"}),
        (["schedules", "pause"], {"paused": True}),
    ],
)
def test_a_groups_options_may_come_before_its_subcommand(cli, tmp_path, arguments, expected):
    (project := tmp_path / "elsewhere").mkdir()
    (project / "inlade.yaml").write_text("version: 1\n")
    group, *rest = arguments
    done = cli(group, "--project", project, "--json", *rest)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout).items() >= expected.items()
