"""Messages name options in the terms of whoever reads them, and leave users' own text alone."""

import ast
import pickle
import re
from pathlib import Path
from string import Formatter

import pytest
from support.loads import ITEM

import inlade
from inlade.cli.commands.impex import impex
from inlade.cli.commands.load import load
from inlade.cli.commands.run import run
from inlade.errors import GuardError, OptionError
from inlade.messages import PASS, Interface, advice, joined, key_option, lookup_option, map_option, spell
from inlade.model.guards import Guard, Trip, describe_trips

LOADING_TIERS = ("model", "targets", "formats", "sources", "lake", "mapping", "changes", "loading", "ingest")


@pytest.mark.parametrize(
    ("message", "flags", "keys"),
    [
        (advice("Raise {max_prune}."), "Raise --max-prune.", "Raise `prune.max`."),
        (advice("Or {} {ledger:off}.", PASS), "Or pass --ledger off.", "Or set `ledger: off`."),
        (advice("{} needs {key}", "{key} --key"), "{key} --key needs --key", "{key} --key needs `key`"),
        ("Use " + key_option(["a", "b"]) + ".", "Use --key a,b.", "Use `key: [a, b]`."),
        (joined(["a", map_option("b")], " or "), "a or --map b=HEADER", "a or `columns: {b: HEADER}`"),
        (lookup_option("a", ["b"], ["c"]), "--map 'a(b)=c'", "`a: {from: c, lookup: b}`"),
        (lookup_option("a", "bc", "de"), "--map 'a(b,c)=d,e'", "`a: {from: [d, e], lookup: [b, c]}`"),
    ],
)
def test_a_message_is_spelt_for_each_interface(message, flags, keys):
    assert message == flags
    assert [spell(message, interface) for interface in Interface] == [flags, keys, keys]


def test_an_upload_is_told_of_no_flag():
    message = describe_trips([Trip(Guard.SHRINK, "Few rows, or pass `--accept x`.", "Check the file")])
    opening = "Few rows, or pass `--accept x`. Check the file, or "
    assert spell(message, Interface.PROJECT) == opening + "pass `--accept shrink`."
    assert spell(message, Interface.UPLOAD) == opening + "accept it."


@pytest.mark.parametrize(
    "error",
    [GuardError(advice("{key} or {mode:append}"), "shrink"), OptionError("key", advice("or {mode:append}"))],
)
def test_an_error_keeps_its_options_when_it_is_pickled(error):
    copy = pickle.loads(pickle.dumps(error))
    assert copy.options == (("key", None), ("mode", "append"))
    assert spell(str(copy), Interface.PROJECT) == "`key` or `mode: append`"


@pytest.mark.parametrize("planned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_message_of_a_hook_is_left_alone(lite_shop, planned):
    lite_shop.db.execute(ITEM)
    hooks = "def fail(context): raise ValueError('Ask for --key sku, or pass --mode append.')"
    lite_shop.one("item", "before: hooks:fail" + ("\ntimeout: 5m" if planned else ""), hooks)
    assert "Ask for --key sku, or pass --mode append." in lite_shop.run("sku\nA\n").error


def test_cells_and_headers_are_left_alone_beside_the_advice(lite_shop):
    lite_shop.db.execute(ITEM)
    lite_shop.one("item")
    result = lite_shop.run("sku,qty,--sheet\n--key,1,\n--key,,\n")
    assert "repeats the key '--key'" in result.error
    assert "Use `empty: keep` if" in result.error
    assert "is filled by --sheet." in result.warnings[0]


@pytest.mark.parametrize("settings", ["", pytest.param("partitions: 2", marks=pytest.mark.slow)])
def test_warnings_and_reject_reasons_name_keys_in_a_project_and_flags_in_a_load(lite_shop, write, settings):
    lite_shop.db.execute(ITEM)
    lite_shop.one("item", settings)
    feed = "sku,qty\nA,1\nA,2\nB,n/a\n"
    result = lite_shop.run(feed)
    assert result.reject_reasons[0].reason.endswith("give `null`")
    assert "`duplicates: reject` would reject them." in result.warnings[0]

    [result] = inlade.load(write("item.csv", feed), lite_shop.db.url, partitions=2).imports
    assert result.reject_reasons[0].reason.endswith("give --null")
    assert "--duplicates reject would reject them." in result.warnings[0]


def test_an_error_that_a_project_raises_names_keys_and_has_its_options(lite_shop):
    lite_shop.db.execute("create table pair (a text unique, b text unique)")
    lite_shop.one("pair")
    with pytest.raises(inlade.UsageError, match=r"Choose one: `key: \[a\]` or `key: \[b\]`") as raised:
        lite_shop.run("a,b\n1,2\n")
    assert raised.value.options == (("key", "a"), ("key", "b"))


def test_a_rejected_line_of_impex_names_keys_in_a_project(pg, write):
    pg.execute("create table visit (code text primary key, at timestamptz)")
    write("a.impex", "INSERT_UPDATE Visit;code[unique=true];at\n;a;2027-01-01 10:00:00\n")
    entry = "{from: a.impex, into: db, impex: true}"
    project = write("inlade.yaml", f"version: 1\nconnections: {{db: '{pg.url}'}}\nimports: {{it: {entry}}}")
    [result] = inlade.Project.open(project).run("it").imports
    assert result.reject_reasons[0].reason.endswith("give `timezone`")
    assert "give `timezone`" in result.error


def flags_of(*commands):
    return {flag for command in commands for parameter in command.params for flag in parameter.opts}


def test_no_message_of_the_loading_tiers_spells_a_flag_by_hand():
    """`inlade run` has some flags too, and those read the same in a project."""
    flags, source = flags_of(load, impex), Path(inlade.__file__).parent
    own_to_load, faults = flags - flags_of(run), []
    for path in (
        path for tier in (*LOADING_TIERS, "impex/running") for path in (source / tier).rglob("*.py")
    ):
        text = path.read_text()
        nodes = list(ast.walk(ast.parse(text))) if "--" in text or "advice(" in text else []
        calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
        exempt = {node.value for node in nodes if isinstance(node, ast.Expr)}  # docstrings
        exempt |= {
            call.args[0] for call in calls if getattr(call.func, "id", None) == "Message" and call.args[1:]
        }
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in exempt:
                found = own_to_load.intersection(re.findall(r"--[a-z-]+", node.value))
                faults += [f"{path}:{node.lineno}: {flag}" for flag in found]
        for call in (call for call in calls if getattr(call.func, "id", None) == "advice"):
            names = [name for _, name, _, _ in Formatter().parse(call.args[0].value) if name]
            unknown = {f"--{name.replace('_', '-')}" for name in names} - flags
            faults += [f"{path}:{call.lineno}: there is no {flag}" for flag in unknown]
    assert faults == []


def test_a_run_advises_in_the_projects_words(lite_shop):
    lite_shop.db.execute("create table event (code text primary key, day date, name text not null)")
    lite_shop.one("event")
    with pytest.raises(Exception, match="columns: ") as raised:
        lite_shop.run("code,day\na,2027-01-02\n")
    assert "--" not in str(raised.value)
    error = lite_shop.run("code,day,name\na,01/02/2027,A\n").error
    assert "`date_format" in error
    assert "--" not in error
