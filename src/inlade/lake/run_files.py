"""Stores runs' change sets, rejects and import sets where every machine can reach them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from inlade.lake.stores import numbers_among, prepare_lake

_RUNS = "runs"


class RunFiles:
    """The runs' files in a folder. With a URL, the folder holds this machine's copies of the remote files."""

    def __init__(self, root: Path, url: str | None = None) -> None:
        self._root = root
        self._remote = None
        self._sent: set[tuple[Path, int]] = set()
        if url:
            from inlade.lake.remote import RemoteStore

            self._remote = RemoteStore(url, root)

    @property
    def is_remote(self) -> bool:
        return self._remote is not None

    def folder_of(self, run: int) -> Path:
        return self._root / _RUNS / str(run)

    def position_file(self, name: str) -> Path:
        return self._root / "positions" / name

    def read(self, file: Path) -> bytes | None:
        """Read a file that gets rewritten, bypassing this machine's copy, which may be out of date."""
        if self._remote:
            return self._remote.read(self._key(file))
        return file.read_bytes() if file.exists() else None

    def move_old_run_aside(self, run: int, uuid: str) -> None:
        """Move aside any folder of this number, which a run of an earlier state database has left."""
        prepare_lake(self._root)
        if (folder := self.folder_of(run)).exists():
            folder.rename(folder.with_name(f"{run}.before-{uuid}"))
        if self._remote:
            self._remote.prepare()
            self._remote.move_all(self._key(folder), f"{self._key(folder)}.before-{uuid}")

    def runs(self) -> set[int]:
        """Return the numbers of the runs that have files here."""
        names = []
        with suppress(FileNotFoundError):
            names = os.listdir(self._root / _RUNS)  # noqa: PTH208 (a Path for each takes many times as long)
        return set(numbers_among([*names, *(self._remote.names(_RUNS) if self._remote else ())]))

    def push(self, path: Path) -> None:
        """Upload a file, or all files of a folder, so that other machines see them."""
        if self._remote:
            for file in [path] if path.is_file() else filter(Path.is_file, sorted(path.rglob("*"))):
                if (state := (file, file.stat().st_mtime_ns)) not in self._sent:
                    self._remote.put(self._key(file))
                    self._sent.add(state)

    def pull(self, path: Path, suffix: str = "") -> Path:
        """Download a file, or those of a folder whose names end in `suffix`, unless this machine has them."""
        if self._remote:
            for key in self._remote.files_under(self._key(path)):
                if key.endswith(suffix):
                    self._remote.local(key)
        return path

    def remove(self, folder: Path) -> None:
        if self._remote:
            self._remote.remove_all(self._key(folder))
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def address_of(self, path: Path) -> str:
        if self._remote and path.is_relative_to(self._root):
            return f"{self._remote.address}/{self._key(path)}"
        return str(path)

    def path_of(self, run: int, address: str) -> Path | None:
        """Return the local path of a run's file, given its address on the machine that wrote it."""
        _, separator, within = address.rpartition(f"/{_RUNS}/{run}/")
        return self.pull(self.folder_of(run) / within) if separator else None

    def _key(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()
