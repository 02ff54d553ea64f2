"""Knowing a hot folder's file that has been loaded before, by its name and its bytes."""

import hashlib

_MOST_FILES = 500
_NAME_DIGITS = 8
_CONTENT_DIGITS = 10


def mark_of(name: str, checksum: str) -> str:
    """Short, as a baseline holds many."""
    return _digest(name)[:_NAME_DIGITS] + _digest(checksum)[:_CONTENT_DIGITS]


def with_mark(marks: tuple[str, ...], mark: str) -> tuple[str, ...]:
    """Only the latest content of a name counts, as a sender who always uses one name may go back to it."""
    others = (other for other in marks if other[:_NAME_DIGITS] != mark[:_NAME_DIGITS])
    return (*others, mark)[-_MOST_FILES:]


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()
