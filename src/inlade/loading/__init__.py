"""One import from start to end."""
