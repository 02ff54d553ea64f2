"""Where the history, the lake and the change sets live."""

import os
from pathlib import Path


def home_folder(beside: Path | None = None) -> Path:
    """$INLADE_HOME, or else .inlade in the given folder or the working one."""
    return Path(os.environ.get("INLADE_HOME") or (beside or Path()) / ".inlade").absolute()
