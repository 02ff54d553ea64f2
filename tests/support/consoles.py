"""A real `inlade serve`, and clients of it."""

import re

import httpx
import jsonschema

from inlade.runs.home import find_home
from inlade.web.accounts.roles import Actor, Role
from inlade.web.accounts.users import Users
from support.sites import eventually

PASSWORD = "correct horse battery"

SCHEMA = """
create table site (id integer primary key, code text not null unique);
create table item (
    code text primary key, name text, qty integer check (qty >= 0), site_id bigint references site (id)
);
"""
PROJECT = """
imports:
  sites: {from: sites.csv, into: db.site}
  items: {from: items.csv, into: db.item, transform: "hooks:item"}
plans:
  nightly: {imports: [sites, items], schedule: {cron: "0 2 29 2 *"}}
"""
HOOKS = """
def item(row):
    gate("items")
    return row
"""


def define_shop(site, more="", **options):
    site.db.execute(SCHEMA)
    site.write("sites.csv", "id,code\n1,BER\n2,LIS\n")
    site.write("items.csv", "code,name,qty,site\nA,Kettle,1,BER\nB,Teapot,2,LIS\nC,Mug,2.6,BER\n")
    site.define(PROJECT + more, HOOKS, **options)


def define_feed_folder(site, rows):
    """The import `items` is incremental, and has one file of these rows."""
    site.db.execute(SCHEMA)
    site.write("in/1.csv", f"code,qty\n{rows}")
    site.define("""
        imports: {items: {from: {path: in/, incremental: true}, into: db.item}}
        plans: {nightly: {imports: [items]}}
    """)


class Console:
    def __init__(self, site, *arguments, env=None):
        self.site = site
        self.process = site.start(
            *(arguments if "demo" in arguments else ("serve", *arguments)), "--port", 0, env=env
        )
        self._clients = []
        eventually(lambda: "console is at" in self.process.printed() or self.process.poll() is not None, 150)
        assert self.process.poll() is None, self.process.said()
        self.url = re.search(r"is at (\S+)", self.process.printed())[1]
        self.stranger = self.client()
        eventually(lambda: self.stranger.get("/healthz").is_success)
        self.openapi = self.stranger.get("/api/v1/openapi.json").json()

    @property
    def first_link(self):
        return eventually(lambda: re.search(r"http\S+/welcome/\S+", self.process.printed()))[0]

    def client(self, **options):
        self._clients.append(httpx.Client(base_url=self.url, trust_env=False, timeout=90, **options))
        return self._clients[-1]

    def add_user(self, name, *roles):
        """Returns a token. A user who is named after a role has that."""
        with find_home(self.site.folder).history() as history:
            users = Users(history, Actor("test", "command"))
            users.add(name, map(Role, roles or [name]), PASSWORD)
            return users.add_token(name, "")

    def api(self, name="admin", *roles):
        return Api(self, self.add_user(name, *roles))

    def session(self, name):
        """A client that has logged in. `send` posts a form as its pages would."""
        client = self.client()
        assert client.post("/login", data={"name": name, "password": PASSWORD}).status_code == 303
        client.csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/account").text)[1]
        client.send_form = lambda path, **fields: client.post(path, data={"csrf": client.csrf, **fields})
        return client

    def close(self):
        for each in self._clients:
            each.close()
        assert "Traceback" not in self.process.said()


class Api:
    """Holds every answer to what the OpenAPI document says of it."""

    def __init__(self, console, token):
        self._openapi = console.openapi
        self.client = console.client(headers={"Authorization": f"Bearer {token}"})

    def call(self, method, path, status=None, **options):
        response = self.client.request(method, f"/api/v1{path}", **options)
        assert response.status_code == status if status else response.is_success, response.text
        if not response.content:
            return None
        own = (
            each
            for form, each in self._openapi["paths"].items()
            if re.fullmatch(re.sub(r"\{\w+}", "[^/]+", form), response.url.path)
        )
        answers = next(own)[method.lower()]["responses"]
        described = answers.get(str(response.status_code)) or answers[f"{response.status_code // 100}XX"]
        schema = described["content"]["application/json"]["schema"] | {
            "components": self._openapi["components"]
        }
        jsonschema.Draft202012Validator(schema).validate(response.json())
        return response.json()

    def get(self, path, **query):
        return self.call("GET", path, params=query)

    def post(self, path, **body):
        return self.call("POST", path, json=body or None)

    def refusal(self, status, method, path, **options):
        return self.call(method, path, status, **options)["error"]

    def ended(self, run):
        def look():
            found = self.get(f"/runs/{run['run']}")
            return found["status"] not in ("pending", "running") and found

        return eventually(look)

    def run(self, path, **body):
        return self.ended(self.post(path, **body))

    def upload(self, name, content, file_name="sent.csv", **query):
        files = {"file": (file_name, content)}
        return self.ended(self.call("POST", f"/imports/{name}/uploads", files=files, params=query))

    def confirm(self, preview):
        return self.run(f"/runs/{preview['run']}/confirm")


def counts(run, position=0):
    names = ("inserted", "updated", "deleted", "unchanged", "rejected", "pruned")
    return {name: count for name in names if (count := run["imports"][position][name])}
