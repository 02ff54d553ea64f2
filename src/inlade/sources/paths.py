"""Finds the files that paths, globs, folders, archives and URLs name."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from inlade.errors import FeedError, UsageError
from inlade.formats.registry import FORMATS, format_by_extension
from inlade.model.file_names import finished_name, is_unfinished
from inlade.model.plugins import plugins
from inlade.model.urls import WEB, file_name, is_url, split_url
from inlade.sources.archives import check_index, is_archive, members, open_archive, split_member
from inlade.sources.partition_folders import is_partition, split_partitions
from inlade.sources.remote import Remote
from inlade.sources.streams import STANDARD_INPUT, open_stored

# As Spark, Arrow, DuckDB and others name the files of a data set.
_PART_NAME = re.compile(r"(?i)(?:part|data|chunk)(?:[-_.]?[0-9].*)?|[0-9a-f]{8}[-0-9a-f_].*|[-0-9_]+")

Listing = Callable[[str], list[tuple[str, bool]]]  # a folder's entries, each with whether it is a folder


def find_files(
    sources: Sequence[str | os.PathLike[str]],
    remote: Remote | None = None,
    passed_over: list[str] | None = None,
) -> list[str]:
    """List each file once. Unfinished uploads, and unknown formats in folders, go to `passed_over`."""
    with closing(Remote()) as new_remote:
        finder = FileFinder(remote or new_remote, passed_over)
        return finder.unpacked(finder.stored(sources))


def table_name_of(path: str | os.PathLike[str]) -> str:
    name = file_name(os.fspath(path)).lstrip(".").partition(".")[0]
    if _PART_NAME.fullmatch(name) and _is_parquet(os.fspath(path)):
        folder, partitions = split_partitions(os.fspath(path))
        name = (partitions and folder.lstrip(".").partition(".")[0]) or name
    return name


def is_plugin_url(path: str) -> bool:
    """Whether a source plug-in handles this URL's scheme."""
    return is_url(path) and split_url(path).scheme in plugins("sources")


