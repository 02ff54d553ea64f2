"""Load feeds into the tables that an application already owns."""

from inlade.api import Project, load, undo
from inlade.errors import InladeError, Reject, UsageError
from inlade.model.hooks import HookContext
from inlade.model.results import ImportResult, RunResult, Status

__all__ = [
    "HookContext",
    "ImportResult",
    "InladeError",
    "Project",
    "Reject",
    "RunResult",
    "Status",
    "UsageError",
    "load",
    "undo",
]
