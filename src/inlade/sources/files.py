"""Finds local files, and opens them as one feed."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath

from inlade.errors import UsageError
from inlade.formats.registry import FORMATS, format_by_extension, format_of
from inlade.model.feeds import Feed, ReadOptions
from inlade.sources.streams import STANDARD_INPUT, open_file


def find_files(sources: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The files that these paths, globs and folders name, each once."""
    found: dict[str, str] = {}
    for source in sources:
        for path in _expanded(os.fspath(source)):
            found.setdefault(path if path == STANDARD_INPUT else os.path.realpath(path), path)
    return list(found.values())


def passed_over(folder: str | os.PathLike[str]) -> list[str]:
    """The visible files in a folder that `find_files` leaves out."""
    return [path for path in _visible_files(os.fspath(folder)) if format_by_extension(path) is None]


def table_name_of(path: str | os.PathLike[str]) -> str:
    return PurePath(path).name.lstrip(".").partition(".")[0]


@contextmanager
def open_files(paths: Sequence[str], options: ReadOptions, is_known: Callable[[str], bool]) -> Iterator[Feed]:
    """One feed of all these files. `is_known` says whether a header means something to the target table."""
    if not paths:
        raise UsageError("No file was named. Give a file, a folder, a glob, or - for standard input.")

    @contextmanager
    def open_one(path: str) -> Iterator[Feed]:
        with open_file(path) as file:
            yield format_of(file, options.format).load_reader()(file, options, is_known)

    with ExitStack() as stack:
        if len(paths) == 1:
            yield stack.enter_context(open_one(paths[0]))
        else:
            from inlade.sources.union import Union

            yield stack.enter_context(closing(Union(paths, open_one, stack))).feed()


def _expanded(source: str) -> list[str]:
    if source == STANDARD_INPUT:
        return [source]
    if os.path.isdir(source):  # noqa: PTH112 (Path("") would be the current folder)
        if files := [path for path in _visible_files(source) if format_by_extension(path)]:
            return files
        extensions = ", ".join(extension for format in FORMATS for extension in format.extensions)
        raise UsageError(
            f"The folder {source} has no file to load ({extensions}). Name the files themselves."
        )
    if os.path.exists(source):  # noqa: PTH110
        return [source]
    if glob.escape(source) == source:
        raise UsageError(f"There is no file or folder {source!r}. Check the path.")
    matches = sorted(glob.glob(source, recursive=True), key=_by_numbers)  # noqa: PTH207 (keeps the spelling)
    if files := [path for path in matches if not Path(path).is_dir() and not _is_lock_file(Path(path).name)]:
        return files
    raise UsageError(f"No file matches {source!r}. Check the pattern.")


def _visible_files(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            visible = (
                entry for entry in entries if not (entry.name.startswith(".") or _is_lock_file(entry.name))
            )
            return sorted((entry.path for entry in visible if not entry.is_dir()), key=_by_numbers)
    except OSError as error:
        raise UsageError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def _by_numbers(path: str) -> tuple[str, str]:
    """Later files win, so stock-10 must come after stock-9."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(255), path), path


def _is_lock_file(name: str) -> bool:
    return name.startswith(("~$", ".~lock.", ".#")) or name.endswith("~") or name[0] == name[-1] == "#"
