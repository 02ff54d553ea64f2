"""The addresses of remote files. They travel without their secrets, which `Access` holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

_URL = re.compile(r"([a-zA-Z][\w+.-]*)://(?:([^/:?]*)(?::([^/]*))?@)?([^/?]*)(.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[[^\]]*\]|[^:@\s]*)(?::[0-9]{1,5})?")
_SECRET_PARAMETER = re.compile(
    r"(?i)([?&][^=&]*(?:token|key|secret|pass|pwd|sig|auth|credential|code|jwt)[^=&]*=)([^&]*)"
)
_MASK = re.compile(r"\*\*\*[0-9a-f]{6}")
WEB = ("http", "https")


class Url(NamedTuple):
    scheme: str
    user: str  # these two are still percent-encoded
    password: str
    server: str
    path: str  # with any query

    @property
    def origin(self) -> str:
        """On the web, the user is often a token."""
        user = f"{self.user}@" if self.user and self.scheme not in WEB else ""
        return f"{self.scheme}://{user}{self.server}"


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def split_url(url: str) -> Url:
    """Raises ValueError, with the rest of a sentence that does not repeat the URL."""
    found = _URL.match(url)
    if found is None or not _SERVER.fullmatch(found[4]) or not url[: found.start(5)].isprintable():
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
    if url.scheme not in WEB:
        return url.origin + url.path
    return url.origin + _SECRET_PARAMETER.sub(lambda found: found[1] + _mask(found[2]), url.path)


def _mask(value: str) -> str:
    """What looks like a secret may be what tells two feeds apart, as in ?author=7, so their masks differ."""
    from hashlib import sha256

    return value if _MASK.fullmatch(value) else f"***{sha256(ascii(value).encode()).hexdigest()[:6]}"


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
        others = [each for each in map(split_url, self.urls) if each.origin == url.origin]
        login = next((each for each in (url, *others) if each.password), None)
        login = login or next((each for each in (url, *others) if each.user), url)
        secrets = {
            _mask(value): value
            for each in others
            for _, value in _SECRET_PARAMETER.findall(each.path)
            if not _MASK.fullmatch(value)
        }
        path = _MASK.sub(lambda found: secrets.get(found[0], found[0]), url.path)
        return url._replace(user=login.user, password=login.password, path=path)

    def reaches(self, address: str) -> bool:
        return any(split_url(each).origin == split_url(address).origin for each in self.urls)
