"""Reads the entries of `connections`, and the keys that say how a feed's server is reached."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import TypeAdapter

from inlade.model.definitions import DEFAULT_LEDGER, Connection
from inlade.model.tables import TableName
from inlade.model.urls import Access, is_url
from inlade.project.definitions import Keys, Problem, ProjectConnection
from inlade.project.paths import absolute_path
from inlade.project.yaml import values
from inlade.project.yaml.base_model import Entry, Map, Shape, about, problem_at, short_for
from inlade.project.yaml.document import Scalar, Tree
from inlade.project.yaml.values import STRING, Positive, ReadBy, Seconds, Text
from inlade.sources.sql.connect import duckdb_path
from inlade.targets.connect import sqlite_path

ACCESS_KEYS = ("http_headers", "known_hosts", "ssh_key")


class AccessShape(Shape):
    http_headers: Map[Text] = about("Headers for an HTTP request, such as Authorization.", {})
    known_hosts: Text | None = about("The file of trusted SFTP host keys. Default: ~/.ssh/known_hosts.")
    ssh_key: Text | None = about("The file of the private key for SFTP. Default: the agent, and ~/.ssh.")

    @classmethod
    def known_keys(cls) -> list[str]:
        """Put the access keys last, since advice lists only the first few and these are rarely meant."""
        return sorted(super().known_keys(), key=lambda key: key in ACCESS_KEYS)

    def access(self, entry: Entry, paths: Iterable[str], base: Access | None = None) -> Access:
        """What is not stated here is taken from `base`."""
        folder, base = entry.document.folder, (base or Access()).with_secrets_of(paths)
        if not any(map(is_url, base.urls)):
            self.forbid(ACCESS_KEYS, "is for files at a URL.")
        return Access(
            base.urls,
            (*base.headers, *self.http_headers.items()),
            absolute_path(folder, self.known_hosts) if self.known_hosts else base.known_hosts,
            absolute_path(folder, self.ssh_key) if self.ssh_key else base.ssh_key,
        )


def _url(value: Tree) -> Scalar:
    url = values.scalar(value, may_be_unset=True)
    if url.kind != "str":
        raise ValueError("takes a database's URL, or the path of a SQLite file.")
    return url


def _ledger(value: Tree) -> TableName | None:
    if values.text(value).lower() in values.FLAGS:
        return DEFAULT_LEDGER if values.flag(value) else None
    return values.table_name(value)


Url = Annotated[Scalar, ReadBy(_url, STRING)]


class ConnectionShape(Shape):
    """A database."""

    url: Url = about(
        "postgresql://USER@HOST/NAME, mysql://USER@HOST/NAME, sqlite:///PATH, or the path of a SQLite file.",
        ...,
    )
    aliases: Map[Url] = about("Other URLs for this connection, by the name that --alias takes.", {})
    ledger: Annotated[TableName | None, ReadBy(_ledger, {"type": ["string", "boolean"]})] = about(
        "The [SCHEMA.]TABLE for commit markers, or off.", DEFAULT_LEDGER
    )
    lock_timeout: Seconds = about(
        "How long to wait for another writer, such as 60s.", Connection.lock_timeout
    )
    max_jobs: Positive | None = about("The most extracts and loads that plans run on it at once.")


ConnectionEntry = Annotated[ConnectionShape, short_for("url", STRING)]
_ADAPTER: TypeAdapter[ConnectionShape] = TypeAdapter(ConnectionEntry)


def read_connection(entry: Entry) -> ProjectConnection:
    shape = _ADAPTER.validate_python(entry.tree)
    urls: dict[str | None, str | Problem] = {
        None: _address(entry, shape.url, ("url",) if isinstance(entry.tree, dict) else ())
    }
    urls |= {alias: _address(entry, url, ("aliases", alias)) for alias, url in shape.aliases.items()}
    return ProjectConnection(urls, shape.ledger, shape.lock_timeout, entry.place, shape.max_jobs)


def _address(entry: Entry, url: Scalar, keys: Keys) -> str | Problem:
    address = url.text.strip()
    if url.unset or not address:
        reason = (
            values.unset_message(url.unset) if url.unset else "is empty. Check the variable that fills it."
        )
        return problem_at(entry.document, (*entry.keys, *keys), reason)
    if file := duckdb_path(address):
        return f"duckdb:///{absolute_path(entry.document.folder, file)}"
    file = sqlite_path(address)
    return f"sqlite:///{absolute_path(entry.document.folder, file)}" if file else address
