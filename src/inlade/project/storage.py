"""Reads only a project's `state` and `lake`, which is all that `runs` and `load` need."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from inlade.errors import UsageError
from inlade.project.definitions import Place
from inlade.project.paths import absolute_path
from inlade.project.yaml import values
from inlade.project.yaml.document import Scalar, Tree, read_document
from inlade.project.yaml.syntax import UnreadableError
from inlade.targets.connect import is_postgresql


def read_storage(path: Path) -> tuple[str | None, str | None]:
    """Return the state URL and the lake's address. Other mistakes in the project are ignored."""
    try:
        document = read_document(path, path.name)
    except UnreadableError as error:
        if re.search(rb"(?m)^state\b", path.read_bytes() if os.access(path, os.R_OK) else b""):
            raise UsageError(f"{Place(path.name, error.line)}: {error}") from error
        return None, None
    tree = document.tree if isinstance(document.tree, dict) else {}
    if "state" not in tree:
        return None, None

    def stated(key: str, read: Callable[[Tree], str]) -> str | None:
        try:
            return read(tree[key]) if key in tree else None
        except ValueError as error:
            raise UsageError(f"{document.places[(key,)]}: {key} {error}") from error

    return stated("state", state_url), lake_address(path.parent, stated("lake", values.text))


def state_url(value: Tree) -> str:
    if isinstance(value, Scalar) and not value.unset and not value.text.strip():
        raise ValueError("is empty. Check the variable that fills it or, for one machine, remove the key.")
    if not is_postgresql(url := values.text(value)):
        raise ValueError("takes a PostgreSQL URL. For one machine, remove the key.")
    return url


def lake_address(folder: Path, lake: str | None) -> str | None:
    return lake if lake is None or "://" in lake else absolute_path(folder, lake)
