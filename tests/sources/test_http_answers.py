"""An HTTP answer is the whole, current feed; or it is waited for, or refused."""

import json

import pytest
from support.file_servers import LOGIN, web_server

import inlade
from inlade.errors import InladeError
from inlade.sources.remote import http

STORED = [(1,), (2,), (3,)]
RECORDS = [{"n": 1}, {"n": 2}]
NEXT = "https://example.com/items?page=2"
MONDAY, TUESDAY = "Mon, 04 Jan 2027 10:00:00 GMT", "Tue, 05 Jan 2027 10:00:00 GMT"


@pytest.fixture
def server(lite, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    lite.execute("create table item (n integer primary key); insert into item values (1), (2), (3)")
    with web_server(tmp_path) as site:
        site.url = site.url.replace(LOGIN, "")
        yield site


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(http, "time", type("Clock", (), {"sleep": asked.append}))
    return asked


def answer(body="", *headers, status="200 OK"):
    return "\r\n".join([f"HTTP/1.0 {status}", f"Content-Length: {len(body)}", *headers, "", body]).encode()


def load(db, source, **options):
    """The error, if any, and the table."""
    try:
        inlade.load(source, db.url, table="item", **{"prune": True, **options}).raise_for_status()
        error = None
    except InladeError as caught:
        error = str(caught)
    return error, db.rows("select n from item order by n")


@pytest.mark.parametrize(
    "headers",
    [
        [f'Link: <{NEXT}>; rel="next", <{NEXT}0>; rel="last"'],
        ["Link: </a>; rel=self", f'Link: <{NEXT},3>; title="a, b"; REL="last next"'],
        [f"Link: <{NEXT}>;rel=next"],
        ["Content-Range: items 0-1/3"],
        ["X-Next-Page: 2"],
        ["X-WP-TotalPages: 2"],
    ],
)
def test_a_page_is_known_by_its_headers(server, lite, headers):
    server.answers["/items.csv"] = answer("n\n1\n2\n", *headers)
    error, rows = load(lite, f"{server.url}/items.csv")
    assert f"one page of several, as its {headers[0].partition(':')[0]} header shows" in error
    assert rows == STORED


def test_headers_that_promise_no_more(server, lite):
    link = 'Link: </next;rel=next>; rel="self"; title="; rel=next", </b>; rel="next-archive"'
    server.answers["/a.csv"] = answer(
        "n\n1\n2\n", link, "Content-Range: 0-1/2", "X-Next-Page: ", "X-Total-Pages: 1"
    )
    assert load(lite, f"{server.url}/a.csv") == (None, STORED[:2])


@pytest.mark.parametrize(
    ("sign", "beside"),
    [
        ("next", {"count": 3, "next": NEXT, "previous": None}),
        ("next", {"next": "/items?page=2"}),
        ("@odata.nextLink", {"@odata.nextLink": NEXT}),
        ("links.next", {"links": {"self": "/items", "next": NEXT}}),
        ("links.next", {"links": [{"rel": "self", "href": "/items"}, {"rel": "next", "href": NEXT}]}),
        ("_links.next.href", {"_links": {"next": {"href": NEXT}}}),
        ("paging.next.after", {"paging": {"next": {"after": "2"}}}),
        ("has_more", {"has_more": True}),
        ("pageInfo.hasNextPage", {"pageInfo": {"hasNextPage": True}}),
        ("nextPageToken", {"nextPageToken": "abc"}),
        ("response_metadata.next_cursor", {"response_metadata": {"next_cursor": "abc"}}),
        ("meta.total_pages", {"meta": {"page": 1, "total_pages": 2}}),
        ("total", {"total": 3, "skip": 0, "limit": 2}),
        ("totalResults", {"totalResults": 3}),
    ],
)
def test_a_page_is_known_by_what_stands_beside_its_records(server, lite, sign, beside):
    for document, options in (({"items": RECORDS} | beside, {}), (beside | {"a": RECORDS}, {"records": "a"})):
        server.answers["/items"] = answer(json.dumps(document))
        error, rows = load(lite, f"{server.url}/items", prune=False, format="json", **options)
        assert (f"one page of several, as its field {sign} shows" in error, rows) == (True, STORED)


@pytest.mark.parametrize(
    "beside",
    [
        {"count": 2, "next": None, "links": {"next": ""}, "nextPageToken": "", "total_pages": 1},
        {"has_more": False, "next_cursor": "for-later-changes"},
        {"next": "2027-01-05", "total": 130, "pages": 300, "last": False},
        {"comments": {"next": NEXT, "total_count": 9}},
        {"total": 2, "limit": 100, "offset": 0},
        {"items": [{"n": 1, "next": NEXT}, {"n": 2, "has_more": True}]},
    ],
)
def test_a_whole_answer_loads(server, lite, beside):
    server.answers["/items.json"] = answer(json.dumps({"items": RECORDS} | beside))
    assert load(lite, f"{server.url}/items.json") == (None, STORED[:2])


@pytest.mark.parametrize(
    ("sign", "beside"),
    [
        ("next", "<next>https://example.com/items?a=1&amp;page=2</next>"),
        ("link.next", f'<link rel="self" href="/items"/><link rel="next" href="{NEXT}"/>'),
        ("IsTruncated", "<IsTruncated>true</IsTruncated>"),
        ("resumptionToken", '<resumptionToken cursor="0">abc</resumptionToken>'),
        ("paging.total", '<paging total="3"/>'),
        (None, '<next/><paging total="2"/><IsTruncated>false</IsTruncated>'),
        (None, f"<comments><next>{NEXT}</next></comments>"),
    ],
)
def test_a_page_of_xml(server, lite, sign, beside):
    items = "<item><n>1</n></item><item><n>2</n></item>"
    for document in (f"<a>{beside}<list>{items}</list></a>", f"<a><list>{items}{beside}</list></a>"):
        server.answers["/items.xml"] = answer(document)
        error, rows = load(lite, f"{server.url}/items.xml", prune=not sign, records="item")
        if sign:
            assert (f"{sign} shows" in error, rows) == (True, STORED)
        else:
            assert (error, rows) == (None, STORED[:2])


@pytest.mark.parametrize("options", [{}, {"prune": False, "mode": "replace"}])
def test_saved_pages_remove_rows_only_once_the_last_is_among_them(server, lite, write, options):
    pages = [json.dumps({"items": [{"n": n}], "next": NEXT if n < 5 else None}) for n in (1, 4, 5)]
    files = [write(f"{number}.json", page) for number, page in enumerate(pages)]
    lines = {"records": "items"}
    for some, own in [
        (files[:1], {}),
        (files[:2], {}),
        (write("some.jsonl", "\n".join(pages[:2])), lines),
    ]:
        error, rows = load(lite, some, **options, **own)
        assert ("its field next shows" in error, rows) == (True, STORED)
    assert load(lite, files[1], prune=False) == (None, [*STORED, (4,)])
    for whole in (files, write("joined.json", "".join(pages)), write("all.jsonl", "\n".join(pages))):
        assert load(lite, whole, **options, **lines) == (None, [(1,), (4,), (5,)])


@pytest.mark.parametrize("options", [{}, {"prune": False, "mode": "replace"}])
@pytest.mark.parametrize(
    ("sign", "beside"),
    [
        ("total", lambda page: {"total": 3, "offset": page - 1, "limit": 1}),
        ("meta.total_pages", lambda page: {"meta": {"page": page, "total_pages": 3}}),
        ("totalCount", lambda page: {"totalCount": 3, "has_more": page < 3}),
        ("count", lambda page: {"count": 3, "next": NEXT * (page < 3), "previous": NEXT * (page > 1)}),
    ],
)
def test_saved_pages_remove_no_rows_while_one_is_missing(server, lite, write, sign, beside, options):
    pages = [json.dumps({"items": [{"n": page + 3}]} | beside(page)) for page in (1, 2, 3)]
    files = [write(f"{number}.json", page) for number, page in enumerate(pages)]
    for some in (
        files[2:],
        files[::2],
        write("gap.json", "".join(pages[::2])),
        write("gap.jsonl", "\n".join(pages[::2])),
    ):
        error, rows = load(lite, some, records="items", **options)
        assert (f"its field {sign} shows" in str(error), rows) == (True, STORED)
    for whole in (files, write("joined.json", "".join(pages)), write("all.jsonl", "\n".join(pages))):
        assert load(lite, whole, records="items", **options) == (None, [(4,), (5,), (6,)])


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (["Retry-After: 7"], [7, 7]),
        (["Retry-After: Mon, 04 Jan 2027 10:00:30 GMT", f"Date: {MONDAY}"], [30, 30]),
        (["Retry-After: Thu, 01 Jan 1970 00:00:00 GMT"], [0, 0]),
        (["Retry-After: soon"], [0.5, 1]),
    ],
)
def test_a_busy_server_is_waited_for(server, lite, waits, headers, seconds):
    busy = [answer("", *headers, status=status) for status in ("429 Slow Down", "503 Busy")]
    answers = iter([*busy, answer("n\n1\n")])
    server.answers["/a.csv"] = lambda _: next(answers)
    assert (load(lite, f"{server.url}/a.csv"), waits) == ((None, STORED[:1]), seconds)


