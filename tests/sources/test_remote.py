"""Feeds on real servers."""

import gzip
import io
import os
import sys
import zipfile
from base64 import b64encode
from contextlib import ExitStack, closing
from types import SimpleNamespace

import asyncssh
import pytest
from support.file_servers import (
    HOST,
    LOGIN,
    PASSWORD,
    USER,
    Bucket,
    SftpServer,
    certificate,
    ftp_server,
    silent_port,
    web_server,
)
from support.sites import eventually
from support.workbooks import xlsx

import inlade
from inlade.errors import InladeError
from inlade.model.urls import without_secrets
from inlade.sources.remote import http as web
from inlade.sources.remote import servers as file_systems

WITH_FOLDERS = ["sftp", "ftp", "ftps", "ftp without MLSD", "s3"]
SCHEMES = ["http", "https", *WITH_FOLDERS]
LONG_AGO = 1_700_000_000


def csv(*numbers):
    return "".join(f"{each}\n" for each in ("n", *numbers)).encode()


@pytest.fixture(autouse=True)
def _surroundings(lite, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    lite.execute("create table item (n integer primary key)")


@pytest.fixture
def start(tmp_path, monkeypatch, request):
    """Starts a server that this user trusts. Its `put` takes a name, the content and a time."""
    (folder := tmp_path / "served").mkdir()

    def put(name, content, time=LONG_AGO):
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        os.utime(file, (time, time))

    def start(scheme):
        if scheme == "s3":
            request.getfixturevalue("s3")
            return stack.enter_context(closing(Bucket()))
        own = certificate(tmp_path / "certificate.pem") if scheme in ("https", "ftps") else None
        if own:
            monkeypatch.setenv("SSL_CERT_FILE", str(own))
        if scheme == "sftp":
            server = stack.enter_context(closing(SftpServer(folder, tmp_path / "user/.ssh")))
        elif scheme.startswith("ftp"):
            server = stack.enter_context(ftp_server(folder, own, "MLSD" not in scheme))
        else:
            server = stack.enter_context(web_server(folder, own))
        server.put = put
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def shop(lite, write):
    def loaded(source, **options):
        lite.execute("delete from item")
        inlade.load(source, lite.url, table="item", **options).raise_for_status()
        return numbers()

    def refusal(source, **options):
        with pytest.raises(InladeError) as caught:
            loaded(source, **options)
        assert numbers() == []
        assert PASSWORD not in str(caught.value)
        return str(caught.value)

    def numbers():
        return [n for (n,) in lite.rows("select n from item order by n")]

    def project(feed, more=""):
        text = f"version: 1\nconnections: {{db: '{lite.url}'}}\n{more}\n"
        text += f"imports:\n  items: {{into: db.item, from: {feed}}}"
        return inlade.Project.open(write("inlade.yaml", text))

    return SimpleNamespace(loaded=loaded, refusal=refusal, numbers=numbers, project=project)


def rows_read(project):
    result = project.run("items")
    result.raise_for_status()
    return sum(each.read for each in result.imports)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", SCHEMES)
def test_files_of_any_name_and_format_load(start, shop, scheme):
    server, many = start(scheme), range(400_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", csv(4))
        archive.writestr("b.csv", csv(5))
    files = {
        "large.csv": (csv(*many), list(many)),
        "new stock/Größe [1]\N{NO-BREAK SPACE}(ü).csv": (csv(1), [1]),
        "packed.csv.gz": (gzip.compress(csv(2)), [2]),
        "book.xlsx": (xlsx([["n"], [3]]), [3]),
        "both.zip": (packed.getvalue(), [4, 5]),
    }
    for name, (content, expected) in files.items():
        server.put(name, content)
        assert shop.loaded(f"{server.url}/{name}") == expected
    assert shop.loaded(f"{server.url}/both.zip/b.csv") == [5]
    assert "absent.csv" in shop.refusal(f"{server.url}/absent.csv")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", WITH_FOLDERS)
def test_folders_and_globs(start, shop, scheme):
    server = start(scheme)
    names = ["top.csv", "out/a 1.csv", "out/b#[2].csv", "out/x [y]/c.csv", "out/x [y]/z/d.csv", "out/.e.csv"]
    for number, name in enumerate([*names, "out/notes.pdf"]):
        server.put(name, csv(number))
    cases = {"": [0], "/": [0], "/*.csv": [0], "/out": [1, 2], "/out/": [1, 2], "/out/?[ ]*.csv": [1]}
    cases |= {"/o*/*/*.csv": [3], "/out/**/*.csv": [1, 2, 3, 4], "/out/x [y]": [3]}
    cases |= {"/~": [0], "/~/*.csv": [0], "/~/out/*.csv": [1, 2]} if scheme == "sftp" else {}
    assert {path: shop.loaded(server.url + path) for path in cases} == cases
    assert "No file matches" in shop.refusal(f"{server.url}/absent/*.csv")


def test_a_folder_that_cannot_be_listed_fails_its_glob(start, shop):
    server = start("sftp")
    server.put("a/1.csv", csv(1))
    server.put("b/2.csv", csv(2))
    server.closed_folders.add("/b")
    assert "Permission denied" in shop.refusal(f"{server.url}/*/*.csv")


def test_a_link_is_followed_on_the_server(start, shop):
    server = start("sftp")
    server.put("monday.csv", csv(1))
    (server.folder / "latest.csv").symlink_to("monday.csv")
    assert shop.loaded(f"{server.url}/latest.csv") == shop.loaded(f"{server.url}/l*.csv") == [1]


@pytest.mark.slow
def test_headers_and_the_login_go_to_no_other_server(start, shop):
    first, second = start("http"), start("http")
    first.put("a.csv", csv(1))
    for path, to in (("/near", "/a.csv"), ("/far", f"{second.url.replace(LOGIN, '')}/a.csv")):
        first.answers[path] = f"HTTP/1.0 302 Found\r\nLocation: {to}\r\n\r\n".encode()
        assert shop.loaded(first.url + path, http_headers={"X-Key": "k"}) == [1]
    sent = [
        (each.headers["X-Key"], each.headers["Authorization"]) for each in first.requests + second.requests
    ]
    login = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    assert sent == [("k", f"Basic {login}")] * 3 + [(None, None)]


def test_https_is_not_left_for_http(start, shop):
    secure, plain = start("https"), start("http")
    secure.answers["/a.csv"] = f"HTTP/1.0 302 Found\r\nLocation: {plain.url}/a.csv\r\n\r\n".encode()
    assert "not followed" in shop.refusal(f"{secure.url}/a.csv")
    assert plain.requests == []


def test_urls_that_differ_only_in_what_looks_like_a_secret_are_two_feeds(start, shop):
    server = start("http")
    server.answers["/books"] = lambda asked: b"HTTP/1.0 200 OK\r\n\r\n" + csv(asked.path[-1])
    assert shop.loaded([f"{server.url}/books?author={each}" for each in (1, 2)]) == [1, 2]


def test_a_query_goes_with_each_path_of_its_source(start, shop):
    server = start("http")
    server.put("out/a.csv", csv(1))
    source = f"sources: {{web: {{path: '{server.url}/out?token=t', http_headers: {{X-Key: k}}}}}}"
    assert rows_read(shop.project("{source: web, path: 'a.csv?sig=s'}", source)) == 1
    assert [(each.path, each.headers["X-Key"]) for each in server.requests] == [
        ("/out/a.csv?sig=s&token=t", "k")
    ]


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"200 OK\r\nContent-Length: 99\r\n\r\nn\n1\n", "cut short"),
        (b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nn\n1\n\r\n", "cut short"),
        (b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nn\n1\n", "cut short"),
        (b"206 Partial Content\r\nContent-Length: 4\r\n\r\nn\n1\n", "answered 206"),
        (b"202 Accepted\r\nContent-Length: 0\r\n\r\n", "answered 202"),
        (b"304 Not Modified\r\n\r\n", "answered 304"),
        (b"401 Unauthorized\r\n\r\n", "answered 401"),
        (b"200 OK\r\n\r\n\n<!DOCTYPE html>\n<html><form>Log in</form></html>", "a web page"),
        (b"200 OK\r\n\r\n<!-- portal --><HTML lang=en>Log in", "a web page"),
    ],
)
def test_an_answer_that_is_not_the_whole_feed_is_an_error(start, shop, answer, complaint):
    server = start("http")
    server.answers["/a.csv"] = b"HTTP/1.1 " + answer
    assert complaint in shop.refusal(f"{server.url}/a.csv")


@pytest.mark.parametrize("bodies", [[csv(1), csv(1, 2)], [csv(1, 2), csv(1)]])
def test_without_a_length_two_downloads_must_agree(start, shop, bodies):
    server, each = start("http"), iter(bodies)
    server.answers["/a.csv"] = lambda _: b"HTTP/1.0 200 OK\r\n\r\n" + next(each)
    assert "cut short" in shop.refusal(f"{server.url}/a.csv")


@pytest.mark.parametrize("scheme", ["sftp", "ftp", "ftps"])
def test_a_file_that_ends_early_is_an_error(start, shop, scheme):
    server = start(scheme)
    server.put("a.csv", csv(1, 2, 3))
    server.limit = 4
    assert "cut short (4 of 8 bytes came)" in shop.refusal(f"{server.url}/a.csv")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["drop", "silence"])
