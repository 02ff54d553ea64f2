"""The file as a whole: finding it, its YAML, its variables and its includes."""

import codecs
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inlade.errors import UsageError
from inlade.model.definitions import Mode
from inlade.project.location import find_project
from inlade.project.reader import read_project

EVERY_KEY = Path(__file__).with_name("every_key.yaml")
SAMPLE = EVERY_KEY.read_text(encoding="utf-8")
HEAD = "version: 1\nconnections: {shop: shop.db}\n"


def problems(found):
    return [str(problem) for problem in found.problems]


def test_the_nearest_project_upward_is_found(write, tmp_path, monkeypatch):
    outer, inner, other = write("inlade.yaml", ""), write("a/inlade.yaml", ""), write("a/b/other.yaml", "")
    monkeypatch.chdir(other.parent)
    assert find_project(None) == inner
    assert find_project(Path("../..")) == outer
    assert find_project(Path("other.yaml")) == other
    with pytest.raises(UsageError, match=r"no inlade.yaml in .*/a/b\. Name"):
        find_project(Path())
    with pytest.raises(UsageError, match="no project at missing"):
        find_project(Path("missing"))
    write("a/b/inlade.yml", "")
    with pytest.raises(UsageError, match=r"Rename .*inlade.yml to inlade.yaml"):
        find_project(None)


def test_no_project_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="or above it"):
        find_project(None)


