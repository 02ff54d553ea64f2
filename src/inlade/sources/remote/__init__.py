"""Reads files on servers. Each is downloaded, and checked to be complete, before any of it is read."""

from inlade.sources.remote.downloads import Remote

__all__ = ["Remote"]
