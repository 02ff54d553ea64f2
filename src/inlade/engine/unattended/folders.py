"""The files of a hot folder, and their way through processing/ to archive/ or error/."""

import json
import os
import shutil
import stat
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from inlade.formats.replacing import replacing, sync
from inlade.model.file_names import IMPEX_SUFFIX, rejects_name
from inlade.model.results import ImportResult, RunResult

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

    def folder_for(self, name: str, shelf: str, run: int) -> str:
        return self.at(shelf, f"run-{run}") if self.looks_of(shelf, name) else self.at(shelf)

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