class FileFinder:
    def __init__(self, remote: Remote, passed_over: list[str] | None = None) -> None:
        self._remote = remote
        self._passed_over = [] if passed_over is None else passed_over

    def stored(self, sources: Sequence[str | os.PathLike[str]]) -> list[str]:
        """Expand globs and folders. Archives stay closed, so nothing is downloaded."""
        by_real_path: dict[str, str] = {}
        for source in sources:
            file, member = split_member(_unescaped_folders(os.fspath(source)))
            for path in self._remote_files(file) if is_url(file) else self._local_files(file):
                path = f"{path}/{member}" if member else path
                by_real_path.setdefault(
                    path if path == STANDARD_INPUT or is_url(path) else os.path.realpath(path), path
                )
        return list(by_real_path.values())

    def unpacked(self, paths: Iterable[str]) -> list[str]:
        """Replace each archive with the files in it."""
        return list(dict.fromkeys(member for path in paths for member in self._members(path)))

    def _members(self, path: str) -> list[str]:
        file, wanted = split_member(path)
        if not wanted and not is_archive(file):
            return [path]
        try:
            with open_stored(file, self._remote) as (stream, _), open_archive(stream, file) as archive:
                check_index(archive, stream, file)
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
            return self._matched(matching, path)
        raise UsageError(f"There is no file in {path!r}. Check the path.")

    def _local_files(self, source: str) -> list[str]:
        if source == STANDARD_INPUT:
            return [source]
        if os.path.isdir(source):  # noqa: PTH112 (Path("") would be the current folder)
            try:
                return self._in_folder(source, _local_entries)
            except OSError as error:
                raise UsageError(f"Cannot list the folder {source}: {error.strerror}.") from error
        if os.path.exists(source):  # noqa: PTH110
            return [source]
        matches = glob.glob(_escaped_folders(source), recursive=True)  # noqa: PTH207 (keeps the spelling)
        return self._matched([path for path in matches if not Path(path).is_dir()], source)

    def _remote_files(self, source: str) -> list[str]:
        if split_url(source).scheme in WEB or is_plugin_url(source):
            return [source]
        server = self._remote.server(source)
        if (entry := server.entry(source)) and entry.kind == "directory":
            return self._in_folder(
                source,
                lambda folder: [
                    (child.address, child.kind == "directory") for child in server.entries(folder)
                ],
            )
        if entry:
            return [source]
        matches = server.matching(source) if glob.has_magic(split_url(source).path) else []
        return self._matched([entry.address for entry in matches if entry.kind != "directory"], source)

    def _in_folder(self, folder: str, listing: Listing) -> list[str]:
        """The folder's own files or, if it has none to load, the Parquet files of its partitions."""
        entries = listing(folder)
        files = [path for path, is_folder in entries if not is_folder]
        if not any(_is_loadable(path) and not is_unfinished(file_name(path)) for path in files):
            parts = list(_partition_files(entries, listing))
            if any(map(_is_parquet, parts)):
                # Writers leave markers such as _SUCCESS.
                found = self._finished(
                    [path for path in files + parts if not file_name(path).startswith("_")]
                )
                self._passed_over += [path for path in found if not _is_parquet(path)]
                files = list(filter(_is_parquet, found))
        return self._loadable(files, folder)

    def _matched(self, paths: list[str], source: str) -> list[str]:
        if files := self._finished(paths):
            return files
        if paths:
            raise UsageError(
                f"No file matches {source!r} but hidden or unfinished ones, such as {file_name(paths[0])}. "
                "Wait for it to be renamed, or name it in full."
            )
        if glob.escape(source) == _escaped_folders(source):
            raise UsageError(f"There is no file or folder {source!r}. Check the path.")
        raise UsageError(f"No file matches {source!r}. Check the pattern.")

    def _finished(self, paths: list[str]) -> list[str]:
        """Sort the files and drop unfinished ones. Uploads are reported, but not hidden or lock files."""
        files = []
        for path in sorted(paths, key=_natural_order):
            if not is_unfinished(name := file_name(path)):
                files.append(path)
            elif finished_name(name) and not name.startswith("."):
                self._passed_over.append(path)
        return files

    def _loadable(self, paths: list[str], folder: str, are_archives: bool = True) -> list[str]:
        finished = self._finished(paths)
        files = [path for path in finished if _is_loadable(path, are_archives)]
        if not files and not are_archives:  # as in GTFS; beside other formats, text is a readme
            files = [path for path in finished if path.lower().endswith(".txt")]
        self._passed_over += sorted(set(finished) - set(files), key=_natural_order)
        if not files and len(paths) == 1 and not are_archives and not paths[0].lower().endswith(".zip"):
            return [self._passed_over.pop()] if paths[0] in self._passed_over else paths  # a zipped file
        if not files:
            extensions = ", ".join(extension for format in FORMATS for extension in format.extensions)
            raise UsageError(
                f"The folder {folder} has no file to load ({extensions}). Name the files themselves."
            )
        return files


def _is_loadable(path: str, with_archives: bool = True) -> bool:
    return bool(format_by_extension(path)) or (with_archives and file_name(path).lower().endswith(".zip"))


def _is_parquet(path: str) -> bool:
    return (format := format_by_extension(path)) is not None and format.name == "parquet"


def _local_entries(folder: str) -> list[tuple[str, bool]]:
    with os.scandir(folder) as entries:
        return [(entry.path, entry.is_dir()) for entry in entries]


def _partition_files(entries: list[tuple[str, bool]], listing: Listing) -> Iterator[str]:
    for folder, is_folder in entries:
        if is_folder and is_partition(file_name(folder.rstrip("/"))):
            inside = listing(folder)
            yield from (path for path, is_inner_folder in inside if not is_inner_folder)
            yield from _partition_files(inside, listing)


def _escaped_folders(pattern: str) -> str:
    """Escape the folders that exist, or a file that `what?/` lacks would be taken from `what2/`."""
    folder = pattern
    while (folder := folder.rpartition("/")[0]) and not os.path.isdir(folder):  # noqa: PTH112
        pass
    return glob.escape(folder) + pattern[len(folder) :]


def _unescaped_folders(pattern: str) -> str:
    """Undo a project's glob-escaping of its own folder, which would hide an archive in it."""
    if is_url(pattern) or "[" not in pattern or os.path.lexists(pattern):
        return pattern
    folder = pattern
    while folder := folder.rpartition("/")[0]:
        plain = re.sub(r"\[([*?[])]", r"\1", folder)
        if glob.escape(plain) == folder and os.path.isdir(plain):  # noqa: PTH112
            return plain + pattern[len(folder) :]
    return pattern


def _natural_order(path: str) -> tuple[str, str]:
    """Later files win, so stock-10 must come after stock-9."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(255), path), path
