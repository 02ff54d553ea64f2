"""Opens the file system of each scheme."""

from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec

from inlade.errors import UsageError
from inlade.messages import advice
from inlade.model.extras import needing
from inlade.model.urls import Access, Url

_SILENCE = 60.0  # seconds
_FRESH = {"skip_instance_cache": True, "use_listings_cache": False}


def open_file_system(url: Url, access: Access) -> tuple[Any, str]:
    """With what stands before a URL's path in the file system's own."""
    place = urlsplit(f"//{url.server}")
    login = {"username": unquote(url.user), "password": unquote(url.password)}
    login = {name: value for name, value in login.items() if value}
    if url.scheme in ("sftp", "ftp", "ftps", "s3") and not place.hostname:
        raise UsageError(f"{url.origin} names no server.") from ValueError(url.origin)
    if url.scheme == "sftp":
        with needing("sftp", f"Reading {url.origin}"):
            from inlade.sources.remote.sftp import Sftp

        return Sftp(str(place.hostname), place.port or 22, login, access, _SILENCE), ""
    if url.scheme in ("ftp", "ftps"):
        from inlade.sources.remote.ftp import Ftp

        is_secure = url.scheme == "ftps"
        return Ftp(place.hostname, place.port or 21, **login, timeout=_SILENCE, tls=is_secure, **_FRESH), ""
    if url.scheme == "s3":
        with needing("s3", f"Reading {url.origin}"):
            from s3fs import S3FileSystem

        keys = {"key": login["username"], "secret": login["password"]} if len(login) == 2 else {}
        return S3FileSystem(**keys, **_FRESH), url.server
    try:
        return fsspec.filesystem(url.scheme, **_FRESH), url.server
    except ImportError as error:
        raise UsageError(f"{url.origin} needs another package: {error}.") from error
    except ValueError as error:
        raise UsageError(
            f"{url.origin} is no place of files. Use https, http, sftp, ftps, ftp or s3; "
            + advice("for a database, give {from_table} or {query}.")
        ) from error
