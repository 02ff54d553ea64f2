"""Reduces a name to the form in which headers, columns and lists are compared."""

import re
import unicodedata


def loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()
