"""Load feeds into the tables that an application already owns."""

from inlade.api import Project, load, undo
from inlade.errors import InladeError, Reject, UsageError
from inlade.model.hooks import HookContext
from inlade.model.results import ImportResult, OpenReject, RunResult, Status, Verification

__all__ = [
    "HookContext",
    "ImportResult",
    "InladeError",
    "OpenReject",
    "Project",
    "Reject",
    "RunResult",
    "Status",
    "UsageError",
    "Verification",
    "load",
    "undo",
]
