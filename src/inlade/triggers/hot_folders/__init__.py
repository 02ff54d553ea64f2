"""Folders whose files are loaded as they arrive."""
