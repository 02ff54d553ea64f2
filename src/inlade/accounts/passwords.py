"""Hashing passwords, with Argon2id."""

import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from inlade.errors import UsageError

SHORTEST, LONGEST = 10, 1000

_hasher = PasswordHasher()
_turns = threading.Semaphore(2)  # each takes 64 MB


def hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise UsageError(f"A password has {SHORTEST} to {LONGEST:,} characters.")
    with _turns:
        return _hasher.hash(_as_bytes(password))


def is_right(password: str, stored: str | None) -> bool:
    """It takes as long where there is none, so that the time does not tell who has an account."""
    with _turns:
        try:
            return _hasher.verify(stored or _of_nobody(), _as_bytes(password)) and stored is not None
        except VerifyMismatchError:
            return False


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _of_nobody() -> str:
    return _hasher.hash("")
