"""Reads inlade.yaml into frozen definitions, without a database."""