def test_an_sftp_server_that_fails_in_a_download_is_an_error(start, shop, monkeypatch, fault):
    monkeypatch.setattr(file_systems, "_SILENCE", 3)
    server = start("sftp")
    server.put("a.csv", csv(1, 2, 3))
    server.limit, server.fault = 4, fault
    assert "/a.csv" in shop.refusal(f"{server.url}/a.csv")
    eventually(lambda: not server.connections)


@pytest.mark.parametrize("scheme", ["http", "https", "sftp", "ftp", "ftps"])
def test_a_silent_server_ends_in_a_time_out(shop, monkeypatch, scheme):
    monkeypatch.setattr(file_systems, "_SILENCE", 0.3)
    monkeypatch.setattr(web, "_TIMEOUT", 0.3)
    with silent_port() as port:
        complaint = shop.refusal(f"{scheme}://{LOGIN}{HOST}:{port}/a.csv")
    assert "timed out" in complaint or "TimeoutError" in complaint


@pytest.mark.parametrize("scheme", ["https", "ftps"])
def test_an_untrusted_certificate_is_refused(start, shop, monkeypatch, scheme):
    server = start(scheme)
    server.put("a.csv", csv(1))
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate verify failed" in shop.refusal(f"{server.url}/a.csv")


@pytest.mark.parametrize("known", [None, "", "ssh-ed25519", "ecdsa-sha2-nistp256"])
def test_an_unknown_or_changed_host_key_is_refused(start, shop, tmp_path, known):
    server = start("sftp")
    server.put("a.csv", csv(1))
    right = server.known_hosts.rename(tmp_path / "right")
    if known is not None:
        key = known and asyncssh.generate_private_key(known).export_public_key().decode()
        server.known_hosts.write_text(key and f"[{HOST}]:{server.port} {key}")
    assert "ssh-keyscan" in shop.refusal(f"{server.url}/a.csv")
    assert shop.loaded(f"{server.url}/a.csv", known_hosts=right) == [1]


