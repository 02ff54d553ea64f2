"""Turns staged rows into values of the target table."""
