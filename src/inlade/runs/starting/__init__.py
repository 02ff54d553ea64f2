"""Writing a first project file from a database and a folder of feeds."""

from inlade.runs.starting.project import Started, start_project

__all__ = ["Started", "start_project"]
