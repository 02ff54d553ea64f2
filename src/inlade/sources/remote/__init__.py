"""Files on servers. Each is downloaded whole, and proved whole, before a byte of it is read."""

from inlade.sources.remote.downloads import Remote

__all__ = ["Remote"]
