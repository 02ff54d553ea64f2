"""What is confirmed is what was shown."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.consoles import HOOKS, PROJECT, SCHEMA, counts, define_shop
from support.sites import eventually

FEED = "code,qty\nA,5\nD,6\nE,many\n"


@pytest.mark.slow
def test_an_upload_is_loaded_as_shown_or_not_at_all(any_site, serve, home):
    define_shop(any_site)
    db, api = any_site.db, serve(any_site).api("operator")
    api.run("/plans/nightly/runs")
    preview = api.upload("items", "code,name,qty,site\nA,Kettle,5,BER\nD,,6,\nE,,many,\n")
    assert counts(preview) == {"inserted": 1, "updated": 1, "rejected": 1}
    untouched = {"is_outdated": False, "followed_by": None, "answers": [], "mends": []}
    assert preview["upload"] == {
        "file": "sent.csv",
        "can_confirm": True,
        "can_preview_again": True,
        **untouched,
    }

    moves = ["update item set qty = 3 where code = 'A'", "insert into item (code, qty) values ('D', 6)"]
    for move in moves:
        db.execute(move)
        before = db.rows("select * from item order by code")
        refused = api.confirm(preview)
        assert "The table has moved since the preview" in refused["imports"][0]["error"]
        assert (refused["status"], db.rows("select * from item order by code")) == ("failed", before)
        assert "Preview the file again" in api.refusal(409, "POST", f"/runs/{refused['run']}/confirm")
        assert "Preview it again" in api.refusal(409, "POST", f"/runs/{refused['run']}/resume")
        preview = api.run(f"/runs/{refused['run']}/preview")

    db.execute("update item set qty = 99 where code = 'B'")  # not among the file's rows
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(api.client.post, [f"/api/v1/runs/{preview['run']}/confirm"] * 4))
    assert sorted(each.status_code for each in answers) == [202, 409, 409, 409]
    loaded = api.ended(next(each.json() for each in answers if each.is_success))
    assert counts(loaded) == counts(preview) == {"updated": 1, "unchanged": 1, "rejected": 1}
    assert db.rows("select code, qty from item order by code") == [("A", 5), ("B", 99), ("D", 6)]
    eventually(lambda: not list(home.glob("work/upload-*")))

    rejects = api.client.get(f"/api/v1/runs/{loaded['run']}/imports/0/rejects.csv").text
    assert counts(api.confirm(api.upload("items", rejects.replace(",many", ",7")))) == {"inserted": 1}


KINDS = """
imports:
  pruning: {from: x.csv, into: db.item, prune: {max: 100%}}
  replacing: {from: x.csv, into: db.note, mode: replace}
  appending: {from: x.csv, into: db.note, mode: append, columns: {uid: {sql: "uuid()"}}}
  deleting: {from: x.csv, into: db.item, mode: delete}
  dealing: {from: x.csv, into: db.item, partitions: 3, writers: WRITERS}
  parents: {from: x.csv, into: db.box, columns: {kind_id: {from: kind, lookup: code, if_unknown: create}}}
  tree: {from: x.csv, into: db.node, columns: {parent_id: {from: parent, lookup: code}}}
  creating: {from: x.csv, into: db.fresh, create: true, key: [code]}
  following: {from: {path: x.csv, incremental: true}, into: db.item}
  sending: {from: x.csv, into: {file: out.csv}}
