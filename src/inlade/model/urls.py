"""Splits and masks the URLs of remote files, which are passed around without the secrets in `Access`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from typing import NamedTuple, Self

from inlade.model.frozen import frozen

_URL = re.compile(r"([a-zA-Z][\w+.-]*)://(?:([^/:?]*)(?::([^/]*))?@)?([^/?]*)(.*)", re.DOTALL)
_SERVER = re.compile(r"(?:\[[^\]]*\]|[^:@\s]*)(?::[0-9]{1,5})?")
_PARAMETER = re.compile(r"([^=]*=|)(.*?)((?:\.zip)?)", re.DOTALL)  # a zip is known by its name's end
_PLAIN_VALUE = re.compile(r"(?:[\w .,:+*/()$|-]|%(?!3[DdFf]|40)[0-9a-fA-F]{2})*")  # no URL, and no NAME=
# Any other parameter may be a secret, whatever its name.
_HARMLESS = frozenset(
    """
    alt category charset columns compress compression count country currency date day delimiter dir
    direction dl download encoding end enddate export exportformat fields file filename fmt format from gid
    header headers lang language limit locale mode month offset order orderby output page pagesize perpage
    raw region select sep separator sheet since single size skip sort start startdate status to top type tz
    until v version view week year
    """.split()  # noqa: SIM905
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
        """The scheme, user and server. For HTTP the user is left out, since it is often a token."""
        user = f"{self.user}@" if self.user and self.scheme not in WEB else ""
        return f"{self.scheme}://{user}{self.server}"


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def split_url(url: str) -> Url:
    """Split a URL. A ValueError's text completes a sentence about the URL, and does not repeat it."""
    match = _URL.match(url)
    if match is None or not _SERVER.fullmatch(match[4]) or not url[: match.start(5)].isprintable():
        raise ValueError(
            "cannot be read as SCHEME://USER:PASSWORD@HOST:PORT/PATH. Percent-encode any / or % in the "
            "password."
        )
    scheme, *rest = match.groups("")
    return Url(scheme.lower(), *rest)


def without_secrets(path: str) -> str:
    """Return the path without its secrets, so that it is safe in messages, names and the history."""
    if not is_url(path):
        return path
    url = split_url(path)
    path, query = _split_query(url)
    return url.origin + path + (query and "?" + masked_query(query[1:]))


def masked_query(query: str) -> str:
    """`format=csv&token=abc` becomes `format=csv&token=***ba7816`."""
    return "&".join(name + (secret and mask(secret)) + rest for name, secret, rest in _parameters(query))


def mask(value: str) -> str:
    """Replace a value with a short digest.

    Masks differ because a value that may be a secret may also be all that tells two feeds apart, as in
    ?author=7.
    """
    from hashlib import sha256

    return value if _MASK.fullmatch(value) else f"***{sha256(ascii(value).encode()).hexdigest()[:6]}"


def has_mask(text: str) -> bool:
    return _MASK.search(text) is not None


def _split_query(url: Url) -> tuple[str, str]:
    """Split into the path and the query with its "?". Outside HTTP, a bare "?" is a wildcard."""
    match = re.search(r"\?" if url.scheme in WEB else r"\?[\w.-]+=", url.path)
    return (url.path[: match.start()], url.path[match.start() :]) if match else (url.path, "")


def _parameters(query: str) -> Iterator[tuple[str, str, str]]:
    """Yield each parameter in three parts: what precedes its secret, the secret if any, and the rest."""
    for parameter in query.split("&"):
        match = _PARAMETER.fullmatch(parameter)
        assert match is not None
        name, value, rest = match.groups()
        if name and not value.strip("="):  # a token in Base64 without a name, or an empty value
            name, value = ("", name + value) if len(name) > 20 or value else (name, value)
        bare = re.sub(r"[$_=-]|%24", "", name or value).lower()
        is_harmless = bare in _HARMLESS and _PLAIN_VALUE.fullmatch(value)
        yield (parameter, "", "") if is_harmless else (name, value, rest)


def file_name(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.partition("?")[0] if path.startswith(("http://", "https://")) else name


@frozen
class Access:
    """The credentials and settings that are needed to reach a feed's servers."""

    urls: tuple[str, ...] = field(default=(), repr=False)  # as they were given
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    known_hosts: str | None = None
    ssh_key: str | None = None

    def with_secrets_of(self, paths: Iterable[str]) -> Self:
        """Return a copy that also holds the secrets of these URLs."""
        return replace(self, urls=(*filter(is_url, paths), *self.urls))

    def given(self, address: str) -> str:
        """Return the URL that the user wrote for a public address."""
        return next((url for url in self.urls if without_secrets(url) == address), address)

    def whole(self, address: str) -> Url:
        """Put the secrets back into a public address."""
        url = split_url(self.given(address))
        others = [other for other in map(split_url, self.urls) if other.origin == url.origin]
        login = next((other for other in (url, *others) if other.password), None)
        login = login or next((other for other in (url, *others) if other.user), url)
        secrets = {
            mask(secret): secret
            for other in others
            for _, secret, _ in _parameters(_split_query(other)[1][1:])
            if secret and not _MASK.fullmatch(secret)
        }
        path = _MASK.sub(lambda match: secrets.get(match[0], match[0]), url.path)
        return url._replace(user=login.user, password=login.password, path=path)

    def reaches(self, address: str) -> bool:
        return any(split_url(url).origin == split_url(address).origin for url in self.urls)
