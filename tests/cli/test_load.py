"""`inlade load`: options reach the engine, and outcomes reach the streams and the exit status."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from support.workbooks import xlsx

from inlade.cli.commands.load import load

SHOP = "create table stock (sku text primary key, qty integer); insert into stock values ('A', 1)"


@pytest.fixture
def shop(lite):
    lite.execute(SHOP)
    return lite


def stock(db):
    return db.rows("select sku, qty from stock order by sku")


def test_counts_go_to_standard_output_and_warnings_to_standard_error(cli, shop, write):
    done = cli("load", write("stock.csv", "sku,qty,colour\nA,2,red\nB,3,blue\n"), "--into", shop.url)
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1].split() == ["stock", "succeeded", "2", "1", "1", "0", "0"]
    assert done.stderr.startswith("Warning: ")
    assert done.stderr.count("Warning: ") == 1
    assert "colour" in done.stderr
    assert stock(shop) == [("A", 2), ("B", 3)]


def test_rejects_exit_with_3_and_are_shown_with_their_file(cli, shop, tmp_path):
    feed = "sku,qty\nA,2\nB,2.6\n"
    done = cli("load", "-", "--table", "stock", input=feed, env={"INLADE_INTO": shop.url})
    assert done.returncode == 3
    *_, reason, saved = done.stdout.splitlines()
    assert ":3  " in reason
    assert "2.6" in reason
    assert "B,2.6" in (tmp_path / saved.removeprefix("  Saved in ")).read_text()


def test_a_failed_import_exits_with_1_and_says_why_beside_the_json(cli, shop, write):
    feed = write("stock.csv", "sku,qty\nA,2\nB,x\n")
    done = cli("load", feed, "--into", shop.url, "--max-rejects", "0", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (1, "failed")
    assert "changes" not in result["imports"][0]
    assert done.stderr == f"Error: {result['imports'][0]['error']}\n"
    assert stock(shop) == [("A", 1)]


def test_a_wrong_table_exits_with_2_and_prints_only_the_message(cli, shop, write):
    done = cli("load", write("stok.csv", "sku,qty\nA,2\n"), "--into", shop.url, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("Error: ")
    assert "stok" in done.stderr


def test_a_dry_run_shows_old_beside_new(cli, shop, write):
    arguments = ["load", write("stock.csv", "sku,qty\nA,2\n"), "--into", shop.url, "--dry-run"]
    assert cli(*arguments).stdout.splitlines()[-1].split() == ["update", "sku=A", "qty", "1", "2"]
    (change,) = json.loads(cli(*arguments, "--json").stdout)["imports"][0]["changes"]
    assert (change["before"], change["after"]) == ({"qty": "1"}, {"qty": "2"})
    assert stock(shop) == [("A", 1)]


OF_OTHER_TESTS = (
    "--accept",
    "--commit-every",  # this and the next are in loading/parts/
    "--pause",
    "--sheet",
    "--records",
    "--widths",
    "--quote",
    "--record-type",  # this and the next eight are in test_load_documents.py
    "--child",
    "--group-by",
    "--position",
    "--foreign-key",
    "--child-mode",
    "--prune-child",
    "--reject-unit",
    "--ignore-column",
    "--column-names",
    "--keep-totals",
    "--select",
    "--exclude",
    "--http-header",
    "--ssh-key",
    "--known-hosts",
    "--dry-run",
    "--create",
    "--new-columns",
    "--if-unknown",
    "--prune",
    "--max-prune",
    "--cascade",
    "--from-table",
    "--query",
)


@pytest.mark.slow
def test_options_that_create_and_prune_reach_the_engine(cli, lite, write):
    def load_tags(text, *options):
        return cli("load", write("tag.csv", text), "--into", lite.url, *options).returncode

    assert load_tags("code\na\nb\n", "--create", "--key=code") == 0
    assert load_tags("code,name\na,A\n", "--new-columns=add") == 0
    lite.execute("create table use (k text primary key, tag_id text references tag (code) on delete cascade)")
    assert (
        load_tags("k,t\n1,b\n2,c\n", "--table=use", "--map=tag_id(code)=t", "--if-unknown=tag_id=create") == 0
    )
    assert load_tags("code\na\n", "--prune") == 1
    assert load_tags("code\na\n", "--prune", "--cascade", "--max-prune=1") == 1
    assert load_tags("code\na\n", "--prune", "--cascade", "--max-prune=2") == 0
    assert (lite.rows("select * from tag"), lite.rows("select * from use")) == ([("a", "A")], [])


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("stock.xlsx", xlsx(May=[("sku", "qty"), ("A", 3)], June=[("sku", "qty"), ("A", 2)]), "--sheet=June"),
        (
            "stock.json",
            '{"may": [{"sku": "A", "qty": 3}], "june": [{"sku": "A", "qty": 2}]}',
            "--records=june",
        ),
        ("stock.txt", "skuqty\nA    2\n", "--widths=3,3"),
        ("stock.csv", "sku,qty\n'A',2\n", "--quote='"),
        ("stock.csv", "A,2\n", "--column-names=sku,qty"),
        ("stock.csv", 'sku,qty,note\nA,2,"2\\" nail"\n', "--escape=\\"),
        ("stock.csv", "sku,qty,note\nA,2\n", "--short-rows=pad"),
        ("stock.csv", "sku,qty\nA,2\nPage 1 of 1\n", "--footer-rows=1"),
        ("stock.txt", "H,A,2\n", "--record-type=H=sku,qty"),
    ],
    ids=["sheet", "records", "widths", "quote", "column_names", "escape", "short_rows", "footer", "types"],
)
def test_the_options_of_a_format_reach_its_reader(cli, shop, write, name, content, option):
    assert cli("load", write(name, content), "--into", shop.url, option).returncode == 0
    assert shop.rows("select * from stock") == [("A", 2)]


@pytest.mark.parametrize(("options", "rows"), [([], 2), (["--keep-totals"], 3)])
def test_totals_are_loaded_only_on_request(cli, shop, write, options, rows):
    feed = write("stock.csv", "sku,qty\nA,1\nB,2\nTotal,3\n")
    assert cli("load", feed, "--into", shop.url, *options).returncode == 0
    assert shop.value("select count(*) from stock") == rows


def test_every_option_reaches_the_engine(cli, lite, write):
    lite.execute("""
        create table item (sku text, lot text, price numeric(8, 2), day date, note text, origin text,
                           version integer, touched timestamp, unique (sku, lot))
    """)
    text = "Prices\nart|lot|price|day|note\n é|1^|2|1.234,50|03/04/2027|n/a\nb|3\nTrailer|2\n"
    write("v=9/in.txt", text.encode("cp1252"))
    options = {
        "--into": lite.url,
        "--table": "v=9/in.txt=item",
        "--key": "sku, lot",
        "--map": "sku=art",
        "--mode": "insert",
        "--on-insert": "origin='a=b'",
        "--duplicates": "reject",
        "--empty": "keep",
        "--version-column": "version",
        "--touch-column": "touched",
        "--max-rejects": "5%",
        "--rejects": "bad.csv",
        "--partitions": "2",
        "--writers": "1",
        "--ledger": "off",
        "--memory-limit": "500MB",
        "--lock-timeout": "2.5",
        "--format": "csv",
        "--delimiter": "|",
        "--encoding": "windows-1252",
        "--header-row": "2",
        "--escape": "^",
        "--short-rows": "pad",
        "--footer-rows": "1",
        "--null": "n/a",
        "--decimal": ",",
        "--thousands": ".",
        "--percent": "points",
        "--currency": "EUR",
        "--date-format": "%d/%m/%Y",
        "--timezone": "Europe/Berlin",
    }
    flags = ["--atomic", "--bulk-fk-check", "--verbatim", "--strict", "--json", "--debug"]
    assert {*options, *flags, *OF_OTHER_TESTS, "sources"} == {parameter.opts[0] for parameter in load.params}

    done = cli("load", "v=9/in.txt", *flags, *(f"{name}={value}" for name, value in options.items()))
    assert done.returncode == 0, done.stderr
    assert lite.rows("select sku, lot, price, day, note, origin from item order by lot") == [
        (" é", "1|2", 1234.5, "2027-04-03", None, "a=b"),
        ("b", "3", None, None, None, "a=b"),
    ]


def blocked_load(pg, feed, **streams):
    """Start a load, and return once it waits for the lock that the caller holds."""
    command = [sys.executable, "-m", "inlade", "load", feed, "--into", pg.url, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, **streams)
    while not pg.value("select count(*) from pg_locks where not granted"):
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_cancels_the_run(pg, write, stop):
    pg.execute(SHOP)
    with pg.connect() as other, other.transaction():
        other.execute("select * from stock for update")
        process = blocked_load(pg, write("stock.csv", "sku,qty\nA,2\nB,3\n"), stderr=subprocess.PIPE)
        process.send_signal(stop)
        stdout, stderr = process.communicate(timeout=20)
    assert (process.returncode, json.loads(stdout)["status"]) == (1, "cancelled")
    assert b"Traceback" not in stderr
    assert stock(pg) == [("A", 1)]


@pytest.mark.slow
def test_a_long_load_draws_a_bar_on_a_terminal(pg, write, monkeypatch):
    pg.execute(SHOP)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    drawn = b""
    with pg.connect() as other, other.transaction():
        other.execute("select * from stock for update")
        process = blocked_load(pg, write("stock.csv", "sku,qty\nA,2\n"), stderr=terminal)
        os.close(terminal)
        while b"stock" not in drawn:
            drawn += os.read(screen, 4096)
    with suppress(OSError):  # how Linux says that the other end has closed
        while chunk := os.read(screen, 4096):
            drawn += chunk
    os.close(screen)
    assert json.loads(process.communicate()[0])["status"] == "succeeded"
    assert "━".encode() in drawn
    assert b"\x1b[?25h" in drawn  # the cursor is back
