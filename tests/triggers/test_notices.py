"""Notices, as HTTP and SMTP servers on loopback receive them."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from support.sites import eventually


@pytest.fixture
def web():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.notices.append(body | {"token": self.headers["X-Token"]})
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.notices, server.url = 200, [], f"http://127.0.0.1:{server.server_port}/s3cret"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def mail():
    class Handler:
        async def handle_DATA(self, _server, _session, envelope):
            server.letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(Handler(), "127.0.0.1", port, ready_timeout=60)
    server.letters = []
    server.start()
    yield server
    server.stop()


def define(site, notices, plan=""):
    site.db.execute("create table a (n integer primary key)")
    site.define(f"""
        imports: {{a: {{from: a.csv, into: db.a}}}}
        plans: {{p: {{imports: a, {plan}}}}}
        notices: {notices}
    """)


def test_failure_recovery_and_rejects_reach_a_webhook_and_a_mailbox(lite_site, web, mail, cli):
    site = lite_site
    hook = f"hook: {{webhook: '{web.url}', headers: {{X-Token: abc}}}}"
    team = (
        f"team: {{email: [a@example.com, b@example.com], smtp: 'smtp://127.0.0.1:{mail.port}', on: rejects}}"
    )
    define(site, f"{{{hook}, {team}}}")
    for feed in ("other\n1\n", "n\n1\n", "n\n2\n", 'n\n3\n"x,y\r\nBcc: c@example.com"\n'):
        site.write("a.csv", feed)
        cli("run", "p")
    assert [(each["event"], each["plan"], each["run"]["run"], each["token"]) for each in web.notices] == [
        ("failure", "p", 1, "abc"),
        ("recovery", "p", 2, "abc"),
        ("rejects", "p", 4, "abc"),
    ]
    assert site.result(1).imports[0].error in web.notices[0]["detail"]
    [letter] = mail.letters
    assert letter["Subject"].endswith("] p has rejected 1 row, in run 4.")
    assert (letter["To"], letter["Bcc"]) == ("a@example.com, b@example.com", None)
    assert "1 of 2 rows rejected" in letter.get_content()


@pytest.mark.slow
def test_a_notice_carries_a_guard_s_name_and_words(lite_site, web, mail):
    site, team = lite_site, f"{{email: [a@example.com], smtp: 'smtp://127.0.0.1:{mail.port}'}}"
    define(site, f"{{hook: {{webhook: '{web.url}'}}, team: {team}}}")
    site.write("a.csv", "n\n1\n" + "x\n" * 11)
    [result] = site.project.run("p").imports
    [notice], [letter] = web.notices, mail.letters
    assert notice["text"] == "p has failed, in run 1. The guard `rejects` has stopped a."
    assert notice["run"]["imports"][0]["guard"] == "rejects"
    assert letter["Subject"].endswith(notice["text"])
    for text in (notice["detail"], letter.get_content()):
        assert f"a: stopped by the guard `rejects`. {result.error}" in text
        assert "`inlade resume 1 --accept rejects`" in text


@pytest.mark.slow
@pytest.mark.parametrize("status", [503, 307])
def test_a_failing_notice_fails_no_run_and_is_delivered_later(lite_site, web, cli_process, status):
    site, web.status = lite_site, status
    define(site, f"{{hook: {{webhook: '{web.url}'}}}}")
    site.write("a.csv", "n\n1\nx\n")
    done = cli_process("run", "p", "--json")
    assert json.loads(done.stdout)["status"] == "partial"
    assert f"not delivered: the server answered {status}" in done.stderr
    assert "s3cret" not in done.stderr
    web.status = 200
    site.workers()
    assert [each["event"] for each in eventually(lambda: web.notices)] == ["rejects"]


@pytest.mark.slow
def test_two_workers_tell_once_of_a_late_feed_and_of_its_recovery(site, web):
    site.db.execute("create table a (n integer primary key)")
    text = f"""
        imports: {{a: {{from: a.csv, into: db.a}}}}
        plans: {{p: {{imports: a, late_after: 3s, schedule: {{watch: in, settle: 0.5s}}}}}}
        notices: {{hook: {{webhook: '{web.url}'}}}}
    """
    site.define(text, shared=True)
    site.workers(2)
    eventually(lambda: web.notices)
    site.write("in/a.csv", "n\n1\n")
    eventually(lambda: len(web.notices) > 1)
    assert [each["event"] for each in web.notices[:2]] == ["late", "recovery"]
