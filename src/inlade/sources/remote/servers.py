"""Lists, downloads and moves files on one server: SFTP, FTP, S3 or another that fsspec knows."""

import errno
import glob
import hashlib
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import fsspec

from inlade.errors import FeedError, InladeError, UsageError
from inlade.messages import advice
from inlade.model.plugins import requires_extra
from inlade.model.urls import Access, Url

_SILENCE = 60.0  # seconds
_FRESH = {"skip_instance_cache": True, "use_listings_cache": False}

_TIMES = ("mtime", "LastModified", "last_modified", "updated")
_JUST_NOW = timedelta(seconds=2)
_HOME = "/~"  # in SFTP, the folder that the user logs in to


@dataclass(frozen=True)
class Entry:
    address: str
    kind: str  # file, directory, link or another
    size: int
    changed_at: str  # sorts by time among the files of one server
    tag: str

    @property
    def stamp(self) -> str:
        return f"{self.size} {self.tag or self.changed_at}"


class Server:
    """Files are named by their public URLs, which hold no credentials."""

    def __init__(self, url: Url, access: Access) -> None:
        self._origin, self._is_sftp = url.origin, url.scheme == "sftp"
        with self._server_errors(url.origin):
            self._files, self._root = _open_file_system(url, access)

    def entry(self, address: str) -> Entry | None:
        with self._server_errors(address):
            try:
                return _entry(address, self._files.info(self._path(address)))
            except FileNotFoundError:
                return None

    def entries(self, folder: str, must_exist: bool = False) -> list[Entry]:
        """List a folder. A missing folder counts as empty, unless it `must_exist`."""
        with self._server_errors(folder):
            path = self._path(folder)
            try:
                listing = self._files.ls(path, detail=True)
            except FileNotFoundError as error:
                if must_exist or "NoSuchBucket" in str(error.__cause__):
                    raise
                return []
            # In an object store, a folder may also be an empty object of its own name.
            children = (info for info in listing if info["name"] != path and not info["name"].endswith("/"))
            return [
                _entry(f"{folder.rstrip('/')}/{posixpath.basename(info['name'])}", info) for info in children
            ]

    def matching(self, pattern: str) -> list[Entry]:
        """fsspec's glob passes over a folder that it fails to list, which would make a shorter feed."""
        parts = pattern.removeprefix(self._origin).strip("/").split("/")
        plain = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
        return list(self._matching("/".join([self._origin, *parts[:plain]]), parts[plain:], False))

    def _matching(self, folder: str, parts: list[str], must_exist: bool) -> Iterator[Entry]:
        part, *rest = parts
        if part == "**":
            yield from self._matching(folder, rest or ["*"], must_exist)
        for entry in self.entries(folder, must_exist):
            name = entry.address.rpartition("/")[2]
            if not fnmatchcase(name, part) or (name.startswith(".") and not part.startswith(".")):
                continue
            if part != "**" and not rest:
                yield entry
                continue
            resolved = self.entry(entry.address) if entry.kind == "link" and part != "**" else entry
            if resolved and resolved.kind == "directory":
                yield from self._matching(entry.address, parts if part == "**" else rest, True)

    def download(self, address: str, copy: Path, known: str | None) -> str:
        """Download to `copy`, and return the file's stamp. No copy is made if that equals `known`."""
        if (before := self.entry(address)) is None:
            raise FeedError(f"There is no file {address}. It may have been taken away.")
        if before.stamp == known and (before.tag or before.changed_at):
            return known
        # Times are in whole seconds, so a file that was written just now may change and keep its stamp.
        is_unsure = not before.tag and before.changed_at > (datetime.now(UTC) - _JUST_NOW).isoformat()
        with self._server_errors(address):
            self._files.get_file(self._path(address), str(copy))
        is_steady = not is_unsure or self._second_download_matches(address, copy)
        after, size = self.entry(address), copy.stat().st_size
        if after is None or after.stamp != before.stamp or not is_steady:
            raise FeedError(
                f"{address} changed while it was being downloaded. Try again once it is complete."
            )
        if size != before.size:
            raise FeedError(
                f"The download of {address} was cut short ({size:,} of {before.size:,} bytes came). Try "
                "again."
            )
        return f"{before.stamp}?" if is_unsure else before.stamp

    def _second_download_matches(self, address: str, copy: Path) -> bool:
        with self._server_errors(address):
            with copy.open("rb") as file:
                first = hashlib.file_digest(file, "sha256").digest()
            self._files.get_file(self._path(address), str(copy))
            with copy.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest() == first

    def read(self, address: str, start: int, end: int) -> bytes:
        """Read a range of bytes. The result is empty if the file has gone or may not be read."""
        with self._server_errors(address), suppress(FileNotFoundError, PermissionError):
            return bytes(self._files.cat_file(self._path(address), start, end))
        return b""

    def make_folder(self, address: str) -> None:
        """Only SFTP needs this: an object store has no folders."""
        if self._is_sftp:
            with self._server_errors(address):
                self._files.makedirs(self._path(address))

    @contextmanager
    def writing(self, address: str) -> Iterator[IO[bytes]]:
        """Yield a local file, which is uploaded once the block has ended."""
        with tempfile.TemporaryDirectory("-inlade") as folder:
            with Path(folder, "file").open("wb") as file:
                yield file
            with self._server_errors(address):
                self._files.put_file(str(Path(folder, "file")), self._path(address))

    def remove(self, address: str) -> None:
        if self.entry(address):
            with self._server_errors(address):
                self._files.rm_file(self._path(address))

    def move(self, address: str, to: str) -> None:
        """A move is atomic on SFTP. In an object store, a crash can leave the file in both places."""
        source, target = self._path(address), self._path(to)
        with self._server_errors(address):
            if self._is_sftp:
                self._files.rename(source, target)
                return
            before = self.entry(address)
            self._files.cp_file(source, target)
            if self.entry(address) == before:  # else the sender has put a newer one there, which stays
                self._files.rm_file(source)

    def close(self) -> None:
        with suppress(Exception):  # the server may have gone, and most file systems have no `close`
            self._files.close()

    def _path(self, address: str) -> str:
        path = address.removeprefix(self._origin).rstrip("/")
        if self._is_sftp and (path == _HOME or path.startswith(f"{_HOME}/")):
            return path[len(_HOME) + 1 :] or "."
        return str(self._root + path) or "/"

    @contextmanager
    def _server_errors(self, address: str) -> Iterator[None]:
        try:
            yield
        except InladeError:
            raise
        except Exception as error:  # each file system has errors of its own
            is_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            advice = (
                "Free some space, or set TMPDIR." if is_full else "Check the address and its credentials."
            )
            cause = str(error).strip().rstrip(".") or "no answer"
            raise FeedError(f"Cannot use {address}: {cause} ({type(error).__name__}). {advice}") from None


