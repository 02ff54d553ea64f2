"""Counts what a rejects file of documents holds, for the import's result."""

from inlade.loading.documents.levels import StagedLevels
from inlade.loading.documents.report import MEMBERS
from inlade.loading.rejects.report import commonest_reasons
from inlade.mapping.rejects import Rejects
from inlade.mapping.workspace import Workspace
from inlade.model.feeds import ROW
from inlade.model.results import RejectedDocuments


def summarize_rejects(workspace: Workspace, levels: StagedLevels, rejects: Rejects) -> RejectedDocuments:
    """`list_documents` must have filled `rejects`."""
    listed = f"{MEMBERS} semi join {rejects.name} using ({ROW})"
    layout = levels.sent.layout
    headers = dict(zip(layout.columns, layout.headers, strict=True))
    reasons = commonest_reasons(rejects, levels.sent)
    return RejectedDocuments(
        count=workspace.value(f"select count(distinct document) from {listed}"),
        rows=rejects.count(),
        reasons=tuple(sorted(reasons, key=lambda reason: not reason.is_fault)),
        group_by=tuple(headers.get(name, name) for name in levels.top.group_by),
    )
