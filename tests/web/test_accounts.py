"""Users, passwords, links, sessions and tokens."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from support.consoles import PASSWORD, Api, define_shop

from inlade.runs.home import find_home
from inlade.state.schema import credentials, guesses, metadata

NEW = {"password": PASSWORD, "again": PASSWORD}


def age(site, column):
    moment = datetime.now(UTC) - timedelta(minutes=16)
    with find_home(site.folder).history() as history, history.exclusive_transaction() as connection:
        connection.execute(column.table.update().where(column.is_not(None)).values({column: moment}))


@pytest.mark.slow
def test_the_first_link_makes_one_admin_and_no_secret_is_stored(any_site, serve):
    define_shop(any_site, shared=any_site.db.kind == "postgresql")
    console = serve(any_site)
    link, client = console.first_link, console.client()
    assert client.get(link).status_code == client.get(link).status_code == 200
    for fields, problem in (
        ({"again": "x"}, "differ"),
        ({"password": "short", "again": "short"}, "10 to"),
        ({"name": "<b>"}, "letters"),
    ):
        assert problem in client.post(link, data={"name": "Root", **NEW, **fields}).text
    response = client.post(link, data={"name": "Root", **NEW})
    assert {"HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    assert client.get("/users").status_code == 200
    assert console.stranger.post(link, data={"name": "second", **NEW}).status_code == 404

    token = console.add_user("viewer")
    with find_home(any_site.folder).history() as history, history.connect() as connection:
        stored = str([connection.execute(sa.select(table)).all() for table in metadata.tables.values()])
    assert "$argon2id$" in stored
    for secret in (PASSWORD, token, link.rpartition("/")[2], *client.cookies.values()):
        assert secret not in stored + console.process.said()
    console.process.send_signal(signal.SIGTERM)
    console.process.wait(60)
    assert "welcome" not in serve(any_site).process.printed()


@pytest.mark.slow
def test_guessing_is_throttled_for_a_while(console):
    console.add_user("viewer")

    def log_in(name, password):
        return console.client().post(
            "/login", data={"name": name, "password": password}, headers={"X-Forwarded-For": password}
        )

    for name in ("viewer", "nobody"):
        assert [log_in(name, f"192.0.2.{each}").status_code for each in range(6)] == [403] * 5 + [429]
    refused = log_in("VIEWER ", PASSWORD)
    assert (refused.status_code, 0 < int(refused.headers["retry-after"]) <= 900) == (429, True)
    age(console.site, guesses.c.at)
    assert log_in("VIEWER ", PASSWORD).status_code == 303


def test_a_log_in_leads_back_only_to_the_consoles_own_pages(console):
    console.add_user("viewer")
    assert console.stranger.get("/runs?name=a").headers["location"] == "/login?next=%2Fruns%3Fname%3Da"
    elsewhere = ("//example.org", "/\\example.org", "https://example.org", "/\t/example.org")
    for given, taken in ({"/runs?name=a": "/runs?name=a"} | dict.fromkeys(elsewhere, "/")).items():
        response = console.client().post(
            "/login", params={"next": given}, data={"name": "viewer", "password": PASSWORD}
        )
        assert response.headers["location"] == taken


@pytest.mark.slow
def test_behind_a_proxy_the_cookie_is_secure_and_the_client_is_recorded(lite_site, serve):
    define_shop(lite_site)
    console = serve(lite_site, "--proxy", "127.0.0.1")
    api, headers = console.api(), {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}
    response = console.stranger.post("/login", data={"name": "admin", "password": PASSWORD}, headers=headers)
    assert "Secure" in response.headers["set-cookie"]
    assert api.get("/audit")[0]["address"] == "192.0.2.7"


@pytest.mark.slow
def test_sessions_end_with_a_log_out_a_new_password_a_reset_and_time(console):
    admin, own = console.api(), console.api("viewer")

    def is_in(session):
        return session.get("/").status_code == 200

    first, second, third = (console.session("viewer") for _ in range(3))
    copied = console.client(cookies=dict(third.cookies))
    third.send_form("/logout")
    assert [is_in(each) for each in (first, second, copied)] == [True, True, False]
    assert first.send_form("/account/password", old="not the password", **NEW).status_code == 403
    assert first.send_form("/account/password", old=PASSWORD, **NEW).status_code == 303
    assert [is_in(each) for each in (first, second)] == [True, False]

    link = admin.post("/users/viewer/reset")["link"]
    assert not is_in(first)
    own.refusal(401, "GET", "/me")
    assert first.post("/login", data={"name": "viewer", "password": PASSWORD}).status_code == 403
    assert first.post(link, data={"name": "admin", **NEW}).status_code == 303
    assert (is_in(first), first.get("/users").status_code) == (True, 403)
    age(console.site, credentials.c.expires_at)
    assert not is_in(first)
    assert first.get("/", headers={"HX-Request": "true"}).headers["hx-refresh"] == "true"


@pytest.mark.slow
def test_admins_manage_users_but_leave_one_admin(console):
    admin = console.api()
    assert admin.post("/users", name="night", roles=["viewer"])["link"].startswith("/welcome/")
    assert "already" in admin.refusal(409, "POST", "/users", json={"name": "Night", "roles": ["admin"]})
    issued = admin.post("/users/night/tokens", label="cron")
    night = Api(console, issued["token"])
    night.refusal(403, "POST", "/schedules/pause")
    admin.call("PUT", "/users/night/roles", json={"roles": ["scheduler"]})
    night.post("/schedules/pause")
    admin.call("DELETE", f"/users/night/tokens/{issued['id']}")
    night.refusal(401, "GET", "/me")
    for method, path, body in (
        ("DELETE", "", None),
        ("POST", "/reset", None),
        ("PUT", "/roles", {"roles": ["viewer"]}),
    ):
        assert "only admin" in admin.refusal(409, method, f"/users/admin{path}", json=body)
    admin.call("DELETE", "/users/night")
    assert [each["name"] for each in admin.get("/users")] == ["admin"]
    assert ("night", "pause schedules") in [(each["actor"], each["action"]) for each in admin.get("/audit")]


@pytest.mark.slow
def test_scripts_manage_users_from_the_command_line(console, cli):
    def users(*arguments, **options):
        done = cli("users", *arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert console.stranger.get(users("add", "job", "--role", "operator")["link"]).status_code == 200
    issued = users("token", "job")
    api = Api(console, issued["token"])
    assert api.get("/me")["roles"] == ["operator"]
    assert users("set-role", "job", "--role", "scheduler", "--role", "operator")["roles"] == [
        "operator",
        "scheduler",
    ]
    assert issued["id"] in cli("users").stdout
    assert users("revoke", "job", issued["id"])["tokens"] == []
    api.refusal(401, "GET", "/me")
    users("add", "root", "--role", "admin", "--password-stdin", input=PASSWORD + "\r\n")
    session = console.session("root")
    assert not users("reset", "root")["has_password"]
    assert session.get("/").status_code == 303
    users("remove", "job")
    assert [each["name"] for each in users()] == ["root"]
    missing = cli("users", "token", "job")
    assert (missing.returncode, "There is no user 'job'" in missing.stderr) == (2, True)