def test_finding_and_reading_import_nothing_heavy():
    script = f"""
import pathlib, sys
import inlade.project.location
assert not {{"pydantic", "ruamel.yaml"}} & set(sys.modules)
from inlade.project.reader import read_project
assert read_project(pathlib.Path({str(EVERY_KEY)!r})).imports
assert not {{"pyarrow", "duckdb", "psycopg", "sqlalchemy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_problem_is_listed_and_sound_imports_are_kept(project):
    found = project("""\
        connections:
          shop: {url: shop.db, lock_timeout: soon}
        imports:
          sound: {from: a.csv, into: shop.a}
          faulty:
            into: erp.a
            mode: append
            prune: true
            columns:
              a: {from: x, value: y}
              b: {form: x}
          "tag:a": {from: a.csv, into: shop.a}
        jobs: {}
    """)
    assert problems(found) == [
        "inlade.yaml:1: The file needs `version: 1` at its top.",
        "inlade.yaml:2: connections.shop.lock_timeout takes a time above zero, "
        "such as 30s or 5m, not 'soon'.",
        "inlade.yaml:5: imports.faulty needs `from`.",
        "inlade.yaml:6: imports.faulty.into names the connection erp, which is not defined. "
        "Choose from shop.",
        "inlade.yaml:8: imports.faulty.prune needs the mode upsert, insert or update, not append.",
        "inlade.yaml:10: imports.faulty.columns.a.value cannot go with `from`: a column has one origin.",
        "inlade.yaml:11: Unknown key form in imports.faulty.columns.b. Did you mean from?",
        "inlade.yaml:12: imports.'tag:a' needs a name of up to 100 letters, digits and underscores, "
        "with any - or . after the first.",
        "inlade.yaml:13: Unknown key jobs. Choose from version, include, "
        "lake, state, lease, retention, connections, sources, imports, plans, identities, notices.",
    ]
    assert list(found.imports) == ["sound"]


def test_many_problems_are_cut_with_a_count(project):
    project(HEAD).raise_for_problems()
    with pytest.raises(UsageError, match=r"^inlade.yaml:3: Unknown key a\."):
        project(f"{HEAD}a: 1").raise_for_problems()
    with pytest.raises(UsageError, match=r"(?s)has 25 problems:.*key19\..*and 5 more") as caught:
        project(HEAD + "".join(f"key{number}: 1\n" for number in range(25))).raise_for_problems()
    assert "key20" not in str(caught.value)


def test_a_newer_version_is_refused_and_nothing_else_is_said(project):
    found = project(SAMPLE.replace("version: 1", "version: 2\nnovelty: 1"))
    assert problems(found) == [
        "inlade.yaml:1: version is 2, and this Inlade reads version 1. Upgrade Inlade."
    ]
    assert found.imports == {}


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
        SAMPLE.replace("\n", "  \n").rstrip().encode(),
    ],
    ids=["bom", "crlf", "cr", "utf-16", "utf-16-be", "spaces"],
)
def test_a_file_reads_the_same_however_it_was_saved(project, saved):
    assert project(saved) == project(SAMPLE.encode())


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (b"", 1, "needs `version: 1`"),
        (b"- a", 1, "The file takes lines of `key: value`."),
        (b"version: one", 1, "version takes the number 1, not 'one'."),
        (b"version: 1\n# caf\xe9", 2, "not UTF-8"),
        ("version: 1".encode("utf-16-le"), 1, "U+0000"),
        (b"version: 1\nimports:\n\ta: b", 3, "A tab cannot stand here."),
        (b"version: 1\na: %d/%m", 2, "cannot start with %"),
        (b"version: 1\na: *.csv", 2, "starts with * needs quotes"),
        (b'version: 1\na: "C:\\data"', 2, "Use single quotes."),
        (b'version: 1\na: "b\nc: d\ne: f', 2, "A quote is never closed."),
        (b"version: 1\na: [b\nc: d\ne: f", 2, "Close each bracket"),
        (b"version: 1\na: {b: ${C}}", 2, "put ${VAR}"),
        (b'version: 1\na: "b c" > 1', 2, "must end with it"),
        (b"version: 1\na: b\n  c: d", 3, "Check the indentation"),
        (b"version: 1\na:b\nc: d", 2, "a colon and a space"),
        (b"version: 1\n---\na: b", 2, "A second document"),
        (b"%YAML 1.3\n---\nversion: 1", 1, "not YAML 1.2"),
        (b'version: "\\UFFFFFFFF"', 1, "not YAML 1.2"),
        (b'version: 1\ninclude: "a\\0"', 2, "an escape that is no character"),
        (b"version: 1\ninclude: !ENV a", 2, "starts with !"),
        (b"version: 1\nimports:\n  [a]: b", 3, "a key that is not plain text"),
        (b"version: 1\nimports:\n  <<: a", 3, "can merge only maps"),
        (b"version: 1\nimports:\nimports:", 3, "imports is given twice: here and at inlade.yaml:2."),
        (b"version: 1\nx-a: &a [*a]", 2, "within its own anchor"),
        (b"version: 1\nx-a: &a {<<: *a}", 2, "within its own anchor"),
        pytest.param(b"a:\n" + b"- " * 5000, 1, "nested too deeply", id="deep"),
        pytest.param(b"#" * (2 << 20), 1, "larger than 1 MB", id="large"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(project, text, line, message):
    [found] = problems(project(text))
    assert found.startswith(f"inlade.yaml:{line}: ")
    assert message in found


@pytest.mark.parametrize("form", ["[ALIASES]", "{<<: [ALIASES]}"])
def test_aliases_cannot_expand_without_bound(project, form):
    levels = [
        f"x-{n + 1}: &a{n + 1} " + form.replace("ALIASES", ", ".join([f"*a{n}"] * 10)) for n in range(12)
    ]
    [found] = problems(project("\n".join(["version: 1", f"x-0: &a0 {{a: {'b' * 5000}}}", *levels])))
    assert "more than 200,000 values" in found


def test_a_repeated_key_costs_only_its_import(project):
    found = project(
        f"{HEAD}imports:\n  a:\n    from: a\n    into: shop.a\n    from: b\n  b: {{from: b, into: shop.b}}"
    )
    assert problems(found) == [
        "inlade.yaml:7: imports.a.from is given twice: here and at inlade.yaml:5. Keep one."
    ]
    assert list(found.imports) == ["b"]


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(project):
    found = project(f"""{HEAD}
x-a: &a {{mode: insert, writers: 2}}
x-b: &b {{<<: *a, mode: update, order: 3, from: b.csv}}
imports:
  one: &a
    writers: 4
    <<: [{{order: 1}}, *b]
    into: shop.one
  two: *a
