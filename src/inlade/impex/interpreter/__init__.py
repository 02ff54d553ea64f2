"""Runs compiled lines in windows that are written in bulk, and retries unresolved lines in passes."""
