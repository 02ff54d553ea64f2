"""Reads and writes PostgreSQL 14 and later, through psycopg."""

from inlade.targets.postgres.target import PostgresTarget

__all__ = ["PostgresTarget"]
