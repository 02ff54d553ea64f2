"""Checking a project against its databases and its feeds' headers, without writing anything."""

from inlade.runs.checking.findings import Finding, Report
from inlade.runs.checking.project import check_project

__all__ = ["Finding", "Report", "check_project"]
