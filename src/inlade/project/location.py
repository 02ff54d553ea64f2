"""Finds the project file."""

import os
from pathlib import Path

from inlade.errors import UsageError

FILE_NAME = "inlade.yaml"


def nearest_project() -> Path | None:
    files = (folder / FILE_NAME for folder in (Path.cwd(), *Path.cwd().parents))
    return next(filter(os.path.isfile, files), None)


def find_project(start: Path | None) -> Path:
    """Return the file that `start` is or holds, or else the nearest one at or above the working folder."""
    # Unlike Path's, the tests of os.path do not raise for a folder that may not be read.
    if start is not None and not os.path.isdir(start):  # noqa: PTH112
        if not os.path.isfile(start):  # noqa: PTH113
            raise UsageError(f"There is no project at {start}. Name a project file, or the folder of one.")
        return start.parent.resolve() / start.name
    first = (start or Path()).resolve()
    for folder in [first] if start else [first, *first.parents]:
        if os.path.isfile(folder / FILE_NAME):  # noqa: PTH113
            return folder / FILE_NAME
        # Passing over it could run the imports of a project further up.
        if os.path.isfile(misnamed := folder / "inlade.yml"):  # noqa: PTH113
            raise UsageError(f"Rename {misnamed} to {FILE_NAME}, or name it with -p.")
    raise UsageError(
        f"There is no {FILE_NAME} in {first}{'' if start else ' or above it'}. "
        "Name the project's folder with -p, or write a project with `inlade init`."
    )
