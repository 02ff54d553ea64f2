"""Connections, their aliases, and the secrecy of their passwords."""

from pathlib import Path

import pytest

from inlade.errors import UsageError
from inlade.model.definitions import DEFAULT_LEDGER, Connection
from inlade.model.tables import TableName
from inlade.targets.connect import sqlite_path


@pytest.fixture
def with_connection(project):
    return lambda text: project(f"version: 1\nconnections:\n  shop: {text}\n")


@pytest.mark.parametrize(
    "url",
    [
        "shop.db",
        "data/Shop.SQLITE3",
        "/srv/shop.sqlite",
        "sqlite:///shop",
        "sqlite://shop.db",
        "SQLite+pysqlite:///data/shop.db",
        "sqlite:////srv/shop.db",
        "sqlite:///",
        "postgresql://db.example.com/shop.db",
        "shop.txt",
    ],
)
def test_what_the_targets_take_for_a_file_is_relative_to_the_project(with_connection, tmp_path, url):
    path = sqlite_path(url)
    expected = f"sqlite:///{tmp_path / path}" if path else url
    assert with_connection(url).connection("shop", None) == Connection(expected, "shop")


def test_a_tilde_is_the_home_folder(with_connection):
    assert sqlite_path(with_connection("~/a.db").connection("shop").url) == str(Path.home() / "a.db")


@pytest.mark.parametrize(
    ("keys", "ledger", "seconds"),
    [
        ("ledger: off", None, 60),
        ("ledger: false", None, 60),
        ("ledger: true", DEFAULT_LEDGER, 60),
        ("ledger: ops.marks", TableName("marks", "ops"), 60),
        ("lock_timeout: 5", DEFAULT_LEDGER, 5),
        ("lock_timeout: 500ms", DEFAULT_LEDGER, 0.5),
        ("lock_timeout: 1.5m", DEFAULT_LEDGER, 90),
    ],
)
def test_settings_hold_for_aliases_too(with_connection, tmp_path, keys, ledger, seconds):
    found = with_connection(f"{{url: a.db, aliases: {{test: b.db}}, {keys}}}")
    assert found.connection("shop", "test") == Connection(
        f"sqlite:///{tmp_path}/b.db", "shop", ledger, seconds
    )


@pytest.mark.parametrize(
    ("text", "name", "alias", "message"),
    [
        ("a.db", "shpo", None, "no connection shpo. Did you mean shop"),
        ("a.db", "shop", "test", "inlade.yaml:3: The connection shop has no alias test. Add it"),
        ("{url: a.db, aliases: {test: b.db}}", "shop", "tset", "Did you mean test"),
        ("{url: a.db, lock_timeout: 0s}", "shop", None, "until its definition is mended"),
    ],
)
def test_asking_for_what_is_not_there(with_connection, text, name, alias, message):
    with pytest.raises(UsageError, match=message):
        with_connection(text).connection(name, alias)


def test_a_url_needs_its_variable_only_when_asked_for(project, monkeypatch):
    monkeypatch.delenv("LIVE_URL", raising=False)
    monkeypatch.setenv("TEST_URL", "postgresql:///test")
    monkeypatch.setenv("EMPTY_URL", "")
    found = project("""\
        version: 1
        connections:
          erp:
            url: ${LIVE_URL}
            aliases:
              test: ${TEST_URL}
              empty: ${EMPTY_URL}
        imports:
          items: {from: a.csv, into: erp.item}
    """)
    assert (found.problems, list(found.imports)) == ((), ["items"])
    assert [str(problem) for problem in found.unset_urls] == [
        "inlade.yaml:4: connections.erp.url needs $LIVE_URL, which the environment lacks.",
        "inlade.yaml:7: connections.erp.aliases.empty is empty. Check the variable that fills it.",
    ]
    assert found.connection("erp", "test").url == "postgresql:///test"
    with pytest.raises(UsageError, match=r"inlade.yaml:4: .*\$LIVE_URL"):
        found.connection("erp", None)


@pytest.mark.parametrize(
    "text",
    [
        "connections: {a: {url:postgresql://u:s3cret@h/d}}",
        "connections: {a: {url: postgresql://u:x,s3cret,y@h/d}}",
        "connections: {a: {url: postgresql://u:x,*s3cret }}",
        "connections: {a: {url: postgresql://u:s3cret@h/d",
        "connections: {a: {uri: postgresql://u:s3cret@h/d}}",
        "connections: {a: {url: a.db, password: s3cret}}",
        "connections: {a: {url: a.db, lock_timeout: postgresql://u:s3cret@h/d}}",
        "connections: {a: {url: a.db, ledger: postgresql://u:s3cret@h/d}}",
        "connections: {a: {url: a.db, aliases: postgresql://u:s3cret@h/d}}",
        "connections: {a: 'postgresql://u:${s3cret@h/d'}",
        'connections: {a: "postgresql://u:s3cret\\q@h/d"}',
        "connections: {a: postgresql://u:s3cret@h/d, a: postgresql://u:s3cret@h/d}",
        "connections: [postgresql://u:s3cret@h/d]",
        "connections: postgresql://u:s3cret@h/d",
        "connections:\n  postgresql://u:s3cret@h/d:",
        "postgresql://u:s3cret@h/d: 1",
        "imports: {a: {from: a.csv, into: postgresql://u:s3cret@db.example/d}}",
        "imports: {a: {from: a.csv, into: host=h password=s3cret}}",
        "imports: {a: {from: sftp://u:s3cret@h/a.csv, into: a.b}}",
        "include: https://u:s3cret@h/a.yaml",
    ],
)
def test_no_problem_shows_a_password(project, text):
    found = project(f"version: 1\n{text}\n")
    assert found.problems
    assert "s3cret" not in repr(found)


def test_a_sound_url_is_not_in_a_repr(with_connection):
    found = with_connection("postgresql://u:s3cret@h/d")
    assert "s3cret" in found.connection("shop").url
    assert "s3cret" not in repr((found, found.connection("shop")))
