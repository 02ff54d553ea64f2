"""Reads a database's table or query as a feed. Drivers and Arrow are imported on opening a source."""

from inlade.sources.sql.connect import open_source
from inlade.sources.sql.selection import Selection, Since
from inlade.sources.sql.source import SqlSource

__all__ = ["Selection", "Since", "SqlSource", "open_source"]
