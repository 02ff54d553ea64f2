"""`inlade users`: manages the accounts of the console and the API."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inlade.cli.options import json_option, pass_to_subcommand, project_option
from inlade.cli.terminal import format_table, out, out_json, out_result, printable
from inlade.model.results import json_fields
from inlade.project.location import find_project
from inlade.web.accounts.roles import Actor, Role

if TYPE_CHECKING:
    from inlade.web.accounts.users import User, Users

role_option = click.option(
    "--role",
    "roles",
    type=click.Choice([str(role) for role in Role]),
    multiple=True,
    required=True,
    help="What the user may do; repeatable.",
)


@click.group(invoke_without_command=True)
@project_option
@json_option
def users(project: Path | None, as_json: bool) -> None:
    """List the accounts of the console and the REST API, or change them.

    They are kept in the project's state, and a running console sees a change at once.
    """
    if pass_to_subcommand():
        return
    with _accounts(project) as accounts:
        all_users = accounts.all()
    if as_json:
        out_json(list(map(json_fields, all_users)))
    elif all_users:
        out(*format_table(["name", "roles", "password", "tokens"], list(map(_row, all_users))))
    else:
        out("There are no users. `inlade users add` makes one, and so does the first `inlade serve`.")


@users.command()
@click.argument("name")
@role_option
@click.option(
    "--password-stdin", is_flag=True, help="Read the password from standard input, in place of a link."
)
@project_option
@json_option
def add(name: str, roles: tuple[str, ...], password_stdin: bool, project: Path | None, as_json: bool) -> None:
    """Add a user, and print a one-time link at which they set their password."""
    password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    with _accounts(project) as accounts:
        link, user = accounts.add(name, map(Role, roles), password), accounts.get(name)
    out_result(as_json, json_fields(user) | {"link": link}, f"Added {user.name}.", *_link_lines(link))


@users.command()
@click.argument("name")
@click.option("--label", metavar="TEXT", default="", help="What the token is for.")
@project_option
@json_option
def token(name: str, label: str, project: Path | None, as_json: bool) -> None:
    """Print a new API token, which may do what the user may. It is not shown again."""
    from inlade.web.accounts.credentials import id_of

    with _accounts(project) as accounts:
        secret = accounts.add_token(name, label)
    out_result(as_json, {"token": secret, "id": id_of(secret)}, secret)


@users.command()
@click.argument("name")
@click.argument("token_id", metavar="ID")
@project_option
@json_option
def revoke(name: str, token_id: str, project: Path | None, as_json: bool) -> None:
    """Revoke one of a user's tokens. `inlade users` lists their ids."""
    with _accounts(project) as accounts:
        accounts.revoke_token(name, token_id)
        out_result(as_json, json_fields(accounts.get(name)), f"Revoked the token {token_id}.")


@users.command("set-role")
@click.argument("name")
@role_option
@project_option
@json_option
def set_role(name: str, roles: tuple[str, ...], project: Path | None, as_json: bool) -> None:
    """Give a user these roles, in place of those they have."""
    with _accounts(project) as accounts:
        accounts.set_roles(name, map(Role, roles))
        user = accounts.get(name)
    out_result(as_json, json_fields(user), f"{user.name} is now {' and '.join(user.roles)}.")


@users.command()
@click.argument("name")
@project_option
@json_option
def reset(name: str, project: Path | None, as_json: bool) -> None:
    """End a user's password, sessions and tokens, and print a link at which they set a new password."""
    with _accounts(project) as accounts:
        link, user = accounts.reset(name), accounts.get(name)
    out_result(as_json, json_fields(user) | {"link": link}, f"Reset {user.name}.", *_link_lines(link))


@users.command()
@click.argument("name")
@project_option
@json_option
def remove(name: str, project: Path | None, as_json: bool) -> None:
    """Remove a user. The record of what they did stays."""
    with _accounts(project) as accounts:
        user = accounts.get(name)
        accounts.remove(name)
    out_result(as_json, {"removed": user.name}, f"Removed {user.name}.")


@contextmanager
def _accounts(project: Path | None) -> Iterator["Users"]:
    from inlade.runs.home import find_home
    from inlade.state.run_writer import started_here
    from inlade.web.accounts.users import Users

    with find_home(find_project(project)).history() as history:
        yield Users(history, Actor(str(started_here().started_by), "command"))


def _link_lines(link: str | None) -> list[str]:
    return ["They set a password at this path of the console, once, within three days:", link] if link else []


def _row(user: "User") -> list[str]:
    tokens = ", ".join(f"{token.id} {token.label}".strip() for token in user.tokens)
    return [user.name, ", ".join(user.roles), "set" if user.has_password else "not set", printable(tokens)]
