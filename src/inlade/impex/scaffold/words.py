"""The English words that names are made of."""

import re

from inlade.impex.compiling.schema import snake_case

_WORD = re.compile(r"[A-Z]\d[A-Z](?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")


def words(name: str) -> list[str]:
    return _WORD.findall(name)


def stems(name: str) -> list[str]:
    return [singular(word.lower()) for word in words(name)]


def singular(name: str) -> str:
    for plural, ending in (("(?<=[cC]hild)ren", ""), ("ies", "y"), ("(?<=ss)es", ""), ("(?<![sui])s", "")):
        if (shorter := re.sub(f"(?<=..){plural}$", ending, name)) != name:
            return shorter
    return name


def is_plural(name: str) -> bool:
    return singular(name) != name


def sql_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", snake_case(name)).strip("_") or "value"


def better_spelt(one: str, other: str) -> str:
    """Of two spellings of a name, the one that shows where its words begin."""
    return other if len(words(other)) > len(words(one)) else one
