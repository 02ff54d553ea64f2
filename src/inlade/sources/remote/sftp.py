"""SFTP, with the methods of an fsspec file system that `Server` calls.

fsspec's own would copy a link as a link, wait for ever for an answer, and rename by a shell's cp.
"""

import asyncio
import os
import posixpath
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import asyncssh
from fsspec.asyn import get_loop

from inlade.errors import FeedError
from inlade.messages import advice, option
from inlade.model.urls import Access

T = TypeVar("T")

_KINDS = {
    asyncssh.FILEXFER_TYPE_REGULAR: "file",
    asyncssh.FILEXFER_TYPE_DIRECTORY: "directory",
    asyncssh.FILEXFER_TYPE_SYMLINK: "link",
}
_PIECE = 2**20  # bytes; the time-out applies to each piece


@contextmanager
def checking_host_key(
    host: str, port: int, known_hosts: str | None, setting: str
) -> Iterator[str | asyncssh.SSHKnownHosts]:
    """Yield asyncssh's `known_hosts` for a connection made in the block. With no file, none is trusted."""
    known = Path(known_hosts or "~/.ssh/known_hosts").expanduser()
    try:
        yield str(known) if known.is_file() else asyncssh.import_known_hosts("")
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
        if "host key" not in error.reason.lower():
            raise
        raise FeedError(
            f"The host key of {host} is not in {known}, or has changed. Get it with `ssh-keyscan -p {port} "
            f"{host}`, compare its fingerprint with the owner's, and add it there or to a file for {setting}."
        ) from None


class Sftp:
    def __init__(self, host: str, port: int, login: dict[str, str], access: Access, silence: float) -> None:
        self._silence = silence
        for file in filter(None, (access.known_hosts, access.ssh_key)):
            if not Path(file).expanduser().is_file():
                raise FeedError(f"There is no file {file}. " + advice("Check {known_hosts} and {ssh_key}."))
        options: dict[str, Any] = {**login, **({"client_keys": [access.ssh_key]} if access.ssh_key else {})}
        with checking_host_key(host, port, access.known_hosts, option("known_hosts")) as known:
            self._connection = self._wait(lambda: asyncssh.connect(host, port, known_hosts=known, **options))
        try:
            self._client = self._wait(
                lambda: self._connection.start_sftp_client(path_errors="surrogateescape")
            )
        except BaseException:
            self.close()
            raise

    def info(self, path: str) -> dict[str, Any]:
        return _described(path, self._wait(lambda: self._client.stat(path)))

    def ls(self, path: str, detail: bool = True) -> list[dict[str, Any]]:
        listing = self._wait(lambda: self._client.readdir(path))
        names = ((str(entry.filename), entry.attrs) for entry in listing if entry.filename not in (".", ".."))
        return [_described(posixpath.join(path, name), attributes) for name, attributes in names]

    def get_file(self, path: str, copy: str) -> None:
        """Read the pieces in order, so that a failure leaves a short file and never one with a hole."""
        remote = self._wait(lambda: self._client.open(path, "rb"))
        with Path(copy).open("wb") as file:
            while piece := self._wait(lambda: remote.read(_PIECE, file.tell())):
                assert isinstance(piece, bytes)
                file.write(piece)
        self._wait(remote.close)

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        try:
            remote = self._wait(lambda: self._client.open(path, "rb"))
        except asyncssh.SFTPPermissionDenied as error:
            raise PermissionError(error.reason) from None
        piece = self._wait(lambda: remote.read(end - start, start)) if end > start else b""
        self._wait(remote.close)
        assert isinstance(piece, bytes)
        return piece

    def put_file(self, content: str, path: str) -> None:
        """Upload under a temporary name and rename, as a reader or another writer may come at any time."""
        self.makedirs(folder := posixpath.dirname(path))
        draft = posixpath.join(folder, f".inlade-{os.urandom(8).hex()}.tmp")
        remote = self._wait(lambda: self._client.open(draft, "wb"))
        with Path(content).open("rb") as file:
            while piece := file.read(_PIECE):
                self._wait(lambda: remote.write(piece))
        self._wait(remote.close)
        try:
            self._wait(lambda: self._client.rename(draft, path, asyncssh.FXR_OVERWRITE))
        except asyncssh.SFTPOpUnsupported:  # SFTP 3 has it only as an extension
            with suppress(FileNotFoundError):
                self.rm_file(path)
            self._wait(lambda: self._client.rename(draft, path))

    def makedirs(self, path: str) -> None:
        self._wait(lambda: self._client.makedirs(path, exist_ok=True))

    def rename(self, path: str, to: str) -> None:
        self.makedirs(posixpath.dirname(to))
        self._wait(lambda: self._client.rename(path, to))

    def rm_file(self, path: str) -> None:
        self._wait(lambda: self._client.remove(path))

    def close(self) -> None:
        async def end() -> None:
            self._connection.abort()
            await self._connection.wait_closed()

        with suppress(TimeoutError):
            self._wait(end)

    def _wait(self, ask: Callable[[], Awaitable[T]]) -> T:
        async def answer() -> T:
            async with asyncio.timeout(self._silence):
                return await ask()

        try:
            return asyncio.run_coroutine_threadsafe(answer(), get_loop()).result()
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath) as error:
            raise FileNotFoundError(error.reason) from None


def _described(path: str, attributes: asyncssh.SFTPAttrs) -> dict[str, Any]:
    time = attributes.mtime and datetime.fromtimestamp(attributes.mtime, UTC)
    return {"name": path, "type": _KINDS.get(attributes.type, "file"), "size": attributes.size, "mtime": time}
