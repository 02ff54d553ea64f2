"""Which server a MySQL URL reaches, with what ~/.my.cnf adds to it, and over TLS."""

import ssl
from contextlib import closing
from pathlib import Path

import pytest
from support.mariadb import USER
from support.postgres import free_port

import inlade
from inlade.targets.connect import connect
from inlade.targets.mysql.urls import connect_arguments


@pytest.fixture
def options(tmp_path, monkeypatch, write):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MYSQL_PWD", raising=False)
    return lambda text: write(".my.cnf", text)


def test_the_url_names_the_server(my, options, tmp_path, write):
    my.run("create table t (k int primary key)")
    feed, login = write("t.csv", "k\n1\n"), f"[client]\nuser={USER}\npassword={my.server.password}\n"
    options(f"{login}socket={my.value('select @@socket')}\n")
    with pytest.raises(inlade.InladeError, match="Cannot connect"):
        connect(f"mysql://127.0.0.1:{free_port()}/shop", 1)
    with closing(connect("mysql:///shop", 1)) as by_socket:
        assert [name.name for name in by_socket.table_names()] == ["t"]

    write("conf.d/login.cnf", login)
    options(
        f"[client]\nsocket={tmp_path}/other\npassword=old\npassword=older\n!includedir {tmp_path}/conf.d\n"
    )
    url = f"mysql://127.0.0.1:{my.server.port}/shop"
    assert inlade.load(feed, url).status == "succeeded"
    my.run("create table copy like t")
    assert inlade.load(url, url, from_table="t", table="copy").status == "succeeded"
    assert my.rows("select * from t union all select * from copy") == [(1,), (1,)]


@pytest.mark.parametrize(
    ("url", "text", "place"),
    [
        ("mysql://db/shop", "socket=/run/s\nport=3307", ("db", 3307, None)),
        ("mysql://localhost/shop", "socket=/run/s", ("localhost", 0, None)),
        ("mysql://db/shop", "host=other\nport=3307", ("db", 0, None)),
        ("mysql://db:3308/shop", "host=db\nport=3307", ("db", 3308, None)),
        ("mysql:///shop", "host=other\nport=3307\nsocket=/run/s", ("other", 3307, None)),
        ("mysql:///shop?unix_socket=/run/own", "socket=/run/s", (None, 0, "/run/own")),
    ],
)
def test_the_file_fills_only_what_the_url_leaves_open(options, url, text, place):
    options(f"[client]\n{text}")
    arguments = connect_arguments(url)
    assert (arguments.get("host"), arguments["port"], arguments.get("unix_socket")) == place


@pytest.mark.parametrize(
    ("text", "password"),
    [
        ("[client]\npassword = abc  # since May\n; password=x\n#password=y", "abc"),
        ('[client]\r\npassword="a#b c" # quoted\r\n', "a#b c"),
        ("[Client] # all tools\npassword='it\\'s'\n[mysqldump]\npassword=other\nquick", "it's"),
        ("[client]\npassword=a\n  user=b\n[mysql]\n[client]\nloose-password=pä%s=\\s\\q", "pä%s= \\q"),
        ("[client]\n!include HOME/.my.cnf\n!include HOME/none\n!includedir HOME/none\npassword=z", "z"),
        ("[client]\npassword=a\n!includedir HOME/conf.d", "second"),
    ],
)
def test_the_file_is_read_as_mysql_reads_it(options, tmp_path, write, text, password):
    for name in ("a-first.cnf", "b-second.cnf", "c-backup.bak"):
        write(f"conf.d/{name}", f"[client]\npassword={name[2:-4]}")
    options(text.replace("HOME", str(tmp_path)))
    assert connect_arguments("mysql://db/shop")["password"] == password.encode()


def test_the_file_cannot_weaken_the_urls_tls(options):
    options("[client]\nssl-mode=DISABLED")
    assert connect_arguments("mysql://db/shop?ssl_mode=verify_ca")["ssl"].verify_mode == ssl.CERT_REQUIRED
    options("[client]\nssl-mode=VERIFY_IDENTITY")
    assert connect_arguments("mysql://db/shop")["ssl"].check_hostname


def test_a_bad_port_in_the_file_is_named(options):
    options("[client]\nport=abc")
    with pytest.raises(inlade.UsageError, match=r"my\.cnf, port must be a number"):
        connect_arguments("mysql://db/shop")


@pytest.mark.newest
def test_the_ca_that_mysql_generates_is_trusted(my, monkeypatch):
    create = ssl.create_default_context

    def as_from_python_3_13(**arguments):
        context = create(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    authority = Path(my.value("select @@datadir"), "ca.pem")
    with closing(connect(f"{my.url}?ssl_mode=verify_ca&ssl_ca={authority}", 1)) as target:
        assert target.table_names() == []
    for untrusted in ("ssl_mode=verify_ca", f"ssl_mode=verify_identity&ssl_ca={authority}"):
        with pytest.raises(inlade.InladeError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(f"{my.url}?{untrusted}", 1)
