"""How messages quote what a project file says."""

import re
from collections.abc import Collection
from difflib import get_close_matches

_MAY_HOLD_PASSWORD = re.compile(r":/|:.*@|(?:password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_LONGEST = 60
_MOST_CHOICES = 15


def shown(text: str) -> str:
    """The text in quotes, cut short. What looks like a database's address is never repeated."""
    if _MAY_HOLD_PASSWORD.search(text[:1000]):
        return "<a URL>"
    return repr(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")


def named(name: str) -> str:
    """A key or name, in quotes only if it needs them."""
    return name if re.fullmatch(r"[\w-]{1,100}", name) else shown(name)


def nearest(name: str, choices: Collection[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(name[:100].lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def advice(name: str, choices: Collection[str]) -> str:
    """The choice that was probably meant, or else what there is."""
    if near := nearest(name, choices):
        return f"Did you mean {named(near)}?"
    if not choices:
        return "There are none."
    more = f" and {len(choices) - _MOST_CHOICES} more" if len(choices) > _MOST_CHOICES else ""
    return f"Choose from {', '.join(map(named, list(choices)[:_MOST_CHOICES]))}{more}."
