"""Gives a dry run a private layer over the lake, so that no other run sees what it stages."""

from datetime import datetime
from pathlib import Path

from inlade.lake.stores import LocalStore, Store, numbers_among, version_folder


class OverlayStore:
    def __init__(self, base: Store, folder: Path) -> None:
        self.address = base.address
        self.drafts = folder
        self._base = base
        self._top = LocalStore(folder)

    def names(self, folder: str) -> list[str]:
        return list({*self._base.names(folder), *self._top.names(folder)})

    def read(self, path: str) -> bytes | None:
        return self._top.read(path) or self._base.read(path)

    def write(self, path: str, content: bytes) -> None:
        self._top.write(path, content)

    def local(self, path: str) -> Path:
        staged = self._top.local(path)
        return staged if staged.exists() else self._base.local(path)

    def publish(self, draft: Path, folder: str) -> int:
        number = 1 + max(numbers_among(self.names(folder)), default=0)
        (self.drafts / folder).mkdir(exist_ok=True)
        draft.rename(self.drafts / version_folder(folder, number))
        return number

    def share(self, path: str, file: Path) -> bool:
        return False

    def add(self, file: Path, path: str) -> None:
        self._top.add(file, path)

    def discard(self, path: str) -> None:
        self._top.discard(path)

    def changed_at(self, folder: str) -> datetime:
        return self._top.changed_at(folder)

    def remove(self, folder: str) -> None:
        self._top.remove(folder)
