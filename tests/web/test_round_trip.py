"""The round trip through the API: downloads, questions and mends."""

import pytest
from support.consoles import counts, define_feed_folder
from support.stock_shop import GERMAN, HEADERS, STOCK, define_stock, workbook

pytestmark = pytest.mark.slow


@pytest.fixture
def console(lite_site, serve):
    define_stock(lite_site)
    lite_site.project.run("nightly")
    return serve(lite_site)


def send(api, content, name="sent.csv"):
    return api.call("POST", "/imports/stock/uploads", files={"file": (name, content)}, params={"ask": True})


def answer(api, asked, value=None, **more):
    return api.post(
        f"/uploads/{asked['upload']}/answers", topic=asked["question"]["topic"], value=value, **more
    )


def test_a_download_is_uploaded_again_in_each_format(console):
    api = console.api("operator")
    columns = api.get("/imports/stock/columns")
    assert [column["header"] for column in columns if column["is_key"]] == ["product_code", "warehouse"]
    for suffix in ("xlsx", "csv", "jsonl", "parquet"):
        file = api.client.get("/api/v1/imports/stock/export", params={"format": suffix})
        assert counts(api.upload("stock", file.content, f"sent.{suffix}")) == {"unchanged": 2}
    template = api.client.get("/api/v1/imports/stock/export?format=csv&template=true")
    assert template.text == f"\ufeff{HEADERS},price,counted_on,note\n"


def test_an_answer_chooses_only_among_what_is_offered_and_is_remembered(console):
    api, sent = console.api("operator"), GERMAN.replace("1.200", "1,25").encode("cp1252")
    asked = send(api, sent)
    path = f"/uploads/{asked['upload']}/answers"
    assert "Choose one of" in api.refusal(409, "POST", path, json={"topic": "encoding", "value": "../x"})
    asked = answer(api, asked, "windows-1252")
    assert api.get(f"/uploads/{asked['upload']}") == asked
    for columns in ({"Artikel": "id"}, {"Artikel": "upper(note)"}, {"other": "price"}):
        assert "only with" in api.refusal(409, "POST", path, json={"topic": "columns", "columns": columns})
    lacking = {"topic": "columns", "columns": {"Lager": "warehouse"}}
    assert "Rows are found by product_code" in api.refusal(409, "POST", path, json=lacking)
    columns = {"Artikel": "product_code", "Lager": "warehouse", "Bestand": "available"}
    assert counts(api.confirm(api.ended(answer(api, asked, columns=columns)))) == {"updated": 1}
    assert counts(api.upload("stock", sent.replace(b";7;", b";8;"))) == {"updated": 1}


def test_a_header_row_in_doubt_is_asked_for(console):
    api = console.api("operator")
    rows = [["Count", "March", "2027"], ["Artikel", "Lager", "Bestand"], ["0042", "BER", 9]]
    asked = send(api, workbook(Count=rows), "count.xlsx")
    assert asked["question"]["topic"] == "header_row"
    assert ["Artikel", "Lager", "Bestand"] in [
        reading["headers"] for reading in asked["question"]["readings"]
    ]
    asked = answer(api, asked, "2")
    columns = {"Artikel": "product_code", "Lager": "warehouse", "Bestand": "available"}
    assert counts(api.ended(answer(api, asked, columns=columns))) == {"updated": 1}


@pytest.mark.parametrize("name", ["sent.csv", "sent.xlsx"])
def test_an_upload_is_mended_before_it_is_loaded(console, name):
    api, rows = (
        console.api("operator"),
        [HEADERS.split(","), ["1", "BRE", 1], ["2", "BRE", 2.6], ["3", "OSL", 3]],
    )
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    preview = api.upload("stock", workbook(Stock=rows) if name.endswith("xlsx") else text, name)
    path = f"/runs/{preview['run']}/imports/0"
    (bad,) = api.get(f"{path}/mends")["values"]
    assert (bad["header"], bad["value"], bad["nearest"][0]) == ("warehouse", "BRE", "BER")
    reject = api.get(f"{path}/rejects")["rejects"][1]
    mends = [
        {"header": "warehouse", "old": "BRE", "new": "BER"},
        {"header": "available", "old": "2.6", "new": "26", "file": reject["file"], "line": reject["line"]},
    ]
    mended = api.run(f"{path}/mends", mends=mends)
    assert api.get(f"/runs/{preview['run']}")["upload"]["followed_by"] == mended["run"]
    assert counts(api.confirm(mended)) == {"inserted": 3}
    assert console.site.db.rows(STOCK)[2:] == [("1", "BER", 1), ("2", "BER", 26), ("3", "OSL", 3)]


def test_open_rejects_are_mended_and_settled(lite_site, serve):
    define_feed_folder(lite_site, "A,1\nB,x\n")
    lite_site.project.run("items")
    api = serve(lite_site).api("operator")
    assert [matter["kind"] for matter in api.get("/overview")["attention"]] == ["open_rejects"]
    preview = api.run("/imports/items/rejects/preview")
    mends = [{"header": "qty", "old": "x", "new": "2"}]
    assert counts(api.confirm(api.run(f"/runs/{preview['run']}/imports/0/mends", mends=mends))) == {
        "inserted": 1
    }
    assert api.get("/overview")["attention"] == []
