"""Every route, against every role."""

import pytest
from fastapi.routing import iter_route_contexts
from support.consoles import HOOKS, PASSWORD, PROJECT, define_shop

from inlade.web.app import routes

pytestmark = pytest.mark.slow

VIEWER = {"viewer", "operator", "scheduler", "admin"}
OPERATOR, SCHEDULER, ADMIN = {"operator", "admin"}, {"scheduler", "admin"}, {"admin"}
ANYONE = {*VIEWER, None}

PAGES = {
    "GET /login": ANYONE,
    "POST /login": ANYONE,
    "GET /welcome/{link}": ANYONE,
    "POST /welcome/{link}": ANYONE,
    "GET /static": ANYONE,
    "GET /": VIEWER,
    "GET /plans/{name}": VIEWER,
    "GET /tables": VIEWER,
    "GET /tables/{name:path}": VIEWER,
    "GET /search": VIEWER,
    "GET /runs": VIEWER,
    "GET /runs/{number}": VIEWER,
    "GET /runs/{number}/changes": VIEWER,
    "GET /runs/{number}/imports/{position}/rejects": VIEWER,
    "GET /runs/{number}/imports/{position}/rejects.csv": VIEWER,
    "GET /imports/{name}/rejects": VIEWER,
    "GET /imports/{name}/rejects.csv": VIEWER,
    "POST /imports/{name}/rejects/dismiss": OPERATOR,
    "GET /account": VIEWER,
    "POST /account/password": VIEWER,
    "POST /account/tokens": VIEWER,
    "POST /account/tokens/{token}/revoke": VIEWER,
    "POST /plans/{name}/runs": OPERATOR,
    "POST /imports/{name}/runs": OPERATOR,
    "GET /rows": VIEWER,
    "POST /attention/{matter}/dismiss": OPERATOR,
    "GET /imports/{name}/export": OPERATOR,
    "POST /imports/{name}/rejects/preview": OPERATOR,
    "GET /uploads/{upload}": OPERATOR,
    "POST /uploads/{upload}/answers": OPERATOR,
    "POST /runs/{number}/questions": OPERATOR,
    "GET /runs/{number}/imports/{position}/mends": OPERATOR,
    "POST /runs/{number}/imports/{position}/mends": OPERATOR,
    "GET /uploads": OPERATOR,
    "POST /uploads": OPERATOR,
    "POST /runs/{number}/cancel": OPERATOR,
    "POST /runs/{number}/resume": OPERATOR,
    "POST /runs/{number}/confirm": OPERATOR,
    "POST /runs/{number}/preview": OPERATOR,
    "POST /plans/{name}/pause": SCHEDULER,
    "POST /schedules/pause": SCHEDULER,
    "POST /runs/{number}/undo": ADMIN,
    "GET /users": ADMIN,
    "POST /users": ADMIN,
    "POST /users/{name}/roles": ADMIN,
    "POST /users/{name}/reset": ADMIN,
    "POST /users/{name}/tokens/{token}/revoke": ADMIN,
    "POST /users/{name}/remove": ADMIN,
    "GET /audit": ADMIN,
    "POST /logout": VIEWER,
}
API = {
    "GET /healthz": ANYONE,
    "GET /api/v1/openapi.json": ANYONE,
    "GET /metrics": VIEWER,
    "GET /api/v1/overview": VIEWER,
    "GET /api/v1/workers": VIEWER,
    "GET /api/v1/plans": VIEWER,
    "GET /api/v1/plans/{name}": VIEWER,
    "GET /api/v1/imports": VIEWER,
    "GET /api/v1/tables": VIEWER,
    "GET /api/v1/tables/{name:path}": VIEWER,
    "GET /api/v1/search": VIEWER,
    "GET /api/v1/runs": VIEWER,
    "GET /api/v1/runs/{run}": VIEWER,
    "GET /api/v1/runs/{run}/logs": VIEWER,
    "GET /api/v1/runs/{run}/changes": VIEWER,
    "GET /api/v1/runs/{run}/imports/{position}/rejects": VIEWER,
    "GET /api/v1/runs/{run}/imports/{position}/rejects.csv": VIEWER,
    "GET /api/v1/imports/{name}/rejects": VIEWER,
    "GET /api/v1/imports/{name}/rejects.csv": VIEWER,
    "POST /api/v1/imports/{name}/rejects/dismiss": OPERATOR,
    "GET /api/v1/me": VIEWER,
    "GET /api/v1/rows": VIEWER,
    "POST /api/v1/attention/{matter}/dismiss": OPERATOR,
    "GET /api/v1/imports/{name}/columns": OPERATOR,
    "GET /api/v1/imports/{name}/export": OPERATOR,
    "POST /api/v1/imports/{name}/rejects/preview": OPERATOR,
    "GET /api/v1/uploads/{upload}": OPERATOR,
    "POST /api/v1/uploads/{upload}/answers": OPERATOR,
    "POST /api/v1/runs/{run}/questions": OPERATOR,
    "GET /api/v1/runs/{run}/imports/{position}/mends": OPERATOR,
    "POST /api/v1/runs/{run}/imports/{position}/mends": OPERATOR,
    "POST /api/v1/plans/{name}/runs": OPERATOR,
    "POST /api/v1/imports/{name}/runs": OPERATOR,
    "POST /api/v1/imports/{name}/uploads": OPERATOR,
    "POST /api/v1/runs/{run}/cancel": OPERATOR,
    "POST /api/v1/runs/{run}/resume": OPERATOR,
    "POST /api/v1/runs/{run}/confirm": OPERATOR,
    "POST /api/v1/runs/{run}/preview": OPERATOR,
    "POST /api/v1/plans/{name}/pause": SCHEDULER,
    "POST /api/v1/plans/{name}/resume": SCHEDULER,
    "POST /api/v1/schedules/pause": SCHEDULER,
    "POST /api/v1/schedules/resume": SCHEDULER,
    "POST /api/v1/runs/{run}/undo": ADMIN,
    "GET /api/v1/users": ADMIN,
    "POST /api/v1/users": ADMIN,
    "PUT /api/v1/users/{name}/roles": ADMIN,
    "POST /api/v1/users/{name}/reset": ADMIN,
    "POST /api/v1/users/{name}/tokens": ADMIN,
    "DELETE /api/v1/users/{name}/tokens/{token}": ADMIN,
    "DELETE /api/v1/users/{name}": ADMIN,
    "GET /api/v1/audit": ADMIN,
}
VALUES = {
    "plans/{name}": "plans/nightly",
    "imports/{name}/rejects": "imports/late/rejects",
    "imports/{name}": "imports/sites",
    "users/{name}": "users/spare",
    "{name:path}": "db.item",
    "{number}": "1",
    "{run}": "1",
    "{position}": "1",
    "{link}": "none",
    "{upload}": "none",
    "{matter}": "none",
    "/rows": "/rows?table=item&key=A",
    "{token}": "none",
    "/search": "/search?key=A",
    "/static": "/static/base.css",
}


