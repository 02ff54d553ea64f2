"""Where the history, the lake and the change sets live."""

import os
from pathlib import Path

from inlade.project.finding import find_project, nearest_project


def home_folder(project: Path | None = None) -> Path:
    """$INLADE_HOME, or else .inlade beside the project file or, with none, in the working folder."""
    if stated := os.environ.get("INLADE_HOME"):
        return Path(stated).absolute()
    if project is not None:
        return find_project(project).parent / ".inlade"
    nearest = nearest_project()
    return (nearest.parent if nearest else Path.cwd()) / ".inlade"
