"""A page tells the truth about its run, in words for its reader, and offers only what can be done."""

import re

import pytest
from support.stock_shop import HEADERS, PROJECT, define_stock

from inlade.web.plain_words import in_plain_words


@pytest.fixture
def console(lite_site, serve):
    define_stock(lite_site)
    lite_site.project.run("nightly")
    return serve(lite_site)


def text_of(session, path):
    response = session.get(path)
    assert response.status_code == 200, response.text
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


@pytest.mark.slow
def test_an_undo_is_reported_as_far_as_it_went(console):
    api, session, db = console.api(), console.session("admin"), console.site.db
    db.execute("update stock_level set available = available + 1")
    api.run("/runs/1/undo")
    assert "Nothing of this run was undone" in text_of(session, "/runs/1")
    assert "undone" not in text_of(session, "/runs")

    db.execute("update stock_level set available = available - 1")
    preview, undo = api.run("/runs/1/undo", dry_run=True), api.run("/runs/1/undo")
    assert "This run was undone by run 4" in text_of(session, "/runs/1")
    assert "nightly undone" in text_of(session, "/runs")
    assert "The undo has been done since" in text_of(session, f"/runs/{preview['run']}")

    api.run(f"/runs/{undo['run']}/undo")
    assert "Undo…" in text_of(session, "/runs/1")
    assert api.run("/runs/1/undo")["status"] == "succeeded"
    assert db.value("select count(*) from stock_level") == 0


@pytest.mark.slow
def test_an_old_preview_says_what_has_happened_since(console):
    api, session = console.api(), console.session("admin")
    preview = api.upload("stock", f"{HEADERS}\n0042,BER,6\n")
    loaded = api.confirm(preview)
    assert f"has gone on in run {loaded['run']}" in text_of(session, f"/runs/{preview['run']}")

    stranger, page = console.stranger, f"{console.url}/runs/{preview['run']}"
    response = stranger.post(f"/runs/{preview['run']}/confirm", headers={"Referer": page})
    assert response.headers["location"] == f"/login?next=%2Fruns%2F{preview['run']}"


@pytest.mark.slow
def test_a_failure_needs_attention_and_its_resume_names_who_did_it(console):
    site, starter, resumer = console.site, console.api("first", "operator"), console.api("second", "operator")
    site.db.execute("alter table stock_level rename to away")
    site.write("stock.csv", f"{HEADERS}\n0042,BER,6\n")
    overtaken, failed = starter.run("/plans/nightly/runs"), starter.run("/plans/nightly/runs")
    assert [(matter["kind"], matter["run"]) for matter in starter.get("/overview")["attention"]] == [
        ("failure", 3)
    ]

    site.db.execute("alter table away rename to stock_level")
    assert resumer.run(f"/runs/{failed['run']}/resume")["status"] == "succeeded"
    assert starter.get("/overview")["attention"] == []
    session = console.session("first")
    assert "second: resume" in text_of(session, f"/runs/{failed['run']}")
    assert "/resume" not in session.get(f"/runs/{overtaken['run']}").text
    change = starter.get("/rows", table="db.stock_level", key="product_code=0042,warehouse=BER")["runs"][0][
        "changes"
    ][0]
    assert (change["by"], change["codes"]) == ("second", {"warehouse_id": {"3": "BER"}})


@pytest.mark.slow
def test_two_files_of_one_name_are_told_apart_without_the_servers_paths(lite_site, serve):
    define_stock(lite_site)
    for folder, code in (("north", "1"), ("south", "2")):
        lite_site.write(f"{folder}/prices.csv", f"{HEADERS}\n{code},BER,1\n")
    lite_site.define(PROJECT.replace("stock.csv", "'*/prices.csv'"))
    lite_site.project.run("nightly")
    (console := serve(lite_site)).add_user("viewer")
    page = console.session("viewer").get("/runs/1/changes").text
    assert "north/prices.csv:2" in page
    assert "south/prices.csv:2" in page
    assert str(lite_site.folder) not in page


@pytest.mark.slow
def test_a_token_is_made_once_and_an_admin_revokes_it(console):
    api, _ = console.api(), console.add_user("viewer")
    session = console.session("viewer")

    def tokens():
        return [
            token["id"] for user in api.get("/users") if user["name"] == "viewer" for token in user["tokens"]
        ]

    newest = re.search(r'name="newest" value="(\w+)"', session.get("/account").text)[1]
    for _ in range(2):
        session.send_form("/account/tokens", label="again", newest=newest)
    first, second = tokens()
    console.session("admin").send_form(f"/users/viewer/tokens/{first}/revoke")
    assert tokens() == [second]


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("The guard `columns` was accepted.", "The guard `columns` was accepted."),
        (
            "a.csv is not UTF-8. Give `encoding: windows-1252`.",
            "a.csv is not UTF-8. Whoever maintains the import can help.",
        ),
        ("has no time zone; give --timezone", "has no time zone"),
        (
            "3 rows were rejected, more than `max_rejects` allows.",
            "3 rows were rejected, more than the limit on rejects allows.",
        ),
    ],
)
def test_advice_about_flags_and_keys_is_left_out(message, plain):
    assert in_plain_words(message) == plain
