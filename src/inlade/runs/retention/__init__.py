"""Deletes old runs, staged versions and ledger rows."""
