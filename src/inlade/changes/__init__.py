"""Comparing mapped rows with stored ones, and the change set that results."""