def test_sftp_logs_in_by_key(start, shop, lite, cli, tmp_path):
    server = start("sftp")
    server.put("item.csv", csv(1))
    url = f"{server.url}/item.csv".replace(f":{PASSWORD}", "")
    assert "Permission denied" in shop.refusal(url)
    assert "There is no file" in shop.refusal(url, ssh_key="absent")
    server.user_key.write_private_key(tmp_path / "key")
    server.known_hosts.rename(tmp_path / "hosts")
    done = cli("load", url, "--into", lite.url, "--ssh-key", "key", "--known-hosts", "hosts")
    assert (done.returncode, shop.numbers()) == (0, [1]), done.stderr
    assert rows_read(shop.project(f"{{path: '{url}', ssh_key: key, known_hosts: hosts}}")) == 1


def test_an_unchanged_file_is_not_sent_again(start, shop):
    server = start("http")
    project = shop.project(f"{{path: '{server.url}/a.csv', incremental: true}}")
    server.put("a.csv", csv(1))
    assert [rows_read(project), rows_read(project)] == [1, 0]
    server.put("a.csv", csv(2))
    assert [rows_read(project), rows_read(project)] == [1, 0]
    assert [each.status for each in server.requests] == [200, 304, 200, 304]
    assert shop.numbers() == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["sftp", "ftp", "s3"])
