"""Reduces a name to the form in which headers, columns and lists are compared."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(2**14)  # binding compares each header many times
def loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()
