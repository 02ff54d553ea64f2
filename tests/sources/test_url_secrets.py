"""Of a URL's parameters, only those known to be harmless are shown or stored."""

import re
from urllib.parse import quote

import pytest
from support.file_servers import LOGIN, web_server

import inlade
from inlade.errors import TargetError
from inlade.model.urls import Access, without_secrets
from inlade.targets.connect import address_of

SECRET = "hunter2"


def holders(folder):
    """The files that have the secret in their name or content."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert any(path.name == "manifest.json" for path in files)
    return [path for path in files if SECRET.encode() in bytes(path.relative_to(folder)) + path.read_bytes()]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://h/a?format=csv&Per_Page=5&$top=9&download&x=", None),
        ("https://h/a?appid=hunter2&format=csv&k=hunter2", "https://h/a?appid=***&format=csv&k=***"),
        ("https://h/a?hunter2", "https://h/a?***"),
        ("https://h/a?hunter2==", "https://h/a?***"),
        ("https://h/a?format=csv;s=hunter2", "https://h/a?format=***"),
        ("https://h/a?file=https%3A%2F%2Fh%2Fa%3Fs%3Dhunter2", "https://h/a?file=***"),
        ("https://h/a?get=hunter2.zip", "https://h/a?get=***.zip"),
        ("crm://h/contacts?api=hunter2", "crm://h/contacts?api=***"),
        ("sftp://h/day-??/site=BER/a?.csv", None),
    ],
)
def test_what_is_shown_of_a_feeds_url(given, shown):
    address = without_secrets(given)
    assert re.sub(r"(?<=\*\*\*)[0-9a-f]{6}", "", address) == (shown or given)
    assert without_secrets(address) == address
    assert given.endswith(Access((given,)).whole(address).path)


def test_a_feeds_parameter_is_sent_and_kept_nowhere(lite, write, tmp_path, home, cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    lite.execute("create table item (n integer primary key)")
    write("item.csv", "n\n1\nbad\n")
    with web_server(tmp_path) as server:
        url = f"{server.url.replace(LOGIN, '')}/item.csv?appid={SECRET}&format=csv"
        runs = [
            cli("load", each, "--into", lite.url, "--json") for each in (url, url.replace("m.csv", "m.tsv"))
        ]
    assert [run.returncode for run in runs] == [3, 1]
    assert server.requests[0].path == f"/item.csv?appid={SECRET}&format=csv"
    assert "&format=csv answered 404" in runs[1].stderr
    assert [run for run in runs if SECRET in run.stdout + run.stderr] == holders(home) == []


def test_what_is_shown_of_a_postgresql_url():
    secrets = ("oauth_client_secret", "scram_client_key", "scram_server_key", "sslpassword", "password")
    options = "options=" + quote("-csearch_path=a -c app.tenant_id=7", safe="")
    query = "&".join(f"{name}={SECRET}" for name in secrets)
    assert address_of(f"postgresql://me@h/d?{query}&{options}&sslmode=require") == (
        f"postgresql://me@h/d?{options}&sslmode=require"
    )


def test_a_databases_parameters_are_kept_nowhere(pg, home):
    pg.execute("create table a (n integer primary key); create table b (like a including all)")
    pg.execute("insert into a values (1)")
    query = f"oauth_client_secret={SECRET}&options={quote(f'-c app.pepper={SECRET}')}"
    url = f"{pg.url}{'&' if '?' in pg.url else '?'}{query}"
    result = inlade.load(url, url, from_table="a", table="b")
    assert (pg.rows("select n from b"), SECRET in str(result.to_dict()), holders(home)) == ([(1,)], False, [])
    with pytest.raises(TargetError, match="--into"):
        inlade.undo(result.run)
    inlade.undo(result.run, into=url).raise_for_status()
    assert pg.rows("select n from b") == []


def test_a_mistyped_command_does_not_repeat_parameters(cli):
    done = cli("runs", f"postgresql://me@h/d?oauth_client_secret={SECRET}")
    assert (done.returncode, "oauth_client_secret=***" in done.stderr, SECRET in done.stderr) == (
        2,
        True,
        False,
    )
