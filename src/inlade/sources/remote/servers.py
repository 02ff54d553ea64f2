"""One server of files, through fsspec: SFTP, FTP, S3 and the like. Files are named by their public URLs."""

import errno
import glob
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from inlade.errors import FeedError, InladeError
from inlade.model.urls import Access, Url
from inlade.sources.remote.file_systems import close_file_system, open_file_system

_TIMES = ("mtime", "LastModified", "modify", "last_modified", "updated")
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
    def __init__(self, url: Url, access: Access) -> None:
        self._origin, self._is_sftp = url.origin, url.scheme == "sftp"
        with self._talking(url.origin):
            self._files, self._root = open_file_system(url, access)

    def entry(self, address: str) -> Entry | None:
        with self._talking(address):
            try:
                return _entry(address, self._files.info(self._path(address)))
            except FileNotFoundError:
                return None

    def entries(self, folder: str) -> list[Entry]:
        with self._talking(folder):
            path = self._path(folder)
            try:
                found = self._files.ls(path, detail=True)
            except FileNotFoundError:
                return []
            # In an object store, a folder may also be an empty object of its own name.
            own = (
                each for each in found if each["name"].rstrip("/") != path and not each["name"].endswith("/")
            )
            return [_entry(f"{folder.rstrip('/')}/{posixpath.basename(each['name'])}", each) for each in own]

    def matching(self, pattern: str) -> list[Entry]:
        folder, path = pattern, self._path(pattern)
        while glob.has_magic(self._path(folder)):
            folder = folder.rpartition("/")[0]
        start = len(self._path(folder).rstrip("/.") if self._path(folder) in "/." else self._path(folder))
        with self._talking(pattern):
            found = self._files.glob(path, detail=True)
        return [_entry(f"{folder}/{name[start:].lstrip('/')}", each) for name, each in found.items()]

    def download(self, address: str, copy: Path, known: str | None) -> str:
        """Returns the file's stamp. If that is `known`, there is no copy."""
        if (before := self.entry(address)) is None:
            raise FeedError(f"There is no file {address}. It may have been taken away.")
        if before.stamp == known and (before.tag or before.changed_at):
            return known
        with self._talking(address):
            if hasattr(self._files, "ftp"):  # given a path, it leaves the file open when it fails
                with copy.open("wb") as file:
                    self._files.get_file(self._path(address), file)
            else:
                self._files.get_file(self._path(address), str(copy))
        after, size = self.entry(address), copy.stat().st_size
        if after is None or after.stamp != before.stamp:
            raise FeedError(
                f"{address} changed while it was being downloaded. Try again once it is complete."
            )
        if size != before.size:
            raise FeedError(
                f"The download of {address} was cut short ({size:,} of {before.size:,} bytes came). Try "
                "again."
            )
        return before.stamp

    def write(self, address: str, content: Path) -> None:
        with self._talking(address):
            self._files.put_file(str(content), self._path(address))

    def remove(self, address: str) -> None:
        if self.entry(address):
            with self._talking(address):
                self._files.rm_file(self._path(address))

    def move(self, address: str, to: str) -> None:
        """In one step on SFTP. In an object store, a crash can leave the file in both places."""
        from fsspec.asyn import sync

        source, target = self._path(address), self._path(to)
        with self._talking(address):
            if self._is_sftp:
                self._files.makedirs(posixpath.dirname(target), exist_ok=True)
                sync(self._files.loop, self._rename, source, target)
                return
            before = self.entry(address)
            self._files.cp_file(source, target)
            if self.entry(address) == before:  # else the sender has put a newer one there, which stays
                self._files.rm_file(source)

    def close(self) -> None:
        close_file_system(self._files)

    async def _rename(self, source: str, target: str) -> None:
        """sshfs's own falls back on a shell's cp, and removes the file even when that fails."""
        async with self._files.client.start_sftp_client() as sftp:
            await sftp.rename(source, target)

    def _path(self, address: str) -> str:
        path = address.removeprefix(self._origin).rstrip("/")
        if self._is_sftp and (path == _HOME or path.startswith(f"{_HOME}/")):
            return path[len(_HOME) + 1 :] or "."
        return str(self._root + path) or "/"

    @contextmanager
    def _talking(self, address: str) -> Iterator[None]:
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


def _entry(address: str, info: dict[str, Any]) -> Entry:
    time = next((info[name] for name in _TIMES if info.get(name)), "")
    changed_at = time.isoformat() if isinstance(time, datetime) else str(time)
    return Entry(address, info["type"], int(info.get("size") or 0), changed_at, str(info.get("ETag", "")))
