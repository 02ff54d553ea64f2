"""Where the history, the lake and the change sets live."""

import os
from pathlib import Path

from inlade.project.finding import FILE_NAME, find_project


def home_folder(project: Path | None = None) -> Path:
    """$INLADE_HOME, or else .inlade beside the project file or, with none, in the working folder."""
    if stated := os.environ.get("INLADE_HOME"):
        return Path(stated).absolute()
    if project is not None:
        return find_project(project).parent / ".inlade"
    here = Path.cwd()
    # Unlike Path's, the test of os.path does not raise for a folder that may not be read.
    folders = (each for each in (here, *here.parents) if os.path.isfile(each / FILE_NAME))  # noqa: PTH113
    return next(folders, here) / ".inlade"