def test_the_tables_here_have_every_route():
    found = {
        f"{method} {each.path}"
        for each in iter_route_contexts(routes().routes)
        for method in (each.methods or {"GET"}) - {"HEAD"}
    }
    assert found == PAGES.keys() | API.keys()


def parts_of(route):
    method, path = route.split()
    for name, value in VALUES.items():
        path = path.replace(name, value)
    return method, path


@pytest.fixture
def console(lite_site, serve):
    define_shop(lite_site)
    lite_site.write("in/1.csv", "code,qty\nY,1\nZ,x\n")
    late = "imports:\n  late: {from: {path: in/, incremental: true}, into: db.item}\n"
    lite_site.define(PROJECT.replace("imports:\n", late), HOOKS)
    return serve(lite_site)


@pytest.fixture
def tokens(console):
    console.add_user("spare", "viewer")
    assert console.site.project.run("nightly").status == "partial"
    assert console.site.project.run("late").status == "partial"
    return {role: console.add_user(role) for role in VIEWER}


def deeds(console, tokens):
    found = console.client().get(
        "/api/v1/audit?limit=1", headers={"Authorization": f"Bearer {tokens['admin']}"}
    )
    return found.json()


def test_each_page_admits_just_its_roles(console, tokens):
    sessions = {role: console.session(role) for role in VIEWER} | {None: console.stranger}
    fields = {
        "name": "spare",
        "password": PASSWORD,
        "again": "other",
        "paused": "1",
        "dry_run": "1",
        "topic": "sheet",
    }
    for route, admitted in PAGES.items():
        method, path = parts_of(route)
        for role, session in sessions.items():
            form = {**fields, "csrf": getattr(session, "csrf", "")} if method == "POST" else None
            before = deeds(console, tokens)
            response = (console.client() if route == "POST /login" else session).request(
                method, path, data=form
            )
            if role not in admitted:
                if role:
                    assert (response.status_code, "takes the role" in response.text) == (403, True), (
                        route,
                        role,
                    )
                else:
                    assert response.headers["location"].startswith("/login"), route
                assert deeds(console, tokens) == before
            elif method == "GET":
                assert response.status_code == (404 if path.endswith("/none") else 200), (route, role)
            else:
                assert response.status_code in (200, 303, 404, 409), (route, role)
                assert response.headers.get("location") != "/login" or route == "POST /logout"


def test_each_route_of_the_api_admits_just_its_roles(console, tokens):
    clients = {
        role: console.client(headers={"Authorization": f"Bearer {each}"}) for role, each in tokens.items()
    }
    clients[None] = console.session("admin")  # a cookie is no token
    bodies = {
        "POST /api/v1/imports/{name}/rejects/dismiss": {"ids": ["9-9"]},
        "POST /api/v1/uploads/{upload}/answers": {"topic": "sheet", "value": "a"},
        "POST /api/v1/runs/{run}/imports/{position}/mends": {"mends": []},
        "POST /api/v1/users": {"name": "new", "roles": ["admin"]},
        "PUT /api/v1/users/{name}/roles": {"roles": ["operator"]},
    }
    for route, admitted in API.items():
        method, path = parts_of(route)
        for role, client in clients.items():
            before = deeds(console, tokens)
            response = client.request(method, path, json=bodies.get(route))
            if role not in admitted:
                assert response.status_code == (403 if role else 401), (route, role)
                assert deeds(console, tokens) == before
            elif method == "GET":
                assert response.status_code == (404 if path.endswith("/none") else 200), (route, role)
            else:
                assert response.status_code in (200, 201, 202, 204, 404, 409), (route, role)


def test_no_form_is_taken_without_its_token_or_from_another_site(console, tokens):
    session, other = console.session("admin"), console.session("viewer")
    before = deeds(console, tokens)
    forgeries = [
        ({}, {}),
        ({"csrf": other.csrf}, {}),
        ({"csrf": session.csrf}, {"Origin": "http://127.0.0.1:1"}),
        ({"csrf": session.csrf}, {"Origin": "null"}),
        ({"csrf": session.csrf}, {"Sec-Fetch-Site": "same-site"}),
    ]
    for method, path in (parts_of(route) for route in PAGES if route.startswith("POST")):
        for form, headers in forgeries[2:] if path.startswith(("/login", "/welcome")) else forgeries:
            response = session.request(method, path, data={"paused": "1", **form}, headers=headers)
            assert response.status_code == 403, (path, form, headers)
    assert deeds(console, tokens) == before
