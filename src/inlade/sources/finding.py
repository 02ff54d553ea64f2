"""Finds the files that paths, globs, folders, archives and URLs name."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from inlade.errors import FeedError, UsageError
from inlade.formats.registry import FORMATS, format_by_extension
from inlade.model.extras import plugins
from inlade.model.urls import WEB, file_name, is_url, split_url
from inlade.sources.archives import is_archive, members, open_archive, split_member
from inlade.sources.remote import Remote
from inlade.sources.streams import STANDARD_INPUT, local_path


def find_files(
    sources: Sequence[str | os.PathLike[str]],
    remote: Remote | None = None,
    passed_over: list[str] | None = None,
) -> list[str]:
    """Each once. `passed_over` gets the files of folders and archives whose format is not known."""
    with closing(Remote()) as own:
        finder = Finder(remote or own, passed_over)
        return finder.unpacked(finder.stored(sources))


def table_name_of(path: str | os.PathLike[str]) -> str:
    return file_name(os.fspath(path)).lstrip(".").partition(".")[0]


def is_plugged_in(path: str) -> bool:
    """Whether another package gives the rows for this URL."""
    return is_url(path) and split_url(path).scheme in plugins("sources")


class Finder:
    def __init__(self, remote: Remote, passed_over: list[str] | None = None) -> None:
        self._remote = remote
        self._passed_over = [] if passed_over is None else passed_over

    def stored(self, sources: Sequence[str | os.PathLike[str]]) -> list[str]:
        """Archives are left closed, so nothing is downloaded."""
        found: dict[str, str] = {}
        for source in sources:
            file, member = split_member(os.fspath(source))
            for path in self._remote_files(file) if is_url(file) else self._local_files(file):
                path = f"{path}/{member}" if member else path
                found.setdefault(
                    path if path == STANDARD_INPUT or is_url(path) else os.path.realpath(path), path
                )
        return list(found.values())

    def unpacked(self, paths: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(each for path in paths for each in self._members(path)))

    def _members(self, path: str) -> list[str]:
        file, wanted = split_member(path)
        if not wanted and not is_archive(file):
            return [path]
        try:
            with local_path(file, self._remote).open("rb") as stream, open_archive(stream, file) as archive:
                names = members(archive)
        except OSError as error:
            raise FeedError(
                f"Cannot read {file}: {error.strerror}. Check the path and its rights."
            ) from error
        if wanted in names:
            return [path]
        folder = wanted and wanted.rstrip("/") + "/"
        if inside := [f"{file}/{name}" for name in names if name.startswith(folder)]:
            return self._loadable(inside, path, are_archives=False)
        if matching := [f"{file}/{name}" for name in names if fnmatchcase(name, wanted)]:
            return sorted(matching, key=_by_numbers)
        raise UsageError(f"There is no file in {path!r}. Check the path.")

    def _local_files(self, source: str) -> list[str]:
        if source == STANDARD_INPUT:
            return [source]
        if os.path.isdir(source):  # noqa: PTH112 (Path("") would be the current folder)
            try:
                with os.scandir(source) as entries:
                    return self._loadable([each.path for each in entries if not each.is_dir()], source)
            except OSError as error:
                raise UsageError(f"Cannot list the folder {source}: {error.strerror}.") from error
        if os.path.exists(source):  # noqa: PTH110
            return [source]
        matches = glob.glob(source, recursive=True)  # noqa: PTH207 (keeps the spelling)
        return _matched([path for path in matches if not Path(path).is_dir()], source)

    def _remote_files(self, source: str) -> list[str]:
        if split_url(source).scheme in WEB or is_plugged_in(source):
            return [source]
        server = self._remote.server(source)
        if (entry := server.entry(source)) and entry.kind == "directory":
            return self._loadable(
                [each.address for each in server.entries(source) if each.kind != "directory"], source
            )
        if entry:
            return [source]
        matches = server.matching(source) if glob.has_magic(split_url(source).path) else []
        files = (each.address for each in matches if each.kind != "directory")
        return _matched([path for path in files if not file_name(path).startswith(".")], source)

    def _loadable(self, paths: list[str], folder: str, are_archives: bool = True) -> list[str]:
        files: list[str] = []
        for path in sorted(paths, key=_by_numbers):
            name = file_name(path)
            if not name.startswith(".") and not _is_lock_file(name):
                is_known = format_by_extension(path) or (are_archives and name.lower().endswith(".zip"))
                (files if is_known else self._passed_over).append(path)
        if not files and len(paths) == 1 and not are_archives and not paths[0].lower().endswith(".zip"):
            return [self._passed_over.pop()] if paths[0] in self._passed_over else paths  # just a packed file
        if not files:
            extensions = ", ".join(extension for format in FORMATS for extension in format.extensions)
            raise UsageError(
                f"The folder {folder} has no file to load ({extensions}). Name the files themselves."
            )
        return files


def _matched(paths: list[str], source: str) -> list[str]:
    if files := sorted((path for path in paths if not _is_lock_file(file_name(path))), key=_by_numbers):
        return files
    if glob.escape(source) == source:
        raise UsageError(f"There is no file or folder {source!r}. Check the path.")
    raise UsageError(f"No file matches {source!r}. Check the pattern.")


def _by_numbers(path: str) -> tuple[str, str]:
    """Later files win, so stock-10 must come after stock-9."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(255), path), path


def _is_lock_file(name: str) -> bool:
    return name.startswith(("~$", ".~lock.", ".#")) or name.endswith("~") or name[0] == name[-1] == "#"
