"""The files of a hot folder, and their way through processing/ to archive/ or error/."""

import json
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from inlade.formats.replacing import replacing, sync
from inlade.model.file_names import rejects_name
from inlade.model.results import ImportResult, RunResult

PROCESSING, ARCHIVE, ERROR = "processing", "archive", "error"
_LONGEST_NAME = 255  # bytes


@dataclass(frozen=True)
class Looks:
    """What tells that a file has changed."""

    size: int
    changed_at: int
    is_plain: bool = True  # a link could lead to any file of the machine


class HotFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def waiting(self) -> dict[str, Looks]:
        self.path.mkdir(parents=True, exist_ok=True)
        found = {}
        with os.scandir(self.path) as entries:
            for entry in entries:
                if not entry.is_dir() and (looks := self.looks_of(entry.name)):
                    found[entry.name] = looks
        return found

    def in_processing(self) -> list[str]:
        try:
            return sorted(
                each.name for each in (self.path / PROCESSING).iterdir() if not each.name.startswith(".")
            )
        except FileNotFoundError:
            return []

    def looks_of(self, *parts: str) -> Looks | None:
        try:
            found = self.path.joinpath(*parts).lstat()
        except FileNotFoundError:
            return None
        return Looks(found.st_size, found.st_mtime_ns, stat.S_ISREG(found.st_mode))

    def take(self, name: str) -> None:
        self._move(self.path / name, self.path / PROCESSING / name)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def prepare_place(self, name: str, shelf: str, result: RunResult) -> Path:
        """Where the file is to go, with its rejects and result there already. This bears repeating."""
        place = self.path / shelf / name
        if os.path.lexists(place):
            place = place.parent / f"run-{result.run}" / name
        imports = tuple(_with_rejects_beside(place, each) for each in result.imports)
        with replacing(_beside(place, f"{name}.result.json")) as file:
            file.write(json.dumps(replace(result, imports=imports).to_dict(details=True), indent=2).encode())
        return place

    def put_away(self, name: str, place: Path) -> None:
        self._move(self.path / PROCESSING / name, place)

    def _move(self, file: Path, place: Path) -> None:
        """On disk before the state says so, or a power cut could bring a loaded file back."""
        place.parent.mkdir(exist_ok=True)
        file.rename(place)
        for folder in (place.parent, file.parent):
            with suppress(OSError):  # some network file systems cannot
                sync(folder)


def _beside(place: Path, name: str) -> Path:
    """A name that would be too long for the file system loses its start."""
    while len(os.fsencode(name)) > _LONGEST_NAME:
        name = name[1:]
    return place.with_name(name)


def _with_rejects_beside(place: Path, result: ImportResult) -> ImportResult:
    import fsspec

    if not (address := result.rejects_file):
        return result
    copy = _beside(place, rejects_name(place.name, result.name))
    try:
        rejects = fsspec.open(address).open() if "://" in address else Path(address).open("rb")  # noqa: SIM115
    except FileNotFoundError:  # on another machine, or past retention
        return result
    with rejects, replacing(copy) as file:
        shutil.copyfileobj(rejects, file)
    return replace(result, rejects_file=str(copy))