def test_incremental_takes_new_and_changed_files_though_a_pattern_has_none(start, shop, scheme):
    server = start(scheme)
    project = shop.project(f"{{path: ['{server.url}/a*.csv', '{server.url}/b*.csv'], incremental: true}}")
    server.put("a1.csv", csv(1))
    server.put("b1.csv", csv(2))
    assert [rows_read(project), rows_read(project)] == [2, 0]
    if scheme == "s3":
        server.client.delete_object(Bucket="bucket", Key="b1.csv")
    else:
        (server.folder / "b1.csv").unlink()
    server.put("a1.csv", csv(33))
    server.put("a2.csv", csv(4))
    assert [rows_read(project), rows_read(project)] == [2, 0]
    assert shop.numbers() == [1, 2, 4, 33]


def test_a_file_that_changes_within_its_second_is_new(start, shop):
    server, not_past = start("sftp"), 4_000_000_000
    project = shop.project(f"{{path: '{server.url}/a.csv', incremental: true}}")
    for number in (1, 2):
        server.put("a.csv", csv(number), not_past)
        assert rows_read(project) == 1


@pytest.mark.parametrize("scheme", ["sftp", "ftp", "ftp without MLSD"])
def test_pick_in_a_named_source(start, shop, scheme):
    server = start(scheme)
    for number, days in ((1, 0), (2, 150), (3, 20)):
        server.put(f"out/stock-{number}.csv", csv(number), LONG_AGO + days * 86400)
    source = f"sources: {{supplier: {{path: '{server.url}/out'}}}}"
    assert rows_read(shop.project("{source: supplier, path: 'stock-*.csv', pick: newest}", source)) == 1
    assert shop.numbers() == [2]
    assert rows_read(shop.project(f"{{path: '{server.url}/out/*.csv', pick: each}}")) == 3
    assert shop.numbers() == [1, 2, 3]
    server.put("out/day-2027-01-05.csv", csv(5), LONG_AGO)
    server.put("out/day-2027-01-04.csv", csv(4), LONG_AGO + 86400)
    assert rows_read(shop.project("{source: supplier, path: 'day-*.csv', pick: newest}", source)) == 1
    assert shop.numbers() == [1, 2, 3, 5]


def test_a_source_that_no_import_reads_is_ingested_whole(start, shop):
    server = start("sftp")
    server.put("out/a.csv", csv(1))
    server.put("out/b.csv", csv(2, 3))
    result = shop.project("a.csv", f"sources: {{supplier: {{path: '{server.url}/out'}}}}").ingest("supplier")
    assert {each.name: each.read for each in result.imports} == {"supplier:a.csv": 1, "supplier:b.csv": 2}


