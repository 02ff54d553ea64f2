"""From a mysql:// URL to the arguments of a connection, and to an address without the password."""

import os
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from inlade.errors import UsageError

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
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")


def connect_arguments(url: str) -> dict[str, Any]:
    """For `pymysql.connect`."""
    settings = _parse(url)
    arguments: dict[str, Any] = {
        name: settings[name] for name in ("host", "user", "database", "unix_socket") if settings.get(name)
    }
    password = settings.get("password") or os.environ.get("MYSQL_PWD", "")
    arguments |= {"password": password.encode(), "port": int(settings.get("port") or 0), "charset": "utf8mb4"}
    if (options := Path("~/.my.cnf").expanduser()).is_file() and not password:
        arguments["read_default_file"] = str(options)
    return arguments | {"connect_timeout": int(settings.get("connect_timeout", 10))} | _tls(settings)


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


def _parse(url: str) -> dict[str, str]:
    try:
        parts = urlsplit(url)
        own = {"host": parts.hostname, "port": parts.port, "user": parts.username, "password": parts.password}
        given = {name.lower().replace("-", "_"): value for name, value in parse_qsl(parts.query)}
        if "@" in parts.path + parts.fragment or not given.get("connect_timeout", "1").isdecimal():
            raise ValueError  # an unescaped / or # in a password spills it into the parts that messages show
    except ValueError:
        raise UsageError(
            "The MySQL URL cannot be read. Write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with characters "
            "such as @, / and % in the password percent-encoded, or put it in MYSQL_PWD."
        ) from None
    if given.keys() - set(_SETTINGS) or given.get("ssl_mode", "required").lower() not in _SSL_MODES:
        raise UsageError(
            f"A MySQL URL takes only {', '.join(_SETTINGS)} after its ?, and ssl_mode only "
            f"{', '.join(_SSL_MODES)}."
        )
    return (
        {name: unquote(str(value or "")) for name, value in own.items()}
        | {"database": unquote(parts.path[1:])}
        | given
    )


def _tls(settings: dict[str, str]) -> dict[str, Any]:
    usual = (
        "verify_identity" if "ssl_ca" in settings else "required" if "ssl_cert" in settings else "preferred"
    )
    if (mode := settings.get("ssl_mode", usual).lower()) in ("disabled", "preferred"):
        return {"ssl_disabled": True} if mode == "disabled" else {}
    try:
        context = ssl.create_default_context(cafile=settings.get("ssl_ca"))
        if "ssl_cert" in settings:
            context.load_cert_chain(settings["ssl_cert"], settings.get("ssl_key"))
    except OSError as error:
        raise UsageError(
            f"The ssl_ca, ssl_cert or ssl_key of the MySQL URL cannot be used: {error}"
        ) from None
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}
