"""Checking a project against its databases and its feeds' headers, without writing anything."""
