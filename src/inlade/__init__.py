"""Load feeds into the tables that an application already owns."""

from inlade.api import Project, export, load, undo
from inlade.errors import InladeError, Reject, UsageError
from inlade.model.hooks import HookContext
from inlade.model.results import ExportResult, ImportResult, OpenReject, RunResult, Status, Verification

__all__ = [
    "ExportResult",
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
    "export",
    "load",
    "undo",
]