"""


@pytest.mark.slow
def test_every_kind_of_import_takes_an_upload(any_site, serve):
    db, is_postgresql = any_site.db, any_site.db.kind == "postgresql"
    serial = "serial" if is_postgresql else "integer"
    db.execute(f"""{SCHEMA}
        create table note (body text, uid text);
        create table kind (id {serial} primary key, code text not null unique);
        create table box (code text primary key, kind_id bigint references kind (id));
        create table node (id {serial} primary key, code text unique, parent_id bigint references node (id));
    """)
    any_site.define(KINDS.replace("WRITERS", "2" if is_postgresql else "1"))
    api = serve(any_site).api()
    for name, feed, wanted in [
        ("dealing", "code,qty\nA,1\nB,2\nC,3\nD,4\n", {"inserted": 4}),
        ("deleting", "code\nD\n", {"deleted": 1}),
        ("pruning", "code,qty\nA,1\nB,5\n", {"updated": 1, "unchanged": 1, "pruned": 1}),
        ("appending", "body\nsame\nsame\n", {"inserted": 2}),
        ("replacing", "body\nother\n", {"inserted": 1, "pruned": 2}),
        ("parents", "code,kind\nX,large\nY,small\n", {"inserted": 2}),
        ("tree", "code,parent\nleaf,twig\ntwig,root\nroot,\n", {"inserted": 3}),
        ("creating", "code,n\nA,1\n", {"inserted": 1}),
        ("following", "code,qty\nA,8\n", {"updated": 1}),
    ]:
        preview = api.upload(name, feed)
        loaded = api.confirm(preview)
        assert (loaded["status"], counts(preview), counts(loaded)) == ("succeeded", wanted, wanted), loaded[
            "imports"
        ]

    assert counts(api.upload("pruning", "code,qty\nA,8\n", prune=False)) == {"unchanged": 1}
    preview = api.upload("pruning", "code,qty\nA,9\n")
    db.execute("insert into item (code) values ('unseen')")
    assert "has moved" in api.confirm(preview)["imports"][0]["error"]
    assert db.rows("select code, qty from item where code <> 'B' order by 1") == [("A", 8), ("unseen", None)]
    preview = api.upload("replacing", "body\nnew\n")
    db.execute("insert into note select * from note")
    assert "has moved" in api.confirm(preview)["imports"][0]["error"]
    assert "is an export" in api.refusal(
        409, "POST", "/imports/sending/uploads", files={"file": ("a.csv", "a")}
    )


@pytest.mark.slow
def test_a_rejects_file_needs_no_tick_and_a_replacing_import_takes_none(lite_site, serve):
    lite_site.db.execute(f"{SCHEMA} insert into item (code, qty) values ('A', 1);")
    lite_site.define(
        "imports:\n  items: {from: x.csv, into: db.item, prune: {max: 100%}}\n"
        "  whole: {from: x.csv, into: db.item, mode: replace}"
    )
    api = serve(lite_site).api()
    mended = "_file,_line,_column,_reason,code,qty\nx.csv,4,qty,no number,E,7\n"
    assert counts(api.confirm(api.upload("items", mended))) == {"inserted": 1}
    assert "only a part" in api.refusal(409, "POST", "/imports/whole/uploads", files={"file": ("a", mended)})
    assert "every other row would be deleted" in api.refusal(
        409, "POST", "/imports/whole/uploads?prune=false", files={"file": ("a.csv", "code\nA\n")}
    )
    assert lite_site.db.rows("select code, qty from item order by code") == [("A", 1), ("E", 7)]


@pytest.mark.slow
def test_an_edit_of_the_project_takes_another_preview(console):
    api = console.api()
    preview = api.upload("items", FEED)
    console.site.define(PROJECT + "  new: {imports: [sites]}", HOOKS)
    eventually(lambda: len(api.get("/plans")) == 2)
    assert "has been edited" in api.refusal(409, "POST", f"/runs/{preview['run']}/confirm")
    assert api.confirm(api.run(f"/runs/{preview['run']}/preview"))["status"] == "partial"
    assert "previewed again" in api.refusal(409, "POST", f"/runs/{preview['run']}/confirm")


def test_a_files_name_is_no_path_and_its_size_has_a_limit(lite_site, serve, home):
    define_shop(lite_site)
    api = serve(lite_site, "--max-upload", 1).api()
    names = {
        "../../../items.csv": "items.csv",
        "C:\\in\\a b.csv": "a b.csv",
        "*[1].csv": "__1_.csv",
        "..": "upload",
    }
    for given, kept in (names | {"é" * 300 + ".csv": "é" * 98 + ".csv"}).items():
        preview = api.upload("items", FEED, given)
        assert (preview["upload"]["file"], counts(preview)) == (kept, {"inserted": 2, "rejected": 1})
    assert counts(api.upload("items", gzip.compress(FEED.encode()), "a.csv.gz")) == {
        "inserted": 2,
        "rejected": 1,
    }
    for content, name, cause in (
        (b"%PDF-1.7", "a.pdf", "a.pdf is a PDF document"),
        (b"", "a.csv", "a.csv is empty"),
    ):
        refused = api.upload("items", content, name)
        assert refused["imports"][0]["error"].startswith(cause)
        assert not refused["upload"]["can_confirm"]

    kept, path = set(home.glob("work/upload-*")), "/imports/items/uploads"
    for size in (10**6 + 1, 2 * 10**6):
        assert "larger than 1 MB" in api.refusal(413, "POST", path, files={"file": ("a.csv", b"x" * size)})
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    unannounced = {
        "content": iter([start, b"x" * 1_100_000]),
        "headers": {"Content-Type": "multipart/form-data; boundary=b"},
    }
    assert api.client.post(f"/api/v1{path}", **unannounced).status_code == 413
    assert "Choose a file" in api.refusal(409, "POST", path, data={"file": "/etc/hosts"})
    assert set(home.glob("work/upload-*")) == kept


LIMITED = """
imports:
  slow: {from: x.csv, into: db.item, timeout: 5s}
  greedy: {from: x.csv, into: db.item, memory_limit: 256MB, before: "hooks:greedy"}
"""


@pytest.mark.slow
def test_an_upload_is_held_to_the_limits_of_its_import(site, serve):
    site.db.execute(SCHEMA)
    site.define(LIMITED, 'def greedy(context):\n    held = b"x" * 600_000_000\n    time.sleep(600)')
    api = serve(site).api()
    preview = api.upload("slow", "code,qty\nA,1\n")
    site.db.execute("""
        create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(600); end';
        create trigger stall before insert on item execute function stall()
    """)
    for run, words in [
        (api.confirm(preview), "The job took more than its `timeout` of 5 s, and was stopped."),
        (api.upload("greedy", FEED), "The job went well past its `memory_limit` of 256MB, and was stopped."),
    ]:
        assert (run["status"], [own["error"] for own in run["imports"]]) == ("failed", [words])
        eventually(lambda run=run: api.get(f"/runs/{run['run']}")["finished_at"])
    site.db.execute("drop trigger stall on item")  # no statement of the upload is left to hold the table
    assert site.db.rows("select * from item") == []
