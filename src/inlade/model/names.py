"""Reduces a name to the form in which headers, columns and lists are compared."""

import re
import unicodedata
from functools import lru_cache

_ID_SUFFIX = re.compile(r"(?<=.)(?:[_ -](?i:id|pk|fk)|Id|ID)$")


@lru_cache(2**14)  # binding compares each header many times
def loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()


def without_id_suffix(column_name: str) -> str:
    """Return what a foreign key's column refers to: `warehouse` for `warehouse_id`."""
    return _ID_SUFFIX.sub("", column_name)
