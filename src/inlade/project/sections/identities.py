"""Reads the entries of `identities`, and applies one to a project's connections."""

import re
from dataclasses import replace
from typing import Self, cast
from urllib.parse import quote, unquote

from pydantic import ConfigDict, RootModel, ValidationInfo, model_validator

from inlade.errors import UsageError
from inlade.model.plans import Login
from inlade.project.definitions import Problem, ProjectFile
from inlade.project.wording import did_you_mean, quoted_name
from inlade.project.yaml.base_model import Entry, Map, Shape, about
from inlade.project.yaml.values import Secret, Text
from inlade.sources.sql.connect import duckdb_path
from inlade.targets.connect import is_postgresql, sqlite_path

_URL = re.compile(r"(.*?://)([^/]*@)?([^?]*)\??(.*)", re.DOTALL)


class LoginShape(Shape):
    """Who the identity is on one connection."""

    user: Secret | None = about("The user to log in as.")
    password: Secret | None = about("That user's password. Default: from the driver's usual places.")
    role: Text | None = about("A PostgreSQL role to act as, once logged in.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.user and (self.password or not self.role):
            raise ValueError("needs `user`." if self.password else "needs `user` or `role`.")
        return self


class IdentityShape(RootModel[Map[LoginShape]]):
    """For each connection, by its name: a user or a role."""

    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        for name in self.root:
            cast(Entry, info.context).require_declared("connection", name, name)
        return self


def read_identity(entry: Entry) -> dict[str, Login | Problem]:
    logins: dict[str, Login | Problem] = {}
    for name, shape in IdentityShape.model_validate(entry.tree, context=entry).root.items():
        user, password = (secret.text if secret else None for secret in (shape.user, shape.password))
        logins[name] = entry.unset_problem(shape.user, shape.password) or Login(user, password, shape.role)
    return logins


def as_identity(project: ProjectFile, identity: str | None) -> ProjectFile:
    if identity and identity not in project.identities:
        raise UsageError(
            f"The project has no identity {quoted_name(identity)}. "
            f"{did_you_mean(identity, project.identities)}"
        )
    connections = dict(project.connections)
    for name, login in project.identities[identity].items() if identity else ():
        connection = connections[name]
        urls = {alias: _logged_in(url, login, name) for alias, url in connection.urls.items()}
        connections[name] = replace(connection, urls=urls)
    return replace(project, connections=connections)


def _logged_in(url: str | Problem, login: Login | Problem, connection: str) -> str | Problem:
    if isinstance(url, Problem) or sqlite_path(url) or duckdb_path(url):
        return url
    if isinstance(login, Problem):
        return login
    if (parts := _URL.fullmatch(url)) is None:
        return url  # connecting will refuse it
    scheme, credentials, place, query = parts.groups("")
    settings = [setting for setting in query.split("&") if setting]
    if login.user:
        secret = f":{quote(login.password, safe='')}" if login.password else ""
        credentials = f"{quote(login.user, safe='')}{secret}@"
        settings = [setting for setting in settings if not setting.startswith(("user=", "password="))]
    if login.role:
        if not is_postgresql(url):
            raise UsageError(f"`role` is for PostgreSQL. Give the identity a `user` for {connection}.")
        # Set at log-in, so that it holds for every statement, and RESET ROLE returns to it.
        role = "-c role=" + login.role.replace("\\", "\\\\").replace(" ", "\\ ")
        earlier = [
            unquote(setting.removeprefix("options="))
            for setting in settings
            if setting.startswith("options=")
        ]
        settings = [setting for setting in settings if not setting.startswith("options=")]
        settings.append("options=" + quote(" ".join([*earlier[-1:], role]), safe=""))
    return f"{scheme}{credentials}{place}" + "?" * bool(settings) + "&".join(settings)
