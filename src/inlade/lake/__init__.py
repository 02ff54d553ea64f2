"""Staged versions: feeds kept as they were sent."""
