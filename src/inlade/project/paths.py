"""Resolves the paths in a project file, which are relative to that file."""

import glob
import os
from pathlib import Path

from inlade.model.urls import WEB, file_name, is_url, split_url, without_secrets


def absolute_path(folder: Path, path: str) -> str:
    return os.path.normpath(folder / os.path.expanduser(path))  # noqa: PTH111 (Path's raises for ~nobody)


def is_glob(folder: Path, path: str) -> bool:
    """A path that exists is never a glob."""
    return glob.escape(path) != path and not os.path.lexists(absolute_path(folder, path))


def absolute_folder(folder: Path, path: str) -> str:
    return without_secrets(path).rstrip("/") if is_url(path) else absolute_path(folder, path)


def from_project(folder: Path, path: str) -> str:
    """Make a path relative to the project, so that it is the same on every machine.

    `within` reverses this.
    """
    return str(Path(path).relative_to(folder)) if Path(path).is_relative_to(folder) else path


def within(folder: Path, path: str) -> str:
    return path if is_url(path) else str(folder / path)


def joined_url(folder: Path | str, path: str) -> str:
    """Join a path to a folder's URL, secrets included. If the folder is local, the path stays as it is."""
    if is_url(path) or isinstance(folder, Path) or not is_url(folder):
        return path
    base, _, query = folder.partition("?") if split_url(folder).scheme in WEB else (folder, "", "")
    url = f"{base.rstrip('/')}/{path.removeprefix('./')}".removesuffix("/.")
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def absolute_pattern(folder: Path | str, path: str) -> str:
    """Resolve a path or glob. Brackets in the name of the folder itself do not count as wildcards."""
    if is_url(path) or is_url(str(folder)):
        return without_secrets(joined_url(folder, path))
    folder = Path(folder)
    return absolute_path(Path(glob.escape(str(folder))) if is_glob(folder, path) else folder, path)


def may_name_several(folder: Path | str, path: str) -> bool:
    if is_url(url := absolute_pattern(folder, path)):
        return split_url(url).scheme not in WEB and (glob.has_magic(url) or "." not in file_name(url))
    folder = Path(folder)
    return is_glob(folder, path) or path.endswith("/") or os.path.isdir(absolute_path(folder, path))  # noqa: PTH112
