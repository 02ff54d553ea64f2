"""Runs without a project: `inlade load` and `inlade impex`."""
