"""Makes users' text safe to show in a terminal, a log or a mail header."""

import re

_MAY_HOLD_PASSWORD = re.compile(r":/|:.*@|(?:password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
_LONGEST = 60


def shown(text: str) -> str:
    """Quote and shorten a text for a message. Anything that looks like a database's address is hidden."""
    if _MAY_HOLD_PASSWORD.search(text[:1000]):
        return "<a URL>"
    return repr(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}...")


def printable(text: str) -> str:
    """Return the text on one line, with control and invisible characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
