"""Where a lake's files lie. Paths are relative to the lake, with slashes."""

import errno
import os
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from inlade.formats.replacing import replacing, sync

MANIFEST = "manifest.json"
DRAFT_PREFIX = ".draft-"


class Store(Protocol):
    address: str  # with no password
    drafts: Path  # the local folder in which versions are written

    def names(self, folder: str) -> list[str]:
        """What the folder holds; nothing, if there is no such folder."""

    def read(self, path: str) -> bytes | None: ...

    def write(self, path: str, content: bytes) -> None:
        """Write a small file, in place of any that is there."""

    def local(self, path: str) -> Path:
        """The file on this machine's disk."""

    def publish(self, draft: Path, folder: str) -> int:
        """Make the draft the folder's next version, whole or not at all, and return its number."""

    def changed_at(self, folder: str) -> datetime:
        """When a file of the folder was last written."""

    def remove(self, folder: str) -> None:
        """Remove a version, such that no reader takes what is left for one."""


def version_folder(folder: str, number: int) -> str:
    return f"{folder}/{number:06}"


def numbers_among(names: Iterable[str]) -> list[int]:
    return sorted(int(name) for name in names if name.isascii() and name.isdecimal())


def draft_name() -> str:
    return DRAFT_PREFIX + os.urandom(8).hex()


class LocalStore:
    def __init__(self, root: Path) -> None:
        self.drafts = self._root = root.absolute()
        self.address = str(self._root)

    def names(self, folder: str) -> list[str]:
        try:
            return [path.name for path in (self._root / folder).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read(self, path: str) -> bytes | None:
        try:
            return (self._root / path).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, path: str, content: bytes) -> None:
        with replacing(self._root / path) as file:
            file.write(content)

    def local(self, path: str) -> Path:
        return self._root / path

    def publish(self, draft: Path, folder: str) -> int:
        """Renaming onto a folder that has files fails, so of two processes only one gets a number."""
        (self._root / folder).mkdir(exist_ok=True)
        sync(draft)
        while True:
            number = 1 + max(numbers_among(self.names(folder)), default=0)
            try:
                draft.rename(self._root / version_folder(folder, number))
            except OSError as error:
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise
            else:
                sync(self._root / folder)
                return number

    def changed_at(self, folder: str) -> datetime:
        path = self._root / folder
        return datetime.fromtimestamp(max(each.stat().st_mtime for each in (path, *path.iterdir())), UTC)

    def remove(self, folder: str) -> None:
        shutil.rmtree((self._root / folder).rename(self._root / draft_name()))
