"""Paths in a project file, which are relative to that file."""

import glob
import os
from pathlib import Path


def located(folder: Path, path: str) -> str:
    return os.path.normpath(folder / os.path.expanduser(path))  # noqa: PTH111 (Path's raises for ~nobody)


def is_glob(folder: Path, path: str) -> bool:
    """A path that exists is never a glob."""
    return glob.escape(path) != path and not os.path.lexists(located(folder, path))


def located_pattern(folder: Path, path: str) -> str:
    """In a glob, brackets in the name of the folder itself must not count as wildcards."""
    return located(Path(glob.escape(str(folder))) if is_glob(folder, path) else folder, path)


def may_name_several(folder: Path, path: str) -> bool:
    return is_glob(folder, path) or path.endswith("/") or os.path.isdir(located(folder, path))  # noqa: PTH112
