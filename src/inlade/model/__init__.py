"""Frozen definitions and results, which every other package shares."""
