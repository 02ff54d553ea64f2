"""Writes an import's changes to its table."""
