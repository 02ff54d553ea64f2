"""Keeps users' text from steering a terminal, a log or a mail's header."""

import re

_MAY_HOLD_PASSWORD = re.compile(r":/|:.*@|(?:password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_LONGEST = 60


def shown(text: str) -> str:
    """The text in quotes, cut short. What looks like a database's address is never repeated."""
    if _MAY_HOLD_PASSWORD.search(text[:1000]):
        return "<a URL>"
    return repr(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")


def printable(text: str) -> str:
    """The text on one line, with control and invisible characters spelt as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
