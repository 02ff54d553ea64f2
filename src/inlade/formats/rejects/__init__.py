"""The rejects file: writing it, recognising it, and reading it again."""
