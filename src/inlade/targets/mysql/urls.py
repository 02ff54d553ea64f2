"""Turns a mysql:// URL into connection arguments, and into an address without the password."""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from inlade.errors import UsageError

_DEEPEST_INCLUDE = 10
_DIRECTIVE = re.compile(r"!\s*(include|includedir)\s+(.+)")
# Up to a # that is not in quotes.
_BEFORE_COMMENT = re.compile(r"""(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^#])*""")
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", "'": "'", '"': '"'}

_SETTINGS = (
    "unix_socket",
    "ssl_mode",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "connect_timeout",
    "user",
    "password",
    "charset",
)
_FILE_SETTINGS = (
    *("user", "password", "host", "port", "unix_socket", "database", "bind_address"),
    *("ssl_mode", "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_password", "ssl_cipher"),
)
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")


def connect_arguments(url: str) -> dict[str, Any]:
    """Return the arguments for `pymysql.connect`."""
    settings = {name: value for name, value in _parse(url).items() if value}
    if password := settings.get("password") or os.environ.get("MYSQL_PWD"):
        settings["password"] = password
    else:
        settings = _from_option_file(settings) | settings
    arguments: dict[str, Any] = {
        name: settings[name]
        for name in ("host", "user", "database", "unix_socket", "bind_address")
        if name in settings
    }
    arguments |= {
        "password": settings.get("password", "").encode(errors="surrogateescape"),
        "port": int(settings.get("port", 0)),
        "charset": "utf8mb4",
        "connect_timeout": int(settings.get("connect_timeout", 10)),
    }
    return arguments | _tls(settings)


def public_address(url: str) -> str:
    settings = _parse(url)
    user = quote(settings["user"], safe="") + "@" if settings.get("user") else ""
    host = f"[{settings['host']}]" if ":" in settings["host"] else settings["host"]
    rest = {
        name: value
        for name, value in settings.items()
        if name in _SETTINGS and name not in ("user", "password")
    }
    place = f"{host}{':' * bool(settings['port'])}{settings['port']}/{quote(settings['database'], safe='')}"
    return f"mysql://{user}{place}" + (f"?{urlencode(rest, quote_via=quote)}" if rest else "")


def _client_options(path: Path, includers: tuple[Path, ...] = ()) -> dict[str, str]:
    """Read the [client] group of an option file, by the rules of MySQL's own clients.

    PyMySQL would use configparser, which fails on `!includedir` and repeated keys, and keeps comments. A
    later value wins, and a file that cannot be read has no options.
    """
    if path in includers or len(includers) > _DEEPEST_INCLUDE:
        return {}
    try:
        lines = os.fsdecode(path.read_bytes()).removeprefix("\ufeff").split("\n")
    except OSError:
        return {}
    options: dict[str, str] = {}
    group = ""
    for line in map(str.strip, lines):
        if directive := _DIRECTIVE.fullmatch(line):
            place = Path(directive[2])
            for included in sorted(place.glob("*.cnf")) if directive[1] == "includedir" else [place]:
                options |= _client_options(included, (*includers, path))
        elif line.startswith("["):
            group = line[1:].partition("]")[0].strip().lower()
        elif group == "client" and not line.startswith(";"):
            name, has_value, value = _BEFORE_COMMENT.findall(line)[0].partition("=")
            if has_value:
                options[name.strip().lower().replace("-", "_").removeprefix("loose_")] = _unquoted(
                    value.strip()
                )
    return options


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), value)


def _from_option_file(stated: dict[str, str]) -> dict[str, str]:
    """The settings of ~/.my.cnf that neither lead to another server than the URL's nor weaken its TLS."""
    options = _client_options(Path("~/.my.cnf").expanduser())
    options["unix_socket"] = options.get("socket", "")
    settings = {name: options[name] for name in _FILE_SETTINGS if options.get(name)}
    if "host" in stated and settings.get("host", stated["host"]).lower() != stated["host"].lower():
        settings.pop("port", None)
    if stated.keys() & {"host", "port"} or settings.get("host", "localhost") != "localhost":
        settings.pop("unix_socket", None)
    if any(name.startswith("ssl_") for name in stated):
        settings.pop("ssl_mode", None)
    if (
        not settings.get("port", "0").isdecimal()
        or settings.get("ssl_mode", "required").lower() not in _SSL_MODES
    ):
        raise UsageError(
            "Under [client] in ~/.my.cnf, port must be a number, and ssl-mode one of "
            f"{', '.join(_SSL_MODES)}."
        )
    return settings


def _parse(url: str) -> dict[str, str]:
    try:
        parts = urlsplit(url)
        authority = {
            "host": parts.hostname,
            "port": parts.port,
            "user": parts.username,
            "password": parts.password,
        }
        query = {name.lower().replace("-", "_"): value for name, value in parse_qsl(parts.query)}
        if "@" in parts.path + parts.fragment or not query.get("connect_timeout", "1").isdecimal():
            raise ValueError  # an unescaped / or # in a password spills it into the parts that messages show
    except ValueError:
        raise UsageError(
            "The MySQL URL cannot be read. Write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with characters "
            "such as @, / and % in the password percent-encoded, or put it in MYSQL_PWD."
        ) from None
    if query.keys() - set(_SETTINGS) or query.get("ssl_mode", "required").lower() not in _SSL_MODES:
        raise UsageError(
            f"A MySQL URL takes only {', '.join(_SETTINGS)} after its ?, and ssl_mode only "
            f"{', '.join(_SSL_MODES)}."
        )
    return (
        {name: unquote(str(value or "")) for name, value in authority.items()}
        | {"database": unquote(parts.path[1:])}
        | query
    )


def _tls(settings: dict[str, str]) -> dict[str, Any]:
    usual = "required" if settings.keys() & {"ssl_cert", "ssl_cipher"} else "preferred"
    if settings.keys() & {"ssl_ca", "ssl_capath"}:
        usual = "verify_identity"
    if (mode := settings.get("ssl_mode", usual).lower()) in ("disabled", "preferred"):
        return {"ssl_disabled": True} if mode == "disabled" else {}
    try:
        context = ssl.create_default_context(cafile=settings.get("ssl_ca"), capath=settings.get("ssl_capath"))
        if "ssl_cert" in settings:
            context.load_cert_chain(
                settings["ssl_cert"], settings.get("ssl_key"), settings.get("ssl_password")
            )
        if "ssl_cipher" in settings:
            context.set_ciphers(settings["ssl_cipher"])
    except OSError as error:
        raise UsageError(
            f"The ssl_ca, ssl_cert or ssl_key of the MySQL URL or of ~/.my.cnf cannot be used: {error}"
        ) from None
    # Python 3.13 and later demand extensions that the certificates which MySQL generates do not have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}
