"""Defines where a lake's files are stored. Paths are relative to the lake, and use slashes."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from inlade.errors import StorageError
from inlade.formats.atomic_files import atomic_write, sync

_LAKE_ENTRY = re.compile(r"runs|\.draft-[0-9a-f]+|[a-z0-9_]*-[0-9a-f]{16}")

MANIFEST = "manifest.json"
DRAFT_PREFIX = ".draft-"


class Store(Protocol):
    address: str  # with no password
    drafts: Path  # the local folder in which versions are written

    def names(self, folder: str) -> list[str]:
        """List the folder, or return nothing if it does not exist."""

    def read(self, path: str) -> bytes | None: ...

    def write(self, path: str, content: bytes) -> None:
        """Write a small file, in place of any that is there."""

    def local(self, path: str) -> Path:
        """Return a path to the file on this machine's disk."""

    def publish(self, draft: Path, folder: str) -> int:
        """Make the draft the folder's next version, whole or not at all, and return its number."""

    def share(self, path: str, file: Path) -> bool:
        """Avoid storing a draft's file that equals the one at `path`.

        Returns True if the file was removed, so that the version's manifest must name `path`.
        """

    def add(self, file: Path, path: str) -> None:
        """Move a file from `drafts` into a version's folder, whole or not at all."""

    def discard(self, path: str) -> None:
        """Remove a file, or a folder if it is empty."""

    def changed_at(self, folder: str) -> datetime:
        """Return when a file of the folder was last written."""

    def remove(self, folder: str) -> None:
        """Remove a version, in such an order that no reader takes the remains for one."""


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
        with atomic_write(self._root / path) as file:
            file.write(content)

    def local(self, path: str) -> Path:
        return self._root / path

    def publish(self, draft: Path, folder: str) -> int:
        """Renaming onto a folder that has files fails, so of two processes only one gets a number."""
        sync(draft)
        while True:
            (self._root / folder).mkdir(exist_ok=True)
            number = 1 + max(numbers_among(self.names(folder)), default=0)
            try:
                draft.rename(self._root / version_folder(folder, number))
            except OSError as error:
                was_discarded = error.errno == errno.ENOENT and draft.exists()  # the empty folder
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) and not was_discarded:
                    raise
            else:
                sync(self._root / folder)
                return number

    def share(self, path: str, file: Path) -> bool:
        """Use a hard link, so that each version's folder stays complete by itself."""
        link = file.with_suffix(".link")
        with suppress(OSError):  # the file system has no links, or the file has just gone
            link.hardlink_to(self._root / path)
            link.replace(file)
        return False

    def add(self, file: Path, path: str) -> None:
        sync(file)
        sync(file.replace(self._root / path).parent)

    def discard(self, path: str) -> None:
        if (entry := self._root / path).is_dir():
            with suppress(OSError):
                entry.rmdir()
        else:
            entry.unlink(missing_ok=True)

    def changed_at(self, folder: str) -> datetime:
        path = self._root / folder
        return datetime.fromtimestamp(max(entry.stat().st_mtime for entry in (path, *path.iterdir())), UTC)

    def remove(self, folder: str) -> None:
        shutil.rmtree((self._root / folder).rename(self._root / draft_name()))


class OverlayStore(LocalStore):
    """A dry run's private layer over the lake, so that no other run sees what it stages."""

    def __init__(self, base: Store, folder: Path) -> None:
        super().__init__(folder)
        self.address = base.address
        self._base = base

    def names(self, folder: str) -> list[str]:
        return list({*self._base.names(folder), *super().names(folder)})

    def read(self, path: str) -> bytes | None:
        return super().read(path) or self._base.read(path)

    def local(self, path: str) -> Path:
        staged = super().local(path)
        return staged if staged.exists() else self._base.local(path)


def make_private(folder: Path, mode: int = 0o700) -> None:
    """Keep a folder from other users, and out of Git.

    The .gitignore shows that this has been done, so permissions that are widened later stay so.
    """
    ignore = folder / ".gitignore"
    if not ignore.exists():
        ignore.write_text("*\n")
        # A mounted volume may belong to someone else, who then decides who reads it.
        if folder.stat().st_uid == ignore.stat().st_uid:
            folder.chmod(mode)


def prepare_lake(folder: Path) -> None:
    """Create the folder if need be. One that already serves for something else is left as it is."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if all(_LAKE_ENTRY.fullmatch(entry.name) for entry in folder.iterdir()):
            # Workers under several users share a lake through a group that may write to it.
            mode = stat.S_IMODE(folder.stat().st_mode)
            make_private(folder, mode & ~stat.S_IRWXO if mode & stat.S_IWGRP else 0o700)
    except OSError as error:
        if not folder.is_dir():  # an existing folder may be read-only, which matters only to a writer
            raise StorageError(
                f"Cannot create the lake {folder}: {error.strerror}. Check the project's `lake`."
            ) from error
