"""Opens the fsspec file system of each scheme, with the checks that fsspec leaves off."""

import ftplib
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec
from fsspec.implementations.ftp import FTPFileSystem

from inlade.errors import FeedError, UsageError
from inlade.model.extras import needing
from inlade.model.urls import Access, Url

_CONNECT_TIMEOUT = 20  # seconds
_SILENCE = 60
_FRESH = {"skip_instance_cache": True, "use_listings_cache": False}


def open_file_system(url: Url, access: Access) -> tuple[Any, str]:
    """With what stands before a URL's path in the file system's own."""
    place = urlsplit(f"//{url.server}")
    login = {"username": unquote(url.user), "password": unquote(url.password)}
    login = {name: value for name, value in login.items() if value}
    if url.scheme == "sftp":
        return _sftp(url, str(place.hostname), place.port or 22, login, access), ""
    if url.scheme in ("ftp", "ftps"):
        is_secure = url.scheme == "ftps"
        return _Ftp(
            place.hostname,
            place.port or 21,
            **login,
            timeout=_SILENCE,
            tls=is_secure,
            skip_instance_cache=True,
        ), ""
    if url.scheme == "s3":
        with needing("s3", f"Reading {url.origin}"):
            from s3fs import S3FileSystem

        keys = {"key": login["username"], "secret": login["password"]} if len(login) == 2 else {}
        return S3FileSystem(**keys, **_FRESH), url.server
    try:
        return fsspec.filesystem(url.scheme, **_FRESH), url.server
    except ImportError as error:
        raise UsageError(f"{url.origin} needs another package: {error}.") from None
    except ValueError:
        raise UsageError(
            f"{url.origin} is no place of files. Use https, http, sftp, ftps, ftp or s3; for a database, "
            "give --from-table or --query."
        ) from None


def close_file_system(files: Any) -> None:
    with suppress(Exception):  # the server may have gone
        if isinstance(files, _Ftp):
            files.ftp.close()
        elif type(files).__name__ == "SSHFileSystem":
            files.loop.call_soon_threadsafe(files.client.abort)


def _sftp(url: Url, host: str, port: int, login: dict[str, str], access: Access) -> Any:
    with needing("sftp", f"Reading {url.origin}"):
        import asyncssh
        from sshfs import SSHFileSystem

    known = Path(access.known_hosts or "~/.ssh/known_hosts").expanduser()
    for file in filter(None, (access.known_hosts, access.ssh_key)):
        if not Path(file).is_file():
            raise UsageError(f"There is no file {file}. Check --known-hosts and --ssh-key.")
    try:
        return SSHFileSystem(
            host,
            port=port,
            **login,
            **({"client_keys": [access.ssh_key]} if access.ssh_key else {}),
            known_hosts=str(known) if known.is_file() else asyncssh.import_known_hosts(""),
            connect_timeout=_CONNECT_TIMEOUT,
            keepalive_interval=_SILENCE / 4,
            skip_instance_cache=True,
        )
    except asyncssh.HostKeyNotVerifiable:
        raise FeedError(
            f"The host key of {url.origin} is not in {known}, or has changed. Get it with `ssh-keyscan -p "
            f"{port} {host}`, compare its fingerprint with the owner's, and add it there or to a file for "
            "--known-hosts."
        ) from None


class _SecureFtp(ftplib.FTP_TLS):
    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        """Most servers want the data connection to resume the control connection's TLS session."""
        plain, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        return self.context.wrap_socket(plain, server_hostname=self.host, session=self.sock.session), size


class _Ftp(FTPFileSystem):  # type: ignore[misc]
    """fsspec's own would accept any certificate."""

    def _connect(self) -> None:
        self.ftp = _SecureFtp(context=ssl.create_default_context()) if self.tls else ftplib.FTP()
        try:
            self.ftp.connect(self.host, self.port, self.timeout)
            self.ftp.login(*self.cred)
        except BaseException:
            self.ftp.close()
            raise

    def __del__(self) -> None:
        """`close_file_system` has seen to it."""
