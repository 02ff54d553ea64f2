"""Lists and moves the files of a local or remote hot folder, through processing/ to archive/ or error/."""

import filecmp
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from inlade.formats.atomic_files import atomic_write, sync
from inlade.model.file_names import IMPEX_SUFFIX, rejects_name
from inlade.model.plans import Schedule, Watch
from inlade.model.results import ImportResult, RunResult
from inlade.model.urls import Access, is_url, split_url
from inlade.sources.remote import Remote
from inlade.sources.remote.servers import Entry, Server

PROCESSING, ARCHIVE, ERROR = "processing", "archive", "error"
_LONGEST_NAME = 255  # bytes


@dataclass(frozen=True)
class FileStat:
    """The attributes that show whether a file has changed."""

    size: int
    changed_at: int | str
    is_plain: bool = True  # a link could lead to any file of the machine


def folder_at(path: str, schedules: Iterable[Schedule]) -> "HotFolder":
    if not is_url(path):
        return HotFolder(path)
    watches = (schedule.rule for schedule in schedules if isinstance(schedule.rule, Watch))
    return RemoteFolder(path, next((watch.access for watch in watches if watch.folder == path), Access()))


class HotFolder:
    """A hot folder on this machine."""

    list_every = 0.5  # seconds
    files_can_grow = True

    def __init__(self, address: str) -> None:
        self.address = address

    def at(self, *parts: str) -> str:
        return "/".join([self.address.rstrip("/"), *parts])

    def waiting(self) -> dict[str, FileStat]:
        Path(self.address).mkdir(parents=True, exist_ok=True)
        with os.scandir(self.address) as entries:
            names = [entry.name for entry in entries if not entry.is_dir()]
        return {name: file_stat for name in names if (file_stat := self.stat_of(name))}

    def in_processing(self) -> list[str]:
        try:
            return sorted(
                file.name for file in Path(self.at(PROCESSING)).iterdir() if not file.name.startswith(".")
            )
        except FileNotFoundError:
            return []

    def in_error(self) -> list[str]:
        """Return the paths, from error/, of the failed files: those that have a result beside them."""
        top = self._entries(ERROR)
        below = (name for name, is_folder in top.items() if is_folder and name.startswith("run-"))
        paths = {
            *top,
            *(f"{folder}/{name}" for folder in below for name in self._entries(f"{ERROR}/{folder}")),
        }
        return sorted(path for path in paths if f"{path}.result.json" in paths)

    def _entries(self, folder: str) -> dict[str, bool]:
        """Return each name, with whether it is a folder."""
        with suppress(FileNotFoundError), os.scandir(self.at(folder)) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
        return {}

    def stat_of(self, *parts: str) -> FileStat | None:
        try:
            status = os.lstat(self.at(*parts))
        except FileNotFoundError:
            return None
        return FileStat(status.st_size, status.st_mtime_ns, stat.S_ISREG(status.st_mode))

    def read(self, path: str, start: int, end: int) -> bytes:
        """Returns no bytes if the file has gone or may not be read."""
        with suppress(FileNotFoundError, PermissionError), Path(self.at(path)).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
        return b""

    def open_for_writing(self, paths: Collection[str]) -> set[str]:
        """Only Linux shows open files, and only those of this user's processes unless the user is root."""
        wanted = {os.path.realpath(self.at(path)): path for path in paths}
        return {
            wanted[file.path]
            for process in (psutil.process_iter(["open_files"]) if wanted and psutil.LINUX else ())
            for file in process.info["open_files"] or ()
            if file.path in wanted and file.mode != "r"
        }

    def take(self, name: str) -> None:
        self._move(self.at(name), self.at(PROCESSING, name))

    def finish_taking(self, name: str) -> None:
        """Complete a `take` that a crash cut short. A local rename leaves nothing to complete."""

    def remove(self, name: str) -> None:
        Path(self.at(name)).unlink(missing_ok=True)

    def folder_for(self, name: str, subfolder: str, run: int) -> str:
        """Where the file is to go: the subfolder or, if the name is taken there, one for this run."""
        return self.at(subfolder, f"run-{run}") if self.stat_of(subfolder, name) else self.at(subfolder)

    def prepare_place(self, name: str, folder: str, result: RunResult, of_impex: Collection[str]) -> str:
        """Write the run's result and rejects to `folder`, and return the file's address there.

        This is safe to repeat. `of_impex` names the imports whose rejects are mended as ImpEx.
        """
        imports = tuple(
            self._with_rejects_in(folder, name, imported, imported.name in of_impex)
            for imported in result.imports
        )
        with self._writing(_within(folder, f"{name}.result.json")) as file:
            file.write(json.dumps(replace(result, imports=imports).to_dict(details=True), indent=2).encode())
        return f"{folder}/{name}"

    def put_away(self, name: str, place: str) -> None:
        self._move(self.at(PROCESSING, name), place)

    def take_from_error(self, name: str, run: int, imports: Collection[str]) -> FileStat | None:
        """Move the file from error/ to processing/. Returns None if it has gone."""
        for folder in (f"{ERROR}/run-{run}", ERROR):
            if (file_stat := self.stat_of(folder, name)) and file_stat.is_plain:
                self.take_from(folder, name, imports)
                return file_stat
        return None

    def take_from(self, folder: str, name: str, imports: Collection[str]) -> None:
        """Move the file to processing/, and remove the result and rejects beside it."""
        self._move(self.at(folder, name), self.at(PROCESSING, name))
        suffixes = (".csv", IMPEX_SUFFIX)
        rejects = (rejects_name(name, import_name, suffix) for import_name in imports for suffix in suffixes)
        for report_name in (f"{name}.result.json", *rejects):
            if self.stat_of(report := _within(folder, report_name)):
                self.remove(report)

    def close(self) -> None:
        """The next use connects anew."""

    def _move(self, address: str, to: str) -> None:
        """The move is synced before the state records it, or a power cut could bring a loaded file back."""
        file, place = Path(address), Path(to)
        place.parent.mkdir(exist_ok=True)
        file.rename(place)
        for folder in (place.parent, file.parent):
            with suppress(OSError):  # some network file systems cannot
                sync(folder)

    def _writing(self, address: str) -> AbstractContextManager[IO[bytes]]:
        return atomic_write(Path(address))

    def _with_rejects_in(self, folder: str, name: str, result: ImportResult, is_impex: bool) -> ImportResult:
        from inlade.lake.remote import open_url

        if not (address := result.rejects_file):
            return result
        suffix = IMPEX_SUFFIX if is_impex else ".csv"
        address = address.removesuffix(".csv") + suffix if is_impex else address
        copy = _within(folder, rejects_name(name, result.name, suffix))
        try:
            if "://" in address:
                files, path = open_url(address)
                rejects = files.open(path, "rb")
            else:
                rejects = Path(address).open("rb")  # noqa: SIM115
        except FileNotFoundError:  # on another machine, or past retention
            return result
        with rejects, self._writing(copy) as file:
            shutil.copyfileobj(rejects, file)
        return replace(result, rejects_file=copy)


