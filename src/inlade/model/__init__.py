"""Holds the frozen definitions and results, and the small helpers, that every other package shares."""
