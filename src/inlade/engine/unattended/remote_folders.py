"""A hot folder on an SFTP server or in S3."""

import filecmp
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from inlade.engine.unattended.folders import PROCESSING, HotFolder, Looks
from inlade.model.urls import Access, split_url
from inlade.sources.remote import Remote
from inlade.sources.remote.servers import Entry, Server


class RemoteFolder(HotFolder):
    """Its faults are `FeedError`s."""

    list_every = 2.0

    def __init__(self, address: str, access: Access) -> None:
        super().__init__(address)
        self._remote = Remote(access)
        self.files_can_grow = split_url(address).scheme == "sftp"

    @property
    def _server(self) -> Server:
        return self._remote.server(self.address)

    def waiting(self) -> dict[str, Looks]:
        if not (files := self._files_in(self.address)) and not self._server.entry(self.address):
            self._server.make_folder(self.address)
        return files

    def in_processing(self) -> list[str]:
        return sorted(name for name in self._files_in(self.at(PROCESSING)) if not name.startswith("."))

    def looks_of(self, *parts: str) -> Looks | None:
        entry = self._server.entry(self.at(*parts))
        return _looks(entry) if entry else None

    def read(self, path: str, start: int, end: int) -> bytes:
        return self._server.read(self.at(path), start, end)

    def open_for_writing(self, paths: Collection[str]) -> set[str]:
        """A server does not tell."""
        return set()

    def finish_taking(self, name: str) -> None:
        """S3 moves by copying. A file that is like its copy, and no newer, was about to be removed."""
        left, copy = self._server.entry(self.at(name)), self._server.entry(self.at(PROCESSING, name))
        if not (left and copy and left.tag and left.size == copy.size and left.changed_at <= copy.changed_at):
            return
        # A file that came in parts, or is encrypted, has another tag than its copy.
        if left.tag == copy.tag or self._are_alike(left.address, copy.address):
            self.remove(name)

    def _are_alike(self, one: str, other: str) -> bool:
        with closing(Remote(self._remote.access)) as remote:
            return filecmp.cmp(remote.local(one), remote.local(other), shallow=False)

    def remove(self, name: str) -> None:
        self._server.remove(self.at(name))

    def close(self) -> None:
        self._remote.close()

    def _move(self, address: str, to: str) -> None:
        self._server.move(address, to)

    @contextmanager
    def _writing(self, address: str) -> Iterator[IO[bytes]]:
        folder = tempfile.mkdtemp("-inlade")
        try:
            with Path(folder, "file").open("wb") as file:
                yield file
            self._server.write(address, Path(folder, "file"))
        finally:
            shutil.rmtree(folder)

    def _files_in(self, folder: str) -> dict[str, Looks]:
        entries = (each for each in self._server.entries(folder) if each.kind != "directory")
        return {each.address.rpartition("/")[2]: _looks(each) for each in entries}


def _looks(entry: Entry) -> Looks:
    return Looks(entry.size, entry.tag or entry.changed_at, entry.kind == "file")
