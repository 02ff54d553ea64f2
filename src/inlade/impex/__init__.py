"""Parses ImpEx files, binds their types to tables, and runs their lines."""
