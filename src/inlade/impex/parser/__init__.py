"""Parses ImpEx text into values, without a database."""
