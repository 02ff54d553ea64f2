"""The addresses of remote files. They travel without their secrets, which `Access` holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

_URL = re.compile(r"([a-zA-Z][\w+.-]*)://(?:([^/:]*)(?::([^/]*))?@)?([^/?]*)(.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[[^\]]*\]|[^:@\s]*)(?::[0-9]{1,5})?")
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&][^=&]*(?:token|key|secret|pass|pwd|sig|auth|credential)[^=&]*=)[^&]*"
)
WEB = ("http", "https")


class Url(NamedTuple):
    scheme: str
    user: str  # these two are still percent-encoded
    password: str
    server: str
    path: str  # with any query

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.user}{'@' * bool(self.user)}{self.server}"


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def split_url(url: str) -> Url:
    """Raises ValueError, with the rest of a sentence that does not repeat the URL."""
    found = _URL.match(url)
    if found is None or not _SERVER.fullmatch(found[4]) or not url.isprintable():
        raise ValueError(
            "cannot be read as SCHEME://USER:PASSWORD@HOST:PORT/PATH. Percent-encode any / or % in the "
            "password."
        )
    scheme, *rest = found.groups("")
    return Url(scheme.lower(), *rest)


def public(path: str) -> str:
    """Fit for messages, names and history."""
    if not is_url(path):
        return path
    url = split_url(path)
    return url.origin + (_SECRET_PARAMETER.sub(r"\1***", url.path) if url.scheme in WEB else url.path)


def file_name(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.partition("?")[0] if path.startswith(("http://", "https://")) else name


@dataclass(frozen=True)
class Access:
    """What it takes to reach a feed's servers."""

    urls: tuple[str, ...] = field(default=(), repr=False)  # as they were given
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    known_hosts: str | None = None
    ssh_key: str | None = None

    def knowing(self, paths: Iterable[str]) -> Self:
        return replace(self, urls=(*filter(is_url, paths), *self.urls))

    def given(self, address: str) -> str:
        return next((each for each in self.urls if public(each) == address), address)

    def whole(self, address: str) -> Url:
        """A public address, with its secrets put back."""
        url = split_url(self.given(address))
        others = (each for each in map(split_url, self.urls) if each.origin == url.origin)
        return url._replace(password=next((each.password for each in (url, *others) if each.password), ""))