def _within(folder: str, name: str) -> str:
    """A name that would be too long for the file system loses its start."""
    while len(os.fsencode(name)) > _LONGEST_NAME:
        name = name[1:]
    return f"{folder}/{name}"


class RemoteFolder(HotFolder):
    """A hot folder on an SFTP server or in S3. Its methods raise FeedError."""

    list_every = 2.0

    def __init__(self, address: str, access: Access) -> None:
        super().__init__(address)
        self._remote = Remote(access)
        self.files_can_grow = split_url(address).scheme == "sftp"

    @property
    def _server(self) -> Server:
        return self._remote.server(self.address)

    def waiting(self) -> dict[str, FileStat]:
        if not (files := self._files_in(self.address)) and not self._server.entry(self.address):
            self._server.make_folder(self.address)
        return files

    def in_processing(self) -> list[str]:
        return sorted(name for name in self._files_in(self.at(PROCESSING)) if not name.startswith("."))

    def stat_of(self, *parts: str) -> FileStat | None:
        entry = self._server.entry(self.at(*parts))
        return _stat_of_entry(entry) if entry else None

    def read(self, path: str, start: int, end: int) -> bytes:
        return self._server.read(self.at(path), start, end)

    def open_for_writing(self, paths: Collection[str]) -> set[str]:
        """A server does not show which files are open."""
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

    def _writing(self, address: str) -> AbstractContextManager[IO[bytes]]:
        return self._server.writing(address)

    def _entries(self, folder: str) -> dict[str, bool]:
        entries = self._server.entries(self.at(folder))
        return {entry.address.rpartition("/")[2]: entry.kind == "directory" for entry in entries}

    def _files_in(self, folder: str) -> dict[str, FileStat]:
        entries = (entry for entry in self._server.entries(folder) if entry.kind != "directory")
        return {entry.address.rpartition("/")[2]: _stat_of_entry(entry) for entry in entries}


def _stat_of_entry(entry: Entry) -> FileStat:
    return FileStat(entry.size, entry.tag or entry.changed_at, entry.kind == "file")