""")
    assert found.problems == ()
    for each in (found.imports["one"], found.imports["two"]):
        assert (each.definition.mode, each.definition.writers, each.order) == (Mode.UPDATE, 4, 1)
    assert (found.imports["two"].place.line, found.imports["two"].places["mode",].line) == (11, 5)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a${SET}b${SET}", "a0042b0042"),
        ("${SET:-x}", "0042"),
        ("${UNSET:-x: y}", "x: y"),
        ("${EMPTY:-x}", "x"),
        ("a${UNSET:-}${EMPTY}", "a"),
        ("$${SET} $SET $$ {}", "${SET} $SET $$ {}"),
        ("${TRICKY}", "[a, *b]: #${SET}\nnull"),
        ("${NULL}", "null"),
    ],
)
def test_variables_give_text_that_is_not_read_again(stock, monkeypatch, text, value):
    monkeypatch.delenv("UNSET", raising=False)
    for name, held in {
        "SET": "0042",
        "EMPTY": "",
        "TRICKY": "[a, *b]: #${SET}\nnull",
        "NULL": "null",
    }.items():
        monkeypatch.setenv(name, held)
    assert stock(f"columns: {{a: {{value: '{text}'}}}}").definition.columns["a"].constant == value


def test_variables_serve_for_numbers_and_flags(stock, monkeypatch):
    monkeypatch.setenv("WRITERS", "3")
    monkeypatch.setenv("PRUNE", "true")
    found = stock("writers: ${WRITERS}\nprune: ${PRUNE}").definition
    assert (found.writers, found.prune is not None) == (3, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${UNSET}", "needs $UNSET, which the environment lacks."),
        ("${UNSET", "neither ${NAME} nor"),
        ("${UNSET:x}", "neither ${NAME} nor"),
        ("${UNSET:-${OTHER}}", "neither ${NAME} nor"),
    ],
)
def test_a_variable_that_gives_nothing_is_a_problem(problem, monkeypatch, text, message):
    monkeypatch.delenv("UNSET", raising=False)
    assert message in problem(f"where: {text}")


def test_included_files_have_their_own_paths_and_lines(project, write, tmp_path):
    write("parts/a.yaml", "include: ../deep/*.yaml\nimports:\n  a: {from: a.csv, into: erp.a, before: h:f}")
    write("parts/empty.yaml", "# nothing yet")
    write("deep/b.yaml", "version: 1\nconnections: {erp: erp.db}")
    found = project(
        "version: 1\ninclude: ['parts/**/*.yaml', '*.yaml']\nimports: {b: {from: b, into: erp.b}}"
    )
    assert (found.problems, list(found.imports)) == ((), ["b", "a"])
    assert found.connection("erp").url == f"sqlite:///{tmp_path}/deep/erp.db"
    included = found.imports["a"]
    assert (included.source.paths, str(included.place)) == ((f"{tmp_path}/parts/a.csv",), "parts/a.yaml:3")
    assert included.definition.hooks.before.folder == tmp_path


def test_problems_of_includes_name_both_places(project, write):
    write(
        "a.yaml", "\ninclude: inlade.yaml\nimports: {x: {from: a, into: shop.a}}\nconnections: {shop: b.db}"
    )
    write("broken.yaml", "a: 'b")
    found = project(f"""{HEAD}include:
  - a.yaml
  - ./a.yaml
  - missing/*.yaml
  - broken.yaml
imports:
  x: {{from: a, into: shop.a}}
  y: {{from: a, into: shop.a}}
""")
    assert problems(found) == [
        "inlade.yaml:5: include names a.yaml, which inlade.yaml:4 includes already.",
        "inlade.yaml:6: include finds no file for 'missing/*.yaml'.",
        "a.yaml:2: include makes a cycle: it names inlade.yaml, which leads here from inlade.yaml:4.",
        "a.yaml:3: imports.x is given twice: here and at inlade.yaml:9. Rename one.",
        "a.yaml:4: connections.shop is given twice: here and at inlade.yaml:2. Rename one.",
        "broken.yaml:1: This is not valid YAML. A quote is never closed.",
    ]
    assert (list(found.imports), found.connections) == (["y"], {})


@pytest.mark.slow
@settings(max_examples=60)
@given(
    line=st.integers(0, SAMPLE.count("\n") - 1),
    value=st.sampled_from(
        ["", "~", "[]", "{}", "[[a], {b: c}]", "{a: [b]}", "true", "-1", "''", "*audited", "!a b"]
    ),
)
def test_any_value_anywhere_gives_definitions_or_problems(write, line, value):
    lines = SAMPLE.splitlines()
    lines[line] = f"{lines[line].partition(':')[0]}: {value}"
    found = read_project(write("inlade.yaml", "\n".join(lines)))
    assert found.problems or len(found.runnable) == 7
    for problem in found.problems:
        assert 1 <= problem.place.line <= len(lines)
        assert "Input should" not in problem.message  # pydantic's own words
