"""Compiles headers into statements, which run their lines on the working set."""
