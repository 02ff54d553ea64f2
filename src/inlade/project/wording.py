"""Quotes names from a project file in messages, and suggests the name that was meant."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from inlade.model.safe_text import shown

_MOST_CHOICES = 15


def quoted_name(name: str) -> str:
    """Quote a key or name, but only if it needs quotes."""
    return name if re.fullmatch(r"[\w-]{1,100}", name) else shown(name)


def nearest(name: str, choices: Collection[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def did_you_mean(name: str, choices: Collection[str]) -> str:
    """Return a sentence that names the choice that was probably meant, or else lists the choices."""
    if near := nearest(name, choices):
        return f"Did you mean {quoted_name(near)}?"
    if not choices:
        return "There are none."
    more = f" and {len(choices) - _MOST_CHOICES} more" if len(choices) > _MOST_CHOICES else ""
    return f"Choose from {', '.join(map(quoted_name, list(choices)[:_MOST_CHOICES]))}{more}."
