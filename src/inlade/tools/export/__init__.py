"""Exports a table as a file that people can edit, and that loads again."""
