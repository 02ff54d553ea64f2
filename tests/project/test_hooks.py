"""Importing the hooks that a project names."""

import os
import pickle
import subprocess
import sys

import pytest

from inlade.errors import UsageError
from inlade.project.hooks import HookReference
from inlade.project.reader import read_project

PROJECT = """\
version: 1
connections: {shop: shop.db}
imports:
  a: {from: a.csv, into: shop.a, transform: "hooks:first", after: "hooks:second"}
"""


@pytest.fixture
def hooks_of(write):
    return lambda folder: read_project(write(f"{folder}/inlade.yaml", PROJECT)).imports["a"].definition.hooks


def test_reading_runs_no_code_and_one_reading_shares_its_module(write, hooks_of, tmp_path):
    write(
        "a/hooks.py",
        "open(__file__ + '.ran', 'w').close()\nseen = []\nfirst = seen.append\ndef second(): return seen",
    )
    hooks = hooks_of("a")
    assert not (tmp_path / "a/hooks.py.ran").exists()
    hooks.transform(1)
    assert (tmp_path / "a/hooks.py.ran").exists()
    assert hooks.after.resolve()() == [1]
    assert hooks_of("a").after() == []


def test_two_projects_keep_their_modules_and_siblings_apart(write, hooks_of):
    for name in "ab":
        write(
            f"{name}/hooks.py",
            "import early\ndef first():\n from late import NAME\n return early.NAME + NAME",
        )
        write(f"{name}/early.py", f"NAME = '{name}'")
        write(f"{name}/late.py", "from early import NAME")
    path = list(sys.path)
    first, second = hooks_of("a").transform.resolve(), hooks_of("b").transform.resolve()
    assert (first(), second()) == ("aa", "bb")
    assert sys.path == path
    assert not {"hooks", "early", "late"} & set(sys.modules)
    with pytest.raises(UsageError, match=r"there is no hooks\.py in"):
        hooks_of("c").transform.resolve()


@pytest.mark.parametrize("on_path", [False, True])
def test_the_next_reading_sees_an_edit_of_the_same_size_and_time(write, hooks_of, monkeypatch, on_path):
    folder = write("a/hooks.py", "from own_lib.values import first").parent
    if on_path:
        monkeypatch.syspath_prepend(folder)
    results = []
    for number in (1, 2):
        os.utime(write("a/own_lib/values.py", f"def first(): return {number}"), (0, 0))
        results.append(hooks_of("a").transform())
    assert results == [1, 2]


def test_packages_import_in_every_manner(write, tmp_path):
    write("app/__init__.py", "")
    write("app/one.py", "N = 1")
    write("app/deep/two.py", "N = 2")
    write("csv/feed.csv", "")
    write(
        "app/hooks.py",
        "import csv, os.path, app.one\nimport app.deep.two as two\nfrom . import one\n"
        "from app.deep.two import N\nfrom dataclasses import dataclass\n@dataclass\nclass Pair:\n a: 'int'\n"
        "def f(): return app.one is one, two.N, N, csv.QUOTE_ALL, os.path.sep, Pair(3).a",
    )
    assert HookReference(tmp_path, "app.hooks:f")() == (True, 2, 2, 1, os.sep, 3)


def test_an_installed_module_serves_unless_the_folder_has_its_name(write, tmp_path):
    assert HookReference(tmp_path, "posixpath:basename")("a/b") == "b"
    write("posixpath.py", "def basename(path): return 'own'")
    assert HookReference(tmp_path, "posixpath:basename")("a/b") == "own"


def test_a_resolved_hook_can_be_sent_to_another_process(write, hooks_of):
    write("a/hooks.py", "def first(row): return {**row, 'b': 2}")
    hook = hooks_of("a").transform
    hook.resolve()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)({'a': 1}))"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(hook), capture_output=True, check=True
    )
    assert done.stdout.strip() == b"{'a': 1, 'b': 2}"


def test_old_readings_are_dropped_and_still_work(write, tmp_path):
    write("hooks.py", "def f():\n import late\n return late.N")
    write("late.py", "N = 1")
    oldest = HookReference(tmp_path, "hooks:f").resolve()
    for _ in range(40):
        HookReference(tmp_path, "hooks:f").resolve()
    assert oldest.__module__ not in sys.modules
    assert oldest() == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\ndef first(:", "hooks.py:2: SyntaxError"),
        ("\n\nimport not_installed", "hooks.py:3: ModuleNotFoundError: No module named 'not_installed'"),
        ("import json\njson.loads('')", "hooks.py:2: JSONDecodeError"),
        ("import failing", "failing.py:2: ZeroDivisionError"),
        ("from sound import b", "hooks.py:1: ImportError: cannot import name 'b' from 'sound'"),
        ("raise SystemExit(3)", "hooks.py:1: SystemExit: 3"),
        ("def frist(): ...", "hooks.py has no function first. Did you mean frist?"),
        ("first = 1", "first must be a function"),
        ("async def first(): ...", "first must be a function, and not an async one."),
    ],
)
def test_a_hook_that_cannot_be_loaded_names_the_users_line(write, tmp_path, code, message):
    write("hooks.py", code)
    write("failing.py", "\n1 / 0")
    write("sound.py", "")
    with pytest.raises(UsageError) as caught:
        HookReference(tmp_path, "hooks:first").resolve()
    assert str(caught.value).startswith(f"The hook hooks:first cannot be loaded: {message}")