def test_another_file_is_given_by_its_url_and_gets_only_its_own_servers_secrets(start, shop):
    own, other = start("http"), start("http")
    own.put("b.csv", csv(2))
    project = shop.project(f"{{path: '{own.url}/a.csv', http_headers: {{X-Key: k}}}}")
    for server in (own, other):
        project.run("items", files=[f"{server.url.replace(LOGIN, '')}/b.csv"]).raise_for_status()
    assert shop.numbers() == [2]
    sent = [
        (each.headers["X-Key"], "Authorization" in each.headers) for each in own.requests + other.requests
    ]
    assert sent == [("k", True), (None, False)]
    with pytest.raises(inlade.UsageError, match="can hold no password"):
        project.run("items", files=[f"{own.url}/b.csv"])


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "sftp", "ftp", "s3"])
def test_secrets_are_shown_and_kept_nowhere(start, shop, lite, cli, home, scheme):
    server = start(scheme)
    server.put("out/item.csv", csv(1, "bad"))
    base = server.url.replace("s3://", f"s3://{LOGIN}")
    query, key = (f"?token={PASSWORD}", f"X-Key: {PASSWORD}") if scheme == "http" else ("", "")
    source = f"sources: {{supplier: {{path: '{base}/out', http_headers: {{{key}}}}}}}"
    shop.project(f"{{source: supplier, path: 'item.csv{query}'}}", source)
    url, header = f"{base}/out/item.csv{query}", ["--http-header", key] if key else []
    commands = [
        (3, "load", url, "--into", lite.url, "--json", *header),
        (
            1 if query else 2,
            "load",
            url.replace("item.", "absent."),
            "--into",
            lite.url,
            "--table=item",
            "--debug",
        ),
        (0, "check"),
        (0, "ingest", "supplier"),
        (3, "run", "items"),
        (3, "run", "items", "--from", without_secrets(url).partition("?")[0]),
        (2, "run", "items", "--from", url),
        (0, "lake"),
    ]
    for status, *arguments in commands:
        done = cli(*arguments)
        assert done.returncode == status, (arguments, done.stderr)
        assert PASSWORD not in done.stdout + done.stderr
        assert "Unclosed" not in done.stderr
    kept = [each for each in home.rglob("*") if each.is_file()]
    assert any("rejects" in str(each) for each in kept)
    assert [each for each in kept if PASSWORD.encode() in bytes(each) + each.read_bytes()] == []


def test_a_token_in_the_place_of_the_user_is_a_secret(start, shop):
    server = start("http")
    assert "404" in shop.refusal(f"{server.url.replace(LOGIN, f'{PASSWORD}@')}/a.csv")
    assert (
        server.requests[0].headers["Authorization"] == f"Basic {b64encode(f'{PASSWORD}:'.encode()).decode()}"
    )


@pytest.mark.parametrize("url", [f"sftp://{USER}:a/{PASSWORD}@{HOST}/a.csv", f"gopher://{LOGIN}{HOST}/a.csv"])
def test_a_wrong_url_is_not_repeated(shop, cli, url):
    shop.refusal(url)
    for feed, more in ((f"'{url}'", ""), ("a.csv", f"sources: {{s: {{path: '{url}', threads: 0}}}}")):
        shop.project(feed, more)
        done = cli("check")
        assert done.returncode == 2
        assert PASSWORD not in done.stdout + done.stderr


@pytest.mark.slow
def test_a_missing_bucket_is_named(start, shop):
    start("s3")
    assert "bucket does not exist" in shop.refusal("s3://absent/out/*.csv")


@pytest.mark.parametrize(("extra", "package"), [("sftp", "asyncssh"), ("s3", "s3fs")])
def test_a_missing_extra_is_named(start, shop, monkeypatch, extra, package):
    server = start(extra)
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "inlade.sources.remote.sftp", raising=False)
    assert f"pip install 'inlade[{extra}]'" in shop.refusal(f"{server.url}/a.csv")