def _open_file_system(url: Url, access: Access) -> tuple[Any, str]:
    """The file system, and the prefix (such as a bucket) that its paths have before a URL's path."""
    place = urlsplit(f"//{url.server}")
    login = {"username": unquote(url.user), "password": unquote(url.password)}
    login = {name: value for name, value in login.items() if value}
    if url.scheme in ("sftp", "ftp", "ftps", "s3") and not place.hostname:
        raise UsageError(f"{url.origin} names no server.") from ValueError(url.origin)
    if url.scheme == "sftp":
        with requires_extra("sftp", f"Reading {url.origin}"):
            from inlade.sources.remote.sftp import Sftp

        return Sftp(str(place.hostname), place.port or 22, login, access, _SILENCE), ""
    if url.scheme in ("ftp", "ftps"):
        from inlade.sources.remote.ftp import Ftp

        is_secure = url.scheme == "ftps"
        return Ftp(place.hostname, place.port or 21, **login, timeout=_SILENCE, tls=is_secure, **_FRESH), ""
    if url.scheme == "s3":
        with requires_extra("s3", f"Reading {url.origin}"):
            from s3fs import S3FileSystem

        keys = {"key": login["username"], "secret": login["password"]} if len(login) == 2 else {}
        return S3FileSystem(**keys, **_FRESH), url.server
    try:
        return fsspec.filesystem(url.scheme, **_FRESH), url.server
    except ImportError as error:
        raise UsageError(f"{url.origin} needs another package: {error}.") from error
    except ValueError as error:
        raise UsageError(
            f"{url.origin} is not a file server's URL. Use https, http, sftp, ftps, ftp or s3; "
            + advice("for a database, give {from_table} or {query}.")
        ) from error


def _entry(address: str, info: dict[str, Any]) -> Entry:
    time = next((info[name] for name in _TIMES if info.get(name)), "")
    changed_at = time.astimezone(UTC).isoformat() if isinstance(time, datetime) else str(time)
    return Entry(address, info["type"], int(info.get("size") or 0), changed_at, str(info.get("ETag", "")))
