"""Keeps the console's users, their credentials, and the audit log."""