@pytest.mark.parametrize(
    ("status", "wait", "complaint", "seconds"),
    [
        ("429 Slow Down", 1, "5 times in a row", [1] * 4),
        ("503 Busy", 3600, "asks for a wait of 3,600 s", []),
        ("500 Broken", 1, "Try again later", []),
    ],
)
def test_the_waiting_has_an_end(server, lite, waits, status, wait, complaint, seconds):
    server.answers["/a.csv"] = answer("", f"Retry-After: {wait}", status=status)
    error, rows = load(lite, f"{server.url}/a.csv")
    assert (complaint in error, "credentials" in error, rows, waits) == (True, False, STORED, seconds)


def dated(number, time, says_time_in_304=False):
    """As a server that knows only times answers."""

    def respond(request):
        stamp, since = f"Last-Modified: {time}", request.headers["If-Modified-Since"]
        if since and since[5:] >= time[5:]:
            return answer("", *[stamp] * says_time_in_304, status="304 Not Modified")
        request.status = request.command
        return answer(f"n\n{number}\n", stamp)

    return respond


@pytest.fixture
def latest(server, lite, write):
    """Runs an incremental import. Gives the rows read, and the number of files that the server sent."""
    text = f"version: 1\nconnections: {{db: '{lite.url}'}}\nimports:\n"
    text += f"  items: {{into: db.item, from: {{path: '{server.url}/latest.csv', incremental: true}}}}"
    project = inlade.Project.open(write("inlade.yaml", text))

    def latest():
        server.requests.clear()
        (result,) = project.run("items").imports
        assert result.error is None
        return result.read, [request.status for request in server.requests].count("GET")

    return latest


def test_a_redirect_to_an_older_file_is_read(server, lite, latest):
    server.answers |= {
        "/a.csv": dated(4, TUESDAY, True),
        "/b.csv": dated(5, MONDAY),
        "/c.csv": dated(6, MONDAY),
    }
    for name in "abc":
        server.answers["/latest.csv"] = answer("", f"Location: /{name}.csv", status="302 Found")
        assert [latest(), latest()] == [(1, 1), (0, 0)]
    assert lite.rows("select n from item order by n") == [*STORED, (4,), (5,), (6,)]


@pytest.mark.parametrize("says_time_in_304", [True, False])
def test_an_older_file_that_is_put_back_is_read(server, lite, latest, says_time_in_304):
    for number, time in ((4, TUESDAY), (5, MONDAY)):
        server.answers["/latest.csv"] = dated(number, time, says_time_in_304)
        assert [latest(), latest()] == [(1, 1), (0, 0)]
    assert lite.rows("select n from item order by n") == [*STORED, (4,), (5,)]
