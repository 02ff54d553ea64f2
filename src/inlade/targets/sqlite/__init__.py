"""Reads and writes SQLite, through the standard `sqlite3` module."""

from inlade.targets.sqlite.target import SqliteTarget

__all__ = ["SqliteTarget"]
