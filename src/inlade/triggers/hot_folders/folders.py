"""A hot folder, local or remote, and its files' way through processing/ to archive/ or error/."""

import filecmp
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from inlade.formats.atomic_files import replacing, sync
from inlade.model.file_names import IMPEX_SUFFIX, rejects_name
from inlade.model.results import ImportResult, RunResult
from inlade.model.urls import Access, split_url
from inlade.sources.remote import Remote
from inlade.sources.remote.servers import Entry, Server

PROCESSING, ARCHIVE, ERROR = "processing", "archive", "error"
_LONGEST_NAME = 255  # bytes


@dataclass(frozen=True)
class Looks:
    """What tells that a file has changed."""

    size: int
    changed_at: int | str
    is_plain: bool = True  # a link could lead to any file of the machine


class HotFolder:
    """One on this machine."""

    list_every = 0.5  # seconds
    files_can_grow = True

    def __init__(self, address: str) -> None:
        self.address = address

    def at(self, *parts: str) -> str:
        return "/".join([self.address.rstrip("/"), *parts])

    def waiting(self) -> dict[str, Looks]:
        Path(self.address).mkdir(parents=True, exist_ok=True)
        found = {}
        with os.scandir(self.address) as entries:
            for entry in entries:
                if not entry.is_dir() and (looks := self.looks_of(entry.name)):
                    found[entry.name] = looks
        return found

    def in_processing(self) -> list[str]:
        try:
            return sorted(
                each.name for each in Path(self.at(PROCESSING)).iterdir() if not each.name.startswith(".")
            )
        except FileNotFoundError:
            return []

    def looks_of(self, *parts: str) -> Looks | None:
        try:
            found = os.lstat(self.at(*parts))
        except FileNotFoundError:
            return None
        return Looks(found.st_size, found.st_mtime_ns, stat.S_ISREG(found.st_mode))

    def read(self, path: str, start: int, end: int) -> bytes:
        """Nothing, if the file has gone or may not be read."""
        with suppress(FileNotFoundError, PermissionError), Path(self.at(path)).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
        return b""

    def open_for_writing(self, paths: Collection[str]) -> set[str]:
        """Only Linux tells, and only of this user's processes unless that is root."""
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
        """After a crash in `take`. A rename leaves nothing to finish."""

    def remove(self, name: str) -> None:
        Path(self.at(name)).unlink(missing_ok=True)

    def folder_for(self, name: str, run_files: str, run: int) -> str:
        return self.at(run_files, f"run-{run}") if self.looks_of(run_files, name) else self.at(run_files)

    def prepare_place(self, name: str, folder: str, result: RunResult, of_impex: Collection[str]) -> str:
        """Where the file is to go, with its rejects and result there already. This bears repeating.

        `of_impex` names the imports whose rejects are mended as ImpEx.
        """
        imports = tuple(
            self._with_rejects_in(folder, name, each, each.name in of_impex) for each in result.imports
        )
        with self._writing(_within(folder, f"{name}.result.json")) as file:
            file.write(json.dumps(replace(result, imports=imports).to_dict(details=True), indent=2).encode())
        return f"{folder}/{name}"

    def put_away(self, name: str, place: str) -> None:
        self._move(self.at(PROCESSING, name), place)

    def take_back(self, name: str, run: int, imports: Collection[str]) -> Looks | None:
        """From error/ to processing/. None if it has gone."""
        for folder in (f"{ERROR}/run-{run}", ERROR):
            if (looks := self.looks_of(folder, name)) and looks.is_plain:
                self.take_from(folder, name, imports)
                return looks
        return None

    def take_from(self, folder: str, name: str, imports: Collection[str]) -> None:
        """To processing/. The result and rejects beside it are removed."""
        self._move(self.at(folder, name), self.at(PROCESSING, name))
        rejects = (rejects_name(name, own, suffix) for own in imports for suffix in (".csv", IMPEX_SUFFIX))
        for report in (_within(folder, own) for own in (f"{name}.result.json", *rejects)):
            if self.looks_of(report):
                self.remove(report)

    def close(self) -> None:
        """The next use connects anew."""

    def _move(self, address: str, to: str) -> None:
        """On disk before the state says so, or a power cut could bring a loaded file back."""
        file, place = Path(address), Path(to)
        place.parent.mkdir(exist_ok=True)
        file.rename(place)
        for folder in (place.parent, file.parent):
            with suppress(OSError):  # some network file systems cannot
                sync(folder)

    def _writing(self, address: str) -> AbstractContextManager[IO[bytes]]:
        return replacing(Path(address))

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
