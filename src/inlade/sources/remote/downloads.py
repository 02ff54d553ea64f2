"""Keeps the server connections, the downloads and the local files' versions for one feed or load."""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from inlade.formats.registry import no_room_for
from inlade.model.urls import WEB, Access, split_url
from inlade.sources.changing_files import LocalFiles

if TYPE_CHECKING:
    from inlade.sources.remote.servers import Server


class Remote:
    """Connections are made on first use, so a feed of local files pays nothing for them."""

    def __init__(self, access: Access | None = None) -> None:
        self.access = access or Access()
        self.local_files = LocalFiles()
        self._stack = ExitStack()
        self._servers: dict[str, Server] = {}
        self._folder: Path | None = None
        self._copies: dict[str, tuple[Path, str]] = {}  # each with its stamp

    def server(self, address: str) -> "Server":
        from inlade.sources.remote.servers import Server

        url = self.access.whole(address)
        if url.origin not in self._servers:
            self._servers[url.origin] = self._stack.enter_context(closing(Server(url, self.access)))
        return self._servers[url.origin]

    def has(self, address: str) -> bool:
        return address in self._copies

    def local(self, address: str) -> Path:
        self.stamp(address)
        return self._copies[address][0]

    def stamp(self, address: str, known: str | None = None) -> str:
        """A text that identifies the file's version. The file is downloaded unless that equals `known`."""
        if address not in self._copies:
            copy = self._new_path(address)
            if split_url(address).scheme in WEB:
                from inlade.sources.remote.http import download

                stamp = download(address, self.access, copy, known)
            else:
                stamp = self.server(address).download(address, copy, known)
            if not copy.exists():
                return stamp
            self._copies[address] = copy, stamp
        return self._copies[address][1]

    def close(self) -> None:
        self._stack.close()
        self._servers, self._copies, self._folder = {}, {}, None

    def _new_path(self, address: str) -> Path:
        try:
            self._folder = self._folder or Path(
                self._stack.enter_context(tempfile.TemporaryDirectory("-inlade"))
            )
        except OSError as error:
            raise no_room_for(f"a copy of {address}", error) from error
        copy = self._folder / str(len(self._copies))
        copy.unlink(missing_ok=True)  # what a failed download has left
        return copy
